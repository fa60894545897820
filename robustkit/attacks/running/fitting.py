"""The step before the rows: setting some aside, and fitting each `FittedSearch` on them."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.constraints import most_added
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.goals import Predict
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.searches.fitted import FittedSearch, Fitting
from robustkit.core.errors import InputError, RobustkitError, count, describe
from robustkit.data.dataset import Dataset, Row
from robustkit.inputs import options as opt
from robustkit.inputs.task import BoundTask
from robustkit.models.base import NotALabel
from robustkit.models.logits import Array
from robustkit.runs.attack.records import AttackRun, Fitted
from robustkit.text import Text

_FEWEST_ROWS = 2
_AIMS = 2  # classes that an attack is fitted for, if the run names none


class SetAside(NamedTuple):
    """The rows to fit on, and their run's goal. `classes` maps the data's labels to the model's."""

    task: BoundTask
    rows: Sequence[Row]
    classes: Mapping[str, int | None]
    field: int | None


def unfitted(recipes: Sequence[Recipe]) -> dict[str, FittedSearch]:
    """The searches that have still to be fitted, by the names of their attacks."""
    found = {r.name: r.search for r in recipes if isinstance(r.search, FittedSearch)}
    return {name: search for name, search in found.items() if search.value is None}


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
    if not (searches := unfitted(recipes)):
        return list(sample), []
    wanted = max(search.rows for search in searches.values())
    sampled = {row.fields for row in sample}
    others = (row for row in dataset.shuffled(seed) if row.fields not in sampled)
    fitting = list(islice((row for row in others if row.has_text and is_attacked(row)), wanted))
    inside = [row for row in sample if row.has_text and is_attacked(row)]
    wanted = min(wanted, (len(fitting) + len(inside)) // 2)
    fitting += inside[::-1][: max(wanted - len(fitting), 0)]
    taken = {row.fields for row in fitting}
    if len(fitting) < _FEWEST_ROWS or all(row.fields in taken for row in inside):
        raise InputError(
            f"{next(iter(searches))} is fitted on some rows and reported on others, so it needs at "
            f"least {2 * _FEWEST_ROWS} different texts to attack. Give more rows, or use --set to "
            "give it what it would fit, as in --set trigger.phrase=TEXT."
        )
    return [row for row in sample if row.fields not in taken], fitting


def fitted_recipes(
    recipes: Sequence[Recipe],
    saved: dict[str, Fitted],
    aside: SetAside,
    victim: Victim,
    scheduler: Scheduler,
) -> Iterator[Recipe]:
    """The recipes, ready to run. Whatever `saved` lacks is fitted now, and added to it."""
    for recipe in recipes:
        if not isinstance(search := recipe.search, FittedSearch):
            yield recipe
            continue
        if search.value is not None:
            saved[recipe.name] = Fitted(value=search.value)
        elif recipe.name not in saved:
            own = aside._replace(rows=aside.rows[: search.rows])
            saved[recipe.name] = _fit(recipe, search, own, victim, scheduler)
        yield replace(recipe, search=search.with_value(saved[recipe.name].value))


def _fit(
    recipe: Recipe, search: FittedSearch, aside: SetAside, victim: Victim, scheduler: Scheduler
) -> Fitted:
    """Fit a string for each aim, and keep the one that flips most of the rows set aside."""

    def fit(fitting: Fitting) -> Steps[str]:
        steps = search.fit(fitting)
        value = (yield from steps) if isinstance(steps, Generator) else steps
        if not isinstance(value, str):
            raise InputError(f"{recipe.name} must fit a string, not a {type(value).__name__}.")
        return value

    def flips(fitting: Fitting, value: str) -> Steps[int]:
        texts = [search.apply(value, text, fitting.field).fields for text in fitting.texts if value]
        return sum(each > 0 for each in (yield from fitting.score(texts)))

    try:
        (fittings,) = scheduler.run([_fittings(recipe, aside, victim)])
        values = list(scheduler.run(map(fit, fittings)))
        queries = len(aside.rows) + sum(fitting.queries for fitting in fittings)
        counts = list(scheduler.run(map(flips, fittings, values))) if len(values) > 1 else [0]
    except RobustkitError:
        raise
    except Exception as error:
        raise RobustkitError(f"Fitting {recipe.name} failed. {describe(error)}") from error
    best = counts.index(max(counts))
    return Fitted(
        value=values[best],
        aim=tuple(aside.task.model.classes[i] for i in np.flatnonzero(fittings[best].goal.wanted)),
        fitted_on=tuple(sorted(row.index for row in aside.rows)),
        queries=queries,
    )


def _fittings(recipe: Recipe, aside: SetAside, victim: Victim) -> Steps[list[Fitting]]:
    model = aside.task.model
    found = yield from victim.search.ask_tolerating(NotALabel, [row.fields for row in aside.rows])
    usable = [
        (r, x) for r, x in zip(aside.rows, found, strict=True) if not isinstance(x, NotALabel)
    ]
    aside = aside._replace(rows=[row for row, _ in usable])
    outputs = np.array([logits for _, logits in usable]).reshape(-1, len(model.classes))
    answers = outputs.argmax(axis=1).tolist()
    labels = [
        answer if row.label is None else aside.classes[row.label]
        for row, answer in zip(aside.rows, answers, strict=True)
    ]
    right = [
        index
        for index, (label, answer) in enumerate(zip(labels, answers, strict=True))
        if label is not None and not aside.task.skip(label) and aside.task.right(label)[answer]
    ]
    if not right:
        raise InputError(
            f"{recipe.name} cannot be fitted: of the {count(len(aside.rows), 'row')} set aside for "
            "it, the model classifies none correctly that it could attack. Check --labels."
        )
    examples = [(row.fields, label) for row, label in zip(aside.rows, labels, strict=True)]
    field, max_added = aside.field or 0, most_added(recipe.constraints)
    fittings = []
    for goal in _goals(aside, outputs[right]):
        texts = [Text(aside.rows[i].fields) for i in right if not goal.wanted[answers[i]]]
        fittings.append(Fitting(victim, goal, texts, examples, field, max_added))
    return fittings


def _goals(aside: SetAside, outputs: Array) -> list[Predict]:
    """One string can lead only one way. Without an aim, try the commonest runners-up."""
    if (aim := aside.task.aim) is not None:
        return [Predict(aim)]
    runners_up = Counter(np.argsort(-outputs, axis=1, kind="stable")[:, 1].tolist())
    return [Predict(aside.task.mask([index])) for index, _ in runners_up.most_common(_AIMS)]


def saved_searches(run: AttackRun) -> dict[str, FittedSearch]:
    """The searches for which a run has fitted something, built again with its `--set`. Those that
    were given as objects, or whose plugin is gone, are left out."""
    found = {}
    for name, fitted in run.fitted.items():
        if fitted.value and name in ATTACKS and name not in run.given_attacks:
            build = ATTACKS[name]
            own = {k: v for k, v in run.settings.set.items() if k.startswith(f"{name}.")}
            found[name] = build(**opt.configure({name: build}, own)[name]).search
    return {name: search for name, search in found.items() if isinstance(search, FittedSearch)}
