"""What parts need beside the victim. Each is loaded once and shared by a run's attacks."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from robustkit.attacks.scheduler import Service
from robustkit.core.cache import Arrays, cached
from robustkit.core.hashing import fingerprint
from robustkit.lexicon.vectors import Matrix, Vectors
from robustkit.models.base import Model

if TYPE_CHECKING:
    from robustkit.models.helpers import Blanks, MaskedLanguageModel, SentenceEncoder

T = TypeVar("T")

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MASKED_LM = "google-bert/bert-base-uncased"
_SUBSTITUTE = 1  # raise it when the way that the substitute vectors are built changes


class Neighbourhood(NamedTuple):
    fingerprint: str
    neighbours: Service[str, list[tuple[str, float]]]


class Filler(NamedTuple):
    model: MaskedLanguageModel
    fill: Service[Blanks, list[list[str]]]


@dataclass
class Resources:
    """`used` names what was loaded, for the run's record."""

    model: Model
    vectors: Vectors | None = None
    used: dict[str, str] = field(default_factory=dict)
    _loaded: dict[tuple[str, str], Any] = field(default_factory=dict)

    def embeddings(self, name: str) -> Service[str, Matrix]:
        """A sentence encoder's unit vectors."""
        self._note("similarity", name)
        return self._once("embeddings", name, lambda: Service(self._encoder(name).encode))

    def filler(self, name: str) -> Filler:
        def load() -> Filler:
            from robustkit.models.helpers import MaskedLanguageModel

            model = MaskedLanguageModel(name, self.model.device)
            return Filler(model, Service(model.fill, remember=False))

        self._note("masked LM", name)
        return self._once("filler", name, load)

    def neighbourhood(self) -> Neighbourhood:
        """The user's word vectors, or else a substitute for the counter-fitted ones."""

        def load() -> Neighbourhood:
            vectors = self.vectors or self._substitute()
            self._note("word vectors", vectors.source)
            return Neighbourhood(vectors.fingerprint(), Service(vectors.neighbours, remember=False))

        return self._once("neighbourhood", "", load)

    def _substitute(self) -> Vectors:
        def build() -> Arrays:
            from robustkit.lexicon.counterfit import from_wordnet

            print("Building word vectors, once. This takes a few minutes.", file=sys.stderr)
            encoder = self._encoder(ENCODER)
            words, matrix = from_wordnet(lambda words: encoder.encode(words, sys.stderr.isatty()))
            return {"words": np.array(words), "matrix": matrix.astype(np.float16)}

        saved = cached(f"vectors-{fingerprint(ENCODER, _SUBSTITUTE)}", build)
        source = f"a substitute, {Path(ENCODER).name} counter-fitted to WordNet"
        return Vectors(saved["words"].tolist(), saved["matrix"].astype(np.float32), source)

    def _encoder(self, name: str) -> SentenceEncoder:
        from robustkit.models.helpers import SentenceEncoder

        return self._once("encoder", name, lambda: SentenceEncoder(name, self.model.device))

    def _once(self, kind: str, name: str, load: Callable[[], T]) -> T:
        if (kind, name) not in self._loaded:
            self._loaded[kind, name] = load()
        return cast(T, self._loaded[kind, name])

    def _note(self, role: str, name: str) -> None:
        if name not in (earlier := self.used.setdefault(role, name)):
            self.used[role] = f"{earlier}, {name}"
