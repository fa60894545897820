"""TextAttack's PWWS on given rows. Runs in TextAttack's own environment and prints JSON."""

import argparse
import json
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any

import nltk

from benchmarks.plain_model import PlainModel

# TextAttack downloads corpora when it is imported; NLTK_DATA already holds them.
nltk.download = lambda *args, **kwargs: True

import textattack  # noqa: E402
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult  # noqa: E402
from textattack.models.wrappers import ModelWrapper  # noqa: E402


class Patched(ModelWrapper):  # type: ignore[misc]
    """Pads to the batch's longest text, where the stock wrapper pads to 512 tokens."""

    def __init__(self, plain: PlainModel) -> None:
        self._plain, self.model = plain, plain.network

    def __call__(self, texts: list[Any]) -> Any:
        return self._plain.logits([(text,) if isinstance(text, str) else text for text in texts])


def synonyms(attack: Any, texts: list[Any]) -> dict[str, list[str]]:
    """The candidates that it had. It spares a stop word in lower case only."""
    _, stop_words = attack.pre_transformation_constraints
    words = {word for text in texts for word in text.words} - set(stop_words.stopwords)
    return {word: attack.transformation._get_replacement_words(word) for word in words}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="JSON, from `Workload.job`")
    job = json.loads(parser.parse_args().job.read_text(encoding="utf-8"))
    wrapper = Patched(PlainModel(job["model"], **job["loading"]))
    attack = textattack.attack_recipes.PWWSRen2019.build(wrapper)
    nltk.corpus.wordnet.synsets("load")  # WordNet loads on first use, which is not attack time

    started = time.perf_counter()
    results = [
        attack.attack(OrderedDict(zip(("text", "pair"), texts, strict=False)), label)
        for *texts, label in job["rows"]
    ]
    seconds = time.perf_counter() - started

    figures = {
        "attacked": sum(not isinstance(result, SkippedAttackResult) for result in results),
        "fooled": sum(isinstance(result, SuccessfulAttackResult) for result in results),
        "queries": sum(result.num_queries for result in results),
        "seconds": seconds,
        "synonyms": synonyms(attack, [result.original_result.attacked_text for result in results]),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
