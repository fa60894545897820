"""The `certify` verb."""

from collections.abc import Mapping, Sequence
from typing import Any

from robustkit.api.redaction import redactable
from robustkit.api.results import CertifyResult
from robustkit.core.errors import InputError, row_error
from robustkit.core.progress import Progress, announce
from robustkit.data.dataset import DataSource, Row, fingerprint_rows
from robustkit.data.labels import match_labels
from robustkit.defenses.certificates import Certifier
from robustkit.inputs import options as opt
from robustkit.inputs.sources import (
    data_info,
    data_source,
    model_info,
    open_model,
    read_rows,
    run_folder,
    setup_of,
    trial_texts,
    versions,
)
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.runs.base import Fingerprints
from robustkit.runs.certify import CERTIFY, CertifyRow, CertifyRun
from robustkit.runs.folder import RunFolder
from robustkit.runs.session import RunSession
from robustkit.runs.settings import CertifySettings
from robustkit.text import Text


@redactable
def certify(
    model: Any,
    data: DataSource | None = None,
    *,
    text: str | Sequence[str] | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> CertifyResult:
    """Certify how many words can change without changing a smoothed model's answer.

    The same call resumes.

    Args:
        model: A folder that `harden` wrote with `ranmask` or `safer`.
        data: As for `attack`.
        text: One text, or the two of a pair, in place of `data`.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's options. `set={"certify.draws": 5000}` tightens the bounds.
    """
    options = opt.gather(config, options | {"out": out})
    out, source = options.pop("out", None), data_source(data, text)
    settings = opt.validate(CertifySettings, options)
    arguments = opt.configure({"certify": Certifier}, settings.set)
    certifier = Certifier(**arguments["certify"])
    announce("Reading the data and loading the model…", shown=progress)
    dataset = read_rows(source, settings)
    rows = dataset.sample(settings.limit, settings.sample_seed)
    samples, smoothed = trial_texts(dataset, rows), open_model(model, settings)
    if not isinstance(smoothed, Smoothed):
        raise InputError(
            f"{smoothed.name} is not smoothed, so it has no certificate. Make one that is with "
            "robustkit harden --defense ranmask, or let robustkit attack prove rows one by one."
        )
    smoothed.prepare(samples)
    names = smoothed.classes
    classes = match_labels(dataset, names)
    run = CertifyRun(
        model=model_info(model, smoothed, random=True),
        data=data_info(source, dataset, len(rows), classes, names),
        settings=settings.model_copy(update={"set": opt.flatten(arguments)}),
        noise=smoothed.noise.model_dump(exclude={"synonyms", "uncovered"}),
        draws=certifier.draws,
        alpha=certifier.alpha,
        versions=versions(),
        fingerprints=Fingerprints(
            model=smoothed.fingerprint(),
            setup=setup_of(model, smoothed),
            data=fingerprint_rows((r.index, r.fields, classes.get(r.label or "")) for r in rows),
        ),
    )
    folder = RunFolder(run_folder(out, run), CERTIFY)
    with (
        RunSession(folder, run, fresh, progress).open() as session,
        Progress(len(rows), len(session.done), "rows", progress) as bar,
    ):
        for row in (row for row in rows if row.index not in session.done):
            session.append(_certify_row(certifier, smoothed, row, classes, settings.seed))
            bar.advance()
    return CertifyResult(folder.path)


def _certify_row(
    certifier: Certifier, model: Smoothed, row: Row, classes: Mapping[str, int | None], seed: int
) -> CertifyRow:
    index = classes.get(row.label or "")
    label = None if index is None else model.classes[index]
    record = CertifyRow(index=row.index, label=label, outcome="skipped", original=list(row.fields))
    if not row.has_text or (row.label is not None and label is None):
        return record.model_copy(update={"reason": "no label" if row.has_text else "no text"})
    try:
        found = certifier.certify(model, row.fields, seed)
    except (Exception, SystemExit) as error:
        return record.model_copy(update={"outcome": "error", "reason": row_error(error)})
    outcome = "certified" if label in (None, found["prediction"]) else "wrong"
    found["outcome"] = "abstained" if found["radius"] is None else outcome
    if found["outcome"] == "certified" and (gap := model.noise.gap(Text(row.fields))):
        found |= {"outcome": "uncovered", "reason": gap, "radius": 0}
    return record.model_copy(update=found | {"words": len(model.noise.words(Text(row.fields)))})
