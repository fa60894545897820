"""The synonym threat on all of SST dev: its coverage, the judge's first verdicts, flips to read."""

from attacks.running import SST, measure, percent
from benchmarks.common import MODEL
from robustkit import AttackResult
from robustkit.runs.stats import wilson

READ = 100
THREAT = "--threat=synonym"


def synonym_run() -> AttackResult:
    return measure("sense-filtered", MODEL, SST, [THREAT]).result


def main() -> None:
    result = synonym_run()
    flips = list(result.successes())
    # SST dev gives too few flips to read, and SST test set the filter's weights.
    more = measure(
        "sense-filtered-train", MODEL, "sst/train.tsv", [THREAT, "--limit=300"]
    ).result.successes()
    for row in [*flips, *more][:READ]:
        (text,) = row.original
        for edit in reversed(row.edits):
            text = f"{text[: edit.start]}[{edit.old} → {edit.new}]{text[edit.end :]}"
        print(row.index, row.label, row.outcome, text)
    at_first = wilson(sum(not row.attempts[0].doubted for row in flips), len(flips))
    print(f"\nRows with a candidate: {percent(result.summary.coverage)}")
    print(f"First flips that the judge accepts: {percent(at_first)} of {len(flips)}")
    print(result)


if __name__ == "__main__":
    main()
