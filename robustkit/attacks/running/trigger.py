"""A run's trigger: the rows that are set aside for it, and fitting its phrase to them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.constraints import most_added
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.goals import Predict, evading, targeted
from robustkit.attacks.recipes import Recipe
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.searches.append import NeutralWords
from robustkit.attacks.searches.trigger import Trigger, TriggerFitter
from robustkit.core.errors import InputError, RobustkitError, count, describe
from robustkit.data.dataset import Dataset, Row
from robustkit.models import Ability, Model
from robustkit.models.base import NotALabel
from robustkit.models.logits import Array
from robustkit.runs.attack.records import TriggerInfo
from robustkit.text import Text

_FEWEST_ROWS = 2
_WORDS = 10_000
_AIMS = 2  # classes that a trigger is fitted for, if the run names none


class TriggerTask(NamedTuple):
    """What fitting needs to know of a run. `classes` maps the data's labels to the model's."""

    model: Model
    rows: Sequence[Row]
    classes: Mapping[str, int | None]
    target: int | None
    positive: Collection[int]
    field: int | None


def trigger_of(recipes: Sequence[Recipe]) -> tuple[Recipe, Trigger] | None:
    return next(((r, r.search) for r in recipes if isinstance(r.search, Trigger)), None)


def set_aside(
    recipes: Sequence[Recipe],
    dataset: Dataset,
    sample: Sequence[Row],
    is_attacked: Callable[[Row], bool],
    seed: int,
) -> tuple[list[Row], list[Row]]:
    """Return the rows to attack and the rows to fit on, which share no text.

    The latter come from outside the sample. If too few are left there, the sample gives up its
    last rows, but never more than half of all that could be attacked.
    """
    found = trigger_of(recipes)
    if found is None or found[1].phrase:
        return list(sample), []
    wanted, sampled = found[1].rows, {row.fields for row in sample}
    others = (row for row in dataset.shuffled(seed) if row.fields not in sampled)
    fitting = list(islice((row for row in others if row.has_text and is_attacked(row)), wanted))
    inside = [row for row in sample if row.has_text and is_attacked(row)]
    wanted = min(wanted, (len(fitting) + len(inside)) // 2)
    fitting += inside[::-1][: max(wanted - len(fitting), 0)]
    taken = {row.fields for row in fitting}
    if len(fitting) < _FEWEST_ROWS or all(row.fields in taken for row in inside):
        raise InputError(
            f"trigger is fitted on some rows and reported on others, so it needs at least "
            f"{2 * _FEWEST_ROWS} different texts to attack. Give more rows, or a phrase to try "
            "with --set trigger.phrase=TEXT."
        )
    return [row for row in sample if row.fields not in taken], fitting


def with_phrase(recipes: Sequence[Recipe], trigger: TriggerInfo | None) -> list[Recipe]:
    return [
        replace(recipe, search=replace(recipe.search, phrase=trigger.phrase))
        if trigger and isinstance(recipe.search, Trigger)
        else recipe
        for recipe in recipes
    ]


def fit_trigger(
    recipes: Sequence[Recipe], task: TriggerTask, victim: Victim, scheduler: Scheduler
) -> TriggerInfo | None:
    """Fit a phrase for each aim, and keep the one that flips most of the rows set aside."""
    if (found := trigger_of(recipes)) is None:
        return None
    recipe, search = found
    if search.phrase:
        return TriggerInfo(phrase=search.phrase)
    try:
        (fitters,) = scheduler.run([_fitters(task, victim, most_added(recipe.constraints))])
        phrases = list(scheduler.run(fitter.fit(search.words) for fitter in fitters))
    except RobustkitError:
        raise
    except Exception as error:
        raise RobustkitError(
            f"The model failed while the trigger was fitted. {describe(error)}"
        ) from error
    best = max(range(len(phrases)), key=lambda index: phrases[index].flips)
    return TriggerInfo(
        phrase=phrases[best].phrase,
        aim=tuple(task.model.classes[i] for i in np.flatnonzero(fitters[best].goal.wanted)),
        fitted_on=tuple(sorted(row.index for row in task.rows)),
        queries=len(task.rows) + sum(fitter.queries for fitter in fitters),
    )


def _fitters(task: TriggerTask, victim: Victim, max_added: float) -> Steps[list[TriggerFitter]]:
    model = task.model
    found = yield from victim.search.ask_tolerating(NotALabel, [row.fields for row in task.rows])
    usable = [(r, x) for r, x in zip(task.rows, found, strict=True) if not isinstance(x, NotALabel)]
    task = task._replace(rows=[row for row, _ in usable])
    outputs = np.array([logits for _, logits in usable]).reshape(-1, len(model.classes))
    answers = outputs.argmax(axis=1).tolist()
    labels = [
        answer if row.label is None else task.classes[row.label]
        for row, answer in zip(task.rows, answers, strict=True)
    ]
    right = [
        index
        for index, (label, answer) in enumerate(zip(labels, answers, strict=True))
        if (answer in task.positive if task.positive else answer == label != task.target)
    ]
    if not right:
        raise InputError(
            f"No trigger can be fitted: of the {count(len(task.rows), 'row')} set aside for it, "
            "the model classifies none correctly that it could attack. Check --labels."
        )
    examples = zip((row.fields for row in task.rows), labels, strict=True)
    vocabulary = NeutralWords(examples, for_detector=bool(task.positive))
    fitters = []
    for goal in _goals(task, outputs[right]):
        words = vocabulary.toward(np.flatnonzero(goal.wanted).tolist(), _WORDS)
        texts = [Text(task.rows[i].fields) for i in right if not goal.wanted[answers[i]]]
        embedded = words and Ability.GRADIENTS in model.abilities
        embeddings = model.word_embeddings(words).astype(np.float64) if embedded else None
        # Harmless words in front do not make a detector's positive row harmless.
        alone = not task.positive
        fitters.append(
            TriggerFitter(victim, texts, task.field, goal, words, embeddings, alone, max_added)
        )
    return fitters


def _goals(task: TriggerTask, outputs: Array) -> list[Predict]:
    """One phrase can lead only one way. Without an aim, try the commonest runners-up."""
    classes = len(task.model.classes)
    if task.positive:
        return [evading(task.positive, classes)]
    if task.target is not None:
        return [targeted(task.target, classes)]
    runners_up = Counter(np.argsort(-outputs, axis=1, kind="stable")[:, 1].tolist())
    return [targeted(aim, classes) for aim, _ in runners_up.most_common(_AIMS)]
