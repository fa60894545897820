"""The files that a run writes beside its records, and that a user may edit afterwards.

These are a checkpoint, a repair, a report or a plot. Their checksums are in the run's header, so
that they travel with the folder. A header is read here as plain JSON, since it may be of any kind.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustkit.core.files import was_written_by, writing_to
from robustkit.core.hashing import checksum
from robustkit.core.progress import warn

PLOT, REPORT = "plot.png", "report.html"

Header = Mapping[str, Any]


def drawn_files(header: Header) -> list[str]:
    """The files that each start of the run makes anew from its records."""
    if "parameters" in header:  # only a probe has them
        return [PLOT]
    return [REPORT] if header["kind"] == "audit" else []


def edited_files(folder: Path, header: Header) -> list[Path]:
    """The files that are no longer what the run wrote. The user's own `report` is no edit."""
    written = {folder / Path(name).name: old for name, old in header.get("checksums", {}).items()}
    changed = (path for path, old in written.items() if path.is_file() and checksum(path) != old)
    return [path for path in changed if not was_written_by("report", path)]


def keep_users_files(folder: Path, header: Header) -> None:
    """Rename each file that the run is about to replace, unless it is known to be the run's own."""
    unknown = [
        path
        for path in (folder / name for name in drawn_files(header))
        if path.is_file() and path.name not in header.get("checksums", {})
        if not was_written_by("report", path)
    ]
    for path in (*edited_files(folder, header), *unknown):
        marks = itertools.chain(["kept"], (f"kept-{number}" for number in itertools.count(2)))
        places = (path.with_suffix(f".{mark}{path.suffix}") for mark in marks)
        with writing_to(kept := next(place for place in places if not place.exists())):
            path.rename(kept)
        warn(f"{path} may hold your changes, so it is kept as {kept.name}.")
