"""Every option, declared once: for Python, the command line, a config file and the record."""

import os
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WrapValidator,
)

from robustkit.core.odds import LogOdds


def flag_of(option: str) -> str:
    """An option as the command line spells it."""
    return f"--{option.replace('_', '-')}"


def split_names(value: Any) -> Any:
    names = str(value).split(",") if type(value) is int or isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, list | tuple) else names


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
"""A list, or one string with commas."""


FilePath = Annotated[
    str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)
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

    @property
    def task(self) -> str:
        """The name of the run's task in `tasks`."""
        return "classifier"


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("it is no text encoding. Try cp1252, utf-16 or gb18030") from None
    return name


class FileSettings(Settings):
    group = "Data"

    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = option(
        None, "NAME", "The encoding of the data files, such as cp1252 or utf-16. Default: UTF-8."
    )
    no_header: bool = option(
        False, None, "The data has no header row. Its columns are then named 1, 2, 3."
    )


class DataSettings(FileSettings):
    group = "Data"

    text_column: Names = option(
        (), "A[,B]", "The column of the text, or the two columns of a pair."
    )
    label_column: str | None = option(
        None, "C[,D]", "The label column. Or one column of 0 and 1 for each label, or 'none'."
    )
    language: str | None = option(
        None, "CODE", "The data's language, such as en or zh. Default: detected."
    )
    limit: int | None = option(
        None,
        "N",
        "Take a random sample of this many rows. With --positive: this many positive rows. An "
        "attack also scores up to 10,000 negative ones.",
        ge=1,
    )
    sample_seed: int = option(0, "N", "The seed that chooses the sample and its order.", ge=0)


class BreakdownSettings(Settings):
    group = "Data"

    by: str | None = option(
        None, "COLUMN", "Give every figure again for each value in this column."
    )
    negatives: FilePath | None = option(
        None,
        "FILE",
        "For a detector: more harmless rows, for false positives. It needs no label column.",
    )


class ModelSettings(Settings):
    group = "Model"

    labels: Names = option((), "A,B", "Names of the model's outputs, in order.")
    max_length: int | None = option(None, "N", "How many tokens of a text the model reads.", ge=1)
    trust_remote_code: bool = option(False, None, "Run code that comes with the checkpoint.")
    device: str | None = option(
        None, "NAME", "cpu, cuda, cuda:1 or mps. Default: the best available."
    )
    batch_size: int | None = option(
        None,
        "N",
        "Texts in a batch or a request. Default: 32; more on a GPU and for scikit-learn.",
        ge=1,
    )
    precision: Literal["auto", "full"] = option(
        "auto", "auto|full", "auto may use reduced precision. Flips are always confirmed in full."
    )


def _thresholds(value: Any) -> Any:
    """The key is empty for a threshold that names no label."""
    if isinstance(value, str):
        parts = (part.rpartition("=") for part in value.split(","))
        return {label.strip(): share for label, _, share in parts}
    return {"": value} if isinstance(value, int | float) else value


def _function_name(value: Any) -> str | None:
    return f"<{getattr(value, '__name__', type(value).__name__)}>" if callable(value) else value


def _or_log_odds(value: Any, as_probability: Callable[[Any], float]) -> float:
    is_odds = str(value).strip().startswith(LogOdds.PREFIX)
    return LogOdds.parse(str(value)) if is_odds else as_probability(value)


_Threshold = Annotated[
    float,
    Field(gt=0, lt=1),
    BeforeValidator(_share),
    WrapValidator(_or_log_odds),
    PlainSerializer(lambda p: str(p) if isinstance(p, LogOdds) else p),
]
Thresholds = Annotated[dict[str, _Threshold], BeforeValidator(_thresholds)]
Preprocessor = Annotated[
    FilePath | Callable[[str], str] | None, PlainSerializer(_function_name, when_used="json")
]


class ServerSettings(Settings):
    group = "Server"

    api: FilePath | None = option(
        None,
        "NAME|FILE.toml",
        "The format of a served model: tei, huggingface, vllm, openai-chat, openai-moderation, "
        "kserve, mlflow, or a template of your own.",
    )
    api_model: str | None = option(None, "NAME", "The server's name for the model.")
    api_key_env: str | None = option(
        None, "VAR", "The environment variable that holds the key. No key is sent without it."
    )
    api_timeout: float | None = option(
        None, "SECONDS", "How long a request may take. Default: 60.", gt=0, le=86_400
    )
    concurrency: int | None = option(
        None, "N", "The requests that may be under way at once. Default: 4.", ge=1, le=512
    )
    max_queries: int | None = option(
        None,
        "N",
        "The most texts to send to the model in the whole run, with trial calls, confirmations "
        "and retries.",
        ge=1,
    )


class DecisionSettings(ServerSettings, ModelSettings):
    group = "Model"

    positive: Names = option((), "LABEL[,LABEL]", "For a detector: the labels that must fire.")
    threshold: Thresholds = option(
        {},
        "P|LABEL=P,...",
        "The probability from which a label fires. A+B=P applies to the sum of two labels or more. "
        "Multi-label default: 0.5.",
    )
    windows: bool = option(
        False,
        None,
        "For a detector: score a long text in overlapping windows, and fire if any of them does.",
    )
    prompt: FilePath | None = option(
        None,
        "FILE",
        "A language model's prompt, which holds {text}, or an NLI model's hypothesis, which "
        "holds {label}. It needs --labels.",
    )
    chat_template: bool = option(
        False, None, "Put --prompt into the model's own chat template, as the user's turn."
    )
    outputs: Literal["logits", "probabilities", "multilabel", "labels"] | None = option(
        None,
        "KIND",
        "What a function or a server returns: logits, probabilities, multilabel or labels. "
        "Default: inferred from a trial call.",
    )

    @property
    def task(self) -> str:
        return "detector" if self.positive else super().task

    @property
    def is_thresholded(self) -> bool:
        """Whether the answer is other than the likeliest class."""
        return bool(self.positive or self.threshold)


class VictimSettings(DecisionSettings):
    group = "Model"

    preprocess: Preprocessor = option(
        None, "NAME", "A step in front of the model: repair, normalize, or file.py:name."
    )
    shield: FilePath | None = option(
        None, "DIR", "For a detector: put the shield.py of this folder of `harden` in front of it."
    )

    @property
    def is_windowed(self) -> bool:
        """Whether a long text is scored in windows, as far as the options tell."""
        return self.windows or bool(self.shield)


class RunSettings(Settings):
    group = "Run"

    seed: int = option(0, "N", "The seed of every random choice except the sample.", ge=0)
    set: dict[str, Any] = option(
        {}, "NAME.KEY=VALUE", "Change a method's parameter; `robustkit list` shows them."
    )
    redact: bool = option(
        False, None, "Keep the rows' text out of all output, and out of this run's reports."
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
        None, "RUN", "Exit 1 if the model does significantly worse than in this earlier run."
    )
    cases: FilePath | None = option(
        None, "FILE", "Exit 1 if the model is wrong on any one of these labelled rows."
    )


def _regular_expression(pattern: str) -> str:
    import regex

    if not pattern:
        raise ValueError("it is empty")
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return pattern


Patterns = Annotated[
    tuple[Annotated[str, AfterValidator(_regular_expression)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
"""One regular expression or a list. A comma separates nothing, since patterns hold commas."""


class ThreatSettings(Settings):
    group = "Threat"

    threat: str | None = option(
        None,
        "NAME[,NAME]",
        "The edits to allow: synonym, wordnet, typo, unicode, evasion or a plugin's. Several form "
        "a union. Default: synonym,typo. A detector's default also holds evasion and the "
        "attacks tricks and append, and --threat narrows it. A named attack has its own edits.",
    )
    synonyms: FilePath | None = option(
        None, "FILE", "Use your own table of synonyms, in JSON or TSV."
    )
    max_edits: int | None = option(None, "N", "The most words that may change in a text.", ge=1)
    max_edit_rate: Share | None = option(
        None,
        "R",
        "The share of a text's words that may change, rounded down. Default for a threat: 0.2.",
        gt=0,
    )
    max_added: int | None = option(None, "N", "The most characters that edits may add.", ge=0)
    protect: Patterns = option(
        (),
        "REGEX",
        "Spans that no edit may touch, beside links, addresses, numbers, code and markup. May be "
        "repeated.",
    )
    reader: Literal["person", "model"] = option(
        "person",
        "person|model",
        "Who reads a text that gets through. With model, hidden and encoded text counts, tricks "
        "adds instructions around the text, and quoted strings are protected.",
    )


class WorkerSettings(Settings):
    group = "Run"

    workers: int = option(
        1,
        "N",
        "The processes on this machine that share the rows. Each loads the model.",
        ge=1,
        le=256,
    )


class AttackSettings(
    ThreatSettings,
    GateSettings,
    WorkerSettings,
    RunSettings,
    VictimSettings,
    BreakdownSettings,
    DataSettings,
):
    group = "Attack"

    attack: Names = option(
        ("standard",),
        "NAME[,NAME]",
        "The attacks to run. A row counts as flipped if any of them flips it. A detector's "
        "default is tricks,append,standard.",
        min_length=1,
    )
    no_judge: bool = option(
        False, None, "Disable the judge, which checks that new words keep the meaning."
    )
    target: str | None = option(None, "LABEL", "Count only a flip to this label.")
    budget: int | None = option(
        None,
        "N",
        "The queries that an attack may spend on a row. Default for standard: 1,000 for each "
        "threat. On a served model, any attack's default is 200 for each threat.",
        ge=1,
    )
    vectors: FilePath | None = option(
        None, "FILE", "A text file of word vectors, such as the counter-fitted ones."
    )
    unlabeled: FilePath | None = option(
        None, "FILE", "Texts for semattack's contextual index. Default: those of DATA."
    )
    edit_column: str | None = option(None, "COLUMN", "In a pair of texts, edit only this column.")


class AuditSettings(AttackSettings):
    group = "Audit"

    parts: Names = option(
        (),
        "NAME[,NAME]",
        "The parts to run: at least one of the attacks tricks, append, synonym, typo, evasion and "
        "transforms, and beside them repair, shield, a probe's name, or probes for all of those. "
        "Named attacks search every row. Default: all that suit the model; tricks, append, "
        "evasion and shield need --positive.",
    )


NOT_FOR_AUDITS = ("attack", "threat", "vectors", "unlabeled")


class JudgeSettings(FileSettings):
    group = "Judge"

    text_column: Names = option(
        ("original", "edited"),
        "A,B",
        "The columns of the original and of the edited text.",
        min_length=2,
        max_length=2,
    )
    language: str | None = option(
        None, "CODE", "The language, which picks the NLI model. Default: detected."
    )
    device: str | None = option(
        None, "NAME", "cpu, cuda, cuda:1 or mps. Default: the best available."
    )
    set: dict[str, Any] = option(
        {}, "NAME.KEY=VALUE", "judge.model, judge.threshold or judge.senses."
    )


_VECTORS = (
    "The initial embeddings of bilstm, cnn and average: a text file of word vectors, a "
    "checkpoint, or random. Default: from MiniLM's token embeddings."
)


class TrainSettings(RunSettings, ModelSettings, DataSettings):
    group = "Training"

    epochs: int | None = option(
        None,
        "N",
        "The epochs to train. Default: 3 for a transformer, 8 for bilstm, cnn and average.",
        ge=1,
    )
    vectors: FilePath | None = option(None, "FILE", _VECTORS)


WITH_UNLABELED = "moco,self-training,adversarial"


class HardenSettings(ThreatSettings, BreakdownSettings, TrainSettings, DecisionSettings):
    group = "Defense"

    defense: Names = option(
        ("adversarial",),
        "NAME[,NAME]",
        "The defenses to apply; `robustkit list` shows them.",
        min_length=1,
    )
    unlabeled: FilePath | None = option(
        None,
        "FILE",
        "Texts without labels, for self-training, moco and in-batch. With them, the default "
        f"--defense is {WITH_UNLABELED}.",
    )


class CompareSettings(ThreatSettings, WorkerSettings, RunSettings, VictimSettings, DataSettings):
    group = "Comparison"

    attack: Names = option(
        (),
        "NAME[,NAME]",
        "The attacks, each with a figure of its own. Default: standard, and for a detector also "
        "tricks and append.",
    )
    threat: tuple[str, ...] = option(  # type: ignore[assignment]
        (),
        "NAME[,NAME]",
        "The edits that standard searches, and that the defenses train on. Repeat it to get a "
        "figure for each threat. The other attacks keep their own edits.",
    )
    budget: int | None = option(
        None, "N", "The queries that each attack may spend on a row. Default: its own.", ge=1
    )
    no_judge: bool = option(
        False, None, "Disable the judge, which checks that new words keep the meaning."
    )
    probe: Names = option((), "NAME[,NAME]", "The probes, each with figures of its own.")
    probe_limit: int = option(100, "N", "The most rows that a probe measures.", ge=1)
    corpus: FilePath | None = option(
        None, "FILE", "The sentences for the probes of heads. Default for negation: a bundled few."
    )
    fpr: Share | None = option(
        None,
        "X",
        "For detectors: the false positive rate that each one's threshold is set to, unless "
        "--threshold is given. Default: 1%.",
        lt=1,
    )
    against: str | None = option(
        None, "NAME", "The model or defense that is the control. Default: the first."
    )
    seeds: int = option(1, "N", "How often to repeat it all, with the seeds from --seed on.", ge=1)
    defense: tuple[str, ...] = option(
        (),
        "NAME[,NAME]",
        "Harden MODEL with this on --train. Repeat it for each line of the table. A control model "
        "without a defense comes first. NAME+repair and NAME+shield deploy the model behind those.",
    )
    train: FilePath | None = option(None, "FILE", "The labelled rows that the defenses train on.")
    train_limit: int | None = option(None, "N", "Take a sample of this many rows of --train.", ge=1)
    epochs: int | None = option(None, "N", "The epochs to train. Default: as for harden.", ge=1)
    unlabeled: FilePath | None = option(
        None, "FILE", "Texts without labels, for self-training, moco and in-batch."
    )


class CertifySettings(RunSettings, ModelSettings, DataSettings):
    pass


class ExplainSettings(Settings):
    group = "Explanation"

    target: str | None = option(None, "LABEL", "Explain this class. Default: the prediction.")


class ProbeSettings(ExplainSettings, RunSettings, VictimSettings, BreakdownSettings, DataSettings):
    group = "Training"

    epochs: int | None = option(
        None,
        "N",
        "The epochs for each model that a probe trains, except an adversary. Default: 8.",
        ge=1,
    )
    vectors: FilePath | None = option(None, "FILE", _VECTORS)


REPEATED = ("set", "protect")
"""The settings whose flag is given once for each value."""

FREE_ON_RESUME = frozenset(
    {"device", "batch_size", "trust_remote_code", "fail_under", "max_fpr", "baseline", "cases"}
    | {"api_key_env", "api_timeout", "concurrency", "max_queries", "redact", "workers"}
)
"""The settings that may differ when a run resumes."""
