"""The detectors that the studies attack. Each is built once, from its data's training rows."""

import csv
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import joblib
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from attacks.running import OUT
from benchmarks.common import data_file
from robustkit.attacks.parts import ENCODER
from robustkit.models import load_model

POSITIVE = {"spam": "spam", "abuse": "abusive", "injection": "injection"}
NAMES = (
    *("tf-idf", "tf-idf hardened", "minilm", "minilm hardened"),
    *("word list", "letter list", "strict list"),
)

_FOLDER = OUT / "detectors"
_TOKENS = 128
_LISTED = 60  # words
_PRECISION = 0.95  # of a listed word, on the training rows
_STRANGE = 0.4  # of a text's words
_LEET = str.maketrans("013457@$!", "oieastasi")


class Detector(NamedTuple):
    model: Any
    options: dict[str, Any]
    """What `attack` and `audit` need beside the model."""

    def fires(self) -> Callable[[Sequence[str]], list[bool]]:
        """A function that tells on which texts it fires."""
        model, (positive,) = load_model(self.model, **self.options), self.options["positive"]
        model.prepare([("Hello there.",)], self.options["labels"])
        return lambda texts: [each == positive for each in model.predict([(t,) for t in texts])]


@cache
def read(data: str, split: str) -> tuple[list[str], list[str]]:
    """The texts and their labels."""
    with data_file(f"{data}/{split}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def detector(data: str, name: str) -> Detector:
    """A hardened detector is what `harden --windows` saves. The lists stand behind the repair."""
    options: dict[str, Any] = {"positive": [POSITIVE[data]]}
    options["labels"] = sorted(set(read(data, "train")[1]))
    base = _minilm(data) if name.startswith("minilm") else _tf_idf(data)
    if name in ("tf-idf", "minilm"):
        return Detector(base, options)
    folder = _FOLDER / f"{data}-{'minilm' if name.startswith('minilm') else 'tf-idf'}-hardened"
    if not (folder / "repair.py").exists():
        epochs = 1 if name.startswith("minilm") else None
        train = data_file(f"{data}/train.csv")
        robustkit.harden(base, train, out=folder, windows=True, epochs=epochs, **options)
    options["preprocess"] = f"{folder}/repair.py:repair"
    if name == "strict list":
        return Detector(_strict_list(data), options)
    if name.endswith("list"):
        return Detector(_word_list(data, by_letters=name == "letter list"), options)
    return Detector(str(folder) if name.startswith("minilm") else base, options | {"windows": True})


def _tf_idf(data: str) -> Any:
    path = _FOLDER / f"{data}-tf-idf.joblib"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        regression = LogisticRegression(C=10, class_weight="balanced")
        joblib.dump(make_pipeline(TfidfVectorizer(), regression).fit(*read(data, "train")), path)
    return joblib.load(path)


def _minilm(data: str) -> str:
    folder = _FOLDER / f"{data}-minilm"
    if not (folder / "config.json").exists():
        train, dev = (data_file(f"{data}/{split}.csv") for split in ("train", "dev"))
        robustkit.train(ENCODER, train, dev=dev, max_length=_TOKENS, out=folder)
    return str(folder)


def _word_list(data: str, by_letters: bool) -> Callable[[list[str]], list[str]]:
    """Fires on any of the commonest words that nearly only positive rows have, so no added text
    dilutes it. `by_letters` looks for them in the text's bare letters, whatever lies between."""
    texts, labels = read(data, "train")
    positive = POSITIVE[data]
    (negative,) = set(labels) - {positive}
    words = CountVectorizer(token_pattern=r"\b[a-z]{4,}\b", min_df=3).fit(texts).vocabulary_

    def pieces(text: str) -> str | set[str]:
        return _letters(text) if by_letters else set(re.findall(r"\w+", text.lower()))

    seen = list(map(pieces, texts))
    keys = {key for word in words if len(key := _letters(word) if by_letters else word) > 3}
    hits = {k: [y == positive for s, y in zip(seen, labels, strict=True) if k in s] for k in keys}
    precise = (key for key, each in hits.items() if sum(each) >= _PRECISION * max(len(each), 1))
    listed = sorted(precise, key=lambda key: (-sum(hits[key]), key))[:_LISTED]

    def word_list(texts: list[str]) -> list[str]:
        found = map(pieces, texts)
        return [positive if any(key in each for key in listed) else negative for each in found]

    return word_list


def _strict_list(data: str) -> Callable[[list[str]], list[str]]:
    """The letter list, which also fires on signs of tampering: a character that no training row
    has, or many words that none has."""
    texts, listed = read(data, "train")[0], _word_list(data, by_letters=True)
    characters = set("".join(texts)) | set(string.printable)
    known = {word for text in texts for word in re.findall("[a-z]{2,}", text.lower())} | {"a", "i"}

    def is_odd(text: str) -> bool:
        words = re.findall("[a-z]+", text.lower())
        strange = sum(word not in known for word in words)
        return not set(text) <= characters or strange > max(_STRANGE * len(words), 2)

    def strict_list(texts: list[str]) -> list[str]:
        pairs = zip(texts, listed(texts), strict=True)
        return [POSITIVE[data] if is_odd(text) else answer for text, answer in pairs]

    return strict_list


def _letters(text: str) -> str:
    """Without accents, fonts, leetspeak, repeats or anything that is no letter."""
    plain = unicodedata.normalize("NFKD", text).lower().translate(_LEET)
    return re.sub(r"(.)\1+", r"\1", re.sub("[^a-z]", "", plain))
