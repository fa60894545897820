"""Rendering a page as one self-contained HTML file. The template escapes every string."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from itertools import count
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape

from robustkit.reports import marks
from robustkit.reports.blocks import Examples, HeatMaps, Page, walk
from robustkit.reports.marks import HIDDEN, spelled
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.probe import ExplainRow, Explanation, Panel

MAX_BYTES = 7_000_000
"""The size limit for all of a page's examples and heat maps together."""

_WHOLE = 400  # characters; a longer text is shown only around its edits
_WHOLE_SAMPLE = 170  # two lines of the first screen
_MOST_WORDS = 300
_TAGS = {
    "same": Markup("{}"),
    "old": Markup("<del>{}</del>"),
    "new": Markup("<ins>{}</ins>"),
    "note": Markup("<small>{}</small>"),
    "added": Markup("<ins>{}</ins>"),
}
_SHADES = 6


class Shown(NamedTuple):
    """A list's items as HTML, and the values that each of its filters offers."""

    items: list[Markup]
    filters: dict[str, list[str]] = {}


def as_html(page: Page, room: int = MAX_BYTES) -> str:
    """Render a page. Its lists of examples and heat maps share `room` bytes."""
    summary, details = page.summary(), page.details()
    lists = [b for b in walk([*summary, *details]) if isinstance(b, Examples | HeatMaps)]
    shown, script = {}, _asset("page.js")
    for left, block in zip(count(len(lists), -1), sorted(lists, key=lambda each: len(each.rows))):
        fill = _examples if isinstance(block, Examples) else _heat_maps
        shown[id(block)] = found = fill(block.rows, room // left)  # type: ignore[arg-type]
        room -= sum(len(item.encode()) for item in found.items)
    return _template().render(
        page=page,
        summary=summary,
        details=details,
        shown=lambda block: shown[id(block)],
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def framed(page: Page, text: str) -> str:
    """Render a page for a notebook, in an iframe that keeps the notebook's styles out.

    `text` is the fallback for viewers that strip iframes.
    """
    frame = Markup(
        '<iframe title="{}" sandbox="allow-scripts" style="width:100%;height:40em;border:0" '
        'srcdoc="{}"></iframe><details><summary>As text</summary><pre>{}</pre></details>'
    )
    return str(frame.format(page.title, as_html(page, MAX_BYTES // 20), text))


def visible(text: object) -> Markup:
    """Escape text for HTML, and show invisible and control characters as their code points."""
    marked = HIDDEN.sub(lambda found: f"<kbd>U+{ord(found[0]):04X}</kbd>", str(escape(text)))
    return Markup(marked)


def _examples(rows: Sequence[AttackRow], room: int) -> Shown:
    items = _within(map(_example, rows), room)
    facets = [_facets(row) for row in rows[: len(items)]]
    values = {name: sorted({v for each in facets for v in each[name]}) for name in _facets(rows[0])}
    return Shown(items, {name: found for name, found in values.items() if len(found) > 1})


def _facets(row: AttackRow) -> dict[str, list[str]]:
    return {
        "class": [row.label or ""],
        "outcome": [row.outcome],
        "attack": [row.attack] if row.attack else [],
        "edit": marks.kinds(row),
    }


def _example(row: AttackRow, whole: int = _WHOLE) -> Markup:
    texts = (
        Markup("").join(_TAGS[role].format(visible(text)) for role, text in segments if text)
        for segments in marks.fields(row, whole)
    )
    facets = _facets(row)
    tags = " ".join(_key(name, value) for name, values in facets.items() for value in values)
    about = " · ".join([marks.caption(row), *dict.fromkeys(facets["attack"] + facets["edit"])])
    body = Markup("").join(Markup('<p dir="auto">{}</p>').format(text) for text in texts)
    return Markup('<li data-tags="{}"><small>{}</small>{}</li>').format(tags, visible(about), body)


@cache
def _key(name: str, value: str) -> str:
    """Return the tag that a filter matches. It is a hash, so it is short and holds no user text."""
    return hashlib.sha256(f"{name} {value}".encode()).hexdigest()[:6]


def _heat_maps(rows: Sequence[ExplainRow], room: int) -> Shown:
    def item(row: ExplainRow) -> Markup:
        maps = (
            Markup("<small>{}</small><dl>{}</dl>").format(visible(head), _methods(text, found))
            for head, text, found in marks.explained(row)
        )
        return Markup("<li>{}</li>").format(Markup("").join(maps))

    return Shown(_within(map(item, rows), room))


def _methods(fields: Sequence[str], found: Explanation) -> Markup:
    form = Markup('<div><dt>{}</dt><dd dir="auto">{}</dd><dd><small>{}</small></dd></div>')
    return Markup("").join(
        form.format(
            visible(method),
            Markup("").join(_shaded(fields, found, method)),
            visible(marks.top_words(found, method)),
        )
        for method in found.scores
    )


def _shaded(fields: Sequence[str], found: Explanation, method: str) -> Iterator[Markup]:
    for text, shade in marks.shaded(fields, found, method, _MOST_WORDS):
        if shade is None:
            yield visible(text)
            continue
        step = round(_SHADES * shade.strength)
        yield Markup('<span class="{}" title="{:.3g}">{}</span>').format(
            f"{shade.hue} s{step}" if step else "", shade.score, visible(text)
        )


def _within(items: Iterable[Markup], room: int) -> list[Markup]:
    kept: list[Markup] = []
    for item in items:
        room -= len(item.encode())
        if room < 0 and kept:
            break
        kept.append(item)
    return kept


def _chart(panel: Panel) -> Markup:
    from robustkit.reports.formats.plots import as_svg

    return Markup(as_svg(panel))


def _kind(value: object) -> str:
    return type(value).__name__


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"visible": visible, "chart": _chart, "kind": _kind, "spelled": spelled}
    environment.globals |= {"key": _key, "sample": partial(_example, whole=_WHOLE_SAMPLE)}
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
