"""A padding token for decoders, which often have none and so could not be batched."""

import copy
from typing import Any


def paddable(network: Any, tokenizer: Any) -> tuple[Any, Any]:
    """A decoder's head reads the last token that is not its config's padding, so the two must
    agree. Where they do not, they are copied, and the weights shared."""
    known = getattr(network.config, "pad_token_id", None)
    if tokenizer.pad_token_id is not None and (
        known == tokenizer.pad_token_id or not hasattr(network, "score")
    ):
        return network, tokenizer
    if known is None or not 0 <= known < len(tokenizer):
        own = (getattr(tokenizer, f"{role}_token_id") for role in ("pad", "unk", "eos", "bos"))
        last = tokenizer("a")["input_ids"][-1]
        known = next((index for index in own if index not in (None, last)), 0)
        network = copy.copy(network)
        network.config = copy.copy(network.config)
        network.config.pad_token_id = known
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(known)
    return network, tokenizer
