"""The fast passes that may suit a sequence classifier, the most specialised first."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from robustkit.models.fast import routes
from robustkit.models.fast.prefix_tree import PrefixSharingDecoder
from robustkit.models.hf.tokenizer import Tokenizer
from robustkit.models.logits import Array
from robustkit.models.torch_utils import two_or_more
from robustkit.text.words import Fields


def classifier_routes(
    network: Any, tokenizer: Tokenizer, run_on: Callable[[Any], routes.Logits]
) -> list[Callable[[], routes.Route]]:
    """`run_on` gives the ordinary pass of another network than the model's own."""
    reduced = partial(routes.reduced_precision, network, run_on)
    if not hasattr(network, "score"):  # every decoder's classification head has this name
        return [partial(routes.packed, network, tokenizer), reduced]
    read = partial(_at_last_token, tokenizer, network.config.pad_token_id)
    return [partial(routes.shared_prefixes, network, read), reduced]


def _at_last_token(
    tokenizer: Tokenizer, pad: int | None, decoder: PrefixSharingDecoder, texts: Sequence[Fields]
) -> Array:
    """A decoder's head reads the last token that is not its padding token."""
    sequences = []
    for ids, _ in tokenizer.tokens(texts):
        last = next((at for at in reversed(range(len(ids))) if ids[at] != pad), 0)
        sequences.append(tuple(ids[: last + 1]) or (pad or 0,))
    scores = torch.cat(decoder.outputs(sequences, [1] * len(texts)))
    return np.asarray(two_or_more(scores).cpu().double().numpy())
