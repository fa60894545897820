"""A text's language, as far as its script tells it, and the words of Chinese."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import regex

from robustkit.core.errors import InputError

ENGLISH, CHINESE, OTHER = "en", "zh", "other"

_NAMES = {ENGLISH: "English", CHINESE: "Chinese", OTHER: "a script other than Latin or Chinese"}
# About a word each, so that a brand name does not outweigh the Chinese around it.
_UNITS = regex.compile(r"(?P<zh>\p{Han}{1,2})|(?P<en>\p{Latin}+)|(?P<other>[^\P{L}\p{Han}]+)")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]{2}")


def detect_language(strings: Iterable[str]) -> str | None:
    """By the commonest script, with Latin taken for English. None where there is no letter."""
    counts: Counter[str] = Counter()
    for string in strings:
        japanese = _KANA.search(string)
        for match in _UNITS.finditer(string):
            counts[OTHER if japanese and match.lastgroup == CHINESE else str(match.lastgroup)] += 1
    return max(sorted(counts), key=counts.__getitem__, default=None)


def is_written_in(language: str, strings: Iterable[str]) -> bool:
    """Whether the script fits. Of languages but English and Chinese, no script is known."""
    return language not in _NAMES or detect_language(strings) in (language, None)


def is_chinese(word: str) -> bool:
    return not word.isascii() and _HAN.match(word) is not None


def language_code(given: str) -> str:
    """`zh` for zh-CN, zh_Hans or Chinese."""
    code = regex.split(r"[-_]", given.strip().lower())[0]
    code = {"english": ENGLISH, "chinese": CHINESE, "cn": CHINESE}.get(code, code)
    if code != OTHER and not regex.fullmatch(r"[a-z]{2,3}", code):
        raise InputError(f"--language takes a code such as en, zh or fr, not {given!r}.")
    return code


def language_name(code: str) -> str:
    return _NAMES.get(code, f"the language {code!r}")


@lru_cache(maxsize=4096)
def chinese_words(run: str) -> tuple[str, ...]:
    """A run of Chinese characters, cut into words that join to give it back."""
    return tuple(_jieba().cut(run))


def chinese_frequency(word: str) -> int:
    """How often jieba's corpus has the word."""
    return int(_jieba().FREQ.get(word, 0))


def chinese_tag(word: str) -> str:
    """The word's part of speech in jieba's dictionary, or nothing."""
    return _chinese_tags().get(word, "")


@cache
def _chinese_tags() -> dict[str, str]:
    with _jieba().get_dict_file() as file:
        return {word: tag for word, _, tag in (line.decode().split() for line in file)}


@cache
def _jieba() -> Any:
    """Our own instance, so that words added to the shared one cannot change a run."""
    import jieba

    cutter = jieba.Tokenizer()
    # `initialize` would log, and trust a cache in the system's shared temporary folder.
    cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True
    return cutter
