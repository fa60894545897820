"""Reading folders of earlier formats as today's records. The files themselves stay as they are."""

from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

_EDITS = ("synonym", "wordnet", "typo", "unicode", "evasion", "transforms", "append", "paraphrase")
_FORMAT_1_BUDGET = 1000


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """`run.json` with what was added later, as far as it follows from the rest. `format` stays."""
    if found := header.get("evaluation"):
        dev, data = header["dev"], header["data"]["source"]
        found.setdefault("on_seen_rows", dev is None or bool(data and dev["source"] == data))
    if trigger := header.get("trigger"):
        header.setdefault("fitted", {"trigger": {"value": trigger["phrase"], **trigger}})
    if header["format"] > 1:
        return header
    if header["kind"] in ("attack", "audit"):
        attacks, budget = header["settings"]["attack"], header["settings"]["budget"]
        is_audit, threat = header["kind"] == "audit", header["threat"] or {}
        cascades = ("synonym", "typo") if is_audit else ("standard",)
        header["budgets"] = {
            name: budget or (_FORMAT_1_BUDGET if name in cascades else None) for name in attacks
        }
        tried = {*attacks, threat.get("name")}
        if is_audit and header["settings"]["synonyms"]:
            tried.discard("synonym")
        header["untried"] = [name for name in _EDITS if name not in tried]
    if found and found["before"]:
        # Format 1 trained a control only for a model without a head, and called that `before`.
        is_twin = found["before"]["model"] != header["model"]["name"]
        if is_twin and PurePath(found["before"]["model"]).name == "plain":
            found["defense"] = found["robust"]
    return header


def with_recorded_verdicts(summary: BaseModel, saved: dict[str, Any]) -> dict[str, Any]:
    """Today's summary of an earlier format's rows, with the flags and gates that the run ended
    with. Those were decided by the rules of their time, and are part of its record."""
    return dict(summary) | {name: saved[name] for name in ("flags", "gates") if name in saved}
