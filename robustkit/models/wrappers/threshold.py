"""A detector's thresholds and windows, under which the largest logit is still the prediction."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from robustkit.core.errors import InputError, unknown
from robustkit.core.hashing import fingerprint
from robustkit.core.odds import LogOdds
from robustkit.models.base import Ability, Logits, Model, WordReader, settle_close_calls
from robustkit.models.black_box import BlackBox, MultiLabel
from robustkit.models.logits import Array, Values, log_odds, logit, softmax
from robustkit.models.options import LoadOptions
from robustkit.models.wrappers.base import CustomModel, ModelWrapper
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.repair.windows import WINDOW_WORDS, window_spans, word_reach
from robustkit.text.names import NONE, match_label
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

_EPSILON = 1e-9  # a probability that equals its threshold fires

Labels = tuple[int, ...]
"""The classes that share a threshold: one, or the terms of a sum."""


class Thresholded(ModelWrapper):
    """A model with decision thresholds.

    A thresholded label's logit is its log-odds minus those of its threshold, and the best of the
    other classes has the logit 0. For a multi-label head, the classes are `none` and the positive
    labels.

    A threshold under the empty key applies to the `positive` labels, or to the second of two
    classes.

    A key such as `hate+offensive` thresholds the sum of those labels' probabilities. The likeliest
    of them gets the sum's logit, and the others keep their distance below it.
    """

    def __init__(
        self, base: Model, thresholds: Mapping[str, float], positive: Sequence[str]
    ) -> None:
        self._given, self._positive = thresholds, positive
        self._cutoffs: dict[Labels, float] = {}
        self._source = base
        super().__init__(base)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        try:
            self._source.prepare(samples, labels)
        except MultiLabel:
            if not self._positive:
                raise
        self._follow()

    def _follow(self) -> None:
        self.base = self._source.as_detector() if self._positive else self._source
        if self._given and isinstance(self.base, BlackBox):
            self.base = self.base.without_rule()
        super()._follow()
        if self._source.traits.needs_samples:
            self.classes = ()
            return
        if self.multilabel_classes and not self._positive:
            raise InputError(f"{self.name}: {self.missing_ability_hint}")
        if self._given:
            self.base.require({Ability.SCORES}, by="--threshold")
        names = self.base.classes
        positive = [index_of(label, names, "--positive") for label in self._positive]
        shares = dict.fromkeys(positive, 0.5) if self.multilabel_classes else {}
        if "" in self._given:
            if not positive and len(names) != 2:
                raise InputError(
                    "--threshold needs its label, since the model does not have two classes. "
                    "Give --threshold LABEL=P, or name the labels with --positive."
                )
            shares = dict.fromkeys(positive or [1], self._given[""])
        keyed = [(labels_of(key, names), p) for key, p in self._given.items() if key]
        self._check_sums([labels for labels, _ in keyed], positive)
        named = {index: p for labels, p in keyed for index in labels}
        shares |= {i: p for i, p in named.items() if not self.multilabel_classes or i in positive}
        if self.multilabel_classes:
            self.classes = (NONE, *(names[index] for index in shares))
        elif len(shares) == len(names) > 0:
            raise InputError(
                "--threshold covers every class. Leave one class without a threshold, to be "
                "predicted when no label reaches its own."
            )
        together = {index: labels for labels, _ in keyed for index in labels}
        self._cutoffs = {
            together.get(i, (i,)): (p.exact if isinstance(p, LogOdds) else logit(p)) - _EPSILON
            for i, p in shares.items()
        }

    def _check_sums(self, keys: Sequence[Labels], positive: Sequence[int]) -> None:
        names, uses = self.base.classes, Counter(index for labels in keys for index in labels)
        for labels in (labels for labels in keys if len(labels) > 1):
            written = "+".join(names[index] for index in labels)
            if self.multilabel_classes:
                raise InputError(
                    f"--threshold cannot add up {written}, since {self.name} is multi-label. Its "
                    "labels do not compete, and their sum is not a probability. Give each its own "
                    "threshold, as LABEL=P,LABEL=P."
                )
            if twice := [names[index] for index in labels if uses[index] > 1]:
                raise InputError(
                    f"--threshold names {twice[0]} twice. A label may stand in one sum, or have a "
                    "threshold of its own."
                )
            if len({index in positive for index in labels}) > 1:
                raise InputError(
                    f"--threshold adds up {written}, of which only some are positive. Name them "
                    "all with --positive, or leave the others out of the sum."
                )

    @property
    def positive(self) -> list[int]:
        """The classes that must fire."""
        if self.multilabel_classes:
            return list(range(1, len(self.classes)))
        return sorted({index_of(label, self.classes, "--positive") for label in self._positive})

    @property
    def positive_outputs(self) -> list[int]:
        """The base model's outputs behind those classes."""
        return self._covered if self.multilabel_classes else self.positive

    def margins(self, logits: Array) -> Array:
        """How far each text's logits [text, class] are past firing, [text]."""
        fires = np.isin(np.arange(logits.shape[1]), self.positive)
        return np.asarray(logits[:, fires].max(axis=1) - logits[:, ~fires].max(axis=1))

    @property
    def _covered(self) -> list[int]:
        """The base model's classes that have a threshold."""
        return [index for labels in self._cutoffs for index in labels]

    def after(self, logits: Values) -> Values:
        if not self._cutoffs:
            return logits
        xp: Any = np if isinstance(logits, np.ndarray) else sys.modules["torch"]
        each: list[Any] = [logits[..., index] for index in range(logits.shape[-1])]
        if self.multilabel_classes:
            margins = [
                0 * each[0],
                *(each[index] - cutoff for (index,), cutoff in self._cutoffs.items()),
            ]
        else:
            covered = self._covered
            best = reduce(xp.maximum, (x for i, x in enumerate(each) if i not in covered))
            margins = [x - best for x in each]
            for labels, cutoff in self._cutoffs.items():
                margin = log_odds(logits, np.isin(np.arange(len(each)), labels)) - cutoff
                top = reduce(xp.maximum, (each[index] for index in labels))
                for index in labels:
                    margins[index] = margin + (each[index] - top) if len(labels) > 1 else margin
        stacked: Values = xp.stack(margins, -1)
        return stacked

    def word_reader(self) -> WordReader | None:
        return self.base.word_reader()

    def _ordinary(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        found = self._logits(logits, texts)
        return settle_close_calls(found, texts, self) if self._cutoffs else found

    def scores(self, logits: Array) -> Array:
        """Recover the model's own probabilities. `none` gets 1 minus the likeliest label's."""
        if not self._cutoffs:
            return self.base.scores(logits)
        groups = [list(labels) for labels in self._cutoffs]
        if self.multilabel_classes:
            groups = [[place] for place in range(1, len(self.classes))]
        margins = np.stack([logits[..., places].max(axis=-1) for places in groups], axis=-1)
        odds = margins + list(self._cutoffs.values())
        # Each label or sum is scored against its own absence.
        read = self.base.scores if self.multilabel_classes else softmax
        own = read(np.stack([np.zeros_like(odds), odds], axis=-1))[..., 1]
        left = 1 - (own.max if self.multilabel_classes else own.sum)(axis=-1, keepdims=True)
        free = logits.copy()
        free[..., [place for places in groups for place in places]] = -np.inf
        scores = softmax(free) * np.maximum(left, 0)
        for number, places in enumerate(groups):
            scores[..., places] = own[..., [number]] * softmax(logits[..., places])
        return np.asarray(scores)

    def head(self) -> Array:
        rows = self.base.head()
        return np.vstack([0 * rows[0], rows[self._covered]]) if self.multilabel_classes else rows

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        cutoffs = [(*labels, cutoff) for labels, cutoff in self._cutoffs.items()]
        return fingerprint(own, cutoffs) if own and cutoffs else own


def labels_of(key: str, classes: Sequence[str]) -> Labels:
    """The classes that a key of `--threshold` names. A class such as `C++` is not a sum."""
    if "+" not in key or match_label(key, classes) is not None:
        return (index_of(key, classes, "--threshold"),)
    terms = [term.strip() for term in key.split("+")]
    if not all(terms):
        raise InputError(
            f"--threshold has an empty label in {key!r}. Write a sum as LABEL+LABEL=P, and give "
            "a label that has a + in its name by its number, from 0."
        )
    return tuple(sorted(index_of(term, classes, "--threshold") for term in terms))


def index_of(label: str, classes: Sequence[str], option: str) -> int:
    if (index := match_label(label, classes)) is None:
        raise unknown(option, label, classes)
    return index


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

    def _logits(self, logits: Logits, texts: Sequence[Fields]) -> Array:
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


def _in_batches(logits: Logits, texts: Sequence[Fields], size: int) -> Array:
    return np.concatenate([logits(texts[at : at + size]) for at in range(0, len(texts), size)])


def window_words(model: Model, max_length: int | None) -> int | None:
    """None for a model that says itself how much of a text it reads."""
    if isinstance(model, Smoothed):
        raise InputError(f"--windows does not suit {model.name}, which is smoothed. Leave it out.")
    own = model.base if isinstance(model, CustomModel) else model
    return (max_length or WINDOW_WORDS) if type(own).visible is Model.visible else None


def check_windows(options: LoadOptions) -> None:
    if options.windows and not options.positive:
        raise InputError(
            "--windows is for a detector, which fires if any window does. Name the labels that "
            "must fire with --positive."
        )


def with_thresholds(model: Model, thresholds: Mapping[str, float], options: LoadOptions) -> Model:
    """The model behind `--threshold`, `--positive` and `--windows`, if any of them is given."""
    if not (thresholds or options.positive):
        return model
    detector = Thresholded(model, thresholds, options.positive)
    if options.windows:
        return Windowed(detector, window_words(model, options.max_length))
    return detector
