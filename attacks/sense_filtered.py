"""The synonym threat on SST dev and Banking77: coverage, the judge's verdicts, flips to read."""

import sys

import robustkit
from attacks.running import OUT, SST, measure, percent
from benchmarks.common import MODEL, data_file
from robustkit import AttackResult
from robustkit.attacks.parts import ENCODER
from robustkit.runs.attack.records import Outcome

READ = 50  # accepted flips of each corpus
THREAT = "--threat=synonym"


def synonym_run() -> AttackResult:
    return measure("sense-filtered", MODEL, SST, [THREAT]).result


def banking_run() -> AttackResult:
    folder = OUT / "banking-minilm"
    if not (folder / "config.json").exists():
        faster = {"train.learning_rate": 2e-4, "train.head_rate": 1}
        robustkit.train(ENCODER, data_file("banking/train.csv"), out=folder, set=faster)
    flags = [THREAT, "--limit=2000"]
    return measure("sense-filtered-banking", str(folder), "banking/test.csv", flags).result


def main() -> None:
    runs = {"sst": synonym_run, "banking": banking_run}
    for name in sys.argv[1:] or runs:
        result = runs[name]()
        for row in [row for row in result.rows() if row.outcome == Outcome.FOOLED][:READ]:
            (text,) = row.original
            for edit in reversed(row.edits):
                text = f"{text[: edit.start]}[{edit.old} → {edit.new}]{text[edit.end :]}"
            print(row.index, row.label, text)
        print(f"\nRows with a candidate: {percent(result.summary.coverage)}")
        print(result)


if __name__ == "__main__":
    main()
