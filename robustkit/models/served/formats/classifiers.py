"""The formats of servers for sequence classifiers: TEI, Inference Endpoints, vLLM and MLflow."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scipy.special import expit

from robustkit.core.errors import InputError
from robustkit.models.served.connection import Connection
from robustkit.models.served.formats.base import (
    Prediction,
    WireFormat,
    WrongShape,
    as_prediction,
    as_scores,
    at,
    one_each,
)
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
        if (
            isinstance(items, list)
            and len(items) == 1
            and self.options.outputs not in (None, "labels")
        ):
            return Prediction(as_scores(at(items, 0, "score")))
        at(items[0] if isinstance(items, list) and items else items, "label")
        return as_prediction(items)


class Vllm(WireFormat):
    """vLLM's classification route, which names only the largest of each text's probabilities."""

    name, route, takes_model, label_decides = "vllm", "/classify", True, False

    def body(self, texts: Sequence[Fields]) -> Any:
        model = {"model": self.options.model} if self.options.model else {}
        return model | {"input": [text for (text,) in texts]}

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
