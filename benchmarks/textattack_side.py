"""TextAttack's PWWS on given rows. Runs in TextAttack's own environment and prints JSON."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import nltk
import torch
import transformers

# TextAttack downloads corpora when it is imported; NLTK_DATA already holds them.
nltk.download = lambda *args, **kwargs: True

import textattack  # noqa: E402
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult  # noqa: E402
from textattack.models.wrappers import HuggingFaceModelWrapper  # noqa: E402


class Patched(HuggingFaceModelWrapper):  # type: ignore[misc]
    """Pads to the batch's longest text, where the stock wrapper pads to 512 tokens."""

    def __call__(self, texts: list[str]) -> Any:
        batch = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            return self.model(**batch).logits


def synonyms(attack: Any, texts: list[Any]) -> dict[str, list[str]]:
    """The candidates that it had. Those of capitalised stop words, which it edits, are left out."""
    _, stop_words = attack.pre_transformation_constraints
    words = {word.lower() for text in texts for word in text.words} - set(stop_words.stopwords)
    return {word: attack.transformation._get_replacement_words(word) for word in words}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows", type=Path, help="JSON: a list of [text, class index]")
    parser.add_argument("--stock", action="store_true", help="use the wrapper as it ships")
    options = parser.parse_args()

    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    scored: list[int] = []
    model.register_forward_hook(lambda module, args, output: scored.append(len(output.logits)))
    wrapper = (HuggingFaceModelWrapper if options.stock else Patched)(model, tokenizer)
    attack = textattack.attack_recipes.PWWSRen2019.build(wrapper)
    nltk.corpus.wordnet.synsets("load")  # WordNet loads on first use, which is not attack time
    rows = json.loads(options.rows.read_text(encoding="utf-8"))

    started = time.perf_counter()
    results = [attack.attack(text, label) for text, label in rows]
    seconds = time.perf_counter() - started

    attacked = [result for result in results if not isinstance(result, SkippedAttackResult)]
    figures = {
        "attacked": len(attacked),
        "fooled": sum(isinstance(result, SuccessfulAttackResult) for result in attacked),
        "queries": sum(result.num_queries for result in results),
        "scored": sum(scored),
        "seconds": seconds,
        "synonyms": synonyms(attack, [result.original_result.attacked_text for result in results]),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
