"""The `export` verb."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from robustkit.api.options import PathLike
from robustkit.api.results import AttackResult, Result, load_attack
from robustkit.core.errors import InputError
from robustkit.core.files import OutputFile
from robustkit.reports.formats.examples import WRITERS
from robustkit.runs.attack.records import Outcome
from robustkit.runs.folder import RESULTS
from robustkit.runs.train import TrainRun


def export(
    run: PathLike | AttackResult,
    out: PathLike,
    *,
    include_suspect: bool = False,
    overwrite: bool = False,
) -> int:
    """Write a run's adversarial examples with their true labels, and return how many there are.

    Args:
        run: An attack's or an audit's folder.
        out: `.jsonl` is exact. In `.csv`, a cell that a spreadsheet would run gets a leading `'`.
        include_suspect: Also write the flips that the judge doubts, whose label may be wrong.
        overwrite: Replace `out` even if `export` did not write it.
    """
    result, path = load_attack(run), Path(out).expanduser()
    write = WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot export to {path}: --out must end in {' or '.join(WRITERS)}.")
    rows = (row for row in result.successes() if include_suspect or row.outcome is Outcome.FOOLED)
    with OutputFile(path, "export", overwrite, source_files([result])).writing() as draft:
        return write(draft, rows, len(result.run.data.text_columns))


def source_files(results: Iterable[Result[Any, Any, Any]]) -> Iterator[str | Path]:
    """The data that the runs were made from, and their records."""
    for result in results:
        run = result.run
        dev = run.dev.source if isinstance(run, TrainRun) and run.dev else None
        yield from filter(None, (run.data.source, dev, result.folder / RESULTS))
