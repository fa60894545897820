"""A detector behind the `shield.py` that `harden` wrote."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from robustkit.core.errors import InputError
from robustkit.core.hashing import checksum, fingerprint
from robustkit.models.base import Ability, Logits, Model, Precision, Scorer
from robustkit.models.batching import LatestAnswers
from robustkit.models.logits import Array, softmax
from robustkit.models.options import REFITTED_FILE, import_reference
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.preprocess import spans_before
from robustkit.models.wrappers.threshold import Thresholded
from robustkit.shield.deciding import odds_of
from robustkit.shield.standalone import SHIELD_FILE
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

TEXTS_PER_QUERY = 8  # under attack, where most readings differ

_REMEMBERED = 300_000  # pieces
_LEAST_MARGIN = 1e-9
_WORD = 16  # characters, at the most


def positive_scores(detector: Thresholded, found: Array) -> list[float]:
    """What a shield's `score` gives for these logits: the probability of the positive classes
    together, or of the likeliest if they are independent. Without scores, it is 0 or 1."""
    if Ability.SCORES not in detector.abilities:
        return [float(each) for each in np.isin(found.argmax(axis=1), detector.positive)]
    own = detector.scores(found)[:, detector.positive]
    together = own.max(axis=1) if detector.multilabel_classes else own.sum(axis=1)
    return [float(each) for each in together.clip(0, 1)]


class Shielded(ModelWrapper):
    """Every answer comes from the file's own code. Gradients and attention are those of the piece
    that decides, so that the shield does not hide them from an attack."""

    base: Thresholded

    def __init__(self, base: Thresholded, given: str) -> None:
        path = Path(given).expanduser()
        self._file = path if path.suffix == ".py" else path / SHIELD_FILE
        if not self._file.is_file():
            raise InputError(
                f"There is no {self._file}. --shield takes a folder that robustkit harden "
                "--positive has written."
            )
        self._checksum = checksum(self._file)
        self._type = _shield_type(self._file.resolve(), self._checksum)
        super().__init__(base)

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        self.base.prepare([(each,) for each in _single(samples)], labels)
        self._follow()
        self._shield  # noqa: B018 - a wrong model stops the run before any work

    def before(self, texts: Sequence[Fields]) -> Sequence[Fields]:
        return [(each.passage,) for each in self._shield.check(_single(texts))]

    def spans(self, text: Fields, spans: Spans) -> Spans:
        return spans_before(text, self.before([text])[0], spans)

    def own_answer(self, text: Fields) -> Array:
        return np.asarray(self.logits([text])[0])

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        """The variants of a text share most of their pieces, and each is scored once."""
        own, known = self.base.scorer(precision, samples, prefer), LatestAnswers(_REMEMBERED)

        def score(texts: list[str]) -> list[float]:
            found = known.answers(texts)
            if new := [text for text in texts if text not in found]:
                fresh = dict(zip(new, self._scored(own.logits, new), strict=True))
                known.keep(fresh)
                found |= fresh
            return [found[text] for text in texts]

        shield = copy(self._shield)
        shield.score = score
        gradients = own.gradients and partial(self._gradients, own.gradients)
        logits = partial(self._decided, shield, own.logits)
        own = replace(own, patched=lambda: None, from_tokens=None, prefetch=None)
        return replace(own, logits=logits, gradients=gradients)

    def scores(self, logits: Array) -> Array:
        """The positive classes share the shield's score."""
        fires = np.isin(np.arange(logits.shape[-1]), self.base.positive)
        return softmax(logits + fires * odds_of(self._shield.threshold))

    def visible(self, text: Fields) -> tuple[int, ...]:
        return tuple(map(len, text)) if self._type.calibration.layout else self.base.visible(text)

    def fingerprint(self) -> str | None:
        own = self.base.fingerprint()
        return own and fingerprint(own, self._checksum)

    def setup_fingerprint(self) -> str | None:
        own = self.base.setup_fingerprint()
        return None if own is None else fingerprint(own, self._checksum)

    @cached_property
    def _shield(self) -> Any:
        score = partial(self._scored, self.base.logits)
        try:
            return self._type(score, self.traits.batch_size or 256)
        except ValueError as error:
            if type(error).__name__ != "WrongModel":
                raise
            folder = self._file.parent
            is_beside = any((folder / name).exists() for name in (REFITTED_FILE, "config.json"))
            remedy = f"Give {folder} as MODEL" if is_beside else "Give the model that harden got"
            raise InputError(
                f"{self._file} was calibrated for another model than {self.name}, or for other "
                f"--positive labels. {remedy}, or run robustkit harden for this one."
            ) from None

    def _scored(self, logits: Logits, texts: Sequence[str]) -> list[float]:
        return positive_scores(self.base, logits([(text,) for text in texts]))

    def _follow(self) -> None:
        super()._follow()
        layout = self._type.calibration.layout
        reach = _WORD * max((window.size for window in layout), default=0)
        self.traits = replace(
            self.traits,
            texts_per_query=TEXTS_PER_QUERY,
            window_reach=(lambda string: min(len(string), reach)) if layout else None,
            fires_in_any_text=lambda text: self._shield.check(_single([text]))[0].is_proved,
        )

    def _logits(self, logits: Logits, texts: Sequence[Fields]) -> Array:
        return self._decided(self._shield, logits, texts)

    def _decided(self, shield: Any, logits: Logits, texts: Sequence[Fields]) -> Array:
        """The best positive class is ahead by the shield's margin. Where a side has several
        classes, they keep the distances that they have for the deciding piece."""
        decisions, limit = shield.check(_single(texts)), odds_of(shield.threshold)
        sizes = np.array([abs(odds_of(each.score) - limit) for each in decisions])
        signs = np.array([1.0 if each.fires else -1.0 for each in decisions])
        margins = signs * np.maximum(sizes, _LEAST_MARGIN)
        found = np.zeros((len(texts), len(self.classes)))
        if len(self.classes) > 2:
            found += logits([(each.passage or " ",) for each in decisions])
        fires = np.isin(np.arange(len(self.classes)), self.base.positive)
        for side in (fires, ~fires):
            found[:, side] -= found[:, side].max(axis=1, keepdims=True)
        found[:, fires] += margins[:, None]
        if Ability.SCORES not in self.abilities:
            return np.asarray(np.eye(len(self.classes))[found.argmax(axis=1)])
        return found


def _single(texts: Sequence[Fields]) -> list[str]:
    if any(len(text) > 1 for text in texts):
        raise InputError("--shield is for single texts, and the data has pairs. Leave it out.")
    return [text for (text,) in texts]


@lru_cache(1)
def _shield_type(file: Path, key: str) -> Any:
    return import_reference(f"{file}:Shield")


def with_shield(model: Model, folder: str, others: Mapping[str, object]) -> Shielded:
    """`others` are the options that a shield replaces, by their flags."""
    if given := [flag for flag, value in others.items() if value]:
        raise InputError(
            f"A shield has its own threshold, repair and windows. Leave out {' and '.join(given)}."
        )
    if not isinstance(model, Thresholded):
        raise InputError("--shield is for a detector. Name its labels with --positive.")
    return Shielded(model, folder)
