"""The training loop. Order, dropout and rate follow from the seed and the step alone, so a
resumed run repeats an uninterrupted one."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, RobustkitError, is_out_of_memory, listing
from robustkit.core.hashing import checksum, fingerprint, seeded
from robustkit.core.progress import Progress
from robustkit.models.torch_utils import mode, seeded_torch
from robustkit.runs.base import Line, Status
from robustkit.runs.folder import Recorder, RunFolder, discard
from robustkit.runs.resume import adopt, differences
from robustkit.runs.train import Epoch, Metrics, Schedule, TrainFolder, TrainRun
from robustkit.training.checkpoint import STATE, restore_state, save_state
from robustkit.training.distributed import gathered, split_evenly, sum_gradients
from robustkit.training.splits import Example
from robustkit.training.task import TrainingTask

_SAVE_EVERY = 60.0  # seconds
_SORTED_TOGETHER = 50  # batches


def fit(task: TrainingTask, run: TrainRun, folder: TrainFolder, fresh: bool, shown: bool) -> None:
    """Train into the folder, or go on there. The lesson's model is left at its last step; the
    folder holds the best."""
    with opened(run, folder, fresh) as recorder:
        if recorder:
            run_epochs(task, run, folder.path, recorder, shown)


@contextmanager
def opened(
    run: TrainRun, folder: RunFolder[Any, Epoch, Any], fresh: bool
) -> Iterator[Recorder | None]:
    """Hold the folder for a run, which may go on from an earlier start. None if it is finished."""
    members = process_group()
    if not members.is_main_process:
        if members.broadcast() != fingerprint(run.identity()):
            raise InputError("Its model, data or options differ from the first process's.")
        yield _Mute(folder, run) if members.broadcast() else None
        members.broadcast()
        return
    with folder.claim():
        members.broadcast(fingerprint(run.identity()))
        if members.broadcast(_is_unfinished(run, folder, fresh)):
            with folder.recording(run, fresh) as recorder:
                yield recorder
                run.checksums = {name: checksum(folder.path / name) for name in run.files}
            (folder.path / STATE).unlink(missing_ok=True)
        else:
            yield None
    members.broadcast()  # the checkpoint is there for all to read


def _is_unfinished(run: TrainRun, folder: RunFolder[Any, Epoch, Any], fresh: bool) -> bool:
    if not folder.holds_run:
        return True
    saved = folder.header()
    if fresh:
        _clear(folder.path, saved)
        return True
    adopt(folder.path, saved, run, differences(saved, run))
    _check_files(folder.path, saved)
    run.inherit(saved)
    return bool(saved.status != "finished")


class _Mute(Recorder):
    """For a process that does not lead."""

    def append(self, row: Line) -> None:
        pass

    def save(self, status: Status) -> None:
        pass


def _clear(path: Path, saved: TrainRun) -> None:
    for name in (*saved.files, STATE):
        (path / Path(name).name).unlink(missing_ok=True)
    for name in saved.children:
        discard(path / name, more=[STATE])


def _check_files(path: Path, saved: TrainRun) -> None:
    """The record's figures are those of the checkpoint that the run wrote, and of no other."""
    problem = ""
    if missing := saved.missing_files(path):
        problem = f"lacks {listing(missing)}, which its run wrote"
    elif changed := [name for name, old in saved.checksums.items() if checksum(path / name) != old]:
        problem = f"has another {listing(changed)} than its run wrote"
    if problem:
        raise InputError(f"{path} {problem}. Restore that, or add --fresh to train again.")


def run_epochs(
    task: TrainingTask, run: TrainRun, path: Path, recorder: Recorder, shown: bool
) -> None:
    """Those that are still to do, in a folder that is `opened`."""
    with mode(task.network, training=True):
        _Loop(task, run, path, recorder).run(shown)


class _Loop:
    def __init__(self, task: TrainingTask, run: TrainRun, path: Path, recorder: Recorder) -> None:
        self.task, self.record, self.path, self.recorder = task, run, path, recorder
        self.schedule, self.seed = run.schedule, run.settings.seed
        self.network, self.optimizer = task.network, _optimizer(task.network, self.schedule)
        self.state = restore_state(path, self.network, self.optimizer)
        if process_group().broadcast(self.state.model_dump_json()) != self.state.model_dump_json():
            raise InputError(f"Every process must see the same {path}. Put it on a shared disk.")
        self._saved, self._pieces = time.monotonic(), 1

    def run(self, shown: bool) -> None:
        state, schedule = self.state, self.schedule
        steps = math.ceil(self.task.size / schedule.batch_size)
        done = state.epoch * steps + state.step
        with Progress(
            schedule.epochs * steps, done, "steps", shown and process_group().is_main_process
        ) as bar:
            while state.epoch < schedule.epochs and state.since_best != schedule.patience:
                examples = self.task.examples(state.epoch)
                lengths = self.task.model.tokenizer.lengths([each.fields for each in examples])
                batches = _batches(lengths, schedule.batch_size, seeded(self.seed, state.epoch))
                for batch in batches[state.step :]:
                    self._step([examples[row] for row in batch], len(batches))
                    bar.advance(note=f"epoch {state.epoch + 1}")
                bar.say(self._end_epoch(len(examples)))

    def _step(self, batch: Sequence[Example], steps: int) -> None:
        state, schedule = self.state, self.schedule
        rate = learning_rate(schedule, state.epoch * steps + state.step, schedule.epochs * steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        own = split_evenly(batch, process_group().size)[process_group().rank]
        loss = sum(gathered([self._learn(own, len(batch))]))
        sum_gradients(self.network)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), schedule.clip or math.inf)
        if not math.isfinite(loss + float(norm)):
            what = f"loss is {loss}" if not math.isfinite(loss) else f"gradient is {float(norm)}"
            kept = "The best checkpoint so far is kept. " if self.record.files else ""
            raise RobustkitError(
                f"The {what} at step {state.step + 1} of epoch {state.epoch + 1}. {kept}"
                "Try a lower --set train.learning_rate."
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.task.after_step()
        state.step, state.loss = state.step + 1, state.loss + loss * len(batch)
        if time.monotonic() - self._saved > _SAVE_EVERY:
            self._save()

    def _learn(self, own: Sequence[Example], whole: int) -> float:
        """This process's share of the gradient and the loss. Out of memory, it goes in halves."""
        while True:
            try:
                pieces = enumerate(
                    split_evenly(own, self._pieces), process_group().rank * self._pieces
                )
                return sum(self._learn_piece(piece, n, whole) for n, piece in pieces if piece)
            except Exception as error:
                if not is_out_of_memory(error) or self._pieces >= len(own):
                    raise
            self.optimizer.zero_grad()
            self._pieces *= 2

    def _learn_piece(self, piece: Sequence[Example], number: int, whole: int) -> float:
        share = len(piece) / whole

        def backward(loss: Tensor) -> None:
            with self._autocast(False):
                (loss if self.task.sums_loss else loss * share).backward()

        seed = (self.seed, self.state.epoch, self.state.step, *[number] * bool(number))
        with seeded_torch(*seed), self._autocast(True):
            return share * self.task.step(self.network, piece, backward)

    def _autocast(self, on: bool) -> torch.autocast:
        kind = torch.device(self.task.model.device).type
        return torch.autocast(kind, torch.bfloat16, on and self.record.arithmetic == "bfloat16")

    def _end_epoch(self, examples: int) -> str:
        """The state is saved last: a kill before that only repeats work."""
        state, schedule = self.state, self.schedule
        dev = self.task.evaluate()
        merit = tuple(
            process_group().broadcast(_selection_score(dev, schedule.select, state.epoch))
        )
        best = state.best is None or merit > state.best
        if best:
            self.record.files = self.task.save(self.path) if process_group().is_main_process else []
            state.best = merit if state.epoch or schedule.keep_first else None
        loss = state.loss / examples
        self.recorder.append(Epoch(index=state.epoch, loss=loss, dev=dev, best=best))
        state.since_best = 0 if best else state.since_best + 1
        state.epoch, state.step, state.loss = state.epoch + 1, 0, 0.0
        self._save()
        shown = "accuracy" if schedule.select == "last" else schedule.select
        measured = f", dev {shown} {getattr(dev, shown):.4f}" if dev else ""
        return (
            f"Epoch {state.epoch} of {schedule.epochs}: loss {loss:.4f}{measured}{', saved' * best}"
        )

    def _save(self) -> None:
        self.recorder.save("running")
        if process_group().is_main_process:
            save_state(self.path, self.network, self.optimizer, self.state)
        self._saved = time.monotonic()


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    """For a step counted from 0. Neither the first nor the last is wasted at a rate of zero."""
    rising = int(schedule.warmup * steps)
    if step < rising:
        return schedule.learning_rate * (step + 1) / (rising + 1)
    return schedule.learning_rate * ((steps - step) / (steps - rising) if schedule.decline else 1)


def _selection_score(dev: Metrics | None, select: str, epoch: int) -> tuple[float, float]:
    """The loss breaks ties."""
    if dev is None or select == "last":
        return epoch, 0
    return (0 if select == "loss" else getattr(dev, select)), -dev.loss


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """AMSGrad is the papers', with an L2 penalty on all but their layer of attention. AdamW
    spares biases and norms."""
    papers = schedule.optimizer == "amsgrad"
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    for name, weight in network.named_parameters():
        exempt = name.startswith("attention.") if papers else weight.ndim < 2
        if weight.requires_grad:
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
