"""A run as Python sees it: a view of its folder."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Group

from robustkit.api.options import PathLike
from robustkit.core.errors import InputError
from robustkit.reports import terminal
from robustkit.reports.attack import attack_summary
from robustkit.runs.folder import RunFolder
from robustkit.runs.records import AttackRow, AttackRun, AttackSummary

if TYPE_CHECKING:
    import pandas


class AttackResult:
    """An attack's run folder, finished or not. Printing it gives the terminal's summary."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self._files = RunFolder(self.folder.resolve())
        self.run: AttackRun = RunFolder(self.folder).header()

    @cached_property
    def summary(self) -> AttackSummary:
        return self._files.summary()

    def rows(self) -> Iterator[AttackRow]:
        """The saved rows, read one at a time."""
        return self._files.rows()

    def successes(self) -> Iterator[AttackRow]:
        """The rows that were flipped."""
        return (row for row in self.rows() if row.outcome.flipped)

    def to_pandas(self) -> "pandas.DataFrame":
        """A line for each row. `original` and `adversarial` are strings, or lists for pairs."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas needs pandas: pip install pandas") from None
        lines = [row.model_dump(mode="json") for row in self.rows()]
        frame = pandas.DataFrame(lines, columns=list(AttackRow.model_fields))
        if len(self.run.data.text_columns) == 1:
            for column in ("original", "adversarial"):
                frame[column] = [line[column] and line[column][0] for line in lines]
        return frame

    def __rich__(self) -> Group:
        return attack_summary(self.run, self.summary, self.rows(), self.folder)

    def __str__(self) -> str:
        return terminal.as_text(self)

    def __repr__(self) -> str:
        return f"AttackResult({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return terminal.as_html(self)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` holds the rows so far, which are a random sample."""

    def __init__(self, result: AttackResult) -> None:
        super().__init__(f"The rows so far are in {result.folder}. The same call resumes.")
        self.result = result


def load(folder: PathLike | AttackResult) -> AttackResult:
    """Open a run folder. No model is loaded."""
    return folder if isinstance(folder, AttackResult) else AttackResult(folder)
