"""Word scores from deleting words, which need only the model's scores."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from robustkit.models.logits import Array, log_sigmoid
from robustkit.probes import measures
from robustkit.probes.attribution.methods import Explained, MethodOptions
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Target
from robustkit.text.words import Fields

_CHARACTERS = 2**23  # of the texts that are held in memory at once


def leave_one_out(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """How much the output drops when each word is deleted."""
    cases = [each.case for each in found]
    texts = [map(case.without, [(), *([i] for i in range(len(case.seen)))]) for case in cases]
    for each, values in zip(found, _outputs(subject, cases, texts, options.target), strict=True):
        each.scores["leave-one-out"] = values[0] - values[1:]


def shapley(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Each word's mean effect on the output, over the orders in which words can be deleted.

    If a text has fewer subsets of words than sampling would score, all are scored and the values
    are exact. Otherwise each random order is paired with its reverse, which cancels the noise of
    interactions between two words. The error is the widest 95% error of a value, and the bias is
    the output without any word.
    """
    cases = [each.case for each in found]
    plans = [_orders(subject, case, options.permutations) for case in cases]
    outputs = _outputs(subject, cases, list(map(_subsets, cases, plans)), options.target)
    for each, orders, values in zip(found, plans, outputs, strict=True):
        scores = _exact(values) if orders is None else _sampled(values, orders)
        each.scores["shapley"], each.sampling_error = scores
        each.bias["shapley"] = float(values[-1]) + (1 if options.target == "probability" else 0)


def _orders(subject: Subject, case: Case, permutations: int) -> list[list[int]] | None:
    words, rng = len(case.seen), subject.rng(case)
    if 2**words <= permutations * words:
        return None
    drawn = [rng.sample(range(words), words) for _ in range(permutations // 2)]
    return [each for order in drawn for each in (order, order[::-1])]


def _subsets(case: Case, orders: list[list[int]] | None) -> Iterator[Fields]:
    """Yield the texts to score. The first has every word, and the last has none."""
    words = range(len(case.seen))
    deleted: Iterable[Collection[int]]
    if orders is None:
        deleted = ([i for i in words if bits >> i & 1] for bits in range(2 ** len(words)))
    else:
        deleted = (order[:end] for order in orders for end in range(len(words) + 1))
    # Some tokenizers make no token of an empty string, and a network cannot read none.
    return (tuple(field or " " for field in case.without(each)) for each in deleted)


def _exact(values: Array) -> tuple[Array, float]:
    words, subsets = len(values).bit_length() - 1, np.arange(len(values))
    weights = np.array([1 / (words * math.comb(words - 1, size)) for size in range(words)])
    scores = np.zeros(words)
    for word in range(words):
        kept = subsets[subsets >> word & 1 == 0]
        scores[word] = weights[np.bitwise_count(kept)] @ (values[kept] - values[kept | 1 << word])
    return scores, 0.0


def _sampled(values: Array, orders: list[list[int]]) -> tuple[Array, float]:
    from scipy.special import stdtrit

    drops = -np.diff(values.reshape(len(orders), -1), axis=1)
    by_word = np.take_along_axis(drops, np.argsort(orders, axis=1), axis=1)
    pairs = (by_word[::2] + by_word[1::2]) / 2
    error = stdtrit(len(pairs) - 1, 0.975) * pairs.std(axis=0, ddof=1).max() / len(pairs) ** 0.5
    return pairs.mean(axis=0), float(error)


def _outputs(
    subject: Subject, cases: Sequence[Case], texts: Sequence[Iterable[Fields]], target: Target
) -> list[Array]:
    """Score each case's texts for that case's class. Texts of several cases share batches."""
    found: list[list[Array]] = [[] for _ in cases]
    for part in _parts((row, text) for row, own in enumerate(texts) for text in own):
        logits = subject.logits(text for _, text in part)
        for row, text in part:
            found[row].append(logits[text])
    outputs = []
    for case, own in zip(cases, map(np.stack, found), strict=True):
        odds = np.nan_to_num(measures.odds([case], own[:, None], target)[:, 0])
        # Use the probability minus 1, because small changes near 1 would be lost to rounding.
        outputs.append(odds if target != "probability" else -np.exp(log_sigmoid(-odds)))
    return outputs


def _parts(texts: Iterable[tuple[int, Fields]]) -> Iterator[list[tuple[int, Fields]]]:
    part, size = [], 0
    for row, text in texts:
        part.append((row, text))
        size += sum(map(len, text))
        if size > _CHARACTERS:
            yield part
            part, size = [], 0
    yield part
