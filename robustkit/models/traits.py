"""Facts about how to run a model, which an adapter states and a wrapper passes on."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

Batching = Literal["right", "left", "equal lengths", "alone"]
"""How texts are batched: padded on one side, grouped by equal length, or one at a time."""
ROUNDING = 1e-4
"""How much float32 rounding may change the gap between two logits when the batch shape changes.

The value is for logits of size 1.
"""


@dataclass(frozen=True)
class Traits:
    """What an adapter knows about running its model. The defaults suit any model."""

    precision: str = "the model's own"
    """The number format of the ordinary forward pass, for the run's record."""
    tolerance: float = ROUNDING
    """How much batching may change a gap between logits, relative to the size of the logits."""
    batch_size: int | None = None
    """A larger batch size, for a model so fast that call overhead dominates the usual batch."""
    batching: Batching = "right"
    is_small: bool = False
    """Whether large batches with gradients are cheap even on a CPU."""
    needs_samples: bool = False
    """Whether the classes and abilities are unknown until `prepare` has tried some texts."""
    unknown_token: str = "[UNK]"
    """What a search puts in a word's place to measure that word's importance."""
    baseline_token: str = "zeros"
    """The token whose embedding represents an absent token, as in integrated gradients."""
    untruncated_limit: int | None = None
    """The network's length limit in tokens, where the user's own object does not truncate."""
    window_reach: Callable[[str], int] | None = None
    """If a long text is scored in windows, gives the end of a string's first window."""
    has_residual_paths: bool = True
    """Whether residual connections let tokens reach the output without the last attention layer."""
    attends_to_words_only: bool = False
    """Whether special tokens and punctuation get no attention."""
    is_prompted: bool = False
    """Whether a language model reads the text inside a prompt, and so may obey what it says."""
    hold_attention: Callable[[], AbstractContextManager[None]] | None = None
    """Opens a block in which no gradient passes through attention, if the model allows that."""
    one_per_request: Callable[[], AbstractContextManager[None]] | None = None
    """For a served model, opens a block in which each text is sent in a request of its own."""

    @property
    def is_served(self) -> bool:
        """Whether the model is behind HTTP. It then splits a batch into requests by itself."""
        return self.one_per_request is not None

    @property
    def pads_right(self) -> bool:
        """Whether texts of several lengths may share a batch in `embedded` and `focus`."""
        return self.batching == "right"

    def for_adapter(self) -> Traits:
        """The traits that carry over to an adapter which builds its own inputs for this model."""
        return Traits(self.precision, self.tolerance, unknown_token=self.unknown_token)
