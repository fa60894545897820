"""The formats of classifiers: TEI, Inference Endpoints, vLLM, MLflow, KServe and moderation."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy.special import expit

from robustkit.core.errors import InputError, count, listing
from robustkit.models.served.connection import Connection
from robustkit.models.served.wire import (
    Prediction,
    WireFormat,
    WrongShape,
    as_number,
    as_prediction,
    as_scores,
    at,
    one_each,
)
from robustkit.text.names import fold, match_label
from robustkit.text.words import Fields

_ALL_LABELS = 10_000


class Tei(WireFormat):
    """text-embeddings-inference. It sorts each text's scores, so they are read by name."""

    name, route, takes_pairs, outputs = "tei", "/predict", True, "logits"

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        if self.options.outputs not in (None, "logits", "multilabel"):
            raise InputError("--api tei gives logits. --outputs may only say multilabel.")
        info = connection.get(self.path(connection.url.path).removesuffix(self.route) + "/info")
        with suppress(WrongShape, TypeError, ValueError):
            most = max(int(at(info, "max_client_batch_size")), 1)
            self.batch_size = min(self.options.batch_size or most, most)
            self.identity += [info.get("model_id"), info.get("model_sha")]
        with suppress(WrongShape):
            names = at(info, "model_type", "classifier", "id2label")
            self.classes = [str(at(names, str(index))) for index in range(len(names))]

    def body(self, texts: Sequence[Fields]) -> Any:
        # Each text is a list of its own, since the server reads two bare strings as one pair.
        # It refuses an empty string, which is what deleting every word may leave.
        return {"inputs": [[field or " " for field in text] for text in texts], "raw_scores": True}

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        found = [as_scores(each) for each in one_each(reply, texts)]
        named = [scores for scores in found if isinstance(scores, dict)]
        if len(named) < texts:
            raise WrongShape("its scores have no labels")
        if self.options.outputs == "multilabel":
            named = [{name: float(expit(x)) for name, x in each.items()} for each in named]
        return [Prediction(each if len(each) > 1 else [*each.values()]) for each in named]


class InferenceEndpoint(WireFormat):
    """Hugging Face's text-classification task, whose schema has one text in a request.

    The server applies the model's own softmax or sigmoid, which shows if the head is multi-label.
    """

    name, batch_size, takes_pairs = "huggingface", 1, True

    def body(self, texts: Sequence[Fields]) -> Any:
        inputs = list(map(_string_or_pair, texts))
        return {"inputs": inputs if texts[1:] else inputs[0], "parameters": {"top_k": _ALL_LABELS}}

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        if texts == 1 and isinstance(at(reply, 0), dict):
            reply = [reply]
        return list(map(self._prediction, one_each(reply, texts)))

    def _prediction(self, items: Any) -> Prediction:
        """A lone item is the top label, unless `--outputs` says that the head has one output."""
        is_lone = isinstance(items, list) and len(items) == 1
        if is_lone and self.options.outputs not in (None, "labels"):
            return Prediction(as_scores(at(items, 0, "score")))
        at(items[0] if isinstance(items, list) and items else items, "label")
        return as_prediction(items)


class Vllm(WireFormat):
    """vLLM's classification route, which names only the largest of each text's probabilities."""

    name, route, takes_model, label_decides = "vllm", "/classify", True, False

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        items = {str(at(item, "index")): item for item in one_each(at(reply, "data"), texts)}
        if items.keys() != set(map(str, range(texts))):
            raise WrongShape("its indices are not those of the texts")
        ordered = (items[str(index)] for index in range(texts))
        return [Prediction(as_scores(at(item, "probs")), item.get("label")) for item in ordered]


class Mlflow(WireFormat):
    """MLflow's scoring server, which passes on whatever the model's `predict` returns."""

    name, route, takes_pairs = "mlflow", "/invocations", True

    def body(self, texts: Sequence[Fields]) -> Any:
        return {"inputs": list(map(_string_or_pair, texts))}

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        return list(map(as_prediction, one_each(at(reply, "predictions"), texts)))


def _string_or_pair(text: Fields) -> str | dict[str, str]:
    return text[0] if len(text) == 1 else {"text": text[0], "text_pair": text[1]}


_NAMES_A_MODEL = re.compile(r"/v2/models/[^/]+(/versions/[^/]+)?(/infer)?/?$")


class Kserve(WireFormat):
    """The Open Inference Protocol (v2), which KServe, Triton and MLServer speak.

    The model's metadata gives its inputs. Of its outputs, the one of floating-point numbers has
    the scores, and the one of strings or whole numbers has the label.
    """

    name, takes_model, takes_pairs = "kserve", True, True

    def path(self, given: str) -> str:
        if not _NAMES_A_MODEL.search(given):
            if not self.options.api_model:
                raise InputError("--api kserve needs the server's name for the model: --api-model.")
            given = given.rstrip("/").removesuffix("/v2")
            given += f"/v2/models/{quote(self.options.api_model, safe='')}"
        return given.rstrip("/").removesuffix("/infer") + "/infer"

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        self._inputs = [(name, 1) for name in ("text", "text_pair")[: 1 + pairs]]
        metadata, listed = connection.get(self.path(connection.url.path).removesuffix("/infer")), []
        with suppress(WrongShape, TypeError):
            inputs = at(metadata, "inputs")
            listed = [(at(x, "name"), len(at(x, "shape")), at(x, "datatype")) for x in inputs]
        strings = [(name, max(axes, 1)) for name, axes, kind in listed if kind == "BYTES"]
        if listed and len(strings) != len(self._inputs):
            takes = listing(f"{name} ({kind})" for name, _, kind in listed)
            raise InputError(
                f"The data needs {count(len(self._inputs), 'input')} of type BYTES, and the served "
                f"model takes {takes}. Serve it with its tokenizer, or describe it in a template."
            )
        self._inputs = strings or self._inputs

    def body(self, texts: Sequence[Fields]) -> Any:
        return {
            "inputs": [
                {
                    "name": name,
                    "shape": [len(texts), *[1] * (axes - 1)],
                    "datatype": "BYTES",
                    "parameters": {"content_type": "str"},  # or MLServer gives the model bytes
                    "data": [text[field] for text in texts],
                }
                for field, (name, axes) in enumerate(self._inputs)
            ]
        }

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        scores: list[list[Any]] = []
        labels: list[list[Any]] = []
        for output in at(reply, "outputs"):
            is_float = str(at(output, "datatype")).startswith(("FP", "BF"))
            (scores if is_float else labels).append(_rows(output, texts))
        if len(scores) > 1 or len(labels) > 1 or not (scores or labels):
            raise WrongShape("its outputs are not one of scores, one of labels, or one of each")
        if not labels:
            return [Prediction(as_scores(row)) for row in scores[0]]
        found = [as_prediction([_unpacked(value) for value in row]) for row in labels[0]]
        if scores:
            pairs = zip(scores[0], found, strict=True)
            return [Prediction(as_scores(row), each.label) for row, each in pairs]
        return found


def _rows(output: Any, texts: int) -> list[Any]:
    """A tensor's values for each text. They may be flat, in row-major order, or nested."""
    values = np.array(at(output, "data"), dtype=object)
    if not values.size or values.size % texts or (texts > 1 and at(output, "shape", 0) != texts):
        raise WrongShape(f"its output {at(output, 'name')} does not have a row for each text")
    return list(values.reshape(texts, -1).tolist())


def _unpacked(value: Any) -> Any:
    """MLServer's runtime for transformers writes a pipeline's answer as JSON in a string."""
    return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value


_SIDES = ("unflagged", "flagged")


class Moderation(WireFormat):
    """OpenAI-style moderation, whose server applies thresholds of its own.

    If `--positive` names categories, each is a label that fires when the server says so.
    Otherwise there are two classes. `flagged` decides between them, and the largest category's
    score guides the search.
    """

    name, route, takes_model = "openai-moderation", "/v1/moderations", True

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        super().connect(connection, pairs, labels)
        self._sides: Sequence[str] = self.options.labels or _SIDES
        if len(self.options.positive) == 1 and not self.options.labels:
            # Data that calls its rows ham and spam needs no --labels beside --positive spam.
            (positive,) = self.options.positive
            others = {fold(each): each for each in labels if fold(each) != fold(positive)}
            if len(others) <= 1 and match_label(positive, _SIDES) is None:
                self._sides = (*(others.values() or _SIDES[:1]), positive)
        if len(self._sides) != len(_SIDES):
            self._sides = _SIDES

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        return list(map(self._prediction, one_each(at(reply, "results"), texts)))

    def _prediction(self, result: Any) -> Prediction:
        given = at(result, "category_scores")
        if not isinstance(given, dict):
            raise WrongShape("its category_scores have no names")
        scores = {name: as_number(score) for name, score in given.items() if score is not None}
        positive = set(map(fold, self.options.positive))
        if positive & set(map(fold, scores)):
            self.outputs = "multilabel"
            return Prediction(
                scores, [name for name in scores if _truth(result, "categories", name)]
            )
        self.outputs, self.classes = "probabilities", self._sides
        top = max(scores.values(), default=0)
        sides = dict(zip(self._sides, (1 - top, top), strict=True))
        return Prediction(sides, self._sides[_truth(result, "flagged")])


def _truth(result: Any, *keys: str) -> bool:
    if not isinstance(value := at(result, *keys), bool):
        raise WrongShape(f"its {'.'.join(keys)} is not true or false")
    return value
