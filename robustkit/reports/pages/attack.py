"""The pages of `attack` and `audit`. An audit's page is an attack's, with its parts added."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robustkit.reports import classes, edit_marks, messages
from robustkit.reports.pages import commands
from robustkit.reports.pages.advice import next_steps
from robustkit.reports.pages.blocks import (
    Block,
    Charts,
    Examples,
    Headline,
    Page,
    Paragraph,
    TableBlock,
    partial,
    section,
)
from robustkit.reports.pages.probe import ranking_section
from robustkit.reports.terminal.layout import sample_of
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, CurvePoint, Outcome
from robustkit.runs.audit import AuditPartRecords, AuditRun
from robustkit.runs.probe import Lines, Series

_OUTCOMES = {
    Outcome.SKIPPED: "Not attacked, and left out of the headline",
    Outcome.ERROR: "The attack or the model failed; left out of every rate",
    Outcome.WRONG: "Misclassified before any edit",
    Outcome.FOOLED: "An edit flipped the answer",
    Outcome.SUSPECT: "Flipped, but the judge doubts that the meaning is kept",
    Outcome.UNDECIDED: "An answer was too close to call, or was no label; not counted as robust",
    Outcome.NO_CANDIDATES: "Nothing could be edited",
    Outcome.PROVED: "Every allowed text was tried, and none flips",
    Outcome.OUT_OF_BUDGET: "The queries or samples ran out without a flip",
    Outcome.SURVIVED: "The search ended without a flip",
}


def attack_page(
    run: AttackRun,
    summary: AttackSummary,
    rows: Sequence[AttackRow],
    folder: Path,
    *,
    attacks: Sequence[AttackRun] = (),
    after_flags: Sequence[Block] = (),
    before_settings: Sequence[Block] = (),
) -> Page:
    """Build an attack's page. An audit uses the keyword arguments to add its parts."""
    about = messages.threats(*attacks or [run])
    about += [sample_of(run, summary), messages.cost(summary)]
    outcomes = [(o.replace("_", " "), n, _OUTCOMES[o]) for o, n in summary.outcomes.items() if n]
    words = [(each.word, each.flips) for each in summary.top_words if each.flips > 1]
    blocks: list[Block] = [
        *partial(summary.status, *messages.work_done(run, summary)),
        _headline(run, summary, rows),
        *messages.gates(run, summary),
        *messages.notices(run, summary, rows),
        *after_flags,
        *section("Rows by outcome", TableBlock(["Outcome", "Rows", "Meaning"], outcomes)),
        *section("What a flip takes", _curves(summary)),
        *section("Where it breaks", *_breakdowns(summary)),
        *section(
            "Words that break the model most, with their flips",
            TableBlock(["Word", "Flips"], words, flowing=True),
        ),
        *section("Next step", *next_steps(run, summary, folder)),
        *section("Examples", Examples(edit_marks.clearest_flips(rows, len(rows)))),
        *before_settings,
        *commands.settings(run, *commands.notes(list(messages.method(run))), lines=rows),
    ]
    return Page(messages.title(run), " · ".join(about), blocks)


def audit_page(
    run: AuditRun,
    summary: AttackSummary,
    rows: Sequence[AttackRow],
    folder: Path,
    parts: AuditPartRecords,
    pages: Mapping[str, Page],
) -> Page:
    """Build an audit's page. `pages` holds each part's own page, by name."""
    rates = [(name, each.headline_rate) for name, (_, each) in parts.attacks.items()]
    by_threat = TableBlock(["Kind of attack", messages.RATES[summary.headline]], rates)
    worst = Paragraph("The headline takes each row's worst outcome over these attacks.", quiet=True)
    return attack_page(
        run,
        summary,
        rows,
        folder,
        attacks=[each for each, _ in parts.attacks.values()],
        after_flags=[
            *messages.left_out(run),
            *section("Each attack alone", by_threat, worst if rates else None),
        ],
        before_settings=[
            *section(
                "Does attention explain it?",
                TableBlock(["Probe", "Finding"], list(parts.verdicts.items())),
                *commands.notes(messages.probe_notes(run, parts)),
            ),
            *ranking_section(parts.faithfulness),
            *section("Each part in full", *(page.folded(name) for name, page in pages.items())),
        ],
    )


def _headline(run: AttackRun, summary: AttackSummary, rows: Sequence[AttackRow]) -> Headline:
    beside = {name: getattr(summary, key) for key, name in messages.RATES.items()}
    if summary.outcomes[Outcome.SUSPECT]:
        beside["After the judge"] = getattr(summary, f"judged_{summary.headline}")
    if summary.outcomes[Outcome.PROVED]:
        beside["Proved robust"] = summary.proved_accuracy
    name = messages.RATES[summary.headline]
    meaning = " ".join([messages.meaning(run, summary, rows), *messages.findings(run, summary)])
    return Headline(
        name,
        beside.pop(name),
        meaning,
        beside,
        messages.scope(run),
        classes.class_rates(run, summary),
    )


def _curves(summary: AttackSummary) -> Charts | None:
    if not (summary.success_rate and summary.success_rate.count):
        return None
    name = messages.RATES[summary.headline]
    words = "Words changed or added" if summary.words_added else "Words changed"
    curves = {words: summary.by_edits, "Queries on a row": summary.by_queries}
    return Charts(
        [
            Lines(
                f"{name} against {axis.lower()}",
                (f"{axis}, at most", name),
                {name: _series(steps)},
                shares=True,
                logarithmic=steps is summary.by_queries,
            )
            for axis, steps in curves.items()
        ],
        [
            TableBlock([axis, name], [[s.within, s.rate] for s in steps])
            for axis, steps in curves.items()
        ],
    )


def _series(steps: Sequence[CurvePoint]) -> Series:
    bands = [(step.rate.low, step.rate.high) for step in steps]
    return Series([step.within for step in steps], [step.rate.value for step in steps], bands)


def _breakdowns(summary: AttackSummary) -> list[TableBlock]:
    """Tabulate the results by class, by attack and by kind of edit.

    A table with only one attack or one kind would repeat the headline, so it is left out.
    """
    keys = [key for key in messages.RATES if getattr(summary, key)]
    classes = [(name, rates) for name, rates in summary.by_class.items() if rates.rows]
    by_class, *others = [
        TableBlock(
            ["Class", "Rows", *(messages.RATES[key] for key in keys)],
            [[name, rates.rows, *(getattr(rates, key) for key in keys)] for name, rates in classes],
            "By class",
        ),
        TableBlock(
            ["Attack", "Success rate", "Queries", "Words changed", "Characters added"],
            [
                [
                    name,
                    a.success_rate,
                    a.queries,
                    "" if a.edit_rate is None else f"{a.edit_rate:.1%}",
                    "" if a.characters_added is None else f"{a.characters_added:,.1f}",
                ]
                for name, a in summary.by_attack.items()
            ],
            "By attack",
        ),
        TableBlock(
            ["Kind", "Attacked rows flipped"], list(summary.by_kind.items()), "By kind of edit"
        ),
        TableBlock(
            ["Kind", "Attacked rows flipped"],
            list(summary.by_kind_apart.items()),
            "Hidden and encoded kinds, not counted",
        ),
    ]
    return [by_class, *(table for table in others if len(table.rows) > 1)]
