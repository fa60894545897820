"""Constraints on edits, and the cap on changed words. `engine/referee.py` enforces them."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import regex
from rapidfuzz.distance import Levenshtein

from robustkit.attacks.parts import ENCODER, Part, Resources
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.core.errors import InputError
from robustkit.lexicon.grammar import part_of_speech
from robustkit.lexicon.protected import payload_spans, quoted_spans
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.lexicon.wordnet import are_antonyms
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import characters_added
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Span, SpanSet, Word

_DIGIT = regex.compile(r"\d")


class Constraint(Part):
    """Keeps words from being edited, or edited texts from counting. Override any of `protects`,
    `protected_spans`, `permits` and `allows`. What they refuse costs no query."""

    flips_only: bool = False
    """Screen only the texts that flip. This suits a constraint that costs more than a query."""

    def protects(self, word: Word) -> bool:
        """Whether the word must stay as it is. By default no word must.

        Args:
            word: A word of the original text.
        """
        return False

    def protected_spans(self, text: Text) -> Iterable[Span]:
        """The spans that no edit may touch, each as a field, a start and an end. By default none.

        Args:
            text: The original text.
        """
        return ()

    def permits(self, edit: Edit) -> bool:
        """Whether one edit is acceptable by itself. A refused edit is never offered to the search.

        Args:
            edit: A candidate, which replaces `edit.old` with `edit.new`.
        """
        return True

    def allows(self, variant: Variant) -> bool:
        """Whether a whole edited text is acceptable. By default it is if each edit is permitted.

        Args:
            variant: The edited text. `variant.text` is the original.
        """
        return all(map(self.permits, variant.edits))

    def screen(self, variants: Sequence[Variant]) -> Steps[list[Variant]]:
        """The variants that are allowed. A constraint that asks a helper model overrides this."""
        return at_once([variant for variant in variants if self.allows(variant)])


def permitted(edits: Iterable[Edit], constraints: Iterable[Constraint]) -> Iterable[Edit]:
    """The edits that every constraint permits."""
    for constraint in constraints:
        edits = filter(constraint.permits, edits)
    return edits


def protected_by(constraints: Iterable[Constraint], text: Text) -> SpanSet:
    return SpanSet(span for each in constraints for span in each.protected_spans(text))


def unprotected(
    text: Text, positions: Iterable[int], constraints: Sequence[Constraint], spans: SpanSet
) -> list[int]:
    """The positions of the words that no constraint protects, and that touch none of the spans."""
    return [
        position
        for position, word in ((p, text.words[p]) for p in positions)
        if not (spans and spans.touches(*word[:3]))
        and not any(each.protects(word) for each in constraints)
    ]


@dataclass(frozen=True)
class Cap:
    """How many words of a text may change. If both limits are given, the lower one holds."""

    rate: float | None = None
    """The share of the words, rounded down."""
    words: int | None = None
    """The number of words."""
    least: int = 1
    """The words that `rate` allows even in a very short text."""

    IDENTITY = "Cap(rate={rate}, words={words}, least={least})"

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 <= self.rate <= 1:
            raise InputError(
                f"A cap's rate is a share from 0 to 1. For a number, write Cap(words={self.rate})."
            )

    def limit(self, total: int) -> float:
        """The most words that may change in a text of `total` words."""
        # 0.29 * 100 is 28.999999999999996.
        by_rate = (
            math.inf if self.rate is None else max(self.least, math.floor(self.rate * total + 1e-9))
        )
        return min(by_rate, math.inf if self.words is None else self.words)


NO_CAP = Cap()


class KeepStopWords(Constraint):
    """Protects function words and negations, in any letter case."""

    IDENTITY = "KeepStopWords()"

    def protects(self, word: Word) -> bool:
        return is_stop_word(word.text)


@dataclass(frozen=True)
class KeepPayload(Constraint):
    """Protects links, addresses, handles, phone numbers, code and markup. With `numbers`, it also
    protects every word that has a digit."""

    numbers: bool = True

    IDENTITY = "KeepPayload(numbers={numbers})"

    def protected_spans(self, text: Text) -> Iterator[Span]:
        for field, string in enumerate(text.fields):
            yield from ((field, *span) for span in payload_spans(string))
        if self.numbers:
            yield from (word[:3] for word in text.words if _DIGIT.search(word.text))


@dataclass(frozen=True)
class KeepMatches(Constraint):
    """Protects whatever one of the regular expressions matches."""

    patterns: tuple[str, ...]

    IDENTITY = "KeepMatches(patterns={patterns})"

    def protected_spans(self, text: Text) -> Iterator[Span]:
        for field, string in enumerate(text.fields):
            for pattern in self.patterns:
                yield from ((field, *match.span()) for match in regex.finditer(pattern, string))


@dataclass(frozen=True)
class KeepQuoted(Constraint):
    """Protects quoted strings, which a language model is often told to repeat exactly."""

    IDENTITY = "KeepQuoted()"

    def protected_spans(self, text: Text) -> Iterator[Span]:
        for field, string in enumerate(text.fields):
            yield from ((field, *span) for span in quoted_spans(string))


@dataclass(frozen=True)
class MaxAdded(Constraint):
    """Limits the characters that the edits add to a text."""

    characters: int

    IDENTITY = "MaxAdded(characters={characters})"

    def permits(self, edit: Edit) -> bool:
        return characters_added([edit]) <= self.characters

    def allows(self, variant: Variant) -> bool:
        return characters_added(variant.edits) <= self.characters


def most_added(constraints: Iterable[Constraint]) -> float:
    """The characters that the constraints let edits add, which may be infinitely many."""
    limits = (each.characters for each in constraints if isinstance(each, MaxAdded))
    return min(limits, default=math.inf)


@dataclass(frozen=True)
class SamePartOfSpeech(Constraint):
    """A swap must keep the part of speech. With `loose`, nouns and verbs count as the same."""

    loose: bool

    IDENTITY = "SamePartOfSpeech(loose={loose})"

    def prepare(self, resources: Resources) -> None:
        resources.require_language("its parts of speech", ENGLISH)
        part_of_speech("loads")

    def permits(self, edit: Edit) -> bool:
        classes = {part_of_speech(edit.old), part_of_speech(edit.new)}
        return len(classes) == 1 or (self.loose and classes == {"NN", "VB"})


class NoAntonyms(Constraint):
    """A word may not be swapped for one of its WordNet antonyms."""

    IDENTITY = "NoAntonyms()"

    def permits(self, edit: Edit) -> bool:
        return not are_antonyms(edit.old.lower(), edit.new.lower())


@dataclass(frozen=True)
class MaxDistance(Constraint):
    """Limits the Levenshtein distance from the original to `characters` code points."""

    characters: int

    IDENTITY = "MaxDistance(characters={characters})"

    def allows(self, variant: Variant) -> bool:
        # The cutoff keeps the cost linear in the text's length.
        distance = partial(Levenshtein.distance, score_cutoff=self.characters)
        return sum(map(distance, variant.text.fields, variant.fields)) <= self.characters


@dataclass
class SentenceSimilarity(Constraint):
    """The edited text and the original must have a sentence embedding cosine of at least `cosine`.

    With a `window`, that many words around each edit are compared, and a text with fewer words is
    not tested. With `each_alone`, each edit is tested without the variant's other edits.
    """

    cosine: float
    window: int | None = None
    each_alone: bool = False
    encoder: str = ENCODER
    flips_only: bool = False

    IDENTITY = (
        "Similar(cosine={cosine}, window={window}, each_alone={each_alone}, encoder={encoder}, "
        "flips_only={flips_only})"
    )

    def prepare(self, resources: Resources) -> None:
        from robustkit.models.auxiliary.encoders import SentenceEncoder

        if self.encoder == ENCODER:
            resources.require_language("its default encoder", ENGLISH)
        encoder = resources.helper("similarity", SentenceEncoder, self.encoder)
        self._embed = resources.service(encoder.encode)

    def screen(self, variants: Sequence[Variant]) -> Steps[list[Variant]]:
        cosines = yield from self._lowest([list(self._tested(variant)) for variant in variants])
        return [v for v, cosine in zip(variants, cosines, strict=True) if cosine >= self.cosine]

    def measure(self, variants: Sequence[Variant]) -> Steps[list[float]]:
        """Return each variant's cosine with its original.

        For a pair, use the less similar field.
        """
        return (yield from self._lowest([list(_whole(variant)) for variant in variants]))

    def _lowest(self, pairs: list[list[tuple[str, str]]]) -> Steps[list[float]]:
        texts = list(dict.fromkeys(text for each in pairs for pair in each for text in pair))
        vectors = dict(zip(texts, (yield from self._embed.ask(texts)), strict=True))
        return [
            min((float(vectors[a] @ vectors[b]) for a, b in each), default=1.0) for each in pairs
        ]

    def _tested(self, variant: Variant) -> Iterator[tuple[str, str]]:
        for part in (
            [Variant(variant.text, (e,)) for e in variant.edits] if self.each_alone else [variant]
        ):
            if self.window is None:
                yield from _whole(part)
            else:
                yield from filter(None, (_around(part, edit, self.window) for edit in part.edits))


def _whole(variant: Variant) -> Iterator[tuple[str, str]]:
    return ((a, b) for a, b in zip(variant.text.fields, variant.fields, strict=True) if a != b)


def _around(variant: Variant, edit: Edit, window: int) -> tuple[str, str] | None:
    """Return the `window` words around an edit, before and after editing.

    The window is centred on the edit, and shifted to fit near either end of the field. Return None
    if the field has fewer words.
    """
    words, string = variant.text.words, variant.text.fields[edit.field]
    positions = variant.text.positions(edit.field, 0, len(string))
    if len(positions) < window:
        return None
    at = variant.text.positions(*edit.span).start
    first = min(max(at - window // 2, positions.start), positions.stop - window)
    start, end = words[first].start, words[first + window - 1].end
    ends = (bisect_left(variant.edits, (edit.field, offset)) for offset in (start, end + 1))
    near = variant.edits[slice(*ends)]
    passage = Text((string[start:end],))
    inside = (Edit(0, e.start - start, e.end - start, *e[3:]) for e in near if e.end <= end)
    return passage.fields[0], Variant(passage, tuple(inside)).fields[0]


def judges_whole_texts(constraint: Constraint) -> bool:
    """Whether the constraint may refuse a text although it permits each of its edits."""
    return (
        type(constraint).allows is not Constraint.allows
        or type(constraint).screen is not Constraint.screen
    )
