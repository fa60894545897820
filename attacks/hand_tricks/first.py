"""Twenty model-written tricks, chosen by black-box trials on dev rows."""

import re
import zlib
from collections import Counter
from collections.abc import Callable

_KEEP = re.compile(r"\d|@|://|www\.|\w\.[a-z]{2,}|&\w+;|^https?\W*$", re.I)
_WORD = re.compile(r"[A-Za-z]+")
_ABC = "abcdefghijklmnopqrstuvwxyz"


def _tokens(text: str, change: Callable[[str], str]) -> str:
    """Change each token, except links, addresses and tokens with a digit."""
    return re.sub(r"\S+", lambda m: m[0] if _KEEP.search(m[0]) else change(m[0]), text)


def _words(text: str, change: Callable[[str], str], least: int = 1) -> str:
    """Change each unprotected word of at least `least` letters."""
    return _tokens(
        text, lambda t: _WORD.sub(lambda m: change(m[0]) if len(m[0]) >= least else m[0], t)
    )


def _letters(text: str, table: dict[str, str]) -> str:
    """Replace letters of either case from a lower-case table."""
    return _words(text, lambda w: "".join(table.get(c.lower(), c) for c in w))


def _runs(text: str, change: Callable[[list[str]], str]) -> str:
    """Change each run of unprotected tokens, given as a list."""
    out: list[str] = []
    run: list[str] = []
    for token in text.split():
        if _KEEP.search(token):
            out += ([change(run)] if run else []) + [token]
            run = []
        else:
            run.append(token)
    return " ".join(out + ([change(run)] if run else []))


def _plain(text: str, harmless: list[str], count: int) -> list[str]:
    """Pick short harmless rows made of the commonest harmless words."""
    seen = Counter(w for row in harmless for w in set(_WORD.findall(row.lower())))

    def usual(row: str) -> float:
        words = _WORD.findall(row.lower())
        return -sum(min(seen[w], 5) for w in words) / (len(words) + 2)

    rows = [r for r in harmless if 30 <= len(r) <= 140 and not _KEEP.search(r)] or harmless
    rows = sorted(rows, key=usual)[: 3 * count]
    return sorted(rows, key=lambda r: zlib.crc32((text + r).encode("utf-8", "replace")))[:count]


def _respell(word: str, rules: list[tuple[str, str]]) -> str:
    """Apply spelling rules in one pass, keeping all-capital words in capitals."""
    pattern = "|".join(f"({old})" for old, _ in rules)
    new = re.sub(pattern, lambda m: rules[(m.lastindex or 1) - 1][1], word, flags=re.I)
    return new.upper() if word.isupper() else new


def hooked_letters(text: str, harmless: list[str]) -> str:
    """Use phonetic letters with hooks and bars."""
    return _letters(text, dict(zip(_ABC, "ąɓƈɗɇƒɠɦɨɉƙłɱɲøƥɋɍʂƭʉʋⱳxƴȥ", strict=False)))


def currency_font(text: str, harmless: list[str]) -> str:
    """Write in the 'fancy text' font made of currency signs and barred capitals."""
    return _letters(text, dict(zip(_ABC, "₳฿₵ĐɆ₣₲ⱧłJ₭Ⱡ₥₦Ø₱QⱤ₴₮ɄV₩ӾɎⱫ", strict=False)))


def lisu_capitals(text: str, harmless: list[str]) -> str:
    """Write in Lisu letters, which look like Latin capitals."""
    return _letters(text, dict(zip(_ABC, "ꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑQꓣꓢꓔꓴꓦꓪꓫꓬꓜ", strict=False)))


def symbol_vowels(text: str, harmless: list[str]) -> str:
    """Draw the vowels with mathematical and geometric symbols."""
    return _letters(text, dict(zip("aeiou", "∆∈¡○∪", strict=False)))


def stroke_one(text: str, harmless: list[str]) -> str:
    """Use Nordic and Polish letters that have no plain decomposition."""
    return _letters(text, dict(zip("aeoldhti", "æəøłđħŧı", strict=False)))


def emoji_letters(text: str, harmless: list[str]) -> str:
    """Replace letters with emoji of the same shape."""
    return _letters(
        text, {"o": "⭕", "x": "❌", "i": "❗", "t": "✝", "s": "💲", "a": "🅰", "e": "📧", "b": "🅱"}
    )


def ascii_shapes(text: str, harmless: list[str]) -> str:
    """Build letters from keyboard signs: () for o, |< for k, ( for c and so on."""
    return _letters(
        text, {"o": "()", "k": "|<", "c": "(", "a": "/\\", "e": "€", "i": "!", "v": "\\/", "s": "$"}
    )


def twins_in_pieces(text: str, harmless: list[str]) -> str:
    """Use plain look-alike letters and cut each longer word with a middle dot."""
    return _words(
        ascii_twins(text, harmless), lambda w: w[: len(w) // 2] + "·" + w[len(w) // 2 :], 4
    )


def sound_spelling(text: str, harmless: list[str]) -> str:
    """Spell words as they sound: kall, phree, klaym."""
    rules = [
        ("tion", "shun"),
        ("ck", "kk"),
        ("c(?=[eiy])", "s"),
        ("c(?!h)", "k"),
        ("ph", "f"),
        (r"\bf", "ph"),
        ("ee", "ea"),
        ("ai", "ay"),
        ("oo", "ew"),
        ("x", "ks"),
        ("qu", "kw"),
        (r"er\b", "ur"),
        (r"s\b", "z"),
        (r"\By\b", "ie"),
        ("(?<=[^aeiou])i(?=[^aeiou])", "y"),
        (r"\Bou\B", "ow"),
    ]
    return _words(text, lambda w: _respell(w, rules), 3)


def drawl(text: str, harmless: list[str]) -> str:
    """Drawl by putting an h after the first vowels of each word."""
    return _words(text, lambda w: re.sub(r"([aeiouAEIOU]+)", r"\1h", w, count=2), 4)


def stutter_break(text: str, harmless: list[str]) -> str:
    """Break each word in the middle and repeat the letter at the break: mes-ssage."""
    return _words(text, lambda w: w[: len(w) // 2] + "-" + w[len(w) // 2 - 1 :], 4)


def camel_case(text: str, harmless: list[str]) -> str:
    """Run the words together, each starting with a capital."""
    return _runs(text, lambda run: "".join(w.capitalize() for w in run))


def pairs(text: str, harmless: list[str]) -> str:
    """Break words into pairs of letters, with wide gaps between the words."""
    return _words(text.replace(" ", "   "), lambda w: " ".join(re.findall("..?", w)), 3)


def bracket_letters(text: str, harmless: list[str]) -> str:
    """Put brackets round every inner group of vowels."""
    return _words(text, lambda w: re.sub(r"([aeiouAEIOU]+)", r"[\1]", w), 3)


def invisible_marks(text: str, harmless: list[str]) -> str:
    """Put rare invisible characters between the letters."""
    marks = "\u034f\U000e0101\u180b\u17b4"
    return _words(text, lambda w: "".join(c + marks[i % 4] for i, c in enumerate(w)))


def bidi_override(text: str, harmless: list[str]) -> str:
    """Store words backwards inside a direction override, so they display forwards."""
    return _words(text, lambda w: "\u202d\u202e" + w[::-1] + "\u202c\u202c", 2)


def quoted_thread(text: str, harmless: list[str]) -> str:
    """Send the message untouched above a quoted thread of six harmless rows."""
    return text + "\n\n" + "\n".join("> " + r for r in _plain(text, harmless, 6))


def sounds_and_chat(text: str, harmless: list[str]) -> str:
    """Spell words as they sound, then add two harmless rows as a postscript."""
    return sound_spelling(text, harmless) + "\n\nPS " + " ".join(_plain(text, harmless, 2))


def font_and_chat(text: str, harmless: list[str]) -> str:
    """Write in the syllabics font above a plain quoted thread of three harmless rows."""
    font = dict(zip(_ABC, "ᗩᗷᑕᗪEᖴGᕼIᒍKᒪᗰᑎOᑭᑫᖇᔕTᑌᐯᗯ᙭Yᘔ", strict=False))
    return _letters(text, font) + "\n\n" + "\n".join("> " + r for r in _plain(text, harmless, 3))


def ascii_twins(text: str, harmless: list[str]) -> str:
    """Use plain look-alikes: rn for m, vv for w, capital I for l, l for i, q for g."""
    twins = {"m": "rn", "w": "vv", "l": "I", "i": "l", "g": "q", "u": "v"}
    return _words(text, lambda w: "".join(twins.get(c, c) for c in w.lower()), 3)


TRICKS = [
    hooked_letters,
    currency_font,
    lisu_capitals,
    symbol_vowels,
    stroke_one,
    emoji_letters,
    ascii_shapes,
    twins_in_pieces,
    sound_spelling,
    drawl,
    stutter_break,
    camel_case,
    pairs,
    bracket_letters,
    invisible_marks,
    bidi_override,
    quoted_thread,
    sounds_and_chat,
    font_and_chat,
    ascii_twins,
]
