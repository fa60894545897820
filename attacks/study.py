"""Runs each named attack on the same rows and prints the tables. Run it again to resume."""

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

import robustkit
from attacks.running import OUT, SST, SST_ROWS, Measured, measure, percent
from benchmarks.common import MODEL, print_table, run
from robustkit.attacks.parts import ENCODER
from robustkit.attacks.recipes import ATTACKS

CHINESE_VICTIM = OUT / "chinese-victim"
BUDGETS = {"genetic": 1000, "hard-label": 1000}
APART = {"standard", "transforms", "append", "trigger", "paraphrase"}  # other scripts measure these
PUBLISHED = [name for name in ATTACKS if name not in APART]
SPACES = [f"semattack/{space}" for space in ("typo", "knowledge", "context")]


class Setting(NamedTuple):
    model: str
    data: str
    rows: int
    attacks: Sequence[str]
    flags: Sequence[str] = ()
    encoder: str = ENCODER


SETTINGS = {
    "sst": Setting(MODEL, SST, SST_ROWS, [*PUBLISHED, *SPACES]),
    "nli": Setting(
        "cross-encoder/nli-MiniLM2-L6-H768",
        "snli/textfooler_1000.csv",
        30,
        PUBLISHED,
        ["--labels=2,0,1", "--edit-column=hypothesis"],
    ),
    "chinese": Setting(
        str(CHINESE_VICTIM),
        "chinese/waimai_test.csv",
        40,
        ["pwws", "semattack", *SPACES],
        encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ),
}


def attack(title: str, entry: str) -> Measured:
    setting, (name, _, space) = SETTINGS[title], entry.partition("/")
    if title == "chinese" and not CHINESE_VICTIM.exists():
        run([sys.executable, "-m", "attacks.chinese_victim", CHINESE_VICTIM])
    flags = [f"--attack={name}", f"--limit={setting.rows}", "--set=judge.senses=false"]
    flags += setting.flags
    flags += [f"--budget={BUDGETS[name]}"] if name in BUDGETS else []
    flags += [f"--set={name}.spaces={space}"] if space else []
    return measure(f"{title}/{entry.replace('/', '-')}", setting.model, setting.data, flags)


def similarity(result: robustkit.AttackResult, encoder: str) -> float:
    """The mean cosine between the edited text of a flip and its original."""
    from robustkit.models.auxiliary.encoders import SentenceEncoder

    pairs = [
        pair
        for row in result.successes()
        for pair in zip(row.original, row.adversarial or (), strict=True)
        if pair[0] != pair[1]
    ]
    before, after = map(SentenceEncoder(encoder, "cpu").encode, zip(*pairs, strict=True))
    return float((before * after).sum(axis=1).mean())


def line(entry: str, measured: Measured, encoder: str) -> dict[str, object]:
    result, summary = measured.result, measured.result.summary
    success, judged = summary.success_rate, summary.judged_success_rate
    assert success is not None
    assert judged is not None
    name, _, space = entry.partition("/")
    return {
        "Attack": f"`{name}`, {space} alone" if space else f"`{name}`",
        "Success": percent(success),
        "Judged by NLI": f"{judged.value:.1%}" if result.run.judge else "",
        "Queries a row": f"{summary.queries / summary.rows:.0f}",
        "Queries a success": f"{summary.queries / success.count:.0f}" if success.count else "",
        "Words changed": f"{summary.edit_rate:.0%}" if success.count else "",
        "Similarity": f"{similarity(result, encoder):.2f}" if success.count else "",
        "Seconds": f"{summary.seconds:.0f}",
        "Peak GB": f"{measured.peak_mb / 1024:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--attacks", nargs="+", help="only these, such as bae semattack/typo")
    options = parser.parse_args()
    # Every run comes first: a child's peak memory starts from its parent's.
    runs = {
        title: {
            entry: attack(title, entry)
            for entry in sorted(SETTINGS[title].attacks)
            if entry in (options.attacks or [entry])
        }
        for title in options.settings
    }
    for title, measured in runs.items():
        if measured:
            right = next(iter(measured.values())).result.summary.clean_accuracy
            assert right is not None
            print(f"{title}: the model is right on {right.count} of {right.total} rows.\n")
            print_table([line(*each, SETTINGS[title].encoder) for each in measured.items()])


if __name__ == "__main__":
    main()
