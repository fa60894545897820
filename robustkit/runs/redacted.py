"""A run's records without the text of its rows, for what is printed and shared."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.core.redaction import REDACTED
from robustkit.runs.attack.records import AttackRow, Attempt, Fitted, Flag
from robustkit.runs.base import Line
from robustkit.runs.folder import read_header
from robustkit.runs.probe import ProbeRow

T = TypeVar("T")

_EMPTIED: dict[str, Any] = {"top_words": [], "example": None, "newly_firing": [], "examples": []}
_EMPTIED |= {"firing": [], "trigger_words": [], "texts": [], "phrase": REDACTED}


def asks_to_redact(folder: Path) -> bool:
    """Whether the folder holds a run that was made with `--redact`, or a part of such a run."""
    with suppress(InputError):  # raised for the first folder on the way up that holds no run
        for place in (folder.resolve(), *folder.resolve().parents):
            if read_header(place).get("settings", {}).get("redact"):
                return True
    return False


class RedactedRow(AttackRow):
    """It has no text, but can still be paired with the same row of another run."""

    digest: str

    @property
    def text_key(self) -> tuple[str, ...]:
        return (self.digest,)


def redacted_row(row: Line) -> Line:
    """An attack's row keeps its outcome, its scores and the kinds of its edits."""
    if isinstance(row, AttackRow):
        fields: dict[str, Any] = (
            dict(row) | _blank_edits(row) | {"original": [], "adversarial": None}
        )
        fields["attempts"] = [each.model_copy(update=_blank_edits(each)) for each in row.attempts]
        fields["reason"] = _without_message(row.reason) if row.is_error else row.reason
        fields["non_label"] = row.non_label and REDACTED
        return RedactedRow.model_construct(**fields, digest=fingerprint(row.original))
    if not hasattr(row, "original"):
        return redacted(row)
    # A plugin's row may hold words in any field of its own.
    bare = ProbeRow(index=row.index, original=[])
    if not row.is_error:
        return bare
    reason = _without_message(getattr(row, "reason", None))
    return bare.model_copy(update={"outcome": "error", "reason": reason})


def _without_message(reason: str | None) -> str:
    """A redacted run records only an error's type, which may be shown."""
    return reason if reason and re.fullmatch(rf"\w+: {re.escape(REDACTED)}", reason) else REDACTED


def _blank_edits(record: AttackRow | Attempt) -> dict[str, Any]:
    return {"edits": [edit._replace(old="", new="") for edit in record.edits]}


def redacted(record: T) -> T:
    """A header or a summary without words of the rows, examples, replies or what was fitted."""
    found: Any = record
    match found:
        case Flag(quote=str(quote)):
            message = found.message.replace(quote, REDACTED)
            found = found.model_copy(update={"message": message, "quote": REDACTED})
        case Fitted():
            found = found.model_copy(update={"value": found.value and REDACTED})
        case BaseModel():
            fields = {n: _EMPTIED[n] if n in _EMPTIED else redacted(v) for n, v in found}
            found = found.model_copy(update=fields)
        case dict():
            found = {key: redacted(value) for key, value in found.items()}
        case list():
            found = list(map(redacted, found))
    result: T = found
    return result
