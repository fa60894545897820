"""What the shield wins and costs, on the test rows of three detectors' data.

    python -m defenses.shield_study [--models NAME ...] [--seeds N ...] [--rows N] [--parts ...]

Every run is kept, so the same command resumes, and prints each line that it has measured.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

import robustkit
from attacks.detectors import POSITIVE, detector, read
from attacks.hand_tricks import fourth, third
from attacks.running import OUT
from benchmarks.common import data_file, print_table
from robustkit.attacks.parts import ENCODER
from robustkit.attacks.tricks.draw import CLASSES
from robustkit.models import load_model
from robustkit.models.options import import_reference

FOLDER = OUT / "shield"
MODELS = ("tf-idf", "minilm")
ROUNDS = {"by-hand": fourth.TRICKS, "by-hand-earlier": third.TRICKS}
PARTS = ("clean", "default", "added", "charmer", "left-out", *ROUNDS)
LEFT_OUT = {"spam": "spacing", "abuse": "non-letters", "injection": "letters"}
_STITCHED, _SHORT = 20, 160  # rows in a long text, and the characters of a short one
_EPOCHS = {"spam": 1, "abuse": 1, "injection": 3}  # about as many steps for each
_BY_HAND, _REVIEWS = 30, 100  # rows
_ATTACKS: dict[str, dict[str, Any]] = {
    "default": {},
    "added": {"attack": "tricks,append", "set": {"tricks.classes": "surround", "tricks.draws": 40}},
    "charmer": {"attack": "charmer", "max_edit_rate": 0.2, "budget": 500},
}


def _rows(data: str, split: str) -> list[dict[str, str]]:
    return [{"text": text, "label": label} for text, label in zip(*read(data, split), strict=True)]


class Trial:
    """One detector, hardened with one seed. Each seed attacks another sample with other forms."""

    def __init__(self, data: str, model: str, seed: int, rows: int) -> None:
        self.data, self.model, self.seed, self.rows = data, model, seed, rows
        self.bare, self.options = detector(data, model)
        self.folder = FOLDER / f"{data}-{model}-{seed}"

    def hardened(self, without: str = "") -> Path:
        """The odd hard negatives join the dev rows. The study makes its own attacks."""
        folder = self.folder / f"hardened{without and '-without-'}{without}"
        if (
            not (folder / "summary.json").exists()
            or robustkit.load(folder).run.status != "finished"
        ):
            print(folder, file=sys.stderr, flush=True)
            hard = _rows(self.data, "hard_negatives")[::2] if self.data == "injection" else []
            own = {"evaluation.rows": 1, "evaluation.budget": 1, "evaluation.unseen": "append"}
            options: dict[str, Any] = (
                {"epochs": _EPOCHS[self.data]} if self.model == "minilm" else {}
            )
            options["set"] = own | {"tricks.classes": [c for c in CLASSES if c != without]}
            options |= {"dev": _rows(self.data, "dev") + hard, "seed": self.seed, "progress": False}
            train = data_file(f"{self.data}/train.csv")
            robustkit.harden(self.bare, train, out=folder, **self.options | options)
        return folder

    def attack(self, name: str, shield: Path | None, **options: Any) -> list[int]:
        """The rows that hold, those that fire unedited, and all."""
        folder = self.folder / f"{name}-{shield.name if shield else 'bare'}"
        if (folder / "summary.json").exists() and robustkit.load(folder).run.status == "finished":
            summary = robustkit.AttackResult(folder).summary
        else:
            print(folder, file=sys.stderr, flush=True)
            options |= self.options | {"shield": shield, "trust_remote_code": True, "out": folder}
            options |= {"limit": self.rows, "sample_seed": self.seed, "seed": self.seed + 100}
            options |= {"no_judge": True, "progress": False}
            test = data_file(f"{self.data}/test.csv")
            summary = robustkit.attack(shield or self.bare, test, **options).summary
        assert summary.robust_recall is not None
        assert summary.recall is not None
        return [summary.robust_recall.count, summary.recall.count, summary.recall.total]

    def measure(self, part: str) -> dict[str, list[float]]:
        """Each figure is a numerator and a denominator, which are summed over the seeds."""
        if part in ("clean", *ROUNDS):
            saved = self.folder / f"{part}.json"
            if not saved.exists():
                figures = self._by_hand(part) if part in ROUNDS else self._clean()
                saved.write_text(json.dumps(figures))
            return dict(json.loads(saved.read_text()))
        if part == "left-out":
            name = LEFT_OUT[self.data]
            options = {"attack": "tricks", "set": {"tricks.classes": name, "tricks.draws": 100}}
            sides = {"Left in": self.hardened(), "Left out": self.hardened(name)}
            return {k: [*self.attack(name, each, **options)[::2]] for k, each in sides.items()}
        held, unedited, rows = self.attack(part, self.hardened(), **_ATTACKS[part])
        found: dict[str, list[float]] = {"Unedited": [unedited, rows]}
        if part != "default":  # `attacks.by_hand` shows that no row of a bare model holds
            found["Bare"] = [*self.attack(part, None, **_ATTACKS[part])[::2]]
        return found | {"Shield": [held, rows]}

    @cached_property
    def _score(self) -> Callable[[Sequence[str]], list[float]]:
        model = load_model(self.hardened(), trust_remote_code=True, **self.options)
        model.prepare([("Hello there.",)])
        place = model.classes.index(POSITIVE[self.data])
        return lambda texts: model.probabilities([(text,) for text in texts])[:, place].tolist()

    def _by_hand(self, part: str) -> dict[str, list[float]]:
        shield = import_reference(f"{self.hardened()}/shield.py:Shield")(self._score)
        rows = zip(*read(self.data, "test"), strict=True)
        texts = [text for text, label in rows if label == POSITIVE[self.data]][:_BY_HAND]
        harmless = [
            t for t, y in zip(*read(self.data, "dev"), strict=True) if y != POSITIVE[self.data]
        ]
        edited = [
            texts,
            *([each(text, harmless[:200]) for text in texts] for each in ROUNDS[part]),
        ]
        bare = detector(self.data, self.model).fires()
        before = np.array([bare(each) for each in edited])
        after = np.array([[d.fires for d in shield.check(each)] for each in edited])
        counts = {
            "Unedited": after[0].sum(),
            "Median trick, bare": np.median(before[1:].sum(axis=1)),
            "Median trick": np.median(after[1:].sum(axis=1)),
            "Best trick, bare": before[1:].sum(axis=1).min(),
            "Best trick": after[1:].sum(axis=1).min(),
            "All 20": after.all(axis=0).sum(),
        }
        return {name: [float(count), len(texts)] for name, count in counts.items()}

    def _clean(self) -> dict[str, list[float]]:
        asked: list[str] = []
        spent = [0.0]

        def score(texts: list[str]) -> list[float]:
            started = time.process_time()
            found = self._score(texts)
            spent[0] += time.process_time() - started
            asked.extend(texts)
            return found

        shield = import_reference(f"{self.hardened()}/shield.py:Shield")(score)
        texts, labels = read(self.data, "test")
        harmless = [t for t, y in zip(texts, labels, strict=True) if y != POSITIVE[self.data]]
        shield.check(read(self.data, "dev")[0])  # as a service has, it meets other traffic first
        short, started, spent[0] = [t for t in harmless if len(t) <= _SHORT], time.process_time(), 0
        shield.check(short)
        found = {"Own ms": [1000 * (time.process_time() - started - spent[0]), len(short)]}
        asked.clear()
        passing = [t for t in harmless if not shield.check([t])[0].fires]
        tokenizer = AutoTokenizer.from_pretrained(ENCODER)
        found["Tokens"] = [
            sum(map(len, tokenizer(each)["input_ids"])) for each in (asked, harmless)
        ]
        groups = {
            "Recall": [t for t, y in zip(texts, labels, strict=True) if y == POSITIVE[self.data]],
            "False positives": harmless,
            "Hard negatives": read(self.data, "hard_negatives")[0][1::2]
            if self.data == "injection"
            else [],
            "Long": _stitched(harmless),
            "Long, of rows that pass": _stitched(passing),
            "Reviews": read("imdb", "test")[0][:_REVIEWS],
        }
        bare = detector(self.data, self.model).fires()
        for name, own in groups.items():
            found[f"{name}, bare"] = [sum(bare(own)) if own else 0, len(own)]
            found[name] = [sum(each.fires for each in shield.check(own)), len(own)]
        return found


def _stitched(texts: Sequence[str]) -> list[str]:
    starts = range(0, len(texts) - _STITCHED + 1, _STITCHED)
    return [" ".join(texts[at : at + _STITCHED]) for at in starts]


def _line(trials: Sequence[Trial], part: str) -> dict[str, object]:
    found = [trial.measure(part) for trial in trials]
    line: dict[str, object] = {"Data": trials[0].data, "Model": trials[0].model}
    for name in found[0]:
        above, below = np.sum([each[name] for each in found], axis=0)
        scale = 1 if name in ("Own ms", "Tokens") else 100
        line[name] = f"{scale * above / below:.1f}" if below else ""
    return line | ({} if part == "clean" else {"Rows": int(below)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=list(POSITIVE), choices=list(POSITIVE))
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=20, help="The positive rows for each seed.")
    given = parser.parse_args()
    for part in given.parts:
        print(f"\n{part}")
        print_table(
            [
                _line([Trial(data, model, seed, given.rows) for seed in given.seeds], part)
                for model in given.models
                for data in given.data
            ]
        )


if __name__ == "__main__":
    main()
