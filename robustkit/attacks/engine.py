"""From a row of data to its line in the record."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from robustkit.attacks.goals import evading, targeted, untargeted
from robustkit.attacks.judge import Judge
from robustkit.attacks.parts import Recipe
from robustkit.attacks.referee import Case, Limits, Referee, Verdict
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.victim import Account, Victim
from robustkit.core.errors import describe, exit_attempt
from robustkit.core.hashing import fingerprint, seeded
from robustkit.data.dataset import Row
from robustkit.models.base import Ability, Array, Model
from robustkit.runs.records import NOT_POSITIVE, AttackRow, Outcome
from robustkit.runs.worst import worst
from robustkit.text import Text
from robustkit.text.languages import is_written_in


@dataclass(frozen=True)
class Engine:
    """`classes` maps each label, as the data writes it, to its class, or to None for no label."""

    model: Model
    victim: Victim
    recipes: Sequence[Recipe]
    limits: Limits
    classes: Mapping[str, int | None]
    target: int | None
    seed: int
    language: str
    judge: Judge | None = None
    positive: Collection[int] = ()
    """A detector's classes. Only their rows are attacked, and any of them is a right answer."""

    def attack(self, row: Row) -> Steps[AttackRow]:
        """Every row gets a line, whatever it raises."""
        label = None if row.label is None else self.classes[row.label]
        line = AttackRow(
            index=row.index,
            hash=fingerprint(row.fields, label),
            label=None if label is None else self.model.classes[label],
            outcome=Outcome.SKIPPED,
            original=list(row.fields),
        )
        account = Account(self.victim)
        if not row.has_text:
            line.reason = "no text"
        elif row.label is not None and label is None:
            line.reason = "no label"
        else:
            try:
                yield from self._fill(line, Text(row.fields), label, account)
            except Exception as error:
                line.outcome, line.reason = Outcome.ERROR, describe(error)
            except SystemExit as error:
                line.outcome, line.reason = Outcome.ERROR, describe(exit_attempt(error))
        line.queries, line.flat_gradient = account.queries, account.flat_gradient
        return line

    def _fill(
        self, line: AttackRow, text: Text, label: int | None, account: Account
    ) -> Steps[None]:
        if label is None or label != self.target:
            clean = yield from account.open(text.fields)
            line.prediction_before, line.scores_before = self._read(clean)
            label = int(clean.argmax()) if label is None else label
            line.label = self.model.classes[label]
        if label == self.target:
            line.reason = "the label is the target"
            return
        if self.positive and label not in self.positive:
            line.reason = NOT_POSITIVE
            return
        case = self._case(text, label, account)
        line.words = len(case.positions)
        line.truncated = any(word.end > case.visible[word.field] for word in text.words)
        if clean.argmax() not in (self.positive or [label]):
            line.outcome = Outcome.WRONG
            return
        verdicts = []
        for recipe in self.recipes:
            referee = Referee(case, recipe, seeded(self.seed, recipe.name, text.fields))
            verdicts.append((yield from referee.conduct()))
        self._record(line, verdicts)

    def _case(self, text: Text, label: int, account: Account) -> Case:
        count = len(self.model.classes)
        goal = evading(self.positive, count) if self.positive else untargeted(label, count)
        goal = goal if self.target is None else targeted(self.target, count)
        edited = [s for field, s in enumerate(text.fields) if self.limits.field in (None, field)]
        # In another script a threat reaches a stray word at most, which proves nothing.
        provable = not self.victim.sampler and is_written_in(self.language, edited)
        visible = self.model.visible(text.fields)
        return Case(text, goal, account, self.limits, visible, self.judge, provable)

    def _record(self, line: AttackRow, verdicts: list[Verdict]) -> None:
        line.attempts = [verdict.attempt for verdict in verdicts]
        place, line.outcome = worst(line.attempts, self._one_edit_set)
        winner, best = verdicts[place]
        if line.outcome.flipped:
            line.attack, line.edits = winner.attack, winner.edits
            line.adversarial, line.words_changed = list(best.variant.fields), winner.words_changed
            line.prediction_after, line.scores_after = self._read(best.outputs)
            line.judge_score = winner.judge_score

    @property
    def _one_edit_set(self) -> bool:
        return len({recipe.edit_set() for recipe in self.recipes}) == 1

    def _read(self, logits: Array) -> tuple[str, list[float] | None]:
        scores = (
            self.model.scores(logits).round(6).tolist()
            if Ability.SCORES in self.model.abilities
            else None
        )
        return self.model.classes[int(logits.argmax())], scores
