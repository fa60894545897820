"""A TextAttack recipe as one of robustkit's searches.

TextAttack calls its model synchronously, so its rows run one at a time. Every call still goes
through the referee, which counts it. Only the referee decides whether the final text is a flip.
"""

import logging
import random
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np
import textattack
from textattack.attack_args import ATTACK_RECIPE_NAMES
from textattack.constraints import Constraint
from textattack.goal_functions import TargetedClassification, UntargetedClassification
from textattack.models.wrappers import ModelWrapper

from robustkit.attacks.engine import Referee, Resources, Search
from robustkit.attacks.goals import Predict
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.textattack import cause
from robustkit.core.errors import InputError, unknown
from robustkit.models.base import Ability, Model
from robustkit.models.logits import Array, softmax
from robustkit.text import Text, Variant
from robustkit.text.diff import diff
from robustkit.text.languages import CHINESE, ENGLISH
from robustkit.text.tokens import align
from robustkit.text.words import Fields


def as_fields(given: str | Sequence[str]) -> Fields:
    return (given,) if isinstance(given, str) else tuple(given)


class TextAttackWrapper(ModelWrapper):  # type: ignore[misc]
    """Returns probabilities. Its tokens are whole words, so gradients need no further alignment."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, texts: Sequence[Any], **options: Any) -> Array:
        return softmax(self.logits([as_fields(text) for text in texts]))

    def get_grad(self, text: Any) -> dict[str, Any]:
        """Return the gradient of the predicted class's loss, averaged over each word's tokens."""
        by_word = self.gradient(as_fields(text))
        means = [tokens.sum(axis=0) / max(len(tokens), 1) for tokens in by_word]
        return {"ids": np.arange(len(means))[None], "gradient": np.array(means)}

    def logits(self, texts: list[Fields]) -> Array:
        return self.model.logits(texts)

    def gradient(self, text: Fields) -> list[Array]:
        ((spans, values),) = self.model.gradients(
            [text], lambda logits: -logits.log_softmax(dim=1).amax(dim=1)
        )
        return [values[tokens].double().numpy() for tokens in align(Text(text), spans)]

    def _tokenize(self, texts: Sequence[Any]) -> list[list[str]]:
        return [[word.text for word in Text(as_fields(text)).words] for text in texts]


T = TypeVar("T")

_KIND = "textattack"
_TYPOS_ALONE = ("deepwordbug", "pruthi", "bad-characters")
_LANGUAGES = {"chinese": CHINESE, "french": "fr", "spanish": "es"}
_TRIALS = {ENGLISH: "A good film with a simple story", CHINESE: "这是一部好看的电影"}


def _run_now(steps: Steps[T]) -> T:
    return next(Scheduler(batch_size=32).run([steps]))


class _Refereed(TextAttackWrapper):
    """A TextAttack model wrapper that sends every query through the current row's referee."""

    referee: Referee

    def variant(self, text: Any) -> Variant:
        return diff(self.referee.text, as_fields(text), _KIND)

    def logits(self, texts: list[Fields]) -> Array:
        return np.array(_run_now(self.referee.consult([self.variant(text) for text in texts])))

    def gradient(self, text: Fields) -> list[Array]:
        return _run_now(self.referee.gradient(self.variant(text)))


class _WithinLimits(Constraint):  # type: ignore[misc]
    """Enforces the run's caps and editable words, so TextAttack searches only valid texts."""

    def __init__(self, wrapper: _Refereed) -> None:
        super().__init__(compare_against_original=False)
        self._wrapper = wrapper
        self.passed: list[Variant] = []

    def _check_constraint(self, edited: Any, reference: Any) -> bool:
        allowed = _run_now(
            self._wrapper.referee.allowed([self._wrapper.variant(edited.tokenizer_input)])
        )
        self.passed = self.passed or allowed
        return bool(allowed)


@dataclass
class TextAttackSearch(Search):
    """Runs the TextAttack recipe named `recipe` on each row."""

    recipe: str

    own_edits = True
    IDENTITY = "TextAttackSearch(recipe={recipe})"

    def __post_init__(self) -> None:
        if self.recipe not in ATTACK_RECIPE_NAMES:
            raise unknown("TextAttack recipe", self.recipe, ATTACK_RECIPE_NAMES)
        self.swaps = frozenset() if self.recipe in _TYPOS_ALONE else frozenset({_KIND})

    def prepare(self, resources: Resources) -> None:
        language = _LANGUAGES.get(self.recipe, ENGLISH)
        resources.require_language("its words", language)
        self._wrapper = _Refereed(resources.model)
        self._attack = self._build(resources.model, _TRIALS.get(language, _TRIALS[ENGLISH]))
        if type(self._attack.goal_function) is not UntargetedClassification:
            raise InputError(
                f"textattack:{self.recipe} does not try to flip a classifier: its goal is "
                f"{type(self._attack.goal_function).__name__}. Choose another recipe."
            )
        if not self._attack.is_black_box:
            resources.model.require({Ability.GRADIENTS}, by=f"textattack:{self.recipe}")
        resources.note("TextAttack", version("textattack"))

    def run(self, referee: Referee) -> Steps[None]:
        self._wrapper.referee, limits = referee, _WithinLimits(self._wrapper)
        own, fields = self._attack, referee.text.fields
        constraints = [limits, *own.constraints, *own.pre_transformation_constraints]
        example = OrderedDict(zip(("text", "text_pair"), fields, strict=False))
        with _quiet(), _seeded(referee.rng.getrandbits(32)):
            goal = self._goal(referee)
            attack = textattack.Attack(goal, constraints, own.transformation, own.search_method)
            result = attack.attack(example, int(referee.start.outputs.argmax()))
        final = self._wrapper.variant(result.perturbed_result.attacked_text.tokenizer_input)
        # A search that gained nothing returns the original. Score an allowed variant instead, so
        # that the row is not recorded as having no candidates.
        yield from referee.score([final] if final.edits else limits.passed)

    def _goal(self, referee: Referee) -> Any:
        assert isinstance(referee.goal, Predict)
        wanted = np.flatnonzero(referee.goal.wanted)
        if len(wanted) < len(referee.goal.wanted) - 1:
            return TargetedClassification(self._wrapper, target_class=int(wanted[0]))
        return UntargetedClassification(self._wrapper)

    def _build(self, model: Model, trial: str) -> Any:
        """Build the attack, and try each part on one sentence, since parts load on first use."""
        part = "one of its parts"
        try:
            with _quiet(), _seeded(0):
                attack = resolve_name(ATTACK_RECIPE_NAMES[self.recipe]).build(
                    TextAttackWrapper(model)
                )
                part = type(attack.transformation).__name__
                text = textattack.shared.AttackedText(trial)
                edited = attack.transformation(text, attack.pre_transformation_constraints)[:2]
                for constraint in attack.constraints:
                    part = type(constraint).__name__
                    constraint.call_many(edited, text)
        except Exception as error:
            raise InputError(
                f"textattack:{self.recipe} cannot load {_failing_class(error) or part}. "
                f"{cause(error)}"
            ) from error
        return attack


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence TextAttack's logger, which warns about every model class that it does not know."""
    logger = textattack.shared.logger
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global random generators, which TextAttack uses, and restore them afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _failing_class(error: BaseException) -> str | None:
    """Return the class name of the first TextAttack object in the error's traceback."""
    trace = error.__traceback__
    while trace is not None:
        kind = type(trace.tb_frame.f_locals.get("self"))
        if kind.__module__.startswith("textattack."):
            return kind.__name__
        trace = trace.tb_next
    return None
