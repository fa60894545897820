"""Whether an edited text still says what the original does, by NLI in both directions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

import regex
from pydantic import Field
from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from robustkit.attacks.steps import Service, Steps
from robustkit.runs.attack.records import JudgeInfo
from robustkit.text import Fields
from robustkit.text.languages import ENGLISH

ENGLISH_NLI = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL_NLI = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
THRESHOLDS = {ENGLISH_NLI: 0.05, MULTILINGUAL_NLI: 0.1}
"""From `python -m attacks.validity`."""

_UNCALIBRATED = 0.5
_WHOLE = 300  # characters: a longer text is read by sentences, or one swap would drown in it
_LONGEST = 330  # characters of a passage, so that two fit the model even in Chinese
_MARGIN = 80  # characters kept on each side of the changes in a longer one
_AT_ONCE = 64  # passages
_BANDED = 10_000  # characters, above which an alignment starts in a band, or it would be quadratic
_SENTENCE_END = regex.compile(r"(?<=[.!?…][\"'’”)]*\s|[。！？\n])")


@dataclass
class Judge:
    """Its fields are what `--set judge.KEY=VALUE` changes. The default model suits the language."""

    model: str | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None

    def prepare(self, language: str, device: str | None) -> JudgeInfo:
        from robustkit.models.auxiliary.nli import Entailment

        self.model = self.model or (ENGLISH_NLI if language == ENGLISH else MULTILINGUAL_NLI)
        if self.threshold is None:
            self.threshold = THRESHOLDS.get(self.model, _UNCALIBRATED)
        self._agreement = Service(Entailment(self.model, device).agreement)
        return JudgeInfo(model=self.model, threshold=self.threshold)

    def score(self, original: Fields, edited: Fields) -> Steps[float]:
        """From 0 to 1, and higher where the meaning is kept: that of the worst changed passage.
        The reading of a long text ends once a passage is doubted, which settles the verdict."""
        pairs = (pair for both in zip(original, edited, strict=True) for pair in passages(*both))
        worst = 1.0
        while self.accepts(worst) and (part := list(islice(pairs, _AT_ONCE))):
            worst = min(worst, *(yield from self._agreement.ask(part)))
        return worst

    def accepts(self, score: float) -> bool:
        assert self.threshold is not None
        return score >= self.threshold


def passages(original: str, edited: str) -> Iterator[tuple[str, str]]:
    """The parts that differ, each as it was and as it is."""
    pairs = [(original, edited)]
    if max(len(original), len(edited)) > _WHOLE:
        before, after = (_SENTENCE_END.split(text) for text in (original, edited))
        if len(before) == len(after):
            pairs = list(zip(before, after, strict=True))
    for old, new in pairs:
        yield from _windows(old, new)


def _windows(old: str, new: str) -> Iterator[tuple[str, str]]:
    """A long passage is cut down to its changes, and halved until it fits: the model would
    otherwise read only the start, and accept whatever changed after that."""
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
