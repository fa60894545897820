"""The probe `shortcuts`, and the plan of its run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from robustkit.core.errors import IncompatibleError, InputError, count, describe
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import Progress, log_progress
from robustkit.data.dataset import Row
from robustkit.inputs.further import read_negatives
from robustkit.inputs.metering import limit_texts
from robustkit.inputs.sources import find_language, read_rows
from robustkit.models import Ability, Model
from robustkit.models.batching import characters
from robustkit.models.hf.download import fetch, pinned
from robustkit.probes.base import Findings, Probe
from robustkit.probes.plan import ProbePlan, ProbeRequest
from robustkit.probes.rows import Sample, open_sample
from robustkit.probes.shortcuts.hosts import Host, Inserter
from robustkit.probes.shortcuts.listing import read_list, write_list
from robustkit.runs.attack.task import task_type
from robustkit.runs.folder import PHRASES
from robustkit.runs.probe import ProbeRun
from robustkit.runs.settings import FilePath
from robustkit.runs.shortcuts import SHORTCUTS, ProbedPhrase, ShortcutSummary, strongest_first
from robustkit.text import Text, Variant
from robustkit.text.languages import ENGLISH

QUERIES, SERVED_QUERIES, FEWEST_QUERIES = 20_000, 3000, 500
_NLI = "cross-encoder/nli-deberta-v3-xsmall"
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_USUAL_LENGTH = 200  # characters; longer rows get fewer queries by default
_QUERIES_PER_ROW = 20  # of the sample, unless --limit is given
_FEW_ROWS = 30  # on which a phrase must flip over a third to be proved


@dataclass(frozen=True)
class Shortcuts(Probe[ProbedPhrase]):
    """Finds words and phrases that decide the answer, and proves each in other rows."""

    queries: Annotated[int, Field(ge=FEWEST_QUERIES)] | None = None
    """About how many texts to score. Default: 20,000, down to 3,000 for long rows or a server."""
    phrases: FilePath | None = None
    """A `shortcuts.csv`, or a run that has one, whose phrases are tested in any case."""
    search: bool = True
    """Whether to look for other phrases than those."""
    encoder: str | None = "auto"
    """The sentence encoder that says which phrases are related to a class, or None."""
    nli: str | None = "auto"
    """The NLI model that says which English phrases praise or blame, or None."""

    name = SHORTCUTS
    line = ProbedPhrase
    summary = ShortcutSummary
    unit = "phrase"
    takes = frozenset({"negatives"})
    takes_any_model = True

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def conclude(self, run: ProbeRun, lines: list[ProbedPhrase]) -> Findings:
        proved = strongest_first(lines)
        shortcuts = [each for each in proved if not each.carries]
        verdict = (
            f"Of {count(len(lines), 'phrase')} tested, {len(shortcuts):,} "
            f"{'is a shortcut' if len(shortcuts) == 1 else 'are shortcuts'}. "
            "A shortcut changes the answer more often than control words do, and does not plainly "
            "carry the label. No method knows that for certain, so read the examples."
        )
        if (rows := min(each.flip_rate.total for each in lines)) < _FEW_ROWS:
            few = count(rows, "row")
            verdict += f" Some were tested on only {few}, which can prove few. Give more rows."
        more = {"shortcuts": shortcuts, "carriers": [each for each in proved if each.carries]}
        return Findings({}, verdict, more=more | {"leanings": _leanings(lines)})

    def findings(self, run: ProbeRun, lines: Iterable[ProbedPhrase]) -> Findings:
        if (saved := list(lines)) or run.status != "finished":
            return super().findings(run, saved)._replace(rows=run.data.sampled)
        verdict = "No word or phrase moved the model on the rows that nominate, so none was tested."
        return Findings({}, verdict, rows=run.data.sampled)

    def save(self, lines: Sequence[ProbedPhrase], folder: Path) -> None:
        proved = sorted(strongest_first(lines), key=lambda each: bool(each.carries))
        if listed := [*proved, *_leanings(lines)]:
            write_list(folder / PHRASES, listed)


def usual_queries(model: Model, rows: Sequence[Row], most: int = QUERIES) -> int:
    """Long rows get fewer queries, and a server gets as few as the longest do."""
    length = float(np.mean([characters(row.fields) for row in rows[:1000]])) / _USUAL_LENGTH
    least = round(most * SERVED_QUERIES / QUERIES)
    scaled = least if model.traits.is_served else max(round(most / max(length, 1)), least)
    return max(scaled, min(most, SERVED_QUERIES // 2))


def _leanings(lines: Sequence[ProbedPhrase]) -> list[ProbedPhrase]:
    leaning = (each for each in lines if each.leans and each.fix)
    return sorted(leaning, key=lambda each: (-each.shift.value if each.shift else 0, each.index))


def plan_shortcuts(probe: Shortcuts, request: ProbeRequest) -> ProbePlan:
    if not (probe.search or probe.phrases):
        raise InputError("Without a search, there is nothing to test. Set shortcuts.phrases too.")
    settings, dataset = request.settings, read_rows(request.data, request.settings)
    task_type(settings).check(settings)
    usual = (probe.queries or (SERVED_QUERIES if settings.api else QUERIES)) // _QUERIES_PER_ROW
    limited = settings.model_copy(update={"limit": settings.limit or max(usual, 300)})
    sample = open_sample(probe, request._replace(settings=limited), dataset)
    model, language = sample.subject.model, find_language(settings, dataset)
    given = list(read_list(probe.phrases, model.classes)) if probe.phrases else []
    negatives = read_negatives(sample.task, dataset).sample(usual, 0) if settings.negatives else []
    queries = probe.queries or usual_queries(model, sample.rows)
    limit_texts(model, 2 * queries + len(sample.rows) + len(negatives) + len(given) * 200)
    readers, notes = _readers(probe, language)
    rows, more = _hosts(sample, sample.rows), _hosts(sample, negatives, is_harmless=True)
    inserter = Inserter(sample.subject, sample.task, language)
    if not any(len(inserter.toward(label, rows)) > 1 for label in range(len(model.classes))):
        raise IncompatibleError(
            f"{probe.name} needs rows that {model.name} gets right, and the sample has too few."
        )

    def records(done: set[int]) -> Iterator[ProbedPhrase]:
        from robustkit.probes.shortcuts.meaning import Readers  # the lexicons load slowly
        from robustkit.probes.shortcuts.search import ShortcutSearch

        search = ShortcutSearch(inserter, rows, more, queries, Readers(*readers))
        log_progress("Nominating phrases, and screening them.", request.shown and probe.search)
        found = search.candidates() if probe.search else []
        with Progress(len({*given, *found}), len(done), "phrases", request.shown) as bar:
            for line in search.prove(found, given, done):
                yield line
                bar.advance()

    read = [(row.index, row.fields, row.label) for row in (*sample.rows, *negatives)]
    run = sample.header(probe, request, fingerprint(read, given, readers), None, notes)
    return ProbePlan(run, records, lambda saved: [] if run.is_pinned else _recheck(inserter, saved))


def _readers(probe: Shortcuts, language: str) -> tuple[list[str | None], list[str]]:
    """The encoder and the NLI model, and notes. They only sort the findings, so a run that cannot
    download a default one goes on, and says so."""
    names, notes = [], []
    for given, default in zip((probe.encoder, probe.nli), _default_readers(language), strict=True):
        name = default if given == "auto" else given
        try:
            if name:
                fetch(pinned(name))
        except InputError as error:
            if given != "auto":
                raise
            notes.append(f"Without {name}, more words pass for shortcuts. {describe(error)}")
            name = None
        names.append(name)
    return names, notes


def _default_readers(language: str) -> tuple[str | None, str | None]:
    return (_ENCODER, _NLI) if language == ENGLISH else (_MULTILINGUAL_ENCODER, None)


def _hosts(sample: Sample, rows: Sequence[Row], is_harmless: bool = False) -> list[Host]:
    """The rows that have words and that the model answers."""
    texts = [(row, text) for row in rows if row.has_text and (text := Text(row.fields)).words]
    answers, hosts = sample.subject.answers([row.fields for row, _ in texts]), []
    harmless = next(filter(sample.task.is_clean, range(answers.shape[1])))
    for (row, text), logits in zip(texts, answers, strict=True):
        label = int(logits.argmax()) if row.label is None else sample.labels[row.label]
        if label is not None and not np.isnan(logits).any():
            hosts.append(Host(row.index, text, harmless if is_harmless else label, logits))
    return hosts


def _recheck(inserter: Inserter, saved: Iterable[ProbedPhrase]) -> list[str]:
    """Tell from the saved flips whether a model without a fingerprint has changed."""
    flips = [(flip, each.label) for each in saved for flip in each.examples[:1]]
    texts = [Variant(Text(tuple(flip.original)), (flip.edit,)).fields for flip, _ in flips]
    answers, classes = (
        inserter.subject.answers(texts).argmax(axis=1),
        inserter.subject.model.classes,
    )
    pairs = zip(flips, answers, strict=True)
    is_same = all(inserter.task.alike(classes.index(label))[now] for (_, label), now in pairs)
    return [] if is_same else ["the model answers the saved rows differently now"]
