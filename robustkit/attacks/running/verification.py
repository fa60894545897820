"""Replaying a run's flips on its own model, or measuring their transfer to another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from robustkit.attacks.running.fitting import saved_searches
from robustkit.attacks.scheduler import Scheduler, Service, Steps
from robustkit.attacks.searches.fitted import FittedSearch
from robustkit.core.errors import InputError, RobustkitError, describe, listing
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import (
    batch_size,
    model_source,
    open_model,
    same_scores,
    setup_of,
    versions,
)
from robustkit.models import Ability, Model
from robustkit.models.base import NotALabel
from robustkit.models.stochastic import is_stochastic, sampler_for
from robustkit.runs.attack.records import AttackRow, AttackRun, Mismatch, Verification
from robustkit.runs.attack.summary import AttackFolder
from robustkit.runs.attack.task import task_of
from robustkit.runs.session import differing_versions
from robustkit.runs.settings import VictimSettings
from robustkit.runs.stats import wilson
from robustkit.text import Text, Variant
from robustkit.text.names import are_numbered, fold, match_label
from robustkit.text.words import Fields

_COMPARED = 16  # rows


class _Replay(NamedTuple):
    """A saved success with the model's answers now, in the run's class names."""

    row: AttackRow
    before: str | None
    after: str | None
    """None, like `before`, for a chat model's reply that is no label."""


def verify_run(folder: AttackFolder, model: Any, options: dict[str, Any]) -> Verification:
    with metered("verify", model, None, opt.Call(options, fresh=True)) as meter:
        return _verify(folder, model, options).model_copy(update={"texts_sent": meter.total})


def _successes(folder: AttackFolder) -> Iterator[AttackRow]:
    return (row for row in folder.rows() if row.outcome.flipped)


def _verify(folder: AttackFolder, model: Any, options: dict[str, Any]) -> Verification:
    saved = folder.header()
    victim, settings = _open(saved, model, options)
    weights = victim.fingerprint()
    same_weights = None if weights is None else weights == saved.fingerprints.model
    replaying = (
        model is None or same_weights or (weights is None and _same_name(saved, model, victim))
    )
    if model is not None and settings.api_model != saved.settings.api_model:
        replaying = False
    source = saved.model.source if model is None else model
    setup = setup_of(source, victim, settings.preprocess)
    if (
        same_weights
        and setup
        and saved.fingerprints.setup
        and not differing_versions(saved.versions, versions())
    ):
        same_weights = setup == saved.fingerprints.setup
        replaying = same_weights or model is None or _same_name(saved, model, victim)

    fitted = {} if replaying else saved_searches(saved)
    rows = (row for row in folder.rows() if row.outcome.counts) if fitted else _successes(folder)
    samples = [tuple(row.original) for row in islice(rows, _COMPARED)]
    replays: Iterator[_Replay] = iter(())
    fitted_rates = {}
    if samples:
        victim.prepare(samples, saved.model.classes)
        victim.require({Ability.LABELS}, by="verify")
        names = _run_names(saved, victim)
        random = is_stochastic(victim, samples) or (replaying and saved.model.random)
        if victim.traits.is_served and not (replaying or random):
            replaying = _is_copy(victim, names, folder)
        logits = sampler_for(victim).verdict if random else victim.logits
        predict: Service[Fields, str] = Service(
            lambda texts: [names[index] for index in logits(texts).argmax(axis=1)]
        )
        scheduler = Scheduler(batch_size(settings, victim))
        for name, search in () if replaying else fitted.items():
            tries = (_flips(row, saved, name, search, predict) for row in folder.rows())
            flips = Counter(scheduler.run(tries))
            if rate := wilson(flips[True], flips[True] + flips[False]):
                fitted_rates[name] = rate
        replays = scheduler.run(
            _replay(r, r.adversarial or (), predict) for r in _successes(folder)
        )

    successes = eligible = held = non_labels = 0
    mismatches = []
    for replay in replays:
        successes += 1
        reason = _fault(replay, saved)
        eligible += replaying or replay.before in task_of(saved).right(replay.row.label)
        held += reason is None
        non_labels += None in (replay.before, replay.after)
        if reason and replaying:
            mismatches.append(Mismatch(index=replay.row.index, reason=reason))
    return Verification(
        mode="replay" if replaying else "transfer",
        model=victim.name,
        successes=successes,
        rate=wilson(held, eligible),
        fitted_rates=fitted_rates,
        same_weights=same_weights,
        mismatches=mismatches,
        non_labels=non_labels,
    )


def _is_copy(model: Model, names: Sequence[str], folder: AttackFolder) -> bool:
    """Whether the model gives the run's own scores to the flips' originals."""
    rows = list(islice((row for row in _successes(folder) if row.scores_before), _COMPARED))
    classes = folder.header().model.classes
    if not rows or Ability.SCORES not in model.abilities or sorted(names) != sorted(classes):
        return False
    try:
        scores = model.probabilities([tuple(row.original) for row in rows])
    except RobustkitError:  # replaying that row will say why
        return False
    in_run_order = scores[:, [names.index(name) for name in classes]]
    return same_scores(model, in_run_order, [row.scores_before or [] for row in rows])


def _open(saved: AttackRun, model: Any, options: dict[str, Any]) -> tuple[Model, VictimSettings]:
    if model is None and saved.model.source is None:
        raise InputError(
            f"This run attacked {saved.model.name}, a Python object that cannot be loaded again. "
            "Give it with --model, or as robustkit.verify(run, model)."
        )
    own = {"labels", "max_length", "threshold", "prompt", "preprocess", "positive"}
    # Not `api_key_env`: a run folder from elsewhere could then send any variable to any host.
    own |= {"outputs", "chat_template", "windows", "shield", "api", "api_model"}
    as_saved = saved.settings.model_dump(include=own)
    source = saved.model.source if model is None else model
    same = model is None or model_source(model) == saved.model.source
    options = (as_saved if same else {"positive": saved.positive}) | options
    if str(options.get("preprocess")).startswith("<"):
        raise InputError(
            f"This run cleaned with {options['preprocess']}. Give it again, as preprocess."
        )
    settings = opt.validate(VictimSettings, options)
    single_texts = len(saved.data.text_columns) == 1
    return open_model(source, settings, single_texts, saved.language), settings


def _same_name(saved: AttackRun, source: Any, model: Model) -> bool:
    if saved.model.source is not None:
        return model_source(source) == saved.model.source
    return model.name == saved.model.name


def _run_names(saved: AttackRun, model: Model) -> Sequence[str]:
    """The run's name for each of the model's classes: by name, or by order if one side has none."""
    ours = saved.model.classes
    matches = [match_label(name, ours) for name in model.classes]
    if None not in matches:
        return [ours[index] for index in matches if index is not None]
    if len(ours) == len(model.classes) and (are_numbered(ours) or are_numbered(model.classes)):
        return ours
    raise InputError(
        f"{model.name} has the classes {listing(model.classes)}, and the run has {listing(ours)}. "
        "Give the run's names for its outputs, in order, with --labels A,B."
    )


def _replay(row: AttackRow, edited: Sequence[str], predict: Service[Fields, str]) -> Steps[_Replay]:
    try:
        answers = yield from predict.ask_tolerating(NotALabel, [tuple(row.original), tuple(edited)])
    except Exception as error:
        raise RobustkitError(f"The model failed on row {row.index}. {describe(error)}") from error
    return _Replay(row, *(None if isinstance(each, NotALabel) else each for each in answers))


def _flips(
    row: AttackRow, saved: AttackRun, name: str, search: FittedSearch, predict: Service[Fields, str]
) -> Steps[bool | None]:
    """Whether what the attack fitted flips the row, even if it did not on the run's own model. None
    if the row is of a class that it aims at, or this model is wrong on it."""
    if not row.outcome.counts or row.label in saved.fitted[name].aim:
        return None
    columns, edited = saved.data.text_columns, saved.settings.edit_column
    field = list(map(fold, columns)).index(fold(edited)) if edited else 0
    variant = search.apply(saved.fitted[name].value, Text(tuple(row.original)), field)
    _, before, after = yield from _replay(row, variant.fields, predict)
    right, target = task_of(saved).right(row.label), saved.settings.target
    if before not in right:
        return None
    if after is None:
        return False
    if target is not None:
        return match_label(target, saved.model.classes) == saved.model.classes.index(after)
    return after not in right


def _fault(replay: _Replay, saved: AttackRun) -> str | None:
    """Why the saved flip does not hold on this model, or None if it holds."""
    row, before, after = replay
    try:
        rebuilt = list(Variant(Text(tuple(row.original)), tuple(row.edits)).fields)
    except ValueError:
        rebuilt = None
    if rebuilt != row.adversarial:
        return "its edits do not give the saved text"
    if before is None or after is None:
        return "the model's reply is none of its labels"
    right = task_of(saved).right(row.label)
    if before not in right:
        return f"the original is now classified {before}, not {row.label}"
    missed_target = saved.settings.target is not None and after != row.prediction_after
    if after in right or missed_target:
        return f"the edited text is now classified {after}, not {row.prediction_after}"
    return None
