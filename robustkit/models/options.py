"""The options that a model is loaded with, and the template that `--prompt` gives."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import reading

TEXTS, LABEL = ("{text}", "{text_pair}"), "{label}"
PLACEHOLDERS = re.compile("|".join(map(re.escape, TEXTS)))


@dataclass(frozen=True)
class LoadOptions:
    """Those arguments of `load_model` that adapters read. `prompt` is the template itself."""

    labels: Sequence[str] = ()
    max_length: int | None = None
    device: str | None = None
    trust_remote_code: bool = False
    prompt: str | None = None
    positive: Sequence[str] = ()
    single_texts: bool = False
    outputs: str | None = None
    chat_template: bool = False
    windows: bool = False
    api: str | None = None
    api_model: str | None = None
    api_key_env: str | None = None
    api_timeout: float | None = None
    concurrency: int | None = None
    batch_size: int | None = None

    @property
    def hypothesis(self) -> str | None:
        """The prompt, if it is one for an NLI model."""
        return self.prompt if self.prompt and LABEL in self.prompt else None


def read_prompt(given: str) -> str:
    """Return the template: `given` itself, or that file's text without its last line break."""
    template = given
    if TEXTS[0] not in given and LABEL not in given:
        with reading(Path(given).expanduser()) as file:
            template = io.StringIO(file.read(), newline=None).read().removesuffix("\n")
    if template.count(TEXTS[0]) + template.count(LABEL) != 1 or template.count(TEXTS[1]) > 1:
        raise InputError(
            f"--prompt {given:.80} must hold {TEXTS[0]} once, where the text goes; or for an NLI "
            f"model, {LABEL} once."
        )
    return template


def check_fields(template: str, fields: int) -> None:
    if len(PLACEHOLDERS.findall(template)) != fields:
        raise InputError(
            f"The prompt and the data do not match. Put {TEXTS[1]} in the prompt if the data "
            "holds pairs, and leave it out otherwise."
        )


def filled(template: str, text: Sequence[str]) -> str:
    """Fill all placeholders at once, so that a placeholder inside a text is left as it is."""
    return PLACEHOLDERS.sub(lambda place: text[TEXTS.index(place[0])], template)
