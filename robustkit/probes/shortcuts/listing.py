"""`shortcuts.csv`, the list of a run's shortcuts that the user edits and `harden` reads."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import quoted
from robustkit.data.columns import find_column
from robustkit.data.dataset import load_dataset
from robustkit.probes.shortcuts.hosts import Candidate
from robustkit.reports.formats.tables import spreadsheet
from robustkit.runs.folder import HEADER, PHRASES, read_kind
from robustkit.runs.shortcuts import SHORTCUTS, ProbedPhrase
from robustkit.text.names import fold, match_label
from robustkit.text.phrases import phrase_of

_FIX = "fix"
_MARKS = dict.fromkeys(("yes", "y", "true", "1", ""), True)
_MARKS |= dict.fromkeys(("no", "n", "false", "0"), False)


def write_list(path: Path, found: Iterable[ProbedPhrase]) -> None:
    with spreadsheet(path) as write:
        write(["phrase", "label", _FIX, "flip_rate", "carries"])
        for each in found:
            rate = round(each.flip_rate.value, 3)
            write([each.phrase, each.label, "yes" if each.fix else "no", rate, each.carries])


def read_list(source: str, classes: Sequence[str]) -> list[Candidate]:
    """The phrases to fix, from such a file, or from the folder of the probe or of an audit."""
    data = load_dataset(_file(Path(source).expanduser()), ["phrase"], "label")
    table, found = data.table, []
    column = find_column(table, _FIX, "the list") if _FIX in map(fold, table.columns) else None
    for row, cells in zip(data, table.rows, strict=True):
        place, mark = (
            f"{table.name}, {table.where(row.index)}",
            "" if column is None else cells[column],
        )
        if (is_wanted := _MARKS.get(fold(mark.strip()))) is None:
            raise InputError(f"{place}: {_FIX} is {quoted(mark, 40)}. Write yes or no.")
        if not (is_wanted and phrase_of(row.fields[0])):
            continue
        if (label := match_label(row.label or "", classes)) is None:
            raise InputError(
                f"{place}: the label {quoted(row.label, 40)} is none of the model's classes, which "
                f"are {listing(classes)}. Give the one that the phrase wrongly leads to."
            )
        found.append(Candidate(row.fields[0].strip(), label))
    if not found:
        raise InputError(f"{table.name} has no phrase to fix. Put yes in its column {_FIX}.")
    return list(dict.fromkeys(found))


def _file(path: Path) -> Path:
    if not path.is_dir():
        return path
    folder = path / SHORTCUTS if (path / SHORTCUTS / HEADER).exists() else path
    if read_kind(folder) != SHORTCUTS:
        raise InputError(f"{path} lists no shortcuts. Give a run of: robustkit probe shortcuts.")
    if not (folder / PHRASES).exists():
        raise InputError(f"{folder} has no {PHRASES}: that run is unfinished, or proved no phrase.")
    return folder / PHRASES
