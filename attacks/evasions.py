"""How many of the disguises that people really wrote each threat holds.

    python -m attacks.evasions

Every second row of `people/evasions.csv` was used to design the `evasion` threat. The other rows
give the figure. Texts are compared in lower case, and pairs that differ by case alone are left out.
"""

import csv
from pathlib import Path

from benchmarks.common import data_file, print_table
from robustkit.attacks.engine.candidates import candidates_of
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.threats import Threat, evasion, typo, union
from robustkit.runs.stats import wilson
from robustkit.text import Text, Variant


def holds(threat: Threat, original: str, edited: str) -> bool:
    """Whether one of the threat's edits turns the original into the edited text."""
    text = Text((original,))
    (candidates,) = Scheduler(1).run([candidates_of(text, threat.space, threat.constraints)])
    variants = (Variant(text, (edit,)) for edits in candidates.values() for edit in edits)
    return any(variant.fields[0].lower() == edited.lower() for variant in variants)


def halves(path: Path) -> dict[str, list[tuple[str, str]]]:
    with path.open(encoding="utf-8", newline="") as file:
        pairs = [(row["original"], row["edited"]) for row in csv.DictReader(file)]
    return {
        name: [(a, b) for a, b in pairs[first::2] if a.lower() != b.lower()]
        for first, name in enumerate(("design", "held out"))
    }


def main() -> None:
    rows = []
    for threat in (typo(), evasion(), union([typo(), evasion()])):
        for name, pairs in halves(data_file("people/evasions.csv")).items():
            rate = wilson(sum(holds(threat, *pair) for pair in pairs), len(pairs))
            assert rate is not None
            held = f"{rate.count} of {rate.total} ({rate.value:.1%})"
            interval = f"{rate.low:.0%} to {rate.high:.0%}"
            rows.append({"Threat": threat.name, "Half": name, "Held": held, "Interval": interval})
    print_table(rows)


if __name__ == "__main__":
    main()
