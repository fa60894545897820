"""ConanDoyle-neg in the columns of the *SEM 2012 shared task (CD-SCO)."""

from itertools import groupby
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.files import reading
from robustkit.data.corpora.frames import Corpus

# Column indices; from `_FIRST` on come a cue, scope and event for each negation, or one ***.
_WORD, _FIRST = 3, 7


def read_columns(path: Path) -> Corpus:
    """Read a CD-SCO file. Negations whose cue is an affix are counted and left out."""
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
