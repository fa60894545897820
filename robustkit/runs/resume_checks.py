"""Which folder a run belongs in, and whether a saved run matches it. `session.py` resumes."""

import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from robustkit.core.errors import listing
from robustkit.core.hashing import fingerprint
from robustkit.runs.base import SETUP, Run

EARLIER_RULES = "an earlier robustkit measured its rows, by other rules"


def folder_name(run: Run) -> str:
    """A default folder name, which is the same for the same command and differs for any other."""
    data = Path(run.data.name).name.partition(".")[0] if run.data.source else "texts"
    parts = (run.title, Path(run.model.name).name, data)
    slugs = (re.sub(r"[^\w+]+", "-", part)[:24].strip("-") for part in parts)
    return "_".join([*slugs, fingerprint(run.identity())[:6]])


def first_free(folder: Path, holds_another: Callable[[Path], bool]) -> Path:
    """A default folder, or the next with a number. Two models without a fingerprint may arrive
    at one name, and each must get a folder of its own."""
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if not holds_another(path))


def differences(saved: Run, wanted: Run) -> list[str]:
    """What differs, in words. A changed option explains the fingerprints that follow from it."""
    before, now = saved.identity(), wanted.identity()
    # Format 1 recorded less, and another release of transformers describes a model otherwise.
    unknown = {SETUP} if differing_versions(saved.versions, wanted.versions) else set()
    changed = [name for name in now.keys() - unknown if before.get(name, now[name]) != now[name]]
    changed.sort(key=list(now).index)
    options = [
        f"{name} was {_shown(before[name])}, now {_shown(now[name])}"
        for name in changed
        if name.startswith("--")
    ]
    return options or [f"{name} changed" for name in changed]


def differing_versions(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The earlier versions that have changed, as in `torch 2.6.0`."""
    return [f"{name} {old}" for name, old in before.items() if now.get(name, old) != old]


def reason_to_repeat(saved: Run, wanted: Run) -> str | None:
    """Why the saved records cannot be trusted, although the headers agree. None if they can."""
    if saved.format < wanted.format:
        return EARLIER_RULES
    if older := differing_versions(saved.versions, wanted.versions):
        return f"its rows were measured with {listing(older)}"
    if saved.is_pinned and wanted.is_pinned:
        return None
    what = "a part that you wrote" if wanted.custom_parts else "the model"
    if saved.status == "finished":
        return f"{what} may have changed in a way that no fingerprint shows"
    if wanted.is_gated:
        return f"a gate must not rest on earlier rows, and {what} may have changed unseen"
    return None


def _shown(value: object) -> str:
    if value is None or value is False or value in ([], {}):
        return "not given"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
