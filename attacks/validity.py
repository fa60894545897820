"""Sets the judge's threshold on half of the labelled pairs, and measures it on the other half."""

import argparse

import numpy as np
from scipy.stats import mannwhitneyu

import robustkit
from benchmarks.common import data_file, print_table
from robustkit.attacks.judge import THRESHOLDS
from robustkit.data.dataset import load_dataset
from robustkit.runs.stats import wilson

GRID = np.arange(1, 20) / 20


def rate(hits: np.ndarray) -> str:
    found = wilson(int(hits.sum()), len(hits))
    assert found is not None
    return f"{found.count} of {found.total} ({found.low:.0%} to {found.high:.0%})"


def measure(model: str) -> dict[str, object]:
    path = data_file("validity/pairs.csv")
    verdicts = np.array([row.label for row in load_dataset(path, ["edited"], "verdict").rows])
    scores = np.array([row.score for row in robustkit.judge(path, set={"judge.model": model}).rows])
    kept, changed = scores[verdicts == "kept"], scores[verdicts == "changed"]
    # Every other pair of each verdict sets the threshold: the highest with the best balance.
    balance = [(kept[::2] >= t).mean() + (changed[::2] < t).mean() for t in GRID]
    threshold = GRID[np.flatnonzero(np.isclose(balance, max(balance)))[-1]]
    kept, changed = kept[1::2], changed[1::2]
    return {
        "Judge": f"`{model}`",
        "Threshold": f"{threshold:g}",
        "AUC": f"{mannwhitneyu(kept, changed).statistic / (len(kept) * len(changed)):.3f}",
        "Kept, but doubted": rate(kept < threshold),
        "Changed, but accepted": rate(changed >= threshold),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(THRESHOLDS))
    print_table([measure(model) for model in parser.parse_args().models])


if __name__ == "__main__":
    main()
