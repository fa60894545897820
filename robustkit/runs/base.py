"""What the records of every kind of run share. `docs/run-format.md` describes each field."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from robustkit.core.redaction import masked
from robustkit.runs.settings import FREE_ON_RESUME, GateSettings, Settings, flag_of

FORMAT = 3

Status = Literal["running", "interrupted", "failed", "finished"]


Reason = Annotated[str, AfterValidator(masked)]
"""Why a row was skipped or ended in error. Format 1 may hold secrets here, so reading masks too."""


class Aspect(StrEnum):
    """What tells two runs apart, beside their options. Default folders are named after these
    values, so they are stored data."""

    MODEL = "the model"
    SETUP = "the model's config, tokenizer or code"
    CLASSES = "the model's classes"
    DATA = "the data"
    LANGUAGE = "the language"
    EDIT_SET = "the edit set"
    RECIPE = "the recipe"
    JUDGE = "the judge"
    HELPERS = "a helper model"


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class ModelInfo(Record):
    name: str
    source: str | None
    """What loads the model from any directory; None for an object given in Python."""
    classes: tuple[str, ...]
    random: bool = False
    multi_label: bool = False
    trainable: bool = True
    """False for a model that `harden` cannot fine-tune, such as a function or a server."""
    refittable: bool = False
    """Whether it is a scikit-learn pipeline that `harden` can fit again."""
    training: str | None = None
    """A fingerprint of how robustkit trained it, apart from the seed."""


class DataInfo(Record):
    name: str
    source: str | None
    rows: int
    sampled: int
    columns: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    labels: dict[str, str] = {}
    """How the data writes each class that it has."""
    class_rows: dict[str, int] = {}
    """How many rows of the whole data have each class. Empty where that was not recorded."""
    balanced: bool = False
    """Whether `--limit` counted a detector's positive rows, and took negative ones beside them."""


class Fingerprints(Record):
    apart: ClassVar[frozenset[str]] = frozenset({"model", "setup"})
    """Those that do not enter the run's identity under their own names."""

    model: str | None
    setup: str | None = None
    """All else about the model that can change an answer. None where that cannot be read."""
    data: str


class Run(Record):
    """`run.json`."""

    free: ClassVar[frozenset[str]] = FREE_ON_RESUME

    format: int = FORMAT
    kind: str
    status: Status = "running"
    started: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    seconds: float = 0.0
    texts_sent: int | None = None
    """Every text that reached the model, over all starts. None where they are not counted."""
    model: ModelInfo
    data: DataInfo
    settings: Settings
    versions: dict[str, str]
    fingerprints: Fingerprints
    custom_parts: bool = False
    """Whether an attack, a threat or a probe of the run is the user's own Python object."""
    checksums: dict[str, str] = {}
    """Of the files that the run has written beside its records, such as a checkpoint or a plot."""

    @property
    def is_pinned(self) -> bool:
        """Whether the fingerprints cover everything that could change the run's results."""
        return bool(self.fingerprints.model and self.fingerprints.setup) and not self.custom_parts

    @property
    def is_gated(self) -> bool:
        return any(
            getattr(self.settings, name, None) is not None for name in GateSettings.model_fields
        )

    @property
    def is_resumable(self) -> bool:
        """A gate must not rest on earlier rows, if the model may have changed unseen since."""
        return self.is_pinned or not self.is_gated

    @property
    def title(self) -> str:
        return self.kind

    @property
    def lines_due(self) -> int | None:
        """How many records it has when finished, if that is known beforehand."""
        return self.data.sampled

    @property
    def children(self) -> tuple[str, ...]:
        """The folders of the runs that this one may have made inside its own."""
        return ()

    def identity(self) -> dict[str, object]:
        """Everything that decides the run's results, by option or by aspect."""
        settings = self.settings.model_dump(mode="json", exclude=set(self.free))
        prints = self.fingerprints.model_dump(exclude=set(self.fingerprints.apart))
        setup = {Aspect.SETUP.value: self.fingerprints.setup} if self.fingerprints.setup else {}
        return {
            **{flag_of(name): value for name, value in settings.items()},
            Aspect.MODEL: self.fingerprints.model or self.model.source or self.model.name,
            **setup,
            Aspect.CLASSES: self.model.classes,
            **{f"the {name.replace('_', ' ')}": value for name, value in prints.items()},
        }


class Line(Record):
    """A record of `results.jsonl`."""

    index: int
    """The record's place in the run. For a row of data, it is that row's index."""

    @property
    def is_error(self) -> bool:
        """Whether it ended in error, so that resuming tries it again."""
        return False


R = TypeVar("R", bound=Run)
L = TypeVar("L", bound=Line)
S = TypeVar("S", bound=Record)


class Schema(NamedTuple, Generic[R, L, S]):
    """One kind of run: the types of its files, and how its summary follows from its records."""

    kind: str
    run: type[R]
    line: type[L]
    summarize: Callable[[R, Iterable[L]], S]
