"""Replacing a batch's attention weights, and measuring how the output changes.

Weight moves only among the tokens of words. What each head gives to special tokens and punctuation
stays fixed.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustkit.models.logits import Array
from robustkit.models.outputs import Focus
from robustkit.probes.distances import jsd, tvd
from robustkit.probes.inputs import Case, Subject

_MOST_WEIGHTS = 2**24  # attention weights imposed in one forward pass


class AttentionIntervention:
    """Runs a batch under other attention weights than the model's own.

    `grids` holds a [token, word] matrix for each text, which sums tokens into words. Weights have
    the shape [text, sample, head, reader, token]. A reader is a query position whose state the
    classifier's head pools.
    """

    def __init__(self, focus: Focus, grids: Sequence[Array]) -> None:
        self._focus = focus
        self.own = focus.weights[:, None]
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
            self._output = focus.logits(self.own).softmax(dim=-1)

    @classmethod
    def of(cls, subject: Subject, cases: Sequence[Case]) -> "AttentionIntervention":
        focus = subject.model.focus([case.text.fields for case in cases])
        return cls(focus, [case.grid(s) for case, s in zip(cases, focus.spans, strict=True)])

    def on_words(self, weights: Tensor) -> Tensor:
        """Sum weights into a distribution over words, [text, sample, word]."""
        summed = weights.sum(dim=(2, 3)) @ self._grid
        return summed / summed.sum(dim=-1, keepdim=True).clamp_min(1e-30)

    def outside(self) -> list[float]:
        """Return each text's share of attention on special tokens and punctuation."""
        total = self.own.flatten(1).sum(dim=1).clamp_min(1e-30)
        return (self.fixed.flatten(1).sum(dim=1) / total).tolist()

    def peaks(self) -> list[float]:
        """Return each text's largest weight on a word."""
        return self.attention.amax(dim=(1, 2)).tolist()

    def uniform_distances(self) -> list[float]:
        """Return the JSD between each text's attention and uniform attention."""
        flat = pad_sequence([torch.ones(n) / n for n in self.words], batch_first=True)
        return list(jsd(self.attention[:, 0], flat.to(self.own)).tolist())

    def weights_from(self, scores: Tensor) -> Tensor:
        """Turn scores [text, sample, head, token] into attention weights.

        Each head keeps its total weight on words, and divides it by the softmax of the scores.
        """
        movable = self.movable[:, None, None]
        parts = scores.masked_fill(~movable, torch.finfo(scores.dtype).min).softmax(dim=-1)
        return self.fixed + self._movable_weight * (parts * movable)[:, :, :, None]

    def change(self, weights: Tensor) -> Tensor:
        """Return the TVD from the original output under these weights, [text, sample]."""
        distance: Tensor = tvd(self._focus.logits(weights).softmax(dim=-1), self._output)
        return distance

    @torch.no_grad()
    def change_by_order(self, orders: Tensor) -> Tensor:
        """Return the output's TVD when every head's weights are permuted by `orders`.

        `orders` is [text, sample, token], and the result is [text, sample].
        """
        # Each reader needs a hidden state in the last layer, which takes far more memory than its
        # attention weights.
        size = max(self.own.numel(), self.own[..., 0, :, 0].numel() * 4096)
        parts = orders.to(self.own.device).split(max(_MOST_WEIGHTS // size, 1), dim=1)
        moved = (self.own.take_along_dim(part[:, :, None, None], dim=-1) for part in parts)
        return torch.cat([self.change(weights) for weights in moved], dim=1)
