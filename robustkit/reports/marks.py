"""How every format shows users' text: its invisible characters, its edits and its word scores."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import regex

from robustkit.core.errors import count, listing
from robustkit.core.redaction import REDACTED
from robustkit.runs.attack.records import AttackRow, Outcome
from robustkit.runs.probe import ExplainRow, Explanation, WordSpan
from robustkit.runs.redacted import RedactedRow
from robustkit.runs.stats import Fraction
from robustkit.text import Edit

# Controls, direction marks and other invisible characters. A joiner inside an emoji may stay.
HIDDEN = regex.compile(
    r"(?!\u200d\p{Extended_Pictographic})(?!(?<=\p{Emoji})\ufe0f)"
    r"[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]"
)
SIGNED = ("gradient", "integrated-gradients", "leave-one-out", "decomposition", "shapley")
_BRACKETS = {"old": "[{} → ", "new": "{}]", "added": "[+ {}]"}


SHORT = 110  # characters: on a terminal, a text up to this length is shown whole

_LETTERS, _TOP_WORDS = 3, 3  # the most that are named


class Segment(NamedTuple):
    role: Literal["same", "old", "new", "added", "note"]
    text: str

    @property
    def bracketed(self) -> str:
        """Its part of `[old → new]` or `[+ new]`, which need no colour."""
        return _BRACKETS.get(self.role, "{}").format(self.text)


Hue = Literal["weight", "for", "against"]


class Shade(NamedTuple):
    hue: Hue
    strength: float
    """The score's size as a share of the text's largest."""
    score: float


def spelled(string: str) -> str:
    """Replace control and invisible characters by escapes, such as `\\x1b`."""
    return HIDDEN.sub(lambda match: ascii(match.group())[1:-1], string)


def cells(figure: Fraction) -> tuple[str, str, str]:
    """Format a fraction as its percentage, its counts and its interval."""
    interval = f"95% interval {figure.low:.1%} to {figure.high:.1%}"
    return f"{figure.value:.1%}", f"{figure.count:,} of {figure.total:,}", interval


def fields(row: AttackRow, whole: int = SHORT) -> list[list[Segment]]:
    """The segments of each of the row's texts. A redacted row has only the number of its edits."""
    if isinstance(row, RedactedRow):
        edits = f" {count(len(row.edits), 'edit')}" if row.edits else ""
        return [[Segment("same", REDACTED + edits)]]
    return [list(segments(row, field, whole)) for field in range(len(row.original))]


def segments(row: AttackRow, field: int, whole: int = SHORT) -> Iterator[Segment]:
    """Split one field into unchanged text and the old and new text of each edit.

    A text of over `whole` characters is shortened to a quarter of `whole` on each side of an edit.
    It shows one edit for every ten characters of `whole`, and counts the rest.
    """
    original, end, reach = row.original[field], 0, -(-whole // 4)

    def context(part: str, after_edit: bool, before_edit: bool) -> Segment:
        head = reach if after_edit or not before_edit else 0
        tail = reach if before_edit else 0
        if len(original) > whole and len(part) > head + tail + 1:
            part = part[:head] + "…" + part[len(part) - tail :]
        return Segment("same", part)

    def shortened(new: str) -> str:
        return new if len(new) <= whole else f"{new[:reach]}… ({len(new):,} characters)"

    edits = [edit for edit in row.edits if edit.field == field]
    shown = edits if len(original) <= whole else edits[: whole // 10]
    for edit in shown:
        yield context(original[end : edit.start], end > 0, True)
        if edit.old:
            yield from (Segment("old", edit.old), Segment("new", shortened(edit.new)))
            yield Segment("note", _foreign_letters(edit))
        else:
            before, words, after = edit.new.partition(edit.new.strip(" ") or edit.new)
            yield from (Segment("same", before), Segment("added", shortened(words)))
            yield Segment("same", after)
        end = edit.end
    if more := len(edits) - len(shown):
        yield Segment("same", f" … and {count(more, 'more edit')}")
    else:
        yield context(original[end:], end > 0, False)


def _foreign_letters(edit: Edit) -> str:
    """Name a homoglyph's script. Otherwise the edit would seem to change nothing."""
    letters = [new for new in dict.fromkeys(edit.new) if new not in edit.old]
    if edit.kind not in ("homoglyph", "look-alike") or not letters:
        return ""
    scripts = (unicodedata.name(letter, "other").split()[0].capitalize() for letter in letters)
    return f" ({listing(map(' '.join, zip(scripts, letters, strict=True)), _LETTERS)})"


def kinds(row: AttackRow) -> list[str]:
    return sorted({edit.kind for edit in row.edits})


def caption(row: AttackRow) -> str:
    if not row.outcome.flipped:
        return f"Row {row.index}, labelled {row.label}, classified {row.prediction_before}"
    doubt = ", suspect" if row.outcome is Outcome.SUSPECT else ""
    return f"Row {row.index}, predicted {row.prediction_before} → {row.prediction_after}{doubt}"


def explained(row: ExplainRow) -> Iterator[tuple[str, Sequence[str], Explanation]]:
    """Yield the caption, text and scores of the original, and of the adversarial text if any."""
    label = f", labelled {row.label}" if row.label not in (None, row.prediction) else ""
    caption = f"Row {row.index}: predicted {row.prediction} ({row.probability:.1%}){label}"
    yield caption + (f"; explained for {row.target}" if row.target else ""), row.original, row
    if after := row.adversarial:
        yield f"After the attack: {after.prediction} ({after.probability:.1%})", after.text, after


def scored(found: Explanation, method: str) -> list[tuple[WordSpan, float]]:
    """Pair each word that the model reads with its score."""
    pairs = zip(found.words, found.scores[method], strict=True)
    return [(word, score) for word, score in pairs if score is not None]


def top_words(found: Explanation, method: str) -> str:
    """List the words with the largest absolute scores."""
    top = sorted(scored(found, method), key=lambda each: -abs(each[1]))[:_TOP_WORDS]
    sign = "+" if method in SIGNED else ""
    named = ", ".join(f"{word.text} {score:{sign}.2g}" for word, score in top)
    if method == "integrated-gradients" and not found.converged:
        named += f"; not converged, off by {found.convergence_error:.2g}"
    if method == "shapley" and found.sampling_error:
        named += f"; each within {found.sampling_error:.2g}"
    if method in found.bias:
        named += f"; bias {found.bias[method]:+.2g}"
    return named


def shaded(
    fields: Sequence[str], found: Explanation, method: str, most: int
) -> Iterator[tuple[str, Shade | None]]:
    """Split a text into its first `most` words, each with its shade, and what lies between."""
    known = scored(found, method)
    shown, field, end = known[:most], 0, 0
    largest = max(abs(score) for _, score in shown) or 1
    for word, score in shown:
        if word.field != field:
            yield f"{fields[field][end:]} | ", None
            field, end = word.field, 0
        hue: Hue = "weight" if method not in SIGNED else "for" if score > 0 else "against"
        yield fields[field][end : word.start], None
        yield word.text, Shade(hue, abs(score) / largest, score)
        end = word.end
    if unshown := len(found.words) - len(shown):
        cut = len(found.words) - len(known)
        why = f" ({cut:,} cut off by the length limit)" if cut else ""
        yield f" … and {count(unshown, 'more word')}{why}", None
    else:
        yield " | ".join(fields[field:])[end:], None
