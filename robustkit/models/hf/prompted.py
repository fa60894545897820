"""A language model as a classifier, which predicts the label that is likeliest after a prompt."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.core.metering import count_sent
from robustkit.models import fast
from robustkit.models.base import (
    Ability,
    Logits,
    Model,
    Patched,
    Precision,
    Scorer,
    from_base,
    settle_close_calls,
)
from robustkit.models.batching import batch_scale, grouped, in_groups
from robustkit.models.fast import routes
from robustkit.models.fast.patched_networks import PatchedDecoder
from robustkit.models.fast.prefix_tree import Ids, PrefixSharingDecoder, shared_length
from robustkit.models.hf.transformer import TransformerModel
from robustkit.models.logits import Array
from robustkit.models.options import PLACEHOLDERS, check_fields, filled
from robustkit.models.torch_utils import mode
from robustkit.text.words import Fields

# The most padding tokens in a pass, and the most tokens in all, prefix included, on a CPU.
_WASTE, _PASS = 64, 4096
_JOIN_TOKENS = 4  # tokens that joining a text and the prompt may add


class Prompted(Model):
    """A prompted language model.

    A label's logit is the log-probability of all its tokens. A long text is truncated, but the
    prompt around it never is.
    """

    abilities = frozenset({Ability.LABELS, Ability.SCORES})
    missing_ability_hint = "A prompted model offers its scores alone."

    determinism_check = from_base("determinism_check")
    setup_fingerprint = from_base("setup_fingerprint")

    def __init__(
        self, inner: TransformerModel, labels: Sequence[str], template: str, chat: bool = False
    ) -> None:
        """With `chat`, the prompt is the user's turn in the tokenizer's own chat template."""
        if len(labels) < 2:
            raise InputError("--prompt needs the words that the model may answer: --labels A,B.")
        self.name, self.classes, self.device = inner.name, tuple(labels), inner.device
        self.base, self._network, self._raw = inner, inner.network, inner.tokenizer.raw
        self.traits = replace(inner.traits.for_adapter(), is_prompted=True)
        template = self._in_chat_template(template) if chat else template
        self._template = template.rstrip(" ")
        # A chat template writes its own special tokens, and a second BOS would change every score.
        start = self._raw.bos_token
        self._adds_special = not (chat or (start and template.lstrip().startswith(start)))
        takes = inspect.signature(self._network.forward).parameters  # transformers 5 renames it
        self._cache_name = "cache" if "cache" in takes else "past_key_values"
        self._waste = _WASTE * batch_scale(self.device)
        self._fields = len(PLACEHOLDERS.findall(template))
        self._answers = [self._answer(label) for label in labels]
        if len(set(self._answers)) < len(labels) or not all(self._answers):
            raise InputError(f"The tokenizer of {self.name} cannot tell the --labels apart.")
        fixed = (
            len(self._ids(PLACEHOLDERS.sub("", template)))
            + max(map(len, self._answers))
            + _JOIN_TOKENS
        )
        limit = inner.tokenizer.max_length
        self._room = limit and (limit - fixed) // self._fields
        if self._room is not None and self._room < 1:
            raise InputError(
                f"The prompt takes {fixed:,} of the model's {limit:,} tokens. Shorten it."
            )

    def prepare(self, samples: Sequence[Fields], labels: Sequence[str] = ()) -> None:
        for text in samples:
            check_fields(self._template, len(text))

    @torch.no_grad()
    def logits(self, texts: Sequence[Fields]) -> Array:
        count_sent(len(texts))
        prompts = self._prompts(texts)
        groups = grouped(list(map(len, prompts)), self._waste, _PASS * batch_scale(self.device))
        with mode(self._network):
            scores = in_groups(self._score, prompts, groups)
        return settle_close_calls(scores, texts, self)

    @torch.no_grad()
    def own_answer(self, text: Fields) -> Array:
        """Score the text in one plain forward pass, without the cached prefix."""
        count_sent(1)
        with mode(self._network):
            return np.asarray(self._score([self._ids(self._filled(text))], cached=False)[0])

    def scorer(
        self, precision: Precision, samples: Sequence[Fields], prefer: str | None = None
    ) -> Scorer:
        network, own = self._network, Scorer(self.traits.precision, self.logits, ordinary=True)
        found = [partial(routes.reduced_precision, network, self._run_on)]
        if not network.config.is_encoder_decoder:
            on_tree = (network, self._on_tree, self._patched, self._start)
            found.insert(0, partial(routes.shared_prefixes, *on_tree))
        return fast.choose(network, found, own, self._prompts, precision, samples, prefer)

    def _run_on(self, network: Any) -> Logits:
        """Padding changes the last bits, which reduced precision magnifies, so a CPU has none."""
        twin = copy.copy(self)
        vars(twin).pop("_prefix", None)
        twin._network, twin._waste = network, 0 if self.device == "cpu" else self._waste
        return twin.logits

    def _on_tree(self, decoder: PrefixSharingDecoder, texts: Sequence[Fields]) -> Array:
        count_sent(len(texts))
        prompts, stems = self._prompts(texts), sorted({answer[:-1] for answer in self._answers})
        sequences = [prompt + stem for stem in stems for prompt in prompts]
        outputs = iter(decoder.outputs(sequences, [1 + len(s) for s in stems for _ in prompts]))
        by_stem = {stem: torch.stack(list(islice(outputs, len(prompts)))) for stem in stems}
        return self._label_scores(by_stem)

    def _patched(self, decoder: PrefixSharingDecoder) -> Patched | None:
        """Its estimates are of the first token in which the labels differ."""
        stem = _shared([answer[:-1] for answer in self._answers])
        firsts = [answer[len(stem)] for answer in self._answers]
        if len(set(firsts)) < len(firsts):
            return None
        rows = self._network.get_output_embeddings().weight[firsts].detach()

        def ids(texts: Sequence[Fields]) -> list[Ids]:
            return [prompt + stem for prompt in self._prompts(texts)]

        return PatchedDecoder(decoder, ids, lambda states: states @ rows.T)

    def visible(self, text: Fields) -> tuple[int, ...]:
        room, end_of = self._room, self.base.tokenizer.end_of
        return tuple(
            len(string) if room is None or len(string.encode()) < room else end_of(string, room)
            for string in text
        )

    def fingerprint(self) -> str:
        return fingerprint(self.base.fingerprint(), self._template, self._answers)

    def _in_chat_template(self, template: str) -> str:
        if not self._raw.chat_template:
            raise InputError(f"{self.name} has no chat template. Leave out --chat-template.")
        turn = [{"role": "user", "content": template}]
        return str(self._raw.apply_chat_template(turn, tokenize=False, add_generation_prompt=True))

    def _filled(self, text: Fields) -> str:
        seen = [field[:end] for field, end in zip(text, self.visible(text), strict=True)]
        return filled(self._template, seen)

    def _prompts(self, texts: Sequence[Fields]) -> list[Ids]:
        prompts = list(map(self._filled, texts))
        batch = self._raw(prompts, add_special_tokens=self._adds_special, verbose=False)
        return list(map(tuple, batch["input_ids"]))

    def _ids(self, string: str, special: bool = True) -> Ids:
        special = special and self._adds_special
        return tuple(self._raw(string, add_special_tokens=special, verbose=False)["input_ids"])

    def _answer(self, label: str) -> Ids:
        """Tokenize a label as it would follow the prompt: after a space, unless a line ended."""
        if self._network.config.is_encoder_decoder:
            return self._ids(label, special=False)
        tail = "a\n" if self._template.endswith("\n") else "a"
        whole = self._ids(f"a {label}" if tail == "a" else tail + label, special=False)
        return whole[len(_shared([whole, self._ids(tail, special=False)])) :]

    def _score(self, prompts: list[Ids], cached: bool = True) -> Array:
        """Score every label. Labels that differ only in their last token share a forward pass."""
        following: Any = partial(self._continued, cached=cached)
        following = self._decoded if self._network.config.is_encoder_decoder else following
        stems = {answer[:-1] for answer in self._answers}
        return self._label_scores({stem: following(prompts, stem) for stem in stems})

    def _label_scores(self, stems: dict[Ids, Tensor]) -> Array:
        """Add up each label's log-probabilities, from the logits that follow each stem."""
        stems = {stem: logits.float().log_softmax(dim=-1) for stem, logits in stems.items()}
        scores = [stems[a[:-1]][:, range(len(a)), list(a)].sum(dim=1) for a in self._answers]
        return np.asarray(torch.stack(scores, dim=1).cpu().double().numpy())

    def _continued(self, prompts: list[Ids], stem: Ids, cached: bool) -> Tensor:
        """Return the logits after each prompt and after each token of the stem.

        The stem is a label without its last token. The shape is [text, 1 + stem, vocabulary].
        """
        prefix, cache = self._prefix if cached else ((), None)
        if cache is None or any(p[: len(prefix)] != prefix or p == prefix for p in prompts):
            prefix, cache = (), None  # a text's first token may have merged with the prefix's last
        else:
            cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(len(prompts))
        ids, real = self._padded([prompt[len(prefix) :] + stem for prompt in prompts])
        rows = torch.arange(len(ids), device=ids.device)[:, None]
        wanted = real.sum(dim=1, keepdim=True) + torch.arange(-len(stem) - 1, 0, device=ids.device)
        head = self._network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, given: (given[0][rows, wanted],)):
            mask = torch.nn.functional.pad(real, (len(prefix), 0), value=1)
            output = self._network(ids, attention_mask=mask, **{self._cache_name: cache})
        return cast(Tensor, output.logits)

    def _decoded(self, prompts: list[Ids], stem: Ids) -> Tensor:
        ids, real = self._padded(prompts)
        start = (self._network.config.decoder_start_token_id, *stem)
        answers, _ = self._padded([start] * len(prompts))
        output = self._network(ids, attention_mask=real, decoder_input_ids=answers)
        return cast(Tensor, output.logits)

    @cached_property
    def _start(self) -> Ids:
        """The tokens that every prompt starts with."""
        words = ("a", "B", "(", " 1")
        return _shared([self._ids(PLACEHOLDERS.sub(word, self._template)) for word in words])

    @cached_property
    def _prefix(self) -> tuple[Ids, Any]:
        """The start of every prompt, and its keys and values, computed once."""
        if not (prefix := self._start):
            return (), None
        output = self._network.base_model(self._padded([prefix])[0], use_cache=True)
        cache = output["cache"] if "cache" in output else output.get("past_key_values")
        return prefix, cache if hasattr(cache, "batch_repeat_interleave") else None

    def _padded(self, rows: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        tensors = [torch.tensor(row, device=self.device) for row in rows]
        ones = list(map(torch.ones_like, tensors))
        return pad_sequence(tensors, batch_first=True), pad_sequence(ones, batch_first=True)


def _shared(rows: Sequence[Ids]) -> Ids:
    """Return the longest prefix that all rows share."""
    return rows[0][: min(shared_length(rows[0], row) for row in rows)]
