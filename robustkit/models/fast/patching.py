"""A patched pass, which estimates what an edit does from a stored pass of the text without it.

Only the new tokens and the one that the head reads run through the layers. They attend to each
other, and to the stored keys and values of the rest. The other tokens' attention changes too, since
they see the new tokens in place of the old. That change is multiplied by the objective's stored
gradient, as in attribution patching (Syed et al., 2023).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from robustkit.models.base import Objective
from robustkit.models.fast.layers import Attention
from robustkit.models.logits import Array
from robustkit.models.tokenizer import Tokens
from robustkit.text.words import Fields

_TOGETHER = 128  # new tokens whose attention runs in one call, which grows with their square
_IN_A_PASS = 8  # of those calls
_LARGEST = 30.0  # exponent
_LEAST_WEIGHT = 1e-4  # that a token's attention keeps, where nearly all went to an old token


class Change(NamedTuple):
    """How an edited text's tokens differ from the stored text's."""

    tokens: Tokens
    new: list[int]
    """The indices of the tokens that run."""
    places: list[int]
    """Where they stand among the stored tokens."""
    old: list[int]
    """The stored tokens that they replace."""


def change_of(stored: Tokens, edited: Tokens, read: int) -> Change:
    """The token that the head reads always runs. `read` is 0 for the first, and -1 for the last."""
    before, after = range(len(stored[0])), range(len(edited[0]))
    places, old = {after[read]: before[read]}, {before[read]}
    for block in Levenshtein.opcodes(stored[0], edited[0]):
        if block.tag != "equal":
            old.update(before[block.src_start : block.src_end])
            for step, index in enumerate(after[block.dest_start : block.dest_end]):
                places.setdefault(index, min(block.src_start + step, before[-1]))
    return Change(edited, sorted(places), [places[i] for i in sorted(places)], sorted(old))


class _Layer(NamedTuple):
    """One layer of a stored pass. Its tensors are [head, token, width]."""

    query: Tensor
    key: Tensor
    value: Tensor
    gradient: Tensor
    """The objective's, at the attention's output."""
    normalizer: Tensor
    """The logarithm of each softmax's denominator, [head, token, 1]."""
    usual: Tensor
    """The gradient times the output, [head, token, 1]."""


class StoredPass:
    """Runs a whole text's attention in one layer after another, and keeps what a patch needs."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.size = tokens, len(tokens[0])
        self.outputs: list[Tensor] = []
        self.layers: list[_Layer] = []
        self._inputs: list[tuple[Attention, Tensor, Tensor, Tensor]] = []

    def __call__(self, attention: Attention, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self._inputs.append((attention, query, key, value))
        self.outputs.append(attention(query, key, value, None))
        return self.outputs[-1]

    @torch.no_grad()
    def finish(self, gradients: Iterator[Tensor]) -> None:
        """Take the gradient at each of the `outputs`."""
        places = torch.arange(self.size)
        for (attention, *parts), gradient in zip(self._inputs, gradients, strict=False):
            q, k, v, g = (x[0].float().contiguous() for x in (*parts, gradient))
            scores = attention.scores(q, k, places[: q.shape[1]], places)
            usual = (g * (scores.softmax(dim=2) @ v)).sum(dim=2, keepdim=True)
            self.layers.append(_Layer(q, k, v, g, scores.logsumexp(dim=2, keepdim=True), usual))
        self._inputs, self.outputs = [], []


class Patch:
    """Runs the attention of some changes' new tokens, laid end to end, in one layer after another.

    `effects` adds up what each change does to the objective through the other tokens.
    """

    def __init__(self, stored: StoredPass, changes: Sequence[Change]) -> None:
        self.stored, self.changes, self._layers = stored, changes, iter(stored.layers)
        self.bounds = [0, *accumulate(len(change.new) for change in changes)]
        self.size, self.effects = self.bounds[-1], torch.zeros(len(changes))
        self.places = torch.tensor([place for change in changes for place in change.places])
        owners = np.repeat(np.arange(len(changes)), np.diff(self.bounds))
        is_old = np.zeros((len(changes), stored.size), bool)
        for row, change in enumerate(changes):
            is_old[row, change.old] = True
        is_own = owners == np.arange(len(changes))[:, None]
        self.is_kept, self._is_own = torch.from_numpy(~is_old), torch.from_numpy(is_own)
        self._unseen = torch.from_numpy(np.hstack([is_old, ~is_own])[owners])
        self._old = torch.from_numpy(np.flatnonzero(is_old.any(axis=0)))
        self._signs = torch.cat([-1.0 * ~self.is_kept[:, self._old], self._is_own], dim=1).T
        self._stored_places = torch.arange(stored.size)
        self._all_places = torch.cat([self._stored_places, self.places])
        self._changed = torch.cat([self._old, stored.size + torch.arange(self.size)])

    def __call__(self, attention: Attention, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """There is a query for every new token, or for each change's first."""
        layer = next(self._layers)
        keys, values = torch.cat([layer.key, key[0]], 1), torch.cat([layer.value, value[0]], 1)
        asking = slice(None) if query.shape[2] == self.size else self.bounds[:-1]
        scores = attention.scores(query[0].float(), keys, self.places[asking], self._all_places)
        weights = scores.masked_fill_(self._unseen[asking], -torch.inf).softmax(dim=2)
        if layer.query.shape[1] == self.stored.size:
            self._add_effects(attention, layer, keys[:, self._changed], values[:, self._changed])
        return (weights @ values).to(query.dtype)[None]

    def mean(self, stored: Tensor, new: Tensor) -> Tensor:
        """The mean state of each edited text, from the stored tokens' and the new ones'."""
        members = torch.cat([self.is_kept, self._is_own], dim=1).float()
        return members @ torch.cat([stored, new]).float() / members.sum(dim=1, keepdim=True)

    def _add_effects(self, attention: Attention, layer: _Layer, key: Tensor, value: Tensor) -> None:
        """An output is a weighted mean of values, from which the old ones go and the new come."""
        places = self._stored_places, self._all_places[self._changed]
        scores = attention.scores(layer.query, key, *places)
        weights = scores.sub_(layer.normalizer).clamp_(-_LARGEST, _LARGEST).exp_()
        pulls = (layer.gradient @ value.mT).sub_(layer.usual).mul_(weights)
        totals = (weights @ self._signs).add_(1).clamp_min_(_LEAST_WEIGHT)
        self.effects += ((pulls @ self._signs).div_(totals).sum(0).T * self.is_kept).sum(1)


class PatchedNetwork(ABC):
    """A `Patched` for one kind of network."""

    read: int
    """The token that the head reads, as for `change_of`."""

    @abstractmethod
    def tokens(self, texts: Sequence[Fields]) -> list[Tokens]: ...

    @abstractmethod
    def whole(self, passes: Sequence[StoredPass]) -> Tensor:
        """The logits of the passes' texts, with gradients."""

    @abstractmethod
    def patched(self, patches: Sequence[Patch]) -> Tensor:
        """The logits that the tokens of each change give."""

    def __call__(
        self, texts: Sequence[Fields], edited: Sequence[Sequence[Fields]], objective: Objective
    ) -> list[Array]:
        passes = list(map(StoredPass, self.tokens(texts)))
        with torch.enable_grad():
            logits = self.whole(passes)
            wanted = [logits, *(output for each in passes for output in each.outputs)]
            gradients = iter(torch.autograd.grad(objective(logits).sum(), wanted))
        slopes, patches, numbers = next(gradients), [], []
        for stored, text, others in zip(passes, texts, edited, strict=True):
            stored.finish(gradients)
            # The text itself comes first. Its estimate holds the error that all others share.
            every = self.tokens([text, *others])
            distinct = {tuple(tokens[0]): tokens for tokens in every}
            changes = [change_of(stored.tokens, each, self.read) for each in distinct.values()]
            patches += [Patch(stored, part) for part in _in_parts(changes)]
            places = {ids: number for number, ids in enumerate(distinct)}
            numbers.append([places[tuple(ids)] for ids, _ in every[1:]])
        values = self._values(patches, dict(zip(passes, slopes, strict=True)))
        return [values[p][own] - values[p][0] for p, own in zip(passes, numbers, strict=True)]

    @torch.no_grad()
    def _values(
        self, patches: list[Patch], slopes: dict[StoredPass, Tensor]
    ) -> dict[StoredPass, Array]:
        found: dict[StoredPass, list[Tensor]] = {stored: [] for stored in slopes}
        for at in range(0, len(patches), _IN_A_PASS):
            part = patches[at : at + _IN_A_PASS]
            logits = self.patched(part).split([len(patch.changes) for patch in part])
            for patch, own in zip(part, logits, strict=True):
                found[patch.stored].append((own * slopes[patch.stored]).sum(1) + patch.effects)
        return {
            p: torch.cat(each).double().nan_to_num(0, 0, 0).numpy() for p, each in found.items()
        }


def _in_parts(changes: Sequence[Change]) -> list[list[Change]]:
    parts: list[list[Change]] = []
    size = _TOGETHER
    for change in changes:
        if size >= _TOGETHER:
            parts.append([])
            size = 0
        parts[-1].append(change)
        size += len(change.new)
    return parts
