"""Reading and checking the template that `--prompt` gives."""

import io
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import reading

TEXTS, LABEL = ("{text}", "{text_pair}"), "{label}"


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
