"""Putting users' text on a terminal so that it stays text."""

import io

import regex
from rich.console import Console, RenderableType
from rich.text import Text

# Controls, direction marks and other invisible characters. A joiner inside an emoji may stay.
HIDDEN = regex.compile(
    r"(?!\u200d\p{Extended_Pictographic})(?!(?<=\p{Emoji})\ufe0f)"
    r"[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]"
)


def plain(string: str, style: str = "") -> Text:
    """No markup is read."""
    return Text(spelled(string), style=style)


def spelled(string: str) -> str:
    """What a terminal would obey or hide is spelled out, as `\\x1b`."""
    return HIDDEN.sub(lambda match: ascii(match.group())[1:-1], string)


def as_text(renderable: RenderableType) -> str:
    console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False)
    console.print(renderable)
    return console.export_text().rstrip("\n")
