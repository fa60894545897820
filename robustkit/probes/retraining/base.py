"""What the probes that train share: a line for each model, measured against the base."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

from robustkit.models import Ability
from robustkit.probes.base import Findings, Probe
from robustkit.probes.distances import MOST_JSD, jsd, tvd
from robustkit.runs.base import Line
from robustkit.runs.probe import Figures, ProbeRun
from robustkit.runs.stats import Estimate, f1_estimate, mean

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache, TrainedModel

BASE = "base"

TrainingPlan = Mapping[str, Callable[[], dict[str, Any]]]
"""For each line, by its name, what trains and measures its model."""


class ModelRecord(Line):
    """One model on the test rows. Each list has an entry for each row; classes are indices."""

    name: str
    folder: str | None = None
    rows: list[int]
    labels: list[int]
    predicted: list[int]
    tvd: list[float]
    jsd: list[float | None]
    peak: list[float]
    flat_jsd: list[float | None]


class RetrainingProbe(Probe[ModelRecord]):
    """Trains models and compares them with the base."""

    line = ModelRecord
    unit = "model"
    takes = frozenset({"train", "dev", "epochs", "vectors"})

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.ATTENTION, Ability.TRAINING})

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        """Nothing trains until an entry is called."""
        raise NotImplementedError

    def lines(self, cache: "ModelCache", done: set[int]) -> Iterator[ModelRecord]:
        for index, (name, measure) in enumerate(self.plan(cache).items()):
            if index not in done:
                yield ModelRecord(index=index, name=name, **measure())

    def findings(self, run: ProbeRun, lines: Iterable[ModelRecord]) -> Findings:
        lines = list(lines)
        if len(lines) < run.lines:
            verdict = f"There is no verdict until all {run.lines} models are trained."
            return Findings(table(run, lines), verdict, rows=len(lines[0].rows) if lines else 0)
        counts = {"undefined": lines[0].flat_jsd.count(None)}
        return self.conclude(run, lines)._replace(counts=counts, rows=len(lines[0].rows))


def measured(
    cache: "ModelCache", train: Callable[[], "TrainedModel"]
) -> Callable[[], dict[str, Any]]:
    return lambda: compare(cache, train())


def compare(cache: "ModelCache", trained: "TrainedModel") -> dict[str, Any]:
    """The fields of a `ModelRecord`. A text with one token has no JSD."""
    texts = cache.test_texts
    own, base = trained.read(texts), cache.base.read(texts)
    model, found = trained.model, [own[text] for text in texts]
    real = [[span is not None for span in each] for each in model.tokenizer.token_spans(texts)]

    def distances(others: list[Any]) -> list[float | None]:
        return [
            float(jsd(each.weights, other)) if sum(tokens) > 1 else None
            for each, other, tokens in zip(found, others, real, strict=True)
        ]

    return {
        "folder": trained.folder and str(trained.folder),
        "rows": list(cache.test),
        "labels": [each.label for each in cache.test.values()],
        "predicted": [int(each.probabilities.argmax()) for each in found],
        "tvd": [tvd(own[text].probabilities, base[text].probabilities) for text in texts],
        "jsd": distances([base[text].weights for text in texts]),
        "peak": [float(each.weights.max()) for each in found],
        "flat_jsd": distances([found[0].weights.new_tensor(r) / max(sum(r), 1) for r in real]),
    }


def f1_of(run: ProbeRun, trial: ModelRecord, less: ModelRecord | None = None) -> Estimate:
    classes = len(run.model.classes)
    return f1_estimate(trial.labels, trial.predicted, classes, less.predicted if less else None)


def table(run: ProbeRun, trials: list[ModelRecord]) -> Figures:
    """F1, and how far the output and the attention are from the base's."""
    return {t.name: {"f1": f1_of(run, t)} | ({} if t.name == BASE else moved(t)) for t in trials}


def moved(trial: ModelRecord, label: int | None = None) -> dict[str, Estimate | None]:
    kept = [row for row, each in enumerate(trial.labels) if label in (None, each)]
    return {
        "tvd": mean((trial.tvd[row] for row in kept), 0, 1),
        "jsd": mean((trial.jsd[row] for row in kept), 0, MOST_JSD),
    }


def moved_by_class(run: ProbeRun, trials: list[ModelRecord]) -> dict[str, Figures]:
    """By the true class."""
    return {
        name: {trial.name: moved(trial, label) for trial in trials if trial.name != BASE}
        for label, name in enumerate(run.model.classes)
        if label in trials[0].labels
    }


def pool(
    name: str, trials: list[ModelRecord], combine: Callable[[list[float]], float] = fmean
) -> ModelRecord:
    """Several models' distances as one model's, row by row."""
    columns = {
        field: [
            None if None in row else combine(list(row))
            for row in zip(*(getattr(trial, field) for trial in trials), strict=True)
        ]
        for field in ("tvd", "jsd")
    }
    return trials[0].model_copy(update={"name": name, **columns})
