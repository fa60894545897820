"""The sentences about an attack's results that the terminal and the pages share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from robustkit.core.errors import count
from robustkit.reports.pages import classes
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.records import (
    OTHER_EDITS,
    AttackRow,
    AttackRun,
    AttackSummary,
    Fitted,
    Flag,
    Measure,
    Outcome,
    ThreatInfo,
)
from robustkit.runs.attack.task import task_of
from robustkit.runs.audit import AuditPartRecords, AuditRun
from robustkit.runs.base import FORMAT

RATES = {
    Measure.ROBUST_ACCURACY: "Robust accuracy",
    Measure.ROBUST_RECALL: "Robust recall",
    Measure.CLEAN_ACCURACY: "Clean accuracy",
    Measure.RECALL: "Recall without edits",
    Measure.FALSE_POSITIVE_RATE: "False positive rate",
    Measure.SUCCESS_RATE: "Attacker's success rate",
}
NEGATIVE = "negative"
_WORTH_SAYING = 0.05  # a smaller mean would be printed as 0.0
_A_WORD = 5  # characters; swaps for longer words add fewer, which is not worth saying
_MEASURES = {
    "agreement": "Tau is 1 for the same ranking, and 0 by chance.",
    "permutation": "The margin is the lead of the answer's logit over the runner-up's.",
    "adversarial-attention": "JSD (Jensen-Shannon divergence) is how far apart two sets of "
    "attention weights are.",
    "negation": "A cue is a word that negates, and its scope is what it negates.",
}


class Notice(NamedTuple):
    """A highlighted message. `level` sets its colour."""

    level: Literal["bad", "warning", "good", "plain"]
    title: str
    text: str


def victim(run: AttackRun) -> str:
    cleaning = str(run.settings.preprocess or "")
    if cleaning.strip().lower() == "repair" and run.language != "en":
        cleaning = "repair (of Unicode only, since the data is not English)"
    name = run.model.name + " in windows" * run.settings.windows
    return f"{name} behind {cleaning}" if cleaning else name


def title(run: AttackRun) -> str:
    if isinstance(run, AuditRun):
        return f"Audit of {victim(run)}"
    goal = f", aiming at {run.settings.target}," if run.settings.target else ""
    return f"{' + '.join(run.settings.attack)}{goal} against {victim(run)}"


def threats(*runs: AttackRun) -> list[str]:
    """Return a line that names the runs' threats, or no line if none is recorded."""
    known = [run.threat.described() for run in runs if run.threat]
    known += [limits for run in runs for limits in _own_limits(run)]
    return [f"Threat{'s' * (len(known) > 1)}: {'; '.join(known)}"] if known else []


def _own_limits(run: AttackRun) -> Iterator[str]:
    """Describe `transforms`, and any other attack with its own edits that the user has limited."""
    settings = run.settings
    rate, words = settings.max_edit_rate, settings.max_edits
    for name in run.attacks_with_own_edits:
        if name == "transforms":
            kinds = settings.set.get("transforms.kinds")
            name += f" ({', '.join(kinds)})" if kinds else ""
            name += ", on any number of words" * (not (rate or words))
        elif run.kind != "attack" or (settings.max_added is None and not settings.protect):
            continue
        yield ThreatInfo.of(name, (), rate, words, settings).described()


def scope(run: AttackRun) -> str:
    """Name the edits that the headline rate applies to, as in `under typo`."""
    threat, own = run.threat, run.attacks_with_own_edits
    if isinstance(run, AuditRun):  # an unfinished one has only the rows of its finished parts
        done = {part.name for part in run.parts if part.status == "finished"}
        own = [name for name in own if name in done] or own
    if run.settings.synonyms and not threat:  # an audit's part, which keeps its usual name
        own = [Path(run.settings.synonyms).name if name == "synonym" else name for name in own]
    return f"under {' + '.join([threat.name, *own] if threat else own)}"


def work_done(run: AttackRun, summary: AttackSummary) -> tuple[int, int, str]:
    """How many of its rows a run has done, or an audit of its parts: done, due and the noun."""
    if not isinstance(run, AuditRun):
        return summary.rows, run.data.sampled, "row"
    parts = [part.status == "finished" for part in run.parts if part.status != "left out"]
    return sum(parts), len(parts), "part"


def broken_by(summary: AttackSummary) -> str:
    """Say which kinds of edit the flips use. One flip may use several."""
    kinds = [f"{kind} ({count(n.count, 'row')})" for kind, n in summary.by_kind.items() if n.count]
    return f"Broken by: {', '.join(kinds)}." if kinds else ""


def apart(summary: AttackSummary) -> str:
    """Say which of the hidden and encoded kinds flip rows."""
    if not (rates := summary.by_kind_apart):
        return ""
    kinds = [f"{kind} ({count(n.count, 'row')})" for kind, n in rates.items() if n.count]
    if not kinds:
        return "Hidden or encoded words flipped no row."
    return (
        f"Not counted, since they evade only if the next reader decodes them: {', '.join(kinds)}."
    )


def not_tried(run: AttackRun) -> str:
    """Say which kinds of edit the run did not test."""
    groups = {
        "threat": [name for name in run.untried if name not in OTHER_EDITS],
        "attack": [name for name in run.untried if name in OTHER_EDITS],
    }
    names = [f"the {what}{'s' * (len(n) > 1)} {', '.join(n)}" for what, n in groups.items() if n]
    return f"Not tried: {'; '.join(names)}." if names else ""


def fitted(run: AttackRun) -> str:
    """Name what the run's attacks fitted, such as a trigger, and say how it was made."""
    return " ".join(_fitted(name, found, run) for name, found in run.fitted.items())


def _fitted(name: str, found: Fitted, run: AttackRun) -> str:
    if not found.fitted_on:
        return f'The {name} "{found.value}" was tried on each row.'
    fitting = f"{count(len(found.fitted_on), 'other row')}, with {found.queries:,} queries"
    if not found.value:
        return f"No {name} was found: nothing helped on {fitting}."
    aim = task_of(run).direction(found.aim)
    return f'The {name} "{found.value}" leads {aim}. It was fitted on {fitting}.'


def findings(run: AttackRun, summary: AttackSummary) -> list[str]:
    """The sentences that follow the headline: what broke the model, and what was not counted."""
    return list(filter(None, (fitted(run), broken_by(summary), apart(summary), not_tried(run))))


def outcomes(summary: AttackSummary) -> dict[str, int]:
    """The rows of each outcome. A detector's negative rows were scored, and so are not skipped."""
    rows = {outcome.value: n for outcome, n in summary.outcomes.items()}
    rows[NEGATIVE] = summary.negatives
    rows[Outcome.SKIPPED] -= summary.negatives
    return {outcome: n for outcome, n in rows.items() if n}


def without_verdict(rows: int) -> str:
    return (
        f"{count(rows, 'row')} had no verdict in one of the two runs, for example because the "
        "budget ran out. Such rows count as unchanged."
    )


def got_worse(change: Paired) -> str:
    """List every attack and kind of edit that got worse, even if the headline hides it."""
    detailed = {each.attack for each in change.worse if each.kind and each.counted}
    falls = [
        f"{each.name} ({each.newly_failed:,} newly fail, {each.newly_held:,} newly hold"
        f"{'' if each.counted else '; no rate counts it'})"
        for each in change.worse
        if each.kind or each.attack not in detailed
    ]
    return f"Worse under: {', '.join(falls)}." if falls else ""


def cost(summary: AttackSummary) -> str:
    queries = count(summary.queries, "query", "queries")
    return f"{queries}, {texts_sent(summary.texts_sent)}{summary.seconds:,.1f} s"


def texts_sent(texts: int | None) -> str:
    return "" if texts is None else f"{count(texts, 'text')} sent, "


def meaning(run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow]) -> str:
    """Say how far the headline rate can be trusted, and what a flip took."""
    success = summary.success_rate
    if success is None:
        why = "none could be used"
        if summary.outcomes[Outcome.ERROR]:
            why = "every attack that began ended in error"
        elif summary.outcomes[Outcome.WRONG]:
            why = "the model is wrong on all"
        return f"No row was attacked{f': {why}' if summary.rows else ' yet'}."
    finding = ""
    outcomes = summary.outcomes
    if proved := outcomes[Outcome.PROVED]:
        finding += f" On {count(proved, 'row')}, every allowed text was tried."
    if outcomes[Outcome.SURVIVED] or outcomes[Outcome.OUT_OF_BUDGET]:
        finding += " A stronger attack may break more."
    elif success.count < success.total:
        finding += " Other kinds of edit may break more."
    if summary.edit_rate is not None:
        finding += f" A flip {_size_of_flips(summary)} on average{_validity(run, rows)}"
    if undecided := outcomes[Outcome.UNDECIDED]:
        was = ["too close to call"] * run.model.random + ["no label"] * bool(summary.non_labels)
        finding += (
            f" On {count(undecided, 'row')} the answer was {' or '.join(was)}, which does not "
            "count as robust."
        )
    return finding.strip()


def _size_of_flips(summary: AttackSummary) -> str:
    words, characters = summary.words_added or 0, summary.characters_added or 0
    sizes = [f"changed {summary.edit_rate:.0%} of a text's words"] if summary.edit_rate else []
    if words >= _WORTH_SAYING:
        sizes.append(f"added {words:,.1f} words ({characters:,.0f} characters)")
    elif characters >= _A_WORD or not sizes:
        sizes.append(f"added {characters:,.1f} characters")
    return " and ".join(sizes)


def _validity(run: AttackRun, rows: Iterable[AttackRow]) -> str:
    flips = (row for row in rows if row.outcome.flipped)
    seen = Counter(None if row.judge_score is None else row.outcome for row in flips)
    if run.settings.no_judge:
        return "; nothing checked that it kept the meaning."
    if seen[None] == seen.total():
        return "; the judge checked none, since it reads only swapped and new words."
    finding = "accepts every flipped row"
    if suspects := seen[Outcome.SUSPECT]:
        noun = "flip" if isinstance(run, AuditRun) else "suspect row"  # each part may flip a row
        finding = f"doubts that the meaning is kept on {count(suspects, noun)}"
    elif seen[None]:
        finding = f"accepts {count(seen[Outcome.FOOLED], 'flip')} with new words"
    unchecked = f", and did not check {count(seen[None], 'flip')} by other edits" * bool(seen[None])
    return f"; the judge {finding}{unchecked}."


def flagged(flag: Flag) -> Notice:
    if flag.blocking:
        return Notice("bad", f"Unreliable ({flag.name})", flag.message)
    return Notice("warning", f"Note ({flag.name})", flag.message)


def notices(run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow]) -> Iterator[Notice]:
    """Yield the flags, and warnings about single classes, unused rows and missing labels."""
    yield from map(flagged, summary.flags)
    yield from (Notice("warning", *note) for note in classes.notes(run, summary))
    first: dict[Outcome, AttackRow] = {}
    unused: Counter[Outcome] = Counter()
    for row in (row for row in rows if not (row.outcome.counts or row.is_negative)):
        first.setdefault(row.outcome, row)
        unused[row.outcome] += 1
    for outcome, row in first.items():
        skipped, number = outcome is Outcome.SKIPPED, count(unused[outcome], "row")
        was = "was" if unused[outcome] == 1 else "were"
        what = f"{was} skipped and" if skipped else f"ended in error and {was}"
        text = f"{number} {what} left out of every rate. Row {row.index}: {row.reason:.200}"
        yield Notice("warning" if skipped else "bad", "", text)
    if run.data.label_column is None:
        spare = [c for c in run.data.columns if c and c not in run.data.text_columns]
        hint = (
            f" To take labels from {' or '.join(spare[:6])}, give --label-column." if spare else ""
        )
        yield Notice(
            "warning",
            "",
            f"No label column was found, so the model's own predictions serve as labels.{hint}",
        )
    if isinstance(run, AuditRun):
        yield from (notice._replace(level="warning") for notice in left_out(run, "attack"))
        for part in (part for part in run.parts if part.errors and part.kind != "attack"):
            yield Notice("bad", part.name, f"{count(part.errors, 'row')} ended in error.")
        if run.repaired and run.repaired.doubts:
            why = " and ".join(run.repaired.doubts)
            advice = " Raise --budget." if "budget_limited" in run.repaired.blocking else ""
            yield Notice("warning", "No verdict on the repair", f"Behind it, {why}.{advice}")
        if run.repaired and (falls := got_worse(run.repaired.change)):
            yield Notice("warning", "Behind the repair", falls)


def left_out(run: AuditRun, *kinds: str) -> Iterator[Notice]:
    """Yield a notice for each reason for which an audit left out parts of these kinds."""
    reasons: dict[str, list[str]] = {}
    for part in (part for part in run.parts if part.kind in kinds):
        if part.status == "left out":
            reasons.setdefault((part.note or "").removeprefix(f"{part.name} "), []).append(
                part.name
            )
    for reason, names in reasons.items():
        yield Notice("plain", f"Left out ({', '.join(names)})", reason)


def probe_notes(run: AuditRun, parts: AuditPartRecords) -> list[str]:
    """Return the definitions and notes that a reader needs for an audit's probe findings."""
    about: dict[str, list[str]] = {}
    for part in (part for part in run.parts if part.name in parts.verdicts):
        for note in filter(None, [part.note, *parts.probes[part.name][0].notes]):
            about.setdefault(note, []).append(part.name)
    measures = " ".join(text for name, text in _MEASURES.items() if name in parts.probes)
    notes = [f"{', '.join(names)}: {note}" for note, names in about.items()]
    return [measures, *notes] if measures else notes


def gates(run: AttackRun, summary: AttackSummary) -> Iterator[Notice]:
    """Yield a notice for each gate's result."""
    for gate in summary.gates:
        if gate.passed and run.format < FORMAT:
            advice = "An earlier robustkit passed models that should fail. Run the command again."
            yield Notice("warning", "Gate passed by earlier rules", f"{gate.message} {advice}")
        elif gate.passed:
            yield Notice("good", "Gate passed", gate.message)
        else:
            yield Notice("bad", "Gate failed", gate.message)


def method(run: AttackRun) -> Iterator[str]:
    """Describe the precision and the helper models that the run used."""
    if (used := run.arithmetic) is not None:
        how = f"Searched in {used.search}, decided in {used.verdicts}, on {used.device}."
        if used.search == used.verdicts:
            how = "Ran on the model's own forward pass."
        yield f"{how} {used.note or ''}".strip()
    if helpers := run.resources | ({"judge": run.judge.model} if run.judge else {}):
        named = "; ".join(f"{role}: {name}" for role, name in helpers.items())
        yield f"{named[0].upper()}{named[1:]}."
