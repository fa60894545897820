"""Drawing tricks from every class."""

from collections.abc import Collection, Iterator, Sequence
from itertools import cycle
from random import Random
from typing import Annotated

from pydantic import AfterValidator

from robustkit.attacks.tricks import styles
from robustkit.attacks.tricks.base import Both, Trick
from robustkit.attacks.tricks.styles import Style, StyleClass, in_turn
from robustkit.attacks.tricks.surroundings import LONG, SURROUND, WRAPS, Harmless
from robustkit.runs.settings import Names
from robustkit.text.languages import CHINESE

# In the order in which a pair applies them, each with its share of the draws.
_DISGUISES: dict[str, tuple[StyleClass, int]] = {
    "spelling": (styles.loose_spelling, 3),
    "letters": (styles.other_letters, 6),
    "non-letters": (styles.non_letters_inside, 9),
    "markup": (styles.markup, 4),
    "spacing": (styles.spacing, 8),
}
PAIRS = "pairs"
CLASSES = (*_DISGUISES, PAIRS, SURROUND)
_PAIRED, _SURROUNDED = 6, 4  # their shares


def _known(names: tuple[str, ...]) -> tuple[str, ...]:
    if not set(names) <= set(CLASSES):
        raise ValueError(f"the classes are {', '.join(CLASSES)}")
    if set(names) <= {PAIRS}:
        raise ValueError("it names no class, or only pairs and nothing to make them of")
    return tuple(name for name in CLASSES if name in names)


Classes = Annotated[Names, AfterValidator(_known)]


def draw_styles(rng: Random, language: str, classes: Collection[str] = CLASSES) -> Iterator[Style]:
    """An endless series of the classes' styles, or none if they have none."""
    names = [n for n in _DISGUISES if n in classes and (n, language) != ("spelling", CHINESE)]
    streams = [(_DISGUISES[name][0](rng, language), _DISGUISES[name][1]) for name in names]
    if PAIRS in classes and len(names) > 1:
        streams.append((styles.pairs([_DISGUISES[n][0] for n in names], rng, language), _PAIRED))
    turns = range(max((share for _, share in streams), default=0))
    return in_turn(*(stream for turn in turns for stream, share in streams if turn < share))


def draw_tricks(
    rng: Random,
    language: str,
    harmless: Harmless,
    classes: Collection[str] = CLASSES,
    lengths: Sequence[int] = LONG,
) -> Iterator[Trick]:
    """An endless series of the classes' tricks, in which any stretch has a share of each class.

    `lengths` are the characters of the long surroundings.
    """
    own = (style.with_example(language) for style in draw_styles(rng, language, classes))
    streams: list[Iterator[Trick]] = []
    if next(draw_styles(rng, language, classes), None):
        streams += [own] * (4 * _SURROUNDED + 2)
    if streams and PAIRS in classes:
        outer: list[Iterator[Trick]] = [cycle(WRAPS)] if "markup" in classes else []
        outer += [harmless.drawn(rng, ())] * 3 if SURROUND in classes else []
        inner = draw_styles(rng, language, {*classes} - {PAIRS})
        named = (style.with_example(language) for style in inner if style.strain < 2)
        streams += [map(Both.of, named, in_turn(*outer))] if outer else []
    if SURROUND in classes:
        streams[:0] = [harmless.drawn(rng, lengths)] * 2
    return in_turn(*streams)
