"""Reading folders of earlier formats as today's records. The files themselves stay as they are."""

import re
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, TypeAdapter

from robustkit.runs.attack.records import AttackRun, Outcome, Skip
from robustkit.runs.base import FORMAT, Aspect
from robustkit.runs.probe import ProbeRun

_EDITS = ("synonym", "wordnet", "typo", "unicode", "evasion", "transforms", "append", "paraphrase")
_FORMAT_1_BUDGET = 1000
_BLOCKS = re.compile(r"the flag (\w+) blocks")
_REPLY = re.compile(r"(?<=such as ).*(?= on row \d)", re.S)
_SKIPS = {
    "no text": Skip.NO_TEXT,
    "no label": Skip.NO_LABEL,
    "the label is the target": Skip.TARGET,
    "the label is not positive": Skip.NEGATIVE,
}


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """`run.json` with what was added later, as far as it follows from the rest. `format` stays."""
    if header["format"] == FORMAT:
        return header
    _quote_replies(header)
    if found := header.get("evaluation"):
        dev, data = header["dev"], header["data"]["source"]
        found.setdefault("on_seen_rows", dev is None or bool(data and dev["source"] == data))
    if trigger := header.get("trigger"):
        header.setdefault("fitted", {"trigger": {"value": trigger["phrase"], **trigger}})
    if repaired := header.get("repaired"):
        repaired.setdefault("blocking", _BLOCKS.findall(" ".join(repaired["doubts"])))
    if comparison := header.get("comparison"):
        comparison["scopes"] = comparison.get("scopes") or []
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


def upgraded_line(line: Any) -> Any:
    """A line of `results.jsonl`. Before format 3, only a sentence said why a row was skipped."""
    if isinstance(line, dict) and "attempts" in line and line.get("outcome") == Outcome.SKIPPED:
        return {"skip": _SKIPS.get(line.get("reason", ""))} | line
    return line


def with_recorded_verdicts(summary: BaseModel, saved: dict[str, Any]) -> dict[str, Any]:
    """Today's summary of an earlier format's rows, with the flags and gates that the run ended
    with. Those were decided by the rules of their time, and are part of its record."""
    _quote_replies(saved)
    return dict(summary) | {name: saved[name] for name in ("flags", "gates") if name in saved}


def _quote_replies(saved: Any) -> None:
    """Mark the model's reply in each flag that quotes one, so that `--redact` finds it."""
    if isinstance(saved, dict):
        if saved.get("name") == "non_labels" and (reply := _REPLY.search(saved.get("message", ""))):
            saved["quote"] = reply[0]
        saved = list(saved.values())
    for each in saved if isinstance(saved, list) else ():
        _quote_replies(each)


def with_later_parameters(saved: ProbeRun, probe: object) -> ProbeRun:
    """A probe's run from before a parameter existed was measured as that one's default measures.
    One of an earlier format is measured again, with today's defaults."""
    if not is_dataclass(probe) or saved.kind != getattr(probe, "name", None):
        return saved
    usual = {f.name: f.default for f in fields(probe) if getattr(probe, f.name) == f.default}
    as_saved = TypeAdapter(dict[str, Any]).dump_python(usual, mode="json")
    is_earlier = saved.format < FORMAT
    merged = saved.parameters | as_saved if is_earlier else as_saved | saved.parameters
    return saved.model_copy(update={"parameters": merged})


def changed_by_release(saved: AttackRun, run: AttackRun) -> tuple[Aspect, ...]:
    """What may differ although the options are the same. The run is then measured again."""
    if saved.format == run.format or run.custom_parts or run.settings.synonyms:
        return ()
    return Aspect.EDIT_SET, Aspect.RECIPE, Aspect.JUDGE


def lacks_for_baseline(saved: AttackRun, run: AttackRun) -> str | None:
    """Why a run of an earlier format cannot be the baseline of `run`, if it cannot."""
    if saved.padding is None and not saved.overflow and run.padding and run.padding.hidden:
        return "did not try the padding that hides texts from this detector"
    if saved.format < FORMAT and saved.model.random:
        return "saved only its model's votes"
    return None
