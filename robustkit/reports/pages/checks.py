"""The judge's results for a table of original and edited texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rich.console import Group

from robustkit.core.errors import count
from robustkit.reports.formats.tables import spreadsheet
from robustkit.reports.terminal import text
from robustkit.reports.terminal.text import plain
from robustkit.runs.attack.records import JudgeInfo

_ADDED = ("score", "valid")


class Judgement(NamedTuple):
    """The judge's result for one pair of texts.

    `score` runs from 0 to 1, and is higher where the meaning is kept. It is None if a text is
    empty.
    """

    original: str
    edited: str
    score: float | None
    valid: bool | None


@dataclass(frozen=True)
class Judgements:
    """A judgement for each row, in the table's order."""

    rows: list[Judgement]
    """Each has the `original` and the `edited` text, a `score` from 0 to 1, and `valid`."""
    judge: JudgeInfo
    file: Path | None
    columns: tuple[str, ...] = ()
    """The names of the columns that hold the original and the edited text."""

    def __rich__(self) -> Group:
        judged = [row.valid for row in self.rows if row.valid is not None]
        models = ", ".join(self.judge.models)
        lines = [
            plain(f"{sum(judged):,} of {count(len(judged), 'pair')} keep the meaning.", "bold"),
            plain(f"Judge: {models}. Valid from {self.judge.threshold:g}.", "dim"),
        ]
        if self.columns:
            original, edited = self.columns
            lines.insert(1, plain(f"Columns used: {original}, {edited}.", "dim"))
        if empty := len(self.rows) - len(judged):
            lines.append(plain(f"{count(empty, 'row')} with an empty text got no score.", "yellow"))
        return Group(*lines, *([plain(f"Saved in {self.file}")] if self.file else []))

    def __str__(self) -> str:
        return text.as_text(self)


def write_judgements(
    path: Path, columns: Sequence[str], rows: Sequence[Sequence[str]], found: Sequence[Judgement]
) -> None:
    """Write the input table with `score` and `valid` columns added.

    Input columns with those names get the prefix `input_`.
    """
    header = [f"input_{name}" if name.lower() in _ADDED else name for name in columns]
    with spreadsheet(path) as write:
        write([*header, *_ADDED])
        for cells, (_, _, score, valid) in zip(rows, found, strict=True):
            write([*cells, *(("", "") if score is None else (f"{score:.4f}", str(valid).lower()))])
