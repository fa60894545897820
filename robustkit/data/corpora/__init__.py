"""Readers for negation corpora, and for word relations that the user has annotated."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
from robustkit.data.corpora.columns import read_columns
from robustkit.data.corpora.frames import Corpus
from robustkit.data.corpora.json_formats import read_json_lines, read_objects, read_story
from robustkit.data.corpora.markup import read_markup

_READERS = {
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_story,
    ".txt": read_columns,
    ".tsv": read_columns,
    ".conll": read_columns,
    ".xml": read_markup,
    ".tar": read_markup,
    ".tgz": read_markup,
}


def read_corpus(source: str | os.PathLike[str] | Iterable[Any]) -> Corpus:
    """Read a corpus from a file, a folder of XML files, or objects in the JSON Lines format.

    A file's extension chooses the reader.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        reader = read_markup if path.is_dir() else _READERS.get(suffix)
        if reader is None:
            raise InputError(
                f"Cannot read {path} as a corpus. Give .jsonl (words, anchor, related), .json "
                "(Zhao & Bethard), .txt (CD-SCO), or .xml, a folder or .tar.gz (SFU, BioScope)."
            )
        corpus = reader(path)
    else:
        corpus = read_objects("the data", ((f"row {n}", each) for n, each in enumerate(source)))
    if not corpus.sentences:
        raise InputError(f"{corpus.name} has no cue or anchor word, so there is nothing to find.")
    return corpus
