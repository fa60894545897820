"""Plans a probe that trains further models."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import DataSource
from robustkit.data.labels import match_labels
from robustkit.inputs.sources import data_info, model_source, versions
from robustkit.models.hf.additive import AdditiveModel
from robustkit.models.hf.transformer import TransformerModel
from robustkit.probes.plan import ProbePlan, ProbeRequest, open_network, untrained
from robustkit.probes.retraining.base import RetrainingProbe
from robustkit.probes.retraining.model_cache import ModelCache
from robustkit.runs.base import ModelInfo
from robustkit.runs.folder import HEADER
from robustkit.runs.probe import ProbeFingerprints, ProbeRun
from robustkit.runs.settings import DataSettings, ProbeSettings, TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder, TrainRun, Vocabulary
from robustkit.training import model_init
from robustkit.training.splits import Example, RawSplits, Splits, examples_of, labelled, make_splits

_FROZEN = (
    "The transformer stays frozen. The base is a layer of attention trained on its last states, "
    "so these figures are not about the transformer's own heads."
)


def plan_retraining(probe: RetrainingProbe, request: ProbeRequest) -> ProbePlan:
    source, data, settings = request.model, request.data, request.settings
    train, dev = request.given.get("train"), request.given.get("dev")
    encoder = untrained(source)
    origin = None if encoder else _origin(source)
    sources, training = _sources(probe, train, dev, settings, origin)
    dataset = labelled(data, settings)
    given = None if encoder else _open(probe, source, settings)
    splits, header = make_splits(sources, training, given.classes if given else ())
    if train is None and origin and origin.fingerprints.data != header.fingerprints.data:
        raise InputError(
            f"{origin.data.source} has changed since {source} was trained on it. Give --train FILE."
        )
    spec = _model_spec(given or encoder, origin, splits, header, request.arguments)

    rows = sorted(dataset.sample(settings.limit, settings.sample_seed))
    matched, notes = match_labels(dataset, splits.classes), list(header.notes)
    test = examples_of(dataset, rows, matched, splits.classes, notes)
    if shared := len({each.fields for each in splits.train} & {e.fields for e in test.values()}):
        notes.append(f"F1 flatters: {shared:,} of the texts of DATA are among the training rows.")
    if given and not isinstance(given, AdditiveModel):
        notes.append(_FROZEN)
        spec = replace(spec, max_length=None)
        test = {index: _cut(given, each) for index, each in test.items()}
        for part in (splits.train, splits.dev):
            part[:] = [_cut(given, each) for each in part]
    cache = ModelCache(given, spec, splits, header, test, request.shown)
    start = spec.vectors.sum(dim=1).round(decimals=3).tolist()
    run = ProbeRun(
        kind=probe.name,
        model=ModelInfo(
            name=given.name if given else spec.encoder,
            source=model_source(source) if given else None,
            classes=splits.classes,
        ),
        data=data_info(data, dataset, len(rows), matched, splits.classes),
        settings=settings,
        lines=len(probe.plan(cache)),
        notes=notes,
        versions=versions(),
        fingerprints=ProbeFingerprints(
            model=given.fingerprint() if given else None,
            setup=given.setup_fingerprint() if given else None,
            data=fingerprint(list(test.items())),
            training=fingerprint(header.fingerprints.model_dump(), asdict(header.schedule), start),
        ),
    )
    return ProbePlan(run, lambda done: probe.lines(cache, done))


def _model_spec(
    model: TransformerModel | str | None,
    origin: TrainRun | None,
    splits: Splits,
    header: TrainRun,
    arguments: dict[str, dict[str, Any]],
) -> model_init.ModelSpec:
    """Fresh models are made and trained as an additive MODEL was. Completes `header`."""
    settings, schedule = header.settings, model_init.ADDITIVE_SCHEDULE
    if isinstance(model, AdditiveModel):
        if arguments["vocabulary"]:
            raise InputError(f"{model.name} has its vocabulary. Leave out --set vocabulary.")
        schedule = origin.schedule if origin else schedule
        header.vectors = settings.vectors or (origin.vectors if origin else None)
        spec = model_init.spec_from_tokenizer(
            model.network.config.encoder, model.tokenizer.raw, header
        )
    else:
        encoder = model if isinstance(model, str) else "frozen"
        spec = model_init.spec_from_splits(
            encoder, splits, Vocabulary(**arguments["vocabulary"]), header
        )
    header.schedule = model_init.override(
        schedule, **{"epochs": settings.epochs} | arguments["train"]
    )
    # Cached models are found by their headers, which therefore keep only what affects training.
    header.settings = TrainSettings(seed=settings.seed, max_length=settings.max_length)
    return spec


def _origin(source: Any) -> TrainRun | None:
    """The run that trained the model, where it lies beside the weights."""
    path = Path(model_source(source) or "")
    trained = path.is_absolute() and (path / HEADER).exists()
    return TrainFolder(path, TRAIN).header() if trained else None


def _sources(
    probe: RetrainingProbe,
    train: DataSource | None,
    dev: DataSource | None,
    settings: ProbeSettings,
    origin: TrainRun | None,
) -> tuple[RawSplits, TrainSettings]:
    """`--limit` and `--sample-seed` are for DATA alone."""
    shared = settings.model_dump(include=set(TrainSettings.model_fields) - {"limit", "sample_seed"})
    if origin:
        shared["seed"] += origin.settings.seed  # so that no rerun is the base again
    if train is None and origin and origin.data.source:
        train, dev = origin.data.source, dev or (origin.dev and origin.dev.source)
        shared |= origin.settings.model_dump(include=set(DataSettings.model_fields) - {"language"})
    if train is None:
        raise InputError(f"{probe.name} trains models. Give their rows with --train FILE.")
    training = TrainSettings(**shared)
    return RawSplits.read(train, dev, training), training


def _open(probe: RetrainingProbe, source: Any, settings: ProbeSettings) -> TransformerModel:
    model = open_network(probe, source, settings)
    if not isinstance(model, TransformerModel):
        raise InputError(f"{probe.name} needs a transformers model, and {model.name} is not one.")
    return model


def _cut(model: TransformerModel, example: Example) -> Example:
    """Truncate the example to what the frozen encoder reads."""
    ends = model.visible(example.fields)
    return example._replace(fields=tuple(f[:n] for f, n in zip(example.fields, ends, strict=True)))
