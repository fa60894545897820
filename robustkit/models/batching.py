"""How texts reach a model: in batches that suit their lengths and the device, and each once."""

import hashlib
import marshal
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from robustkit.core.errors import InputError, halving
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
_REMEMBERED_CHARACTERS = 20_000_000


def characters(item: Any) -> int:
    """The length of a string, or of all the strings in a tuple."""
    if isinstance(item, tuple):
        return (
            len(item[0]) if len(item) == 1 and type(item[0]) is str else sum(map(characters, item))
        )
    return len(item) if isinstance(item, str) else 0


class LatestAnswers:
    """A model's latest answers, bounded in number and in the length of their texts."""

    def __init__(self, most: int) -> None:
        self._most, self._characters = most, 0
        self._known: OrderedDict[Any, Any] = OrderedDict()

    def answers(self, items: Iterable[Any]) -> dict[Any, Any]:
        """The kept answers to those of the items that have one."""
        return {item: self._known[item] for item in items if item in self._known}

    def keep(self, answers: Mapping[Any, Any]) -> None:
        """Add answers to new items, and forget the oldest."""
        self._known.update(answers)
        self._characters += sum(map(characters, answers))
        while len(self._known) > self._most or self._characters > _REMEMBERED_CHARACTERS:
            self._characters -= characters(self._known.popitem(last=False)[0])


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
        self._latest = LatestAnswers(_REMEMBERED)

    def __call__(self, texts: Sequence[Fields]) -> Array:
        inputs = self._read(texts)
        keys = list(map(_digest, inputs))
        given = texts if self._from_texts else inputs
        known = self._latest.answers(keys)
        if fresh := {k: each for k, each in zip(keys, given, strict=True) if k not in known}:
            found = dict(zip(fresh, self._run(list(fresh.values())), strict=True))
            self._latest.keep(found)
            known |= found
        return np.stack([known[key] for key in keys])


def _digest(value: object) -> bytes:
    """Version 2 of the format has no references, so equal values give equal bytes."""
    return hashlib.sha256(marshal.dumps(value, 2)).digest()  # type: ignore[arg-type]


def logits_or_nan(
    logits: Callable[[Sequence[Fields]], Array], texts: Sequence[Fields], size: int, classes: int
) -> Array:
    """Logits [text, class] for any number of texts, in batches of `size`. Each distinct text is
    scored once, and one on which the model raises gets NaN."""

    def attempt(batch: Sequence[Fields], is_half: bool) -> list[Array] | Exception:
        try:
            return list(logits(batch))
        except InputError:
            raise  # The fault lies with the model, so every other text would fail too.
        except Exception as error:
            return error

    distinct, found = sorted(set(texts), key=lambda text: (characters(text), text)), {}
    for batch in (distinct[at : at + size] for at in range(0, len(distinct), size)):
        answers: list[Array | Exception] = halving(attempt, batch)
        for text, answer in zip(batch, answers, strict=True):
            found[text] = np.full(classes, np.nan) if isinstance(answer, Exception) else answer
    return np.array([found[text] for text in texts], float).reshape(len(texts), classes)
