"""A decoder's pass over texts that begin alike, in which each distinct prefix is computed once.

The texts form a tree of tokens, which the network reads as one sequence. Each token keeps its own
position and attends to its ancestors alone. So an edited text reuses the keys and values of the
tokens before its first edit.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.fast.kernels import Kernel, twin_of
from robustkit.models.fast.layouts import NoLayout
from robustkit.models.fast.packed import CPU_TOKENS, rounded_up

Ids = tuple[int, ...]
KeysAndValues = list[tuple[Tensor, Tensor]]

_NAME = "robustkit_prefix_tree"
_CPU_BLOCK = 64  # tokens whose attention runs in one call, on their own ancestors alone
_DEVICE_TOKENS = 4096  # in a pass, whose one attention call grows with the square of this


class TokenTree:
    """Sorted sequences as a tree in depth-first order, whose first `known` tokens they all share.

    A token's descendants follow it directly, up to the index in `ends`.
    """

    def __init__(self, start: Ids) -> None:
        self.known, self.tokens = len(start), list(start)
        self.positions = list(range(len(start)))
        self._last, self._path = start, list(range(len(start)))
        self._closed: dict[int, int] = {}

    def add(self, sequence: Ids) -> list[int]:
        """Add a sequence that sorts after all earlier ones, and return its tokens' indices."""
        shared, size = shared_length(self._last, sequence), len(self.tokens)
        self._closed.update(dict.fromkeys(self._path[shared:], size))
        self._path = [*self._path[:shared], *range(size, size + len(sequence) - shared)]
        self.tokens += sequence[shared:]
        self.positions += range(shared, len(sequence))
        self._last = sequence
        return self._path

    def fill(self, size: int) -> None:
        """Add tokens that only attend to themselves, until `size` are to be computed."""
        self._closed.update(dict.fromkeys(self._path, len(self.tokens)))
        while len(self.tokens) < self.known + size:
            self._closed[len(self.tokens)] = len(self.tokens) + 1
            self.tokens.append(0)
            self.positions.append(0)

    def ends(self) -> list[int]:
        return [self._closed.get(index, len(self.tokens)) for index in range(len(self.tokens))]


def shared_length(one: Ids, other: Ids) -> int:
    pairs = zip(one, other, strict=False)
    return next((at for at, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


class _Stretch(NamedTuple):
    """Some queries, the keys that they may see, and how far back each key is, or -1 if unseen."""

    queries: slice
    keys: Tensor
    distances: Tensor


@dataclass
class _TreePass:
    """What the attention of every layer needs in one pass."""

    blocks: list[_Stretch]
    known: KeysAndValues
    dtype: torch.dtype | None
    computed: KeysAndValues | None = None
    layers: int = 0
    _biases: dict[int | None, list[Tensor]] = field(default_factory=dict)

    def attend(self, parts: Sequence[Tensor], scale: float | None, window: int | None) -> Tensor:
        query, key, value = parts
        if self.computed is not None:
            self.computed.append((key, value))
        if self.known:
            key, value = (
                torch.cat(x, dim=2) for x in zip(self.known[self.layers], (key, value), strict=True)
            )
        self.layers += 1
        query, key, value = (x.to(self.dtype or x.dtype) for x in (query, key, value))
        if window not in self._biases:
            self._biases[window] = [_bias(b.distances, window, query) for b in self.blocks]
        repeats, mixed = query.shape[1] // key.shape[1], []
        for block, bias in zip(self.blocks, self._biases[window], strict=True):
            k, v = (
                x[0, :, None].index_select(2, block.keys).expand(-1, repeats, -1, -1)
                for x in (key, value)
            )
            q = query[0, :, block.queries].unflatten(0, (-1, repeats))
            out = functional.scaled_dot_product_attention(q, k, v, bias, scale=scale)
            mixed.append(out.flatten(0, 1).transpose(0, 1))
        return torch.cat(mixed).to(parts[0].dtype)[None]


def is_seen(distances: Tensor, window: int | None) -> Tensor:
    """Whether a decoder's token attends to one that is so far back."""
    return (distances >= 0) & (distances < window) if window else distances >= 0


def _bias(distances: Tensor, window: int | None, like: Tensor) -> Tensor:
    return torch.where(is_seen(distances, window), 0, -torch.inf).to(like.dtype)


_Attend = Callable[[Sequence[Tensor], float | None, int | None], Tensor]
"""Takes a layer's queries, keys and values, its scale and its window."""

_ATTEND: ContextVar[_Attend] = ContextVar(_NAME)


@contextmanager
def attending(attend: _Attend) -> Iterator[None]:
    """Within the block, the network of a `PrefixSharingDecoder` calls this in each layer."""
    token = _ATTEND.set(attend)
    try:
        yield
    finally:
        _ATTEND.reset(token)


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *mask: object, **options: Any
) -> tuple[Tensor, None]:
    """The attention function that transformers calls in each layer of the twin."""
    if options.get("softcap") or options.get("s_aux") is not None:
        raise NoLayout("its attention caps its scores or has sinks")
    config = getattr(module, "config", None)
    window = options.get("sliding_window", getattr(config, "sliding_window", None))
    return _ATTEND.get()((query, key, value), options.get("scaling"), window), None


class PrefixSharingDecoder:
    """A decoder that runs on token trees. The keys and values of `prefix` are computed once."""

    def __init__(self, network: Any, kernel: Kernel, prefix: Ids = ()) -> None:
        if not getattr(network, "_supports_attention_backend", False):
            raise NoLayout("transformers cannot replace its attention")
        transformers.AttentionInterface.register(_NAME, _attention)
        self.network = twin_of(network, kernel.with_derivative())
        self.network.config._attn_implementation = _NAME
        self._device, self._on_cpu = network.device, network.device.type == "cpu"
        # The tree decides the order of the attention's sums. In float64 that does not show, so
        # reduced precision rounds a text the same way in any batch.
        self._dtype = torch.float64 if self._on_cpu and not kernel.exact else None
        self._prefix, self._known = prefix, self._keys_and_values(prefix)

    @torch.no_grad()
    def outputs(self, sequences: Sequence[Ids], counts: Sequence[int]) -> list[Tensor]:
        """For each sequence, the head's output at so many of its last tokens, [token, output]."""
        found: dict[int, Tensor] = {}
        for tree, read in self._trees(sequences, counts):
            wanted = torch.tensor([i - tree.known for each in read.values() for i in each])
            outputs = self._run(tree, wanted.to(self._device))
            found.update(zip(read, outputs.split([counts[row] for row in read]), strict=True))
        return [found[row] for row in range(len(sequences))]

    def _trees(
        self, sequences: Sequence[Ids], counts: Sequence[int]
    ) -> Iterator[tuple[TokenTree, dict[int, list[int]]]]:
        """Yield the tree of each pass, and the tokens at which each of its sequences is read."""
        unread = (each[:-count] for each, count in zip(sequences, counts, strict=True))
        start = self._prefix[: min(shared_length(self._prefix, each) for each in unread)]
        most = CPU_TOKENS if self._on_cpu else _DEVICE_TOKENS
        tree, read = TokenTree(start), {}
        for row in sorted(range(len(sequences)), key=sequences.__getitem__):
            read[row] = tree.add(sequences[row])[-counts[row] :]
            if len(tree.tokens) - tree.known >= most:
                yield tree, read
                tree, read = TokenTree(start), {}
        if read:
            yield tree, read

    def _run(self, tree: TokenTree, wanted: Tensor) -> Tensor:
        known = [(k[:, :, : tree.known], v[:, :, : tree.known]) for k, v in self._known]
        head = self.network.get_output_embeddings()
        if head is None:
            states = self._forward(self.network.base_model, tree, known)[0]
            scores: Tensor = self.network.score(states[0, wanted])
            return scores
        with head.register_forward_pre_hook(lambda _, given: (given[0][:, wanted],)):
            logits: Tensor = self._forward(self.network, tree, known).logits[0]
        return logits

    @torch.no_grad()
    def _keys_and_values(self, prefix: Ids) -> KeysAndValues:
        found: KeysAndValues = []
        if prefix:
            tree = TokenTree(())
            tree.add(prefix)
            self._forward(self.network.base_model, tree, [], found)
        return found

    def _forward(
        self, module: Any, tree: TokenTree, known: KeysAndValues, keep: KeysAndValues | None = None
    ) -> Any:
        size = len(tree.tokens) - tree.known
        tree.fill(size + -size % 16 if self._on_cpu else rounded_up(size))
        table = torch.tensor([tree.tokens, tree.positions, tree.ends()]).to(self._device)
        work = _TreePass(list(self._blocks(tree, table[1], table[2])), known, self._dtype, keep)
        tokens, positions = table[:2, None, tree.known :]
        with attending(work.attend):
            output = module(input_ids=tokens, position_ids=positions, use_cache=False)
        if work.layers != self.network.config.num_hidden_layers:
            raise NoLayout("some of its layers mix tokens by other means than attention")
        return output

    def _blocks(self, tree: TokenTree, positions: Tensor, ends: Tensor) -> Iterator[_Stretch]:
        size, last = len(tree.tokens), np.array(tree.ends())
        step = _CPU_BLOCK if self._on_cpu else size
        for start in range(tree.known, size, step):
            stop = min(start + step, size)
            keys = torch.from_numpy(np.flatnonzero(last[:stop] > start)).to(self._device)
            own = keys[start - stop :, None]
            seen = (keys <= own) & (own < ends[keys])
            distances = torch.where(seen, positions[own] - positions[keys], -1)
            yield _Stretch(slice(start - tree.known, stop - tree.known), keys, distances)
