"""Any other JSON API, as a TOML file describes it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import BaseModel, Field, JsonValue, ValidationError

from robustkit.core.errors import InputError
from robustkit.core.files import read_toml
from robustkit.core.redaction import names_a_secret, quoted
from robustkit.models.options import LoadOptions
from robustkit.models.served.connection import Connection
from robustkit.models.served.wire import Prediction, WireFormat, WrongShape, as_scores, one_each
from robustkit.text.words import Fields

_PLACEHOLDER = re.compile(r"\{(texts|text|text_pair|index|model)\}")
_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class _ReplyPaths(BaseModel, extra="forbid"):
    scores: Annotated[str, Field(min_length=1)] | None = None
    label: Annotated[str, Field(min_length=1)] | None = None


class _TemplateFile(BaseModel, extra="forbid"):
    path: Annotated[str, Field(pattern=r"^(/[^\s?#]*)?$")] = ""
    batch_size: Annotated[int, Field(ge=1)] = WireFormat.batch_size
    key_header: _HeaderName = "Authorization"
    headers: dict[_HeaderName, Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$")]] = {}
    body: JsonValue
    item: JsonValue = "{text}"
    reply: _ReplyPaths


class TemplateFormat(WireFormat):
    """Texts are put into the parsed body, and never into its JSON, so no text can change it."""

    name = "FILE.toml"

    def __init__(self, file: Path, options: LoadOptions) -> None:
        self._file, self._template = file, _read(file)
        template = self._template
        self._is_batched = "texts" in _placeholders(template.body)
        self._used = _placeholders([template.body, template.item if self._is_batched else ""])
        self.route, self.takes_model = template.path, "model" in self._used
        if self.takes_model != bool(options.api_model):
            raise InputError(f"Give --api-model if {file} has {{model}}, and only then.")
        super().__init__(options)
        self.batch_size = min(options.batch_size or template.batch_size, template.batch_size)
        self.batch_size = self.batch_size if self._is_batched else 1
        self.identity.append(template.model_dump(exclude={"batch_size"}))
        if "text" not in self._used or (
            self._is_batched and _placeholders(template.body) - {"texts", "model"}
        ):
            raise InputError(
                f'The body in {file} needs either "{{text}}" for one text, or "{{texts}}" for a '
                "list of them. Each element of that list is written as `item` says."
            )
        self._paths = {name: _compiled(file, path) for name, path in template.reply if path}
        if not self._paths:
            raise InputError(f"[reply] in {file} needs a JMESPath for `scores`, `label` or both.")

    def connect(self, connection: Connection, pairs: bool, labels: Sequence[str]) -> None:
        if pairs != ("text_pair" in self._used):
            raise InputError(
                f"{self._file} and the data do not match. Use {{text_pair}} in it if the data "
                "holds pairs, and only then."
            )
        connection.key_header = self._template.key_header
        connection.headers |= {k.title(): v for k, v in self._template.headers.items()}

    def body(self, texts: Sequence[Fields]) -> Any:
        model = {"model": self.options.api_model}
        each = [
            model | {"index": str(index)} | dict(zip(("text", "text_pair"), text, strict=False))
            for index, text in enumerate(texts)
        ]
        items = [_with_values(self._template.item, values) for values in each]
        return _with_values(self._template.body, each[0] | {"texts": items})

    def read(self, reply: Any, texts: int) -> list[Prediction]:
        found: dict[str, list[Any]] = {}
        for name, path in self._paths.items():
            try:
                value = path.search(reply)
            except JMESPathError:
                value = None
            if value is None:
                raise WrongShape(f"it has nothing at {path.expression}, the path of its {name}")
            found[name] = one_each(value, texts) if self._is_batched else [value]
        scores = list(map(as_scores, found["scores"])) if "scores" in found else [None] * texts
        labels = list(map(_as_label, found["label"])) if "label" in found else [None] * texts
        return list(map(Prediction, scores, labels))


def _read(file: Path) -> _TemplateFile:
    try:
        template = _TemplateFile.model_validate(read_toml(file, "the template"))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(
            map(str, problem["loc"][: 1 + (problem["loc"][0] in ("reply", "headers"))])
        )
        raise InputError(f"The template {file} is wrong at `{place}`. {problem['msg']}.") from None
    if secret := next(filter(names_a_secret, template.headers), None):
        raise InputError(
            f"The template {file} sets the header {secret}, which holds a secret. Write "
            f'key_header = "{secret}" at its top, and give the key by --api-key-env.'
        )
    return template


def _compiled(file: Path, path: str) -> Any:
    try:
        return jmespath.compile(path)
    except JMESPathError as error:
        raise InputError(f"{path!r} in {file} is not a JMESPath. {error}") from None


def _placeholders(value: Any) -> set[str]:
    if isinstance(value, str):  # a list cannot stand inside a longer string
        return set(_PLACEHOLDER.findall(value)) - ({"texts"} if value != "{texts}" else set())
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {name for part in parts for name in _placeholders(part)}


def _with_values(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_values(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_values(each, values) for each in value]
    if value == "{texts}":
        return values.get("texts", value)
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda at: at[0] if at[1] == "texts" else values[at[1]], value)
    return value


def _as_label(value: Any) -> Any:
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    if not (is_list or isinstance(value, str | int)):
        raise WrongShape(f"it has {quoted(value, 40)} in place of a label")
    return value
