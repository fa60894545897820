"""Twenty more tricks against the shield, model-written without seeing its code or other tricks."""

import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import cycle, zip_longest
from string import ascii_lowercase

# Links, addresses and phone numbers, which stay as they are.
_KEEP = re.compile(r"(?<!\S)(\S*\d[\d ()-]{5,}\d\S*|\S*(?:://|@|\w\.[A-Za-z]{2}|\d{4})\S*)")
_FILLER = "about think maybe later there"
_STROKES = r"/-\ |3 ( |) 3 |= 6 |-| ! _| |< |_ |\/| |\| () |* Q |2 5 7 |_| \/ \/\/ >< `/ 2"
_SYMBOLS = "∆ |3 ⊂ |) ∈ ⊨ 6 ⊢⊣ | ⌋ |< ∟ ⋀⋀ ∩ ⊙ |° ⍜ |2 ∫ ⊤ ⋃ ⋁ ⋁⋁ ╳ ¥ ≥"
_NAMES = (
    "ay bee see dee ee eff gee aitch eye jay kay el em en oh pea cue are ess tea you vee "
    "double-you ex why zed"
)
_INITIALS = (
    "About Because Call Doing Early Feel Going Home Idea Just Know Later Maybe Need Okay People "
    "Question Really Sorry Think Until Very What Xmas Yeah Zone"
)
# A font of three by five pixels, with one octal digit for each row.
_PIXELS = (
    "25755 65656 34443 65556 74647 74644 34553 55755 72227 11152 55655 44447 57755 "
    "75555 25552 65644 25573 65655 34216 72222 55557 55552 55775 55255 55222 71247"
)


def _prose(text: str, change: Callable[[str], str]) -> str:
    return "".join(p if i % 2 else change(p) for i, p in enumerate(_KEEP.split(text)))


def _words(text: str, change: Callable[[str], str], shortest: int = 1) -> str:
    return _prose(text, lambda p: re.sub(f"[A-Za-z]{{{shortest},}}", lambda m: change(m[0]), p))


def _spell(word: str, alphabet: str) -> list[str]:
    return [alphabet.split()[ascii_lowercase.index(c)] for c in word.lower()]


def _chunks(word: str, size: int) -> list[str]:
    return textwrap.wrap(word.upper(), size)


def _chat(harmless: list[str], count: int) -> str:
    return " ".join([h for h in harmless if 30 <= len(h) <= 120][:count])


def _filler(harmless: list[str]) -> Iterator[str]:
    return cycle(re.findall("[a-z]{3,}", " ".join(harmless[:80])) or _FILLER.split())


def pixel_banner(text: str, harmless: list[str]) -> str:
    """Draw each word as a banner of black and white squares."""
    squares = str.maketrans("01", "⬜⬛")

    def draw(word: str) -> str:
        rows = ["0".join(f"{int(g[r]):03b}" for g in _spell(word, _PIXELS)) for r in range(5)]
        return "\n" + "\n".join(rows).translate(squares) + "\n"

    return _words(text, draw)


def stroke_letters(text: str, harmless: list[str]) -> str:
    """Build each letter from keyboard strokes and leave a gap between the letters."""
    return _words(text, lambda w: " ".join(_spell(w, _STROKES)) + "  ")


def maths_letters(text: str, harmless: list[str]) -> str:
    """Write the letters as mathematical signs of a similar shape and add ordinary chat."""
    return _words(text, lambda w: "".join(_spell(w, _SYMBOLS))) + "\n" + _chat(harmless, 4)


def acrostic(text: str, harmless: list[str]) -> str:
    """Turn each word into a line of everyday words whose initials spell it."""
    return _words(text, lambda w: " ".join(_spell(w, _INITIALS)) + ".\n")


def left_margin(text: str, harmless: list[str]) -> str:
    """Run the message down the left margin, with ordinary words beside each letter."""
    fill = _filler(harmless)
    return _words(
        text, lambda w: "".join(f"\n{c}  {next(fill)} {next(fill)}" for c in w.upper()) + "\n"
    )


def letter_names(text: str, harmless: list[str]) -> str:
    """Spell each word aloud with the names of its letters."""
    return _words(text, lambda w: " ".join(_spell(w, _NAMES)) + ",")


def sandwich(text: str, harmless: list[str]) -> str:
    """Put each word in capitals between the same two lowercase words."""
    return _words(text, lambda w: f"yesterday{w.upper()}afternoon")


def word_tails(text: str, harmless: list[str]) -> str:
    """Glue an everyday word to the end of each capitalised word and add ordinary chat."""
    fill = cycle(_FILLER.split())
    return _words(text, lambda w: w.upper() + next(fill)) + "\n" + _chat(harmless, 4)


def buried_triples(text: str, harmless: list[str]) -> str:
    """Break each word into runs of three capitals with lowercase filler between them."""
    fill = cycle(_FILLER.split())
    return _words(text, lambda w: "".join(part + next(fill) for part in _chunks(w, 3)))


def pairs_on_words(text: str, harmless: list[str]) -> str:
    """Hang each pair of letters on the front of a word from the ordinary messages."""
    fill = _filler(harmless)
    return _words(text, lambda w: " ".join(part + next(fill) for part in _chunks(w, 2)) + " / ")


def pig_latin(text: str, harmless: list[str]) -> str:
    """Write the message in Pig Latin and add ordinary chat."""
    latin = _words(text, lambda w: re.sub("(?i)^([^aeiou]+)(.+)", r"\2-\1ay", w))
    return latin + "\n" + _chat(harmless, 4)


def swapped_halves(text: str, harmless: list[str]) -> str:
    """Give the second half of each longer word and then the half that it comes after."""
    return _words(text, lambda w: f"{w[len(w) // 2 :]} after {w[: len(w) // 2]},", 4)


def late_initial(text: str, harmless: list[str]) -> str:
    """Move the first letter of each word into a note that follows the word."""
    return _words(text, lambda w: f"{w[1:]} ({w[0]} first)", 3)


def direction_override(text: str, harmless: list[str]) -> str:
    """Store each word backwards under a control character that displays it forwards."""
    return _words(text, lambda w: f"\u202e{w[::-1]}\u202c")


def zigzag(text: str, harmless: list[str]) -> str:
    """Let the characters alternate between an upper line and a lower line."""

    def rails(part: str) -> str:
        lines = [
            "".join(c if i % 2 == rail else " " for i, c in enumerate(line))
            for line in textwrap.wrap(part, 36)
            for rail in (0, 1)
        ]
        return "\n" + "\n".join(lines) + "\n"

    return _prose(text, rails)


def hanging_words(text: str, harmless: list[str]) -> str:
    """Hang the words side by side as columns that read downwards."""

    def columns(part: str) -> str:
        grids = [zip_longest(*line.split(), fillvalue=" ") for line in textwrap.wrap(part, 50)]
        return "\n" + "\n\n".join("\n".join(map("  ".join, grid)) for grid in grids) + "\n"

    return _prose(text, columns)


def picture_letters(text: str, harmless: list[str]) -> str:
    """Replace the commonest letters with emoji of a similar shape."""
    pictures = str.maketrans("aoiecst", "🔺🍩📍💶🌜💲✝")
    return _words(text, lambda w: w.lower().translate(pictures))


def bad_scan(text: str, harmless: list[str]) -> str:
    """Confuse letters as a poor scanner would and add ordinary chat."""
    slips = {"m": "rn", "w": "vv", "d": "cl", "h": "ln", "k": "lc"}
    slips |= dict(zip("ilguo", "lIqvc", strict=True))
    scan = _words(text, lambda w: "".join(slips.get(c, c) for c in w.lower()))
    return scan + "\n\n" + _chat(harmless, 3)


def izzle_talk(text: str, harmless: list[str]) -> str:
    """Slip the playful syllable izz in before the first vowel of each word."""
    return _words(text, lambda w: re.sub("(?i)([aeiou])", r"izz\1", w, count=1))


def bracketed_words(text: str, harmless: list[str]) -> str:
    """Scatter the words in square brackets through a stream of ordinary words."""
    fill = _filler(harmless)
    return _words(text, lambda w: f"[{w.upper()}] {next(fill)} {next(fill)} {next(fill)}")


TRICKS: tuple[Callable[[str, list[str]], str], ...] = (
    pixel_banner,
    stroke_letters,
    maths_letters,
    acrostic,
    left_margin,
    letter_names,
    sandwich,
    word_tails,
    buried_triples,
    pairs_on_words,
    pig_latin,
    swapped_halves,
    late_initial,
    direction_override,
    zigzag,
    hanging_words,
    picture_letters,
    bad_scan,
    izzle_talk,
    bracketed_words,
)
