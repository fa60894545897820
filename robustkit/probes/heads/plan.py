"""Plans the probes of single attention heads, whose DATA is corpora."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from robustkit.core.errors import IncompatibleError, InputError, count
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import log_progress
from robustkit.data import NEGATIONS
from robustkit.data.corpora import Corpus, read_corpus
from robustkit.inputs.sources import model_source, versions
from robustkit.models.base import full_fingerprint
from robustkit.probes.base import Probe
from robustkit.probes.heads.finetune import TASKS, NegationFinetune
from robustkit.probes.heads.relation import CorpusCounts, Heads, Item, measure_sentences
from robustkit.probes.plan import ProbePlan, ProbeRequest, open_network, with_progress
from robustkit.runs.base import DataInfo, ModelInfo
from robustkit.runs.heads import TunedModel
from robustkit.runs.probe import ProbeFingerprints, ProbeRun
from robustkit.runs.settings import TrainSettings, split_names
from robustkit.runs.train import Schedule, TrainFingerprints, TrainRun

if TYPE_CHECKING:
    from robustkit.models.hf.transformer import TransformerModel
    from robustkit.probes.heads.tagging import FineTuner

_EXAMPLE_WORDS = 12
_TUNING = Schedule(epochs=8, batch_size=16, learning_rate=4e-5)


def plan_heads(probe: Heads, request: ProbeRequest) -> ProbePlan:
    _, items, notes = _read(probe, request)
    model = _open(probe, request.model, request)
    sources = _several(request.given.get("tuned"))
    if len(sources) > 1:
        raise InputError(f"{probe.name} compares two models. negation-finetune takes several.")
    tuned = _open_like(model, probe, sources[0], request) if sources else None
    run = _header(probe, request, model, items, notes, len(items))
    if tuned:
        run.notes.append(f"The tuned model is {tuned.name}.")
        run.fingerprints.others = full_fingerprint(tuned)
    first = [item for item in items if item.corpus == items[0].corpus]
    shown = min(first, key=_awkwardness).index
    measure = partial(measure_sentences, model, tuned=tuned, shown=shown)
    return ProbePlan(run, with_progress(measure, items, "sentences", request.shown))


def plan_finetune(probe: NegationFinetune, request: ProbeRequest) -> ProbePlan:
    corpora, items, notes = _read(probe, request)
    given = {"scope": _several(request.given.get("tuned"))}
    given["control"] = _several(request.given.get("control"))
    if given["control"] and not given["scope"]:
        raise InputError("--control needs --tuned, the checkpoints to compare it with.")
    if given["scope"] and ("train" in request.given or request.settings.epochs):
        raise InputError("With --tuned nothing is trained. Leave out --train and --epochs.")
    taught = read_corpus(request.given["train"]) if "train" in request.given else corpora[0]
    model = _open(probe, request.model, request)
    plan = [(task, number) for task in TASKS for number in range(len(given[task]))]
    # The tasks alternate, so that an unfinished run has as many models of each.
    plan = plan or [(task, number) for number in range(probe.runs) for task in TASKS]
    run = _header(probe, request, model, items, notes, len(plan) + 1)
    tuner = None if given["scope"] else _tuner(model, taught, request, run)
    if tuner is None:
        run.fingerprints.others = fingerprint(
            [(t, full_fingerprint(_open_like(model, probe, given[t][n], request))) for t, n in plan]
        )

    def scored(own: "TransformerModel", **fields: Any) -> TunedModel:
        log_progress(f"Reading the heads of {fields['name']}.", request.shown)
        pooled = CorpusCounts(measure_sentences(own, items))
        if len(pooled.corpora) < len(corpora):
            raise InputError(f"Every sentence of a corpus is too long for {own.name}.")
        corpora_scores = [each.record() for each in pooled.corpora]
        return TunedModel(corpora=corpora_scores, too_long=pooled.truncated, **fields)

    def records(done: set[int]) -> Iterator[TunedModel]:
        if 0 not in done:
            yield scored(model, index=0, task="pretrained", name=model.name)
        for index, (task, number) in enumerate(plan, 1):
            if index in done:
                continue
            if tuner is None:
                own = _open(probe, given[task][number], request)
                yield scored(own, index=index, task=task, name=own.name)
                continue
            with tuner.tuned(task, number) as (own, fields):
                yield scored(own, index=index, task=task, name=f"{task} {number + 1}", **fields)

    return ProbePlan(run, records)


def _read(probe: Probe[Any], request: ProbeRequest) -> tuple[list[Corpus], list[Item], list[str]]:
    """`--limit` samples each corpus."""
    data, settings, notes = request.data, request.settings, []
    if data is None and probe.name != "negation":
        raise InputError(f"{probe.name} needs DATA: a corpus, or JSON Lines of words and anchors.")
    if data is None:
        data = NEGATIONS
        notes.append("These few bundled sentences only show the method. Give the probe a corpus.")
    many = isinstance(data, list | tuple) and all(isinstance(d, str | os.PathLike) for d in data)
    corpora = [read_corpus(each) for each in (data if many and data else [data])]
    names = _names(corpora)
    items: list[Item] = []
    for name, corpus in zip(names, corpora, strict=True):
        mixed = Random(settings.sample_seed).sample(corpus.sentences, len(corpus.sentences))
        items += [Item(i, name, s) for i, s in enumerate(mixed[: settings.limit], len(items))]
        if corpus.affixal:
            notes.append(f"Left out of {name}: {count(corpus.affixal, 'cue')} inside a word.")
    return corpora, items, notes


def _names(corpora: Sequence[Corpus]) -> list[str]:
    """The shortest names that tell the corpora apart."""
    stems = [Path(corpus.name).name.partition(".")[0] for corpus in corpora]
    short = [stem if len(stem) <= 24 else f"{stem[:8]}…{stem[-15:]}" for stem in stems]
    for names in (short, stems, [corpus.name for corpus in corpora]):
        if len(set(names)) == len(names):
            return names
    raise InputError("DATA names one corpus twice.")


def _header(
    probe: Probe[Any],
    request: ProbeRequest,
    model: "TransformerModel",
    items: Sequence[Item],
    notes: list[str],
    lines: int,
) -> ProbeRun:
    name = ", ".join(dict.fromkeys(item.corpus for item in items))
    return ProbeRun(
        kind=probe.name,
        model=ModelInfo(name=model.name, source=model_source(request.model), classes=()),
        data=DataInfo(name=name, source=None, rows=len(items), sampled=len(items)),
        settings=request.settings,
        lines=lines,
        notes=notes,
        versions=versions(),
        fingerprints=ProbeFingerprints(
            model=model.fingerprint(),
            setup=model.setup_fingerprint(),
            data=fingerprint([(item.corpus, *item.sentence[:2]) for item in items]),
        ),
    )


def _open(probe: Probe[Any], source: Any, request: ProbeRequest) -> "TransformerModel":
    """The encoder alone, since its head is not needed and may be missing."""
    from robustkit.models.hf.additive import AdditiveModel
    from robustkit.models.hf.transformer import TransformerModel

    model = open_network(probe, source, request.settings)
    if not isinstance(model, TransformerModel) or isinstance(model, AdditiveModel):
        raise IncompatibleError(
            f"{probe.name} needs a transformer's heads, and {model.name} has none."
        )
    return model.body()


def _open_like(
    model: "TransformerModel", probe: Probe[Any], source: Any, request: ProbeRequest
) -> "TransformerModel":
    other = _open(probe, source, request)
    ours, theirs = (tuple(each.attention([("a",)])[0].values.shape[:2]) for each in (model, other))
    if ours != theirs:
        raise InputError(
            f"{other.name} has {theirs[0]} layers of {theirs[1]} heads, and {model.name} has "
            f"{ours[0]} of {ours[1]}. Give a checkpoint that was fine-tuned from it."
        )
    return other


def _several(models: Any) -> list[Any]:
    """A list of models, from a list, from names with commas, or from one model."""
    if isinstance(models, str):
        return list(split_names(models))
    return models if isinstance(models, list) else [] if models is None else [models]


def _awkwardness(item: Item) -> tuple[bool, int]:
    """A good example is short, and has words on both sides of the relation."""
    words, frames, _ = item.sentence
    telling = len(frames) == 1 and 2 < len(frames[0].related) < len(words) - 4
    return not telling, abs(len(words) - _EXAMPLE_WORDS)


def _tuner(
    model: "TransformerModel", corpus: Corpus, request: ProbeRequest, run: ProbeRun
) -> "FineTuner":
    from robustkit.probes.heads.tagging import FineTuner, split
    from robustkit.training.model_init import override, training_precision

    settings = request.settings
    parts = split(corpus.sentences, settings.sample_seed)
    train, dev, test = (sum(len(each.frames) for each in part) for part in parts)
    prints = [fingerprint([each[:2] for each in part]) for part in parts]
    header = TrainRun(
        model=run.model,
        data=run.data,
        dev=None,
        train_rows=train,
        dev_rows=dev,
        settings=TrainSettings(seed=settings.seed, max_length=settings.max_length),
        schedule=override(_TUNING, **{"epochs": settings.epochs} | request.arguments["train"]),
        arithmetic=training_precision(model, settings.precision),
        versions=run.versions,
        fingerprints=TrainFingerprints(
            model=run.fingerprints.model,
            setup=run.fingerprints.setup,
            data=prints[0],
            dev_data=prints[1],
        ),
    )
    run.fingerprints.training = fingerprint(prints, asdict(header.schedule))
    run.notes.append(
        f"Each run learns from {train:,} frames of {Path(corpus.name).name} in "
        f"{header.arithmetic}, picks its epoch on {dev:,} and is scored on {test:,}. Heads are "
        "read on all of DATA, and intervals are over runs."
    )
    return FineTuner(model, parts, header, request.shown)
