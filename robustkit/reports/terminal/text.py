"""Printing users' text on a terminal without letting it act as markup or control codes."""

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
    """Wrap a string for rich, without interpreting any markup in it."""
    return Text(spelled(string), style=style)


def unbroken(line: str) -> Text:
    """A line to copy, such as a command. Only the terminal may wrap it, which adds no newline."""
    return Text(spelled(line), no_wrap=True, overflow="ignore")


def spelled(string: str) -> str:
    """Replace control and invisible characters by escapes, such as `\\x1b`."""
    return HIDDEN.sub(lambda match: ascii(match.group())[1:-1], string)


def as_text(renderable: RenderableType) -> str:
    """Render to a plain string, 100 columns wide."""
    console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False)
    console.print(renderable, crop=False)
    return console.export_text().rstrip("\n")
