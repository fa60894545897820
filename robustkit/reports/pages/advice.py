"""The next steps after an attack: first make the result reliable, then improve the model."""

from collections.abc import Iterator
from pathlib import Path

from robustkit.reports.classes import rarest_label
from robustkit.reports.pages.blocks import Command
from robustkit.reports.pages.commands import again, chosen, command, data_of, model_of
from robustkit.runs.attack.records import AttackRun, AttackSummary, Outcome
from robustkit.runs.settings import DataSettings, ThreatSettings, VictimSettings

_WIDE = 0.15  # An interval wider than this calls for more rows.
_ENOUGH_ROWS = 1000
_UNDONE = ("homoglyph", "zero-width", "font")  # by `--preprocess normalize`
_MODEL_AND_DATA = {*DataSettings.model_fields, *VictimSettings.model_fields} - {
    "limit",
    "batch_size",
}


def next_steps(run: AttackRun, summary: AttackSummary, folder: Path) -> Iterator[Command]:
    """Suggest commands to run next, each with its reason."""
    if summary.status != "finished" or summary.outcomes[Outcome.ERROR]:
        why = "Finish the run." if summary.status != "finished" else "Try the rows in error again."
        yield Command(why, again(run, out=folder))
        return
    for flag in summary.flags:
        if flag.blocking and flag.remedy and not (run.kind == "audit" and "threat" in flag.remedy):
            yield Command(f"Clear the flag {flag.name} first.", again(run, **flag.remedy))
            return
    if label := rarest_label(run, summary):
        why = "If the model is there to catch the rare class, measure it as a detector."
        # A threshold without a label is the second class's, and --positive would move it.
        threshold = {key or run.model.classes[1]: p for key, p in run.settings.threshold.items()}
        changes = {"positive": label, "threshold": threshold, "baseline": None, "fail_under": None}
        yield Command(why, again(run, **changes))
    invisible = (summary.by_kind.get(kind) for kind in _UNDONE)
    if not run.settings.preprocess and any(rate and rate.count for rate in invisible):
        why = (
            "Invisible edits or fancy fonts flip the model. Normalising the text first undoes "
            "them. The headline improves only on rows that no other kind of edit flips."
        )
        yield Command(why, again(run, preprocess="normalize", baseline=None))
    yield _improve(run, summary, folder)
    rate, rows = summary.headline_rate, min(run.positive_rows or run.data.rows, _ENOUGH_ROWS)
    if rate and rate.high - rate.low > _WIDE and rows >= 2 * (run.settings.limit or run.data.rows):
        yield Command("Narrow the interval with more rows.", again(run, limit=rows, baseline=None))


def _improve(run: AttackRun, summary: AttackSummary, folder: Path) -> Command:
    options = {name: value for name, value in chosen(run).items() if name in _MODEL_AND_DATA}
    if not (summary.success_rate and summary.success_rate.count):
        if run.kind == "audit":
            wider = command(
                ["attack", model_of(run), data_of(run)], options | {"threat": "unicode"}
            )
            return Command("Nothing flipped. Try edits that the audit does not make.", wider)
        audit = command(["audit", model_of(run), data_of(run)], options)
        return Command("Nothing flipped. Try other kinds of edit.", audit)
    if run.data.label_column is None:
        export = command(["export", str(folder)], {"out": "examples.jsonl"})
        return Command("Take the examples into your own training.", export)
    options.pop("preprocess", None)  # harden fits its own
    options |= {name: v for name, v in chosen(run).items() if name in ThreatSettings.model_fields}
    if run.kind == "audit" and (threat := _weakest_threat(summary)):
        options["threat"] = threat
    harden = command(
        ["harden", model_of(run), "TRAIN"], options | {"dev": data_of(run), "out": "hardened"}
    )
    return Command("Harden the model, and measure the gain. TRAIN is your training data.", harden)


def _weakest_threat(summary: AttackSummary) -> str | None:
    rates = {
        name: figures.success_rate.value
        for name, figures in summary.by_attack.items()
        if figures.success_rate and name != "transforms"
    }
    return max(rates, key=rates.__getitem__, default=None)
