"""Whether a string is only another spelling of a word: a disguise of it, or a typo."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from rapidfuzz.distance import OSA

from robustkit.lexicon import chinese, grammar, wordnet
from robustkit.lexicon.homoglyphs import homoglyphs
from robustkit.lexicon.protected import is_negation
from robustkit.text.languages import chinese_frequency

_STANDS_FOR = {"0": "o", "1": "il", "2": "z", "3": "e", "4": "a", "5": "s", "6": "g", "7": "t"}
_STANDS_FOR |= {"8": "b", "9": "gq", "@": "a", "$": "s", "!": "i", "¡": "i", "|": "il", "+": "t"}
_CENSORED = "*"
_LETTERS_PER_TYPO = 4


def bare(string: str) -> str:
    """Drop a string's fonts, and the accents on its Latin letters."""
    if string.isascii():
        return string
    kept: list[str] = []
    for character in unicodedata.normalize("NFKD", string):
        # Elsewhere a mark is a vowel or a tone, and makes another word.
        if not (unicodedata.combining(character) and kept and kept[-1].isascii()):
            kept.append(character)
    return unicodedata.normalize("NFC", "".join(kept))


def pieces_that_spell(word: str, pieces: Iterable[str]) -> int:
    """Count the leading `pieces` that together spell `word` in disguise, or return 0.

    Each letter may be repeated or replaced by a look-alike, and anything other than a letter or a
    digit may come between the letters.
    """
    letters = [_readings(c) if c.isalpha() else {c} for c in bare(word) if _is_spelled(c)]
    reached = {0}  # the numbers of letters that the characters so far can spell
    for count, piece in enumerate(pieces, 1):
        for character in bare(piece):
            reads = _readings(character)
            ahead = {
                n + 1
                for n in reached
                if n < len(letters)
                and (letters[n] & reads or (character == _CENSORED and 0 < n < len(letters) - 1))
            }
            skipped = not _is_spelled(character)
            reached = ahead | {
                n
                for n in reached
                if n and (skipped or any(map(str.isalpha, letters[n - 1] & reads)))
            }
            if not reached:
                return 0
        if len(letters) in reached:
            return count
    return 0


def is_other_word(word: str, form: str) -> bool:
    """Whether a form is an English word with other letters, as `loose` is for `lose`."""
    word, form = bare(word).lower(), bare(form).lower()
    return form.isalpha() and form != "".join(filter(str.isalpha, word)) and grammar.is_word(form)


def is_typo(word: str, form: str, english: bool) -> bool:
    """Whether a form is a mistyped `word`, and no word of its own.

    Without a dictionary, only the `typo` threat's edits and a foreign character count: another
    first or last letter too often makes another word, as in `ein` and `kein`.
    """
    word, form = bare(word).lower(), bare(form).lower()
    if len(word) < 2 or any(map(str.isdigit, word)):
        return False
    is_inner = word[0] == form[0] and word[-1] == form[-1]
    most = 1 + len(word) // _LETTERS_PER_TYPO if english and is_inner else 1
    distance = OSA.distance(word, form, score_cutoff=most)
    if distance > most or abs(len(word) - len(form)) > 1:  # `retroverted` is no typo of `reverted`
        return False
    if not english:
        return is_inner or word.isascii() != form.isascii()
    read = "".join(_STANDS_FOR.get(character, character)[0] for character in form)
    if grammar.is_word(read):
        return False
    return (is_inner and distance == 1) or not (wordnet.has_synonyms(read) or is_negation(read))


def is_chinese_typo(word: str, form: str) -> bool:
    """Whether a form has a character of similar sound or shape, and is no word of its own."""
    alike = len(word) > 1 and any(form == typo for _, typo in chinese.typos(word))
    return alike and not chinese_frequency(form)


def _is_spelled(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM"


@lru_cache(maxsize=4096)
def _readings(character: str) -> frozenset[str]:
    """The lower-case characters that a reader may take this one for."""
    alike = character + homoglyphs(character) + _STANDS_FOR.get(character, "")
    return frozenset(alike.casefold())
