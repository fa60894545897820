"""A text's payload: the parts that stop working if one character changes.

These are links, addresses, handles, phone numbers, code and markup. An evader leaves them alone.
"""

from collections.abc import Iterator
from functools import cache

import regex

from robustkit.lexicon import grammar
from robustkit.lexicon.grammar import is_stop_word

# Chinese puts no space between a link and the words around it.
_CHINESE = regex.compile(r"[\p{Han}\u3000-\u303f\uff01-\uff0f\uff1a-\uff20]")
_HAS_SYNTAX = regex.compile(r"[\d@<&{%$`_/\\]|[.:(\[]\S|www\.", regex.IGNORECASE)
_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*"
_MAY_HOLD_LINK = regex.compile(r"(?<!\S)\S*?\w[.:]\S+")
_LONGEST_HOST = 300  # characters; nltk's pattern takes quadratic time on some longer words
_REST_OF_WORD = regex.compile(r"\w*")
_CODE_AND_MARKUP = (
    r"\b[a-z][a-z\d+]{1,15}://[^\s<>\"]+",  # nltk knows only http and https
    r"\b(?:https?:?//? ?|www\. ?)[^\s<>\"]+",  # a mistyped link, which a person still follows
    r"\bhttps?://(?:[\w-]{1,63}\. ){1,4}[a-z]{2,6}/[^\s<>\"]*",  # with a space after each dot
    # A tag. With a space, it needs an attribute or a slash, which `<so cool>` lacks.
    r"</?[a-z][\w:.-]*(?:\s[^<>=]{0,200}=[^<>]{0,4000})?\s*/?>",
    r"<[!?][^<>]{0,4000}>",
    r"<(script|style|code|pre)\b[^<>]{0,4000}>.{0,20000}?</\1>",
    r"&(?:[a-z]{2,31}|#x?[\da-f]{1,7});",
    r"\[/?(?:url|img|b|i|u|quote|code|color|size)(?:=[^\[\]]{0,2000})?\]",  # BBCode
    r"(?<=\])\([^\s()]{1,2000}\)",  # the target of a Markdown link
    r"\{\{[^{}]{1,200}\}\}|\{%[^{}]{1,200}%\}|\$?\{[\w.]{1,100}\}|%\(\w{1,100}\)[sd]",
    r"```.{1,20000}?```",
    # Treebanks open a quotation with ` or ``, and put a space after it.
    r"(?<![`\w])`(?![\s`])[^`\n]{1,500}(?<!\s)`(?![`\w])",
    r"\b[^\W_]+(?:_+[^\W_]+)+\b",  # snake_case
    r"(?<![\w.])[a-z_][\w.]{0,100}\(\)",
    r"(?<![\w/.~])(?:~|\.{1,2})?(?:/[\w.-]+){2,}|\b[a-z]:(?:\\[\w.-]+)+",
)
_BARE_DOMAIN = regex.compile(r"(?!www\.)[\w.-]+\.(?P<top>\w+)", regex.IGNORECASE)
_WORDS_AS_DOMAINS = """com net org gov edu info biz app shop store online site club top link live
    click vip dev page example"""
_DOMAINS = frozenset(_WORDS_AS_DOMAINS.split())


def payload_spans(string: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each part of the payload. The spans may overlap."""
    if not _HAS_SYNTAX.search(string):
        return
    link, *others = _patterns()
    string = string if string.isascii() else _CHINESE.sub(" ", string)
    for start, end in (word.span() for word in _MAY_HOLD_LINK.finditer(string)):
        cut = min(end, start + _LONGEST_HOST)
        for match in link.finditer(string, start, cut):
            if not _is_prose(match[0]):
                # nltk leaves out a path of one character.
                rest = _REST_OF_WORD.match(string, match.end())
                yield match.start(), rest.end() if rest and cut == end else end
    for pattern in others:
        yield from (match.span() for match in pattern.finditer(string))


@cache
def _patterns() -> list[regex.Pattern[str]]:
    from nltk.tokenize import casual

    link = regex.compile(rf"(?<![a-z\d])(?:{casual.URLS})", regex.VERBOSE | regex.IGNORECASE)
    # nltk knows only the country code of North America.
    phone = regex.compile(rf"(?:\+\d{{1,3}}[\ .-]?)?(?:{casual.PHONE_REGEX})", regex.VERBOSE)
    own = (regex.compile(p, regex.IGNORECASE | regex.DOTALL) for p in (_ADDRESS, *_CODE_AND_MARKUP))
    return [link, phone, casual.HANDLES_RE, *own]


def _is_prose(link: str) -> bool:
    """Whether what looks like a bare domain is a full stop without a space, as in `film.The`."""
    if not (match := _BARE_DOMAIN.fullmatch(link)) or (top := match["top"].lower()) in _DOMAINS:
        return False
    is_word = is_stop_word(top) or (len(top) > 2 and grammar.is_word(top))
    return is_word or match["top"].istitle()
