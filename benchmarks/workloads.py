"""The victims, rows and options of the speed benchmark."""

from typing import Any, NamedTuple

from benchmarks.common import MODEL, data_file
from robustkit.data.dataset import load_dataset

DEBERTA = "cross-encoder/nli-deberta-v3-xsmall"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = {
    "prompt": "Is this film review positive or negative?\nReview: {text}\nThe review is",
    "labels": ["negative", "positive"],
}
_DEBERTA_CLASSES = (1, 2, 0)  # for SNLI's entailment, neutral and contradiction


class Data(NamedTuple):
    """The file that is measured, and another on which to tune."""

    measured: str
    tuning: str


SST = Data("sst/dev.tsv", "sst/test.tsv")
IMDB = Data("imdb/test.csv", "imdb/dev.csv")
SNLI = Data("snli/textfooler_1000.csv", "snli/train.csv")


class Workload(NamedTuple):
    """`loading` holds options of `load_model`, and `options` those of the verb."""

    model: str
    data: Data
    rows: int
    options: dict[str, Any] = {}
    loading: dict[str, Any] = {}
    verb: str = "attack"

    def job(self, seed: int = 0, tuning: bool = False) -> dict[str, Any]:
        """What a side of the benchmark is told: each row is its texts and then its class."""
        dataset = load_dataset(data_file(self.data.tuning if tuning else self.data.measured))
        classes = _DEBERTA_CLASSES if self.model == DEBERTA else (0, 1)
        sample = dataset.sample(self.rows, seed=seed)
        rows = [[*row.fields, classes[int(row.label or "")]] for row in sample]
        return self._asdict() | {"rows": rows}


# The judge has changed since the release, so it would count other flips on each side.
AGAINST_RELEASE = {
    "imdb-typo": Workload(MODEL, IMDB, 8, {"threat": "typo"}),
    "imdb-synonym": Workload(MODEL, IMDB, 6, {"threat": "synonym", "no_judge": True}),
    "deberta": Workload(DEBERTA, SNLI, 100, {"threat": "typo"}),
    "prompted": Workload(DECODER, SST, 20, {"threat": "typo"}, PROMPT),
    "unicode": Workload(MODEL, SST, 50, {"threat": "unicode"}),
    "audit": Workload(MODEL, SST, 100, verb="audit"),
}
AGAINST_TEXTATTACK = {
    "sst": Workload(MODEL, SST, 100),
    "imdb": Workload(MODEL, IMDB, 2),
    "deberta": Workload(DEBERTA, SNLI, 20),
    "prompted": Workload(DECODER, SST, 10, loading=PROMPT),
}
