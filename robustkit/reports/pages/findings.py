"""An attack's findings in sentences: the verdict, what it covers, and the reasons for doubt."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import Notice
from robustkit.reports.pages import classes
from robustkit.reports.pages.messages import flagged
from robustkit.runs.attack.gates import reasons_to_doubt
from robustkit.runs.attack.records import (
    OTHER_EDITS,
    AttackRow,
    AttackRun,
    AttackSummary,
    Fitted,
    Outcome,
    Skip,
    ThreatInfo,
)
from robustkit.runs.attack.task import task_of
from robustkit.runs.audit import REPAIR, AuditRun, Repaired
from robustkit.runs.shield import SHIELD
from robustkit.runs.stats import Fraction

NEGATIVE = "negative"
_SELECTIONS = {"transforms": "transforms.kinds", "tricks": "tricks.classes"}
_WORTH_SAYING = 0.05  # a smaller mean would be printed as 0.0
_A_WORD = 5  # characters; swaps for longer words add fewer, which is not worth saying


_INCOMPLETE = {"budget_limited", "gradient_masking", "long_words", "low_coverage", "wrong_language"}
"""The flags that say only that the search may have missed flips."""


def fixes_of(run: AttackRun) -> dict[str, Repaired]:
    """What an audit measured behind its repair and its shield, where that can be relied on."""
    tried = {REPAIR: run.repaired, SHIELD: run.shielded} if isinstance(run, AuditRun) else {}
    return {
        name: each for name, each in tried.items() if each and each.headline and not each.doubts
    }


def repair_of(run: AttackRun) -> Repaired | None:
    """The fix that the verdict names: the shield, if one was tried."""
    return next(reversed(fixes_of(run).values()), None)


def verdict(run: AttackRun, summary: AttackSummary) -> str:
    success = summary.success_rate
    is_incomplete = any(flag.blocking and flag.name in _INCOMPLETE for flag in summary.flags)
    # The flips of an incomplete search are real, so it still shows that the model can be fooled.
    flags = [f for f in summary.flags if not (f.name in _INCOMPLETE and success and success.count)]
    finished = summary.model_copy(update={"status": "finished", "flags": flags})
    if doubts := list(reasons_to_doubt(finished)):
        return f"This run gives no verdict, since {' and '.join(doubts)}."
    if success is None:
        return (
            task_of(run).without_attack(summary) or "No row was attacked, so there is no verdict."
        )
    sentence = _finding(run, summary, success)
    if run.has_bypass and "overflow" not in summary.by_kind:
        sentence += f", {'and' if success.count else 'but'} long padding gets texts past it"
    if is_incomplete and success.count < success.total:
        sentence += ", and a complete search may do more"
    elif repaired := repair_of(run):
        sentence += f", and {_gain(summary, repaired)}"
    if summary.status != "finished":
        return f"So far, {sentence}."
    return f"{sentence[0].upper()}{sentence[1:]}."


def _gain(summary: AttackSummary, repaired: Repaired) -> str:
    before, after = (r.value if r else 0 for r in (summary.headline_rate, repaired.headline))
    if not summary.robust_rate:
        return f"{after:.1%} behind {repaired.called}"
    if after <= before:
        return f"{repaired.called} does not raise it"
    return f"{repaired.called} brings it back to {after:.1%}"


def _finding(run: AttackRun, summary: AttackSummary, success: Fraction) -> str:
    clean, robust, task = summary.clean_rate, summary.robust_rate, task_of(run)
    if not (clean and robust):
        return task.success(success.value)
    if robust.count == clean.count:
        return f"no edit that was tried lowers {task.subject}, which is {clean.value:.1%}"
    return f"edits cut {task.subject} from {clean.value:.1%} to {robust.value:.1%}"


def threats(*runs: AttackRun) -> list[str]:
    """Return a line that names the runs' threats, or no line if none is recorded."""
    known = [run.threat.described() for run in runs if run.threat]
    known += [limits for run in runs for limits in _own_limits(run)]
    return [f"{'Threats' if len(known) > 1 else 'Threat'}: {'; '.join(known)}."] if known else []


def _own_limits(run: AttackRun) -> Iterator[str]:
    """Describe `transforms`, `tricks` and any other attack whose own edits the user has limited."""
    settings = run.settings
    rate, words = settings.max_edit_rate, settings.max_edits
    for name in run.attacks_with_own_edits:
        if name in _SELECTIONS:
            kinds = settings.set.get(_SELECTIONS[name])
            name += f" ({', '.join(kinds)})" if kinds else ""
            name += "" if rate or words else ", on any number of words"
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
    names = [threat.name, *own] if threat else own
    return f"under the worst of {len(names)} attacks" if names[4:] else f"under {' + '.join(names)}"


def apart(summary: AttackSummary) -> str:
    """Say which of the hidden and encoded kinds flip rows."""
    kinds = [f"{k} ({count(n.count, 'row')})" for k, n in summary.by_kind_apart.items() if n.count]
    why = "Not counted, since they evade only if the next reader decodes them"
    return f"{why}: {', '.join(kinds)}." if kinds else ""


def not_tried(run: AttackRun) -> str:
    """Say which kinds of edit the run did not test."""
    groups = {
        "threat": [name for name in run.untried if name not in OTHER_EDITS],
        "attack": [name for name in run.untried if name in OTHER_EDITS],
    }
    names = [
        f"the {what}{'s' if len(n) > 1 else ''} {', '.join(n)}" for what, n in groups.items() if n
    ]
    return f"Not tried: {'; '.join(names)}." if names else ""


def fitted(run: AttackRun) -> list[str]:
    """Name what the run's attacks fitted, such as a trigger, and say how it was made."""
    return [_fitted(name, found, run) for name, found in run.fitted.items()]


def _fitted(name: str, found: Fitted, run: AttackRun) -> str:
    if not found.fitted_on:
        return f'The {name} "{found.value}" was tried on each row.'
    fitting = f"{count(len(found.fitted_on), 'other row')}, with {found.queries:,} queries"
    if not found.value:
        return f"No {name} was found: nothing helped on {fitting}."
    aim = task_of(run).direction(found.aim)
    return f'The {name} "{found.value}" leads {aim}. It was fitted on {fitting}.'


def pilots(run: AttackRun) -> Iterator[str]:
    for name, pilot in run.pilots.items():
        rows = f"{count(len(pilot.rows), 'row')}, with {pilot.queries:,} more queries"
        yield f"The pilot of {name} tried the forms of seed {run.settings.seed} on {rows}."


def outcomes(summary: AttackSummary) -> dict[str, int]:
    """The rows of each outcome. A detector's negative rows were scored, and so are not skipped."""
    rows = {outcome.value: n for outcome, n in summary.outcomes.items()}
    rows[NEGATIVE] = summary.negatives
    rows[Outcome.SKIPPED] -= summary.negatives
    return {outcome: n for outcome, n in rows.items() if n}


def outcome_counts(summary: AttackSummary) -> str:
    names = {NEGATIVE: "negative (scored, not attacked)"}
    seen = (f"{n:,} {names.get(o, o.replace('_', ' '))}" for o, n in outcomes(summary).items())
    return f"Rows: {', '.join(seen) or 'none yet'}"


def meaning(run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow]) -> str:
    """Say how far the headline rate can be trusted, and what a flip took."""
    success = summary.success_rate
    if success is None:
        why = "none is positive" if summary.negatives else "none could be used"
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
        causes = {"too close to call": run.model.random, "no label": summary.non_labels}
        was = [cause for cause, applies in causes.items() if applies]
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
    if seen[None]:
        finding += f", and did not check {count(seen[None], 'flip')} by other edits"
    return f"; the judge {finding}."


def notices(run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow]) -> Iterator[Notice]:
    """Yield the flags, and warnings about single classes, unused rows and missing labels."""
    yield from map(flagged, summary.flags)
    yield from (Notice("warning", *note) for note in classes.notes(run, summary))
    first: dict[Outcome, AttackRow] = {}
    unused: Counter[Outcome] = Counter()
    used = (Skip.NEGATIVE, Skip.BROKEN)
    for row in (row for row in rows if not (row.outcome.counts or row.skip in used)):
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
