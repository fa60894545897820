"""Asking a detector which words it reacts to."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from math import log10

import numpy as np

from robustkit.models import Ability
from robustkit.probes.attribution.methods import MethodOptions, explain, fits
from robustkit.probes.inputs import Subject
from robustkit.repair.spelling import BILLION, Speller
from robustkit.repair.tables import SHARED_BY, general_repair
from robustkit.tasks.detector.shield.scoring import Scores
from robustkit.text import Text
from robustkit.text.languages import ENGLISH, is_chinese

_TOO_COMMON = 5.9  # the Zipf value of words such as `your`, which any short junk resembles
_SHORTEST, _LONGEST_READ = 3, 600  # letters of a word, and characters of a text
_ASKED = {"cheap": 30_000, "network": 8000, "server": 1000}  # texts, for each way of asking
_BY_GRADIENTS, _ATTRIBUTED, _STEPS = "integrated-gradients", 150, 8  # on so many texts
_STRONGEST = 4.0  # log-odds; one text or word counts no more
MOST_SERVED = 2 * _ASKED["server"]


def shared_words(texts: Sequence[str]) -> dict[str, float]:
    """The Zipf values of the words that many texts share, for a language without tables."""
    counts = Counter(word for text in set(texts) for word in set(_words(text)))
    shared = {w: n for w, n in sorted(counts.items()) if n >= SHARED_BY and w.isalpha()}
    return {word: round(BILLION + log10(n / counts.total()), 1) for word, n in shared.items()}


def watch_list(
    scores: Scores, positives: Sequence[str], speller: Speller, own: Mapping[str, float], size: int
) -> list[str]:
    """The words that weigh most in the positive texts, in turn with those that weigh most alone.

    The list is deployed, so it has only words of the tables, and none that one text alone has.
    """
    listed = speller.seen | speller.words | dict(own)
    general = general_repair(ENGLISH).speller.words if speller.words else {}
    candidates = {
        word: zipf
        for word, zipf in listed.items()
        if word.isalpha() and len(word) >= _SHORTEST - is_chinese(word)
        if general.get(word, 0) < _TOO_COMMON
    }
    is_served = scores.detector.traits.is_served
    budget = _ASKED["cheap" if scores.is_cheap else "server" if is_served else "network"]
    texts = [text[:_LONGEST_READ] for text in positives]
    in_texts: defaultdict[str, float] = defaultdict(float)
    for word, weight in _weights(scores, texts, candidates.keys(), budget):
        in_texts[word] += float(np.clip(np.nan_to_num(weight), -_STRONGEST, _STRONGEST))
    used = Counter(word for text in texts for word in set(_words(text)) if word in candidates)
    first = sorted(candidates, key=lambda w: (-used[w], w not in speller.rude, -candidates[w], w))
    alone = np.nan_to_num(scores.odds(first[:budget]), nan=-np.inf)
    usual = float(np.median(alone)) if len(alone) else 0.0
    by_itself = [
        first[at] for at in np.argsort(-alone.round(2), kind="stable") if alone[at] > usual
    ]
    weighing = sorted((w for w in first if in_texts[w] > 0), key=lambda w: -round(in_texts[w], 2))
    ranks: defaultdict[str, float] = defaultdict(float)
    for ranking in (weighing, by_itself):
        for place, word in enumerate(ranking[:size]):
            ranks[word] += 1 / (place + size / 4)
    return sorted(ranks, key=lambda word: (-ranks[word], word))[:size]


def _words(text: str) -> list[str]:
    return [word.text.lower() for word in Text((text,)).words]


def _weights(
    scores: Scores, texts: Sequence[str], wanted: Collection[str], budget: int
) -> Iterator[tuple[str, float]]:
    """Each word of some texts, with how much it adds to the text's log-odds."""
    subject = Subject(scores.detector, [(text,) for text in texts[:4]])
    if texts and Ability.GRADIENTS in subject.model.abilities and fits(subject, _BY_GRADIENTS):
        return _attributed(subject, scores.detector.positive, texts[:_ATTRIBUTED])
    every = ((text, word) for text in texts for word in Text((text,)).words)
    taken = list(islice((each for each in every if each[1].text.lower() in wanted), budget))
    without = scores.odds(text[: word.start] + text[word.end :] or " " for text, word in taken)
    drops = scores.odds(text for text, _ in taken) - without
    return zip((word.text.lower() for _, word in taken), drops.tolist(), strict=True)


def _attributed(
    subject: Subject, positive: Collection[int], texts: Sequence[str]
) -> Iterator[tuple[str, float]]:
    for at in range(0, len(texts), subject.batch_size):
        cases = subject.cases([(text,) for text in texts[at : at + subject.batch_size]])
        caught = [case for case in cases if case.predicted in positive and case.words]
        options = MethodOptions(steps=_STEPS)
        for each in explain(subject, caught, [_BY_GRADIENTS], options) if caught else ():
            words = (word.text.lower() for word in each.case.words)
            yield from zip(words, each.scores[_BY_GRADIENTS].tolist(), strict=True)
