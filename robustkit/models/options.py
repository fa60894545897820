"""What the user gives for a model: its options, its prompt, and a name that may stand for a URL, a
plugin's `name:location`, or `file.py:name`."""

import importlib.util
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, blaming_input, describe, listing, unknown
from robustkit.core.files import reading
from robustkit.core.hashing import file_fingerprint, fingerprint
from robustkit.core.registry import NAME, Registry

ADAPTERS: Registry[Callable[..., Any]] = Registry("model adapter", "robustkit.models", {})

REFITTED_FILE = "model.joblib"
"""In a folder of `harden`, the scikit-learn pipeline that it has fitted again."""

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


def split_adapter(model: object) -> tuple[str, str] | None:
    """The adapter and the location of `name:location`, or None if no plugin has that name."""
    name, colon, location = model.partition(":") if isinstance(model, str) else ("", "", "")
    is_adapter = colon and NAME.fullmatch(name.lower()) and name.lower() in ADAPTERS
    return (name.lower(), location) if is_adapter else None


def refuse_unknown_adapter(model: str) -> None:
    """Refuse `name:location` where it is no path and no plugin has that name."""
    name, colon, _ = model.partition(":")
    is_drive = len(name) == 1
    if colon and NAME.fullmatch(name.lower()) and not is_drive and not Path(model).exists():
        installed = (
            f"Installed: {listing(ADAPTERS)}." if ADAPTERS.plugins() else "None is installed."
        )
        raise InputError(
            f"There is no folder {model}, and no plugin has a model adapter {name!r}. {installed}"
        )


def adapter_versions(model: object) -> dict[str, str]:
    """The version of the package whose adapter loads this MODEL, if one does."""
    return ADAPTERS.versions(parts[:1]) if (parts := split_adapter(model)) else {}


def load_with_adapter(name: str, location: str, **options: Any) -> Any:
    """What the adapter makes of the location. It gets those of the options that it declares."""
    load = ADAPTERS[name]
    declared = inspect.signature(load).parameters
    with blaming_input(f"The model adapter {name!r} cannot load {location!r}."):
        return load(location, **{key: value for key, value in options.items() if key in declared})


def split_reference(name: str) -> tuple[Path, str] | None:
    """The file and the attribute of `file.py:name`, or None for another kind of name."""
    if split_adapter(name) or is_url(name):
        return None
    if name.endswith(".py"):
        raise InputError(f"Name the function in {name}, as in {name}:predict.")
    file, _, attribute = name.rpartition(":")
    return (Path(file).expanduser(), attribute) if file.endswith(".py") else None


def absolute_name(name: str) -> str:
    """A model's name in a form that works from any directory."""
    if is_url(name):
        return name.strip()
    if reference := split_reference(name):
        return f"{reference[0].resolve()}:{reference[1]}"
    if adapter := split_adapter(name):
        return f"{adapter[0]}:{_absolute_path(adapter[1])}"
    return _absolute_path(name)


def _absolute_path(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.resolve()) if name and path.exists() else name


def code_fingerprint(given: object) -> str | None:
    """A fingerprint of the code behind `file.py:name`. None for any other kind of model or step."""
    reference = split_reference(os.fspath(given)) if isinstance(given, str | os.PathLike) else None
    return reference and file_fingerprint(reference[0].resolve())


def import_reference(reference: str) -> Any:
    """Run the file of `file.py:name`, which may import modules beside it, and return `name`."""
    parts = split_reference(reference)
    assert parts is not None
    path, attribute = parts[0].resolve(), parts[1]
    if not path.is_file():
        raise InputError(f"There is no file {parts[0]}. Check the path.")
    spec = importlib.util.spec_from_file_location(f"_user_{fingerprint(str(path))}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # From the source: cached bytecode misses an edit of the same size within one second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"Importing {parts[0]} failed. {describe(error)}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise unknown(f"name in {parts[0]}:", attribute, public) from None


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.strip().lower().startswith(("http://", "https://"))
