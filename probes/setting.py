"""A study's config, and its data as the papers prepare it."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchmarks.common import data_file, read_config
from robustkit.data.dataset import load_dataset


class Setting(BaseModel, extra="forbid"):
    title: str
    train: str
    dev: str | None = None
    test: str
    classes: dict[str, str]
    """The labels that are kept, with their names. The second is the positive class."""
    min_words: int = 1
    max_words: int | None = None
    drop_longest: bool = False
    min_texts: int
    adversary_epochs: int = 40
    reruns: int = 8
    probes: list[str]
    published: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, name: str) -> "Setting":
        return cls(**read_config(name, Path(__file__).parent))

    def rows(self, file: str) -> list[tuple[str, str]]:
        """In lower case and without punctuation, so that a word here is a token of the papers."""
        rows = [
            (
                re.findall(r"\w+", row.fields[0].lower().replace("<br />", " ")),
                self.classes[row.label],
            )
            for row in load_dataset(data_file(file)).rows
            if row.label in self.classes
        ]
        most = self.max_words or max(len(words) for words, _ in rows) - self.drop_longest
        return [(" ".join(w), label) for w, label in rows if self.min_words <= len(w) <= most]
