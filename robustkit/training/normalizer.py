"""Unicode clean-up inside a checkpoint's own `tokenizer.json`.

A normalizer is a list of regular expressions, and has no dictionary. It does what those can decide,
and leaves the rest of the text as it is, for the repair.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

import regex
import tokenizers
import transformers

from robustkit.repair.bidi import BIDI_CONTROL
from robustkit.repair.unicode_tables import character_tables
from robustkit.text.words import Fields

_GENERIC = "PreTrainedTokenizerFast"
_KEPT = (
    *("model_max_length", "model_input_names", "padding_side", "truncation_side"),
    *("split_special_tokens", "clean_up_tokenization_spaces", "chat_template"),
)
_FOREIGN_TOKEN = regex.compile(r"[\p{Cyrillic}\p{Greek}]{3}")
_MANY_FOREIGN = 0.01  # English DeBERTa-v3 has 0.3% of such tokens, and multilingual BERT 12%
_COMPARED = 200  # texts

_GAP = "\u200b"  # stands for any run of invisible characters, until the last step
_LETTER = "[a-zA-Z\u00c0-\u052f]"
_SPACED = f"[!-~\u00c0-\u052f{_GAP}]"  # in a script that puts spaces between its words
_LONGEST_WORD = 14  # characters, with its gaps and its punctuation
_REORDERING = BIDI_CONTROL.pattern  # without these, reversed letters would look innocent
# It follows a match, and fails within 100 characters of a dot or an @ inside the same word.
_OUTSIDE_LINKS = r"(?<!\w[.@]\w\S{0,100})(?!(?:\S{0,100}\w)?[.@]\w)"


def with_clean_up(tokenizer: Any, texts: Sequence[Fields], is_latin: bool) -> Any | None:
    """Return a tokenizer that first mends invisible characters, fonts and homoglyphs.

    It is of the generic class, since transformers rebuilds the normalizer of BERT's or RoBERTa's
    own class on loading. Return None if that class would read the plain ones of `texts` otherwise.
    """
    if not tokenizer.is_fast:
        return None
    steps = json.loads(tokenizer.backend_tokenizer.to_str())
    added = _replacements(is_latin and not _is_multilingual(tokenizer))
    steps["normalizer"] = {"type": "Sequence", "normalizers": added + _own(steps["normalizer"])}
    generic = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(steps)),
        **{name: getattr(tokenizer, name) for name in _KEPT},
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


def _own(normalizer: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The steps of a normalizer, without those that an earlier hardening put in front."""

    def pattern(step: dict[str, Any]) -> str:
        return str(step.get("pattern", {}).get("Regex", ""))

    steps = normalizer.get("normalizers", [normalizer]) if normalizer else []
    if steps and r"[\x00-\x08" in pattern(steps[0]) and _GAP in pattern(steps[0]):
        return list(dropwhile(lambda step: not pattern(step).isascii(), steps))
    return list(steps)


def _replacements(homoglyphs: bool) -> list[dict[str, Any]]:
    table = character_tables()
    names = [("fonts", "plain")]
    if homoglyphs:
        names += [("cyrillic", "cyrillic_as"), ("greek", "greek_as")]
    forms: defaultdict[str, str] = defaultdict(str)
    for disguised, plain in names:
        for one, letter in zip(table[disguised], table[plain], strict=True):
            if letter.isascii():
                forms[letter] += one
    # A gap in a run of characters that is too long for one word stands between two words.
    sides = ((left, _LONGEST_WORD - left) for left in range(1, _LONGEST_WORD))
    in_long_run = "|".join(f"(?<={_SPACED}{{{a + 1}}})(?={_SPACED}{{{b}}})" for a, b in sides)
    patterns = {
        f"(?!{_REORDERING})[{table['invisible']}]": _GAP,
        f"(?<![^{table['never_joined']}{_GAP}])[{table['joiners']}]+(?!\u20e3)": _GAP,
        f"[{table['blank']}]": " ",
        **{f"[{each}]": letter for letter, each in sorted(forms.items())},
        f"{_GAP}{{2,}}": _GAP,
        f"(?<={_LETTER})(?<!{_LETTER}{{2}}){_GAP}(?={_LETTER}(?!{_LETTER}))": "",  # spelt out
        f"{_GAP}(?:{in_long_run})": " ",
        _GAP: "",
    }
    return [
        {"type": "Replace", "pattern": {"Regex": pattern + _OUTSIDE_LINKS}, "content": content}
        for pattern, content in patterns.items()
    ]


def _is_multilingual(tokenizer: Any) -> bool:
    """A normalizer cannot tell a homoglyph from a letter of a Russian or Greek word, so it leaves
    them to the repair if the model can read such words."""
    tokens = tokenizer.backend_tokenizer.decode_batch([[i] for i in range(len(tokenizer))])
    return sum(bool(_FOREIGN_TOKEN.search(token)) for token in tokens) > _MANY_FOREIGN * len(tokens)
