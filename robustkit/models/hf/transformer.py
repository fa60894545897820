"""The adapter for transformers networks."""

import copy
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from robustkit.core.errors import IncompatibleError, InputError, RobustkitError, describe, listing
from robustkit.core.hashing import fingerprint, is_users_own
from robustkit.core.metering import count_sent
from robustkit.core.sharing import shared
from robustkit.models import fast
from robustkit.models.base import (
    ROUNDING,
    Ability,
    Embedded,
    Focus,
    Logits,
    Model,
    Objective,
    Pooling,
    Precision,
    Scorer,
    TokenValues,
    Traits,
    WordReader,
    name_classes,
    settle_close_calls,
)
from robustkit.models.batching import batch_scale, grouped, in_groups, similar_lengths
from robustkit.models.fast.routes import Route, classifier_routes
from robustkit.models.hf.attention_override import (
    CannotOverrideAttention,
    ChosenLayers,
    LastLayer,
    PausedPass,
)
from robustkit.models.logits import Array
from robustkit.models.tokenizer import Tokenizer, batch_token_spans, find_word_reader, paddable
from robustkit.models.torch_utils import eager, has_hooks, mode, reading_words, setting, two_or_more
from robustkit.text.tokens import Spans
from robustkit.text.words import Fields

_MULTI_LABEL = "Its head is multi-label. Name the labels that must fire with --positive."
_REGRESSION = "Its head is for regression. Turn it into classes in a function, file.py:name."
_ROUNDINGS = 8  # units in the last place by which a batch may move a half-precision logit
_NEED_OFFSETS = (Ability.GRADIENTS, Ability.HIDDEN_STATES, Ability.ATTENTION)
_NO_OFFSETS = "Its tokenizer does not say where in a text each token lies."
_BOOKKEEPING = ("architectures", "dtype", "transformers_version")  # saving a model rewrites these
_WITHOUT_HEAD = frozenset({Ability.HIDDEN_STATES, Ability.ATTENTION, Ability.TRAINING})


class TransformerModel(Model):
    """A transformers network and its tokenizer.

    If the network is not a classifier, `headless` says why. `tokenizing` holds a pipeline's own
    tokenizer options. `activation` is the function that the pipeline applies to the logits.
    """

    is_counted = True
    """Whether its texts count as sent to the model under test. A helper model's do not."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        name: str,
        *,
        labels: Sequence[str] = (),
        max_length: int | None = None,
        headless: str | None = None,
        tokenizing: Mapping[str, Any] | None = None,
        activation: str | None = None,
    ) -> None:
        # Batching may add a padding token to the config. `own_answer` must use the original config.
        self._own_config = network.config
        network, tokenizer = paddable(network, tokenizer)
        self.network = network
        self.tokenizer = Tokenizer(tokenizer, network, max_length, tokenizing)
        self.name = name
        self.device = str(network.device)
        self.traits = Traits(
            precision=str(network.dtype).removeprefix("torch."),
            tolerance=max(ROUNDING, _ROUNDINGS * torch.finfo(network.dtype).eps),
            unknown_token=tokenizer.unk_token or Traits.unknown_token,
            baseline_token=tokenizer.pad_token or Traits.baseline_token,
            untruncated_limit=self.tokenizer.max_length if self.tokenizer.cuts_unasked else None,
        )
        self.pipeline: Callable[[Fields], Array] | None = None
        """The call to the user's pipeline, if the network was taken from one."""
        self._has_sigmoid = activation == "sigmoid" and network.config.num_labels > 1
        self._pooling: Pooling | None = None
        self._lacking: dict[Ability, str] = {}
        self._tested: set[Ability] = set()
        problem = network.config.problem_type
        self._no_classifier = headless or (_REGRESSION if problem == "regression" else "")
        if not self._no_classifier:
            names = name_classes(_classes(network.config), labels, name)
            is_multi_label = problem == "multi_label_classification" and activation != "softmax"
            if is_multi_label and network.config.num_labels > 1:
                self.multilabel_classes = names
                self._no_classifier = f"{_MULTI_LABEL} It has {listing(names)}."
            else:
                self.classes = names
        if not tokenizer.is_fast:
            self._lacking = dict.fromkeys(_NEED_OFFSETS, _NO_OFFSETS)
        self._list_abilities()

    def require(self, needs: Iterable[Ability], by: str) -> None:
        needs = set(needs)
        trials = {Ability.ATTENTION: self.attention, Ability.HIDDEN_STATES: self.hidden_states}
        for ability in needs & trials.keys():
            self.test_ability(ability, partial(trials[ability], [("a b",)]))
        super().require(needs, by)

    def test_ability(self, ability: Ability, use: Callable[[], object]) -> None:
        """Drop an ability that fails on this architecture, so it is refused before any work."""
        if ability in self._tested or ability in self._lacking:
            return
        self._tested.add(ability)
        try:
            use()
        except Exception as error:
            self._lacking[ability] = f"Its {ability} cannot be read ({describe(error):.150})."
            self._list_abilities()

    def determinism_check(self, samples: Sequence[Fields]) -> tuple[Sequence[Fields], int]:
        """Check only the shortest and longest text, as a network's noise shows in every logit."""
        by_length = sorted(samples, key=lambda text: sum(map(len, text)))
        return list(dict.fromkeys([by_length[0], by_length[-1]])), 2

    def logits(self, texts: Sequence[Fields]) -> Array:
        self.require({Ability.SCORES}, "Classifying")
        scores = self.batch_logits(texts)
        return settle_close_calls(scores, texts, self) if self.classes else scores

    def batch_logits(
        self, texts: Sequence[Fields], together: bool = False, finite: bool = True
    ) -> Array:
        """Compute logits without rescoring near ties.

        With `together`, texts are not split into groups to save padding. With `finite`, a score
        that is not finite is an error.
        """
        classify = partial(self._classify, finite=finite)
        return in_groups(classify, texts, self._groups(texts, together))

    def own_answer(self, text: Fields) -> Array:
        if self.pipeline:
            count_sent(1)
            return self.pipeline(text)
        with setting(self.network, "config", self._own_config):
            return np.asarray(self._classify([text])[0])

    def as_detector(self) -> "TransformerModel":
        """A pipeline's sigmoid leaves the top label as it is, but makes a detector multi-label."""
        if not (labels := self.multilabel_classes or (self.classes if self._has_sigmoid else ())):
            return self
        model = copy.copy(self)
        model._no_classifier, model.classes, model.multilabel_classes = "", labels, labels
        model._list_abilities()
        return model

    def gradients(self, texts: Sequence[Fields], objective: Objective) -> list[TokenValues]:
        self.require({Ability.GRADIENTS}, "Taking gradients")
        batches = [self.inputs(part) for part in self._right_padded(texts)]
        vectors = [self._look_up(batch["input_ids"]).requires_grad_() for batch in batches]
        outputs = []
        for batch, each in zip(batches, vectors, strict=True):
            with reading_words(self.network, each):
                outputs.append(self._outputs(batch))
        with torch.enable_grad():
            grads = torch.autograd.grad(objective(torch.cat(outputs)).sum(), vectors)
        return [
            TokenValues(spans, grad[row, : len(spans)].cpu())
            for batch, grad in zip(batches, grads, strict=True)
            for row, spans in enumerate(batch_token_spans(batch))
        ]

    def embedded(self, texts: Sequence[Fields], scorer: Scorer | None = None) -> Embedded:
        self.require({Ability.GRADIENTS}, "Reading embeddings")
        batch = self._one_batch(texts)
        spans, vectors = batch_token_spans(batch), self._look_up(batch["input_ids"])
        baseline = vectors.clone()
        for row, each in enumerate(spans):
            baseline[row, [i for i, span in enumerate(each) if span]] = self._baseline_vector()
        quick = scorer.from_embeddings if scorer else None
        return Embedded(spans, vectors, baseline, partial(quick or self._from_embeddings, batch))

    def word_embeddings(self, words: Sequence[str]) -> NDArray[np.float32]:
        token_ids = self.tokenizer.token_ids(words)
        ids = torch.tensor([i for each in token_ids for i in each], dtype=torch.long)
        rows = self._look_up(ids).float().cpu()
        counts = torch.tensor([len(each) for each in token_ids])
        return torch.segment_reduce(rows, "mean", lengths=counts, initial=0).numpy()

    def head(self) -> Array:
        self.require({Ability.GRADIENTS}, "Reading the head")
        layers = [module for module in self.network.modules() if isinstance(module, nn.Linear)]
        if not layers or max(layers[-1].out_features, 2) != len(self.classes):
            raise InputError(f"{self.name} does not end in a linear layer over its classes.")
        return np.asarray(two_or_more(layers[-1].weight.detach().T).T.cpu().double().numpy())

    def hidden_states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        return [
            TokenValues(spans, layers[:, : len(spans)].cpu())
            for spans, layers in self._inspect(texts, "hidden_states")
        ]

    def attention(self, texts: Sequence[Fields]) -> list[TokenValues]:
        with eager(self.network):
            maps = list(starmap(unpadded_attention, self._inspect(texts, "attentions")))
        if any(values.shape[2:] != (len(spans),) * 2 for spans, values in maps):
            raise IncompatibleError(
                f"The attention of {self.name} is not a square over its tokens."
            )
        return maps

    def pooling(self) -> Pooling:
        """Find the positions at which the logits have a gradient, since configs do not say."""
        if self.network.config.is_encoder_decoder:
            return "mean"  # the decoder reads all of the encoder's positions
        if self._pooling is None:
            try:
                read = self._positions_read()
            except Exception as error:
                raise IncompatibleError(
                    f"Cannot tell which positions the head of {self.name} reads."
                ) from error
            self._pooling = "mean" if read.sum() > 1 else "last" if read[-1] else "first"
        return self._pooling

    def _positions_read(self) -> Tensor:
        batch = self.inputs([("a b c",)])
        with reading_words(self.network, self._look_up(batch["input_ids"]).requires_grad_()):
            output = self.network(**batch, output_hidden_states=True)
            (grad,) = torch.autograd.grad(output.logits[0, -1], output.hidden_states[-1])
        return torch.any(grad[0], dim=1)

    def focus(self, texts: Sequence[Fields], layers: Sequence[int] | None = None) -> Focus:
        self.require({Ability.ATTENTION, Ability.SCORES}, "Imposing attention")
        batch = self._one_batch(texts)
        try:
            if self.network.config.is_encoder_decoder:
                raise CannotOverrideAttention("its head reads a decoder")
            if layers is None:
                paused: PausedPass = LastLayer(self.network, batch, self.pooling())
            else:
                paused = ChosenLayers(self.network, batch, layers)
            return paused.focus(batch_token_spans(batch), self.traits.tolerance)
        except CannotOverrideAttention as reason:
            raise IncompatibleError(f"Cannot impose attention on {self.name}: {reason}.") from None

    def weighted_attention(
        self, texts: Sequence[Fields], objective: Objective
    ) -> list[TokenValues]:
        batch = self._one_batch(texts)
        vectors = self._look_up(batch["input_ids"]).requires_grad_()
        with eager(self.network), reading_words(self.network, vectors):
            output = self.network(**batch, output_attentions=True)
            layers = output.get("attentions") or output.get("encoder_attentions")
            grads = torch.autograd.grad(objective(two_or_more(output.logits)).sum(), layers)
        products = (torch.stack(layers, dim=1).detach() * torch.stack(grads, dim=1)).cpu()
        return list(map(unpadded_attention, batch_token_spans(batch), products))

    @contextmanager
    def training(self) -> Iterator[nn.Module]:
        with mode(self.network, training=True):
            yield self.network

    def visible(self, text: Fields) -> tuple[int, ...]:
        return self.tokenizer.visible(text)

    def fingerprint(self) -> str:
        return shared(("weights", self.network, self.tokenizer), self._hashed)

    def _hashed(self) -> str:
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
        return fingerprint(settings, layers, self.traits.precision, self.tokenizer.settings())

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        own, read = Scorer(self.traits.precision, self.logits, ordinary=True), self.tokenizer.tokens
        found = fast.choose(self.network, self._routes(), own, read, precision, samples, prefer)
        is_own = not self.pipeline and self.network.config is self._own_config
        if not found.ordinary:
            gradients = found.gradients and _counted(found.gradients)
            found = replace(found, logits=_counted(found.logits), gradients=gradients)
        return replace(found, confirms_in_batches=is_own)

    def word_reader(self) -> WordReader | None:
        return find_word_reader(self.tokenizer)

    def _routes(self) -> Sequence[Callable[[], Route]]:
        return classifier_routes(self.network, self.tokenizer, self._run_on)

    def _run_on(self, network: Any) -> Logits:
        """Padding changes the last bits, which reduced precision magnifies, so a CPU has none."""
        twin = copy.copy(self)
        twin.network, twin.is_counted = network, False  # `scorer` counts them
        if self.device == "cpu" and self.traits.batching != "alone":
            twin.traits = replace(self.traits, batching="equal lengths")
        return partial(twin.batch_logits, finite=False)

    def body(self) -> "TransformerModel":
        """Return the encoder without its head. It shares this model's weights."""
        return TransformerModel(
            self.network.base_model,
            self.tokenizer.raw,
            self.name,
            max_length=self.tokenizer.max_length,
            headless="It is an encoder.",
        )

    def inputs(self, texts: Sequence[Fields]) -> Any:
        """Build the network's keyword arguments for a batch."""
        if self.is_counted:
            count_sent(len(texts))
        return self.tokenizer.padded(texts, self.device, left=self.traits.batching == "left")

    def _look_up(self, ids: Tensor) -> Tensor:
        with torch.no_grad():
            vectors: Tensor = self.network.get_input_embeddings()(ids.to(self.device))
        return vectors

    def _baseline_vector(self) -> Tensor | float:
        index = self.tokenizer.raw.pad_token_id
        return 0.0 if index is None else self._look_up(torch.tensor(index))

    def _from_embeddings(self, batch: Any, vectors: Tensor) -> Tensor:
        repeated = {name: torch.cat([x] * len(vectors)) for name, x in batch.items()}
        with reading_words(self.network, vectors.flatten(0, 1)):
            return self._outputs(repeated).view(*vectors.shape[:2], -1)

    def _outputs(self, batch: Any) -> Tensor:
        return two_or_more(self.network(**batch).logits)

    def _classify(self, texts: Sequence[Fields], finite: bool = True) -> Array:
        with mode(self.network), torch.no_grad():
            scores = self._outputs(self.inputs(texts)).cpu().double().numpy()
        if finite and not np.isfinite(scores).all():
            raise RobustkitError(f"{self.name} returned NaN or an infinite score.")
        return np.asarray(scores)

    def _list_abilities(self) -> None:
        offered = _WITHOUT_HEAD if self._no_classifier else frozenset(Ability)
        self.abilities = offered - self._lacking.keys()
        self.missing_ability_hint = " ".join(
            dict.fromkeys([self._no_classifier, *self._lacking.values()])
        ).strip()

    def _groups(self, texts: Sequence[Fields], together: bool) -> list[list[int]]:
        """Split the texts' indices into groups that share a forward pass."""
        if self.traits.batching == "alone":
            return [[row] for row in range(len(texts))]
        if self.traits.batching == "equal lengths":
            return grouped(self.tokenizer.lengths(texts), waste=0, most=math.inf)
        if together:
            return [list(range(len(texts)))]
        return similar_lengths(texts, scale=batch_scale(self.device))

    def _right_padded(self, texts: Sequence[Fields]) -> list[Sequence[Fields]]:
        """Split texts into batches without left padding: one batch for all, or one for each."""
        return [texts] if self.traits.pads_right else [[text] for text in texts]

    def _one_batch(self, texts: Sequence[Fields]) -> Any:
        if len(self._right_padded(texts)) > 1:
            raise RobustkitError(f"{self.name} cannot be padded, so it takes one text at a time.")
        return self.inputs(texts)

    def _inspect(self, texts: Sequence[Fields], what: str) -> Iterator[tuple[Spans, Tensor]]:
        """Yield each text's token spans and the network's output `what` as padded [layer, ...]."""
        for batch in map(self.inputs, self._right_padded(texts)):
            with mode(self.network), torch.no_grad():
                output = self.network(**batch, **{f"output_{what}": True})
            layers = output.get(what) or output.get(f"encoder_{what}")
            if not layers or any(layer is None for layer in layers):
                raise IncompatibleError(
                    f"{self.name} does not report its {what.replace('_', ' ')}."
                )
            yield from zip(batch_token_spans(batch), torch.stack(layers, dim=1), strict=True)


def unpadded_attention(spans: Spans, maps: Tensor) -> TokenValues:
    """Cut one text's padding from its attention [layer, head, query token, key token]."""
    return TokenValues(spans, maps[:, :, : len(spans), : len(spans)].cpu())


def _counted(run: Callable[..., Any]) -> Callable[..., Any]:
    def counting(texts: Sequence[Fields], *more: Any) -> Any:
        count_sent(len(texts))
        return run(texts, *more)

    return counting


def _runs_users_code(module: nn.Module) -> bool:
    return is_users_own(module) or has_hooks(module) or "forward" in vars(module)


def _digest(weights: Tensor) -> str:
    return hashlib.sha256(weights.cpu().reshape(-1).view(torch.uint8).numpy().data).hexdigest()


def _classes(config: Any) -> list[str]:
    if config.num_labels == 1:
        return ["0", "1"]
    return [str(config.id2label[index]) for index in range(config.num_labels)]
