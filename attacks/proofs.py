"""Checks the synonym run's verdicts by listing every allowed text for plain transformers."""

import itertools
import math
from collections import Counter
from random import Random
from typing import Any

import transformers

from attacks.sense_filtered import synonym_run
from benchmarks.common import MODEL
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.threats import synonym
from robustkit.models import Model
from robustkit.text import Edit, Text

BUDGET, ROWS = 1000, 100


def allowed(original: str, offers: list[list[Edit]], cap: int) -> list[str] | None:
    """Without the engine's own enumeration. None where the budget does not cover them."""
    groups = (g for size in range(1, cap + 1) for g in itertools.combinations(offers, size))
    texts = []
    for edits in (edits for group in groups for edits in itertools.product(*group)):
        text = original
        for edit in sorted(edits, reverse=True):
            text = text[: edit.start] + edit.new + text[edit.end :]
        texts.append(text)
        if len(texts) >= BUDGET:
            return None
    return texts


def main() -> None:
    rows = [row for row in synonym_run().rows() if row.attempts][:ROWS]
    threat = synonym()
    threat.space.prepare(Resources(Model()))
    (rule,) = threat.constraints
    texts = [Text(tuple(row.original)) for row in rows]
    proposals = Scheduler(32).run(
        threat.space.propose(
            t, [p for p, w in enumerate(t.words) if not rule.protects(w)], Random()
        )
        for t in texts
    )
    classify: Any = transformers.pipeline("text-classification", MODEL, batch_size=32)
    found: Counter[tuple[str, str]] = Counter()
    for row, candidates in zip(rows, proposals, strict=True):
        cap = max(1, math.floor(row.words / 5))
        if every := allowed(row.original[0], list(filter(None, candidates.values())), cap):
            flips = any(answer["label"] != row.label for answer in classify(every))
            found["can be broken" if flips else "cannot be broken", row.outcome] += 1
    for (truth, outcome), count in sorted(found.items()):
        print(f"{count} rows {truth}, and are {outcome}")


if __name__ == "__main__":
    main()
