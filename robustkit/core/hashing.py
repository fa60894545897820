"""Fingerprints of values, files and the user's own code, and the seeds that derive from them."""

import ast
import hashlib
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from types import CodeType

_LIBRARIES = ("abc", "builtins", "peft", "robustkit", "torch", "transformers", "typing")


def fingerprint(*parts: object) -> str:
    """Sixteen hex digits that stand for JSON-like values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def checksum(path: Path) -> str:
    """Sixteen hex digits that stand for a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def seeded(*parts: object) -> Random:
    """A generator that depends on `parts` alone, and not on order or batching."""
    return Random(fingerprint(*parts))


def is_users_own(thing: object) -> bool:
    """Whether its class comes from outside the libraries whose versions a run records."""
    return _is_users_class(type(thing))


def class_fingerprint(thing: object) -> str:
    """A fingerprint of the methods that the user wrote, from bytecode: a notebook has no file."""
    return fingerprint(
        [
            (name, _described(member.__code__))
            for base in filter(_is_users_class, type(thing).__mro__)
            for name, member in vars(base).items()
            if inspect.isfunction(member) and not name.startswith("__")
        ]
    )


def file_fingerprint(path: Path) -> str:
    """A fingerprint of a Python file and of the modules beside it that it imports, at any depth."""
    root, found, waiting = path.parent, dict[str, str](), [path]
    while waiting:
        if (name := str((file := waiting.pop()).relative_to(root))) not in found:
            found[name] = checksum(file)
            waiting += _local_imports(file, root)
    return fingerprint(found)


def _is_users_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in _LIBRARIES


def _described(value: object) -> object:
    if isinstance(value, CodeType):
        return value.co_code.hex(), value.co_names, list(map(_described, value.co_consts))
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _local_imports(file: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # such a module cannot have run
        return
    for node in (n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)):
        start, package = root, ""
        if isinstance(node, ast.ImportFrom):
            start = (root, *file.parents, *[root] * node.level)[node.level]
            package = node.module or ""
        for alias in node.names if start.is_relative_to(root) else ():
            place = start
            for part in filter(None, f"{package}.{alias.name}".split(".")):
                place /= part
                yield from filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
