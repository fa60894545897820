"""The part of the repair that holds in any language: order, invisibles, fonts and look-alikes."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache

from robustkit.repair.bidi import BIDI_CONTROL, displayed
from robustkit.repair.invisibles import Invisibles
from robustkit.repair.links import LINK, MAY_HOLD_LINK
from robustkit.repair.spelling import Speller

REMEMBERED, LONGEST_REMEMBERED = 100_000, 100  # pieces, and their characters

_PIECE = re.compile(r"\S+")
_PARAGRAPH = re.compile("[^\n\r\x1c-\x1e\x85\u2029]+")
_ALPHABETIC = r"[^\W_\u2e80-\u9fff\uac00-\ud7af]"
_ASCII_LETTER = re.compile("[a-zA-Z]")
_ASCII_WORD = re.compile("[a-z]{3,}")
_HANDLE = re.compile(r"(?<!\w)@\w+")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]")
_EMOJI_LETTER = re.compile("[\u24c2\U0001f170-\U0001f189]")
_BLOCKS = {"cyrillic": "[\u0400-\u052f\\d]+", "greek": "[\u0370-\u03ff\\d]+"}
_COMMON_WORD = 2.5  # the Zipf value of the rarest word that a doubtful letter is replaced for


class CharacterRepair:
    """Undoes changes of single characters, and corrects no spelling.

    `script` is the data's own. `speller` has words only if the data is English. A letter that has
    honest uses is replaced only where that makes one of them.
    """

    def __init__(self, table: Mapping[str, str], script: str, speller: Speller) -> None:
        def mapping(name: str) -> dict[int, int]:
            return str.maketrans(table[name], table[f"{name}_as"])

        self._is_latin, self._words = script == "latin", speller.words
        self._speller = speller
        ligatures = {each: unicodedata.normalize("NFKC", each) for each in table["ligatures"]}
        self._fonts = str.maketrans(
            dict(zip(table["fonts"], table["plain"], strict=True)) | ligatures
        )
        self._same, self._symbols = mapping("cyrillic") | mapping("greek"), mapping("symbols")
        self._in_mixed = self._same | mapping("foreign")
        self._any = mapping("resembling") | self._in_mixed | self._symbols
        self._own = [
            (str.maketrans(table[f"{name}_as"], table[name]), re.compile(block))
            for name, block in _BLOCKS.items()
        ]
        self._word = re.compile(f"(?:{_ALPHABETIC}|[{table['symbols']}]\ufe0f?)+")
        symbols = f"[{table['symbols']}\ufe0f]*"
        self._attached = re.compile(f"{symbols}([a-z]{{3,}}|[A-Z][a-z]{{2,}}){symbols}")
        self._other_script = re.compile(f"(?<!\\w)[{table['other_scripts']}]{{2,}}(?!\\w)")
        self._other_letter = re.compile(f"[{table['other_scripts']}]")
        self._lines = re.compile(f"(?<![^\\x00-\\x7f{table['never_joined']}])[{table['lines']}]+")
        # Normalizing takes quadratic time on more marks in a row than any language has.
        self._piled = re.compile(f"[{table['marks']}]{{31}}")
        self._invisibles = Invisibles(table, self._zipf)
        self._remembered = lru_cache(REMEMBERED)(self._repaired)

    def __call__(self, text: str) -> str:
        """Repair a whole text. One that has Cyrillic or Greek words of its own is repaired as in
        data of that script, so that a short word of it is not taken for a Latin one."""
        if BIDI_CONTROL.search(text):
            text = _PARAGRAPH.sub(self._in_order, text)
        repaired = self.by_piece(text)
        return repaired if self.is_by_piece(repaired) else self.by_piece(text, is_latin=False)

    def by_piece(self, text: str, is_latin: bool = True) -> str:
        """Repair each piece between white space by itself."""
        if text.isascii() and text.isprintable():
            return text

        def repaired(piece: re.Match[str]) -> str:
            repair = self._remembered if len(piece[0]) < LONGEST_REMEMBERED else self._repaired
            return repair(piece[0], is_latin and self._is_latin)

        return _PIECE.sub(repaired, text)

    def is_by_piece(self, repaired: str) -> bool:
        """Whether a result of `by_piece` is also that of repairing the whole text."""
        return repaired.isascii() or not (
            BIDI_CONTROL.search(repaired)
            or (self._is_latin and self._other_script.search(repaired))
        )

    def _in_order(self, match: re.Match[str]) -> str:
        """The paragraph as a person sees it, unless that would cost the model a word or a link."""
        stored = match[0]
        if not BIDI_CONTROL.search(stored) or (seen := displayed(stored)) is None:
            return stored
        bare = BIDI_CONTROL.sub("", stored)
        in_stored, in_bare, in_seen = (
            set(filter(self._is_word, _ASCII_WORD.findall(each.lower())))
            for each in (stored, bare, seen)
        )
        # Reordered letters may spell another word, as `fro` does, and what stands between two
        # controls may be only a part of one.
        shown, kept = seen.lower(), {"".join(sorted(word)) for word in in_seen}
        lost = (word for word in in_bare | in_stored if "".join(sorted(word)) not in kept)
        hides_word = any(word in in_bare or (len(word) > 3 and word not in shown) for word in lost)
        links = {tuple(link[0] for link in LINK.finditer(each)) for each in (stored, bare, seen)}
        return stored if hides_word or len(links) > 1 else seen

    def _repaired(self, piece: str, is_latin: bool) -> str:
        if (piece.isascii() and piece.isprintable()) or self._piled.search(piece):
            return piece
        parts, at = [], 0
        for start, end in self._addresses(piece):
            parts += [self._plain(piece[at:start], is_latin), piece[start:end]]
            at = end
        return "".join([*parts, self._plain(piece[at:], is_latin)])

    def _addresses(self, piece: str) -> Iterator[tuple[int, int]]:
        """The spans that would be a link or a handle once they were repaired."""
        if not MAY_HOLD_LINK.search(piece):
            return
        unseen = self._invisibles.character.match
        shown = [
            at
            for at, each in enumerate(piece)
            if not unseen(each) and not unicodedata.combining(each)
        ]
        plain = "".join(self._skeleton(piece[at])[0] for at in shown)
        for found in [*LINK.finditer(plain)] or _HANDLE.finditer(plain):
            yield (
                shown[found.start()],
                shown[found.end()] if found.end() < len(shown) else len(piece),
            )

    def _plain(self, text: str, is_latin: bool) -> str:
        text = self._lines.sub("", unicodedata.normalize("NFC", text).translate(self._fonts))
        text = self._word.sub(lambda word: self._spelled(word[0], is_latin), self._invisibles(text))
        return unicodedata.normalize("NFC", text)

    def _spelled(self, word: str, is_latin: bool) -> str:
        """The word in the letters of one script."""
        if word.isascii():
            return word
        if (attached := self._attached.fullmatch(word)) and self._is_word(attached[1].lower()):
            return word
        has_ascii = _ASCII_LETTER.search(word) is not None
        if not is_latin:
            for letters, block in self._own:
                if block.fullmatch(own := word.translate(letters)):
                    return own if has_ascii else word
        plain = self._skeleton(word)
        # `вот` resembles `bot`, but is Russian. Only letters of the very same shape make a fake.
        is_native = any(block.fullmatch(word) for _, block in self._own)
        may_be_fake = has_ascii or (is_latin and not is_native)
        if len(plain) > 2 and may_be_fake and self._is_word(plain.lower()):
            return plain
        if (spelled := word.replace("\ufe0f", "").translate(self._symbols)) != word:
            is_font = len(spelled) > 1 and spelled.isascii() and not _FLAG.search(word)
            # Fonts of capitals have a few letters that are emoji too.
            is_among_capitals = spelled.isupper() and _EMOJI_LETTER.search(word)
            return spelled if is_font and (not has_ascii or is_among_capitals) else word
        if has_ascii:
            latin = word.translate(self._in_mixed)
            return word if self._other_letter.search(latin) else latin
        latin = word.translate(self._same)
        is_listed = not self._words or not latin.isalpha() or self._is_word(latin.lower())
        return latin if is_latin and latin.isascii() and is_listed else word

    def _skeleton(self, word: str) -> str:
        """The word with every letter that could stand for a Latin one replaced."""
        return word.translate(self._fonts).translate(self._any).replace("\ufe0f", "")

    def _zipf(self, typed: str) -> float | None:
        word = self._skeleton(typed).lower()
        return self._speller.zipf(word) if self._words and self._speller.is_correct(word) else None

    def _is_word(self, spelling: str) -> bool:
        return self._words.get(spelling, 0) >= _COMMON_WORD
