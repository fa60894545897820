"""Word scores as a heat map on a terminal. Each map names its top words, to read without colour."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from robustkit.reports.layout import indented
from robustkit.reports.terminal import plain
from robustkit.runs.probing import ExplainRow, Explanation, WordSpan

_UNSIGNED = ("attention", "rollout")
_WEIGHT, _FOR, _AGAINST = (175, 130, 215), (90, 160, 230), (245, 150, 60)
_FAINT = 0.1  # of the largest score: no colour under it
_TOP = 3
_MOST_WORDS = 120  # of a text, on a terminal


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
    label = f", labelled {row.label}" if row.label not in (None, row.prediction) else ""
    head = f"Row {row.index}: {row.prediction} ({row.probability:.1%}){label}"
    maps = [plain(head, "cyan"), _methods(row.original, row)]
    if after := row.adversarial:
        head = f"After the attack: {after.prediction} ({after.probability:.1%})"
        maps += [plain(head, "cyan"), _methods(after.text, after)]
    return maps


def _methods(fields: Sequence[str], found: Explanation) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for method, scores in found.scores.items():
        signed = method not in _UNSIGNED
        known = [(w, s) for w, s in zip(found.words, scores, strict=True) if s is not None]
        top = sorted(known, key=lambda each: -abs(each[1]))[:_TOP]
        named = ", ".join(f"{word.text} {score:{'+' * signed}.2g}" for word, score in top)
        if method == "integrated-gradients" and not found.converged:
            named += f"; not converged, off by {found.convergence_error:.2g}"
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
    fields: Sequence[str], scored: Sequence[tuple[WordSpan, float]], signed: bool, whole: bool
) -> Text:
    largest = max(abs(score) for _, score in scored) or 1
    parts = []
    for field, string in enumerate(fields):
        text, end = Text(), 0
        for word, score in (each for each in scored if each[0].field == field):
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
