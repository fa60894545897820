"""The adapter for transformers networks."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from robustkit.core.errors import InputError, RobustkitError
from robustkit.core.hashing import fingerprint
from robustkit.models import fast
from robustkit.models.base import (
    Ability,
    Array,
    Model,
    PieceValues,
    Precision,
    Scorer,
    name_classes,
)
from robustkit.models.networks import mode, two_or_more
from robustkit.models.tokens import Tokenizer, similar_lengths
from robustkit.text import Fields

_CLOSE_CALL = 1e-4
_WITHOUT_HEAD = frozenset({Ability.HIDDEN_STATES, Ability.ATTENTION, Ability.TRAINING})


class TransformerModel(Model):
    """A network and its tokenizer. `headless` says why the network is no classifier, if so."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        name: str,
        *,
        labels: Sequence[str] = (),
        max_length: int | None = None,
        headless: str | None = None,
    ) -> None:
        self.network = network
        self.tokenizer = Tokenizer(tokenizer, network, max_length)
        self.name = name
        self.device = str(network.device)
        self.arithmetic = str(network.dtype).removeprefix("torch.")
        self.unknown_token = tokenizer.unk_token or self.unknown_token
        self.shortfall = headless or _not_single_label(network.config) or ""
        self.abilities = _WITHOUT_HEAD if self.shortfall else frozenset(Ability)
        if not self.shortfall:
            self.classes = name_classes(_classes(network.config), labels, name)

    def redraws(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        return samples[:2], 2  # noise inside a network shows in every logit

    def logits(self, texts: Sequence[Fields]) -> Array:
        self.require({Ability.SCORES}, "Classifying")
        rows: dict[int, Array] = {}
        for group in self._groups(texts):
            batch = self.tokenizer.padded([texts[row] for row in group], self.device)
            with mode(self.network), torch.no_grad():
                rows.update(zip(group, self._outputs(batch).cpu().double().numpy(), strict=True))
        scores = np.stack([rows[row] for row in range(len(texts))])
        if not np.isfinite(scores).all():
            raise RobustkitError(f"{self.name} returned NaN or an infinite score.")
        if len(texts) > 1 and self.classes:
            # A batch's shape moves the last bits, so a close call is made on the text alone.
            ranked = np.sort(scores, axis=1)
            for row in np.flatnonzero(ranked[:, -1] - ranked[:, -2] < _CLOSE_CALL).tolist():
                scores[row] = self.logits([texts[row]])[0]
        return scores

    def gradients(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[PieceValues]:
        self.require({Ability.GRADIENTS}, "Taking gradients")
        batch = self.tokenizer.padded(texts, self.device)
        looked_up: list[Tensor] = []

        def tap(module: nn.Module, ids: object, embeddings: Tensor) -> Tensor:
            looked_up.append(embeddings.detach().requires_grad_())
            return looked_up[-1].clone()  # some networks add to their embeddings in place

        table = self.network.get_input_embeddings()
        with mode(self.network), torch.enable_grad(), table.register_forward_hook(tap):
            value = objective(self._outputs(batch)).sum()
            (gradient,) = torch.autograd.grad(value, looked_up[0])
        return self._per_text(batch, lambda row, n: gradient[row, :n])

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        pieces = self.tokenizer.pieces(words)
        ids = torch.tensor([i for each in pieces for i in each], dtype=torch.long)
        with torch.no_grad():
            rows = self.network.get_input_embeddings()(ids.to(self.device)).float().cpu()
        counts = torch.tensor([len(each) for each in pieces])
        return torch.segment_reduce(rows, "mean", lengths=counts, initial=0).numpy()

    def head(self) -> Array:
        self.require({Ability.GRADIENTS}, "Reading the head")
        layers = [module for module in self.network.modules() if isinstance(module, nn.Linear)]
        if not layers or layers[-1].out_features != self.network.config.num_labels:
            raise InputError(f"{self.name} does not end in a linear layer over its classes.")
        return np.asarray(two_or_more(layers[-1].weight.detach().T).T.cpu().double().numpy())

    def hidden_states(self, texts: Sequence[Fields]) -> list[PieceValues]:
        batch, layers = self._inspect(texts, "hidden_states")
        return self._per_text(batch, lambda row, n: layers[row, :, :n])

    def attention(self, texts: Sequence[Fields]) -> list[PieceValues]:
        # The fused attention kernels never form the weights.
        before = self.network.config._attn_implementation
        self.network.config._attn_implementation = "eager"
        try:
            batch, layers = self._inspect(texts, "attentions")
        finally:
            self.network.config._attn_implementation = before
        return self._per_text(batch, lambda row, n: layers[row, :, :, :n, :n])

    @contextmanager
    def training(self) -> Iterator[nn.Module]:
        with mode(self.network, training=True):
            yield self.network

    def visible(self, text: Fields) -> tuple[int, ...]:
        return self.tokenizer.visible(text)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, weights in sorted(self.network.state_dict().items()):
            digest.update(name.encode())
            digest.update(weights.cpu().reshape(-1).view(torch.uint8).numpy().data)
        return fingerprint(digest.hexdigest(), self.tokenizer.fingerprint())

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        own = Scorer(self.arithmetic, self.logits)
        return fast.choose(self.network, self.tokenizer, own, precision, samples, prefer)

    def _outputs(self, batch: Any) -> Tensor:
        return two_or_more(self.network(**batch).logits)

    def _groups(self, texts: Sequence[Fields]) -> list[list[int]]:
        """The texts that go through the network together."""
        pad_ids = (
            self.tokenizer.raw.pad_token_id,
            getattr(self.network.config, "pad_token_id", None),
        )
        if None in pad_ids:  # decoders find a text's last token by this id, which many lack
            return [[row] for row in range(len(texts))]
        return similar_lengths(texts) if self.device == "cpu" else [list(range(len(texts)))]

    def _inspect(self, texts: Sequence[Fields], what: str) -> tuple[Any, Tensor]:
        """The batch, and one of the network's outputs as [text, layer, ...]."""
        batch = self.tokenizer.padded(texts, self.device)
        with mode(self.network), torch.no_grad():
            output = self.network(**batch, **{f"output_{what}": True})
        layers = output.get(what) or output.get(f"encoder_{what}")
        if not layers or any(layer is None for layer in layers):
            raise InputError(f"{self.name} does not report its {what.replace('_', ' ')}.")
        return batch, torch.stack(layers, dim=1)

    def _per_text(self, batch: Any, values: Callable[[int, int], Tensor]) -> list[PieceValues]:
        spans = self.tokenizer.spans(batch)
        return [PieceValues(s, values(row, len(s)).cpu()) for row, s in enumerate(spans)]


def _classes(config: Any) -> list[str]:
    if config.num_labels == 1:
        return ["0", "1"]
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def _not_single_label(config: Any) -> str | None:
    if config.problem_type == "multi_label_classification" and config.num_labels > 1:
        return "Its head is multi-label. Wrap the label you care about in a function, file.py:name."
    if config.problem_type == "regression":
        return "Its head is for regression. Turn it into classes in a function, file.py:name."
    return None
