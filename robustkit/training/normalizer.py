"""Unicode clean-up inside a checkpoint's own `tokenizer.json`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import regex
import tokenizers
import transformers

from robustkit.repair.unicode_tables import character_tables
from robustkit.text.words import Fields

_GENERIC = "PreTrainedTokenizerFast"
_FOREIGN_TOKEN = regex.compile(r"[\p{Cyrillic}\p{Greek}]{3}")
_MANY_FOREIGN = 200  # tokens
_COMPARED = 200  # texts


def with_clean_up(tokenizer: Any, texts: Sequence[Fields], is_latin: bool) -> Any | None:
    """Return a tokenizer that first drops invisible characters and undoes fonts and homoglyphs.

    It is of the generic class, since transformers rebuilds the normalizer of BERT's or RoBERTa's
    own class on loading. Return None if that class would read the plain ones of `texts` otherwise.
    """
    if not tokenizer.is_fast:
        return None
    steps = json.loads(tokenizer.backend_tokenizer.to_str())
    added = _replacements(is_latin and not _is_multilingual(tokenizer))
    own = steps["normalizer"]
    members = own["normalizers"] if own and own["type"] == "Sequence" else [own] * bool(own)
    if added[0] in members:
        return tokenizer
    steps["normalizer"] = {"type": "Sequence", "normalizers": [*added, *members]}
    kept = ("model_max_length", "model_input_names", "padding_side", "truncation_side")
    generic = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(steps)),
        **{name: getattr(tokenizer, name) for name in (*kept, "split_special_tokens")},
        **{role: t for role, t in tokenizer.special_tokens_map.items() if isinstance(t, str)},
    )
    plain = [text for text in texts if all(f.isascii() and f.isprintable() for f in text)]
    columns = [list(each) for each in zip(*plain[:_COMPARED] or [("a b",)], strict=True)]
    old, new = (dict(each(*columns, verbose=False)) for each in (tokenizer, generic))
    return generic if old == new else None


def name_generic_class(folder: Path) -> None:
    """transformers 5 saves the generic class under a name that transformers 4 does not know."""
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_bytes())
    if config.get("tokenizer_class") == "TokenizersBackend":
        path.write_text(json.dumps(config | {"tokenizer_class": _GENERIC}, indent=2) + "\n")


def _replacements(homoglyphs: bool) -> list[dict[str, Any]]:
    table = character_tables()
    names = [("fonts", "plain"), *[("cyrillic", "cyrillic_as"), ("greek", "greek_as")] * homoglyphs]
    forms: defaultdict[str, str] = defaultdict(str)
    for disguised, plain in names:
        for one, letter in zip(table[disguised], table[plain], strict=True):
            if letter.isascii():
                forms[letter] += one
    patterns = {
        f"[{table['invisible']}]": "",
        f"(?<![^{table['never_joined']}])[{table['joiners']}]+(?!\u20e3)": "",
        **{f"[{each}]": letter for letter, each in sorted(forms.items())},
    }
    return [{"type": "Replace", "pattern": {"Regex": p}, "content": c} for p, c in patterns.items()]


def _is_multilingual(tokenizer: Any) -> bool:
    """A normalizer cannot tell a homoglyph from a letter of a Russian or Greek word, so it leaves
    them to the repair if the model can read such words."""
    tokens = tokenizer.backend_tokenizer.decode_batch([[i] for i in range(len(tokenizer))])
    return sum(bool(_FOREIGN_TOKEN.search(token)) for token in tokens) > _MANY_FOREIGN
