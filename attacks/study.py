"""Runs each named attack on the same rows and prints the tables. Run it again to resume."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import robustkit
from benchmarks.common import MODEL, data_file, print_table, run
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.resources import ENCODER

OUT = Path("runs/study")
CHINESE_VICTIM = OUT / "chinese-victim"
BUDGETS = {"genetic": 1000, "hard-label": 1000}
SPACES = [f"semattack/{space}" for space in ("typo", "knowledge", "context")]


class Setting(NamedTuple):
    model: str
    data: str
    rows: int
    attacks: Sequence[str]
    flags: Sequence[str] = ()
    encoder: str = ENCODER


SETTINGS = {
    "sst": Setting(MODEL, "sst/dev.tsv", 200, [*ATTACKS, *SPACES]),
    "nli": Setting(
        "cross-encoder/nli-MiniLM2-L6-H768",
        "snli/textfooler_1000.csv",
        50,
        list(ATTACKS),
        ["--labels=2,0,1", "--edit-column=hypothesis"],
    ),
    "chinese": Setting(
        str(CHINESE_VICTIM),
        "chinese/waimai_test.csv",
        100,
        ["semattack", *SPACES],
        encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ),
}


def measure(title: str, entry: str) -> tuple[robustkit.AttackResult, float]:
    """The run and its peak memory in MB, from a process of its own."""
    setting, (name, _, space) = SETTINGS[title], entry.partition("/")
    folder = OUT / title / entry.replace("/", "-")
    cost = folder.with_suffix(".cost.json")
    if not cost.exists():
        if title == "chinese" and not CHINESE_VICTIM.exists():
            run([sys.executable, "-m", "attacks.chinese_victim", CHINESE_VICTIM])
        command = [
            sys.executable,
            "-m",
            "robustkit",
            "attack",
            setting.model,
            data_file(setting.data),
        ]
        flags = [f"--attack={name}", f"--limit={setting.rows}", f"--out={folder}", *setting.flags]
        flags += [f"--budget={BUDGETS[name]}"] if name in BUDGETS else []
        flags += [f"--set={name}.spaces={space}"] if space else []
        print(f"{title}: {entry}", file=sys.stderr, flush=True)
        finished = run([*command, *flags])
        cost.write_text(json.dumps({"peak_mb": finished.peak_mb, "seconds": finished.seconds}))
    return robustkit.load(folder), json.loads(cost.read_text())["peak_mb"]


def similarity(result: robustkit.AttackResult, encoder: str) -> float:
    """The mean cosine between the edited text of a flip and its original."""
    from robustkit.models.helpers import SentenceEncoder

    pairs = [
        pair
        for row in result.successes()
        for pair in zip(row.original, row.adversarial or (), strict=True)
        if pair[0] != pair[1]
    ]
    before, after = map(SentenceEncoder(encoder, "cpu").encode, zip(*pairs, strict=True))
    return float((before * after).sum(axis=1).mean())


def line(
    entry: str, result: robustkit.AttackResult, peak: float, encoder: str
) -> dict[str, object]:
    summary, success = result.summary, result.summary.success_rate
    assert success is not None
    name, _, space = entry.partition("/")
    return {
        "Attack": f"`{name}`, {space} alone" if space else f"`{name}`",
        "Success": f"{success.value:.1%} ({success.low:.0%} to {success.high:.0%})",
        "Queries a row": f"{summary.queries / summary.rows:.0f}",
        "Queries a success": f"{summary.queries / success.count:.0f}" if success.count else "",
        "Words changed": f"{summary.edit_rate:.0%}" if success.count else "",
        "Similarity": f"{similarity(result, encoder):.2f}" if success.count else "",
        "Seconds": f"{summary.seconds:.0f}",
        "Peak memory": f"{peak / 1024:.1f} GB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--attacks", nargs="+", help="only these, such as bae semattack/typo")
    options = parser.parse_args()
    # Every run comes first: a child's peak memory starts from its parent's.
    runs = {
        title: {
            entry: measure(title, entry)
            for entry in sorted(SETTINGS[title].attacks)
            if entry in (options.attacks or [entry])
        }
        for title in options.settings
    }
    for title, measured in runs.items():
        if measured:
            result, _ = next(iter(measured.values()))
            right = result.summary.clean_accuracy
            assert right is not None
            print(f"{title}: the model is right on {right.count} of {right.total} rows.\n")
            print_table([line(e, *each, SETTINGS[title].encoder) for e, each in measured.items()])


if __name__ == "__main__":
    main()
