"""The training loop. Order, dropout and rate follow from the seed and the step alone, so a
resumed run repeats an uninterrupted one."""

import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, RobustkitError, is_out_of_memory, listing
from robustkit.core.files import cache_folder, writing_to
from robustkit.core.hashing import seeded
from robustkit.core.memory import trim_heap
from robustkit.core.progress import Progress, log_progress, warn
from robustkit.models.torch_utils import exact_cudnn, mode, seeded_torch
from robustkit.runs.folder import edited_files, read_header
from robustkit.runs.session import folder_name
from robustkit.runs.train import TRAIN, Epoch, Metrics, Schedule, TrainFolder, TrainRun
from robustkit.training.checkpoint import lost_on_loading, restore_state, save_state
from robustkit.training.session import TrainingSession
from robustkit.training.splits import Example
from robustkit.training.task import TrainingTask

T = TypeVar("T")

_SAVE_EVERY = 60.0  # seconds
_TRIM_EVERY = 8  # steps
_SORTED_TOGETHER = 50  # batches


def fit(task: TrainingTask, run: TrainRun, folder: TrainFolder, fresh: bool, shown: bool) -> None:
    """Train into the folder, or resume there. The task's model is left at its last step, and the
    folder holds the best epoch."""
    with TrainingSession(folder, run, fresh, shown).open() as session:
        if session.has_work:
            run_epochs(task, session)


def run_epochs(task: TrainingTask, session: TrainingSession[Any]) -> None:
    """Run the epochs that are still to do, in a session that is open."""
    with mode(task.network, training=True):
        _Loop(task, session).run()
    if process_group().is_main_process:
        trust = session.run.settings.trust_remote_code
        session.run.notes += lost_on_loading(task.model, session.folder.path, trust)


class _Loop:
    def __init__(self, task: TrainingTask, session: TrainingSession[Any]) -> None:
        self.task, self.session, self.path = task, session, session.folder.path
        self.header: TrainRun = session.run
        self.schedule, self.seed = self.header.schedule, self.header.settings.seed
        self.network, self.optimizer = task.network, _optimizer(task.network, self.schedule)
        self.group = process_group()
        self.state = restore_state(self.path, self.network, self.optimizer)
        if self.group.broadcast(self.state) != self.state:
            raise InputError(f"Every process must see the same {self.path}. Use a shared disk.")
        self._saved, self._micro_batches = time.monotonic(), 1

    def run(self) -> None:
        state, schedule = self.state, self.schedule
        steps = math.ceil(self.task.size / schedule.batch_size)
        done = state.epoch * steps + state.step
        shown = self.session.shown and self.group.is_main_process
        with Progress(schedule.epochs * steps, done, "steps", shown) as bar:
            while state.epoch < schedule.epochs and state.since_best != schedule.patience:
                examples = self.task.examples(state.epoch)
                lengths = self.task.model.tokenizer.lengths([each.fields for each in examples])
                if schedule.balance:
                    # A rare class may have lengths of its own. In batches of its own, clipping
                    # would undo its weight.
                    lengths = [0] * len(lengths)
                batches = _batches(lengths, schedule.batch_size, seeded(self.seed, state.epoch))
                for batch in batches[state.step :]:
                    self._step([examples[row] for row in batch], len(batches))
                    bar.advance(note=f"epoch {state.epoch + 1}")
                bar.say(self._end_epoch(len(examples)))

    def _step(self, batch: Sequence[Example], steps: int) -> None:
        state, schedule = self.state, self.schedule
        rate = learning_rate(schedule, state.epoch * steps + state.step, schedule.epochs * steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("times", 1)
        own = split_evenly(batch, self.group.size)[self.group.rank]
        loss = sum(self.group.all_gather([self._learn(own, len(batch))]))
        sum_gradients(self.network)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), schedule.clip or math.inf)
        if not math.isfinite(loss + float(norm)):
            what = f"loss is {loss}" if not math.isfinite(loss) else f"gradient is {float(norm)}"
            kept = "The best checkpoint so far is kept. " if self.header.files else ""
            raise RobustkitError(
                f"The {what} at step {state.step + 1} of epoch {state.epoch + 1}. {kept}"
                "Try a lower --set train.learning_rate."
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.task.after_step()
        state.step, state.loss = state.step + 1, state.loss + loss * len(batch)
        if state.step % _TRIM_EVERY == 0:
            trim_heap()
        if time.monotonic() - self._saved > _SAVE_EVERY:
            self._save()

    def _learn(self, own: Sequence[Example], whole: int) -> float:
        """Compute this process's share of the gradient and the loss. If memory runs out, the
        batch is split into twice as many parts."""
        while True:
            try:
                first = self.group.rank * self._micro_batches
                parts = enumerate(split_evenly(own, self._micro_batches), first)
                return sum(
                    self._learn_from(each, [n, turn] if turn else [n] if n else [], whole)
                    for n, part in parts
                    for turn, each in enumerate(self.task.passes(part) if part else ())
                )
            except Exception as error:
                if not is_out_of_memory(error) or self._micro_batches >= len(own):
                    raise
            self.optimizer.zero_grad()
            self._micro_batches *= 2

    def _learn_from(self, part: Sequence[Example], numbers: list[int], whole: int) -> float:
        share = len(part) / whole

        def backward(loss: Tensor) -> None:
            with self._autocast(False):
                (loss if self.task.sums_loss else loss * share).backward()

        seed = [self.seed, self.state.epoch, self.state.step, *numbers]
        with seeded_torch(*seed), exact_cudnn(), self._autocast(True):
            return share * self.task.step(self.network, part, backward)

    def _autocast(self, on: bool) -> torch.autocast:
        kind = torch.device(self.task.model.device).type
        return torch.autocast(kind, torch.bfloat16, on and self.header.arithmetic == "bfloat16")

    def _end_epoch(self, examples: int) -> str:
        """Evaluate and save. The state is saved last, so a kill before that only repeats work."""
        state, schedule = self.state, self.schedule
        dev = self.task.evaluate()
        score = tuple(self.group.broadcast(_selection_score(dev, schedule.select, state.epoch)))
        best = state.best is None or score > state.best
        if best:
            self.session.save_files(self.task.save)
            state.best = score if state.epoch or schedule.keep_first else None
        loss = state.loss / examples
        self.session.append(Epoch(index=state.epoch, loss=loss, dev=dev, best=best))
        state.since_best = 0 if best else state.since_best + 1
        state.epoch, state.step, state.loss = state.epoch + 1, 0, 0.0
        self._save()
        shown = "accuracy" if schedule.select == "last" else schedule.select
        measured = f", dev {shown} {getattr(dev, shown):.4f}" if dev else ""
        saved = ", saved" if best else ""
        return f"Epoch {state.epoch} of {schedule.epochs}: loss {loss:.4f}{measured}{saved}"

    def _save(self) -> None:
        self.session.save_header()
        if self.group.is_main_process:
            save_state(self.path, self.network, self.optimizer, self.state)
        self._saved = time.monotonic()


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    """For a step counted from 0. Neither the first nor the last is wasted at a rate of zero."""
    rising = int(schedule.warmup * steps)
    if step < rising:
        return schedule.learning_rate * (step + 1) / (rising + 1)
    return schedule.learning_rate * ((steps - step) / (steps - rising) if schedule.decline else 1)


def _selection_score(dev: Metrics | None, select: str, epoch: int) -> tuple[float, float]:
    """The epoch with the highest score is kept. The loss breaks ties."""
    if dev is None or select == "last":
        return epoch, 0
    return (0 if select == "loss" else getattr(dev, select)), -dev.loss


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """AMSGrad follows Jain and Wallace, with an L2 penalty on all but the attention layer. AdamW
    exempts biases and norms from weight decay."""
    amsgrad = schedule.optimizer == "amsgrad"
    decayed: list[Tensor] = []
    spared: list[Tensor] = []
    head = _output_layer(network) if schedule.head_rate != 1 else []
    for name, weight in network.named_parameters():
        exempt = name.startswith("attention.") if amsgrad else weight.ndim < 2
        if weight.requires_grad and not any(weight is each for each in head):
            (spared if exempt else decayed).append(weight)
    groups = [
        {"params": decayed, "weight_decay": schedule.weight_decay},
        {"params": spared, "weight_decay": 0.0},
    ]
    if head:
        groups.append({"params": head, "weight_decay": 0.0, "times": schedule.head_rate})
    kind = torch.optim.Adam if amsgrad else torch.optim.AdamW
    return kind(groups, schedule.learning_rate, amsgrad=amsgrad, fused=True)


def _output_layer(network: nn.Module) -> list[nn.Parameter]:
    """The weights of the last linear layer with one output for each class."""
    configs = (each.config for each in network.modules() if hasattr(each, "config"))
    classes = getattr(next(configs, None), "num_labels", None)
    layers = [m for m in network.modules() if isinstance(m, nn.Linear)]
    last = [layer for layer in layers if layer.out_features == classes][-1:]
    return [weight for layer in last for weight in layer.parameters()]


def _batches(lengths: Sequence[int], size: int, rng: Random) -> list[list[int]]:
    """Batches in random order, each with texts of similar length to save on padding."""
    mixed = rng.sample(range(len(lengths)), len(lengths))
    batches = []
    for start in range(0, len(mixed), size * _SORTED_TOGETHER):
        part = sorted(mixed[start : start + size * _SORTED_TOGETHER], key=lengths.__getitem__)
        batches += [part[at : at + size] for at in range(0, len(part), size)]
    return rng.sample(batches, len(batches))


def split_evenly(items: Sequence[T], count: int) -> list[Sequence[T]]:
    """The items in `count` consecutive parts of nearly equal size. Some may be empty."""
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def sum_gradients(network: nn.Module) -> None:
    """Sum the gradients of all processes. A weight that none of them reached stays without a
    gradient, and so without weight decay.

    This runs once, after the step. DDP would wait in every backward pass, and defenses make
    different numbers of those.
    """
    group = process_group()
    if group.size == 1:
        return
    weights = list(network.parameters())
    reached = set(group.all_gather([n for n, each in enumerate(weights) if each.grad is not None]))
    with group.collectives() as distributed:
        sums = []
        for weight in (weights[number] for number in sorted(reached)):
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            sums.append(distributed.all_reduce(weight.grad, group=group.handle, async_op=True))
        for each in sums:
            each.wait()


def fit_cached(name: str, task: TrainingTask, run: TrainRun, shown: bool) -> TrainFolder:
    """Train for a probe, in a folder of the cache that is named after the header. Only what the
    cache lacks is trained, and the task's model is left at its best epoch."""
    folder = TrainFolder(cache_folder() / "trained" / folder_name(run), TRAIN)
    with writing_to(f"the cache, ROBUSTKIT_CACHE={cache_folder()}"):
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        if _is_damaged(folder):
            warn(f"{folder.path} is damaged, so it is trained again.")
            shutil.rmtree(folder.path)
    if folder.holds_run and folder.header().status == "finished":
        log_progress(f"Reusing {name}.", shown)
    else:
        log_progress(f"Training {name}.", shown)
        fit(task, run, folder, fresh=False, shown=shown)
    load_weights(task.model.network, folder.path / "model.safetensors")
    return folder


def _is_damaged(folder: TrainFolder) -> bool:
    path = folder.path
    if not folder.holds_run:
        return any(path.glob("*.safetensors"))
    try:
        folder.check()
        return bool(folder.header().missing_files(path) or edited_files(path, read_header(path)))
    except InputError:
        return True


def load_weights(network: nn.Module, path: Path) -> None:
    """Copy saved weights into a network. safetensors' `load_model` refuses an LSTM on CUDA, whose
    weights are parts of one buffer. Weights that are tied are saved under one of their names."""
    saved, own = load_file(path), network.state_dict(keep_vars=True)
    covered = {id(own[name]) for name in saved if name in own}
    missing = [name for name, weight in own.items() if id(weight) not in covered]
    if strays := missing + sorted(saved.keys() - own.keys()):
        raise RobustkitError(
            f"{path} does not fit the model at {listing(strays, 3)}. Delete its folder."
        )
    network.load_state_dict(saved, strict=False)
