"""Code shared by the probes that train models. Each model is compared with the base model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

from robustkit.models import Ability
from robustkit.probes.base import Findings, Probe
from robustkit.probes.measures import MOST_JSD, jsd, tvd
from robustkit.runs.base import Line, Record
from robustkit.runs.probe import Figures, ProbeRun, WordSpan
from robustkit.runs.stats import Estimate, f1_estimate, mean

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache, TrainedModel

BASE = "base"

_EXAMPLE_WORDS = 12  # The example is the first test row nearest this length, whatever it shows.

TrainingPlan = Mapping[str, Callable[[], "TrainedModel"]]
"""Maps each record's name to a function that trains its model."""


class ExampleAttention(Record):
    """One test row under a model's attention, saved for the heat maps."""

    row: int
    original: list[str]
    words: list[WordSpan]
    weights: list[float]
    probabilities: list[float]


class ModelRecord(Line):
    """One model's results. Each list has one entry per test row, and classes are indices."""

    name: str
    folder: str | None = None
    rows: list[int]
    labels: list[int]
    predicted: list[int]
    tvd: list[float]
    """The TVD between this model's output and the base model's."""
    jsd: list[float | None]
    """The JSD between this model's attention and the base model's."""
    peak: list[float]
    """The largest attention weight."""
    flat_jsd: list[float | None]
    """The JSD between this model's attention and uniform attention."""
    example: ExampleAttention | None = None


class RetrainingProbe(Probe[ModelRecord]):
    """A probe that trains models and compares them with the base model."""

    line = ModelRecord
    unit = "model"
    takes = frozenset({"train", "dev", "epochs", "vectors"})
    needs = frozenset({Ability.ATTENTION, Ability.TRAINING})

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        """List the models to measure. Nothing is trained until an entry is called."""
        raise NotImplementedError

    def lines(self, cache: "ModelCache", done: set[int]) -> Iterator[ModelRecord]:
        """Train and measure each planned model whose index is not in `done`."""
        for index, (name, train) in enumerate(self.plan(cache).items()):
            if index not in done:
                yield ModelRecord(index=index, name=name, **self.measure(cache, name, train()))

    def measure(self, cache: "ModelCache", name: str, trained: "TrainedModel") -> dict[str, Any]:
        """Compare a model with the base on the test rows, and return the fields of its record."""
        return _compare(cache, trained)

    def findings(self, run: ProbeRun, lines: Iterable[ModelRecord]) -> Findings:
        lines = list(lines)
        if len(lines) < (run.lines or 0):
            verdict = f"There is no verdict until all {run.lines} models are trained."
            return Findings(table(run, lines), verdict, rows=len(lines[0].rows) if lines else 0)
        counts = {"undefined": lines[0].flat_jsd.count(None)}
        return self.conclude(run, lines)._replace(counts=counts, rows=len(lines[0].rows))


def _compare(cache: "ModelCache", trained: "TrainedModel") -> dict[str, Any]:
    """A text with one token has no JSD."""
    texts = cache.test_texts
    own, base = trained.read(texts), cache.base.read(texts)
    model, found = trained.model, [own[text] for text in texts]
    spans = model.tokenizer.token_spans(texts)
    is_word = [[span is not None for span in each] for each in spans]
    shown = min(range(len(texts)), key=lambda row: abs(sum(is_word[row]) - _EXAMPLE_WORDS))

    def distances(others: list[Any]) -> list[float | None]:
        return [
            float(jsd(each.weights, other)) if sum(tokens) > 1 else None
            for each, other, tokens in zip(found, others, is_word, strict=True)
        ]

    return {
        "folder": trained.folder and str(trained.folder),
        "rows": list(cache.test),
        "labels": [each.label for each in cache.test.values()],
        "predicted": [int(each.probabilities.argmax()) for each in found],
        "tvd": [tvd(own[text].probabilities, base[text].probabilities) for text in texts],
        "jsd": distances([base[text].weights for text in texts]),
        "peak": [float(each.weights.max()) for each in found],
        "flat_jsd": distances([found[0].weights.new_tensor(r) / max(sum(r), 1) for r in is_word]),
        "example": ExampleAttention(
            row=list(cache.test)[shown],
            original=list(texts[shown]),
            words=[
                WordSpan(field=field, start=start, end=end, text=texts[shown][field][start:end])
                for field, start, end in filter(None, spans[shown])
            ],
            weights=found[shown].weights[is_word[shown]].tolist(),
            probabilities=found[shown].probabilities.tolist(),
        ),
    }


def f1_of(run: ProbeRun, record: ModelRecord, less: ModelRecord | None = None) -> Estimate:
    """Estimate a model's F1, or with `less` its gain over that other model."""
    classes = len(run.model.classes)
    return f1_estimate(record.labels, record.predicted, classes, less.predicted if less else None)


def table(run: ProbeRun, records: list[ModelRecord]) -> Figures:
    """Tabulate each model's F1, and the distance of its output and attention from the base's."""
    return {
        t.name: {"f1": f1_of(run, t)} | ({} if t.name == BASE else mean_distances(t))
        for t in records
    }


def mean_distances(record: ModelRecord, label: int | None = None) -> dict[str, Estimate | None]:
    """Return a model's mean TVD and JSD from the base, over all rows or those with one label."""
    kept = [row for row, each in enumerate(record.labels) if label in (None, each)]
    return {
        "tvd": mean((record.tvd[row] for row in kept), 0, 1),
        "jsd": mean((record.jsd[row] for row in kept), 0, MOST_JSD),
    }


def distances_by_class(run: ProbeRun, records: list[ModelRecord]) -> dict[str, Figures]:
    """Tabulate each model's mean TVD and JSD from the base, for each true class."""
    return {
        name: {
            record.name: mean_distances(record, label) for record in records if record.name != BASE
        }
        for label, name in enumerate(run.model.classes)
        if label in records[0].labels
    }


def pool(
    name: str, records: list[ModelRecord], combine: Callable[[list[float]], float] = fmean
) -> ModelRecord:
    """Combine several models' distances, row by row, into one record."""
    columns = {
        field: [
            None if None in row else combine(list(row))
            for row in zip(*(getattr(record, field) for record in records), strict=True)
        ]
        for field in ("tvd", "jsd")
    }
    return records[0].model_copy(update={"name": name, **columns})
