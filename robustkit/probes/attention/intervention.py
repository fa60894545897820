"""A batch's attention as something to move. Weight moves only among the pieces of words: what
each head gives to special tokens and punctuation stays where it is."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustkit.models.base import Focus
from robustkit.models.logits import Array
from robustkit.probes.distances import jsd, tvd
from robustkit.probes.inputs import Case, Subject

_MOST_WEIGHTS = 2**24  # imposed in one pass


class AttentionIntervention:
    """`grids` are [piece, word] for each text. Weights are [text, draw, head, reader, piece]."""

    def __init__(self, focus: Focus, grids: Sequence[Array]) -> None:
        self._focus = focus
        self.own = focus.weights[:, None]
        self.words = [grid.shape[1] for grid in grids]
        self._grid = self.own.new_zeros(len(grids), self.own.shape[-1], max(self.words))
        for row, grid in enumerate(grids):
            self._grid[row, : len(grid), : grid.shape[1]] = torch.from_numpy(grid)
        self.movable = self._grid.any(dim=2)
        """[text, piece]."""
        self.fixed = self.own * ~self.movable[:, None, None, None]
        self._free = (self.own - self.fixed).sum(dim=-1, keepdim=True)
        self.attention = self.shown(self.own)
        with torch.no_grad():
            self._output = focus.logits(self.own).softmax(dim=-1)

    @classmethod
    def of(cls, subject: Subject, cases: Sequence[Case]) -> "AttentionIntervention":
        focus = subject.model.focus([case.text.fields for case in cases])
        return cls(focus, [case.grid(s) for case, s in zip(cases, focus.spans, strict=True)])

    def shown(self, weights: Tensor) -> Tensor:
        """[text, draw, word]: the explanation that these weights give."""
        on_words = weights.sum(dim=(2, 3)) @ self._grid
        return on_words / on_words.sum(dim=-1, keepdim=True).clamp_min(1e-30)

    def outside(self) -> list[float]:
        """The share of each text's attention that does not move."""
        total = self.own.flatten(1).sum(dim=1).clamp_min(1e-30)
        return (self.fixed.flatten(1).sum(dim=1) / total).tolist()

    def peaks(self) -> list[float]:
        return self.attention.amax(dim=(1, 2)).tolist()

    def flat_distances(self) -> list[float]:
        """The JSD of each text's attention from the uniform one."""
        flat = pad_sequence([torch.ones(n) / n for n in self.words], batch_first=True)
        return list(jsd(self.attention[:, 0], flat.to(self.own)).tolist())

    def spread(self, scores: Tensor) -> Tensor:
        """The weights in which each head shares out its own by scores [text, draw, head, piece]."""
        movable = self.movable[:, None, None]
        parts = scores.masked_fill(~movable, torch.finfo(scores.dtype).min).softmax(dim=-1)
        return self.fixed + self._free * (parts * movable)[:, :, :, None]

    def change(self, weights: Tensor) -> Tensor:
        """[text, draw]: the TVD of the output under these weights from the model's own."""
        distance: Tensor = tvd(self._focus.logits(weights).softmax(dim=-1), self._output)
        return distance

    @torch.no_grad()
    def change_by_order(self, orders: Tensor) -> Tensor:
        """The same where every head's weights are reordered by [text, draw, piece]."""
        # A reader costs a position in the last layer, which is far wider than a row of weights.
        size = max(self.own.numel(), self.own[..., 0, :, 0].numel() * 4096)
        parts = orders.to(self.own.device).split(max(_MOST_WEIGHTS // size, 1), dim=1)
        moved = (self.own.take_along_dim(part[:, :, None, None], dim=-1) for part in parts)
        return torch.cat([self.change(weights) for weights in moved], dim=1)
