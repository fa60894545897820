"""The part of the repair that holds in any language: invisible characters, fonts, look-alikes."""

import re
from collections.abc import Callable, Mapping

_OVERRIDDEN = re.compile("\u202e([^\u202c\u202e]*)")
_LETTER_RUN = re.compile(r"[^\W\d_]+")


class CharacterRepair:
    """Repairs a piece of text that has no white space.

    `script` is the data's own. If `is_word` is given, the data is English, and a letter that only
    resembles a Latin one is replaced too, where that makes a word.
    """

    def __init__(
        self, table: Mapping[str, str], script: str, is_word: Callable[[str], bool] | None
    ) -> None:
        self._invisible = re.compile(f"[{table['invisible']}]")
        # A joiner or a selector belongs to an emoji, or to a word in an Arabic or Indic script.
        joiners = f"[{table['joiners']}]+"
        self._idle_joiners = re.compile(f"(?<![^{table['never_joined']}]){joiners}(?!\u20e3)")
        self._fonts = str.maketrans(table["fonts"], table["plain"])
        self._latin = str.maketrans(
            table["cyrillic"] + table["greek"], table["cyrillic_as"] + table["greek_as"]
        )
        self._others = [
            str.maketrans(table[f"{name}_as"], table[name]) for name in ("cyrillic", "greek")
        ]
        self._blocks = [re.compile("[\u0400-\u052f]+"), re.compile("[\u0370-\u03ff]+")]
        self._resembling = str.maketrans(table["resembling"], table["resembled"])
        self._script, self._is_word = script, is_word

    def __call__(self, piece: str) -> str:
        if piece.isascii() and piece.isprintable():
            return piece
        piece = _OVERRIDDEN.sub(lambda match: match[1][::-1], piece)
        piece = self._invisible.sub("", piece).translate(self._fonts)
        return _LETTER_RUN.sub(self._in_one_script, self._idle_joiners.sub("", piece))

    def _in_one_script(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.isascii():
            return word
        latin, has_ascii = word.translate(self._latin), any(map(str.isascii, word))
        own = [word.translate(table) for table in self._others]
        fitting = [
            each for each, block in zip(own, self._blocks, strict=True) if block.fullmatch(each)
        ]
        if fitting and self._script != "latin":
            return fitting[0] if has_ascii else word
        plain = latin.translate(self._resembling)
        if self._is_word and plain != latin and has_ascii and self._is_word(plain.lower()):
            return plain
        if not any(block.search(latin) for block in self._blocks):
            return latin if has_ascii or self._script == "latin" else word
        return fitting[0] if fitting and has_ascii and self._script != "latin" else word
