"""The `judge` verb."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack

from rich.console import Group

from robustkit.api.options import JudgeOptions
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Scheduler
from robustkit.core.errors import InputError
from robustkit.core.files import OutputFile
from robustkit.core.progress import tracked_batches
from robustkit.data.dataset import Dataset, DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.sources import read_texts
from robustkit.reports.formats.tables import write_judgements
from robustkit.reports.formats.terminal import as_text, rendered
from robustkit.reports.pages import checks
from robustkit.runs.attack.records import JudgeInfo
from robustkit.runs.settings import JudgeSettings
from robustkit.text.languages import ENGLISH, detect_language, language_code

_BATCH = 32
_EXPORTED = ("original", "text")  # the columns that `export` writes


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
        valid = [row.valid for row in self.rows]
        return rendered(checks.judgements(valid, self.judge, self.columns, self.file))

    def __str__(self) -> str:
        return as_text(self)


def judge(
    pairs: DataSource,
    out: opt.PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[JudgeOptions],
) -> Judgements:
    """Score how well each edited text keeps its original's meaning.

    Args:
        pairs: A table with the columns `original` and `edited`, in any form that `attack` reads,
            or a list of `(original, edited)` tuples.
        out: A CSV to write: the table with `score` and `valid` added.
        overwrite: Replace `out` even if `judge` did not write it.
        **options: `text_column`, `encoding`, `no_header`, `language`, `device`, and
            `set={"judge.threshold": 0.5}`.
    """
    settings = opt.validate(JudgeSettings, opt.gather(None, options))
    nli = Judge(**opt.configure({"judge": Judge}, settings.set)["judge"])
    dataset = _read(pairs, settings)
    output = None if out is None else _destination(Path(out).expanduser(), dataset, overwrite)
    originals = (row.fields[0] for row in dataset.rows)
    language = language_code(settings.language or detect_language(originals) or ENGLISH)
    info = nli.prepare(language, settings.device)

    scores: dict[int, float] = {}
    for rows in tracked_batches(
        [row for row in dataset.rows if row.has_text], 4 * _BATCH, "Judging"
    ):
        tasks = (nli.score(row.fields[:1], row.fields[1:]) for row in rows)
        scores.update(zip((row.index for row in rows), Scheduler(_BATCH).run(tasks), strict=True))
    found = [
        Judgement(original, edited, score, None if score is None else nli.accepts(score))
        for (index, (original, edited), _) in dataset.rows
        for score in [scores.get(index)]
    ]
    if output:
        with output.writing() as draft:
            results = [(each.score, each.valid) for each in found]
            write_judgements(draft, dataset.table.columns, list(dataset.table.rows), results)
    return Judgements(found, info, output.path if output else None, dataset.text_columns)


def _read(pairs: DataSource, settings: JudgeSettings) -> Dataset:
    if isinstance(pairs, list | tuple | Iterator):
        pairs = [
            dict(zip(settings.text_column, pair, strict=True))
            if isinstance(pair, list | tuple) and len(pair) == 2
            else pair
            for pair in pairs
        ]
    try:
        return read_texts(pairs, settings.text_column, settings)
    except InputError:
        if "text_column" not in settings.model_fields_set:
            with suppress(InputError):  # if it is no export either, the first error stands
                exported = read_texts(pairs, _EXPORTED, settings)
                if "edited" not in map(str.lower, exported.table.columns):
                    return exported
        raise


def _destination(path: Path, dataset: Dataset, overwrite: bool) -> OutputFile:
    """The output is checked before the work, which a late refusal would waste."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"Cannot write {path}: --out must end in .csv.")
    if path.resolve() == Path(dataset.table.name).resolve():
        raise InputError(f"{path} is the file of pairs itself. Choose another --out.")
    return OutputFile(path, "judge", overwrite)
