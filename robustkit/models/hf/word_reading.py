"""Telling from a tokenizer's own description whether it reads each word apart from the others."""

import json
import string
from collections.abc import Iterator, Sequence
from typing import Any

from robustkit.core.hashing import is_users_own
from robustkit.models.hf.tokenizer import Tokenizer
from robustkit.models.outputs import WordReader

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
