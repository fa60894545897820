"""The adapter for additive-attention models.

It differs from the adapter for transformers in how it reads and overrides attention.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustkit.models.base import Ability, Pooling, Precision
from robustkit.models.hf.tokenizer import batch_token_spans
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.outputs import Focus, Scorer, TokenValues
from robustkit.models.torch_utils import mode
from robustkit.text.words import Fields

Supplied = Mapping[str, Mapping[Fields, Tensor]]
"""Extra network inputs by name (`guide` or `states`), with a value for each token of each text."""


class AdditiveModel(TransformerModel):
    """A classifier with one layer of additive attention."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        name: str,
        supplied: Supplied | None = None,
        **options: Any,
    ) -> None:
        super().__init__(network, tokenizer, name, **options)
        self.traits = replace(
            self.traits,
            is_small=True,
            has_residual_paths=False,
            attends_to_words_only=True,
            hold_attention=network.holding_attention,
        )
        self.supplied = supplied or {}
        self.abilities -= {Ability.HIDDEN_STATES}
        self._tested = set(Ability)
        config = network.config
        if not supplied and (config.encoder == "frozen" or config.attention == "guided"):
            self.abilities = frozenset()
            self.missing_ability_hint = "A probe trained it on another model's states or attention."

    def inputs(self, texts: Sequence[Fields]) -> Any:
        batch = super().inputs(texts)
        for name, values in self.supplied.items():
            each = [values[text] for text in texts]
            batch[name] = pad_sequence(each, batch_first=True).to(self.device)
        return batch

    def pooling(self) -> Pooling:
        return "first"  # every row of its attention matrix is the same

    def focus(self, texts: Sequence[Fields]) -> Focus:
        batch = self.inputs(texts)
        with mode(self.network), torch.no_grad():
            states, weights = self.network.attend(**batch)
        return Focus(
            batch_token_spans(batch),
            weights[:, None, None],
            lambda imposed: self.network.decide(imposed[:, :, 0, 0], states),
        )

    def weighted_attention(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[TokenValues]:
        spans, weights, logits = self.focus(texts)
        with torch.enable_grad():
            output = objective(logits(weights.requires_grad_()[:, None])[:, 0])
            (gradient,) = torch.autograd.grad(output.sum(), weights)
        square = (gradient * weights).detach().cpu().expand(-1, -1, weights.shape[-1], -1)
        return [
            TokenValues(own, each[None, :, : len(own), : len(own)])
            for own, each in zip(spans, square, strict=True)
        ]

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        return Scorer(self.traits.precision, self.logits, ordinary=True)
