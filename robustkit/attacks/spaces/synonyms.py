"""What the spaces of whole words share."""

from collections.abc import Iterable

from robustkit.text import Edit, Word
from robustkit.text.languages import is_chinese
from robustkit.text.words import copy_case


def swaps(word: Word, others: Iterable[str], kind: str) -> list[Edit]:
    """Edits to other words of letters, in this word's case.

    A lone letter gets none: its senses are symbols, as I for iodine. Nor does a number.
    """
    if not _is_word(word.text):
        return []
    same_script = (o for o in others if is_chinese(o) == is_chinese(word.text))
    usable = (o for o in same_script if o.lower() != word.text.lower() and _is_word(o))
    return [Edit.of(word, copy_case(word.text, other), kind) for other in usable]


def _is_word(string: str) -> bool:
    return is_chinese(string) or (len(string) > 1 and any(map(str.isalpha, string)))
