"""Runs every recipe of a run on one row of data, and makes the row's record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from robustkit.attacks.engine.recipe import Recipe, SearchResult
from robustkit.attacks.engine.referee import AttackInstance, Limits
from robustkit.attacks.engine.victim import Answers, Victim
from robustkit.attacks.goals import Margin, Predict
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Steps
from robustkit.core.errors import describe, exit_attempt, row_error
from robustkit.core.hashing import fingerprint, seeded
from robustkit.data.dataset import Row
from robustkit.inputs.task import BoundTask
from robustkit.models.base import Ability, Model, NotALabel
from robustkit.models.logits import Array
from robustkit.runs.attack.evidence import worst
from robustkit.runs.attack.records import AttackRow, Outcome, Skip
from robustkit.text import Text, Variant
from robustkit.text.kinds import KINDS, KindTable
from robustkit.text.languages import LanguageCheck
from robustkit.text.words import is_too_long


@dataclass(frozen=True)
class AttackRunner:
    """`classes` maps each label, as the data writes it, to its class, or to None for no label."""

    task: BoundTask
    victim: Victim
    recipes: Sequence[Recipe]
    limits: Limits
    classes: Mapping[str, int | None]
    seed: int
    language: LanguageCheck
    judge: Judge | None = None
    kinds: KindTable = KINDS
    beyond_sample: frozenset[int] = frozenset()
    """The indices of the rows that give no figure by kind."""
    slices: Mapping[int, str] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.task.model

    def attack(self, row: Row) -> Steps[AttackRow]:
        """Every row gets a record, even one that raises an error."""
        label = None if row.label is None else self.classes[row.label]
        record = AttackRow(
            index=row.index,
            hash=fingerprint(row.fields, label),
            label=None if label is None else self.model.classes[label],
            outcome=Outcome.SKIPPED,
            original=list(row.fields),
            beyond_sample=row.index in self.beyond_sample,
            language=self.language.of_row(row.fields),
            slice=self.slices.get(row.index),
        )
        answers = Answers(self.victim)
        replies = answers.non_labels
        if not row.has_text or (row.label is not None and label is None):
            record.skip = Skip.NO_LABEL if row.has_text else Skip.NO_TEXT
            record.reason = record.skip.reason
        else:
            try:
                yield from self._fill(record, Text(row.fields), label, answers)
            except Exception as error:
                record.outcome, record.reason = Outcome.ERROR, row_error(error)
                if isinstance(error, NotALabel) and error.reply not in replies.values():
                    replies[row.fields] = error.reply
            except SystemExit as error:
                record.outcome, record.reason = Outcome.ERROR, describe(exit_attempt(error))
        record.queries = answers.total
        record.non_labels, record.non_label = len(replies), next(iter(replies.values()), None)
        record.flat_gradient = answers.saw_flat_gradient
        return record

    def _fill(
        self, record: AttackRow, text: Text, label: int | None, answers: Answers
    ) -> Steps[None]:
        skip = None if label is None else self.task.skip(label)
        if skip is Skip.NEGATIVE:
            clean = yield from self.victim.as_served(answers, Variant(text))
            record.prediction_before, record.scores_before = self._read(clean)
        elif skip is not Skip.TARGET:
            clean = yield from answers.of_original(Variant(text))
            record.prediction_before, record.scores_before = self._read(clean)
            label = int(clean.argmax()) if label is None else label
            record.label = self.model.classes[label]
        assert label is not None
        if skip := self.task.skip(label):
            record.skip, record.reason = skip, skip.reason
            return
        instance = self._instance(record, text, label, answers)
        record.words = len(instance.positions)
        right = self.task.right(label)
        clean = yield from self.victim.settle(answers, Variant(text), Predict(~right), clean)
        record.prediction_before, record.scores_before = self._read(clean)
        if not right[clean.argmax()] or answers.undecided:
            record.outcome = Outcome.UNDECIDED if right[clean.argmax()] else Outcome.WRONG
            return
        results = []
        for recipe in self.recipes:
            rng = seeded(self.seed, recipe.name, text.fields)
            results.append((yield from recipe.run(instance, rng)))
        self._record(record, results)
        if not record.outcome.flipped:
            nearest = max((result.best for result in results), key=lambda best: best.value)
            record.slipped = yield from self.victim.slips(nearest.variant, instance.goal)

    def _instance(
        self, record: AttackRow, text: Text, label: int, answers: Answers
    ) -> AttackInstance:
        """Describe the row for the recipes, and note in its record what rules out a proof."""
        goal = (Margin if self.task.by_margin else Predict)(self.task.wanted(label))
        edited = [s for at, s in enumerate(text.fields) if self.limits.field in (None, at)]
        visible = self.model.visible(text.fields)
        record.truncated = any(word.end > visible[word.field] for word in text.words)
        # In another language a threat reaches a stray word at most, which proves nothing.
        record.foreign = self.language.is_foreign(edited)
        record.long_words = sum(
            word.start < visible[word.field] and self.limits.field in (None, word.field)
            for word in filter(is_too_long, text.words)
        )
        provable = self.victim.is_exact and not (
            record.truncated or record.foreign or record.long_words
        )
        visible_of = self.model.visible if record.truncated else None
        row = (text, goal, answers, self.limits, visible, self.judge, provable, visible_of)
        return AttackInstance(*row, self.kinds, not record.beyond_sample)

    def _record(self, record: AttackRow, results: list[SearchResult]) -> None:
        record.attempts = [result.attempt for result in results]
        one_edit_set = len({recipe.edit_set() for recipe in self.recipes}) == 1
        place, record.outcome = worst(record.attempts, one_edit_set, self.kinds)
        winner, best = results[place]
        if record.outcome.flipped:
            record.attack, record.edits = winner.attack, winner.edits
            record.adversarial = list(best.variant.fields)
            record.words_changed = winner.words_changed
            record.prediction_after, record.scores_after = self._read(best.outputs)
            record.judge_score = winner.judge_score

    def _read(self, logits: Array) -> tuple[str, list[float] | None]:
        """The prediction and the scores."""
        has_scores = Ability.SCORES in self.model.abilities
        scores = self.victim.scores(logits).round(6).tolist() if has_scores else None
        return self.model.classes[int(logits.argmax())], scores
