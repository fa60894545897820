"""Fits the judge on one half of people's ratings, and measures it on the other half.

    python -m attacks.validity          # the error rates, on the held-out halves
    python -m attacks.validity --fit    # the weights, and the thresholds, on the first half

Swords is split by context and `validity/pairs.csv` by every second pair of each verdict.
"""

import argparse
import csv
import gzip
from random import Random
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import robustkit
from benchmarks.common import data_file, print_table
from robustkit.attacks.judge import MULTILINGUAL_NLI, Features, Judge, surroundings, swap_score
from robustkit.attacks.scheduler import Scheduler
from robustkit.lexicon import grammar, wordnet
from robustkit.runs.stats import wilson
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Swap, copy_case

FIRST, HELD_OUT = 0, 1
JUDGES: dict[str, dict[str, object]] = {
    "English": {},
    "English, `judge.senses=false`": {"judge.senses": False},
    "Any other language, on these English texts": {
        "judge.senses": False,
        "judge.model": MULTILINGUAL_NLI,
    },
}
UNLISTED = {True: 200, False: 600}  # a sample in the same proportion as the WordNet swaps


class Rated(NamedTuple):
    """A swap that at least half of the raters would use, or one that none would."""

    swap: Swap
    usable: bool
    in_wordnet: bool


def swords(half: int) -> list[Rated]:
    """The swaps of one word for one word, with the substitute inflected as the target is."""
    parts = {universal: pos for pos, universal in grammar.UNIVERSAL.items()}
    contexts: dict[str, int] = {}
    found = []
    path = data_file("people/substitutes.csv.gz")
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            number, yes = contexts.setdefault(row["context"], len(contexts)), int(row["yes"])
            old, lemma, pos = row["target"], row["substitute"], parts[row["pos"]]
            if number % 2 != half or 0 < 2 * yes < int(row["votes"]) or not lemma.isalpha():
                continue
            readings = [each for each in grammar.analyses(old.lower(), "") if each.pos == pos]
            listed = [
                each
                for each in readings
                if each.lemma != lemma and any(lemma in s for s in wordnet.senses(each.lemma, pos))
            ]
            new = grammar.inflect(lemma, (listed or readings)[-1].form)
            if new and new != old.lower():
                swap = _in_sentence(row["context"], int(row["start"]), old, copy_case(old, new))
                found.append(Rated(swap, yes > 0, bool(listed)))
    return found


def _in_sentence(context: str, start: int, old: str, new: str) -> Swap:
    """The contexts are wrapped, so their line breaks do not end sentences."""
    marked = " ".join(f"{context[:start]}\0{context[start + len(old) :]}".split())
    at = marked.index("\0")
    before, after = surroundings(marked, at, at + 1)
    return Swap(before, old, new, after)


def pairs(half: int) -> dict[str, list[tuple[str, str]]]:
    with data_file("validity/pairs.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        verdict: [(r["original"], r["edited"]) for r in rows if r["verdict"] == verdict][half::2]
        for verdict in ("kept", "changed")
    }


def fit() -> None:
    every, rng = swords(FIRST), Random(0)
    rated = [each for each in every if each.in_wordnet]
    listed = len(rated)
    for wanted, count in UNLISTED.items():
        rated += rng.sample([r for r in every if r.usable == wanted and not r.in_wordnet], count)
    judge = Judge()
    judge.prepare(ENGLISH, None)
    found = [e for (e,) in Scheduler(32).run(judge.swap_evidence([r.swap]) for r in rated)]
    features, usable = np.array([e.features for e in found]), np.array([r.usable for r in rated])
    scaler = StandardScaler().fit(features)
    model = LogisticRegression(C=0.3).fit(scaler.transform(features), usable)
    weights = model.coef_[0] / scaler.scale_
    print(
        Features(*weights.round(2).tolist()), round(model.intercept_[0] - weights @ scaler.mean_, 2)
    )
    scores, usable = np.array(list(map(swap_score, found[:listed]))), usable[:listed]
    print_table(
        [
            {
                "Threshold": threshold,
                "Usable, accepted": rate(scores[usable] >= threshold),
                "Unusable, accepted": rate(scores[~usable] >= threshold),
            }
            for threshold in (0.06, 0.07, 0.1, 0.15, 0.2)
        ]
    )


def rate(hits: np.ndarray) -> str:
    found = wilson(int(hits.sum()), len(hits))
    assert found is not None
    return (
        f"{found.count} of {found.total}, {found.value:.0%} ({found.low:.0%} to {found.high:.0%})"
    )


def measure(
    name: str, good: list[tuple[str, str]], bad: list[tuple[str, str]]
) -> dict[str, object]:
    rows = robustkit.judge([*good, *bad], language=ENGLISH, set=JUDGES[name]).rows
    is_good, valid = np.arange(len(rows)) < len(good), np.array([row.valid for row in rows])
    return {
        "Judge": name,
        "AUC": f"{roc_auc_score(is_good, [row.score for row in rows]):.3f}",
        "Good, and accepted": rate(valid[is_good]),
        "Bad, but accepted": rate(valid[~is_good]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    if parser.parse_args().fit:
        fit()
        return
    rated = [each for each in swords(HELD_OUT) if each.in_wordnet]
    swaps = ([r.swap.texts() for r in rated if r.usable == usable] for usable in (True, False))
    print("The WordNet swaps of Swords")
    print_table([measure("English", *swaps)])
    print("The pairs of validity/pairs.csv")
    print_table([measure(name, *pairs(HELD_OUT).values()) for name in JUDGES])


if __name__ == "__main__":
    main()
