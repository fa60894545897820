"""The training loop. Order, dropout and rate follow from the seed and the step alone, so a
resumed run repeats an uninterrupted one."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from robustkit.core.errors import RobustkitError
from robustkit.core.hashing import seeded
from robustkit.core.progress import Progress
from robustkit.models.networks import seeded_torch
from robustkit.runs.folder import Recorder
from robustkit.runs.resume import adopt, differences
from robustkit.runs.training import Epoch, Metrics, Schedule, TrainFolder, TrainRun
from robustkit.training.lessons import Lesson
from robustkit.training.material import Example
from robustkit.training.saving import STATE, restore_state, save_checkpoint, save_state

_SAVE_EVERY = 60.0  # seconds
_SORTED_TOGETHER = 50  # batches


def teach(lesson: Lesson, run: TrainRun, folder: TrainFolder, fresh: bool, shown: bool) -> None:
    """Train into the folder, or go on there. The lesson's model is left at its last step; the
    folder holds the best."""
    with folder.claim():
        if folder.holds_run:
            saved = folder.header()
            if fresh:
                for name in (*saved.files, STATE):
                    (folder.path / Path(name).name).unlink(missing_ok=True)
            else:
                adopt(folder.path, saved, run, differences(saved, run))
                run.files = saved.files
                if saved.status == "finished":
                    return
        with folder.recording(run, fresh) as recorder, lesson.model.training() as network:
            _Loop(lesson, run, folder.path, recorder, network).run(shown)
        (folder.path / STATE).unlink(missing_ok=True)


class _Loop:
    def __init__(
        self, lesson: Lesson, run: TrainRun, path: Path, recorder: Recorder, network: nn.Module
    ) -> None:
        self.lesson, self.record, self.path, self.recorder = lesson, run, path, recorder
        self.schedule, self.seed = run.schedule, run.settings.seed
        optimizer = _optimizer(network, self.schedule)
        self.place = restore_state(path, network, optimizer)
        self.accelerator = Accelerator(device_placement=False)
        self.network, self.optimizer = self.accelerator.prepare(network, optimizer)
        self._saved = time.monotonic()

    def run(self, shown: bool) -> None:
        place, schedule = self.place, self.schedule
        steps = math.ceil(len(self.lesson.material.train) / schedule.batch_size)
        done = place.epoch * steps + place.step
        with Progress(schedule.epochs * steps, done, "steps", shown) as bar:
            while place.epoch < schedule.epochs and place.since_best != schedule.patience:
                examples = self.lesson.examples(place.epoch)
                lengths = self.lesson.model.tokenizer.lengths([each.fields for each in examples])
                batches = _batches(lengths, schedule.batch_size, seeded(self.seed, place.epoch))
                for batch in batches[place.step :]:
                    self._step([examples[row] for row in batch], len(batches))
                    bar.advance(note=f"epoch {place.epoch + 1}")
                bar.say(self._end_epoch(len(examples)))

    def _step(self, batch: Sequence[Example], steps: int) -> None:
        place, schedule = self.place, self.schedule
        rate = learning_rate(schedule, place.epoch * steps + place.step, schedule.epochs * steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        with seeded_torch(self.seed, place.epoch, place.step), self._autocast(True):
            loss = self.lesson.step(self.network, batch, self._backward)
        if not math.isfinite(loss):
            kept = "The best checkpoint so far is kept. " if self.record.files else ""
            raise RobustkitError(
                f"The loss is {loss} at step {place.step + 1} of epoch {place.epoch + 1}. {kept}"
                "Try a lower --set train.learning_rate."
            )
        if schedule.clip:
            self.accelerator.clip_grad_norm_(self.network.parameters(), schedule.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        place.step, place.loss = place.step + 1, place.loss + loss * len(batch)
        if time.monotonic() - self._saved > _SAVE_EVERY:
            self._save()

    def _backward(self, loss: Tensor) -> None:
        with self._autocast(False):
            self.accelerator.backward(loss)

    def _autocast(self, on: bool) -> torch.autocast:
        """Not accelerate's, whose precision is fixed once for a whole process."""
        kind = torch.device(self.lesson.model.device).type
        return torch.autocast(kind, torch.bfloat16, on and self.record.arithmetic == "bfloat16")

    def _end_epoch(self, examples: int) -> str:
        """The state is saved last: a kill before that only repeats work."""
        place, schedule = self.place, self.schedule
        dev = self.lesson.assess()
        merit = _merit(dev, schedule)
        best = place.best is None or merit > place.best
        if best:
            self.record.files = save_checkpoint(self.lesson.model, self.path)
            place.best = merit if place.epoch or schedule.keep_first else None
        loss = place.loss / examples
        self.recorder.append(Epoch(index=place.epoch, loss=loss, dev=dev, best=best))
        place.since_best = 0 if best else place.since_best + 1
        place.epoch, place.step, place.loss = place.epoch + 1, 0, 0.0
        self._save()
        return (
            f"Epoch {place.epoch} of {schedule.epochs}: loss {loss:.4f}, "
            f"dev {schedule.select} {getattr(dev, schedule.select):.4f}{', saved' * best}"
        )

    def _save(self) -> None:
        self.recorder.save("running")
        save_state(self.path, self.lesson.model.network, self.optimizer, self.place)
        self._saved = time.monotonic()


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    """For a step counted from 0. Neither the first nor the last is wasted at a rate of zero."""
    rising = int(schedule.warmup * steps)
    if step < rising:
        return schedule.learning_rate * (step + 1) / (rising + 1)
    return schedule.learning_rate * ((steps - step) / (steps - rising) if schedule.decline else 1)


def _merit(dev: Metrics, schedule: Schedule) -> tuple[float, float]:
    """The loss breaks ties."""
    return (0 if schedule.select == "loss" else getattr(dev, schedule.select)), -dev.loss


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """AMSGrad is the papers', with an L2 penalty on all but their layer of attention. AdamW
    spares biases and norms."""
    papers = schedule.optimizer == "amsgrad"
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    for name, weight in network.named_parameters():
        exempt = name.startswith("attention.") if papers else weight.ndim < 2
        (spared if exempt else decayed).append(weight)
    groups = [
        {"params": decayed, "weight_decay": schedule.weight_decay},
        {"params": spared, "weight_decay": 0.0},
    ]
    kind = torch.optim.Adam if papers else torch.optim.AdamW
    return kind(groups, schedule.learning_rate, amsgrad=papers, fused=True)


def _batches(lengths: Sequence[int], size: int, rng: Random) -> list[list[int]]:
    """In random order, each of texts of similar length, so that little is spent on padding."""
    mixed = rng.sample(range(len(lengths)), len(lengths))
    batches = []
    for start in range(0, len(mixed), size * _SORTED_TOGETHER):
        part = sorted(mixed[start : start + size * _SORTED_TOGETHER], key=lengths.__getitem__)
        batches += [part[at : at + size] for at in range(0, len(part), size)]
    return rng.sample(batches, len(batches))
