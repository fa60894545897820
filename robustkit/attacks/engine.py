"""From a row of data to its line in the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robustkit.attacks.goals import targeted, untargeted
from robustkit.attacks.parts import Recipe
from robustkit.attacks.referee import Case, Limits, Referee, Verdict
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.victim import Account, Victim
from robustkit.core.errors import describe
from robustkit.core.hashing import fingerprint, seeded
from robustkit.data.dataset import Row
from robustkit.models.base import Ability, Array, Model, softmax
from robustkit.runs.records import AttackRow, Attempt, Outcome
from robustkit.text import Text

# Of the attacks that did not flip a row, the one that says most about it.
_WITHOUT_FLIP = (Outcome.PROVED, Outcome.OUT_OF_BUDGET, Outcome.SURVIVED, Outcome.NO_CANDIDATES)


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
        line.queries = account.queries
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
        case = self._case(text, label, account)
        line.words = len(case.positions)
        line.truncated = any(word.end > case.visible[word.field] for word in text.words)
        if clean.argmax() != label:
            line.outcome = Outcome.WRONG
            return
        verdicts = {}
        for recipe in self.recipes:
            referee = Referee(case, recipe, seeded(self.seed, recipe.name, text.fields))
            verdicts[recipe.name] = yield from referee.conduct()
        self._record(line, verdicts)

    def _case(self, text: Text, label: int, account: Account) -> Case:
        count = len(self.model.classes)
        goal = untargeted(label, count) if self.target is None else targeted(self.target, count)
        return Case(text, goal, account, self.limits, self.model.visible(text.fields))

    def _record(self, line: AttackRow, verdicts: dict[str, Verdict]) -> None:
        """The row counts at its worst: flipped by any attack, with the fewest edits found."""
        line.attempts = [
            Attempt(
                attack=name,
                result=outcome,
                queries=queries,
                edits=list(best.variant.edits),
                words_changed=best.variant.size,
            )
            for name, (outcome, best, queries) in verdicts.items()
        ]
        flips = [attempt for attempt in line.attempts if attempt.result.flipped]
        if not flips:
            line.outcome = min((a.result for a in line.attempts), key=_WITHOUT_FLIP.index)
            return
        winner = min(flips, key=lambda attempt: attempt.words_changed)
        flip = verdicts[winner.attack].best
        line.outcome, line.attack, line.edits = winner.result, winner.attack, winner.edits
        line.adversarial, line.words_changed = list(flip.variant.fields), winner.words_changed
        line.prediction_after, line.scores_after = self._read(flip.outputs)

    def _read(self, logits: Array) -> tuple[str, list[float] | None]:
        scores = (
            softmax(logits).round(6).tolist() if Ability.SCORES in self.model.abilities else None
        )
        return self.model.classes[int(logits.argmax())], scores
