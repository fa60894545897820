"""The wire formats that `--api` names."""

from pathlib import Path

from robustkit.core.errors import unknown
from robustkit.models.served.formats.base import ApiOptions, WireFormat
from robustkit.models.served.formats.chat import ChatClassifier
from robustkit.models.served.formats.classifiers import (
    InferenceEndpoint,
    Kserve,
    Mlflow,
    Moderation,
    Tei,
    Vllm,
)
from robustkit.models.served.formats.template import TemplateFormat

_KINDS = (Tei, InferenceEndpoint, Vllm, ChatClassifier, Moderation, Kserve, Mlflow)
FORMATS: dict[str, type[WireFormat]] = {kind.name: kind for kind in _KINDS}


def wire_format(api: str, options: ApiOptions) -> WireFormat:
    if api.lower().endswith(".toml"):
        return TemplateFormat(Path(api).expanduser(), options)
    if (kind := FORMATS.get(api.strip().lower())) is None:
        raise unknown("--api", api, [*FORMATS, TemplateFormat.name])
    return kind(options)
