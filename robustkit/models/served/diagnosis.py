"""The format that `--api` names, and what to tell a user whose server does not answer in it."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, listing, unknown
from robustkit.core.redaction import shown
from robustkit.models.options import LoadOptions
from robustkit.models.served.chat import ChatClassifier
from robustkit.models.served.classifiers import (
    InferenceEndpoint,
    Kserve,
    Mlflow,
    Moderation,
    Tei,
    Vllm,
)
from robustkit.models.served.connection import Connection, Refused
from robustkit.models.served.template import TemplateFormat
from robustkit.models.served.wire import WireFormat

_KINDS = (Tei, InferenceEndpoint, Vllm, ChatClassifier, Moderation, Kserve, Mlflow)
FORMATS: dict[str, type[WireFormat]] = {kind.name: kind for kind in _KINDS}

_BY_PATH = {
    "/chat/completions": "openai-chat",
    "/moderations": "openai-moderation",
    "/invocations": "mlflow",
    "/v2/models/": "kserve",
    "/classify": "vllm",
    "/predict": "tei",
}
_BY_FIELD = {
    "choices": "openai-chat",
    "category_scores": "openai-moderation",
    "predictions": "mlflow",
    "datatype": "kserve",
    "probs": "vllm",
    "error_type": "tei",
    "error_code": "mlflow",
    "score": "huggingface",
}
_CHOICES = f"one of {listing(FORMATS)}, or a template of your own as --api FILE.toml"


def wire_format(api: str, options: LoadOptions) -> WireFormat:
    if api.lower().endswith(".toml"):
        return TemplateFormat(Path(api).expanduser(), options)
    if (kind := FORMATS.get(api.strip().lower())) is None:
        raise unknown("--api", api, [*FORMATS, TemplateFormat.name])
    return kind(options)


def without_api(name: str, connection: Connection) -> InputError:
    likely = likely_api(connection)
    guess = f" It is likely --api {likely}." if likely else ""
    return InputError(f"Say which format {name} speaks with --api: {_CHOICES}.{guess}")


def failed_trial(name: str, api: str, connection: Connection, refusal: Refused) -> InputError:
    reply = refusal.reply
    likely = likely_api(connection, reply.body) if reply.status else _by_path(connection)
    if likely is None:
        about_api = f"If --api {api} is not its format, give {_CHOICES}."
    else:
        about_api = f"It is likely --api {likely}" + (", as given." if likely == api else ".")
    found = f"{str(refusal).rstrip('.')}."
    return InputError(
        " ".join([f"A trial call of {name} failed.", found, advice(connection, refusal), about_api])
    )


def advice(connection: Connection, refusal: Refused) -> str:
    reply, option = refusal.reply, connection.key_option
    if reply.is_timeout:
        return "If it is only slow, raise --api-timeout."
    if not reply.status:
        return "Check that it is running, and the URL's scheme and port."
    if reply.status in (401, 403):
        given = f"Check the key in the variable that {option} names."
        return given if connection.has_key else f"If it needs a key, give {option} VARIABLE."
    if 300 <= reply.status < 400 and (place := reply.headers.get("location")):
        return (
            f"It redirects to {shown(place):.200} and no redirect is followed. Give the final URL."
        )
    if re.match(r"\s*<(!doctype|html|head|body)", reply.body, re.IGNORECASE):
        return "That is a web page, so check the URL's port and path."
    if reply.status in (400, 404, 422) and re.search(r"\bmodel\b", reply.body, re.IGNORECASE):
        return "Check the server's name for the model, --api-model."
    return ""


def likely_api(connection: Connection, body: str = "") -> str | None:
    """Guess from a reply, from the URL, and from the routes at which servers describe themselves.

    Those requests go to the same server, and carry no text.
    """
    if by_field := next((api for field, api in _BY_FIELD.items() if f'"{field}"' in body), None):
        with suppress(ValueError, RecursionError):
            json.loads(body)
            return by_field
    return _by_routes(connection) or _by_path(connection)


def _by_path(connection: Connection) -> str | None:
    if (connection.url.hostname or "").endswith((".huggingface.cloud", ".huggingface.co")):
        return "huggingface"
    return next((api for part, api in _BY_PATH.items() if part in connection.url.path), None)


def _by_routes(connection: Connection) -> str | None:
    def has(path: str, field: str) -> Any:
        found = connection.get(path, patiently=False)
        return found.get(field) if isinstance(found, dict) else None

    if has("/info", "max_client_batch_size"):
        return "tei"
    if has("/v2", "extensions") is not None:
        return "kserve"
    routes = has("/openapi.json", "paths") or ()
    if len(listed := [api for part, api in _BY_PATH.items() if part in str(list(routes))]) == 1:
        return listed[0]
    if (models := has("/v1/models", "data")) is not None:
        if by_path := _by_path(connection):
            return by_path
        return "vllm or openai-chat" if "vllm" in str(models) else "openai-chat"
    return listed[0] if listed else None
