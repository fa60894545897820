"""The `export` verb."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robustkit.api.options import PathLike
from robustkit.api.results import AttackResult, Result, load_attack
from robustkit.core.errors import InputError
from robustkit.reports.examples import WRITERS
from robustkit.runs.folder import RESULTS


def export(run: PathLike | AttackResult, out: PathLike) -> int:
    """Write a run's adversarial examples with their true labels, and return how many there are.

    `.jsonl` is exact. In `.csv`, a cell that a spreadsheet would run gets a leading `'`.
    """
    result, path = load_attack(run), Path(out).expanduser()
    write = WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot export to {path}: --out must end in {' or '.join(WRITERS)}.")
    with writing(path, [result]):
        return write(path, result.successes(), len(result.run.data.text_columns))


@contextmanager
def writing(path: Path, results: Iterable[Result[Any, Any, Any]]) -> Iterator[None]:
    """A block that writes a file about some runs, but not over what they rest on."""
    sources = (each for r in results for each in (r.run.data.source, r.folder / RESULTS) if each)
    if path.resolve() in {Path(source).resolve() for source in sources}:
        raise InputError(f"{path} is the run's own data or record. Choose another --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another --out.") from None
