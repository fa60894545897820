"""A study's config."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.common import read_config


class Setting(BaseModel, extra="forbid"):
    title: str
    model: str
    train: str
    test: str
    dev: str | None = None
    """For --tune, and for holding a detector's false positive rate."""
    positive: str | None = None
    training: dict[str, Any] = {}
    """Options of `harden`."""
    set: dict[str, dict[str, Any]] = {}
    """Parameters. Each run takes those of `train` and of its own defenses."""
    seeds: dict[str, int]
    """How many runs each `--defense` gets. `NAME@THREAT` trains on another threat."""
    attacks: dict[str, dict[str, Any]]
    """Options of `attack`. The first attack is the headline."""
    only: dict[str, list[str]] = {}
    """For a costly attack, the defenses that meet it. `NAME+repair` is one behind its repair."""
    repaired: list[str] = []
    """The defenses whose models are also attacked behind their repair."""
    continues: dict[str, str] = {}
    """A combination that starts from the encoder which the named defense's run has pretrained."""
    baselines: dict[str, str] = {}
    """A defense that is also compared with another than `none`."""
    smoothed_rows: int = 1000
    """A smoothed model costs some twenty times as much to attack."""
    agreement_rows: int = 0

    @classmethod
    def read(cls, name: str) -> "Setting":
        return cls(**read_config(name, Path(__file__).parent))

    def parameters(self, defense: str) -> dict[str, Any]:
        owners = {"train", *defense.split(",")}
        return {
            f"{owner}.{key}": value
            for owner, values in self.set.items()
            for key, value in values.items()
            if owner in owners
        }
