"""Putting users' text on a terminal so that it stays text."""

import io

import regex
from rich.console import Console, RenderableType
from rich.text import Text

# Controls, direction marks and other invisible characters. A joiner inside an emoji may stay.
_HIDDEN = regex.compile(r"(?!\u200d\p{Extended_Pictographic})[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]")


def plain(string: str, style: str = "") -> Text:
    """No markup is read, and what a terminal would obey or hide is spelled out, as `\\x1b`."""
    return Text(_HIDDEN.sub(lambda match: ascii(match.group())[1:-1], string), style=style)


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def as_text(renderable: RenderableType) -> str:
    return _recorded(renderable).export_text().rstrip("\n")


def as_html(renderable: RenderableType) -> str:
    frame = '<pre style="line-height:1.3">{code}</pre>'
    return _recorded(renderable).export_html(code_format=frame, inline_styles=True)


def _recorded(renderable: RenderableType) -> Console:
    console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False)
    console.print(renderable)
    return console
