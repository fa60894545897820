"""Replacing a batch's attention weights, and measuring how the output changes.

Weight moves only among the tokens of words. What each head gives to special tokens and punctuation
stays fixed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustkit.models.base import Focus
from robustkit.models.logits import Array
from robustkit.probes.measures import jsd, tvd

_MOST_WEIGHTS = 2**24  # attention weights imposed in one forward pass


class AttentionIntervention:
    """Runs a batch under other attention weights than the model's own.

    `grids` holds a [token, word] matrix for each text, which sums tokens into words. Weights have
    the shape [text, sample, head, reader, token]. A reader is a query position whose state the
    classifier's head pools.

    With `every_query`, each position is a reader. It then keeps to the tokens that it may attend
    to, so a decoder never reads ahead.

    `contenders` is a mask [text, class] of each answer and its rivals. By default that is all.
    """

    def __init__(
        self,
        focus: Focus,
        grids: Sequence[Array],
        every_query: bool = False,
        contenders: NDArray[np.bool_] | None = None,
    ) -> None:
        self._focus, self._every_query = focus, every_query
        self.own = focus.weights[:, None]
        self._others = None if contenders is None else self.own.new_tensor(~contenders).bool()
        self.words = [grid.shape[1] for grid in grids]
        self._grid = self.own.new_zeros(len(grids), self.own.shape[-1], max(self.words))
        for row, grid in enumerate(grids):
            self._grid[row, : len(grid), : grid.shape[1]] = torch.from_numpy(grid)
        self.movable = self._grid.any(dim=2)
        """A mask [text, token] of the tokens that belong to words."""
        self.fixed = self.own * ~self.movable[:, None, None, None]
        self._movable_weight = (self.own - self.fixed).sum(dim=-1, keepdim=True)
        self.attention = self.on_words(self.own)
        with torch.no_grad():
            self._logits = self.logits(self.own)

    def on_words(self, weights: Tensor) -> Tensor:
        """Sum weights into a distribution over words, [text, sample, word]."""
        summed = weights.sum(dim=(2, 3)) @ self._grid
        return summed / summed.sum(dim=-1, keepdim=True).clamp_min(1e-30)

    def records(self) -> list[dict[str, Any]]:
        """The fields of each text's `InterventionRow`."""
        total = self.own.flatten(1).sum(dim=1).clamp_min(1e-30)
        outside = (self.fixed.flatten(1).sum(dim=1) / total).tolist()
        peaks = self.attention.amax(dim=(1, 2)).tolist()
        return [{"peak": p, "outside": o} for p, o in zip(peaks, outside, strict=True)]

    def own_on_words(self, row: int) -> Array:
        """One text's own attention, [word]."""
        return self.attention[row, 0, : self.words[row]].cpu().numpy()

    def uniform_distances(self) -> list[float]:
        """Return the JSD between each text's attention and uniform attention."""
        flat = pad_sequence([torch.ones(n) / n for n in self.words], batch_first=True)
        return list(jsd(self.attention[:, 0], flat.to(self.own)).tolist())

    def weights_from(self, scores: Tensor) -> Tensor:
        """Turn scores [text, sample, head, token] into attention weights.

        Each head keeps its total weight on words, and divides it by the softmax of the scores.
        With `every_query`, the scores are added to each reader's own, since one distribution for
        all positions would wreck the layer whatever the scores were.
        """
        if self._every_query:
            scores, allowed = scores[:, :, :, None] + self.own.log(), self.own > self.fixed
        else:
            scores, allowed = scores[:, :, :, None], self.movable[:, None, None, None]
        parts = scores.masked_fill(~allowed, torch.finfo(scores.dtype).min).softmax(dim=-1)
        return self.fixed + self._movable_weight * parts * allowed

    def logits(self, weights: Tensor) -> Tensor:
        """Return the logits under these weights, [text, sample, class]."""
        logits = self._focus.logits(weights)
        if self._others is None:
            return logits
        return logits.masked_fill(self._others[:, None], -torch.inf)

    def change(self, logits: Tensor) -> Tensor:
        """Return the TVD from the original output, [text, sample]."""
        distance: Tensor = tvd(logits.softmax(dim=-1), self._logits.softmax(dim=-1))
        return distance

    def margin_kept(self, logits: Tensor) -> Tensor:
        """Return the answer's margin as a share of the original one, [text, sample].

        It is negative where the answer has changed.
        """
        classes = torch.arange(logits.shape[-1], device=logits.device)
        is_answer = classes == self._logits.argmax(dim=-1, keepdim=True)

        def margin(each: Tensor) -> Tensor:
            own, rival = (each.masked_fill(m, -torch.inf).amax(-1) for m in (~is_answer, is_answer))
            return own - rival

        return margin(logits) / margin(self._logits).clamp_min(1e-12)

    def margin_change(self, logits: Tensor) -> Tensor:
        """Return by which share of itself the margin has moved, [text, sample]."""
        return (self.margin_kept(logits) - 1).abs()

    @torch.no_grad()
    def logits_by_order(self, orders: Tensor) -> Tensor:
        """Return the logits when every head's weights are permuted by `orders`.

        `orders` is [text, sample, token], and the result is [text, sample, class].
        """
        # Each reader needs a hidden state in the last layer, which takes far more memory than its
        # attention weights.
        size = max(self.own.numel(), self.own[..., 0, :, 0].numel() * 4096)
        parts = orders.to(self.own.device).split(max(_MOST_WEIGHTS // size, 1), dim=1)
        return torch.cat([self.logits(self.permuted(part)) for part in parts], dim=1)

    def permuted(self, orders: Tensor) -> Tensor:
        """Give each token the weight of the token that `orders` has in its place."""
        orders = orders[:, :, None, None]
        if not self._every_query:
            return self.own.take_along_dim(orders, dim=-1)
        # Among the tokens that a reader may attend to, the first takes the weight of the one that
        # comes first in the order, and so on. The others sort last, and stay.
        places = torch.arange(orders.shape[-1], device=orders.device)
        allowed, last = self.own > self.fixed, places + len(places)
        sources = torch.where(allowed, orders.argsort(dim=-1), last).argsort(dim=-1)
        targets = torch.where(allowed, places, last).argsort(dim=-1).argsort(dim=-1)
        return self.own.take_along_dim(sources.take_along_dim(targets, dim=-1), dim=-1)
