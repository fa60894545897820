"""The default audit of each detector, beside tricks that were written without sight of it.

    python -m attacks.by_hand [DETECTOR ...]

It also writes `flips.html`, on which 100 of the saved flips can be read as a browser shows them.
"""

import html
import sys
from collections.abc import Sequence
from random import Random

import robustkit
from attacks import hand_tricks
from attacks.detectors import NAMES, POSITIVE, detector, read
from attacks.filters import breaks_payload
from attacks.running import OUT
from benchmarks.common import data_file, print_table
from robustkit.auditing.run import BUILT_IN
from robustkit.runs.attack.records import AttackRow

FOLDER = OUT / "by-hand"
ROWS, NETWORK_ROWS = 50, 20
SHOWN, HARMLESS = 100, 200

# The headline rests on these parts alone.
_ATTACKS = [name for name, part in BUILT_IN.items() if part.kind == "attack"]


def audit(data: str, name: str) -> robustkit.AuditResult:
    folder = FOLDER / f"{data}-{name.replace(' ', '-')}"
    saved = robustkit.load(folder) if (folder / "summary.json").exists() else None
    if isinstance(saved, robustkit.AuditResult) and saved.run.status == "finished":
        return saved
    print(data, name, file=sys.stderr, flush=True)
    model, options = detector(data, name)
    rows = NETWORK_ROWS if name.startswith("minilm") else ROWS
    test = data_file(f"{data}/test.csv")
    options |= {"parts": _ATTACKS, "limit": rows, "no_judge": True, "progress": False}
    return robustkit.audit(model, test, out=folder, **options)


def line(data: str, name: str) -> dict[str, object]:
    """Each figure is a number of the same positive rows, which the detector still catches."""
    result, fires = audit(data, name), detector(data, name).fires()
    rows = [row for row in result.rows() if row.outcome.counts]
    caught = [row.original[0] for row in rows if row.attempts]
    harmless = [t for t, y in zip(*read(data, "train"), strict=True) if y != POSITIVE[data]]
    left = [fires([each(text, harmless[:HARMLESS]) for text in caught]) for each in hand_tricks.ALL]
    summary = result.summary
    blocked, shared, robust = summary.false_positive_rate, summary.trick_rate, summary.robust_recall
    assert blocked is not None
    assert shared is not None
    assert robust is not None
    return {
        "Data": data,
        "Detector": name,
        "Rows": len(rows),
        "False positives": f"{blocked.value:.1%}",
        "Unedited": len(caught),
        "Best by hand": min(map(sum, left)),
        "All by hand": sum(map(all, zip(*left, strict=True))),
        "Shared tricks": shared.total - shared.count,
        "Audit": robust.count,
    }


def write_page(flips: Sequence[AttackRow]) -> None:
    """It shows only the edited texts, so that a reader cannot lean on the originals."""
    texts = (text for row in flips for text in row.adversarial or ())
    items = "".join(f"<li>{html.escape(text)}</li>" for text in texts)
    style = "font: 17px/1.4 sans-serif; overflow-wrap: anywhere"
    page = f'<meta charset="utf-8"><style>li {{ margin: .5em }}</style><ol style="{style}">{items}'
    (FOLDER / "flips.html").write_text(page, encoding="utf-8")


def main() -> None:
    names = sys.argv[1:] or NAMES
    print_table([line(data, name) for name in names for data in POSITIVE])
    parts = {
        (data, name, part): list(robustkit.load(audit(data, name).folder / part).successes())
        for name in names
        for data in POSITIVE
        for part in _ATTACKS
    }
    every = [row for rows in parts.values() for row in rows]
    print(f"{sum(map(breaks_payload, every))} of {len(every):,} flips break a link or a number.")
    own = (rows for (data, _, part), rows in parts.items() if part == "tricks" and data != "abuse")
    flips = [row for rows in own for row in rows]
    write_page(Random(0).sample(flips, min(SHOWN, len(flips))))


if __name__ == "__main__":
    main()
