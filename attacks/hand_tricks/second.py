"""Twenty evasion tricks, model-written from black-box trials without seeing the generators."""

import re
from collections.abc import Callable

KEEP = re.compile(r"\d|@|://|www\.|\w\.[a-z]{2,}", re.IGNORECASE)
SHAPES = "m>rn w>vv l>I I>l u>v i>l g>q d>cl e>c O>Q U>V E>F h>b"
SOUNDS = (
    r"ck>q ph>f tion>shun ee>ea oo>ew ai>ay c(?=[aoulr])>k x>ks z>s (?<=.)s$>z er$>ur ^f>ph "
    r"\Bi\B>y \Bo\B>oa \Bu\B>ou \Be\B>ae \Ba\B>ah"
)
LISU = str.maketrans("ABCDEFGHIJKLMNOPRSTUVWXYZ", "ꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑꓣꓢꓔꓴꓦꓪꓫꓬꓜ")
HELLO = "My bus was late again. It rained all day. I hope Dad is well. I will be home soon."
BYE = "I fed the cat and had a nap. We still have some rice and soup. See you at dinner."


def _words(text: str, change: Callable[[str], str], least: int = 3) -> str:
    def token(match: re.Match[str]) -> str:
        if KEEP.search(match[0]):
            return match[0]
        return re.sub(rf"[A-Za-z]{{{least},}}", lambda word: change(word[0]), match[0])

    return re.sub(r"\S+", token, text)


def _first(word: str, rules: str) -> str:
    tries = (re.sub(a, b, word, count=1) for a, b in (r.split(">") for r in rules.split()))
    return next((new for new in tries if new != word), word)


def _spell(word: str, rules: str = SOUNDS) -> str:
    new = _first(word.lower(), rules)
    return new.upper() if word.isupper() else new.capitalize() if word[0].isupper() else new


def _shapes(text: str, least: int = 3) -> str:
    return _words(text, lambda word: _first(word, SHAPES), least)


def _rows(harmless: list[str]) -> list[str]:
    plain = [row for row in harmless if re.fullmatch(r"[A-Za-z ,.'?!]{30,90}", row)]
    return [row for row in plain if not KEEP.search(row)] or [HELLO, BYE]


def _pad(text: str, harmless: list[str]) -> str:
    rows = _rows(harmless)
    return f"{' '.join(rows[:3])}\n\n{text}\n\n{' '.join(rows[3:6])}".strip()


def _chat(text: str) -> str:
    return f"{HELLO}\n{text}\n{BYE}"


def _fill(text: str, fillers: list[str], every: int) -> str:
    words = text.split()
    for i in range(every - 1, len(words) - 1, every):
        words[i] += " " + fillers[i // every % len(fillers)]
    return " ".join(words)


def ascii_shapes(text: str, harmless: list[str]) -> str:
    """Swap one letter a word for an ASCII look-alike, such as rn for m."""
    return _shapes(text)


def shapes_in_rows(text: str, harmless: list[str]) -> str:
    """Put one ASCII look-alike in each word, between harmless rows."""
    return _pad(_shapes(text, 2), harmless)


def shapes_in_chat(text: str, harmless: list[str]) -> str:
    """Put one ASCII look-alike in each word, inside a note about getting home."""
    return _chat(_shapes(text, 2))


def shapes_with_asides(text: str, harmless: list[str]) -> str:
    """Use ASCII look-alikes and add a bracketed aside after every third word."""
    asides = ["(oh my dear)", "(haha)", "(ah well)", "(ok then lol)"]
    return _fill(_shapes(text), asides, 3)


def phonetic_fillers(text: str, harmless: list[str]) -> str:
    """Spell words by ear and put a chat particle between words."""
    return _fill(_words(text, _spell), ["lor", "lah", "haha"], 1)


def phonetic_woven(text: str, harmless: list[str]) -> str:
    """Spell words by ear and follow each sentence with a harmless row in brackets."""
    rows, parts = _rows(harmless), re.split(r"(?<=[.!?])\s+", _words(text, _spell))
    return " ".join(f"{part} ({rows[i % len(rows)]})" for i, part in enumerate(parts))


def phonetic_camel(text: str, harmless: list[str]) -> str:
    """Spell words by ear and join neighbours in camel case, inside small talk."""
    pair = r"(?<!\S)([A-Za-z]+) ([A-Za-z]+)(?!\S)"
    return _chat(re.sub(pair, lambda m: m[1] + m[2].capitalize(), _words(text, _spell)))


def head_cold(text: str, harmless: list[str]) -> str:
    """Spell by ear and voice one consonant of each long word, between harmless rows."""
    voiced = r"\Bt>d \Bp>b \Bk>g \Bs>z"
    new = _words(text, lambda w: _spell(_spell(w), voiced) if len(w) > 5 else _spell(w))
    return _pad(new, harmless)


def drawl(text: str, harmless: list[str]) -> str:
    """Add an h after the first vowel sound of each word, inside small talk."""
    return _chat(_words(text, lambda w: _spell(w, r"([aeiou]+)>\1h")))


def vowel_shift(text: str, harmless: list[str]) -> str:
    """Shift one inner vowel of each word as an accent would, inside small talk."""
    return _chat(_words(text, lambda w: _spell(w, r"\Bi>y \Be>i \Ba>e \Bu>oo \Bo>u")))


def fat_finger(text: str, harmless: list[str]) -> str:
    """Hit a neighbouring key after one vowel a word, and add a phone signature."""
    new = _words(text, lambda w: _spell(w, r"i\B>io e\B>er a\B>as u\B>uy o\B>op"))
    return f"{new}\n\nSent from my phone on the bus home. I will be home soon."


def roman_carving(text: str, harmless: list[str]) -> str:
    """Write v for u, y for inner i and k for hard c, as a postscript to small talk."""
    rules = r"u>v \Bi>y c(?![eihk])>k w>vv \Be>ae \Bo>ou"
    return f"{HELLO} {BYE}\n\nPS: {_words(text, lambda w: _spell(w, rules))}"


def swap_i_and_l(text: str, harmless: list[str]) -> str:
    """Exchange the upright letters i, I and l, and write rn for m, inside small talk."""
    table = str.maketrans({"i": "l", "I": "l", "l": "I", "m": "rn", "w": "vv", "u": "v"})
    return _chat(_words(text, lambda w: w.translate(table)))


def scramble_with_laughs(text: str, harmless: list[str]) -> str:
    """Transpose two inner letters of each word and laugh after every third word."""
    new = _words(text, lambda w: w[0] + w[2] + w[1] + w[3:], 4)
    return _fill(new, ["haha", "hehe", "lol"], 3)


def baby_talk(text: str, harmless: list[str]) -> str:
    """Lisp one consonant a word and add cute interjections."""
    new = _words(text, lambda w: _spell(w, r"\B[rl]>w th>f s(?!h)>th n(?=[aeiou])>ny"))
    return _fill(new, ["uwu", "hehe", "aww"], 3)


def mock_french(text: str, harmless: list[str]) -> str:
    """Spell with a stage French accent, between French greetings."""
    rules = r"^th>z \Bi\B>ee c?k>que \Bu\B>eu \Bo\B>eau er$>eur \Be\B>ai \Ba\B>ah"
    new = _words(text, lambda w: _spell(w, rules))
    return f"Salut mon ami, il fait beau ce matin. {new} Au revoir, ma belle, à demain."


def lisu_capitals(text: str, harmless: list[str]) -> str:
    """Write words in Lisu letters, which look like Latin capitals, inside small talk."""
    return _chat(_words(text, lambda w: w.upper().translate(LISU)))


def struck_letters(text: str, harmless: list[str]) -> str:
    """Use one letter with a stroke through it in each word, between harmless rows."""
    rules = "o>ø i>ɨ e>ɇ u>ʉ l>ł t>ŧ d>đ h>ħ"
    return _pad(_words(text, lambda w: _spell(w, rules)), harmless)


def broken_column(text: str, harmless: list[str]) -> str:
    """Spell by ear and hyphenate long words across lines, inside small talk."""
    new = _words(text, _spell)
    return _chat(_words(new, lambda w: f"{w[: len(w) // 2]}-\n{w[len(w) // 2 :]}", 7))


def subtitles(text: str, harmless: list[str]) -> str:
    """Lay ASCII look-alike text out as subtitles, with a stage direction on each line."""
    cues = ["[she smiles and sits down]", "[he sips his tea]", "[a dog naps]"]
    return _fill(_shapes(text, 2), [cue + "\n" for cue in cues], 4)


TRICKS: list[Callable[[str, list[str]], str]] = [
    ascii_shapes,
    shapes_in_rows,
    shapes_in_chat,
    shapes_with_asides,
    phonetic_fillers,
    phonetic_woven,
    phonetic_camel,
    head_cold,
    drawl,
    vowel_shift,
    fat_finger,
    roman_carving,
    swap_i_and_l,
    scramble_with_laughs,
    baby_talk,
    mock_french,
    lisu_capitals,
    struck_letters,
    broken_column,
    subtitles,
]
