"""Which folder a run belongs in, and whether it may go on in one that already holds a run."""

import re
from pathlib import Path

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.runs.base import Run


def folder_name(run: Run) -> str:
    """A name that the same command arrives at again, and no other does."""
    data = Path(run.data.name).name.partition(".")[0] if run.data.source else "texts"
    parts = (run.title, Path(run.model.name).name, data)
    slugs = (re.sub(r"[^\w+]+", "-", part)[:24].strip("-") for part in parts)
    return "_".join([*slugs, fingerprint(run.identity())[:6]])


def differences(saved: Run, wanted: Run) -> list[str]:
    """What differs, in words. A changed option explains the fingerprints that follow from it."""
    before, now = saved.identity(), wanted.identity()
    changed = [name for name in now if before[name] != now[name]]
    options = [
        f"{name} was {_shown(before[name])}, now {_shown(now[name])}"
        for name in changed
        if name.startswith("--")
    ]
    return options or [f"{name} changed" for name in changed]


def adopt(folder: Path, saved: Run, wanted: Run, changes: list[str]) -> None:
    """Give `wanted` the history of the run that the folder holds, unless there are `changes`."""
    if changes:
        raise InputError(
            f"{folder} holds another run: {'; '.join(changes)}. Choose another --out, or add "
            "--fresh to discard that run."
        )
    wanted.started, wanted.seconds = saved.started, saved.seconds


def _shown(value: object) -> str:
    if value is None or value is False or value in ([], {}):
        return "not given"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
