"""Readers for negation corpora, and for word relations that the user has annotated."""

import gzip
import json
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from pydantic import BaseModel, BeforeValidator, StrictInt, ValidationError

from robustkit.core.errors import InputError
from robustkit.core.files import extension, reading, reading_from
from robustkit.data.text_files import json_lines


class Frame(NamedTuple):
    """One relation, such as a negation's cue and its scope, as word positions counted from 0."""

    anchor: tuple[int, ...]
    related: tuple[int, ...]


class Sentence(NamedTuple):
    words: tuple[str, ...]
    frames: tuple[Frame, ...]
    where: str
    """Where the sentence is in its file, for error messages."""


Frames = list[tuple[set[int], set[int]]]
"""For each frame of a sentence, the positions of its anchor and of its related words."""


@dataclass
class Corpus:
    """The sentences of a corpus that have at least one frame."""

    name: str
    sentences: list[Sentence] = field(default_factory=list)
    affixal: int = 0
    """How many frames were left out because their cue is only part of a word."""

    def add(self, words: list[str], frames: Frames, where: str) -> None:
        kept = tuple(Frame(tuple(sorted(a)), tuple(sorted(r))) for a, r in frames if a)
        if kept:
            self.sentences.append(Sentence(tuple(words), kept, where))


# Column indices; from `_FIRST` on come a cue, scope and event for each negation, or one ***.
_WORD, _FIRST = 3, 7


def read_columns(path: Path) -> Corpus:
    """Read ConanDoyle-neg in the columns of the *SEM 2012 shared task (CD-SCO).

    Negations whose cue is an affix are counted and left out.
    """
    corpus = Corpus(str(path))
    with reading(path) as file:
        lines = ((n, line.rstrip().split("\t")) for n, line in enumerate(file, 1) if line.strip())
        # A line names its chapter and sentence, so the empty lines between them may be missing.
        for _, group in groupby(lines, key=lambda line: line[1][:2]):
            _add(corpus, dict(group))
    return corpus


def _add(corpus: Corpus, lines: dict[int, list[str]]) -> None:
    first, rows = min(lines), list(lines.values())
    for number, cells in lines.items():
        negations = cells[_FIRST:]
        whole = negations == ["***"] or (negations and len(negations) % 3 == 0)
        if not whole or len(cells) != len(rows[0]):
            raise InputError(
                f"{corpus.name}, line {number}: it has {len(cells)} tab-separated columns. CD-SCO "
                "has 7 and then *** or three for each negation, alike throughout a sentence."
            )
    frames = []
    for column in range(_FIRST, len(rows[0]) - 1, 3):
        cue, scope = (
            {i for i, row in enumerate(rows) if row[c] != "_"} for c in (column, column + 1)
        )
        if any(rows[i][column] != rows[i][_WORD] for i in cue):
            corpus.affixal += 1
        else:
            frames.append((cue, scope))
    corpus.add([row[_WORD] for row in rows], frames, f"line {first}")


M = TypeVar("M", bound=BaseModel)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


_Position = Annotated[StrictInt, BeforeValidator(_whole)]  # 2.0 is 2, but true is not 1


class _Relation(BaseModel):
    words: list[str]
    anchor: set[_Position]
    related: set[_Position]


class _NegationRecord(BaseModel):
    neg_cue: list[str]
    neg_scopes: list[str] | dict[str, str]  # an empty scope is written {}


class _Story(BaseModel):
    words: list[str]
    sent: dict[str, str]
    negframe: list[_NegationRecord]


def read_json_lines(path: Path) -> Corpus:
    return read_objects(str(path), ((f"line {n}", each) for n, each in json_lines(path)))


def read_objects(name: str, objects: Iterable[tuple[str, Any]]) -> Corpus:
    """Read one frame from each object. Objects with the same words form one sentence."""
    found: dict[tuple[str, ...], tuple[Frames, str]] = {}
    for where, each in objects:
        line = _checked(_Relation, each, f"{name}, {where}")
        if stray := [i for i in line.anchor | line.related if not 0 <= i < len(line.words)]:
            raise InputError(
                f"{name}, {where}: there is no word {stray[0]} among its {len(line.words)}. "
                "Positions count from 0."
            )
        if line.related and not line.anchor:
            raise InputError(f"{name}, {where}: it has related words but no anchor.")
        found.setdefault(tuple(line.words), ([], where))[0].append((line.anchor, line.related))
    corpus = Corpus(name)
    for words, (frames, where) in found.items():
        corpus.add(list(words), frames, where)
    return corpus


def read_story(path: Path) -> Corpus:
    """Read Zhao & Bethard's format, or else a JSON array of robustkit's own objects."""
    try:
        with reading(path) as file:
            objects = json.load(file)
    except json.JSONDecodeError as error:
        problem = f"{path}, line {error.lineno}: not JSON ({error.msg})."
        if "Extra" in error.msg:
            problem += " A file with an object on each line must end in .jsonl."
        raise InputError(problem) from None
    numbered = enumerate(objects if isinstance(objects, list) else [objects], 1)
    placed = [(f"sentence {number}", each) for number, each in numbered]
    if not any(isinstance(each, dict) and "negframe" in each for _, each in placed):
        return read_objects(str(path), placed)
    corpus = Corpus(str(path))
    for where, each in placed:
        story = _checked(_Story, each, f"{path}, {where}")
        places = {token: position for position, token in enumerate(story.sent)}
        named = {token for frame in story.negframe for token in (*frame.neg_cue, *frame.neg_scopes)}
        if len(places) != len(story.words) or not named <= places.keys():
            raise InputError(f"{path}, {where}: its words, sent and negframe do not fit together.")
        frames = [
            ({places[token] for token in frame.neg_cue}, {places[t] for t in frame.neg_scopes})
            for frame in story.negframe
        ]
        corpus.add(story.words, frames, where)
    return corpus


def _checked(kind: type[M], value: Any, place: str) -> M:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        about = f"{problem['loc'][0]}: {problem['msg']}" if problem["loc"] else "not an object"
        raise InputError(
            f"{place}: {about}. Expected the lists {', '.join(kind.model_fields)}."
        ) from None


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
    with reading_from(path):
        if path.is_dir():
            for file in sorted(file for file in path.rglob("*") if _is_xml(file)):
                yield file.relative_to(path).as_posix(), file.read_bytes()
        elif path.name.lower().endswith((".xml", ".xml.gz")):
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
                yield "", stream.read()
        else:
            with tarfile.open(path) as archive:
                for member in archive:
                    is_document = member.isfile() and _is_xml(Path(member.name))
                    if is_document and (content := archive.extractfile(member)):
                        yield member.name, content.read()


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
        reader = read_markup if path.is_dir() else _READERS.get(extension(path))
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
