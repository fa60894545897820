"""Every option, declared once: for Python, the command line, a config file and the record."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer


def split_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, list | tuple) else names


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
"""A list, or one string with commas."""


FilePath = Annotated[
    str, BeforeValidator(lambda path: str(path) if isinstance(path, PurePath) else path)
]


def _share(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip().removesuffix("%")) / 100
    return value


Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
"""0.8, or 80%."""

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def option(default: Any, metavar: str | None, description: str, **limits: Any) -> Any:
    return Field(default, title=metavar, description=description, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    group: ClassVar[str]
    """The heading that a class's own options stand under in `--help`."""


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("it is no text encoding. Try cp1252, utf-16 or gb18030") from None
    return name


class FileSettings(Settings):
    group = "Data"

    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = option(
        None, "NAME", "Of the files of rows, such as cp1252 or utf-16. Default: UTF-8."
    )
    no_header: bool = option(False, None, "The first row is data. Columns are named 1, 2, 3.")


class DataSettings(FileSettings):
    group = "Data"

    text_column: Names = option((), "A[,B]", "The text's column, or a pair's two.")
    label_column: str | None = option(
        None, "C[,D]", "The label's column, one of 0 and 1 for each label, or none."
    )
    language: str | None = option(None, "CODE", "en, zh or another. Default: detected.")
    limit: int | None = option(None, "N", "Take a random sample of this many rows.", ge=1)
    sample_seed: int = option(0, "N", "Fixes the sample and its order.", ge=0)


class ModelSettings(Settings):
    group = "Model"

    labels: Names = option((), "A,B", "Names of the model's outputs, in order.")
    max_length: int | None = option(None, "N", "Tokens that the model reads of a text.", ge=1)
    trust_remote_code: bool = option(False, None, "Run code that comes with the checkpoint.")
    device: str | None = option(None, "NAME", "cpu, cuda, cuda:1 or mps. Default: the best here.")
    batch_size: int | None = option(
        None, "N", "Texts in a batch. Default: 32; more on a GPU and for scikit-learn.", ge=1
    )
    precision: Literal["auto", "full"] = option(
        "auto", "auto|full", "auto may search in reduced precision. Verdicts are always exact."
    )


def _thresholds(value: Any) -> Any:
    """The key is empty for a threshold that names no label."""
    if isinstance(value, str):
        parts = (part.rpartition("=") for part in value.split(","))
        return {label.strip(): share for label, _, share in parts}
    return {"": value} if isinstance(value, int | float) else value


def _function_name(value: Any) -> str | None:
    return f"<{getattr(value, '__name__', type(value).__name__)}>" if callable(value) else value


Thresholds = Annotated[
    dict[str, Annotated[float, Field(gt=0, lt=1), BeforeValidator(_share)]],
    BeforeValidator(_thresholds),
]
Cleaning = Annotated[
    FilePath | Callable[[str], str] | None, PlainSerializer(_function_name, when_used="json")
]


class VictimSettings(ModelSettings):
    group = "Model"

    positive: Names = option((), "LABEL[,LABEL]", "For a detector: the labels that must fire.")
    threshold: Thresholds = option(
        {}, "P|LABEL=P,...", "A label fires from this probability. Multi-label: 0.5."
    )
    prompt: FilePath | None = option(
        None,
        "FILE",
        "With --labels: a language model's prompt around {text}, or an NLI model's "
        "hypothesis around {label}.",
    )
    chat_template: bool = option(
        False, None, "Put --prompt into the model's own chat template, as the user's turn."
    )
    outputs: Literal["logits", "probabilities", "multilabel", "labels"] | None = option(
        None,
        "logits|probabilities|multilabel|labels",
        "What a function returns. Default: told from a trial call, where that is clear.",
    )
    preprocess: Cleaning = option(
        None, "NAME", "Clean each text before the model: normalize, or file.py:name."
    )


class RunSettings(Settings):
    group = "Run"

    seed: int = option(0, "N", "Fixes every random choice but the sample.", ge=0)
    set: dict[str, Any] = option(
        {}, "NAME.KEY=VALUE", "Change a method's parameter; `robustkit list` shows them."
    )


class GateSettings(Settings):
    group = "Gate"

    fail_under: Share | None = option(
        None, "X", "Exit 1 if robust accuracy, or robust recall, is under this share."
    )
    max_fpr: Share | None = option(
        None, "X", "Exit 1 if the false positive rate is over this share."
    )
    baseline: FilePath | None = option(
        None, "RUN", "Exit 1 if this run is significantly worse than that one."
    )


class ThreatSettings(Settings):
    group = "Threat"

    threat: str | None = option(
        None,
        "NAME[,NAME]",
        "synonym, wordnet, typo or unicode; several are joined. Default: synonym,typo. A named "
        "attack has its own.",
    )
    synonyms: FilePath | None = option(None, "FILE", "Your own threat: JSON or TSV of synonyms.")
    max_edits: int | None = option(None, "N", "Words that may change in a row.", ge=1)
    max_edit_rate: Share | None = option(
        None, "R", "Share of words that may change, rounded down. A threat's is 0.2.", gt=0
    )


class AttackSettings(ThreatSettings, GateSettings, RunSettings, VictimSettings, DataSettings):
    group = "Attack"

    attack: Names = option(
        ("standard",), "NAME[,NAME]", "With several, each row counts at its worst.", min_length=1
    )
    no_judge: bool = option(False, None, "Do not check that word swaps keep the meaning.")
    target: str | None = option(None, "LABEL", "Count only a flip to this label.")
    budget: int | None = option(
        None,
        "N",
        "Queries that an attack may spend on a row. standard: 1,000 for each threat.",
        ge=1,
    )
    vectors: FilePath | None = option(
        None, "FILE", "Word vectors as text, such as the counter-fitted ones."
    )
    unlabeled: FilePath | None = option(
        None, "FILE", "Texts for semattack's contextual index. Default: those of DATA."
    )
    edit_column: str | None = option(None, "COLUMN", "Of a pair, edit only this column.")


class AuditSettings(AttackSettings):
    group = "Audit"

    parts: Names = option(
        (),
        "NAME[,NAME]",
        "Only these: synonym, typo, transforms, or a probe. Default: all that fit.",
    )


NOT_FOR_AUDITS = ("attack", "threat", "vectors", "unlabeled")


class JudgeSettings(FileSettings):
    group = "Judge"

    text_column: Names = option(
        ("original", "edited"), "A,B", "The two texts' columns.", min_length=2, max_length=2
    )
    language: str | None = option(None, "CODE", "Picks the NLI model. Default: detected.")
    device: str | None = option(None, "NAME", "cpu, cuda, cuda:1 or mps. Default: the best here.")
    set: dict[str, Any] = option({}, "NAME.KEY=VALUE", "judge.model=NAME or judge.threshold=X.")


_VECTORS = (
    "Starts the embeddings of bilstm, cnn and average: a text file of word vectors, a "
    "checkpoint, or random. Default: from MiniLM's word pieces."
)


class TrainSettings(RunSettings, ModelSettings, DataSettings):
    group = "Training"

    epochs: int | None = option(
        None, "N", "Default: 3 for a transformer, 8 for bilstm, cnn and average.", ge=1
    )
    vectors: FilePath | None = option(None, "FILE", _VECTORS)


class HardenSettings(ThreatSettings, TrainSettings):
    group = "Defense"

    defense: Names = option(
        ("adversarial",), "NAME[,NAME]", "`robustkit list` shows them.", min_length=1
    )
    unlabeled: FilePath | None = option(
        None, "FILE", "Texts for moco and in-batch. Default: those of DATA."
    )


class CertifySettings(RunSettings, ModelSettings, DataSettings):
    pass


class ProbeSettings(RunSettings, VictimSettings, DataSettings):
    group = "Training"

    epochs: int | None = option(None, "N", "For each model but an adversary. Default: 8.", ge=1)
    vectors: FilePath | None = option(None, "FILE", _VECTORS)


FREE_ON_RESUME = frozenset(
    {"device", "batch_size", "trust_remote_code", "fail_under", "max_fpr", "baseline"}
)
"""The settings that may differ when a run goes on."""
