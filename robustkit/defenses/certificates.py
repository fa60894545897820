"""Certified radii: how many words any attack can change without changing a smoothed prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robustkit.core.errors import InputError, row_error
from robustkit.core.hashing import seeded
from robustkit.core.progress import Progress
from robustkit.data.dataset import DataSource, Row, fingerprint_rows
from robustkit.data.labels import match_labels
from robustkit.inputs import options as opt
from robustkit.inputs.sources import (
    data_info,
    model_info,
    open_model,
    read_rows,
    run_folder,
    setup_of,
    trial_texts,
    versions,
)
from robustkit.models.wrappers.smoothed import Noise, Smoothed, count_votes
from robustkit.runs.base import Fingerprints
from robustkit.runs.certify import CERTIFY, CertifyRow, CertifyRun
from robustkit.runs.folder import RunFolder
from robustkit.runs.session import RunSession
from robustkit.runs.settings import CertifySettings, Count
from robustkit.runs.stats import clopper_pearson
from robustkit.text import Text
from robustkit.text.words import Fields

_AT_ONCE = 1000  # noised copies scored in one call


@dataclass(frozen=True)
class Certifier:
    """The parameters that `--set certify.KEY` changes."""

    draws: Count = 1000
    """The number of noised copies from which the vote share is bounded."""
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.001
    """The chance that one row's certificate is wrong."""

    def certify(self, model: Smoothed, text: Fields, seed: int) -> dict[str, Any]:
        """Certify one text, and return the fields of its record.

        The class is chosen on one sample of copies and its vote share is bounded on another. Using
        one sample for both would make the bound too high.
        """
        rng = np.random.default_rng(seeded(seed, text).getrandbits(64))
        chosen = int(count_votes(model.copies([text], model.noise.draws, rng)).argmax())
        counts = (min(_AT_ONCE, self.draws - done) for done in range(0, self.draws, _AT_ONCE))
        votes = sum(int((model.copies([text], n, rng).argmax(-1) == chosen).sum()) for n in counts)
        lower = clopper_pearson(votes, self.draws, self.alpha)
        return {
            "prediction": model.classes[chosen],
            "votes": votes,
            "lower": lower,
            "radius": radius(model.noise, Text(text), lower),
        }


def radius(noise: Noise, text: Text, lower: float) -> int | None:
    """Return how many words can change while the class keeps over half of the votes.

    `lower` is the lower bound on the class's vote share. None means that the model abstains.
    """
    if lower <= 0.5:
        return None
    return sum(1 for _ in takewhile(lambda shift: lower - shift > 0.5, noise.shifts(text)))


def certify_data(model: Any, data: DataSource, call: opt.Call) -> Path:
    """Certify each row of the sample, and return the run's folder."""
    settings = opt.validate(CertifySettings, call.options)
    arguments = opt.configure({"certify": Certifier}, settings.set)
    certifier = Certifier(**arguments["certify"])
    call.announce_loading()
    dataset = read_rows(data, settings)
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
        data=data_info(data, dataset, len(rows), classes, names),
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
    folder = RunFolder(run_folder(call, run), CERTIFY)
    with (
        RunSession(folder, run, call.fresh, call.shown).open() as session,
        Progress(len(rows), len(session.done), "rows", call.shown) as bar,
    ):
        for row in (row for row in rows if row.index not in session.done):
            session.append(_certify_row(certifier, smoothed, row, classes, settings.seed))
            bar.advance()
    return folder.path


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
