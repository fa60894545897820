"""Chinese characters that sound or look alike, and synonyms."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice

from robustkit.lexicon.tables import table
from robustkit.lexicon.wordnet import Synonym
from robustkit.text.languages import chinese_frequency

_HOMOPHONES = 5
_SYNONYMS = "chinese_wordnet.tsv.gz"


def sound_alikes(word: str) -> list[list[str]]:
    """List the commonest homophones of each character of a word.

    A homophone has the pinyin that the character has in this word, in any tone.
    """
    from pypinyin import lazy_pinyin

    sounds = lazy_pinyin(word, errors=list)  # type: ignore[arg-type]
    return [
        [other for other in _by_sound().get(sound, ()) if other != character][:_HOMOPHONES]
        if sound != character
        else []
        for character, sound in zip(word, sounds, strict=True)
    ]


def pinyin(word: str, has_tones: bool) -> list[list[str]]:
    """The one reading that each character has in a word, in Latin letters."""
    from pypinyin import Style, lazy_pinyin

    style = Style.TONE if has_tones else Style.NORMAL
    return [[sound] for sound in lazy_pinyin(word, style, errors=list)]  # type: ignore[arg-type]


def look_alikes(character: str) -> str:
    """Return the characters whose shape resembles this character's."""
    return table("chinese_shapes.tsv.gz").get(character, "")


def typos(word: str) -> Iterator[tuple[str, str]]:
    """Yield each typo that changes one character, as its kind (`shape` or `sound`) and new word."""
    for kind, alikes in (("shape", map(look_alikes, word)), ("sound", sound_alikes(word))):
        for at, others in enumerate(alikes):
            yield from ((kind, word[:at] + other + word[at + 1 :]) for other in others)


def synonyms(word: str) -> list[str]:
    """Look up a word's synonyms in the Chinese Open Wordnet.

    They have the part of speech that most of the word's senses have.
    """
    entry = table(_SYNONYMS).get(word)
    return entry.split(",") if entry else []


def weighted_synonyms(word: str) -> list[Synonym]:
    """Return the synonyms that also list this word as a synonym, with weights.

    This wordnet has no sense counts, so the number of a word's synonyms serves as an estimate of
    how many senses it has.
    """
    mutual = [other for other in synonyms(word) if word in synonyms(other)]
    return [Synonym(o, len(synonyms(word)) ** -0.5, len(synonyms(o)) ** -0.5) for o in mutual]


def everyday_characters() -> str:
    """Return the 3,755 level-1 characters of GB 2312, the standard set for simplified Chinese."""
    codes = (bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF))
    return b"".join(islice(codes, 3755)).decode("gb2312")


def common_words(count: int) -> list[str]:
    """Return the `count` commonest words among those that have synonyms."""
    return sorted(table(_SYNONYMS), key=chinese_frequency, reverse=True)[:count]


@cache
def _by_sound() -> dict[str, list[str]]:
    from pypinyin import lazy_pinyin

    by_sound = defaultdict(list)
    for character in sorted(everyday_characters(), key=chinese_frequency, reverse=True):
        by_sound[lazy_pinyin(character)[0]].append(character)
    return dict(by_sound)
