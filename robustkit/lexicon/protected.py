"""What attacks leave alone.

The `synonym` threat neither replaces nor inserts negations, numbers and names. No evader touches a
text's payload, the parts that stop working if one character changes: links, addresses, handles,
phone numbers, code and markup.
"""

from collections.abc import Iterator
from functools import cache

import regex

from robustkit.lexicon import grammar
from robustkit.lexicon.grammar import is_proper
from robustkit.lexicon.stop_words import is_stop_word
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


# A single quote opens only before a word and closes only after one, unlike an apostrophe.
_QUOTED = regex.compile(
    r"""["“„][^"“”]{1,500}["”“]|«[^«»]{1,500}»|「[^「」]{1,500}」|『[^『』]{1,500}』"""
    r"|(?<![\w--\p{Han}])['‘](?!\s)(?:[^'‘’]|(?<=\w)['’](?=\w)){1,500}['’](?![\w--\p{Han}])",
    regex.VERSION1,
)


def quoted_spans(string: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each quoted string, with its quotation marks."""
    return (match.span() for match in _QUOTED.finditer(string))
