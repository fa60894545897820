"""A user's table of synonyms: JSON from word to list, or a word and its synonyms on each line."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import reading

_Entry = tuple[str, list[str]]

_COMMA = re.compile(r"(?<!\d),|,(?!\d)")  # the one in 1,000 parts nothing
_HEADER = re.compile(r"(word|term|lemma|original|source)s? (synonym|replace|candidate|target)")


def lookup_form(word: str) -> str:
    return unicodedata.normalize("NFC", word).strip().lower().replace("’", "'")


def read_synonyms(path: Path) -> dict[str, list[str]]:
    """By each word's `lookup_form`. A word that is listed twice gets both lists."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".json", ".tsv", ".txt", ".csv"):
        raise InputError(
            f"Cannot read {path} as synonyms: its name must end in .json, .tsv, .txt or .csv."
        )
    with reading(path) as file:
        content = file.read()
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
    """Tabs part the cells; in a `.csv` without any, semicolons or commas. Commas part a list."""
    delimiter = "\t"
    if ".csv" in path.name.lower():
        delimiter = next((mark for mark in "\t;" if mark in content), ",")
    rows = {
        number: [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
        for number, line in enumerate(content.splitlines(), 1)
        if line.strip(f" \t{delimiter}") and not line.startswith("#")
    }
    header = next((n for n, cells in rows.items() if _HEADER.match(" ".join(cells).lower())), 0)
    header = header if all(sum(map(bool, c)) == 1 for n, c in rows.items() if n < header) else 0
    for number, (word, *cells) in rows.items():
        if number <= header:
            continue
        if not word or not cells:
            mark = "a tab" if delimiter == "\t" else repr(delimiter)
            raise InputError(
                f"{path}, line {number}: expected a word, {mark} and its synonyms, but found "
                f"{delimiter.join([word, *cells])[:40]!r}."
            )
        yield word, [other for cell in cells for other in _COMMA.split(cell) if other.strip()]
