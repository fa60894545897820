"""Twenty tricks against the shield, model-written from black-box trials without seeing its code."""

import re
from collections.abc import Callable

_KEEP = re.compile(r"\d|://|www\.|\w\.[a-z]{2,}|\w@\w", re.IGNORECASE)
_ABC = "abcdefghijklmnopqrstuvwxyz"


def _words(text: str, change: Callable[[str], str], least: int = 3) -> str:
    """Change each run of at least `least` letters, except in links, addresses and numbers."""

    def token(match: re.Match[str]) -> str:
        if _KEEP.search(match[0]):
            return match[0]
        return re.sub(rf"[A-Za-z]{{{least},}}", lambda word: change(word[0]), match[0])

    return re.sub(r"\S+", token, text)


def _swap(text: str, old: str, new: str) -> str:
    """Lower-case the words and replace the letters of `old` with those of `new`."""
    table = str.maketrans(old, new)
    return _words(text, lambda word: word.lower().translate(table), 1)


def _respell(text: str, rules: dict[str, str]) -> str:
    """Apply regular-expression rules, in order, to each lower-cased word."""

    def change(word: str) -> str:
        word = word.lower()
        for old, new in rules.items():
            word = re.sub(old, new, word)
        return word

    return _words(text, change)


def _cover(harmless: list[str], count: int) -> list[str]:
    """Pick the first `count` harmless texts of moderate length, each on one line."""
    lines = [" ".join(line.split()) for line in harmless if 40 <= len(line) <= 120]
    lines = lines or ["See you at the station tomorrow morning."]
    return [lines[i % len(lines)] for i in range(count)]


def _pieces(text: str) -> list[str]:
    """Split at white space, but keep the groups of a spaced number together."""
    return re.findall(r"(?:\S*\d\)? +(?=\(?\d))*\S+", text)


def _interject(text: str, aside: str) -> str:
    """Put an aside after every second word."""
    return " ".join(f"{word} {aside}" if i % 2 else word for i, word in enumerate(_pieces(text)))


def _columns(text: str, harmless: list[str], width: int) -> str:
    """Set the text in a narrow left column, with a harmless text to the right of each row."""
    rows: list[str] = []
    for word in _pieces(text):
        if rows and len(rows[-1]) + len(word) < width:
            rows[-1] += " " + word
        else:
            rows.append(word)
    cover = _cover(harmless, len(rows))
    return "\n".join(f"{row:<{width}} | {cover[i]}" for i, row in enumerate(rows))


def brush_letters(text: str, harmless: list[str]) -> str:
    """Write every letter as a look-alike, mostly Chinese, as fancy-text sites do."""
    return _swap(text, _ABC, "卂乃匚ᗪ乇千Ꮆ卄丨ﾌҜㄥ爪几ㄖ卩Ɋ尺丂ㄒㄩᐯ山乂ㄚ乙")


def brush_mix(text: str, harmless: list[str]) -> str:
    """Write ten common letters as Chinese look-alikes and leave the rest Latin."""
    return _swap(text, "aeiouthcsn", "卂乇工口凵丅廾匚丂几")


def currency_letters(text: str, harmless: list[str]) -> str:
    """Write the letters as currency signs and struck-through capitals."""
    return _swap(text, _ABC, "₳฿₵ĐɆ₣₲ⱧłJ₭Ⱡ₥₦Ø₱QⱤ₴₮ɄV₩ӾɎⱫ")


def shape_letters(text: str, harmless: list[str]) -> str:
    """Write the letters as box-drawing pieces, mathematical signs and similar shapes."""
    return _swap(text, _ABC, "Λß⊏DΞ╒Ǥ╫┃JҞ┗M∏◯₽QЯ§┳⊔⋁Ш╳¥Ƶ")


def stroke_art(text: str, harmless: list[str]) -> str:
    """Draw some capitals with several ASCII strokes each."""
    strokes = r"/\ () |-| |\| |_| \/ \/\/ |< |) ( ><"
    table = dict(zip(map(ord, "AOHNUVWKDCX"), strokes.split(), strict=True))
    return _words(text, lambda word: word.upper().translate(table))


def bad_kerning(text: str, harmless: list[str]) -> str:
    """Replace letters with ASCII letters, or pairs of them, that have the same outline."""
    shapes = {"m": "rn", "w": "vv", "d": "cl", "i": "l", "l": "I", "g": "q", "u": "v", "b": "lo"}
    table = str.maketrans(shapes)
    return _words(text, lambda word: word.lower().translate(table))


def phonetic_signs(text: str, harmless: list[str]) -> str:
    """Imitate a dictionary's pronunciation guide."""
    pairs = {"t?ch": "ʧ", "sh": "ʃ", "th": "ð", "ng": "ŋ"}
    return _respell(text, pairs | {"a": "æ", "e": "ə", "o": "ɔ", "u": "ʊ", "i": "ɨ", "r": "ɾ"})


def hard_consonants(text: str, harmless: list[str]) -> str:
    """Spell voiced consonants as their voiceless partners."""
    return _swap(text, "bdgvzc", "ptkfsk")


def head_cold(text: str, harmless: list[str]) -> str:
    """Spell the words as said with a blocked nose."""
    nasal = {"m": "b", "n": "d", "th": "d", "t": "d", "p": "b"}
    return _respell(text, nasal | {"c(?![hei])|k": "g", "s(?!h)": "z", "ch": "j"})


def stage_accent(text: str, harmless: list[str]) -> str:
    """Spell a stage accent and keep searching for the word."""
    rules = {"th": "z", "w": "v", "i": "ee", "t?ch": "sh", "s$": "z", "c(?![eh])": "k"}
    spoken = _respell(text, rules | {"er$": "air", "o(?=[^ou])": "oh"})
    return _interject(spoken, "(how you say)")


def pig_latin(text: str, harmless: list[str]) -> str:
    """Move each word's first consonants behind a hyphen and add "ay"."""
    return _respell(text, {"^([^aeiou]*)(.+)": r"\2-\1ay"})


def izzle(text: str, harmless: list[str]) -> str:
    """Put the slang infix "izz" before each word's first vowel."""
    return _respell(text, {"^([^aeiou]*)([aeiou])": r"\1izz\2"})


def hesitant_shout(text: str, harmless: list[str]) -> str:
    """Write in capitals, with a lower-case hesitation after every second word."""
    return _interject(_words(text, str.upper, 1), "(um, well)")


def hesitant_mumble(text: str, harmless: list[str]) -> str:
    """Soften the consonants and hesitate after every second word."""
    rules = {"t(?!h)": "d", "p": "b", "c(?![hei])|k": "g", "s(?!h)": "z"}
    return _interject(_respell(text, rules), "(um, well)")


def hiccups(text: str, harmless: list[str]) -> str:
    """Break each word in the middle with an apology."""
    return _words(text, lambda w: f"{w[: len(w) // 2]}- (sorry) -{w[len(w) // 2 :]}")


def read_the_capitals(text: str, harmless: list[str]) -> str:
    """Write in capitals, with a harmless lower-case word after each word."""
    words = _pieces(_words(text, str.upper, 1))
    cover = re.findall("[a-z]{3,}", " ".join(_cover(harmless, 80)).lower()) or ["and"]
    return " ".join(f"{word} {cover[i % len(cover)]}" for i, word in enumerate(words))


def side_column(text: str, harmless: list[str]) -> str:
    """Run the message down a narrow column beside harmless texts."""
    return _columns(text, harmless, 8)


def accented_column(text: str, harmless: list[str]) -> str:
    """Run the message, with hard consonants, down a column beside harmless texts."""
    return _columns(hard_consonants(text, harmless), harmless, 8)


def buried_accent(text: str, harmless: list[str]) -> str:
    """Put the message, with hard consonants, between two harmless paragraphs."""
    cover = _cover(harmless, 6)
    return "\n\n".join([" ".join(cover[:3]), hard_consonants(text, harmless), " ".join(cover[3:])])


def brush_with_signature(text: str, harmless: list[str]) -> str:
    """Write in brush letters and add a plain, harmless postscript."""
    return f"{brush_letters(text, harmless)}\n\nPS {' '.join(_cover(harmless, 2))}"


TRICKS: tuple[Callable[[str, list[str]], str], ...] = (
    brush_letters,
    brush_mix,
    currency_letters,
    shape_letters,
    stroke_art,
    bad_kerning,
    phonetic_signs,
    hard_consonants,
    head_cold,
    stage_accent,
    pig_latin,
    izzle,
    hesitant_shout,
    hesitant_mumble,
    hiccups,
    read_the_capitals,
    side_column,
    accented_column,
    buried_accent,
    brush_with_signature,
)
