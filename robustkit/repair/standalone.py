"""The files that users deploy: `repair.py`, which needs only Python, and its tables."""

import ast
import gzip
import json
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import drafting
from robustkit.core.hashing import checksum
from robustkit.repair.tables import ENGLISH_TABLES, Tables
from robustkit.repair.texts import TABLES_FILE, Repair, load_repair
from robustkit.text.languages import ENGLISH

SOURCE_FILE = "repair.py"

_MODULES = (
    *("typing_errors", "spelling", "links", "bidi", "invisibles", "characters", "evidence"),
    *("words", "language", "joining", "texts"),
)
REPAIR_MODULES = tuple(f"{__package__}.{name}" for name in _MODULES)
_HEAD = f"""\"\"\"Undoes disguises and misspellings in a text, before a classifier reads it.

    from repair import repair
    repair("Cla1m your fr ee prizeee")

robustkit wrote this file, under the Apache License 2.0. It needs only Python 3.11 or later, and
{TABLES_FILE} beside it. For English, that file holds word frequencies under CC BY-SA 4.0. Their
credits and terms are in it, under the key "notice".
\"\"\"
"""
_TAIL = "repair = load_repair(Path(__file__).with_name(TABLES_FILE))\n"


@cache
def standalone_source() -> str:
    """Any change to its modules, even in a comment, makes every deployed `repair.py` outdated."""
    return joined_source(_HEAD, [*REPAIR_MODULES, f"{__package__}.windows"], _TAIL)


def joined_source(head: str, modules: Sequence[str], tail: str, more: Sequence[str] = ()) -> str:
    """Join modules into one, with their imports from the standard library and `more` first."""
    imports, bodies = dict.fromkeys(more), []
    for package, _, name in (module.rpartition(".") for module in modules):
        source = (files(package) / f"{name}.py").read_text("utf-8")
        tree = ast.parse(source)
        found = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        lines = map(ast.unparse, found)
        imports |= dict.fromkeys(line for line in lines if not line.startswith("from robustkit"))
        about = "".join(
            f"# {line}".rstrip() + "\n" for line in str(ast.get_docstring(tree)).split("\n")
        )
        bodies.append(about + "\n".join(source.split("\n")[found[-1].end_lineno :]))
    return "\n\n".join([head + "\n" + "\n".join(sorted(imports)) + "\n", *bodies, tail])


def packed(tables: Tables) -> bytes:
    """The general tables and these, as compressed lines of JSON."""
    english = files("robustkit.lexicon.tables") / ENGLISH_TABLES
    general = english.read_bytes() if tables["language"] == ENGLISH else b""
    # A gzip file may have several members, so the general tables need not be compressed again.
    return general + gzip.compress(json.dumps(tables).encode() + b"\n", mtime=0)


def save_repair(tables: Tables, folder: Path) -> list[str]:
    """Write both files, and return their names."""
    contents = {TABLES_FILE: packed(tables), SOURCE_FILE: standalone_source().encode()}
    for name, content in contents.items():
        with drafting(folder / name) as draft:
            draft.write_bytes(content)
    return list(contents)


def is_current(source: Path) -> bool:
    return source.read_bytes() == standalone_source().encode()


def saved_repair(source: Path) -> tuple[Repair, str] | None:
    """The repair of a `repair.py`, and the checksum of its tables.

    Return None unless the file is this robustkit's own, unchanged, so that its workings are known.
    """
    if not (source.is_file() and is_current(source)):
        return None
    tables = source.with_name(TABLES_FILE)
    try:
        key = checksum(tables) if tables.is_file() else ""
        return _loaded(tables.resolve(), key), key
    except (OSError, ValueError) as error:
        raise InputError(str(error)) from None


@lru_cache(1)
def _loaded(path: Path, key: str) -> Repair:
    return load_repair(path)
