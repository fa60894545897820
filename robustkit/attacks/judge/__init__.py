"""The judge, which scores whether an edited text keeps the original's meaning.

A verdict depends on the two texts alone, so a run and `robustkit judge` agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import regex
from pydantic import Field
from rapidfuzz.distance import Levenshtein, Postfix, Prefix
from scipy.special import expit, logit

from robustkit.attacks.judge.changes import Changes, find_changes, words_of
from robustkit.attacks.parts import when_needed
from robustkit.attacks.scheduler import Service, Steps
from robustkit.core.sharing import shared
from robustkit.lexicon.polarity import overall_polarity, polarity
from robustkit.lexicon.wordnet import shared_senses
from robustkit.runs.attack.records import JudgeInfo
from robustkit.text.diff import SENTENCE_END
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Fields, Swap, lookup_form

if TYPE_CHECKING:
    from robustkit.models.auxiliary.encoders import Entailment, Inference
    from robustkit.models.auxiliary.swap_reader import SwapReader, SwapReading

# Characters; a longer text is judged sentence by sentence, or one swap would go unnoticed.
_WHOLE = 300
_LONGEST = 330  # the most characters in a passage, so that two fit the model even in Chinese
_MARGIN = 80  # characters kept on each side of the changes in a longer passage
_BANDED = 10_000  # characters; longer texts use a banded alignment, to avoid quadratic time
_NEAR = 150  # characters on each side of a swap
_CUT_WORD = regex.compile(r"^\S*\s")


def sentences(text: str) -> list[str]:
    """Split a text after each sentence, keeping every character."""
    return SENTENCE_END.split(text)


def surroundings(text: str, start: int, end: int) -> tuple[str, str]:
    """Return what comes before and after a span within its sentence, up to a limit."""
    before = sentences(text[max(start - _NEAR, 0) : start])[-1]
    after = sentences(text[end : end + _NEAR])[0]
    if len(before) == _NEAR:
        before = _CUT_WORD.sub("", before)
    if len(after) == _NEAR:
        after = after.rpartition(" ")[0] or after
    return before.lstrip(), after.rstrip()


def extensions(original: str, before: str, after: str) -> Iterator[tuple[str, str]]:
    """Pair each end of a text, extended by the words that were added there, with that end alone."""
    start, end = original[:_WHOLE], original[-_WHOLE:]
    for at in range(0, len(before) if before.strip() else 0, _WHOLE):
        yield before[at : at + _WHOLE] + start, start
    for at in range(0, len(after) if after.strip() else 0, _WHOLE):
        yield end + after[at : at + _WHOLE], end


def passages(original: str, edited: str) -> Iterator[tuple[str, str]]:
    """Yield the passages that differ, each as a pair of its original and its edited text."""
    pairs = [(original, edited)]
    if max(len(original), len(edited)) > _WHOLE:
        before, after = sentences(original), sentences(edited)
        if len(before) == len(after):
            pairs = list(zip(before, after, strict=True))
    for old, new in pairs:
        yield from _windows(old, new)


def _windows(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Trim a long passage to its changes, and halve it until it fits the model.

    Otherwise the model would read only the start, and accept any change after that.
    """
    if old == new:
        return
    if max(len(old), len(new)) > _LONGEST:
        head = Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        start, cut = max(head - _MARGIN, 0), max(tail - _MARGIN, 0)
        old, new = old[start : len(old) - cut], new[start : len(new) - cut]
    if max(len(old), len(new)) <= _LONGEST:
        yield old.strip(), new.strip()
        return
    blocks = Levenshtein.opcodes(old, new, score_hint=_LONGEST if len(old) > _BANDED else None)
    half = (len(old) + len(new)) // 2
    block = next(b for b in blocks if b.src_end + b.dest_end >= half)
    steps = (block.src_end > block.src_start) + (block.dest_end > block.dest_start)
    inside = (half - block.src_start - block.dest_start) // steps
    at_old = min(block.src_start + inside, block.src_end)
    at_new = min(block.dest_start + inside, block.dest_end)
    yield from _windows(old[:at_old], new[:at_new])
    yield from _windows(old[at_old:], new[at_new:])


ENGLISH_NLI = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL_NLI = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
SWAP_READERS = ("distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2")
THRESHOLD = 0.07
"""The threshold of the judge that reads senses, as calibrated by `python -m attacks.validity`."""
NLI_THRESHOLDS = {ENGLISH_NLI: 0.05, MULTILINGUAL_NLI: 0.1}
"""The thresholds of the default NLI models when they judge alone."""

_UNCALIBRATED = 0.5
_AT_ONCE = 64  # swaps or passages

_Part = TypeVar("_Part")
_Pair = tuple[str, str]


@dataclass
class Judge:
    """Scores whether an edited text keeps the original's meaning.

    `--set judge.KEY=VALUE` changes its fields. The default NLI `model` depends on the language.
    With `senses`, English swaps are also checked for their sense and polarity.
    """

    model: str | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    senses: bool = True

    def prepare(self, language: str, device: str | None) -> JudgeInfo:
        """Fetch the models, and return the settings that the run records."""
        self._english = language == ENGLISH
        self.senses = self.senses and self._english
        self.model = self.model or (ENGLISH_NLI if self._english else MULTILINGUAL_NLI)
        if self.threshold is None:
            alone = NLI_THRESHOLDS.get(self.model, _UNCALIBRATED)
            self.threshold = THRESHOLD if self.senses else alone
        self._nli = shared((_nli, self.model, device), partial(_nli, self.model, device))
        if self.senses:
            self._reader = shared((_swap_reader, device), partial(_swap_reader, device))
        return JudgeInfo(
            model=self.model,
            threshold=self.threshold,
            swap_readers=SWAP_READERS if self.senses else (),
        )

    def score(self, original: Fields, edited: Fields) -> Steps[float]:
        """Return a score from 0 to 1, which is higher if the meaning is kept.

        It is the score of the worst change. Scoring a long text stops soon after a change falls
        below the threshold, since that decides the verdict.
        """
        worst = 1.0
        for old, new in zip(original, edited, strict=True):
            for scores in self._batches(find_changes(old, new, self._english)):
                if not self.accepts(worst):
                    return worst
                worst = min(worst, *(yield from scores()))
        return worst

    def accepts(self, score: float) -> bool:
        assert self.threshold is not None
        return score >= self.threshold

    def swap_evidence(self, swaps: Sequence[Swap]) -> Steps[list[SwapEvidence]]:
        """Collect what the models and the lexicons say about each swap."""
        agreements = yield from self._agreements([swap.texts() for swap in swaps])
        readings = yield from self._reader.ask(swaps)
        return list(map(collect, swaps, agreements, readings))

    def _batches(self, changes: Changes) -> Iterator[Callable[[], Steps[list[float]]]]:
        original, changed = changes.original, passages(changes.original, changes.edited)
        yield from _batched(self._additions, extensions(original, changes.before, changes.after))
        if not self.senses:
            yield from _batched(self._agreements, changed)
        elif changes.is_rewrite:
            yield from _batched(self._rewrites, changed)
        else:
            yield from _batched(self._swaps, _in_their_sentences(changes))

    def _swaps(self, swaps: Sequence[Swap]) -> Steps[list[float]]:
        return list(map(swap_score, (yield from self.swap_evidence(swaps))))

    def _additions(self, pairs: Sequence[_Pair]) -> Steps[list[float]]:
        """Added words say more than the original, so only one direction can be required."""
        return [found.agreement for found in (yield from self._nli.ask(pairs))]

    def _agreements(self, pairs: Sequence[_Pair]) -> Steps[list[float]]:
        return [agreement for agreement, _ in (yield from self._both_ways(pairs))]

    def _rewrites(self, pairs: Sequence[_Pair]) -> Steps[list[float]]:
        found = yield from self._both_ways(pairs)
        return [rewrite_score(*pair, *nli) for pair, nli in zip(pairs, found, strict=True)]

    def _both_ways(self, pairs: Sequence[_Pair]) -> Steps[list[tuple[float, float]]]:
        """Each pair's agreement and entailment, in the direction in which they are lower."""
        found = yield from self._nli.ask([each for pair in pairs for each in (pair, pair[::-1])])
        return [
            (min(a.agreement, b.agreement), min(a.entailment, b.entailment))
            for a, b in zip(found[::2], found[1::2], strict=True)
        ]


def _nli(name: str, device: str | None) -> Service[_Pair, Inference]:
    def load() -> Entailment:
        from robustkit.models.auxiliary.encoders import Entailment

        return Entailment(name, device)

    model = when_needed(load, name)
    return Service(lambda pairs: model().infer(pairs))


def _swap_reader(device: str | None) -> Service[Swap, SwapReading]:
    def load() -> SwapReader:
        from robustkit.models.auxiliary.swap_reader import SwapReader

        return SwapReader(*SWAP_READERS, device)

    reader = when_needed(load, *SWAP_READERS)
    return Service(lambda swaps: reader().read(swaps))


def _batched(
    score: Callable[[Sequence[_Part]], Steps[list[float]]], parts: Iterator[_Part]
) -> Iterator[Callable[[], Steps[list[float]]]]:
    while batch := list(islice(parts, _AT_ONCE)):
        yield partial(score, batch)


def _in_their_sentences(changes: Changes) -> Iterator[Swap]:
    """Yield each swap alone, so that its verdict does not depend on the other edits."""
    for old, new in changes.swaps:
        before, after = surroundings(changes.original, old.start, old.end)
        yield Swap(before, old.text, new, after)


class Features(NamedTuple):
    """The inputs of a logistic model of whether people would use a swap."""

    agreement: float
    """The log-odds of the NLI model's agreement, in the direction that is lower."""
    fit: float
    disturbance: float
    """The logarithm of `SwapReading.disturbance`."""
    forward: float
    """The logarithm of the share of the old word's uses that have a sense of the new word."""
    backward: float
    unlisted: float
    """1 if WordNet gives the two words no sense in common, and otherwise 0."""
    pieces: float


class SwapEvidence(NamedTuple):
    features: Features
    topic_kept: float
    polarity_kept: float


WEIGHTS, BIAS = Features(0.32, 0.29, -0.93, 0.49, 0.35, 2.68, -0.56), -0.08
"""As fitted by `python -m attacks.validity`."""

_RARE_SENSE = 0.02
_TINY = 1e-4
_MOST_PIECES = 4
_STRONG, _APART = 0.7, 0.5  # polarities by the lexicon, which run from -1 to 1
_FLOOR = 0.05  # under the threshold; the NLI agreement alone then ranks the doubted texts
_PLAIN_TONE = 0.8  # beyond this, a word is only more emphatic, as `wonderful` is than `great`
_TONE_SHIFT, _APPRAISAL_SHIFT, _DRIFT = 0.4, 1.0, 0.17  # each of these halves a score
_STEEPNESS = 20


def collect(swap: Swap, agreement: float, reading: SwapReading) -> SwapEvidence:
    old, new = lookup_form(swap.old), lookup_form(swap.new)
    forward, backward = shared_senses(old, new), shared_senses(new, old)
    features = Features(
        agreement=float(logit(min(max(agreement, _TINY), 1 - _TINY))),
        fit=reading.fit,
        disturbance=math.log(reading.disturbance + _TINY),
        forward=math.log(forward + _RARE_SENSE),
        backward=math.log(backward + _RARE_SENSE),
        unlisted=float(not (forward or backward)),
        pieces=min(reading.pieces, _MOST_PIECES),
    )
    tones = [min(max(t, -_PLAIN_TONE), _PLAIN_TONE) for t in (reading.old_tone, reading.new_tone)]
    kept = min(
        _within(tones[0] - tones[1], _TONE_SHIFT),
        _within(reading.appraisal_shift, _APPRAISAL_SHIFT),
    )
    before, after = polarity(old), polarity(new)
    if _reverses(before, after) or (abs(before) >= _STRONG and not after):
        kept = 0.0
    return SwapEvidence(features, _within(reading.drift, _DRIFT), kept)


def swap_score(evidence: SwapEvidence) -> float:
    """The chance that people would use the swap, times the share kept of topic and polarity.

    The NLI agreement is a factor too, so that a contradiction ranks below a clumsy word.
    """
    features, topic, tone = evidence
    usable = expit(BIAS + sum(w * value for w, value in zip(WEIGHTS, features, strict=True)))
    return float(expit(features.agreement) * max(usable * topic * tone, _FLOOR))


def rewrite_score(old: str, new: str, agreement: float, entailment: float) -> float:
    """A rewrite can drop or invent a claim, which is neutral to NLI, so it must be entailed."""
    before, after = (overall_polarity(words_of(text)) for text in (old, new))
    return agreement * max(0.0 if _reverses(before, after) else entailment, _FLOOR)


def _reverses(before: float, after: float) -> bool:
    return before * after < 0 and abs(before - after) >= _APART


def _within(shift: float, limit: float) -> float:
    """A smooth step from 1 to 0, which is a half where the shift reaches the limit."""
    return float(expit(_STEEPNESS * (1 - abs(shift) / limit)))
