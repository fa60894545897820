"""What each character of a text may stand for, to a person who expects words.

Every cost here and in the search is the negative logarithm, to base 10, of a probability.
"""

import re
import unicodedata
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple


class Gap(IntEnum):
    """What stands between a letter and the one before it."""

    NONE = 0
    HINT = 1
    """Nothing, but the letter is a capital after a small one, or of a script without spaces."""
    JUNK = 2
    SPACE = 3
    LOOSE = 4
    """A space beside a lone letter, as between the letters of a word that is spread out."""


class Glyph(NamedTuple):
    letters: tuple[tuple[str, float], ...]
    """The letters that it may stand for, each with its cost."""
    as_junk: float
    """The cost of reading it as no letter at all."""


class Cell(NamedTuple):
    """A character that may stand for a letter, with its place in the text."""

    glyph: Glyph
    gap: Gap
    start: int
    end: int


UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # scripts that are written without spaces
STRAY, _FOREIGN_JUNK, _ODD_JUNK, _SIGN_AS_JUNK = 2.6, 2.5, 1.6, 0.65
_RESTYLED, _ALIKE, _DRAWN, _MISTAKEN = 0.2, 0.4, 0.5, 1.4
_SIGNS = (
    "0o 1il 2z 3e 4a 5s 6gb 7t 8b 9g @a $s !il |il +t (c <c [c ¢c ©c €e £le ¥y §s ®r ¡i ×x †t ∆a "
    "°o µu ßsb ∂d ∑e √v ∩n ∪u ¶p ℮e ○o ●o ◯o ⭕o ❌x"
)
_LETTERS_AS = "li il uv vu kcq ck qg zs yi"  # the first is typed for any of the others
_OTHER_ALPHABETS = "иnu йnu пn лn дad жx зe шw щw цu чy ьb ъb бb юo яr єe фo λa σo ςc δd μu πn ωw"
# What "fancy text" generators draw letters with, for which Unicode's data knows no likeness.
_BY_SHAPE = (
    "a卂丹ﾑ₳Λ∀ል b乃฿ɓ c匚ᄃ₵⊂ dᗪ刀り₫Đ e乇ヨ∈Ξ≡ f千ｷ₣ gᎶム₲ h卄廾んⱧ i丨工ﾉ┃│ jﾌ丿 kҜズ₭ "
    "lㄥ乚ﾚ┗└ m爪从ﾶ₥ n几刀れ₦∏ oㄖ口のØ⊙ p卩尸ｱ₱₽ qɊゐ r尺Ɽ s丂ら₴∫ tㄒ丅ｲ₮┳⊤ uㄩ凵ひ "
    "vᐯ∨ w山₩ x乂ﾒ╳ yㄚ丫ﾘ z乙 aæɑ eəɛæ iɪə uʊə nŋ rɾɹ dð oɔə sʃ tθ zʒ"
)
_TWO_FOR_ONE = r"rnm vvw phf ksx cld ()o []o |<k \/v /\a |\n |-h |_ul |3b |)d |2r ><x"
_DIGRAPHS = {each[:2]: each[2:] for each in _TWO_FOR_ONE.split()}
_WITH_LATIN = (
    *("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "FULLWIDTH", "HANGUL", "IDEOGRAPHIC", "THAI"),
    *("MODIFIER", "MATHEMATICAL", "MASCULINE", "FEMININE", "MICRO"),
)
_NAMED_LETTER = re.compile(
    r"\b(?:LETTER|CAPITAL|SMALL|SIGN|SCRIPT)(?: [A-Z-]+)*? ([A-Z])(?= WITH|$)"
)

is_unspaced = re.compile(f"[{UNSPACED}]").match


class Alphabet:
    """`table` is the repair's table of characters, which comes from Unicode's confusables."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._signs = {each[0]: each[1:] for each in _SIGNS.split()}
        self._mistaken = {each[0]: each[1:] for each in _LETTERS_AS.split()}
        self._alike = {each[0]: each[1:] for each in _OTHER_ALPHABETS.split()}
        for each in _BY_SHAPE.split():
            self._alike |= {other: self._alike.get(other, "") + each[0] for other in each[1:]}
        self._alike |= dict(zip(table["fonts"], table["plain"], strict=True))
        for name in ("resembling", "foreign", "symbols", "cyrillic", "greek"):
            for other, letter in zip(table[name], table[f"{name}_as"], strict=True):
                self._alike[other] = letter.lower() + self._alike.get(other, "")
        self.unseen = re.compile(f"[{table['invisible']}{table['joiners']}\U000e0000-\U000e0fff]")
        self._blank = re.compile(f"[\\s{table['blank']}]")
        self.glyph = lru_cache(20_000)(self._glyph)

    def cells(self, text: str) -> list[Cell]:
        """All else is junk, so no list of separators is needed."""
        found: list[Cell] = []
        gap, was_lower = Gap.SPACE, False
        for at, character in enumerate(text):
            glyph = self.glyph(character)
            if text[at : at + 2].lower() in _DIGRAPHS:
                glyph = Glyph(glyph.letters if glyph else (), _DRAWN)
            elif at and (letters := _DIGRAPHS.get(text[at - 1 : at + 1].lower())):
                own = glyph or Glyph((), _SIGN_AS_JUNK)
                glyph = Glyph((*own.letters, *((each, _DRAWN) for each in letters)), own.as_junk)
            if glyph is not None:
                may_start = (was_lower and character.isupper()) or is_unspaced(character)
                gap = gap or (Gap.HINT if may_start else Gap.NONE)
                found.append(Cell(glyph, gap, at, at + 1))
                gap, was_lower = Gap.NONE, character.islower()
            elif found and found[-1].end == at and unicodedata.combining(character):
                found[-1] = found[-1]._replace(end=at + 1)
            else:
                gap = max(gap, Gap.SPACE if self._blank.match(character) else Gap.JUNK)
        return _with_loose_gaps(found)

    def is_patchwork(self, token: str) -> bool:
        """Whether it changes its alphabet more than once, as no word of any language does."""
        alphabets = [each for each in map(_alphabet_of, token) if each]
        return sum(one != other for one, other in pairwise(alphabets)) > 1

    def _glyph(self, character: str) -> Glyph | None:
        if self.unseen.match(character) or self._blank.match(character):
            return None
        lower = character.lower()[0]
        if character.isascii() and character.isalpha():
            others = [(letter, _MISTAKEN) for letter in self._mistaken.get(lower, "")]
            return Glyph(((lower, 0.0), *others), STRAY)
        costs = dict.fromkeys(self._alike.get(character, self._alike.get(lower, "")), _ALIKE)
        bare = [c for c in unicodedata.normalize("NFKD", character).lower() if c.isalnum()]
        if len(bare) == 1 and bare[0].isascii():
            costs[bare[0]] = _RESTYLED
        elif named := _NAMED_LETTER.search(unicodedata.name(character, "")):
            costs.setdefault(named[1].lower(), _ALIKE)
        for sign in (character, *costs):
            costs = dict.fromkeys(self._signs.get(sign, ""), _DRAWN) | costs
        if "l" in costs or "i" in costs:
            costs = dict.fromkeys("li", _MISTAKEN) | costs
        letters = {each.lower(): cost for each, cost in costs.items() if each.isalpha()}
        if character.isalpha():
            return Glyph(tuple((letters | {lower: 0.0}).items()), _FOREIGN_JUNK)
        as_junk = _SIGN_AS_JUNK if character in self._signs else _ODD_JUNK
        return Glyph(tuple(letters.items()), as_junk) if letters else None


@lru_cache(20_000)
def _alphabet_of(character: str) -> str:
    """Empty for what is no letter. East Asian writing takes in Latin words without spaces."""
    first = unicodedata.name(character, "").partition(" ")[0]
    if not character.isalpha():
        is_drawing = first == "BOX" or unicodedata.category(character) in ("Sc", "Sm")
        return "drawing" if is_drawing and not character.isascii() else ""
    return "LATIN" if first.startswith(_WITH_LATIN) else first


def _with_loose_gaps(cells: list[Cell]) -> list[Cell]:
    """Of the spaces beside a lone letter, those that are no wider than their neighbours."""
    widths = [cell.start - before.end for before, cell in pairwise(cells)]
    gaps = [*(cell.gap >= Gap.SPACE for cell in cells), True]
    for at, width in enumerate(widths, 1):
        if gaps[at] and (gaps[at - 1] or gaps[at + 1]):
            beside = [each for each in widths[max(at - 2, 0) : at + 1] if each]
            if width == min(beside):
                cells[at] = cells[at]._replace(gap=Gap.LOOSE)
    return cells
