"""The base of spaces, constraints and searches, and the resources that they share in a run."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from string import Formatter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from robustkit.attacks.scheduler import Item, Service
from robustkit.core.cache import Arrays, cached
from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import tracked_batches
from robustkit.core.sharing import shared
from robustkit.lexicon.vectors import Matrix, Vectors
from robustkit.models.base import Ability, Model
from robustkit.models.hf.download import fetch, pinned
from robustkit.models.logits import Array
from robustkit.text.edits import Padding
from robustkit.text.languages import ENGLISH, LanguageCheck, language_name
from robustkit.text.words import Fields

T = TypeVar("T")


ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MASKED_LM = "google-bert/bert-base-uncased"
REWRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CORPUS_WORDS = 30_000
VECTORS, INDEX = "word vectors", "contextual index"
_SUBSTITUTE = 1  # raise it when the way that the substitute vectors are built changes


class UnlabeledCorpus(NamedTuple):
    """A name for the texts behind the contextual index, and a function that loads them."""

    name: str
    texts: Callable[[], Sequence[str]]


class WrongLanguage(InputError):
    """A part of an attack does not support the data's language.

    The message is a clause whose subject is the attack, and the caller completes the sentence.
    """


@dataclass
class Resources:
    """What the spaces, constraints and searches of a run share. Each gets it in `prepare`."""

    model: Model
    """The victim model."""
    vectors: Vectors | None = None
    """The user's word vectors from `--vectors`, if any were given."""
    language: str = ENGLISH
    """The data's language, as a code such as `en` or `zh`, or `other` for another script."""
    corpus: UnlabeledCorpus = UnlabeledCorpus("no texts", list)  # noqa: RUF009
    """Unlabelled texts for the contextual index."""
    overflow: Padding | None = None
    """Long padding that may hide a text from a detector."""
    used: dict[str, str] = field(default_factory=dict)
    """The name of each loaded resource by its role, for the run's record."""
    trial_outputs: Sequence[Array] = ()
    """The model's logits for a few of the data's texts."""
    examples: Callable[[], Iterable[tuple[Fields, int | None]]] = list
    """Loads the data's texts, each with its class if it has one."""
    adds_words_of_other_classes: bool = False
    harmless: Callable[[], Sequence[str]] = list
    """Loads texts of the data that may stand around any row without changing its label."""
    seed: int = 0
    """The run's seed, for what a part draws once for all rows."""
    is_read_by_model: bool = False
    """Whether a language model reads the text next, and so decodes what is hidden or encoded."""
    _language_bound: bool = False
    _loaded: dict[Hashable, Any] = field(default_factory=dict)
    helpers: set[str] = field(default_factory=set)
    """The names of the helper models that were loaded."""

    @property
    def has_scores(self) -> bool:
        """Whether the model gives scores, and not labels alone."""
        return Ability.SCORES in self.model.abilities

    def require_language(self, part: str, *languages: str) -> None:
        """Declare the languages that a part supports, so that a run in another is refused.

        Args:
            part: What depends on the language, such as "its typos". It completes the message "needs
                English for ...".
            *languages: The codes of the supported languages, such as `en` and `zh`.

        Raises:
            WrongLanguage: If the data's language is not one of them.
        """
        if self.language not in languages:
            known = " or ".join(map(language_name, languages))
            raise WrongLanguage(f"needs {known} for {part}")
        self._language_bound = True

    def language_check(self, script: str) -> LanguageCheck:
        """Build the check for rows that the prepared parts do not support, for data in `script`."""
        english_words = self._language_bound and self.language == ENGLISH
        return LanguageCheck(script, english_words, self.language)

    def helper(self, role: str, load: Callable[[str, str], T], name: str) -> T:
        """Load a helper model on the victim's device, and record that it served in this role."""
        return self.later(role, load, name)()

    def later(self, role: str, load: Callable[[str, str], T], name: str) -> Callable[[], T]:
        """Like `helper`, but return a function that loads the model when it is first called."""
        self.note(role, name)
        self.helpers.add(name)
        make = partial(when_needed, partial(load, name, self.model.device), name)
        return self.shared((load, name), lambda: shared((load, name, self.model.device), make))

    def service(
        self, run: Callable[[Sequence[Item]], Iterable[T]], remember: bool = True
    ) -> Service[Item, T]:
        """The run's one service for a helper's method, so that all its parts share batches."""
        return self.shared(run, lambda: Service(run, remember))

    def word_embeddings(self) -> Service[tuple[str, ...], Array]:
        """Return a service that maps a tuple of words to the victim's embeddings [word, width].

        Reading embeddings does not count as a query.
        """

        def look_up(groups: Sequence[tuple[str, ...]]) -> list[Array]:
            rows = self.model.word_embeddings([word for group in groups for word in group])
            ends = np.cumsum([len(group) for group in groups])
            return np.split(rows.astype(np.float64), ends[:-1])

        return self.shared("word embeddings", lambda: Service(look_up, remember=False))

    def word_vectors(self) -> Vectors:
        """The user's word vectors, or else a substitute for the counter-fitted vectors."""
        if self.vectors:
            return self.vectors
        self.require_language("its neighbours, without --vectors", ENGLISH)
        saved = cached(f"vectors-{fingerprint(ENCODER, _SUBSTITUTE)}", self._build_substitute)
        source = f"a substitute, {Path(ENCODER).name} counter-fitted to WordNet"
        return Vectors(saved["words"].tolist(), saved["matrix"].astype(np.float32), source)

    def _build_substitute(self) -> Arrays:
        from robustkit.lexicon.counterfit import from_wordnet
        from robustkit.models.auxiliary.encoders import SentenceEncoder

        def encode(words: list[str]) -> Matrix:
            encoder = SentenceEncoder(ENCODER, self.model.device)
            parts = tracked_batches(words, 1024, "Building word vectors, once")
            return np.concatenate([encoder.encode(part) for part in parts])

        words, matrix = from_wordnet(encode)
        return {"words": np.array(words), "matrix": matrix.astype(np.float16)}

    def shared(self, key: Hashable, load: Callable[[], T]) -> T:
        """What `load` gives, which is called only once in a run for each key."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return cast(T, self._loaded[key])

    def note(self, role: str, name: str) -> None:
        """Record that the resource `name` was used in this role."""
        if name not in (earlier := self.used.setdefault(role, name)):
            self.used[role] = f"{earlier}, {name}"


def when_needed(load: Callable[[], T], *names: str) -> Callable[[], T]:
    """A function that gives what `load` makes of the named checkpoints, and loads them once.

    A failure must stop the run before its first row. So the default models are downloaded now, and
    any other, which may not suit its role, is loaded now.
    """
    loaded = cache(load)
    if any(pinned(name) == name for name in names):
        loaded()
    else:
        for name in map(pinned, names):
            shared((fetch, name), partial(fetch, name))
    return loaded


class Part:
    """A space, a constraint or a search.

    A run knows a built-in part by its `IDENTITY`, and any other part by its `repr`.
    """

    swaps: frozenset[str] = frozenset()
    """The kinds of its edits that substitute one word for another. The judge checks those."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def prepare(self, resources: Resources) -> None:
        """Load what the part needs. It is called once, before the first row.

        Args:
            resources: The run's model and language, and the helper models that its parts share.
        """


def identity(value: object) -> str:
    """The `IDENTITY` of the value's own class, with each `{attribute}` filled in.

    An `IDENTITY` is not inherited, since a subclass behaves otherwise. A value without one, such
    as a number or a part that a user wrote, stands as its `repr`.
    """
    if (template := vars(type(value)).get("IDENTITY")) is not None:
        return _Template().format(template, value)
    if type(value) is list:
        return f"[{', '.join(map(identity, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(identity, value))}{',' if len(value) == 1 else ''})"
    return repr(value)


class _Template(Formatter):
    """`{name}` is the identity of an attribute, and `{name!s}` is its plain text."""

    def get_value(self, key: int | str, args: Any, kwargs: Any) -> Any:
        return getattr(args[0], str(key))

    def convert_field(self, value: Any, conversion: str | None) -> str:
        return str(value) if conversion else identity(value)
