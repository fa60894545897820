"""Running a comparison: the trainings, then the unedited rows, then the attacks and probes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robustkit.comparing import table
from robustkit.comparing.candidates import Candidate
from robustkit.comparing.cells import Cell, MethodCell, TrainingCell, UneditedCell, read_probe
from robustkit.comparing.methods import Method, Methods
from robustkit.comparing.plan import ComparePlan, Trial
from robustkit.comparing.pool import sharing
from robustkit.core.errors import InputError
from robustkit.core.progress import log_progress
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import run_folder
from robustkit.models.options import is_url
from robustkit.runs.attack.compare import ComparedRun
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.comparison import (
    CELLS,
    COMPARE,
    MODELS,
    CellRecord,
    CompareFolder,
    CompareRun,
    CompareSummary,
    TableEntry,
)
from robustkit.runs.folder import HEADER, discard, read_header
from robustkit.runs.harden import HARDEN, HardenFolder
from robustkit.runs.session import RunSession, first_free

_NOT_YET = "It is not measured yet."


def compare_models(
    sources: Sequence[Any], data: DataSource, call: opt.Call, draw: Callable[[Path], None]
) -> Path:
    """Return the comparison's folder, into which `draw` writes the report and the tables."""
    methods = Methods(sources[0], call.options)
    settings = methods.settings
    if settings.workers > 1 and (settings.max_queries or any(map(is_url, sources))):
        raise InputError("A served model and --max-queries need one process. Use --concurrency.")
    call.announce_loading()
    data = list(data) if isinstance(data, Iterator) else data
    # Without a limit for the whole, each run on a server sets one for itself.
    with metered(COMPARE.kind, sources[0], data, call) if settings.max_queries else nullcontext():
        plan = ComparePlan(sources, data, methods)
        run = plan.header()
        path = run_folder(call, run)
        if call.out is None:
            path = first_free(path, lambda taken: _holds_another(taken, run))
        folder = CompareFolder(path, COMPARE)
        with _Session(folder, run, call.fresh, call.shown, call.fresh, draw).open() as session:
            _Comparison(plan, session).run()
    return path


def _holds_another(path: Path, run: CompareRun) -> bool:
    folder = CompareFolder(path, COMPARE)
    return folder.holds_run and not set(folder.header().cells) <= set(run.cells)


@dataclass
class _Session(RunSession[CompareRun, CellRecord, CompareSummary]):
    """A comparison may take over the folder of one whose cells are all among its own."""

    is_asked_fresh: bool
    """Unlike `fresh`, this is never set by a repeat, which leaves it to each cell to start anew."""
    draw: Callable[[Path], None]

    def changes(self, saved: CompareRun) -> Sequence[object]:
        if not _holds_another(self.folder.path, self.run):
            return []
        return super().changes(saved) or ["a model, a method or a file has changed or is left out"]

    def resume(self, saved: CompareRun) -> None:
        super().resume(saved)
        places = {key: index for index, key in enumerate(self.run.cells)}
        self.folder.rewrite(lambda record: record.model_copy(update={"index": places[record.key]}))
        if not all(
            _is_finished(self.folder.path / r.folder) for r in self.folder.rows() if r.folder
        ):
            self.folder.discard_records()

    def discard(self, saved: CompareRun) -> None:
        from robustkit.training.checkpoint import STATE

        for part in (self.folder.path / name for name in (CELLS, MODELS) if self.is_asked_fresh):
            for header in sorted(part.rglob(HEADER), key=lambda path: -len(path.parts)):
                discard(header.parent, more=[STATE])

    def on_finish(self) -> None:
        self.draw(self.folder.path)

    on_interrupt = on_finish


def _is_finished(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_header(path)["status"] == "finished")
    return False


class _Comparison:
    def __init__(self, plan: ComparePlan, session: _Session) -> None:
        self._plan, self._session, self._path = plan, session, session.folder.path
        self._done = {record.key: record for record in session.folder.rows()}
        self._methods = {m.column: m for m in (*plan.methods.attacks, *plan.methods.probes)}
        self._is_alone = plan.settings.workers == 1

    def run(self) -> None:
        session, keys = self._session, self._session.run.cells
        if self._done:
            log_progress(f"Reusing {len(self._done):,} of {len(keys):,} cells.", session.shown)
        try:
            with sharing(self._plan.settings.workers) as share:
                for stage in (self._trainings, self._unedited, self._measurements):
                    # Candidates that are alike share a cell, which the first of them measures.
                    cells = {c.record.key: c for c in reversed(list(stage()))}
                    due = [cells[key] for key in keys if key in cells and key not in self._done]
                    for record in share(due):
                        self._save(record)
        finally:
            session.run.table = self._table()

    def _save(self, record: CellRecord) -> None:
        self._session.append(record)
        self._done[record.key] = record
        place = f"{len(self._done):,} of {len(self._session.run.cells):,} cells"
        seed = f", seed {record.seed}" if self._plan.settings.seeds > 1 else ""
        ending = "does not fit" if record.reason else "done"
        line = f"{place}: {record.model}{seed}: {record.method} {ending}."
        log_progress(line, self._session.shown)

    def _basics(
        self, trial: Trial, key: str, method: str, data: Any
    ) -> tuple[CellRecord, Candidate, Any, Path, bool]:
        index, name = self._session.run.cells.index(key), trial.candidate.name
        record = CellRecord(index=index, key=key, model=name, seed=trial.seed, method=method)
        return record, trial.candidate, data, self._path, self._session.shown and self._is_alone

    def _trainings(self) -> Iterator[Cell]:
        settings = self._plan.settings
        for trial in (each for each in self._plan.trials if each.training):
            basics = self._basics(trial, trial.training or "", "training", settings.train)
            yield TrainingCell(*basics, redact=settings.redact)

    def _unedited(self) -> Iterator[Cell]:
        plan = self._plan
        for trial in plan.trials:
            yield self._cell(trial, trial.unedited, plan.unedited, UneditedCell, plan.fpr)

    def _measurements(self) -> Iterator[Cell]:
        for trial in self._plan.trials:
            for column, key in trial.methods.items():
                yield self._cell(trial, key, self._methods[column], MethodCell)

    def _cell(self, trial: Trial, key: str, method: Method, kind: Any, *own: Any) -> Cell:
        settings, model = self._plan.settings, trial.candidate.source
        data = settings.corpus if method.reads_corpus else self._plan.data
        basics = self._basics(trial, key, method.column.method, data)
        if training := self._done.get(trial.training or ""):
            if training.folder is None:
                basics[0].reason = training.reason
                return Cell(*basics)
            model = self._path / training.folder
        more: dict[str, Any] = {"redact": settings.redact}
        if (scored := self._done.get(trial.unedited)) and not method.reads_corpus:
            more |= {"threshold": scored.threshold} if scored.threshold else {}
        cell: Cell = kind(*basics, model, method, more, *own)
        return cell

    def _table(self) -> list[TableEntry]:
        lines = {each.name: table.Line(each.name) for each in self._plan.candidates}
        for trial in self._plan.trials:
            found = lines[trial.candidate.name].trials[trial.seed] = table.Trial()
            if (training := self._done.get(trial.training or "")) and training.folder:
                header = HardenFolder(self._path / training.folder, HARDEN).header()
                found.training_seconds = header.training_seconds
            found.unedited = self._read(trial.unedited, self._plan.unedited)
            for column, key in trial.methods.items():
                found.cells[column] = self._read(key, self._methods[column])
        control = self._plan.settings.against
        return table.make_table(sorted(lines.values(), key=lambda line: line.name != control))

    def _read(self, key: str, method: Method) -> Any:
        """A cell's run, or else why there is none."""
        record = self._done.get(key)
        if record is None or record.folder is None:
            return record.reason if record else _NOT_YET
        path = self._path / record.folder
        if method.probe:
            return read_probe(method, path)
        files = AttackFolder(path, ATTACK)
        return ComparedRun(str(path), files.header(), files.summary(), list(files.rows()))
