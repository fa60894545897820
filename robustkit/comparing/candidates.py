"""The models of a comparison, checked against the data and each other before any work."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.comparing.methods import Hardening, Methods, Options, split_behind
from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Dataset
from robustkit.inputs.sources import (
    architecture,
    find_language,
    model_info,
    open_model,
    setup_of,
    trial_texts,
)
from robustkit.inputs.task import BoundTask, bind_task
from robustkit.models import Model
from robustkit.models.options import is_url
from robustkit.repair.standalone import SOURCE_FILE
from robustkit.runs.attack.task import task_type
from robustkit.runs.base import ModelInfo
from robustkit.runs.settings import (
    AttackSettings,
    CompareSettings,
    DataSettings,
    ServerSettings,
    TrainSettings,
    VictimSettings,
)
from robustkit.text.names import NONE, are_numbered, fold

_FOR_SERVERS = ServerSettings.model_fields.keys() - {"max_queries"}


class Candidate(NamedTuple):
    """A line of the table: a model, or how to harden one."""

    name: str
    source: Any
    info: ModelInfo
    fingerprint: str | None
    """Of the model that was given. None if it may change unseen."""
    behind: str | None = None
    hardening: Hardening | None = None
    lacks: frozenset[str] = frozenset()
    """The options that are meant for other models."""

    def options(self, shared: Options, source: Any) -> Options:
        """The options for a run on this model, or on the folder `source` that hardening gave."""
        own = {name: value for name, value in shared.items() if name not in self.lacks}
        return own | _deployed(source, self.behind)


def _deployed(source: Any, behind: str | None) -> Options:
    if behind == "repair":
        return {"preprocess": f"{Path(source) / SOURCE_FILE}:repair"}
    return {"shield": os.fspath(source), "threshold": {}, "windows": False} if behind else {}


def given_models(sources: Sequence[Any], methods: Methods, data: Dataset) -> list[Candidate]:
    """Load each model in turn, and refuse those whose classes differ."""
    if len(sources) < 2:
        raise InputError(
            "Give two models or more before DATA. To compare defenses, give one model with "
            "--train FILE and --defense NAME."
        )
    found, meanings = [], []
    has_server = any(map(is_url, sources))
    for given in sources:
        is_path = isinstance(given, str) and Path(given).exists()
        source, behind = (given, None) if is_path else split_behind(given)
        if behind == "repair" and not (Path(source) / SOURCE_FILE).is_file():
            raise InputError(f"{source} has no {SOURCE_FILE}. Give a folder that harden wrote.")
        _refuse_deployment(str(given), behind, methods.settings)
        lacks = frozenset(_FOR_SERVERS if has_server and not is_url(source) else ())
        shared = methods.shared(DataSettings, VictimSettings)
        options = {k: v for k, v in shared.items() if k not in lacks} | _deployed(source, behind)
        settings = AttackSettings.model_validate(options)
        model = open_model(source, settings, len(data.texts) == 1, find_language(settings, data))
        model.prepare(trial_texts(data, data.sample(settings.limit, 0)), data.labels())
        own = _fingerprint(source, model, settings.preprocess)
        name = f"{model.name}+{behind}" if behind else model.name
        found.append(Candidate(name, source, model_info(source, model), own, behind, None, lacks))
        _refuse_other_classes(found[0], found[-1])
        task = bind_task(settings, model)
        meanings.append(task.labels_of(data))
        _check_sides(task, meanings[-1].values(), data)
        _refuse_other_meanings(found[0], found[-1], meanings[0], meanings[-1])
    return _numbered(found)


def hardened_models(sources: Sequence[Any], methods: Methods) -> list[Candidate]:
    from robustkit.training.model_init import trainable
    from robustkit.training.setup import open_for_training

    if len(sources) != 1:
        raise InputError("--defense hardens one MODEL. Give one, followed by DATA.")
    (source,), settings = sources, methods.settings
    if name := architecture(source):
        info, own = ModelInfo(name=name, source=None, classes=()), name
    else:
        options = TrainSettings.model_validate(methods.shared(TrainSettings) | {"seed": 0})
        model = open_for_training(source, options)
        trainable(model, source, settings.is_thresholded)
        info, own = model_info(source, model), _fingerprint(source, model)
    for each in methods.hardenings:
        _refuse_deployment(each.name, each.behind, settings)
    return [
        Candidate(each.name, source, info, own, each.behind, each) for each in methods.hardenings
    ]


def _refuse_deployment(name: str, behind: str | None, settings: CompareSettings) -> None:
    if behind == "shield" and not settings.is_thresholded:
        raise InputError(f"{name}: a shield is for a detector. Name its labels with --positive.")
    if behind and settings.preprocess:
        raise InputError(f"{name} has a step in front of it already. Leave out --preprocess.")


def _fingerprint(source: Any, model: Model, preprocess: object = None) -> Any:
    parts = model.fingerprint(), setup_of(source, model, preprocess)
    return fingerprint(parts) if all(parts) else None


def _check_sides(task: BoundTask, labels: Collection[int | None], data: Dataset) -> None:
    """A detector needs negative rows for its threshold, and positive ones to be attacked."""
    task.check(labels, f"row of {data.table.name}")
    attacked = {task.skip(label) is None for label in labels if label is not None}
    if len(attacked) < task_type(task.settings).sides:
        lacking = "negative" if True in attacked else "positive"
        raise InputError(f"{data.table.name} has no {lacking} row. Give rows of both sides.")


def _refuse_other_classes(first: Candidate, other: Candidate) -> None:
    ours, theirs = first.info.classes, other.info.classes
    names = [{fold(name) for name in each} for each in (ours, theirs)]
    is_named = not any(are_numbered(each) or NONE in each for each in (ours, theirs))
    if len(ours) != len(theirs) or (is_named and names[0] != names[1]):
        raise InputError(
            f"{first.name} has the classes {listing(ours)}, and {other.name} has "
            f"{listing(theirs)}. Compare models of one task. If only the names differ, give the "
            "names of the outputs, in order, with --labels A,B."
        )


def _refuse_other_meanings(first: Candidate, other: Candidate, ours: Any, theirs: Any) -> None:
    """A number in the data is the index of an output, and two models may order theirs otherwise."""
    if any(are_numbered(each.info.classes) or NONE in each.info.classes for each in (first, other)):
        return
    for label in (label for label, index in ours.items() if index is not None):
        one, two = first.info.classes[ours[label]], other.info.classes[theirs[label]]
        if fold(one) != fold(two):
            raise InputError(
                f"The label {label} means {one} to {first.name}, and {two} to {other.name}. Write "
                "the names of the classes in the data."
            )


def _numbered(candidates: list[Candidate]) -> list[Candidate]:
    seen: Counter[str] = Counter()
    for place, each in enumerate(candidates):
        seen[each.name] += 1
        if seen[each.name] > 1:
            candidates[place] = each._replace(name=f"{each.name} ({seen[each.name]})")
    return candidates
