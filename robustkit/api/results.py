"""A run as Python sees it: a view of its folder."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, cast

from pydantic import ConfigDict
from rich.console import Group

from robustkit.core.errors import InputError
from robustkit.core.registry import PluginError
from robustkit.inputs.options import PathLike
from robustkit.probes import PROBES
from robustkit.probes.base import Findings, Probe, RowProbe
from robustkit.reports.blocks import Page
from robustkit.reports.formats.model_table import COLUMNS, tidy
from robustkit.reports.formats.terminal import as_text, screen
from robustkit.reports.pages.attack import AttackPage
from robustkit.reports.pages.audit import AuditPage
from robustkit.reports.pages.certify import CertifyPage
from robustkit.reports.pages.harden import HardenPage
from robustkit.reports.pages.probe import ProbePage
from robustkit.reports.pages.shortcuts import ShortcutsPage
from robustkit.reports.pages.table import ComparePage
from robustkit.reports.pages.train import TrainPage
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary
from robustkit.runs.attack.summary import ATTACK
from robustkit.runs.audit import (
    AUDIT,
    AuditRun,
    AuditSummary,
    PartRecord,
)
from robustkit.runs.base import L, R, S, Schema
from robustkit.runs.certify import CERTIFY, CertifyRow, CertifyRun, CertifySummary
from robustkit.runs.comparison import COMPARE, CellRecord, CompareRun, CompareSummary
from robustkit.runs.folder import HEADER, PLOT, REPORT, SUMMARY, RunFolder, read_kind
from robustkit.runs.harden import (
    HARDEN,
    UNSEEN,
    HardenRun,
    HardenSummary,
)
from robustkit.runs.probe import Panel, ProbeRow, ProbeRun, ProbeSummary, WordBars
from robustkit.runs.redacted import asks_to_redact, redacted, redacted_row
from robustkit.runs.shortcuts import ShortcutSummary
from robustkit.runs.train import TRAIN, Epoch, TrainRun, TrainSummary

if TYPE_CHECKING:
    import pandas


class Result(Generic[R, L, S]):
    """What every verb's result offers. Printing one gives the terminal's summary."""

    folder: Path
    """The run folder."""
    run: R
    """The fields of `run.json`, as attributes."""

    def __init__(self, folder: PathLike, schema: Schema[R, L, S]) -> None:
        self.folder = Path(folder).expanduser()
        self._files = RunFolder(self.folder.resolve(), schema)
        self.run = RunFolder(self.folder, schema).header()
        self._redacts: bool = asks_to_redact(self.folder)
        self._is_redacted = False

    @cached_property
    def summary(self) -> S:
        """The fields of `summary.json`, as attributes."""
        return self._files.summary()

    def rows(self) -> Iterator[L]:
        """The records of `results.jsonl`, read one at a time."""
        rows = self._files.rows()
        return cast(Iterator[L], map(redacted_row, rows)) if self._is_redacted else rows

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each record. A nested field gets a column such as `dev.accuracy`."""
        return _pandas().json_normalize([row.model_dump(mode="json") for row in self.rows()])

    def __rich__(self) -> Group:
        return screen(self._for_display()._page())

    def _for_display(self, redact: bool | None = None) -> Self:
        """The result as it is to be printed or shared. By default, its run says if to redact."""
        if self._is_redacted or not (self._redacts if redact is None else redact):
            return self
        view = copy.copy(self)
        vars(view).pop("parts", None)
        view.run, view.summary = redacted(self.run), redacted(self.summary)
        view._is_redacted = True
        return view

    def _part(self, name: str) -> Any:
        """Open a run in a subfolder, redacted if this one is."""
        return load(self.folder / name)._for_display(self._is_redacted)

    def _page(self) -> Page:
        raise NotImplementedError

    def _parts(self) -> "dict[str, Any]":
        """The runs inside this one that a report shows."""
        return {}

    def _errors(self) -> int:
        """The most rows that ended in error, in the run or in any one of its parts."""
        own = sum(line.is_error for line in self.rows())
        return max([own, *(part._errors() for part in self._parts().values())])

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from robustkit.reports.formats.html import framed

        return framed(self._for_display()._page(), str(self))


class AttackResult(Result[AttackRun, AttackRow, AttackSummary]):
    """The result of `attack`."""

    _schema: ClassVar[Schema[Any, AttackRow, Any]] = ATTACK

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder, self._schema)

    def successes(self) -> Iterator[AttackRow]:
        """The records of the rows that were flipped."""
        return (row for row in self.rows() if row.outcome.flipped)

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each record. `original` and `adversarial` are strings, or lists for pairs."""
        lines = [row.model_dump(mode="json") for row in self.rows()]
        frame = _pandas().DataFrame(lines, columns=list(AttackRow.model_fields))
        if len(self.run.data.text_columns) == 1:
            for column in ("original", "adversarial"):
                frame[column] = [line[column] and line[column][0] for line in lines]
        return frame

    def _page(self) -> AttackPage:
        return AttackPage(self.run, self.summary, list(self.rows()), self.folder)


class AuditResult(AttackResult):
    """The result of `audit`. Its records and summary count each row at its worst attack."""

    _schema = AUDIT
    run: AuditRun
    summary: AuditSummary

    @cached_property
    def parts(self) -> "dict[str, AttackResult | ProbeResult]":
        """The result of each part that has begun, by name."""
        begun = (p for p in self.run.parts if p.status == "finished" or self._holds(p))
        return {part.name: self._part(part.name) for part in begun}

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.folder / REPORT

    def _holds(self, part: PartRecord) -> bool:
        return part.status == "waiting" and (self.folder / part.name / HEADER).exists()

    def _parts(self) -> dict[str, Any]:
        return self.parts

    def _page(self) -> AuditPage:
        pages = {name: part._page() for name, part in self.parts.items()}
        return AuditPage(self.run, self.summary, list(self.rows()), self.folder, pages)


class _Checkpoint(Result[R, Epoch, S]):
    """Its folder is the checkpoint, so it may be given wherever a model is."""

    def __fspath__(self) -> str:
        return str(self._files.path)


class TrainResult(_Checkpoint[TrainRun, TrainSummary]):
    """The result of `train`. It may be given wherever a model is."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder, TRAIN)

    def _page(self) -> Page:
        return TrainPage(self.run, self.summary, list(self.rows()), self.folder)


class HardenResult(_Checkpoint[HardenRun, HardenSummary]):
    """The result of `harden`. It may be given wherever a model is."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder, HARDEN)

    def _parts(self) -> dict[str, Any]:
        sides = found.sides if (found := self.run.evaluation) else {}
        unseen = [name + UNSEEN for name, side in sides.items() if side.unseen]
        return {name: self._part(name) for name in (*sides, *unseen)}

    def _page(self) -> Page:
        def attacks() -> dict[str, AttackPage]:
            return {name: part._page() for name, part in self._parts().items()}

        return HardenPage(self.run, self.summary, list(self.rows()), self.folder, attacks)


class CertifyResult(Result[CertifyRun, CertifyRow, CertifySummary]):
    """The result of `certify`."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder, CERTIFY)

    def _page(self) -> Page:
        return CertifyPage(self.run, self.summary, self.rows(), self.folder)


class CompareResult(Result[CompareRun, CellRecord, CompareSummary]):
    """The result of `compare`. Its records are its cells, each of which names a run's folder."""

    def __init__(self, folder: PathLike) -> None:
        super().__init__(folder, COMPARE)

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.folder / REPORT

    def to_pandas(self) -> "pandas.DataFrame":
        """The table, with the rows and the columns of `table.csv`."""
        return _pandas().DataFrame(tidy(self.run.table), columns=COLUMNS)

    def _page(self) -> Page:
        return ComparePage(self.run, list(self.rows()), self.folder)


class _AnyRow(ProbeRow):
    model_config = ConfigDict(extra="allow")


class _UsersOwn(RowProbe[_AnyRow]):
    """Stands in for a probe whose code is not available, such as a user's own object."""

    line = _AnyRow

    def conclude(self, run: ProbeRun, lines: list[_AnyRow]) -> Findings:
        return Findings({}, f"The run was killed, and only {run.kind} itself can conclude it.")


def _probe_named(name: str) -> Probe[Any]:
    """A run stays readable when its plugin is broken or gone."""
    with suppress(PluginError):
        if name in PROBES:
            return PROBES[name]()
    return _UsersOwn()


class ProbeResult(Result[ProbeRun, Any, ProbeSummary]):
    """The result of `probe` and `explain`."""

    def __init__(self, folder: PathLike) -> None:
        kind = read_kind(Path(folder).expanduser())
        self._probe = probe = _probe_named(kind)
        super().__init__(folder, Schema(kind, ProbeRun, probe.line, probe.summarize))

    @cached_property
    def summary(self) -> ProbeSummary:
        """The saved summary. If a kill left none, it is computed from the records."""
        saved = (self._files.path / SUMMARY).exists()
        return self._files.read(SUMMARY, self._probe.summary) if saved else self._files.summary()

    @property
    def plot(self) -> Path | None:
        """The path of the plot, if the probe has finished and drew one."""
        return self.folder / PLOT if (self._files.path / PLOT).exists() else None

    def _page(self) -> Page:
        if isinstance(self.summary, ShortcutSummary):
            return ShortcutsPage(self.run, self.summary, list(self.rows()), self.folder)
        return ProbePage(self.run, self.summary, self.rows, self._panels, self.folder)

    def _panels(self) -> list[Panel]:
        panels = self._probe.findings(self.run, list(self._files.rows())).plot
        return [p for p in panels if not (self._is_redacted and isinstance(p, WordBars))]


def load(folder: PathLike | Result[Any, Any, Any]) -> Any:
    """Open a run folder. No model is loaded.

    Args:
        folder: The folder of any run, finished or not.

    Returns:
        The result that the run's verb returned.
    """
    if isinstance(folder, Result):
        return folder
    kinds: dict[str, Callable[[PathLike], Any]] = {
        ATTACK.kind: AttackResult,
        AUDIT.kind: AuditResult,
        TRAIN.kind: TrainResult,
        HARDEN.kind: HardenResult,
        CERTIFY.kind: CertifyResult,
        COMPARE.kind: CompareResult,
    }
    return kinds.get(read_kind(Path(folder).expanduser()), ProbeResult)(folder)


def load_attack(folder: PathLike | AttackResult) -> AttackResult:
    """An attack's run, or an audit's."""
    if isinstance(folder, AttackResult):
        return folder
    is_audit = read_kind(Path(folder).expanduser()) == AUDIT.kind
    return AuditResult(folder) if is_audit else AttackResult(folder)


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("to_pandas needs pandas: pip install pandas") from None
    return pandas
