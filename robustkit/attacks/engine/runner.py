"""From a row of data to its line in the record."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.referee import AttackInstance, Limits, Referee, SearchResult
from robustkit.attacks.engine.victim import QueryCounter, Victim
from robustkit.attacks.goals import evading, targeted, untargeted
from robustkit.attacks.judge import Judge
from robustkit.attacks.steps import Steps
from robustkit.core.errors import describe, exit_attempt
from robustkit.core.hashing import fingerprint, seeded
from robustkit.data.dataset import Row
from robustkit.models.base import Ability, Model
from robustkit.models.logits import Array, softmax
from robustkit.runs.attack.evidence import worst
from robustkit.runs.attack.records import NO_LABEL, NOT_POSITIVE, AttackRow, Outcome
from robustkit.text import Text
from robustkit.text.languages import LanguageCheck
from robustkit.text.words import is_too_long


@dataclass(frozen=True)
class AttackRunner:
    """`classes` maps each label, as the data writes it, to its class, or to None for no label."""

    model: Model
    victim: Victim
    recipes: Sequence[Recipe]
    limits: Limits
    classes: Mapping[str, int | None]
    target: int | None
    seed: int
    language: LanguageCheck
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
        account = QueryCounter(self.victim)
        if not row.has_text:
            line.reason = "no text"
        elif row.label is not None and label is None:
            line.reason = NO_LABEL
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
        self, line: AttackRow, text: Text, label: int | None, account: QueryCounter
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
        case = self._case(line, text, label, account)
        line.words = len(case.positions)
        right = self.positive or [label]
        if self.victim.sampler:
            clean, _ = yield from account.confirm(text.fields, evading(right, len(clean)))
            line.prediction_before, line.scores_before = self._read(clean)
        if clean.argmax() not in right or account.undecided:
            line.outcome = Outcome.UNDECIDED if clean.argmax() in right else Outcome.WRONG
            return
        verdicts = []
        for recipe in self.recipes:
            referee = Referee(case, recipe, seeded(self.seed, recipe.name, text.fields))
            verdicts.append((yield from referee.conduct()))
        self._record(line, verdicts)

    def _case(
        self, line: AttackRow, text: Text, label: int, account: QueryCounter
    ) -> AttackInstance:
        """It also notes on the line what stands in the way of a proof."""
        count = len(self.model.classes)
        goal = evading(self.positive, count) if self.positive else untargeted(label, count)
        goal = goal if self.target is None else targeted(self.target, count)
        edited = [s for field, s in enumerate(text.fields) if self.limits.field in (None, field)]
        visible = self.model.visible(text.fields)
        line.truncated = any(word.end > visible[word.field] for word in text.words)
        # In another language a threat reaches a stray word at most, which proves nothing.
        line.foreign = self.language.is_foreign(edited)
        line.long_words = sum(
            word.start < visible[word.field] and self.limits.field in (None, word.field)
            for word in filter(is_too_long, text.words)
        )
        provable = not (self.victim.sampler or line.truncated or line.foreign or line.long_words)
        visible_of = self.model.visible if line.truncated else None
        return AttackInstance(
            text, goal, account, self.limits, visible, self.judge, provable, visible_of
        )

    def _record(self, line: AttackRow, verdicts: list[SearchResult]) -> None:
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
        """A random model's scores are the shares of its draws."""
        read = softmax if self.victim.sampler else self.model.scores
        scores = read(logits).round(6).tolist() if Ability.SCORES in self.model.abilities else None
        return self.model.classes[int(logits.argmax())], scores
