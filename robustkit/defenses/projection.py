"""An encoder seen through a projection head, as contrastive pretraining trains and attacks it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from robustkit.models import fast
from robustkit.models.base import Ability, Pooling, Precision, Scorer
from robustkit.models.hf.transformer import TransformerModel
from robustkit.text import Fields


class Projector(nn.Module):
    """A linear layer and tanh, on the positions that a classifier's head would read."""

    def __init__(self, body: Any, pooling: Pooling, width: int) -> None:
        super().__init__()
        self.body, self.pooling = body, pooling
        layer = nn.Linear(body.config.hidden_size, width)
        self.head = nn.Sequential(nn.Flatten(), layer, nn.Tanh()).to(body.device)

    def forward(self, **inputs: Tensor) -> Tensor:
        """[text, width]."""
        states, real = self.body(**inputs)[0], inputs["attention_mask"][..., None]
        match self.pooling:
            case "first":
                pooled = states[:, 0]
            case "last":
                last = real.cumsum(dim=1).argmax(dim=1, keepdim=True)  # whichever side is padded
                pooled = states.take_along_dim(last, dim=1)[:, 0]
            case "mean":
                pooled = (states * real).sum(dim=1) / real.sum(dim=1)
        vectors: Tensor = self.head(pooled).float()
        return vectors


class Projected(TransformerModel):
    """Its `logits` are the projector's vectors. Weights are shared."""

    def __init__(self, model: TransformerModel, projector: Projector) -> None:
        tokenizer = model.tokenizer
        super().__init__(model.network, tokenizer.raw, model.name, max_length=tokenizer.max_length)
        self.projector, self.traits = projector, model.traits
        self.classes, self.abilities = (), model.abilities - {Ability.LABELS}
        self.missing_ability_hint = "Its outputs are a projection, not classes."

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        own, head = Scorer(self.traits.precision, self.logits), self.projector.head
        return fast.choose(self.network, self.tokenizer, own, precision, samples, prefer, head)

    def _outputs(self, batch: Any) -> Tensor:
        vectors: Tensor = self.projector(**batch)
        return vectors
