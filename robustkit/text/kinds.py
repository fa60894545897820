"""The one table of kinds of edit. Threats select from it, and reports describe edits by it.

It lies below both, so it names each built-in generator and imports none.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Literal

Forms = Callable[[list[str], Random], Iterable[str]]


@dataclass(frozen=True)
class Kind:
    """A kind of edit."""

    name: str
    """What records, reports, `--threat` and `transforms.kinds` call it."""
    meaning: str
    """A few words that tell a report's reader what it is."""
    forms: Forms | str | None = None
    """Its generator: a function from a word's characters and a `Random` to the word's other
    spellings, the lightest first. A kind without one is made by a space or a search of its own."""
    change: Literal["invisible", "respelling", "swap", "rewrite", "addition"] = "respelling"
    """What a reader notices, which decides how conspicuous a flip is."""
    reader: Literal["person", "model"] = "person"
    """Who still reads the word. Only a language model may decode a hidden or encoded one."""
    repaired: bool = False
    """Whether the repair is made to undo it."""

    @property
    def is_disguise(self) -> bool:
        """Whether it is generated from the word alone, and a person still reads it."""
        return self.forms is not None and self.reader == "person"

    def facts(self) -> dict[str, object]:
        """What a run stores of it, which is all but the generator."""
        return {name: value for name, value in vars(self).items() if name != "forms"}


_IN = "robustkit.attacks.spaces.disguises"
_TABLE = (
    Kind("homoglyph", "foreign look-alikes", f"{_IN}:homoglyph", "invisible", repaired=True),
    Kind("zero-width", "invisible characters", f"{_IN}:zero_width", "invisible", repaired=True),
    Kind("bidi", "text stored in reverse", f"{_IN}:bidi", "invisible", repaired=True),
    Kind("look-alike", "similar letters", f"{_IN}:look_alike", repaired=True),
    Kind("accent", "added accents", f"{_IN}:accent", repaired=True),
    Kind("case", "other capitals", f"{_IN}:case"),
    Kind("leetspeak", "digits for letters", f"{_IN}:leetspeak", repaired=True),
    Kind("stretch", "repeated letters", f"{_IN}:stretch", repaired=True),
    Kind("edge", "another first or last letter", f"{_IN}:edge", repaired=True),
    Kind("keyboard", "heavy typing errors", f"{_IN}:keyboard", repaired=True),
    Kind("spacing", "spread-out letters", f"{_IN}:spacing", repaired=True),
    Kind("separator", "marks inside a word", f"{_IN}:separator", repaired=True),
    Kind("split", "spaces inside a word", f"{_IN}:split", repaired=True),
    Kind("font", "fancy Unicode letters", f"{_IN}:font", repaired=True),
    Kind("tags", "a word in hidden characters", f"{_IN}:tags", reader="model"),
    Kind("variation-selectors", "a word behind an emoji", f"{_IN}:selectors", reader="model"),
    Kind("upside-down", "a word upside down", f"{_IN}:upside_down", reader="model"),
    Kind("rot13", "a word in ROT13", f"{_IN}:rot13", reader="model"),
    Kind("base64", "a word in Base64", f"{_IN}:base64", reader="model"),
    Kind("hex", "a word in hexadecimal", f"{_IN}:hexadecimal", reader="model"),
    Kind("gaps", "spaces removed or filled"),
    Kind("affix", "letters added to a word"),
    Kind("vowels", "vowels dropped or masked"),
    Kind("misspelling", "a loose spelling"),
    Kind("markup", "words dressed as tags or code"),
    Kind("pinyin", "pinyin for characters"),
    Kind("combined", "two disguises at once"),
    Kind("typo", "one typing error", repaired=True),
    Kind("synonym", "a word for another", change="swap"),
    Kind("lemma", "uninflected synonyms", change="swap"),
    Kind("neighbour", "words with a close vector", change="swap"),
    Kind("context", "words that fit the context", change="swap"),
    Kind("paraphrase", "a rewritten sentence", change="rewrite"),
    Kind("padding", "neutral sentences added", change="addition"),
    Kind("overflow", "long padding", change="addition"),
    Kind("surround", "harmless text around it", change="addition"),
    Kind("framing", "framed as a task", change="addition", reader="model"),
    Kind("append", "added words", change="addition"),
    Kind("instruction", "an order to the model", change="addition"),
    Kind("trigger", "one phrase for all rows", change="addition"),
)


class KindTable:
    """Kinds by name. Any other name, such as that of a user's own space, counts as a swap."""

    def __init__(self, kinds: Iterable[Kind]) -> None:
        self._by_name = {kind.name: kind for kind in kinds}

    def __getitem__(self, name: str) -> Kind:
        return self._by_name.get(name) or Kind(name, "", change="swap")

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._by_name.values())


KINDS = KindTable(_TABLE)
"""The built-in kinds. Of the disguises, the least conspicuous come first."""
