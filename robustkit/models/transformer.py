"""The adapter for transformers networks."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from robustkit.core.code import is_users_own
from robustkit.core.errors import InputError, RobustkitError, Unfit, listing
from robustkit.core.hashing import fingerprint
from robustkit.models import fast
from robustkit.models.base import (
    Ability,
    Array,
    Embedded,
    Focus,
    Model,
    PieceValues,
    Pooling,
    Precision,
    Scorer,
    name_classes,
    settle_close_calls,
)
from robustkit.models.networks import eager, has_hooks, mode, reading_words, two_or_more
from robustkit.models.padding import paddable
from robustkit.models.steering import LastLayer, Unsteerable
from robustkit.models.tokens import Tokenizer, piece_spans, similar_lengths
from robustkit.text import Fields

_SAME_PASS = 1e-3  # in logits: far above rounding, far below a different computation
_MULTI_LABEL = "Its head is multi-label. Name the labels that must fire with --positive."
_BOOKKEEPING = ("architectures", "dtype", "transformers_version")  # saving a model rewrites these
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
        network, tokenizer = paddable(network, tokenizer)
        self.network = network
        self.tokenizer = Tokenizer(tokenizer, network, max_length)
        self.name = name
        self.device = str(network.device)
        self.arithmetic = str(network.dtype).removeprefix("torch.")
        self.unknown_token = tokenizer.unk_token or self.unknown_token
        self.blank = tokenizer.pad_token or self.blank
        self._pooling: Pooling | None = None
        self.shortfall = headless or _not_single_label(network.config) or ""
        self.abilities = _WITHOUT_HEAD if self.shortfall else frozenset(Ability)
        if not self.shortfall:
            self.classes = name_classes(_classes(network.config), labels, name)
        elif self.shortfall == _MULTI_LABEL:
            self.several = name_classes(_classes(network.config), labels, name)
            self.shortfall += f" It has {listing(self.several)}."

    def redraws(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        return samples[:2], 2  # noise inside a network shows in every logit

    def logits(self, texts: Sequence[Fields]) -> Array:
        self.require({Ability.SCORES}, "Classifying")
        rows: dict[int, Array] = {}
        for group in self._groups(texts):
            batch = self.inputs([texts[row] for row in group])
            with mode(self.network), torch.no_grad():
                rows.update(zip(group, self._outputs(batch).cpu().double().numpy(), strict=True))
        scores = np.stack([rows[row] for row in range(len(texts))])
        if not np.isfinite(scores).all():
            raise RobustkitError(f"{self.name} returned NaN or an infinite score.")
        return settle_close_calls(scores, texts, self.logits) if self.classes else scores

    def each_label(self) -> Model:
        model = copy.copy(self)
        model.abilities, model.classes = frozenset(Ability), self.several
        return model

    def gradients(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[PieceValues]:
        self.require({Ability.GRADIENTS}, "Taking gradients")
        batch = self.inputs(texts)
        vectors = self._look_up(batch["input_ids"]).requires_grad_()
        with self._reading(vectors):
            (gradient,) = torch.autograd.grad(objective(self._outputs(batch)).sum(), vectors)
        return self._per_text(batch, lambda row, n: gradient[row, :n])

    def embedded(self, texts: Sequence[Fields], scorer: Scorer | None = None) -> Embedded:
        self.require({Ability.GRADIENTS}, "Reading embeddings")
        batch = self.inputs(texts)
        spans, vectors = piece_spans(batch), self._look_up(batch["input_ids"])
        blank = vectors.clone()
        for row, each in enumerate(spans):
            blank[row, [i for i, span in enumerate(each) if span]] = self._blank_vector()
        quick = scorer.from_embeddings if scorer else None
        return Embedded(spans, vectors, blank, partial(quick or self._from_embeddings, batch))

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        pieces = self.tokenizer.pieces(words)
        ids = torch.tensor([i for each in pieces for i in each], dtype=torch.long)
        rows = self._look_up(ids).float().cpu()
        counts = torch.tensor([len(each) for each in pieces])
        return torch.segment_reduce(rows, "mean", lengths=counts, initial=0).numpy()

    def head(self) -> Array:
        self.require({Ability.GRADIENTS}, "Reading the head")
        layers = [module for module in self.network.modules() if isinstance(module, nn.Linear)]
        if not layers or max(layers[-1].out_features, 2) != len(self.classes):
            raise InputError(f"{self.name} does not end in a linear layer over its classes.")
        return np.asarray(two_or_more(layers[-1].weight.detach().T).T.cpu().double().numpy())

    def hidden_states(self, texts: Sequence[Fields]) -> list[PieceValues]:
        batch, layers = self._inspect(texts, "hidden_states")
        return self._per_text(batch, lambda row, n: layers[row, :, :n])

    def attention(self, texts: Sequence[Fields]) -> list[PieceValues]:
        with eager(self.network):
            batch, layers = self._inspect(texts, "attentions")
        return self._per_text(batch, lambda row, n: layers[row, :, :, :n, :n])

    def pooling(self) -> Pooling:
        """Found from where the logits have a gradient, as no config says it for all."""
        if self.network.config.is_encoder_decoder:
            return "mean"  # of the encoder, all of whose positions the decoder reads
        if self._pooling is None:
            batch = self.inputs([("a b c",)])
            with self._reading(self._look_up(batch["input_ids"]).requires_grad_()):
                output = self.network(**batch, output_hidden_states=True)
                if not output.get("hidden_states"):
                    raise Unfit(f"Cannot tell which positions the head of {self.name} reads.")
                (slope,) = torch.autograd.grad(output.logits[0, -1], output.hidden_states[-1])
            read = slope[0].any(dim=1)
            self._pooling = "mean" if read.sum() > 1 else "last" if read[-1] else "first"
        return self._pooling

    def focus(self, texts: Sequence[Fields]) -> Focus:
        self.require({Ability.ATTENTION, Ability.SCORES}, "Imposing attention")
        batch = self.inputs(texts)
        try:
            if self.network.config.is_encoder_decoder:
                raise Unsteerable("its head reads a decoder")
            last = LastLayer(self.network, batch, self.pooling())
            with torch.no_grad():
                again = last.logits(last.weights[:, None])[:, 0]
            if not torch.allclose(again, last.original, rtol=_SAME_PASS, atol=_SAME_PASS):
                raise Unsteerable("its own weights, imposed, change its output")
        except Unsteerable as reason:
            raise Unfit(f"Cannot impose attention on {self.name}: {reason}.") from None
        return Focus(piece_spans(batch), last.weights, last.logits)

    @contextmanager
    def training(self) -> Iterator[nn.Module]:
        with mode(self.network, training=True):
            yield self.network

    def visible(self, text: Fields) -> tuple[int, ...]:
        return self.tokenizer.visible(text)

    def fingerprint(self) -> str:
        weights = self.network.state_dict()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            digests = dict(zip(weights, pool.map(_digest, weights.values()), strict=True))
        return fingerprint(digests, self.tokenizer.fingerprint())

    def setup_fingerprint(self) -> str | None:
        modules = list(self.network.modules())
        if is_users_own(self.tokenizer.raw) or any(map(_runs_users_code, modules)):
            return None
        config = json.loads(self.network.config.to_json_string(use_diff=False))
        settings = {k: v for k, v in config.items() if k[0] != "_" and k not in _BOOKKEEPING}
        layers = [repr(module) for module in modules if not any(module.children())]
        return fingerprint(settings, layers, self.arithmetic, self.tokenizer.settings())

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        own = Scorer(self.arithmetic, self.logits)
        return fast.choose(self.network, self.tokenizer, own, precision, samples, prefer)

    def body(self) -> "TransformerModel":
        """The encoder without its head. Weights are shared."""
        return TransformerModel(
            self.network.base_model,
            self.tokenizer.raw,
            self.name,
            max_length=self.tokenizer.max_length,
            headless="It is an encoder.",
        )

    def inputs(self, texts: Sequence[Fields]) -> Any:
        """The network's arguments for a batch."""
        return self.tokenizer.padded(texts, self.device)

    def _look_up(self, ids: Tensor) -> Tensor:
        with torch.no_grad():
            vectors: Tensor = self.network.get_input_embeddings()(ids.to(self.device))
        return vectors

    def _blank_vector(self) -> Tensor | float:
        index = self.tokenizer.raw.pad_token_id
        return 0.0 if index is None else self._look_up(torch.tensor(index))

    def _from_embeddings(self, batch: Any, vectors: Tensor) -> Tensor:
        repeated = {name: torch.cat([x] * len(vectors)) for name, x in batch.items()}
        with self._reading(vectors.flatten(0, 1)):
            return self._outputs(repeated).view(*vectors.shape[:2], -1)

    def _reading(self, vectors: Tensor) -> AbstractContextManager[None]:
        return reading_words(self.network, vectors)

    def _outputs(self, batch: Any) -> Tensor:
        return two_or_more(self.network(**batch).logits)

    def _groups(self, texts: Sequence[Fields]) -> list[list[int]]:
        """The texts that go through the network together."""
        return similar_lengths(texts) if self.device == "cpu" else [list(range(len(texts)))]

    def _inspect(self, texts: Sequence[Fields], what: str) -> tuple[Any, Tensor]:
        """The batch, and one of the network's outputs as [text, layer, ...]."""
        batch = self.inputs(texts)
        with mode(self.network), torch.no_grad():
            output = self.network(**batch, **{f"output_{what}": True})
        layers = output.get(what) or output.get(f"encoder_{what}")
        if not layers or any(layer is None for layer in layers):
            raise Unfit(f"{self.name} does not report its {what.replace('_', ' ')}.")
        return batch, torch.stack(layers, dim=1)

    def _per_text(self, batch: Any, values: Callable[[int, int], Tensor]) -> list[PieceValues]:
        spans = piece_spans(batch)
        return [PieceValues(s, values(row, len(s)).cpu()) for row, s in enumerate(spans)]


def _runs_users_code(module: nn.Module) -> bool:
    return is_users_own(module) or has_hooks(module) or "forward" in vars(module)


def _digest(weights: Tensor) -> str:
    return hashlib.sha256(weights.cpu().reshape(-1).view(torch.uint8).numpy().data).hexdigest()


def _classes(config: Any) -> list[str]:
    if config.num_labels == 1:
        return ["0", "1"]
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def _not_single_label(config: Any) -> str | None:
    if config.problem_type == "multi_label_classification" and config.num_labels > 1:
        return _MULTI_LABEL
    if config.problem_type == "regression":
        return "Its head is for regression. Turn it into classes in a function, file.py:name."
    return None
