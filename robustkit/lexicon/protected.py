"""Words that the `synonym` threat neither replaces nor inserts: negations, numbers and names."""

import regex

from robustkit.lexicon.grammar import is_proper, is_stop_word
from robustkit.text import Text
from robustkit.text.languages import chinese_tag

_NEGATIONS = """without neither none nothing nobody nowhere hardly scarcely barely rarely seldom
    lack lacks lacked lacking less least little"""
_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety hundred thousand million billion dozen first second third fourth fifth sixth seventh
    eighth ninth tenth half quarter twice thrice single double triple couple pair"""
_FIXED = frozenset(f"{_NEGATIONS} {_NUMBERS}".split())
_PLAIN_NEGATIONS = """no nor not never cannot aint arent cant couldnt didnt doesnt dont hasnt havent
    isnt shouldnt wasnt wont wouldnt"""
_EVERY_NEGATION = frozenset(f"{_NEGATIONS} {_PLAIN_NEGATIONS}".split())
_CHINESE_NEGATIONS = frozenset("不没未无非别莫勿否")
_NUMERALS = frozenset(_NUMBERS.split())
_SHORTEST = 3  # letters: shorter words are mostly symbols to WordNet
_SENTENCE_BREAK = regex.compile(r"[.!?…:\n]|<br")
_VOWEL_SOUND = regex.compile(r"(?!eu|one|u[brst][aeiou]|uni[^dmn])[aeiou]|ho(nest|nou?r|ur)|heir")
_CHINESE_FIXED = regex.compile(r"[不没未无非别莫勿否零〇一二两三四五六七八九十百千万亿半]")


def is_fixed(text: Text, position: int, tags: list[str]) -> bool:
    """Whether an English word is a negation, a number, the unit after a number, or a name.

    `tags` are the part-of-speech tags of the lower-cased text.
    """
    before = _previous(text, position)
    counted = before is not None and (before[0].isdigit() or before in _NUMERALS - {"one"})
    return (
        _is_listed(text.words[position].text.lower())
        or (counted and tags[position].startswith("NN"))
        or _is_name(text, position, tags[position])
    )


def may_follow(text: Text, position: int, new: str) -> bool:
    """Whether `new` may replace the word at `position`.

    It must not be a protected word. The article before it is not edited, so it must also agree with
    any `a` or `an`.
    """
    article = _previous(text, position)
    agrees = article not in ("a", "an") or (article == "an") == bool(_VOWEL_SOUND.match(new))
    return agrees and not _is_listed(new)


def is_negation(word: str) -> bool:
    """Whether a lower-case English word negates, or a Chinese one has a negating character."""
    negates = word in _EVERY_NEGATION or word.replace("’", "'").endswith("n't")
    return negates or not _CHINESE_NEGATIONS.isdisjoint(word)


def is_chinese_fixed(word: str) -> bool:
    """Whether a Chinese word is a name, a number, a unit, a negation or a stop word.

    jieba's tags for names start with nr, ns, nt or nz. Those for numbers and units start with m
    or q.
    """
    named = chinese_tag(word).startswith(("nr", "ns", "nt", "nz", "m", "q"))
    return named or is_stop_word(word) or _CHINESE_FIXED.search(word) is not None


def keeps_chinese(word: str, new: str) -> bool:
    """Whether `new` may replace `word`: it has the same part of speech and is not protected."""
    return chinese_tag(new)[:1] == chinese_tag(word)[:1] and not is_chinese_fixed(new)


def _is_listed(word: str) -> bool:
    return (
        len(word) < _SHORTEST
        or not word.isalpha()
        or is_stop_word(word)
        or word in _FIXED
        or word.removesuffix("s") in _NUMERALS
    )


def _previous(text: Text, position: int) -> str | None:
    """Return the previous word in lower case, or None if a sentence ends between the two."""
    if position == 0 or (before := text.words[position - 1]).field != text.words[position].field:
        return None
    between = text.fields[before.field][before.end : text.words[position].start]
    return None if _SENTENCE_BREAK.search(between) else before.text.lower()


def _is_name(text: Text, position: int, tag: str) -> bool:
    """Whether a word is a name, judging by its capital letter.

    At the start of a sentence, the tagger must also call it a name, or the next word must be
    capitalised too.
    """
    if not (word := text.words[position].text).istitle():
        return False
    if _previous(text, position) is not None or (tag.startswith("NN") and is_proper(word)):
        return True
    after = text.words[position + 1 : position + 2]
    joined = bool(after) and _previous(text, position + 1) is not None
    return joined and after[0].text.istitle() and after[0].text != "I"
