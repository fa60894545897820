"""What parts need beside the victim. Each is loaded once and shared by a run's attacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from robustkit.attacks.context_index import build_index
from robustkit.attacks.steps import Service
from robustkit.core.cache import Arrays, cached
from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import tracked_batches
from robustkit.lexicon.context_vectors import ContextIndex
from robustkit.lexicon.vectors import Matrix, Vectors
from robustkit.models.base import Model
from robustkit.models.logits import Array
from robustkit.text.languages import ENGLISH, LanguageCheck, language_name

if TYPE_CHECKING:
    from robustkit.models.auxiliary.encoders import ContextEncoder, SentenceEncoder
    from robustkit.models.auxiliary.masked_lm import Blanks, Gap, MaskedLanguageModel, WordFit

T = TypeVar("T")

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MASKED_LM = "google-bert/bert-base-uncased"
CORPUS_WORDS = 30_000
VECTORS, INDEX = "word vectors", "contextual index"
_SUBSTITUTE = 1  # raise it when the way that the substitute vectors are built changes


class Neighbourhood(NamedTuple):
    fingerprint: str
    neighbours: Service[str, list[tuple[str, float]]]


class MaskFiller(NamedTuple):
    model: MaskedLanguageModel
    fill: Service[Blanks, list[list[str]]]


class WordFitServices(NamedTuple):
    model: WordFit
    likelihoods: Service[Gap, list[float]]
    cosines: Service[Gap, list[float]]


class UnlabeledCorpus(NamedTuple):
    name: str
    texts: Callable[[], Sequence[str]]


class WrongLanguage(InputError):
    """A part does not work in the data's language. The message is a clause about the part."""


@dataclass
class Resources:
    """`used` names what was loaded, for the run's record."""

    model: Model
    vectors: Vectors | None = None
    language: str = ENGLISH
    corpus: UnlabeledCorpus = UnlabeledCorpus("no texts", list)  # noqa: RUF009
    overflow: str | None = None
    """Padding that pushes any text past a detector's length limit."""
    used: dict[str, str] = field(default_factory=dict)
    trial_outputs: Sequence[Array] = ()
    """The model's logits for a few of the data's texts."""
    _language_bound: bool = False
    _loaded: dict[tuple[str, str], Any] = field(default_factory=dict)

    def require_language(self, part: str, *languages: str) -> None:
        if self.language not in languages:
            known = " or ".join(map(language_name, languages))
            raise WrongLanguage(f"needs {known} for {part}")
        self._language_bound = True

    def language_check(self, script: str) -> LanguageCheck:
        """For the parts that have been prepared, on data in that script."""
        return LanguageCheck(script, self._language_bound and self.language == ENGLISH)

    def checkpoints(self) -> list[str]:
        """The helper models that were loaded, by name."""
        return sorted({name for kind, name in self._loaded if kind in ("encoder", "filler", "fit")})

    def word_embeddings(self) -> Service[tuple[str, ...], Array]:
        """The victim's, [word, width] for a tuple of words. Reading them is no query."""

        def look_up(groups: Sequence[tuple[str, ...]]) -> list[Array]:
            rows = self.model.word_embeddings([word for group in groups for word in group])
            ends = np.cumsum([len(group) for group in groups])
            return np.split(rows.astype(np.float64), ends[:-1])

        return self._once("word embeddings", "", lambda: Service(look_up, remember=False))

    def index(self, name: str, corpus_words: int) -> tuple[ContextEncoder, ContextIndex]:
        def load() -> tuple[ContextEncoder, ContextIndex]:
            from robustkit.models.auxiliary.encoders import ContextEncoder

            encoder = ContextEncoder(name, self.model.device)
            corpus, texts = self.corpus
            clusters, about = build_index(encoder, self.language, texts(), corpus, corpus_words)
            self.note(INDEX, about)
            return encoder, clusters

        return self._once("index", f"{name} {corpus_words}", load)

    def embeddings(self, name: str) -> Service[str, Matrix]:
        """A sentence encoder's unit vectors."""
        if name == ENCODER:
            self.require_language("its default encoder", ENGLISH)
        self.note("similarity", name)
        return self._once("embeddings", name, lambda: Service(self._encoder(name).encode))

    def filler(self, name: str) -> MaskFiller:
        def load() -> MaskFiller:
            from robustkit.models.auxiliary.masked_lm import MaskedLanguageModel

            model = MaskedLanguageModel(name, self.model.device)
            return MaskFiller(model, Service(model.fill, remember=False))

        if name == MASKED_LM:
            self.require_language("its default masked LM", ENGLISH)
        self.note("masked LM", name)
        return self._once("filler", name, load)

    def fit(self, name: str) -> WordFitServices:
        def load() -> WordFitServices:
            from robustkit.models.auxiliary.masked_lm import WordFit

            model = WordFit(name, self.model.device)
            return WordFitServices(
                model, Service(model.likelihoods, False), Service(model.cosines, False)
            )

        self.note("masked LM", name)
        return self._once("fit", name, load)

    def neighbourhood(self) -> Neighbourhood:
        def load() -> Neighbourhood:
            vectors = self.word_vectors()
            self.note(VECTORS, vectors.source)
            return Neighbourhood(vectors.fingerprint(), Service(vectors.neighbours, remember=False))

        return self._once("neighbourhood", "", load)

    def word_vectors(self) -> Vectors:
        """The user's, or else a substitute for the counter-fitted ones."""
        return self.vectors or self._substitute()

    def _substitute(self) -> Vectors:
        def build() -> Arrays:
            from robustkit.lexicon.counterfit import from_wordnet

            def encode(words: list[str]) -> Matrix:
                parts = tracked_batches(words, 1024, "Building word vectors, once")
                return np.concatenate([self._encoder(ENCODER).encode(part) for part in parts])

            words, matrix = from_wordnet(encode)
            return {"words": np.array(words), "matrix": matrix.astype(np.float16)}

        self.require_language("its neighbours, without --vectors", ENGLISH)
        saved = cached(f"vectors-{fingerprint(ENCODER, _SUBSTITUTE)}", build)
        source = f"a substitute, {Path(ENCODER).name} counter-fitted to WordNet"
        return Vectors(saved["words"].tolist(), saved["matrix"].astype(np.float32), source)

    def _encoder(self, name: str) -> SentenceEncoder:
        from robustkit.models.auxiliary.encoders import SentenceEncoder

        return self._once("encoder", name, lambda: SentenceEncoder(name, self.model.device))

    def _once(self, kind: str, name: str, load: Callable[[], T]) -> T:
        if (kind, name) not in self._loaded:
            self._loaded[kind, name] = load()
        return cast(T, self._loaded[kind, name])

    def note(self, role: str, name: str) -> None:
        if name not in (earlier := self.used.setdefault(role, name)):
            self.used[role] = f"{earlier}, {name}"
