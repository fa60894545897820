"""The `report` verb."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from robustkit.api.results import (
    AttackResult,
    CompareResult,
    ProbeResult,
    Result,
    load,
    load_attack,
)
from robustkit.comparing.given import lines_of
from robustkit.comparing.series import ProbedRun
from robustkit.comparing.table import make_table
from robustkit.core.errors import InputError
from robustkit.core.files import OutputFile, replacing
from robustkit.inputs.options import PathLike
from robustkit.reports.blocks import Notice, Page
from robustkit.reports.formats.html import as_html
from robustkit.reports.formats.junit import Suite, as_junit
from robustkit.reports.formats.markdown import as_markdown
from robustkit.reports.formats.model_table import as_latex
from robustkit.reports.formats.tables import WRITERS, write_figures
from robustkit.reports.pages.attack import AttackPage
from robustkit.reports.pages.comparison import ComparisonPage
from robustkit.runs.attack.compare import ComparedRun
from robustkit.runs.attack.records import Outcome
from robustkit.runs.comparison import TableEntry
from robustkit.runs.folder import RESULTS
from robustkit.runs.train import TrainRun

Given = PathLike | Result[Any, Any, Any]

_PAGES: dict[str, Callable[[Page], str]] = {".html": as_html, ".htm": as_html, ".md": as_markdown}


def report(
    *runs: Given | Sequence[Given],
    out: PathLike,
    overwrite: bool = False,
    redact: bool | None = None,
) -> Path:
    """Write a report on a run, or a comparison of several. No model is loaded.

    Args:
        *runs: Run folders or results.
        out: The file to write: `.html` for a page that works offline, `.md` for a pull request,
            `.xml` for JUnit, `.csv` for every figure of the summaries, or `.tex` for the table of
            a comparison.
        overwrite: Replace `out` even if `report` did not write it.
        redact: Leave out the rows' text. The default is to do so if any run was made with `redact`.

    Returns:
        The path of the report.
    """
    return write_report(runs, out, overwrite, redact)[0]


def write_report(
    runs: Sequence[Given | Sequence[Given]], out: PathLike, overwrite: bool, redact: bool | None
) -> tuple[Path, list[Notice]]:
    """As `report`, but also returns a comparison's notices, for the terminal."""
    path = Path(out).expanduser()
    if (suffix := path.suffix.lower()) not in (*_PAGES, ".csv", ".xml", ".tex"):
        raise InputError(
            f"Cannot write a report to {path}: --out must end in .html, .md, .xml, .csv or .tex."
        )
    results = _opened(runs, redact)
    nested = list(
        {r.folder.resolve(): r for result in results for r in _with_parts(result)}.values()
    )
    for result in nested:
        result._files.check()
    needs_pages = suffix != ".csv" or len(results) > 1
    pages = {str(result.folder): result._page() for result in results} if needs_pages else {}
    entries = _compared(pages.values()) if len(pages) > 1 else []
    table = _table(results, nested, entries)
    if suffix == ".tex" and not table:
        raise InputError("A .tex file holds a comparison. Give several runs, or one of compare.")
    with OutputFile(path, "report", overwrite, source_files(nested)).writing() as draft:
        if suffix == ".tex":
            with replacing(draft) as file:
                file.write(as_latex(table))
            return path, []
        if suffix == ".csv":
            write_figures(
                draft, ((str(r.folder), r.run, r.summary) for r in nested), entries, table
            )
            return path, []
        if suffix == ".xml":
            with replacing(draft) as file:
                file.write(as_junit(map(_suite, results, pages.values())))
            return path, []
        page = next(iter(pages.values()))
        page = ComparisonPage(entries, pages, table) if len(pages) > 1 else page
        with replacing(draft) as file:
            file.write(_PAGES[suffix](page))
    return path, [b for b in page.summary() if isinstance(b, Notice)] if len(pages) > 1 else []


def _opened(
    runs: Sequence[Given | Sequence[Given]], redact: bool | None
) -> list[Result[Any, Any, Any]]:
    """One redacted run redacts the others too, since they may hold the same rows."""
    given: list[Any] = [
        each for run in runs for each in (run if isinstance(run, list | tuple) else [run])
    ]
    results = list({result.folder.resolve(): result for result in map(load, given)}.values())
    if not results:
        raise InputError("Give the folder of at least one run.")
    redact = any(result._redacts for result in results) if redact is None else redact
    return [result._for_display(redact) for result in results]


def _compared(pages: Iterable[Page]) -> list[ComparedRun]:
    """Each attack's run once, with those inside other runs. The pages have read their rows."""

    def attacks(outer: Iterable[Page]) -> Iterator[AttackPage]:
        for page in outer:
            if isinstance(page, AttackPage):
                yield page
            yield from attacks(page.inner())

    return list({page.folder.resolve(): page.compared for page in attacks(pages)}.values())


def _table(
    given: Sequence[Result[Any, Any, Any]],
    nested: Sequence[Result[Any, Any, Any]],
    attacks: Sequence[ComparedRun],
) -> list[TableEntry]:
    if len(given) == 1:
        return given[0].run.table if isinstance(given[0], CompareResult) else []
    probes = [ProbedRun.read(r._probe, r._files.path) for r in nested if isinstance(r, ProbeResult)]
    return make_table(lines_of(attacks, probes))


def _suite(result: Result[Any, Any, Any], page: Page) -> Suite:
    return Suite(str(result.folder), result.run, result.summary, result._errors(), page.verdict)


def _with_parts(result: Result[Any, Any, Any]) -> Iterator[Result[Any, Any, Any]]:
    yield result
    for part in result._parts().values():
        yield from _with_parts(part)


def export(
    run: PathLike | AttackResult,
    out: PathLike,
    *,
    include_suspect: bool = False,
    overwrite: bool = False,
) -> int:
    """Write a run's adversarial examples with their true labels, and return how many there are.

    The file can be training data, or the `cases` of a gate.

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
        more = getattr(run.settings, "negatives", None)
        yield from filter(None, (run.data.source, dev, more, result.folder / RESULTS))
