"""Plans and runs a probe that measures a given model row by row, in batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.core.errors import (
    IncompatibleError,
    InputError,
    RobustkitError,
    halving,
    row_error,
    unknown,
)
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Dataset, Row, load_dataset
from robustkit.data.rationales import read_rationales
from robustkit.inputs.metering import limit_texts, queries_to_explain
from robustkit.inputs.sources import (
    batch_size,
    data_info,
    model_info,
    open_model_for,
    read_rows,
    refuse_rows_past_limit,
    same_scores,
    setup_of,
    trial_texts,
    versions,
)
from robustkit.inputs.task import BoundTask, bind_task
from robustkit.models import Ability, Model
from robustkit.models.stochastic import is_stochastic
from robustkit.models.wrappers.threshold import index_of
from robustkit.probes.attribution.methods import AttributionProbe
from robustkit.probes.base import Probe, RowProbe
from robustkit.probes.inputs import Subject, passes
from robustkit.probes.plan import ProbePlan, ProbeRequest, untrained, with_progress
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.audit import attack_or_audit
from robustkit.runs.base import DataInfo
from robustkit.runs.folder import HEADER, RunFolder
from robustkit.runs.probe import ProbeFingerprints, ProbeRow, ProbeRun
from robustkit.text import Text, Variant
from robustkit.text.names import match_label
from robustkit.text.words import Fields

# Rows are sorted by length within this many batches. That is enough to limit padding, and few
# enough that an unfinished run is not biased toward short or long rows.
_SORTED_TOGETHER = 4


class ProbeInput(NamedTuple):
    """One row to probe. `edited` is its adversarial version, if the data is an attack's run."""

    index: int  # type: ignore[assignment]
    fields: Fields
    label: str | None
    edited: Variant | None = None
    rationale: Sequence[tuple[int, int]] = ()
    slice: str | None = None


def measure_rows(
    probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]
) -> Iterator[ProbeRow]:
    """Yield a record for each row. Rows without any word are skipped."""
    size = subject.batch_size * _SORTED_TOGETHER
    for start in range(0, len(tasks), size):
        usable = []
        for task in tasks[start : start + size]:
            if all(field.strip() for field in task.fields) and Text(task.fields).words:
                usable.append(task)
            else:
                yield _record(probe, task, outcome="skipped", reason="It has no words.")
        for group in passes(subject, [task.fields for task in usable]):
            yield from _measure(probe, subject, [usable[row] for row in group])


def _measure(probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]) -> list[ProbeRow]:
    def attempt(part: Sequence[ProbeInput], is_half: bool) -> list[ProbeRow] | RobustkitError:
        try:
            return _records(probe, subject, part)
        except InputError:
            raise  # The fault lies with the model, so every other row would fail too.
        except (Exception, SystemExit) as error:
            # The error itself would keep the batch's tensors alive while its halves run.
            return RobustkitError(row_error(error) if len(part) == 1 else "")

    settled: list[ProbeRow | RobustkitError] = halving(attempt, tasks)
    return [
        _record(probe, task, outcome="error", reason=str(found))
        if isinstance(found, RobustkitError)
        else found
        for task, found in zip(tasks, settled, strict=True)
    ]


def _records(probe: RowProbe[Any], subject: Subject, tasks: Sequence[ProbeInput]) -> list[ProbeRow]:
    cases = [
        replace(case, edited=task.edited, label=task.label, rationale=task.rationale)
        for case, task in zip(subject.cases([task.fields for task in tasks]), tasks, strict=True)
    ]
    if not all(case.seen for case in cases):
        raise ValueError("the length limit cuts off every word")
    return [
        _record(
            probe,
            task,
            prediction=subject.model.classes[case.predicted],
            probability=case.probabilities[case.predicted],
            truncated=case.truncated,
            **found,
        )
        for task, case, found in zip(tasks, cases, probe.measure(subject, cases), strict=True)
    ]


def _record(probe: RowProbe[Any], task: ProbeInput, **found: Any) -> ProbeRow:
    if strange := found.keys() - probe.line.model_fields.keys():
        raise unknown(f"field of {probe.line.__name__}:", min(strange), probe.line.model_fields)
    own: dict[str, Any] = {"index": task.index, "label": task.label, "slice": task.slice}
    return probe.line(**own, original=list(task.fields), **found)


class Sample(NamedTuple):
    """The model that a probe measures, ready for the rows that it is measured on."""

    subject: Subject
    task: BoundTask
    rows: list[Row]
    labels: dict[str, int | None]
    """The class of each label, as the data writes it."""
    info: DataInfo

    def header(
        self,
        probe: Probe[Any],
        request: ProbeRequest,
        data: str,
        lines: int | None,
        notes: list[str],
    ) -> ProbeRun:
        """`data` is the fingerprint of what the probe reads."""
        source, model, settings = request.model, self.subject.model, request.settings
        setup = setup_of(source, model, settings.preprocess)
        return ProbeRun(
            kind=probe.name,
            model=model_info(source, model),
            data=self.info,
            settings=settings,
            lines=lines,
            notes=notes,
            versions=versions(),
            fingerprints=ProbeFingerprints(model=model.fingerprint(), setup=setup, data=data),
        )


def open_sample(
    probe: Probe[Any], request: ProbeRequest, dataset: Dataset, attack: AttackRun | None = None
) -> Sample:
    """If the rows are the flips of an `attack`, they have its labels and are a plain sample."""
    source, settings = request.model, request.settings
    if untrained(source):
        raise InputError(
            f"{probe.name} needs a trained model. Make one with: robustkit train {source} DATA "
            "--out DIR."
        )
    rows = dataset.sample(settings.limit, settings.sample_seed)
    samples = trial_texts(dataset, rows)
    model = open_model_for(dataset, source, settings)
    model.prepare(samples, attack.model.classes if attack else dataset.labels())
    _require(probe, model)
    if is_stochastic(model, samples):
        raise IncompatibleError(
            f"{model.name} is non-deterministic, so its scores cannot be explained."
        )
    task = bind_task(settings, model, request.shown)
    labels = {} if attack else task.labels_of(dataset)
    if balanced := [] if attack else task.sample(dataset, labels, samples):
        rows, samples = balanced, trial_texts(dataset, balanced)
    refuse_rows_past_limit(model, dataset, rows)
    info = data_info(request.data, dataset, len(rows), labels, model.classes, bool(balanced))
    subject = Subject(model, samples, settings.seed, batch_size(settings, model))
    return Sample(subject, task, rows, labels, info)


def plan_rows(probe: RowProbe[Any], request: ProbeRequest) -> ProbePlan:
    settings, attack = request.settings, _attack_run(probe, request.data)
    header = attack.header() if attack else None
    flips = [row for row in attack.rows() if row.outcome.flipped] if attack else []
    if attack and not flips:
        raise InputError(f"{attack.path} holds no flip, so there is nothing to compare.")
    originals = [(*row.original, row.label) for row in flips]
    dataset = load_dataset(originals) if attack else read_rows(request.data, settings)
    rationales = read_rationales(dataset) if probe.reads_rationales else {}
    if attack and settings.by:
        raise InputError("--by needs a file as DATA, since an attack's run has no other columns.")
    value_of = dataset.values_in(settings.by)
    sample = open_sample(probe, request, dataset, header)
    subject, model = sample.subject, sample.subject.model
    if settings.target is not None:
        subject = replace(subject, target=index_of(settings.target, model.classes, "--target"))

    def label(written: str | None) -> str | None:
        index = sample.labels.get(written or "", match_label(written or "", model.classes))
        return (written or None) if index is None else model.classes[index]

    tasks = [
        ProbeInput(
            r.index, r.fields, label(r.label), None, rationales.get(r.index, ()), value_of(r.index)
        )
        for r in sample.rows
    ]
    if attack and header:
        for place, task in enumerate(tasks):
            flip = flips[task.index]
            edited = Variant(Text(task.fields), tuple(flip.edits))
            tasks[place] = task._replace(index=flip.index, edited=edited)
        sample = sample._replace(info=_attack_info(header, attack.path, len(flips), len(tasks)))
    probe = probe.fitted_to(subject)
    queries = queries_to_explain((task.fields for task in tasks), probe.queries_per_word)
    limit_texts(model, queries * (4 if attack else 1))  # both texts, for up to two targets
    probe.check(subject)
    read = [
        (*t[:3], t.edited and t.edited.edits, *t.rationale, *filter(None, [t.slice])) for t in tasks
    ]
    run = sample.header(probe, request, fingerprint(read), len(tasks), probe.notes(subject))
    run.attack = sample.info.source if attack else None
    records = with_progress(partial(measure_rows, probe, subject), tasks, "rows", request.shown)
    return ProbePlan(run, records, lambda saved: [] if run.is_pinned else _rescore(subject, saved))


def _attack_run(probe: RowProbe[Any], data: Any) -> RunFolder[Any, AttackRow, Any] | None:
    if not (isinstance(data, str | os.PathLike) and (Path(data).expanduser() / HEADER).exists()):
        return None
    if not probe.follows_attacks:
        raise InputError(
            f"{probe.name} takes a file as DATA. Only explain and agreement take an attack's run "
            "folder; `robustkit export` turns one into a file."
        )
    return attack_or_audit(Path(data).expanduser())


def _attack_info(saved: AttackRun, path: Path, flips: int, sampled: int) -> DataInfo:
    folder = path.resolve()
    changes = {"name": str(folder), "source": str(folder), "rows": flips, "sampled": sampled}
    return saved.data.model_copy(update=changes | {"class_rows": {}, "balanced": False})


def _require(probe: Probe[Any], model: Model) -> None:
    try:
        model.require(probe.needs, by=probe.name)
    except IncompatibleError as error:
        if isinstance(probe, AttributionProbe) and (advice := probe.advice(model)):
            raise IncompatibleError(f"{error} {advice}") from None
        raise
    if Ability.ATTENTION in probe.needs:
        model.pooling()


def _rescore(subject: Subject, saved: Iterable[ProbeRow]) -> list[str]:
    model, rows = subject.model, [row for row in saved if row.prediction]
    for start in range(0, len(rows), subject.batch_size):
        batch = rows[start : start + subject.batch_size]
        now = model.probabilities([tuple(row.original) for row in batch])
        for row, scores in zip(batch, now, strict=True):
            own = scores[model.classes.index(row.prediction or "")]
            if not same_scores(model, own, row.probability or 0):
                return ["the model scores the saved rows differently now"]
    return []
