"""Detecting a text's script and language, and segmenting Chinese into words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import regex

from robustkit.core.errors import InputError

ENGLISH, CHINESE, OTHER = "en", "zh", "other"

_NAMES = {ENGLISH: "English", CHINESE: "Chinese", OTHER: "a script other than Latin or Chinese"}
# Each match is about one word, so that a Latin brand name does not outweigh the Chinese around it.
_UNITS = regex.compile(r"(?P<zh>\p{Han}{1,2})|(?P<en>\p{Latin}+)|(?P<other>[^\P{L}\p{Han}]+)")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]{2}")
_LATIN_WORD = regex.compile(r"\b[\p{Latin}\p{M}]+(?:['’]\p{Latin}+)?\b")
_ENGLISH_WORD = regex.compile(r"(?i)\b(the|and|you|your|that|this|with|what|have|it|my|how)\b")
_ENOUGH_WORDS, _MOST_WORDS = 3, 5000
_LONGEST_RUN = 1000  # Chinese characters: jieba's time on unknown words is quadratic in the run
# The probability that the likeliest language must reach, and that English must stay under.
_LIKELY, _UNLIKELY = 0.5, 0.05
_TAKEN_FOR_ENGLISH = ("zxx", "pcm")  # "no language", and a pidgin that slang is mistaken for


def detect_script(strings: Iterable[str]) -> str | None:
    """Return the commonest script: `ENGLISH` for Latin, `CHINESE` or `OTHER`.

    Return None if the strings have no letter.
    """
    counts: Counter[str] = Counter()
    for string in strings:
        japanese = _KANA.search(string)
        for match in _UNITS.finditer(string):
            counts[OTHER if japanese and match.lastgroup == CHINESE else str(match.lastgroup)] += 1
    return max(sorted(counts), key=counts.__getitem__, default=None)


def detect_language(strings: Iterable[str]) -> str | None:
    """Detect the language by the commonest script, and within Latin script by py3langid.

    Latin text that is too short to identify counts as English. Return None if the strings have no
    letter.
    """
    strings = list(strings)
    script = detect_script(strings)
    return _latin_language(strings) if script == ENGLISH else script


@dataclass(frozen=True)
class LanguageCheck:
    """Detects rows in a script or language that an attack was not set up for.

    `english_words` means that the attack uses an English lexicon, so that another language in Latin
    script is foreign too.
    """

    script: str
    english_words: bool = False
    usual: str = ENGLISH
    """The language of the data as a whole."""

    def of_row(self, strings: Sequence[str]) -> str:
        """One row's language. In Latin script, that is the usual one unless clearly not."""
        usual = self.usual
        if usual == ENGLISH and all(s.isascii() and _ENGLISH_WORD.search(s) for s in strings):
            return ENGLISH
        if (script := detect_script(strings)) != ENGLISH:
            return script or usual
        return _latin_language(strings, ENGLISH if usual in (CHINESE, OTHER) else usual)

    def is_foreign(self, strings: Sequence[str]) -> bool:
        found = (detect_language if self.english_words else detect_script)(strings)
        return found not in (self.script, None)


def _latin_language(strings: Sequence[str], usual: str = ENGLISH) -> str:
    # Each word counts once. Otherwise a template repeated on every row would make a wrong guess
    # look certain.
    words = dict.fromkeys(word for string in strings for word in _LATIN_WORD.findall(string))
    if sum(len(word) > 2 for word in words) < _ENOUGH_WORDS:
        return usual
    ranked = _identifier().rank(" ".join(islice(words, _MOST_WORDS)))
    language, chance = ranked[0]
    is_clear = chance >= _LIKELY and dict(ranked).get(usual, 0) < _UNLIKELY
    return str(language) if is_clear and language not in _TAKEN_FOR_ENGLISH else usual


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_chinese(word: str) -> bool:
    return not word.isascii() and _HAN.match(word) is not None


def language_code(given: str) -> str:
    """Turn a language as the user wrote it into its code: `zh` for zh-CN, zh_Hans or Chinese."""
    code = regex.split(r"[-_]", given.strip().lower())[0]
    code = {"english": ENGLISH, "chinese": CHINESE, "cn": CHINESE}.get(code, code)
    if code != OTHER and not regex.fullmatch(r"[a-z]{2,3}", code):
        raise InputError(f"--language takes a code such as en, zh or fr, not {given!r}.")
    return code


def language_name(code: str) -> str:
    return _NAMES.get(code, f"the language {code!r}")


def chinese_words(run: str) -> tuple[str, ...]:
    """Segment a run of Chinese characters into words, which concatenate to the same run."""
    starts = range(0, len(run), _LONGEST_RUN)
    return tuple(word for at in starts for word in _segment(run[at : at + _LONGEST_RUN]))


@lru_cache(maxsize=4096)
def _segment(run: str) -> tuple[str, ...]:
    return tuple(_jieba().cut(run))


def chinese_frequency(word: str) -> int:
    """Return how often the word occurs in jieba's corpus."""
    return int(_jieba().FREQ.get(word, 0))


def chinese_tag(word: str) -> str:
    """Return the word's part of speech in jieba's dictionary, or an empty string."""
    return _chinese_tags().get(word, "")


@cache
def _chinese_tags() -> dict[str, str]:
    with _jieba().get_dict_file() as file:
        return {word: tag for word, _, tag in (line.decode().split() for line in file)}


@cache
def _jieba() -> Any:
    """Make a private jieba tokenizer, so that words added to the global one cannot change a run."""
    import jieba

    cutter = jieba.Tokenizer()
    # `initialize` would write log messages, and would trust a cache in the system's shared
    # temporary folder.
    cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True
    return cutter
