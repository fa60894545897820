"""Reading, checking and filling the template that `--prompt` gives."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import reading

TEXTS, LABEL = ("{text}", "{text_pair}"), "{label}"
PLACEHOLDERS = re.compile("|".join(map(re.escape, TEXTS)))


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
