"""The types of the verbs' keyword options, so that an editor can show and check them.

`runs/settings.py` describes and validates each option. None always means "not given".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from robustkit.inputs.options import PathLike

if TYPE_CHECKING:
    from robustkit.attacks import Recipe, Threat
    from robustkit.defenses.base import Defense
    from robustkit.probes import RowProbe

Labels = str | int | Sequence[str | int] | None
"""A list of labels or columns, or one string with commas."""
Rate = float | str | None
"""0.8, or "80%"."""
Parameters = Mapping[str, Any] | Sequence[str] | None


class FileOptions(TypedDict, total=False):
    encoding: str | None
    no_header: bool | None
    text_column: Labels
    language: str | None


class DataOptions(FileOptions, total=False):
    label_column: str | int | None
    limit: int | None
    sample_seed: int | None


class ModelOptions(TypedDict, total=False):
    labels: Labels
    max_length: int | None
    trust_remote_code: bool | None
    device: str | None
    batch_size: int | None
    precision: Literal["auto", "full"] | None
    redact: bool | None


class DecisionOptions(ModelOptions, total=False):
    positive: Labels
    threshold: Rate | Mapping[str, float]
    windows: bool | None
    prompt: PathLike | None
    chat_template: bool | None
    outputs: Literal["logits", "probabilities", "multilabel", "labels"] | None
    api: PathLike | None
    api_model: str | None
    api_key_env: str | None
    api_timeout: float | None
    concurrency: int | None
    max_queries: int | None


class VerifyOptions(DecisionOptions, total=False):
    preprocess: PathLike | Callable[[str], str] | None
    shield: PathLike | None


class JudgeOptions(FileOptions, total=False):
    device: str | None
    set: Parameters


class CertifyOptions(DataOptions, ModelOptions, total=False):
    seed: int | None
    set: Parameters


class TrainOptions(CertifyOptions, total=False):
    epochs: int | None
    vectors: PathLike | None


class BreakdownOptions(TypedDict, total=False):
    by: str | None
    negatives: PathLike | None


class ProbeOptions(TrainOptions, VerifyOptions, BreakdownOptions, total=False):
    target: str | int | None


class ExplainOptions(ProbeOptions, total=False):
    text: str | Sequence[str] | None
    out: PathLike | None
    fresh: bool
    config: PathLike | None
    progress: bool


class EditOptions(TypedDict, total=False):
    synonyms: PathLike | None
    max_edits: int | None
    max_edit_rate: Rate
    max_added: int | None
    protect: str | Sequence[str] | None
    reader: Literal["person", "model"] | None


class SearchOptions(CertifyOptions, VerifyOptions, EditOptions, BreakdownOptions, total=False):
    no_judge: bool | None
    target: str | int | None
    budget: int | None
    edit_column: str | None
    fail_under: Rate
    max_fpr: Rate
    baseline: PathLike | None
    cases: PathLike | None
    workers: int | None


class AttackOptions(SearchOptions, total=False):
    attack: "str | Recipe | Sequence[str | Recipe] | None"
    threat: "str | Threat | Sequence[str | Threat] | None"
    vectors: PathLike | None
    unlabeled: PathLike | None


class AuditOptions(SearchOptions, total=False):
    parts: str | Sequence[str] | None


class HardenOptions(TrainOptions, DecisionOptions, EditOptions, BreakdownOptions, total=False):
    defense: "str | Defense | Sequence[str | Defense] | None"
    threat: "str | Threat | Sequence[str | Threat] | None"


class CompareOptions(CertifyOptions, VerifyOptions, EditOptions, total=False):
    attack: "str | Recipe | Sequence[str | Recipe] | None"
    threat: "str | Threat | Sequence[str | Threat] | None"
    probe: "str | RowProbe[Any] | Sequence[str | RowProbe[Any]] | None"
    defense: "str | Defense | Sequence[str | Defense | Sequence[str | Defense]] | None"
    budget: int | None
    no_judge: bool | None
    probe_limit: int | None
    corpus: PathLike | None
    fpr: Rate
    against: str | None
    seeds: int | None
    train: PathLike | None
    train_limit: int | None
    epochs: int | None
    unlabeled: PathLike | None
    workers: int | None
