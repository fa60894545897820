"""One fine-tuning run, from the pretrained encoder to its scores on the task."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import transformers

from robustkit.models.hf.transformer import TransformerModel
from robustkit.probes.heads.tagging import Split, Tagging
from robustkit.runs.train import TrainRun
from robustkit.training.cache import fit_cached
from robustkit.training.model_init import with_new_head


@dataclass(frozen=True)
class FineTuner:
    """Fine-tunes copies of an encoder on the scope task or the control task."""

    encoder: TransformerModel
    parts: Split
    header: TrainRun
    shown: bool

    @contextmanager
    def tuned(self, task: str, number: int) -> Iterator[tuple[TransformerModel, dict[str, Any]]]:
        """Fine-tune one model, and yield it at its best epoch with the fields of its record.

        The checkpoint is deleted only when the `with` block ends without an error, so a killed run
        does not have to train again.
        """
        seed, control = self.header.settings.seed + number, task == "control"
        kind = transformers.AutoModelForTokenClassification
        model = TransformerModel(
            with_new_head(self.encoder.network, kind, ("tag",), seed),
            self.encoder.tokenizer.raw,
            self.encoder.name,
            max_length=self.encoder.tokenizer.max_length,
            headless="It tags tokens.",
        )
        tagging = Tagging(model, self.parts, control, seed)
        run = self.header.model_copy(deep=True)
        run.settings = run.settings.model_copy(update={"seed": seed})
        run.schedule = replace(run.schedule, select="accuracy" if control else "f1")
        run.train_rows, run.dev_rows = len(tagging.splits.train), len(tagging.splits.dev)
        run.fingerprints.teacher = task
        folder = fit_cached(f"{task} {number + 1}", tagging, run, self.shown)
        yield model, {"best_epoch": folder.summary().best_epoch, "test": tagging.test_figures()}
        shutil.rmtree(folder.path)
