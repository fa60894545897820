"""The user's own synonyms, used as written."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random

from robustkit.attacks.base import WordSpace
from robustkit.core.hashing import fingerprint
from robustkit.text.words import copy_case, lookup_form


class Listed(WordSpace):
    """`synonyms` has each word in its `lookup_form`, and `source` names the table."""

    kind = "synonym"
    swaps = frozenset({kind})
    IDENTITY = "Listed({_fingerprint!s})"

    def __init__(self, synonyms: Mapping[str, Sequence[str]], source: str = "a table") -> None:
        self.synonyms, self.source = synonyms, source
        self._fingerprint = fingerprint({w: sorted(s) for w, s in synonyms.items() if s})

    def replacements(self, word: str, rng: Random) -> Iterator[str]:
        # In order, so that a run does not depend on how the file happens to list them.
        return (copy_case(word, new) for new in sorted(self.synonyms.get(lookup_form(word), ())))
