"""A model with a preprocessing step in front of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from robustkit.core.errors import InputError, RobustkitError, call_user_code, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.redaction import quoted
from robustkit.models.base import Model, Precision, Scorer, WordReader
from robustkit.models.batching import Deduplicated
from robustkit.models.options import import_reference, split_reference
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.repair.equivalence import keys_in_context
from robustkit.repair.standalone import saved_repair, standalone_source
from robustkit.repair.tables import general_checksum, general_repair
from robustkit.repair.texts import Repair
from robustkit.text import Text, Variant
from robustkit.text.diff import diff
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

REPAIR, NORMALIZE = "repair", "normalize"


class Cleaner(NamedTuple):
    """The step that `--preprocess` names."""

    clean: Callable[[str], str]
    called: str
    identity: str | None = None
    """What pins its behaviour. None for a user's own function, whose changes cannot be seen."""


def find_cleaner(given: Any, language: str) -> Cleaner | None:
    if given is None or callable(given):
        return given and Cleaner(given, getattr(given, "__name__", type(given).__name__))
    if (name := given.strip().lower()) in (REPAIR, NORMALIZE):
        repair = general_repair(language)
        identity = fingerprint(name, language, standalone_source(), general_checksum())
        return Cleaner(repair if name == REPAIR else repair.characters, name, identity)
    if (reference := split_reference(given)) is None:
        raise InputError(f"--preprocess takes repair, normalize or file.py:name, not {given!r}.")
    if reference[1] == REPAIR and (saved := saved_repair(reference[0])):
        return Cleaner(saved[0], given, saved[1])
    return Cleaner(import_reference(given), given)


class Preprocessed(ModelWrapper):
    """A model that reads cleaned text.

    For gradients and attention, the cleaning step counts as the identity: the tokens of a cleaned
    word are attributed to the original word.
    """

    def __init__(self, base: Model, cleaner: Cleaner) -> None:
        super().__init__(base)
        self.clean, self._called, self._identity = cleaner
        self._usable: Sequence[Fields] = ()

    def before(self, texts: Sequence[Fields]) -> Sequence[Fields]:
        return [tuple(map(self._cleaned, text)) for text in texts]

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        """Leave out samples on which the step raises, since one such text must not stop a run."""
        usable, failure = [], None
        for text in samples:
            try:
                self.before([text])
                usable.append(text)
            except RobustkitError as error:
                failure = error
        if failure and not usable:
            raise InputError(f"{failure} It must take one string and return one.") from failure
        self._usable = usable
        super().prepare(usable, labels)

    def determinism_check(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        usable = self._usable or samples
        answered, count = self.base.determinism_check(self.before(usable))
        # A model that was tried before it got this step names texts that were not cleaned.
        return [text for text in usable if self.before([text])[0] in answered] or usable, count

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        """Ask the base model once about all texts that are cleaned to the same one."""
        own = self.base.scorer(precision, self.before(samples), prefer)
        return replace(self._wrapped(own), logits=Deduplicated(self.before, own.logits))

    def spans(self, text: Fields, spans: Spans) -> Spans:
        return spans_before(text, self.before([text])[0], spans)

    def visible(self, text: Fields) -> tuple[int, ...]:
        (cleaned,) = self.before([text])
        return tuple(
            len(text[field])
            if end == len(cleaned[field])
            else _aligned(text, cleaned).origin(field, max(end - 1, 0), end)[2]
            for field, end in enumerate(self.base.visible(cleaned))
        )

    def fingerprint(self) -> str | None:
        own = self._identity and self.base.fingerprint()
        return own and fingerprint(own, self._identity)

    def word_reader(self) -> WordReader | None:
        """Words that the repair reads alike give any model behind it the same text."""
        if not isinstance(repair := self.clean, Repair):
            return None
        return WordReader(
            lambda pieces: list(map(repair.read, pieces)),
            in_context=partial(keys_in_context, repair),
            holds=repair.is_by_piece,
        )

    def _cleaned(self, string: str) -> str:
        try:
            cleaned = call_user_code(self.clean, string)
        except Exception as error:
            raise RobustkitError(
                f"--preprocess {self._called} failed. {describe(error)}."
            ) from error
        if not isinstance(cleaned, str):
            raise RobustkitError(f"--preprocess {self._called} returned {quoted(cleaned)}.")
        return cleaned


def spans_before(text: Fields, cleaned: Fields, spans: Spans) -> Spans:
    """Where spans of the cleaned text come from in the text."""
    aligned = _aligned(text, cleaned)
    return [span and aligned.origin(*span) for span in spans]


@lru_cache(256)
def _aligned(text: Fields, cleaned: Fields) -> Variant:
    return diff(Text(text), cleaned, "cleaning")
