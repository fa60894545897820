"""A user's table of synonyms: JSON from word to list, or a word and its synonyms on each line."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import SYNONYMS_BYTES, extension, reading, too_large
from robustkit.text.words import lookup_form

_Entry = tuple[str, list[str]]

_COMMA = re.compile(r"(?<!\d),|,(?!\d)")  # the comma in 1,000 is not a separator
_WORDS = re.compile("(word|term|lemma|original|source)s?", re.IGNORECASE)
_SYNONYMS = re.compile("synonym|replace|candidate|target", re.IGNORECASE)


def read_synonyms(path: Path) -> dict[str, list[str]]:
    """Read a table of synonyms, keyed by `lookup_form`. A word listed twice gets both lists."""
    suffix = extension(path)
    if suffix not in (".json", ".tsv", ".txt", ".csv"):
        raise InputError(
            f"Cannot read {path} as synonyms: its name must end in .json, .tsv, .txt or .csv."
        )
    with reading(path, SYNONYMS_BYTES) as file:
        content = file.read(SYNONYMS_BYTES + 1)
    if len(content.encode()) > SYNONYMS_BYTES:
        raise too_large(path, SYNONYMS_BYTES)
    table: dict[str, dict[str, None]] = {}
    for word, others in (_json if suffix == ".json" else _lines)(path, content):
        table.setdefault(lookup_form(word), {}).update(dict.fromkeys(map(str.strip, others)))
    return {word: list(others) for word, others in table.items()}


def _json(path: Path, content: str) -> Iterator[_Entry]:
    example = 'The file must be like {"good": ["fine", "decent"]}.'
    try:
        entries = json.loads(content, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not JSON ({error.msg}). {example}"
        ) from None
    if not isinstance(entries, tuple):
        raise InputError(f"{path}, line 1: not an object. {example}")
    for word, others in entries:
        if not isinstance(others, list) or not all(isinstance(other, str) for other in others):
            raise InputError(
                f"{path}, line {_line_of(word, content)}: {word!r} does not have a list of "
                f"strings. {example}"
            )
        yield word, others


def _line_of(key: str, content: str) -> int:
    keys = re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?', content)
    start = next(match.start() for match in keys if match[2] and json.loads(match[1]) == key)
    return content.count("\n", 0, start) + 1


def _lines(path: Path, content: str) -> Iterator[_Entry]:
    """Yield a word and its synonyms from each line.

    Tabs separate the cells. In a `.csv`, or in a file without tabs, the delimiter is the one that
    most lines have. Commas separate the synonyms within a cell.
    """
    lines = ["" if line.startswith("#") else line for line in content.splitlines()]
    delimiters = "\t;," if ".csv" in path.name.lower() or "\t" not in content else "\t"
    delimiter = max(delimiters, key=lambda mark: sum(mark in line for line in lines))
    rows = {
        number: [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
        for number, line in enumerate(lines, 1)
        if line.strip(f" \t{delimiter}")
    }
    header, place, others = _header(rows)
    for number, cells in rows.items():
        if number <= header:
            continue
        if len(cells) < max(2, place + 1) or not cells[place]:
            mark = "a tab" if delimiter == "\t" else repr(delimiter)
            raise InputError(
                f"{path}, line {number}: expected a word, {mark} and its synonyms, but found "
                f"{delimiter.join(cells)[:40]!r}."
            )
        lists = (cell for column, cell in enumerate(cells) if column not in others)
        if found := [each for cell in lists for each in _COMMA.split(cell) if each.strip()]:
            yield cells[place], found  # a title, or Excel's `sep=,` line, has no synonyms


def _header(rows: dict[int, list[str]]) -> tuple[int, int, set[int]]:
    """Return the header's line (0 if none), the word column, and all columns without synonyms."""
    for number, cells in rows.items():
        words = [column for column, cell in enumerate(cells) if _WORDS.fullmatch(cell)]
        if words and any(map(_SYNONYMS.match, cells)):
            named = {column for column, cell in enumerate(cells) if cell}
            return number, words[0], {c for c in named if not _SYNONYMS.match(cells[c])}
        if sum(map(bool, cells)) > 1:  # only titles may come before a header
            break
    return 0, 0, {0}
