"""How texts reach a model: in batches that suit their lengths and the device, and each once."""

import hashlib
import marshal
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from robustkit.models.logits import Array
from robustkit.text.words import Fields

Input = TypeVar("Input")

_PASS_COST = 300  # the cost of one more forward pass, in characters of padding
_PASS_CHARACTERS = 32_000


def similar_lengths(
    texts: Sequence[Fields], most: float = _PASS_CHARACTERS, padded: bool = True, scale: int = 1
) -> list[list[int]]:
    """Group the texts' indices by length.

    A new group starts where padding would cost more than another forward pass, or where a group
    would exceed `most` characters. Both are for a CPU, and `scale` is the device's `batch_scale`.
    """
    lengths = [sum(map(len, text)) for text in texts]
    return grouped(lengths, _PASS_COST * scale**2, most * scale, padded)


def grouped(
    lengths: Sequence[int], waste: int, most: float, padded: bool = True
) -> list[list[int]]:
    """Group indices by length, with at most `waste` of padding and `most` in all in each group."""
    groups: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        last = [lengths[other] for other in groups[-1]] if groups else []
        size = lengths[row] * len(last) if padded else sum(last)
        if not last or size - sum(last) > waste or size + lengths[row] > most:
            groups.append([])
        groups[-1].append(row)
    return groups


def in_groups(
    run: Callable[[list[Input]], Array], inputs: Sequence[Input], groups: Sequence[Sequence[int]]
) -> Array:
    """Run each group of the inputs by itself, and return the logits in the inputs' own order."""
    logits = np.concatenate([run([inputs[row] for row in group]) for group in groups])
    return logits[np.argsort(np.concatenate(groups))]


_MOST = 32
_UNKNOWN = 8  # for a device that does not report its memory
_CPU_BATCH_BYTES = 2**30  # twice what a backward pass of DistilBERT takes at a CPU's batch size


def batch_scale(device: str) -> int:
    """The factor on every batch size: 1 on a CPU, and elsewhere what the free memory holds.

    A larger network needs more for each token, so the memory that its weights take raises the
    unit. The factor is a power of two, so that small changes in free memory leave it alone.
    """
    if device == "cpu":
        return 1
    if (memory := _memory(device)) is None:
        return _UNKNOWN
    free, used = memory
    fits = max(free / max(_CPU_BATCH_BYTES, 2 * used), 1)
    return min(1 << int(math.log2(fits)), _MOST)


def _memory(device: str) -> tuple[int, int] | None:
    """The bytes that torch can still get on the device, and those that its tensors hold."""
    import torch

    if device.startswith("cuda"):
        used = torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - used, used
    if device.startswith("mps"):
        used = torch.mps.current_allocated_memory()
        return torch.mps.recommended_max_memory() - used, used
    return None


_REMEMBERED = 100_000  # inputs


class Deduplicated(Generic[Input]):
    """Maps texts to logits, and remembers the logits of the latest inputs.

    `read` gives what the model gets of each text, such as its token ids or its cleaned strings.
    `run` computes logits from those inputs, or from the texts themselves if `from_texts` is set.
    """

    def __init__(
        self,
        read: Callable[[Sequence[Fields]], Sequence[Input]],
        run: Callable[..., Array],
        from_texts: bool = False,
    ) -> None:
        self._read, self._run, self._from_texts = read, run, from_texts
        self._known: OrderedDict[bytes, Array] = OrderedDict()

    def __call__(self, texts: Sequence[Fields]) -> Array:
        inputs = self._read(texts)
        keys = list(map(_digest, inputs))
        given = texts if self._from_texts else inputs
        fresh = {k: each for k, each in zip(keys, given, strict=True) if k not in self._known}
        if fresh:
            self._known.update(zip(fresh, self._run(list(fresh.values())), strict=True))
        logits = np.stack([self._known[key] for key in keys])
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return logits


def _digest(value: object) -> bytes:
    """Version 2 of the format has no references, so equal values give equal bytes."""
    return hashlib.sha256(marshal.dumps(value, 2)).digest()  # type: ignore[arg-type]
