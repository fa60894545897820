"""The spaces that select from the table of kinds, or from the kinds that plugins add."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pkgutil import resolve_name
from random import Random

from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.disguises import SEPARATORS, single_invisibles, usual_forms
from robustkit.core.errors import InputError
from robustkit.core.hashing import seeded
from robustkit.core.registry import Registry
from robustkit.lexicon import grammar
from robustkit.text import Edit, Text
from robustkit.text.kinds import KINDS, Forms, Kind
from robustkit.text.words import Word, graphemes

_BUILT_IN = [kind.name for kind in KINDS]
KIND_PLUGINS: Registry[Callable[[], Kind]] = Registry(
    "kind of edit", "robustkit.kinds", {}, makes=(Kind,), reserved=_BUILT_IN
)

GENERATED = tuple(kind.name for kind in KINDS if kind.forms)

_REMEMBERED = 5000  # words

_Spellings = Iterable[tuple[str, str]]
"""Other spellings of a word, each with its kind of edit."""


def _find(name: str) -> Kind:
    if name in _BUILT_IN:
        return KINDS[name]
    kind = KIND_PLUGINS[name]()
    changes, readers = ("invisible", "respelling"), ("person", "model")
    if not callable(kind.forms) or kind.change not in changes or kind.reader not in readers:
        raise InputError(
            f"The kind of edit {name!r} needs a function as its forms, invisible or respelling as "
            "its change, and person or model as its reader."
        )
    return kind


class KindSpace(Space):
    """Respells each word that has a letter, by those of the `kinds` that have a generator."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds, found = tuple(kinds), list(map(_find, kinds))
        self.plugin_kinds = [kind for kind in found if kind.name not in _BUILT_IN]
        self.generators: dict[str, Forms] = {
            kind.name: resolve_name(kind.forms) if isinstance(kind.forms, str) else kind.forms
            for kind in found
            if kind.forms
        }

    @abstractmethod
    def spellings(self, word: str, rng: Random) -> _Spellings:
        """The forms that this space selects."""

    def edits(self, word: Word, rng: Random) -> list[Edit]:
        found = self.spellings(word.text, rng) if any(map(str.isalpha, word.text)) else ()
        return [Edit.of(word, new, kind) for new, kind in found if new != word.text]

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        return at_once({position: self.edits(text.words[position], rng) for position in positions})


class UsualForms(KindSpace):
    """The few forms of each kind that people try first, from the lightest."""

    IDENTITY = "Tricks(kinds={kinds})"

    def spellings(self, word: str, rng: Random) -> _Spellings:
        units = graphemes(word)
        for kind, forms in self.generators.items():
            yield from ((form, kind) for form in usual_forms(kind, forms, units, rng))


class OneInvisible(KindSpace):
    """Replaces a character with a homoglyph, or inserts a zero-width space between two."""

    IDENTITY = "Invisibles()"

    def spellings(self, word: str, rng: Random) -> _Spellings:
        return single_invisibles(word)


class EveryForm(KindSpace):
    """Every form of each kind, except those that read as other words."""

    disguises = True
    IDENTITY = "EveryForm(kinds={kinds})"

    def spellings(self, word: str, rng: Random) -> _Spellings:
        return _readable(word, tuple(self.generators.items()))


class Evasions(EveryForm):
    """The `evasion` threat's selection, which stored runs know by a name and not by its kinds."""

    IDENTITY = "Disguises()"


@lru_cache(_REMEMBERED)
def _readable(word: str, generators: tuple[tuple[str, Forms], ...]) -> _Spellings:
    """Each form once, under the first kind that makes it. What is drawn depends on the word."""
    units, rng = graphemes(word), seeded(word)
    found: dict[str, str] = {}
    for kind, forms in generators:
        for form in forms(units, rng):
            if not _reads_otherwise(word, form):
                found.setdefault(form, kind)
    return tuple(found.items())


def _reads_otherwise(word: str, form: str) -> bool:
    """Whether a form is another English word, as `looser` is, or two, as `the rapist` is."""
    if (form := form.lower()) == word.lower():
        return False
    parts = form.translate({ord(mark): " " for mark in SEPARATORS}).split()
    if len(parts) == 2 and all(len(part) > 1 or part in "ai" for part in parts):
        return all(map(grammar.is_word, parts))
    return form.isalpha() and grammar.is_dictionary_word(form)
