"""What the spaces of whole words share."""

from collections.abc import Iterable

from robustkit.text import Edit, Word, copy_case


def swaps(word: Word, others: Iterable[str], kind: str) -> list[Edit]:
    """Edits to other words of letters, in this word's case.

    A lone letter gets none: its senses are symbols, as I for iodine. Nor does a number.
    """
    if len(word.text) == 1 or not any(map(str.isalpha, word.text)):
        return []
    usable = (o for o in others if o.lower() != word.text.lower() and any(map(str.isalpha, o)))
    return [Edit.of(word, copy_case(word.text, other), kind) for other in usable]
