"""An encoder seen through a projection head, as contrastive pretraining attacks it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from robustkit.models.base import Ability, Precision, Scorer
from robustkit.models.networks import mode
from robustkit.models.transformer import TransformerModel
from robustkit.text import Fields


class Projected(TransformerModel):
    """Its `logits` are `projection` of the last layer's first position. Weights are shared."""

    def __init__(self, encoder: TransformerModel, projection: nn.Module) -> None:
        tokenizer = encoder.tokenizer
        super().__init__(
            encoder.network, tokenizer.raw, encoder.name, max_length=tokenizer.max_length
        )
        self.projection = projection
        self.classes, self.abilities = (), frozenset(Ability) - {Ability.LABELS}
        self.shortfall = "Its outputs are a projection, not classes."

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        return Scorer(self.arithmetic, self.logits, "The fast path is for classifiers alone.")

    def _outputs(self, batch: Any) -> Tensor:
        with mode(self.projection):
            vectors: Tensor = self.projection(self.network.base_model(**batch)[0][:, 0])
        return vectors
