"""The patched pass of an encoder and of a decoder."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional

from robustkit.models.fast.layers import Group
from robustkit.models.fast.packed import PackedGradients
from robustkit.models.fast.patching import Patch, PatchedNetwork, StoredPass
from robustkit.models.fast.prefix_tree import Ids, PrefixSharingDecoder, attending, is_seen
from robustkit.models.tokenizer import Tokens
from robustkit.text.words import Fields


class PatchedEncoder(PatchedNetwork):
    read = 0

    def __init__(self, encoder: PackedGradients) -> None:
        self._encoder = encoder
        self._states: WeakKeyDictionary[StoredPass, Tensor] = WeakKeyDictionary()

    def tokens(self, texts: Sequence[Fields]) -> list[Tokens]:
        return self._encoder.tokenizer.tokens(texts)

    def whole(self, passes: Sequence[StoredPass]) -> Tensor:
        encoder, groups = self._encoder, [Group(1, p.size, attention=p) for p in passes]
        embedded = torch.cat([encoder.embedded([each.tokens])[0] for each in passes])
        x = encoder.through(embedded.detach().requires_grad_(), groups)
        if encoder.pools_mean:
            states = x.detach()[: len(embedded)].split([each.size for each in passes])
            self._states.update(zip(passes, states, strict=True))
        return encoder.decide(encoder.pooled(x, groups)[: len(passes)])

    def patched(self, patches: Sequence[Patch]) -> Tensor:
        encoder = self._encoder
        groups = [Group(1, p.size, starts=p.bounds[:-1], attention=p) for p in patches]
        new = [(c.tokens, at) for patch in patches for c in patch.changes for at in c.new]
        alone = [(ids[at : at + 1], types[at : at + 1]) for (ids, types), at in new]
        x = encoder.through(encoder.embedded_at(alone, [at for _, at in new]), groups)
        if not encoder.pools_mean:
            return encoder.decide(x[: sum(len(patch.changes) for patch in patches)])
        sizes = [patch.size for patch in patches]
        own = zip(patches, x[: sum(sizes)].split(sizes), strict=True)
        return encoder.decide(torch.cat([p.mean(self._states[p.stored], new) for p, new in own]))


class _Causal(NamedTuple):
    """A decoder's attention, whose queries and keys hold their positions already."""

    scale: float | None
    window: int | None

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        places = torch.arange(key.shape[2])
        seen = self._seen(places, places)
        return functional.scaled_dot_product_attention(query, key, value, seen, scale=self.scale)

    def scores(
        self, query: Tensor, key: Tensor, query_places: Tensor, key_places: Tensor
    ) -> Tensor:
        scores = (query @ key.mT).mul_(self.scale or query.shape[-1] ** -0.5)
        return scores.masked_fill_(~self._seen(query_places, key_places), -torch.inf)

    def _seen(self, queries: Tensor, keys: Tensor) -> Tensor:
        return is_seen(queries[:, None] - keys, self.window)


class PatchedDecoder(PatchedNetwork):
    """`ids` gives what the decoder reads of each text, and `head` maps the states of the last
    tokens to logits."""

    read = -1

    def __init__(
        self,
        decoder: PrefixSharingDecoder,
        ids: Callable[[Sequence[Fields]], Sequence[Ids]],
        head: Callable[[Tensor], Tensor],
    ) -> None:
        self._body = decoder.network.base_model
        self._ids, self._head = ids, head

    def tokens(self, texts: Sequence[Fields]) -> list[Tokens]:
        return [(list(ids), []) for ids in self._ids(texts)]

    def whole(self, passes: Sequence[StoredPass]) -> Tensor:
        ids = [token for each in passes for token in each.tokens[0]]
        places = torch.cat([torch.arange(each.size) for each in passes])
        return self._run(passes, ids, places, [each.size for each in passes])

    def patched(self, patches: Sequence[Patch]) -> Tensor:
        changes = [change for patch in patches for change in patch.changes]
        ids = [change.tokens[0][index] for change in changes for index in change.new]
        places = torch.cat([patch.places for patch in patches])
        return self._run(patches, ids, places, [len(change.new) for change in changes])

    def _run(
        self,
        parts: Sequence[StoredPass | Patch],
        ids: list[int],
        places: Tensor,
        lengths: list[int],
    ) -> Tensor:
        """Run texts of these `lengths` as one sequence, in which each part attends by itself."""

        def attend(given: Sequence[Tensor], scale: float | None, window: int | None) -> Tensor:
            heads, sizes = given[0].shape[1], [part.size for part in parts]
            split = (x.repeat_interleave(heads // x.shape[1], 1).split(sizes, 2) for x in given)
            mixed = [p(_Causal(scale, window), *own) for p, *own in zip(parts, *split, strict=True)]
            return torch.cat(mixed, dim=2).transpose(1, 2)

        words = self._body.get_input_embeddings()(torch.tensor([ids])).detach().requires_grad_()
        with attending(attend):
            states = self._body(inputs_embeds=words, position_ids=places[None], use_cache=False)[0]
        return self._head(states[0, [end - 1 for end in accumulate(lengths)]]).float()
