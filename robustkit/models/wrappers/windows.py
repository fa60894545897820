"""A detector that scores a long text in windows, and fires if any of them does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.models.logits import Array
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.repair.windows import window_spans, word_reach
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

_AT_ONCE = 64  # windows, however few texts they come from


class Windowed(ModelWrapper):
    """A text's answer, gradients and attention are those of the window that is nearest to firing.

    A window is as long as the model reads or, for a model that does not say, has so many `words`.
    """

    base: Thresholded

    def __init__(self, base: Thresholded, words: int | None) -> None:
        self._words = words
        self._reach = word_reach(words) if words else lambda string: base.visible((string,))[0]
        super().__init__(base)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        self.base.prepare([self._windows(text)[0][1] for text in samples], labels)
        self._follow()

    def before(self, texts: Sequence[Fields]) -> Sequence[Fields]:
        return [self._deciding(text)[1] for text in texts]

    def spans(self, text: Fields, spans: Spans) -> Spans:
        start = self._deciding(text)[0]
        return [span and (span[0], start + span[1], start + span[2]) for span in spans]

    def own_answer(self, text: Fields) -> Array:
        answers = np.stack([self.base.own_answer(window) for _, window in self._windows(text)])
        return np.asarray(answers[self.base.margins(answers).argmax()])

    def visible(self, text: Fields) -> tuple[int, ...]:
        return tuple(map(len, text))

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        return own and fingerprint(own, "windows", self._words)

    def _follow(self) -> None:
        super()._follow()
        self.traits = replace(self.traits, untruncated_limit=None, window_reach=self._reach)

    def _logits(
        self, logits: Callable[[Sequence[Fields]], Array], texts: Sequence[Fields]
    ) -> Array:
        groups = [[window for _, window in self._windows(text)] for text in texts]
        every = [window for group in groups for window in group]
        scores = iter(_in_batches(logits, every, max(len(texts), _AT_ONCE)))
        own = (np.stack(list(islice(scores, len(group)))) for group in groups)
        return np.stack([each[self.base.margins(each).argmax()] for each in own])

    def _prefetch(self, start: Callable[[Sequence[Fields]], None], texts: Sequence[Fields]) -> None:
        start([window for text in texts for _, window in self._windows(text)])

    def _windows(self, text: Fields) -> list[tuple[int, Fields]]:
        """Each window with its start."""
        if len(text) > 1:
            raise InputError("--windows is for single texts, and the data has pairs. Leave it out.")
        return [(a, (text[0][a:b],)) for a, b in window_spans(text[0], self._reach)]

    def _deciding(self, text: Fields) -> tuple[int, Fields]:
        if len(found := self._windows(text)) == 1:
            return found[0]
        scores = _in_batches(self.base.logits, [window for _, window in found], _AT_ONCE)
        return found[int(self.base.margins(scores).argmax())]


def _in_batches(
    logits: Callable[[Sequence[Fields]], Array], texts: Sequence[Fields], size: int
) -> Array:
    return np.concatenate([logits(texts[at : at + size]) for at in range(0, len(texts), size)])
