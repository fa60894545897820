"""A transformers tokenizer with one length limit everywhere, and whether it reads words apart."""

import copy
import hashlib
import inspect
import json
import string
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from robustkit.core.errors import IncompatibleError, InputError
from robustkit.core.hashing import is_users_own
from robustkit.models.base import WordReader
from robustkit.text import Text
from robustkit.text.languages import is_chinese
from robustkit.text.tokens import Span
from robustkit.text.words import Fields

_CHARACTERS = 6  # an upper estimate of the characters in a token, for most texts
_SPARE_TOKENS = 16  # extra tokens to keep after the wanted ones when the rest of a text is dropped
_AT_ONCE = 1000  # texts to tokenize
_NO_LIMIT = 10**6  # tokenizers that know no limit report an absurd one
_SAMPLE = "Don't re-split these: Café, NAÏVE @user http://a.b 1,000 好看 😀"

Tokens = tuple[list[int], list[int]]
"""All that a network reads of a text: its token ids, and their type ids if it takes any."""


class Tokenizer:
    """Handles truncation and padding, so that every forward pass reads the same tokens."""

    def __init__(
        self,
        tokenizer: Any,
        network: Any,
        max_length: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """`options` are a pipeline's tokenizer options.

        A pipeline truncates only if they say so.
        """
        self.raw, self._is_a_pipelines = tokenizer, options is not None
        own = dict({"truncation": True} if options is None else options)
        strategy, own_length = own.pop("truncation", None), own.pop("max_length", None)
        cuts = strategy not in (False, "do_not_truncate") and bool(strategy or own_length)
        usual = (own_length or tokenizer.model_max_length) if cuts else _NO_LIMIT
        limit = min(max(tokenizer.model_max_length, usual), _positions(network))
        shortest = tokenizer.num_special_tokens_to_add(pair=False) + 1
        if max_length is not None and not shortest <= max_length <= limit:
            raise InputError(
                f"--max-length must be from {shortest} to {limit} tokens for this model, "
                f"not {max_length}."
            )
        limit = min(usual, limit)
        self.max_length: int | None = max_length or (limit if limit < _NO_LIMIT else None)
        self.truncation = self.max_length is not None and ((cuts and strategy) or True)
        self.cuts_unasked = self.max_length is not None and not (cuts or max_length)
        # In transformers 4, a generic tokenizer gives token type ids, which DistilBERT and BART
        # refuse.
        takes = inspect.getfullargspec(network.forward)
        typed = takes.varkw or "token_type_ids" in takes.args
        self.has_own_options = bool(own.keys() - {"padding"})
        self._options = ({} if typed else {"return_token_type_ids": False}) | own

    def __call__(self, texts: Sequence[Fields], **options: Any) -> Any:
        columns = [list(column) for column in zip(*texts, strict=True)]
        if len(columns) == 1 and self.max_length and self.raw.truncation_side == "right":
            columns = [[self.beginning(string, self.max_length) for string in columns[0]]]
        limits = {"truncation": self.truncation, "max_length": self.max_length}
        return self.raw(*columns, **limits | self._options | options)

    def tokens(self, texts: Sequence[Fields]) -> list[Tokens]:
        return batch_tokens(self(texts))

    def beginning(self, string: str, tokens: int) -> str:
        """Return a prefix that contains the first `tokens`, to avoid tokenizing a long string."""
        end = _CHARACTERS * (tokens + _SPARE_TOKENS)
        while 2 * end < len(string):
            # Cut after a whole word, since a part of one may have other tokens.
            start = string[: max(string.rfind(" ", 0, end), 0)]
            if self._count(start) >= tokens + _SPARE_TOKENS:
                return start
            end *= 2
        return string

    def padded(self, texts: Sequence[Fields], device: str, left: bool = False) -> Any:
        """Return tensors padded to the longest text. Right padding leaves positions unchanged."""
        side = "left" if left else "right"
        options = {"padding": True, "padding_side": side} if len(texts) > 1 else {}
        return self(texts, return_tensors="pt", **options).to(device)

    def token_ids(self, words: Sequence[str]) -> list[list[int]]:
        return word_token_ids(self.raw, words)

    def lengths(self, texts: Sequence[Fields]) -> list[int]:
        """Count the tokens of each text, in chunks so that any number of texts fits in memory."""
        parts = (texts[start : start + _AT_ONCE] for start in range(0, len(texts), _AT_ONCE))
        return [len(ids) for part in parts for ids in self(part)["input_ids"]]

    def token_spans(self, texts: Sequence[Fields]) -> list[list[Span | None]]:
        return batch_token_spans(self(texts))

    def visible(self, text: Fields) -> tuple[int, ...]:
        """Return how many code points of each field survive truncation."""
        batch = self([text])
        whole = tuple(len(field) for field in text)
        cut = len(batch["input_ids"][0]) == self.max_length
        if not (cut and self.raw.truncation_side == "right"):
            return whole
        if not batch.is_fast:
            return tuple(self._last_read(text, f, batch["input_ids"]) for f in range(len(text)))
        ends = {span[0]: span[2] for span in batch_token_spans(batch)[0] if span}
        return tuple(ends.get(field, 0) for field in range(len(text)))

    def end_of(self, string: str, tokens: int) -> int:
        """Return how many code points of a string its first `tokens` cover."""
        string = self.beginning(string, tokens)
        if not self.raw.is_fast:
            ends = range(len(string) + 1)
            return bisect_right(ends, tokens, key=lambda end: self._count(string[:end])) - 1
        options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
        spans = self.raw(string, **options)["offset_mapping"]
        return int(spans[tokens][0]) if len(spans) > tokens else len(string)

    def _count(self, string: str) -> int:
        return len(self.raw(string, add_special_tokens=False, verbose=False)["input_ids"])

    def _last_read(self, text: Fields, field: int, ids: list[list[int]]) -> int:
        """Find where a field is truncated, for a tokenizer without offsets.

        This is the end of the first word after which the rest of the field changes no token.
        """
        string = text[field] if len(text) > 1 else self.beginning(text[0], self.max_length or 0)
        ends = [*(word.end for word in Text((string,)).words), len(text[field])]

        def is_enough(end: int) -> bool:
            cut = (*text[:field], text[field][:end], *text[field + 1 :])
            return bool(self([cut])["input_ids"] == ids)

        return ends[bisect_left(ends, True, hi=len(ends) - 1, key=is_enough)]

    def fingerprint(self) -> str:
        if self.raw.is_fast:
            backend = json.loads(self.raw.backend_tokenizer.to_str())
            state = [backend[part] for part in ("model", "normalizer", "added_tokens")]
        else:
            state = [self.raw.get_vocab()]
        return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()

    def settings(self) -> list[object]:
        """List every setting that affects the tokens, beyond what `fingerprint` covers."""
        raw = self.raw
        if raw.is_fast:
            backend = json.loads(raw.backend_tokenizer.to_str())
            own = {part: backend[part] for part in ("pre_tokenizer", "post_processor")}
        else:
            given = (item for item in raw.init_kwargs.items() if isinstance(item[1], bool | int))
            own = dict(given) | {"sample": raw.tokenize(_SAMPLE)}
        inputs = [raw.model_input_names, raw.special_tokens_map, raw.split_special_tokens]
        options = [str(self.truncation), self._options] if self._is_a_pipelines else []
        return [own, self.max_length, raw.truncation_side, *inputs, *options]


def word_token_ids(tokenizer: Any, words: Sequence[str]) -> list[list[int]]:
    """Return each word's token ids as inside a text: after a space, unless it is Chinese."""
    spaced = [word if is_chinese(word) else f" {word}" for word in words]
    return list(tokenizer(spaced, add_special_tokens=False)["input_ids"])


def batch_tokens(batch: Any) -> list[Tokens]:
    ids = batch["input_ids"]
    return list(zip(ids, batch.get("token_type_ids") or [[]] * len(ids), strict=True))


def batch_token_spans(batch: Any) -> list[list[Span | None]]:
    """Return the span of each token of each text. Special tokens get None, and padding nothing."""
    if not batch.is_fast:
        raise IncompatibleError(
            "This needs a tokenizer that reports offsets. Save the checkpoint with a "
            "tokenizer.json."
        )
    return [
        [
            None if field is None else (field, *offsets)
            for field, offsets, real in zip(
                encoding.sequence_ids, encoding.offsets, encoding.attention_mask, strict=True
            )
            if real
        ]
        for encoding in batch.encodings
    ]


def _positions(network: Any) -> int:
    """Count the usable position embeddings. RoBERTa's positions start after its padding index."""
    embeddings = getattr(network.base_model, "embeddings", None)
    reserved = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    size = getattr(network.config, "max_position_embeddings", None) or 0
    return size - (0 if reserved is None else reserved + 1) if size > 0 else _NO_LIMIT


def paddable(network: Any, tokenizer: Any) -> tuple[Any, Any]:
    """Return a network and a tokenizer that agree on a padding token.

    A decoder's head reads the last token that is not its config's padding token, so the two must
    agree. If they do not, they are copied and changed. The copy shares the original's weights.
    """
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


# None of these normalizers lets a word's form depend on what lies beyond the spaces around it.
_LOCAL = {"BertNormalizer", "Lowercase", "StripAccents", "Strip", "Nmt", "Precompiled"}
_LOCAL |= {"NFC", "NFD", "NFKC", "NFKD"}
_RUNS_OF_SPACE = (" {2,}", r"\s{2,}|[\n\r\t]")
_SPLITS_AT_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Metaspace"}


def find_word_reader(tokenizer: Tokenizer) -> WordReader | None:
    """Return None unless every step of the tokenizer is known to stay within a word."""
    raw = tokenizer.raw
    if not raw.is_fast or is_users_own(raw) or tokenizer.has_own_options:
        return None
    steps = json.loads(raw.backend_tokenizer.to_str())
    normalizers = list(_each(steps["normalizer"], "normalizers"))
    splitters = list(_each(steps["pre_tokenizer"], "pretokenizers"))
    added = "".join(token["content"] for token in steps["added_tokens"])
    if not (
        splitters and all(map(_splits_at_spaces, splitters)) and all(map(_is_local, normalizers))
    ):
        return None
    if steps["model"].get("dropout") or any(map(str.isspace, added)):
        return None

    def read(pieces: Sequence[str]) -> list[tuple[int, ...]]:
        found = raw(list(pieces), add_special_tokens=False, verbose=False)["input_ids"]
        return list(map(tuple, found))

    if {step["type"] for step in (*normalizers, *splitters)} <= {
        "BertNormalizer",
        "BertPreTokenizer",
    }:
        # An added token, such as [SEP], is matched across punctuation.
        return WordReader(read, frozenset(string.punctuation) - {*added})
    return WordReader(read)


def _each(step: dict[str, Any] | None, members: str) -> Iterator[dict[str, Any]]:
    if step and step["type"] == "Sequence":
        for member in step[members]:
            yield from _each(member, members)
    elif step:
        yield step


def _splits_at_spaces(step: dict[str, Any]) -> bool:
    return step["type"] in _SPLITS_AT_SPACES and bool(step.get("split", True))


def _is_local(step: dict[str, Any]) -> bool:
    if step["type"] == "Replace":
        return step["pattern"].get("Regex") in _RUNS_OF_SPACE and step["content"] == " "
    return step["type"] in _LOCAL
