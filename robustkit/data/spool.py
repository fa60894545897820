"""Rows of strings that spill to a temporary file when they are many, to bound memory use."""

import marshal
import weakref
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

from robustkit.core.files import writing_to

_IN_MEMORY = 32 * 2**20  # bytes
_BLOCK = 64  # rows that are stored and read together


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # after a full disk, closing tries the failed write again
        file.close()


class Spool:
    """An append-only list of rows. When a row is read, it is padded to `width` with empty cells."""

    def __init__(self) -> None:
        self.width = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._ends = [0]
        self._open: list[list[str]] = []
        self._last: tuple[int, list[list[str]]] = (-1, [])
        weakref.finalize(self, _close, self._file)

    def append(self, cells: list[str]) -> None:
        self._open.append(cells)
        if len(self._open) == _BLOCK:
            with writing_to(f"the rows' temporary file in {gettempdir()}, which TMPDIR sets"):
                self._file.seek(self._ends[-1])
                self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(self._open)))
                self._file.flush()
            self._open = []

    def __len__(self) -> int:
        return _BLOCK * (len(self._ends) - 1) + len(self._open)

    def __getitem__(self, index: int) -> list[str]:
        """Return one row. Reading is fastest in ascending order."""
        number, place = divmod(index, _BLOCK)
        if self._last[0] != number:
            self._last = number, self._block(number)
        return self._last[1][place]

    def __iter__(self) -> Iterator[list[str]]:
        for number in range(len(self._ends)):
            yield from self._block(number)

    def _block(self, number: int) -> list[list[str]]:
        rows = self._open
        if number + 1 < len(self._ends):
            self._file.seek(self._ends[number])
            rows = marshal.loads(self._file.read(self._ends[number + 1] - self._ends[number]))
        return [
            row if len(row) == self.width else row + [""] * (self.width - len(row)) for row in rows
        ]
