"""`shortcuts.csv`, the list of a run's shortcuts that the user edits and `harden` reads."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import quoted
from robustkit.data.files import read_table
from robustkit.data.tables import ReadOptions
from robustkit.probes.shortcuts.hosts import Candidate
from robustkit.reports.formats.tables import spreadsheet
from robustkit.runs.folder import HEADER, PHRASES, read_kind
from robustkit.runs.settings import Share
from robustkit.runs.shortcuts import SHORTCUTS, ProbedPhrase
from robustkit.text.names import fold, match_label
from robustkit.text.phrases import phrase_of

_FIX, _RATE = "fix", "flip_rate"
_NEEDED = frozenset({"phrase", "label"})
_SHARE: TypeAdapter[float] = TypeAdapter(Share)
_MARKS = dict.fromkeys(("yes", "y", "true", "1", ""), True)
_MARKS |= dict.fromkeys(("no", "n", "false", "0"), False)


def write_list(path: Path, found: Iterable[ProbedPhrase]) -> None:
    with spreadsheet(path) as write:
        write(["phrase", "label", _FIX, _RATE, "carries"])
        for each in found:
            rate = round(each.flip_rate.value, 3)
            write([each.phrase, each.label, "yes" if each.fix else "no", rate, each.carries])


def read_list(source: str, classes: Sequence[str]) -> dict[Candidate, float | None]:
    """The phrases to fix, each with its flip rate if the list has one. `source` is such a file, or
    the folder of the probe or of an audit."""
    table, found = read_table(_file(Path(source).expanduser()), ReadOptions(_NEEDED), False), {}
    columns = [re.sub(r"[\s-]+", "_", fold(name)) for name in table.columns]
    if not set(columns) >= _NEEDED:
        has = listing(table.columns) or "none"
        raise InputError(f"{table.name} needs the columns phrase and label, and has {has}.")
    for index, values in enumerate(table.rows):
        place, cells = (
            f"{table.name}, {table.where(index)}",
            dict(zip(columns, values, strict=True)),
        )
        mark = cells.get(_FIX, "")
        if (is_wanted := _MARKS.get(fold(mark.strip()))) is None:
            raise InputError(f"{place}: {_FIX} is {quoted(mark, 40)}. Write yes or no.")
        if not (is_wanted and phrase_of(cells["phrase"])):
            continue
        if (label := match_label(cells["label"].strip(), classes)) is None:
            raise InputError(
                f"{place}: the label {quoted(cells['label'], 40)} is none of the model's classes, "
                f"which are {listing(classes)}. Give the one that the phrase wrongly leads to."
            )
        found[Candidate(cells["phrase"].strip(), label)] = _rate(cells.get(_RATE, ""), place)
    if not found:
        raise InputError(f"{table.name} has no phrase to fix. Put yes in its column {_FIX}.")
    return found


def _rate(cell: str, place: str) -> float | None:
    """A spreadsheet may have saved it as a percentage, or with a decimal comma."""
    try:
        return _SHARE.validate_python(cell.replace(",", ".")) if cell.strip() else None
    except ValidationError:
        raise InputError(
            f"{place}: {_RATE} is {quoted(cell, 40)}. Give a share from 0 to 1, or leave it empty."
        ) from None


def _file(path: Path) -> Path:
    if not path.is_dir():
        return path
    folder = path / SHORTCUTS if (path / SHORTCUTS / HEADER).exists() else path
    if read_kind(folder) != SHORTCUTS:
        raise InputError(f"{path} lists no shortcuts. Give a run of: robustkit probe shortcuts.")
    if not (folder / PHRASES).exists():
        raise InputError(f"{folder} has no {PHRASES}: that run is unfinished, or proved no phrase.")
    return folder / PHRASES
