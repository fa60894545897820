"""Reading users' files with plain errors, and writing ours so that a kill does no harm."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from robustkit.core.errors import InputError, describe

PARTIAL = ".partial"


@contextmanager
def reading(path: Path) -> Iterator[TextIO]:
    """A UTF-8 file, gzipped or not, with its line ends as they are."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A place to write a file, which takes the place of `path` if the block ends well."""
    draft = path.with_name(path.name + PARTIAL)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that takes the place of `path` once it is on disk whole."""
    with drafting(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
