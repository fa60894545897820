"""A classifier, which must keep each row's own label. With `--target`, only one flip counts."""

from collections.abc import Collection, Sequence

from robustkit.core.errors import InputError
from robustkit.inputs.task import BoundTask, Classes
from robustkit.models.wrappers.threshold import index_of
from robustkit.runs.attack.records import Measure, Skip
from robustkit.runs.attack.task import Task
from robustkit.runs.settings import AttackSettings, DecisionSettings


class Classifier(Task):
    bound = "robustkit.tasks.classifier:BoundClassifier"
    threats = ("synonym", "typo")
    clean, robust = Measure.CLEAN_ACCURACY, Measure.ROBUST_ACCURACY
    quality, clean_heading, clean_row = "accuracy", "Clean", "clean row"

    @classmethod
    def check(cls, settings: DecisionSettings) -> None:
        for name in ("windows", "negatives"):
            if getattr(settings, name, None):
                raise InputError(f"--{name} is for a detector. Name its labels with --positive.")

    @property
    def attacked_classes(self) -> Sequence[str]:
        return self.run.model.classes

    def right(self, label: str | None) -> Collection[str | None]:
        return [label]

    @property
    def goal(self) -> str:
        target = self.run.settings.target
        return f"the target {target.casefold()}" if target else "any flip"

    @property
    def subject(self) -> str:
        return "this model's accuracy"

    def success(self, share: float) -> str:
        if target := self.run.settings.target:
            return f'edits move {share:.1%} of the attacked rows to "{target}"'
        return f"of this model's answers, edits change {share:.1%}"

    def direction(self, aim: Sequence[str]) -> str:
        return f'toward "{aim[0]}"'


class BoundClassifier(BoundTask):
    _target: int | None = None

    def check(self, labels: Collection[int | None], rows: str) -> None:
        if isinstance(self.settings, AttackSettings) and self.settings.target is not None:
            self._target = index_of(self.settings.target, self.model.classes, "--target")

    @property
    def aim(self) -> Classes | None:
        return None if self._target is None else self.mask([self._target])

    def skip(self, label: int) -> Skip | None:
        return Skip.TARGET if label == self._target else None

    def right(self, label: int) -> Classes:
        return self.mask([label])
