"""The ways to run a network faster than its ordinary pass, each in any kernel."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from robustkit.models.base import Logits, Patched, Scorer
from robustkit.models.fast import timing
from robustkit.models.fast.kernels import Dense, Kernel, twin_of, widest_weight
from robustkit.models.fast.layouts import NoLayout, find_layout
from robustkit.models.fast.packed import PackedGradients
from robustkit.models.fast.patched_networks import PatchedDecoder, PatchedEncoder
from robustkit.models.fast.prefix_tree import Ids, PrefixSharingDecoder
from robustkit.models.logits import Array
from robustkit.models.tokenizer import Tokenizer
from robustkit.models.torch_utils import two_or_more
from robustkit.text.words import Fields

_WORTHWHILE = 1.1  # how much faster a less accurate pass must be, to rule out timing noise
_INT8_COST = 1.1  # its larger error sends more texts to the ordinary pass
_HALF_SLACK = 0.25


class Route(NamedTuple):
    """One way to run a network. `seconds` lists its kernels, the most accurate first."""

    seconds: dict[Kernel, float]
    name: Callable[[Kernel], str]
    build: Callable[[Kernel], Scorer]


def is_faster(seconds: float, than: float) -> bool:
    return _WORTHWHILE * seconds < than


def best_kernel(seconds: dict[Kernel, float]) -> Kernel:
    """Choose the most accurate of the kernels that are about as fast as the fastest."""
    costs = {k: s * (_INT8_COST if k.number_format == "int8" else 1) for k, s in seconds.items()}
    return next(k for k in costs if not is_faster(min(costs.values()), costs[k]))


def packed(network: Any, tokenizer: Tokenizer, head: torch.nn.Module | None = None) -> Route:
    """The packed pass. `head` replaces the network's own, and reads the same pooled state."""
    layout = find_layout(network)
    layout = layout._replace(head=head or layout.head)
    seconds = timing.time_layer(layout)
    without_copies_first = sorted(seconds, key=lambda kernel: not kernel.differentiable)
    exact = best_kernel({k: seconds[k] for k in without_copies_first if k.exact})

    def build(kernel: Kernel) -> Scorer:
        encoder = PackedGradients(layout, tokenizer, kernel)
        precise = cache(
            lambda: encoder if kernel.exact else PackedGradients(layout, tokenizer, exact)
        )
        # float16 would lose small gradients.
        backward = precise if kernel.dtype == torch.float16 else cache(lambda: encoder)
        return Scorer(
            kernel.name,
            encoder.logits,
            gradients=lambda texts, objective: backward().gradients(texts, objective),
            patched=partial(PatchedEncoder, encoder),
            from_embeddings=lambda batch, vectors: precise().from_embeddings(batch, vectors),
            from_tokens=encoder.from_tokens,
        )

    return Route(seconds, lambda kernel: kernel.name, build)


def shared_prefixes(
    network: Any,
    read: Callable[[PrefixSharingDecoder, Sequence[Fields]], Array],
    patched: Callable[[PrefixSharingDecoder], Patched | None],
    prefix: Ids = (),
) -> Route:
    """A decoder's pass on token trees. `read` classifies texts with that decoder."""
    own = network.dtype
    if own == torch.float32:
        seconds = timing.time_product(_widest(network))
    else:
        number_format, linear = str(own).removeprefix("torch."), partial(Dense, dtype=own)
        seconds = {Kernel(number_format, own, linear, _HALF_SLACK, differentiable=True): 0}

    def name(kernel: Kernel) -> str:
        return f"{kernel.name} on shared prefixes".removeprefix("packed ")

    def build(kernel: Kernel) -> Scorer:
        decoder = PrefixSharingDecoder(network, kernel, prefix)
        patches = partial(patched, decoder)
        return Scorer(name(kernel), partial(read, decoder), patched=patches, shares_prefixes=True)

    return Route(seconds, name, build)


def reduced_precision(network: Any, run_on: Callable[[Any], Logits]) -> Route:
    """The ordinary pass with faster linear layers. `run_on` classifies with the network's twin."""
    if network.dtype != torch.float32:
        raise NoLayout(f"its weights are {network.dtype}")
    timed = timing.time_product(_widest(network))
    exact = min(seconds for kernel, seconds in timed.items() if kernel.exact)
    if not (seconds := {k: s for k, s in timed.items() if is_faster(s, exact)}):
        raise NoLayout("reduced precision is no faster here")

    def name(kernel: Kernel) -> str:
        return f"{kernel.number_format} linear layers"

    return Route(seconds, name, lambda k: Scorer(name(k), run_on(twin_of(network, k))))


def _widest(network: Any) -> torch.Tensor:
    if (weight := widest_weight(network)) is None:
        raise NoLayout("it has no large linear layer")
    return weight


def classifier_routes(
    network: Any, tokenizer: Tokenizer, run_on: Callable[[Any], Logits]
) -> list[Callable[[], Route]]:
    """`run_on` gives the ordinary pass of another network than the model's own."""
    reduced = partial(reduced_precision, network, run_on)
    if not hasattr(network, "score"):  # every decoder's classification head has this name
        return [partial(packed, network, tokenizer), reduced]
    ids = partial(_to_last_token, tokenizer, network.config.pad_token_id)

    def read(decoder: PrefixSharingDecoder, texts: Sequence[Fields]) -> Array:
        scores = torch.cat(decoder.outputs(ids(texts), [1] * len(texts)))
        return np.asarray(two_or_more(scores).cpu().double().numpy())

    def patched(decoder: PrefixSharingDecoder) -> Patched:
        return PatchedDecoder(decoder, ids, lambda x: two_or_more(network.score(x)))

    return [partial(shared_prefixes, network, read, patched), reduced]


def _to_last_token(tokenizer: Tokenizer, pad: int | None, texts: Sequence[Fields]) -> list[Ids]:
    """A decoder's head reads the last token that is not its padding token."""
    sequences = []
    for ids, _ in tokenizer.tokens(texts):
        last = next((at for at in reversed(range(len(ids))) if ids[at] != pad), 0)
        sequences.append(tuple(ids[: last + 1]) or (pad or 0,))
    return sequences
