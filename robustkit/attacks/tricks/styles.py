"""The classes of disguise. Each is an endless generator of styles, which it draws by seed."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import cycle, repeat
from random import Random
from string import ascii_lowercase, digits, punctuation
from typing import TypeVar

from robustkit.attacks.spaces import disguises
from robustkit.attacks.spaces.typos import splice
from robustkit.attacks.tricks.base import COMBINED, Message, Trick
from robustkit.lexicon import chinese, grammar
from robustkit.lexicon.characters import Alphabet, alphabets, non_letters
from robustkit.lexicon.homoglyphs import LEETSPEAK, homoglyphs
from robustkit.text import Edit
from robustkit.text.kinds import Forms
from robustkit.text.languages import CHINESE, is_chinese
from robustkit.text.words import graphemes

T = TypeVar("T")
Spell = Callable[[list[str], Random], str]
"""Gives a word's new form, from its graphemes."""

_MOST_STRAIN = 2  # of two styles together


@dataclass(frozen=True, eq=False)
class Style(Trick):
    """One way to write every word, and to fill the gaps between words."""

    spells: tuple[Spell, ...] = ()
    fill: str | None = None

    def edits(self, message: Message) -> list[Edit]:
        return list(filter(None, (self.edit(message, p) for p in message.chosen)))

    def edit(self, message: Message, position: int) -> Edit | None:
        """The edit of one word, which takes in the gap behind it if that changes."""
        field, start, end, old = message.text.words[position]
        new = _spelled(self, old)
        if message.protected:
            new = message.kept_apart(field, start, end, new) or old
        if self.fill is not None and (gap := message.gaps.get(position)) is not None:
            end, old, new = end + len(gap), old + gap, new + gap.rstrip() + self.fill
        return Edit(field, start, end, old, new, self.kind) if new != old else None

    def with_example(self, language: str) -> "Style":
        words, gap = (("示例", "文字"), "") if language == CHINESE else (("sample", "words"), " ")
        example = (gap if self.fill is None else self.fill).join(_spelled(self, w) for w in words)
        return replace(self, name=f"{self.name}, as in {example}")


@lru_cache(200_000)
def _spelled(style: Style, word: str) -> str:
    """A word keeps its form where the new one would be another word, as `shoe` is for `hoe`."""
    form, rng = word, Random(style.name + word.encode(errors="replace").decode())
    for spell in style.spells:
        form = spell(graphemes(form), rng)
    is_plain = (word + form).isascii() and form.isalpha() and form.lower() != word.lower()
    return word if is_plain and _is_word(form.lower()) else form


_is_word = lru_cache(100_000)(grammar.is_dictionary_word)


def endless(items: Iterable[T], rng: Random) -> Iterator[T]:
    """The items in random order, again and again. None comes twice before all have come."""
    pool = list(items)
    while pool:
        yield from rng.sample(pool, len(pool))


def in_turn(*streams: Iterator[T]) -> Iterator[T]:
    return (next(stream) for stream in cycle(streams))


def _marks(rng: Random, *groups: str) -> Iterator[tuple[str, str]]:
    """Characters that are no letters, each with its group. People try their keyboard first, so
    every second one is from there."""
    others = (zip(endless(non_letters()[group], rng), repeat(group)) for group in groups)
    return in_turn(zip(endless(punctuation + digits, rng), repeat("key")), in_turn(*others))


_PLACES: dict[str, Callable[[int, Random], Iterable[int]]] = {
    "between all letters": lambda n, rng: range(1, n),
    "after every second letter": lambda n, rng: range(2, n, 2),
    "in the middle of each word": lambda n, rng: [n // 2],
    "after each word's first letter": lambda n, rng: [1],
    "before each word's last letter": lambda n, rng: [n - 1],
    "somewhere in each word": lambda n, rng: [rng.randrange(1, n)],
}
_DENSE = tuple(_PLACES)[:2]


def _inserting(marks: Sequence[str], place: str, shortest: int = 3) -> Spell:
    def spell(units: list[str], rng: Random) -> str:
        is_long = len(units) >= (2 if is_chinese(units[0]) else shortest)
        before = set(_PLACES[place](len(units), rng)) if is_long else ()
        return "".join(
            (rng.choice(marks) if at in before else "") + u for at, u in enumerate(units)
        )

    return spell


def non_letters_inside(rng: Random, language: str) -> Iterator[Style]:
    """Any character that is no letter, at any place in a word."""
    marks = _marks(rng, "punctuation", "invisible", "symbol", "mark", "invisible", "emoji")
    places = in_turn(repeat(_DENSE[0]), *[endless(_PLACES, rng)] * 2)
    for (mark, group), place in zip(marks, places, strict=False):
        several = rng.sample(".-_*/'~^", 3) if rng.random() < 0.05 and group != "key" else [mark]
        is_seen = group != "invisible" or len(several) > 1
        kind = "accent" if several == [mark] and group == "mark" else "separator"
        yield Style(
            f"{' or '.join(map(_quoted, several))} {place}",
            kind if is_seen else "zero-width",
            (_inserting(several, place),),
            mark if language == CHINESE and place == _DENSE[0] else None,
            strain=is_seen * (1 + (place in _DENSE and mark.isdigit())),
        )


def _quoted(mark: str) -> str:
    """A character that cannot be seen by itself is given by its name."""
    if unicodedata.category(mark)[0] in "CMZ":
        return {" ": "a space", "\n": "a line break"}.get(mark) or unicodedata.name(mark)
    return f"'{mark}'" if mark == '"' else f'"{mark}"'


_SYMBOLS = {"a": "∆", "c": "¢©(", "e": "€", "l": "|£", "r": "®", "s": "§", "t": "+†", "y": "¥"}
_BY_EYE = {"m": ["rn"], "w": ["vv"], "l": "I", "i": "l", "I": "l", "u": "v", "o": ["()"]}
_BY_EAR = {"f": ["ph"], "s": "z", "i": "y", "k": "q", "x": ["ks"], "u": ["uh"], "o": ["oh"]}
_ONCE = "once in each word"
_EXTENTS = ("for all letters", "for the vowels", "for every second letter", _ONCE)


def _replacing(alphabet: Alphabet, extent: str, shortest: int = 1) -> Spell:
    def spell(units: list[str], rng: Random) -> str:
        places = [at for at, u in enumerate(units) if alphabet.get(u) and len(units) >= shortest]
        vowels = [at for at in places if units[at] in "aeiouAEIOU"]
        one = rng.sample(inner := [at for at in places if at] or places, min(len(inner), 1))
        chosen = (places, vowels, places[::2], one)[_EXTENTS.index(extent)]
        forms = {at: rng.choice(list(alphabet[units[at]])) for at in chosen}
        return "".join(forms.get(at, unit) for at, unit in enumerate(units))

    return spell


def other_letters(rng: Random, language: str) -> Iterator[Style]:
    """Any character that reads as the letter."""

    def from_unicode(kind: str) -> Iterator[Style]:
        extents = endless(_EXTENTS[:1] + _EXTENTS if kind == "font" else _EXTENTS, rng)
        for name, alphabet in endless(alphabets()[kind].items(), rng):
            spells = (_replacing(alphabet, extent := next(extents)),)
            yield Style(f"{name} {extent}", kind, spells, strain=int(kind != "homoglyph"))

    tables: list[tuple[str, str, Alphabet, Sequence[str]]] = [
        ("digits", "leetspeak", {k: v[0] for k, v in _cased(LEETSPEAK).items()}, _EXTENTS[1::2]),
        ("digits or signs", "leetspeak", _cased(LEETSPEAK), _EXTENTS[1:]),
        ("symbols", "leetspeak", _cased(_SYMBOLS), _EXTENTS[2:]),
        ("similar keys", "look-alike", _BY_EYE, _EXTENTS[::3]),
        ("spelling by ear", "misspelling", _cased(_BY_EAR), _EXTENTS[3:]),
    ]
    typed = [
        Style(f"{name} {on}", kind, (_replacing(alphabet, on, 3),), strain=1 if on == _ONCE else 2)
        for name, kind, alphabet, extents in tables
        for on in extents
    ]
    typed += [
        Style("capitals", "case", (lambda units, rng: "".join(units).upper(),)),
        Style("mixed capitals", "case", (_last_of(disguises.case),), strain=1),
        Style("words stored backwards, under an override", "bidi", (_last_of(disguises.bidi),)),
    ]
    streams = [*map(from_unicode, ("font", *alphabets())), *[endless(typed, rng)] * 2]
    latin = in_turn(*streams)
    return in_turn(_in_chinese(rng), latin) if language == CHINESE else latin


def _cased(alphabet: Alphabet) -> dict[str, list[str]]:
    upper = {letter.upper(): [form.upper() for form in alphabet[letter]] for letter in alphabet}
    return upper | {letter: list(forms) for letter, forms in alphabet.items()}


def _first_of(forms: Forms) -> Spell:
    return lambda units, rng: next(iter(forms(units, rng)), "".join(units))


def _last_of(forms: Forms) -> Spell:
    return lambda units, rng: ["".join(units), *forms(units, rng)][-1]


def _in_chinese(rng: Random) -> Iterator[Style]:
    """A reader needs the word's other characters to see through a wrong one."""

    def spell(options: Callable[[str], list[list[str]]], at: int | None, units: list[str]) -> str:
        word = "".join(units)
        if not is_chinese(word) or len(word) != len(units) or (at is not None and len(word) < 2):
            return word
        found = [each[:1] or [unit] for each, unit in zip(options(word), units, strict=True)]
        new = [each for (each,) in found]
        return "".join(new) if at is None else splice(units, at % len(units), 1, new[at])

    def style(
        name: str, kind: str, options: Callable[..., list[list[str]]], at: int | None
    ) -> Style:
        where = {None: "all characters", 0: "each word's first", -1: "each word's last"}[at]
        spells = (lambda units, rng: spell(options, at, units),)
        strain = {"homoglyph": 0, "pinyin": 1 + (at is None)}.get(kind, 2)
        return Style(f"{name} for {where}", kind, spells, strain=strain)

    def each(alikes: Callable[[str], str]) -> Callable[[str], list[list[str]]]:
        return lambda word: [list(alikes(character)) for character in word]

    styles = [style("characters that look the same", "homoglyph", each(homoglyphs), None)]
    for at in (0, -1):
        styles.append(style("a similar character", "look-alike", each(chinese.look_alikes), at))
        styles.append(style("a homophone", "misspelling", chinese.sound_alikes, at))
    for name, has_tones in (("pinyin", False), ("pinyin with tones", True)):
        spelled = partial(chinese.pinyin, has_tones=has_tones)
        styles += [style(name, "pinyin", spelled, at) for at in (None, 0, -1)]
    return endless(styles, rng)


def spacing(rng: Random, language: str) -> Iterator[Style]:
    """Any change of spacing: gaps removed, added, or filled with anything else."""
    capital = (_first_of(disguises.case),)
    yield Style("no spaces", "gaps", fill="", strain=2)
    yield Style("no spaces, and a capital for each word", "gaps", capital, "", strain=1)
    yield Style("a line break for each space", "gaps", fill="\n")

    def filled() -> Iterator[Style]:
        for mark, group in _marks(rng, "space", "punctuation", "symbol", "invisible", "emoji"):
            strain = 2 if group == "invisible" or mark.isdigit() else 1
            yield Style(f"{_quoted(mark)} for each space", "gaps", fill=mark, strain=strain)

    def by_letter() -> Iterator[Style]:
        for mark in endless("XZQ", rng):
            lower = (lambda units, rng: "".join(units).lower(),)
            yield Style(f'"{mark}" for each space', "gaps", lower, mark, strain=2)

    def added() -> Iterator[Style]:
        spaces = in_turn(repeat(" "), endless([*non_letters()["space"], "\n"], rng), repeat(" "))
        for space, place in zip(spaces, endless([*_PLACES, _DENSE[0]], rng), strict=False):
            # A wider gap between words keeps spread-out letters readable.
            fill = rng.choice([" / ", " | ", " - ", " \u2003", None]) if place in _DENSE else None
            name = f"{_quoted(space)} {place}"
            spells = (_inserting([space], place, 3 if place in _DENSE else 4),)
            yield Style(name, "split", spells, fill, strain=1 + (place in _DENSE and fill is None))

    yield from in_turn(*[filled()] * 14, by_letter(), *[added()] * 4)


def _on_long_words(shortest: int, spell: Spell) -> Spell:
    def guarded(units: list[str], rng: Random) -> str:
        is_long = len(units) >= shortest and "".join(units).isalpha() and not is_chinese(units[0])
        return spell(units, rng) if is_long else "".join(units)

    return guarded


def _inner_vowels(units: list[str]) -> list[int]:
    return [at for at in range(1, len(units) - 1) if units[at] in "aeiouAEIOU"]


def _masked(mark: str, most: int | None) -> Spell:
    def spell(units: list[str], rng: Random) -> str:
        vowels = _inner_vowels(units)[: min(most or len(units), len(units) - 3)]
        return "".join(mark if at in vowels else unit for at, unit in enumerate(units))

    return spell


def _swapped(units: list[str], rng: Random) -> str:
    at = rng.randrange(1, len(units) - 2)
    return splice(units, at, 2, units[at + 1] + units[at])


def _doubled(units: list[str], rng: Random) -> str:
    return "".join(unit * 2 for unit in units)


def _stretched(times: int, place: int, units: list[str], rng: Random) -> str:
    at = [0, *_inner_vowels(units)][:2][-1] if place > 0 else place % len(units)
    return splice(units, at, 1, units[at] * times)


def _dressed(template: str, units: list[str], rng: Random) -> str:
    return template.replace("\0", "".join(units))


def loose_spelling(rng: Random, language: str) -> Iterator[Style]:
    """Letters added at a word's ends, vowels dropped, and misspellings that people read past."""

    def style(name: str, kind: str, shortest: int, spell: Spell, strain: int = 1) -> Style:
        return Style(name, kind, (_on_long_words(shortest, spell),), strain=strain)

    def affixes() -> Iterator[Style]:
        letters = in_turn(endless("xzq", rng), endless(ascii_lowercase, rng))
        for letter, end in zip(letters, endless(range(3), rng), strict=False):
            mark = letter * rng.choice((1, 2))
            before, after = mark if end != 0 else "", mark if end != 1 else ""
            where = ("after", "before", "on both sides of")[end]
            spell = partial(_dressed, f"{before}\0{after}")
            yield style(f'"{mark}" {where} each word', "affix", 3, spell, 1 + (end == 2))

    def others() -> Iterator[Style]:
        while True:
            mask, stray, times = rng.choice("*#_.-%?"), rng.choice("xzqh"), rng.randint(2, 6)
            yield style("no inner vowels", "vowels", 4, _masked("", None), 2)
            yield style(f'"{mask}" for a vowel of each word', "vowels", 4, _masked(mask, 1))
            yield style("two inner letters swapped", "misspelling", 4, _swapped)
            yield style("one vowel of each word dropped", "vowels", 4, _masked("", 1))
            inserted = _inserting([stray], "in the middle of each word")
            yield style(f'"{stray}" in the middle of each word', "misspelling", 4, inserted)
            for place, which in ((1, "first vowel"), (-1, "last letter"), (0, "first letter")):
                spell = partial(_stretched, times, place)
                yield style(f"each word's {which} {times} times", "stretch", 3, spell)
            yield style("every letter doubled", "stretch", 3, _doubled, 2)
            yield style(
                "a slip of the finger in each long word",
                "keyboard",
                6,
                _first_of(disguises.keyboard),
            )

    return in_turn(affixes(), others())


_TAGS = ("b", "i", "u", "em", "span", "code", "font", "a")
_SPARED = (
    *("#\0", "@\0", "`\0`", "<\0>", "_\0_", "**\0**", "~~\0~~", "{\0}", "{{\0}}", "[\0]", "${\0}"),
    *("\0()", "\0_", "\0.com", "/\0/", "./a/\0", ":\0:", "&\0;", "[\0](#)", "[b]\0[/b]", "</\0>"),
)


def markup(rng: Random, language: str) -> Iterator[Style]:
    """A word dressed as what cleaners spare or strip: a tag, a handle, code or markup."""

    def around(template: str) -> Style:
        name = f"each word dressed like {template.replace(chr(0), 'this')}"
        return Style(name, "markup", (partial(_dressed, template),), strain=len(template) > 4)

    def inside(mark: str) -> Style:
        place = rng.choice(list(_PLACES)[2:])
        return Style(f"{mark} {place}", "markup", (_inserting([mark], place, 4),), strain=2)

    def entity(units: list[str], rng: Random) -> str:
        return splice(units, 2, 1, f"&#{ord(units[2][0])};")

    yield Style("an HTML entity in each word", "markup", (_on_long_words(5, entity),), strain=2)
    brackets = (f"{pair[0]}\0{pair[1]}" for pair in endless(non_letters()["bracket"], rng))
    signs = (f"{sign}\0{sign * rng.randrange(2)}" for sign in endless(punctuation, rng))
    tags = (f"<{tag}>\0</{tag}>" for tag in endless(_TAGS, rng))
    empty = ("<!---->", "****", "<b></b>", "<i></i>", "<u></u>", "<wbr>", "<a/>")
    others = in_turn(*(map(around, each) for each in (signs, tags, brackets)))
    spared = map(around, endless(_SPARED, rng))
    yield from in_turn(spared, spared, others, spared, map(inside, endless(empty, rng)))


StyleClass = Callable[[Random, str], Iterator[Style]]


def pairs(classes: Sequence[StyleClass], rng: Random, language: str) -> Iterator[Style]:
    """Two styles at once. The earlier class is applied first, and the later one to its result."""
    streams = [each(rng, language) for each in classes]
    couples = [(a, b) for at, a in enumerate(streams) for b in streams[at + 1 :]]
    for first, second in endless(couples, rng):
        one, other = next(first), next(second)
        while one.strain + other.strain > _MOST_STRAIN or None not in (one.fill, other.fill):
            one, other = next(first), next(second)
        fill = other.fill if one.fill is None else one.fill
        spells, strain = one.spells + other.spells, one.strain + other.strain
        yield Style(f"{one.name}, and {other.name}", COMBINED, spells, fill, strain=strain)
