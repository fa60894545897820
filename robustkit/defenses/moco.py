"""Contrastive adversarial pretraining against a queue of past keys (He et al., 2020)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from robustkit.core.distributed import process_group
from robustkit.defenses.contrastive import Contrastive, ContrastiveTask, info_nce
from robustkit.defenses.projection import Projector
from robustkit.models.torch_utils import mode
from robustkit.runs.settings import Count
from robustkit.training.splits import Example
from robustkit.training.task import TrainingTask

_EMPTY = -1


@dataclass
class MoCo(Contrastive):
    """Pretrains without labels to match each text to its attacked copy among queued negatives."""

    name = "moco"

    momentum: Annotated[float, Field(ge=0, le=1)] = 0.999
    """The key encoder's momentum. It lags by a thousand steps, and so holds the encoder near what
    it knew at the start."""
    queue: Count = 65_536
    """The queue's size. It is capped at half of the texts, so that few texts find an old key of
    their own in the queue."""

    def task(self) -> TrainingTask:
        return _MoCoTask(self)


class Momentum(nn.Module):
    """MoCo's state: the query encoder, the key encoder (its moving average) and the queue."""

    keys: Tensor
    """The queue, [slot, width], with the newest key last."""
    owners: Tensor
    """For each slot, the index of the text that its key came from."""

    def __init__(self, query: Projector, size: int, width: int) -> None:
        super().__init__()
        self.query, self.key = query, copy.deepcopy(query).requires_grad_(False)
        device = next(query.parameters()).device
        self.register_buffer("keys", torch.zeros(size, width, device=device))
        self.register_buffer("owners", torch.full((size,), _EMPTY, device=device))

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """Move the key encoder's weights toward the query encoder's."""
        for key, query in zip(self.key.parameters(), self.query.parameters(), strict=True):
            key.lerp_(query, 1 - momentum)

    def negatives(self, owners: Tensor) -> Tensor:
        """Return a mask [text, slot] of the slots that hold the key of a different text."""
        return (self.owners != _EMPTY) & (self.owners != owners[:, None])

    def enqueue(self, keys: Tensor, owners: Tensor) -> None:
        self.keys = torch.cat([self.keys, keys])[len(keys) :]
        self.owners = torch.cat([self.owners, owners])[len(keys) :]


class _MoCoTask(ContrastiveTask):
    network: Momentum

    def __init__(self, defense: MoCo) -> None:
        super().__init__(defense)
        self._moco, self._new_keys = defense, dict[int, Tensor]()
        size = min(defense.queue, len(defense.texts) // 2)
        self.network = Momentum(defense.model.projector, size, defense.width)

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """Compute the keys once, before the attack. The authors compute them again after it."""
        state = self.network
        originals = self.originals(batch)
        with torch.no_grad(), mode(state.key):
            keys = self.encode(state.key, originals)
        owners = torch.tensor([each.label for each in batch], device=keys.texts.device)
        counted = state.negatives(owners)
        shared = state.keys[counted.all(dim=0)].cpu()
        copies = self.positives(originals, keys.texts, [shared] * len(batch))
        queries = self.encode(state.query, copies)
        self._new_keys |= zip(owners.tolist(), keys.texts.float().cpu(), strict=True)
        loss = info_nce(queries.texts, keys.texts, state.keys, counted, self._moco.temperature)
        return loss + self.word_loss(queries, keys, copies)

    def after_step(self) -> None:
        """Add the keys from all processes to this process's queue, and update the key encoder."""
        state, (owners, keys) = (
            self.network,
            zip(*process_group().all_gather(list(self._new_keys.items())), strict=True),
        )
        state.enqueue(torch.stack(keys).to(state.keys), state.owners.new_tensor(owners))
        state.follow(self._moco.momentum)
        self._new_keys = {}
