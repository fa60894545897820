"""Running a model once for each distinct input, however many texts lead to that input."""

import hashlib
import marshal
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from robustkit.models.logits import Array
from robustkit.text.words import Fields

Input = TypeVar("Input")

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
