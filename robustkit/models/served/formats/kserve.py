"""The Open Inference Protocol (v2), which KServe, Triton and MLServer speak."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import numpy as np

from robustkit.core.errors import InputError, count, listing
from robustkit.models.served.connection import Connection
from robustkit.models.served.formats.base import (
    Prediction,
    WireFormat,
    WrongShape,
    as_prediction,
    as_scores,
    at,
)
from robustkit.text.words import Fields

_NAMES_A_MODEL = re.compile(r"/v2/models/[^/]+(/versions/[^/]+)?(/infer)?/?$")


class Kserve(WireFormat):
    """The model's metadata gives its inputs. Of its outputs, the one of floating-point numbers has
    the scores, and the one of strings or whole numbers has the label."""

    name, takes_model, takes_pairs = "kserve", True, True

    def path(self, given: str) -> str:
        if not _NAMES_A_MODEL.search(given):
            if not self.options.model:
                raise InputError("--api kserve needs the server's name for the model: --api-model.")
            given = given.rstrip("/").removesuffix("/v2")
            given += f"/v2/models/{quote(self.options.model, safe='')}"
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
