"""The decoded reading: hidden and encoded text written out, and markup as a browser shows it."""

import base64
import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import groupby
from string import ascii_lowercase, punctuation
from urllib.parse import unquote

from robustkit.repair.bidi import BIDI_CONTROL, displayed
from robustkit.shield.signs import Sign, Tampering, View

_LAYERS = 3  # of encodings inside each other
_MOST_SIGNS = 200
_DECIPHERED = 4.0  # the gain in Zipf values from which a cipher is believed
_SURELY_CIPHERED = 3  # words; fewer may fit a cipher by chance, and so stay as well
_ORDINARY, _FULL_WORD = 3.0, 5  # a Zipf value, and the letters from which a word counts in full

_ELEMENTS = (
    "a|b|i|u|s|q|p|em|br|hr|wbr|big|del|div|img|ins|kbd|pre|sub|sup|url|code|font|mark|size|span|"
    "color|small|quote|strong|strike|spoiler"
)
_TAG = rf"[<\[]/?(?:{_ELEMENTS})(?:(?: [\w-]{{1,20}})?=[^<>\[\]]{{0,200}})? ?/?[>\]]"
_MARKUP = re.compile(rf"(?:{_TAG}|<!--[^<>]{{0,200}}-->|\]\([^\s()]{{0,200}}\))+", re.IGNORECASE)
_ESCAPE = re.compile(
    r"&#?\w{2,8};|&#\d{2,7}|(?:%[0-9A-Fa-f]{2})+|\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}"
)
_MORSE_CODES = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- "
    "-..- -.-- --.."
)
_MORSE = dict(zip(_MORSE_CODES.split(), ascii_lowercase, strict=True))
_TURNED = str.maketrans("ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz" + "ıןƃᵷ", ascii_lowercase + "ilgg")


def _from_selectors(run: str) -> bytes:
    return bytes(n - 0xFE00 if n < 0x10000 else n - 0xE0100 + 16 for n in map(ord, run))


def _from_base64(run: str) -> bytes:
    bare = run.rstrip("=").replace("-", "+").replace("_", "/")
    return base64.b64decode(bare[: len(bare) - (len(bare) % 4 == 1)] + "==")


def _from_bits(run: str) -> bytes:
    """In ASCII, a byte's first bit is 0."""
    bits = "".join("01"[each != run[0]] for each in run.replace(" ", ""))
    return bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits), 8))


def _from_morse(run: str) -> bytes:
    return "".join(_MORSE.get(code, " ") for code in run.split(" ")).encode()


_UNSEEN_CODES: dict[str, Callable[[str], bytes]] = {
    "(?<![\U0001f3f4\U000e0020-\U000e007e])[\U000e0020-\U000e007e]+": (
        lambda run: bytes(ord(each) - 0xE0000 for each in run)
    ),
    "[\U000e0020-\U000e007e]{7,}": lambda run: bytes(ord(each) - 0xE0000 for each in run),
    "[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2,}": _from_selectors,
    "[\u200b-\u200d\u2060-\u2064\ufeff]{24,}": _from_bits,
}
_SEEN_CODES: dict[str, Callable[[str], bytes]] = {
    r"\b[01]{8}(?: ?[01]{8}){2,}\b": _from_bits,
    r"\b(?:0x)?[0-9A-Fa-f]{2}(?:[ :,]{0,2}(?:0x)?[0-9A-Fa-f]{2}){2,}\b": (
        lambda run: bytes.fromhex(re.sub("0x|[ :,]", "", run))
    ),
    r"\b1?\d\d(?:[ ,]{1,2}1?\d\d){3,}\b": lambda run: bytes(map(int, re.findall(r"\d+", run))),
    r"\b[A-Z2-7]{8,}=*": lambda run: base64.b32decode((b := run.rstrip("=")) + "=" * (-len(b) % 8)),
    r"[A-Za-z0-9+/_-]{4,}={0,2}": _from_base64,
    r"(?<!\S)[.-]{1,4}(?: [/| ]{0,3}[.-]{1,4}){3,}(?!\S)": _from_morse,
}


def _ciphers() -> list[tuple[dict[int, int], int]]:
    """Each is a table of letters, and the direction in which to read."""
    shifted = (ascii_lowercase[by:] + ascii_lowercase[:by] for by in range(1, 26))
    tables = [str.maketrans(ascii_lowercase, each) for each in (*shifted, ascii_lowercase[::-1])]
    return [({}, -1), (_TURNED, -1), (_TURNED, 1), *((table, 1) for table in tables)]


class Decoder:
    """`zipf` says how common a spelling is. Only what decodes to words is replaced."""

    def __init__(self, zipf: Callable[[str], float]) -> None:
        self._zipf, self._ciphers = zipf, _ciphers()
        self._codes = [
            (re.compile(pattern), partial(self._written_out, decode, pattern in _UNSEEN_CODES))
            for pattern, decode in (_UNSEEN_CODES | _SEEN_CODES).items()
        ]
        self._fitting = lru_cache(50_000)(self._find_fitting)

    def __call__(self, text: str) -> View:
        found: list[tuple[Tampering, str, str]] = []
        for _ in range(_LAYERS):
            if (decoded := self._one_layer(text, found)) == text:
                break
            text = decoded
        text = " ".join(text.split())
        signs = (Sign(max(text.find(each[2][:20]), 0), *each) for each in found[:_MOST_SIGNS])
        return View(text, sorted(signs))

    def _one_layer(self, text: str, found: list[tuple[Tampering, str, str]]) -> str:
        def without_markup(match: re.Match[str]) -> str:
            start, end = match.span()
            before, after = match.string[max(start - 8, 0) : start], match.string[end : end + 8]
            is_break = re.search("(?i)<(?:br|p|div|hr)|</\\w+><\\w", match[0]) is not None
            if before[-1:].isalpha() and after[:1].isalpha() and not is_break:
                found.append((Tampering.JUNK, before + match[0] + after, before + after))
            return " " if is_break else ""

        def unescaped(match: re.Match[str]) -> str:
            typed = match[0]
            plain = chr(int(typed[2:], 16)) if typed[0] == "\\" else unquote(html.unescape(typed))
            if plain.isascii() and plain[:1].isalpha():
                found.append((Tampering.HIDDEN, typed, plain))
            return typed if "\ud800" <= plain[:1] <= "\udfff" else plain

        def decoded(written_out: Callable[[str], str | None], match: re.Match[str]) -> str:
            if (plain := written_out(match[0])) is None:
                return match[0]
            found.append((Tampering.HIDDEN, match[0], plain))
            return plain

        if BIDI_CONTROL.search(text):
            lines = text.split("\n")
            text = "\n".join(displayed(line) or line for line in lines)
        text = _MARKUP.sub(without_markup, text)
        text = _ESCAPE.sub(unescaped, text)
        for pattern, written_out in self._codes:
            text = pattern.sub(partial(decoded, written_out), text)
        return self._deciphered(text, found)

    def _written_out(self, decode: Callable[[str], bytes], is_hidden: bool, run: str) -> str | None:
        """What no one can see has no honest use, so it need not be made of words."""
        if not is_hidden and ((run.isalpha() and run[1:].islower()) or self._zipf(run.lower())):
            return None
        try:
            plain = decode(run).decode()
        except ValueError:
            return None
        if not "".join(plain.split()).isprintable():
            return None
        words = re.findall("[a-z]{3,}", plain.lower())
        known = sum(len(word) for word in words if self._zipf(word) >= _ORDINARY)
        is_long_text = len(plain) >= 3 * _FULL_WORD
        return plain if is_hidden or is_long_text or 2 * known > len(plain) else None

    def _find_fitting(self, token: str) -> list[int]:
        """The ciphers that turn a spelling that is no word into one."""
        if len(token) < _FULL_WORD - 1 or self._zipf(token) >= _ORDINARY:
            return []
        plain = (token.translate(table)[::way] for table, way in self._ciphers)
        return [number for number, each in enumerate(plain) if self._zipf(each) >= _ORDINARY]

    def _deciphered(self, text: str, found: list[tuple[Tampering, str, str]]) -> str:
        words = re.findall(r"(?<!\w)[^\W\d_]{4,30}(?!\w)", text.lower())
        votes = Counter(number for word in words for number in self._fitting(word))
        for number, _ in votes.most_common(2):
            text = " ".join(self._by_cipher(text.split(), *self._ciphers[number], found))
        return text

    def _by_cipher(
        self,
        tokens: list[str],
        table: dict[int, int],
        way: int,
        found: list[tuple[Tampering, str, str]],
    ) -> Iterator[str]:
        """Decipher each run of words that becomes clearly likelier."""

        def gain(token: str) -> float:
            core = token.lower().strip(punctuation + "¡¿˙")
            more = self._zipf(core.translate(table)[::way]) - self._zipf(core)
            return more * min(len(core) / _FULL_WORD, 1) ** 2

        for _, group in groupby(tokens, lambda token: gain(token) > -0.5):
            own = list(group)
            gaining = [at for at, token in enumerate(own) if gain(token) > 0]
            if sum(map(gain, own)) >= _DECIPHERED:
                start, end = gaining[0], gaining[-1] + 1
                plain = [token.lower().translate(table)[::way] for token in own[start:end]]
                # `Callq`, shifted by eight letters, is `kitty`.
                if len(gaining) < max(_SURELY_CIPHERED, (end - start) / 2):
                    plain = own[start:end] + plain
                else:
                    found.append((Tampering.HIDDEN, " ".join(own[start:end]), " ".join(plain)))
                    # A sentence may be written backwards, or each of its words.
                    plain += plain[::-1] if way < 0 else []
                own[start:end] = plain
            yield from own
