"""The order in which a person sees text that has bidirectional controls, by Unicode's UAX #9.

Only a left-to-right paragraph without right-to-left letters is put in order, since only there is
the order on the screen also the order of reading. The rules' names are those of the annex.
"""

import re
import unicodedata
from dataclasses import dataclass
from itertools import groupby

BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")

_DEEPEST = 125
_CLASSES = {"L": "L", "EN": "E", "ES": "S", "ET": "T", "CS": "C"}  # any other is neutral
_ISOLATES = ("LRI", "RLI", "FSI")
_MIRRORED = str.maketrans("()[]{}<>«»‹›", ")(][}{><»«›‹")


@dataclass
class _Unit:
    """A character with its combining marks. An isolate's control is a unit without text."""

    text: str
    kind: str
    level: int
    is_overridden: bool
    closes: int | None = None
    """For the end of an isolate, the number of the unit that opened it."""


def displayed(paragraph: str) -> str | None:
    """Return the paragraph as it is seen, without its controls, or None if that is not certain."""
    if (units := _explicit_levels(paragraph)) is None:
        return None
    embedded = [0, *(unit.level for unit in units), 0]
    for sequence in _isolating_sequences(units):
        level = units[sequence[0]].level
        beside = (embedded[sequence[0]], embedded[sequence[-1] + 2])
        start, end = ("LR"[max(level, other) % 2] for other in beside)
        members = [units[at] for at in sequence]
        kinds = _resolved(start + "".join(unit.kind for unit in members) + end, "LR"[level % 2])
        # Rule N0, which pairs brackets, can matter only where some text runs from right to left.
        if ({*kinds} != {"L"} or level % 2) and any(map(_is_free_bracket, members)):
            return None
        for unit, kind in zip(members, kinds, strict=True):  # I1 and I2
            unit.level += (kind != "R") if level % 2 else "LRE".index(kind)
    is_trailing = True
    for unit in reversed(units):  # L1
        is_trailing = unit.text == "\t" or (is_trailing and not unit.text.strip())
        if is_trailing:
            unit.level = 0
    for level in range(max((unit.level for unit in units), default=0), 0, -1):  # L2
        runs = groupby(units, lambda unit: unit.level >= level)  # noqa: B023
        units = [unit for is_turned, run in runs for unit in [*run][:: -1 if is_turned else 1]]
    return "".join(u.text.translate(_MIRRORED) if u.level % 2 else u.text for u in units)


def _explicit_levels(paragraph: str) -> list[_Unit] | None:
    """Rules X1 to X9. Return None for right-to-left letters, and for an isolate left open."""
    units: list[_Unit] = []
    stack: list[tuple[int, str, int | None]] = [(0, "", None)]  # level, override, opening unit
    for character in paragraph:
        name, closes = unicodedata.bidirectional(character), None
        if name in ("R", "AL", "AN") or len(stack) > _DEEPEST // 2:
            return None
        if name == "PDI" and any(opening is not None for *_, opening in stack):
            while closes is None:
                closes = stack.pop()[2]
        level, override, opening = stack[-1]
        if name == "PDF":
            if opening is None and len(stack) > 1:
                stack.pop()
        elif name in ("NSM", "BN") and units and units[-1].text and units[-1].level == level:
            units[-1].text += character
        elif name not in ("LRE", "RLE", "LRO", "RLO", "BN"):
            text = "" if name in (*_ISOLATES, "PDI") else character
            kind = override or _CLASSES.get(name, "N")
            units.append(_Unit(text, kind, level, bool(override), closes))
        if name in ("LRE", "RLE", "LRO", "RLO", *_ISOLATES):
            deeper = (level + 1) | 1 if name[0] == "R" else (level + 2) & ~1
            opens = len(units) - 1 if name in _ISOLATES else None
            stack.append((deeper, name[0] if name[2] == "O" else "", opens))
    return None if any(opening is not None for *_, opening in stack) else units


def _isolating_sequences(units: list[_Unit]) -> list[list[int]]:
    """Rule X10: the runs of one level, each continued behind the isolate that ends it."""
    sequences: list[list[int]] = []
    owners: list[list[int]] = []
    for at, unit in enumerate(units):
        if unit.closes is not None:
            owners.append(owners[unit.closes])
        elif at and units[at - 1].level == unit.level:
            owners.append(owners[-1])
        else:
            sequences.append([])
            owners.append(sequences[-1])
        owners[-1].append(at)
    return sequences


def _resolved(kinds: str, embedding: str) -> str:
    """Rules W4 to W7, N1 and N2. `kinds` starts and ends with the directions at its bounds."""
    kinds = re.sub("(?<=E)[SC](?=E)", "E", kinds)
    kinds = re.sub("[TE]+", lambda run: "E" * len(run[0]) if "E" in run[0] else run[0], kinds)
    kinds = re.sub("L[^LR]*", lambda run: run[0].replace("E", "L"), kinds)

    def neutrals(run: re.Match[str]) -> str:
        sides = {kinds[at].replace("E", "R") for at in (run.start() - 1, run.end())}
        return (sides.pop() if len(sides) == 1 else embedding) * len(run[0])

    return re.sub("[STCN]+", neutrals, kinds)[1:-1]


def _is_free_bracket(unit: _Unit) -> bool:
    return not unit.is_overridden and any(
        unicodedata.category(each) in ("Ps", "Pe") for each in unit.text[:1]
    )
