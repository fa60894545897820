"""Word scores as a terminal heat map. Each map lists its top words, for use without colour."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from robustkit.reports.terminal.layout import indented
from robustkit.reports.terminal.text import plain
from robustkit.runs.probe import ExplainRow, Explanation, WordSpan

SIGNED = ("gradient", "integrated-gradients", "leave-one-out", "decomposition", "shapley")
_WEIGHT, _FOR, _AGAINST = (175, 130, 215), (90, 160, 230), (245, 150, 60)
_FAINT = 0.1  # Scores under this share of the largest get no colour.
_TOP = 3
_MOST_WORDS = 120  # the most words of one text that a terminal shows


def legend() -> Text:
    return Text.assemble(
        *(
            part
            for name, colour in (
                ("attention", _WEIGHT),
                ("for the prediction", _FOR),
                ("against it", _AGAINST),
            )
            for part in ((f" {name} ", _shade(colour, 1)), " ")
        ),
        ("Each map is scaled to its own largest score.", "dim"),
    )


def heat_map(row: ExplainRow) -> list[RenderableType]:
    parts = ((plain(head, "cyan"), _methods(text, found)) for head, text, found in explained(row))
    return [each for part in parts for each in part]


def explained(row: ExplainRow) -> Iterator[tuple[str, Sequence[str], Explanation]]:
    """Yield the caption, text and scores of the original, and of the adversarial text if any."""
    label = f", labelled {row.label}" if row.label not in (None, row.prediction) else ""
    caption = f"Row {row.index}: predicted {row.prediction} ({row.probability:.1%}){label}"
    yield caption, row.original, row
    if after := row.adversarial:
        yield f"After the attack: {after.prediction} ({after.probability:.1%})", after.text, after


def scored(found: Explanation, method: str) -> list[tuple[WordSpan, float]]:
    """Pair each word that the model reads with its score."""
    pairs = zip(found.words, found.scores[method], strict=True)
    return [(word, score) for word, score in pairs if score is not None]


def top_words(found: Explanation, method: str) -> str:
    """List the words with the largest absolute scores."""
    top = sorted(scored(found, method), key=lambda each: -abs(each[1]))[:_TOP]
    sign = "+" * (method in SIGNED)
    named = ", ".join(f"{word.text} {score:{sign}.2g}" for word, score in top)
    if method == "integrated-gradients" and not found.converged:
        named += f"; not converged, off by {found.convergence_error:.2g}"
    if method == "shapley" and found.sampling_error:
        named += f"; each within {found.sampling_error:.2g}"
    if method in found.bias:
        named += f"; bias {found.bias[method]:+.2g}"
    return named


def _methods(fields: Sequence[str], found: Explanation) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for method, scores in found.scores.items():
        signed = method in SIGNED
        known, named = scored(found, method), top_words(found, method)
        text = _marked(
            fields, known[:_MOST_WORDS], signed, len(known) == len(scores) <= _MOST_WORDS
        )
        if len(known) < len(scores):
            text.append(
                f" [{len(scores) - len(known):,} more cut off by the length limit]", "yellow"
            )
        table.add_row(plain(method), Text.assemble(text, "\n", plain(named, "dim")))
    return indented(table)


def _marked(
    fields: Sequence[str], known: Sequence[tuple[WordSpan, float]], signed: bool, whole: bool
) -> Text:
    largest = max(abs(score) for _, score in known) or 1
    parts = []
    for field, string in enumerate(fields):
        text, end = Text(), 0
        for word, score in (each for each in known if each[0].field == field):
            colour = _WEIGHT if not signed else _FOR if score > 0 else _AGAINST
            text += plain(string[end : word.start])
            text += plain(word.text, _shade(colour, abs(score) / largest))
            end = word.end
        parts.append(text + plain(string[end:] if whole else " …"))
    return Text(" | ").join(parts)


def _shade(colour: tuple[int, int, int], strength: float) -> str:
    if strength < _FAINT:
        return ""
    mixed = (round(255 - (255 - channel) * strength) for channel in colour)
    return f"rgb(0,0,0) on rgb({','.join(map(str, mixed))})"
