"""The judge, which checks by NLI in both directions that an edited text keeps its meaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated

import regex
from pydantic import Field
from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from robustkit.attacks.model_requests import Service, Steps
from robustkit.runs.attack.records import JudgeInfo
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Fields

ENGLISH_NLI = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL_NLI = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
THRESHOLDS = {ENGLISH_NLI: 0.05, MULTILINGUAL_NLI: 0.1}
"""Each default model's threshold, as calibrated by `python -m attacks.validity`."""

_UNCALIBRATED = 0.5
# Characters; a longer text is judged sentence by sentence, or one swap would go unnoticed.
_WHOLE = 300
_LONGEST = 330  # the most characters in a passage, so that two fit the model even in Chinese
_MARGIN = 80  # characters kept on each side of the changes in a longer passage
_AT_ONCE = 64  # passages
_BANDED = 10_000  # characters; longer texts use a banded alignment, to avoid quadratic time
_SENTENCE_END = regex.compile(r"(?<=[.!?…][\"'’”)]*\s|[。！？\n])")


@dataclass
class Judge:
    """Scores whether an edited text keeps the original's meaning.

    `--set judge.KEY=VALUE` changes its fields. The default model depends on the language.
    """

    model: str | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None

    def prepare(self, language: str, device: str | None) -> JudgeInfo:
        """Load the NLI model, and return the settings that the run records."""
        from robustkit.models.auxiliary.nli import Entailment

        self.model = self.model or (ENGLISH_NLI if language == ENGLISH else MULTILINGUAL_NLI)
        if self.threshold is None:
            self.threshold = THRESHOLDS.get(self.model, _UNCALIBRATED)
        self._agreement = Service(Entailment(self.model, device).agreement)
        return JudgeInfo(model=self.model, threshold=self.threshold)

    def score(self, original: Fields, edited: Fields) -> Steps[float]:
        """Return a score from 0 to 1, which is higher if the meaning is kept.

        It is the score of the worst changed passage. Scoring a long text stops as soon as a passage
        falls below the threshold, since that decides the verdict.
        """
        pairs = (pair for both in zip(original, edited, strict=True) for pair in passages(*both))
        worst = 1.0
        while self.accepts(worst) and (part := list(islice(pairs, _AT_ONCE))):
            worst = min(worst, *(yield from self._agreement.ask(part)))
        return worst

    def accepts(self, score: float) -> bool:
        assert self.threshold is not None
        return score >= self.threshold


def passages(original: str, edited: str) -> Iterator[tuple[str, str]]:
    """Yield the passages that differ, each as a pair of its original and its edited text."""
    pairs = [(original, edited)]
    if max(len(original), len(edited)) > _WHOLE:
        before, after = (_SENTENCE_END.split(text) for text in (original, edited))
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
