"""Corpora in JSON: robustkit's own JSON Lines format, and Zhao & Bethard's `data_story.json`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, StrictInt, ValidationError

from robustkit.core.errors import InputError
from robustkit.core.files import reading
from robustkit.data.corpora.frames import Corpus
from robustkit.data.files import json_lines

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
    found: dict[tuple[str, ...], tuple[list[tuple[set[int], set[int]]], str]] = {}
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
        hint = " A file with an object on each line must end in .jsonl." * ("Extra" in error.msg)
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg}).{hint}") from None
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
