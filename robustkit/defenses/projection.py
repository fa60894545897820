"""An encoder with a projection head, which contrastive pretraining both trains and attacks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from robustkit.models.base import Ability, Pooling
from robustkit.models.fast.routes import Route, packed
from robustkit.models.hf.transformer import TransformerModel


class Projector(nn.Module):
    """An encoder with a linear layer and tanh on its pooled states."""

    def __init__(self, body: Any, pooling: Pooling, width: int) -> None:
        super().__init__()
        self.body, self.pooling = body, pooling
        layer = nn.Linear(body.config.hidden_size, width)
        self.head = nn.Sequential(nn.Flatten(), layer, nn.Tanh()).to(body.device)

    def forward(self, **inputs: Tensor) -> Tensor:
        """Return the projected vectors, [text, width]."""
        return self.project(self.body(**inputs)[0], inputs["attention_mask"])

    def project(self, states: Tensor, attention_mask: Tensor) -> Tensor:
        """Pool the last layer's states [text, token, width], and apply the head."""
        mask = attention_mask[..., None]
        match self.pooling:
            case "first":
                pooled = states[:, 0]
            case "last":
                last = mask.cumsum(dim=1).argmax(dim=1, keepdim=True)  # for left or right padding
                pooled = states.take_along_dim(last, dim=1)[:, 0]
            case "mean":
                pooled = (states * mask).sum(dim=1) / mask.sum(dim=1)
        vectors: Tensor = self.head(pooled).float()
        return vectors


class Projected(TransformerModel):
    """A model whose `logits` are the projector's vectors. It shares the original's weights."""

    def __init__(self, model: TransformerModel, projector: Projector) -> None:
        tokenizer = model.tokenizer
        super().__init__(model.network, tokenizer.raw, model.name, max_length=tokenizer.max_length)
        self.projector, self.traits = projector, model.traits
        self.classes, self.abilities = (), model.abilities - {Ability.LABELS}
        self.missing_ability_hint = "Its outputs are a projection, not classes."

    def _routes(self) -> Sequence[Callable[[], Route]]:
        if self.projector.pooling != "first":
            return []
        return [partial(packed, self.network, self.tokenizer, self.projector.head)]

    def _outputs(self, batch: Any) -> Tensor:
        vectors: Tensor = self.projector(**batch)
        return vectors
