"""The SFU Review Corpus and BioScope, from XML files, a folder of them or an archive."""

import gzip
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from robustkit.core.errors import InputError, describe
from robustkit.data.corpora.frames import Corpus

Frames = list[tuple[set[int], set[int]]]

_TOKEN = re.compile(r"\w+(?:[-'’]\w+)*|\S")


def read_markup(path: Path) -> Corpus:
    """Read the negations of an SFU or BioScope corpus."""
    corpus = Corpus(str(path))
    for name, content in _documents(path):
        try:
            root = ElementTree.fromstring(content)
        except ElementTree.ParseError as error:
            place = f"{path / name}, line {error.position[0]}"
            raise InputError(f"{place}: not XML ({ErrorString(error.code)}).") from None
        for tag, read in (("SENTENCE", _sfu), ("sentence", _bioscope)):
            for number, sentence in enumerate(root.iter(tag), 1):
                corpus.add(*read(sentence), f"{name} sentence {number}".strip())
    return corpus


def _documents(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each XML document with its name inside `path`. An archive is not extracted."""
    try:
        if path.is_dir():
            for file in sorted(file for file in path.rglob("*") if _is_xml(file)):
                yield file.relative_to(path).as_posix(), file.read_bytes()
        elif path.name.lower().endswith((".xml", ".xml.gz")):
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
                yield "", stream.read()
        else:
            with tarfile.open(path) as archive:
                for member in archive:
                    if member.isfile() and _is_xml(Path(member.name)):
                        content = archive.extractfile(member)
                        assert content is not None
                        yield member.name, content.read()
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None


def _is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and not path.name.startswith(".")  # macOS adds ._ files


def _sfu(sentence: Element) -> tuple[list[str], Frames]:
    """Read an SFU sentence.

    A scope names its cues in a `ref`, and ids are unique only within a sentence.
    """
    places = {word: position for position, word in enumerate(sentence.iter("W"))}
    scopes: defaultdict[str | None, set[int]] = defaultdict(set)
    for scope in sentence.iter("xcope"):
        for cue in (cue for ref in scope.findall("ref") for cue in ref.get("SRC", "").split()):
            scopes[cue].update(places[word] for word in scope.iter("W"))
    frames = [
        ({places[word] for word in cue.iter("W")}, scopes[cue.get("ID")])
        for cue in sentence.iter("cue")
        if cue.get("type") == "negation"
    ]
    return [word.text or "" for word in places], frames


def _bioscope(sentence: Element) -> tuple[list[str], Frames]:
    """Read a BioScope sentence.

    Its text is not tokenised, a scope encloses its cue, and cues with the same `ref` form one cue.
    """
    words: list[str] = []
    cues: defaultdict[str | None, set[int]] = defaultdict(set)
    scopes: defaultdict[str | None, set[int]] = defaultdict(set)

    def walk(element: Element) -> None:
        start = len(words)
        words.extend(_TOKEN.findall(element.text or ""))
        for child in element:
            walk(child)
            words.extend(_TOKEN.findall(child.tail or ""))
        if element.tag == "xcope":
            scopes[element.get("id")].update(range(start, len(words)))
        elif element.tag == "cue" and element.get("type") == "negation":
            cues[element.get("ref")].update(range(start, len(words)))

    walk(sentence)
    return words, [(cue, scopes[ref] - cue) for ref, cue in cues.items()]
