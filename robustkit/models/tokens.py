"""Texts as a transformers tokenizer splits them, under one length limit."""

import hashlib
import inspect
import json
import math
from collections.abc import Sequence
from typing import Any

from robustkit.core.errors import InputError, Unfit
from robustkit.text import Fields
from robustkit.text.languages import is_chinese
from robustkit.text.pieces import Span

_PASS_COST = 300  # in characters of padding
_AT_ONCE = 1000  # texts to tokenize
_NO_LIMIT = 10**6  # tokenizers that know no limit report an absurd one
_SAMPLE = "Don't re-split these: Café, NAÏVE @user http://a.b 1,000 好看 😀"


class Tokenizer:
    """Owns truncation and padding, so that every pass reads the same pieces."""

    def __init__(self, tokenizer: Any, network: Any, max_length: int | None = None) -> None:
        self.raw = tokenizer
        limit = min(tokenizer.model_max_length, _positions(network))
        shortest = tokenizer.num_special_tokens_to_add(pair=False) + 1
        if max_length is not None and not shortest <= max_length <= limit:
            raise InputError(
                f"--max-length must be from {shortest} to {limit} tokens for this model, "
                f"not {max_length}."
            )
        self.max_length: int | None = max_length or (limit if limit < _NO_LIMIT else None)
        # In transformers 4, a generic tokenizer gives segments that DistilBERT and BART refuse.
        takes = inspect.getfullargspec(network.forward)
        typed = takes.varkw or "token_type_ids" in takes.args
        self._options = {} if typed else {"return_token_type_ids": False}

    def __call__(self, texts: Sequence[Fields], **options: Any) -> Any:
        columns = [list(column) for column in zip(*texts, strict=True)]
        truncation, options = self.max_length is not None, self._options | options
        return self.raw(*columns, truncation=truncation, max_length=self.max_length, **options)

    def padded(self, texts: Sequence[Fields], device: str) -> Any:
        """Tensors padded to the longest text. On the right, positions are those of a lone text."""
        options = {"padding": True, "padding_side": "right"} if len(texts) > 1 else {}
        return self(texts, return_tensors="pt", **options).to(device)

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Each word's ids inside a text: after a space, unless it is Chinese."""
        spaced = [word if is_chinese(word) else f" {word}" for word in words]
        return list(self.raw(spaced, add_special_tokens=False)["input_ids"])

    def lengths(self, texts: Sequence[Fields]) -> list[int]:
        """In tokens, for any number of texts."""
        parts = (texts[start : start + _AT_ONCE] for start in range(0, len(texts), _AT_ONCE))
        return [len(ids) for part in parts for ids in self(part)["input_ids"]]

    def token_spans(self, texts: Sequence[Fields]) -> list[list[Span | None]]:
        return piece_spans(self(texts))

    def visible(self, text: Fields) -> tuple[int, ...]:
        """How many code points of each field survive truncation."""
        batch = self([text])
        whole = tuple(len(field) for field in text)
        cut = len(batch["input_ids"][0]) == self.max_length
        if not (cut and batch.is_fast and self.raw.truncation_side == "right"):
            return whole
        ends = {span[0]: span[2] for span in piece_spans(batch)[0] if span}
        return tuple(ends.get(field, 0) for field in range(len(text)))

    def fingerprint(self) -> str:
        if self.raw.is_fast:
            rules = json.loads(self.raw.backend_tokenizer.to_str())
            state = [rules[part] for part in ("model", "normalizer", "added_tokens")]
        else:
            state = [self.raw.get_vocab()]
        return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()

    def settings(self) -> list[object]:
        """All that decides the tokens, beside the vocabulary that `fingerprint` stands for."""
        raw = self.raw
        if raw.is_fast:
            rules = json.loads(raw.backend_tokenizer.to_str())
            own = {part: rules[part] for part in ("pre_tokenizer", "post_processor")}
        else:
            given = (item for item in raw.init_kwargs.items() if isinstance(item[1], bool | int))
            own = dict(given) | {"sample": raw.tokenize(_SAMPLE)}
        inputs = [raw.model_input_names, raw.special_tokens_map, raw.split_special_tokens]
        return [own, self.max_length, raw.truncation_side, *inputs]


def piece_spans(batch: Any) -> list[list[Span | None]]:
    """Where each piece of each text lies. Special tokens are None; padding is left out."""
    if not batch.is_fast:
        raise Unfit(
            "This needs a tokenizer that reports offsets. Save the checkpoint with a "
            "tokenizer.json."
        )
    return [
        [
            None if field is None else (field, *offsets)
            for field, offsets, real in zip(
                pieces.sequence_ids, pieces.offsets, pieces.attention_mask, strict=True
            )
            if real
        ]
        for pieces in batch.encodings
    ]


def similar_lengths(
    texts: Sequence[Fields], most: float = math.inf, padded: bool = True
) -> list[list[int]]:
    """The texts' indices, split where padding would cost a CPU more than another pass does, or
    where a group would pass `most` characters."""
    return grouped([sum(map(len, text)) for text in texts], _PASS_COST, most, padded)


def grouped(
    lengths: Sequence[int], waste: int, most: float, padded: bool = True
) -> list[list[int]]:
    """Indices by length, in groups that hold at most `waste` of padding and `most` in all."""
    groups: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        last = [lengths[other] for other in groups[-1]] if groups else []
        size = lengths[row] * len(last) if padded else sum(last)
        if not last or size - sum(last) > waste or size + lengths[row] > most:
            groups.append([])
        groups[-1].append(row)
    return groups


def _positions(network: Any) -> int:
    """How many tokens the position table has room for. RoBERTa's starts after its padding index."""
    embeddings = getattr(network.base_model, "embeddings", None)
    reserved = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    size = getattr(network.config, "max_position_embeddings", None) or 0
    return size - (0 if reserved is None else reserved + 1) if size > 0 else _NO_LIMIT
