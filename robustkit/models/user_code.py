"""The user's own code, named as `file.py:name`."""

import importlib.util
import os
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe, unknown
from robustkit.core.hashing import file_fingerprint, fingerprint
from robustkit.models.adapter_plugins import split_adapter
from robustkit.models.served.address import is_url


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
