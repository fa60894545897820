"""The pages of `attack` and `audit`. An audit's page is an attack's, with its parts added."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports import marks
from robustkit.reports.blocks import (
    Block,
    Cell,
    Examples,
    Figure,
    Headline,
    Kinds,
    Page,
    Paragraph,
    Samples,
    Section,
    TableBlock,
    partial,
    section,
)
from robustkit.reports.clean_changes import changes_section
from robustkit.reports.pages import breakdowns, classes, commands, messages
from robustkit.reports.pages.advice import next_steps
from robustkit.reports.pages.probe import ranking_section
from robustkit.reports.pages.verdict import kinds_that_flip, repair_of, verdict
from robustkit.reports.terminal.layout import sample_of
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Measure, Outcome
from robustkit.runs.attack.task import task_of
from robustkit.runs.audit import AuditPartRecords, AuditRun, Repaired
from robustkit.runs.stats import Fraction

SAMPLES = 3


def attack_page(
    run: AttackRun,
    summary: AttackSummary,
    rows: Sequence[AttackRow],
    folder: Path,
    *,
    audit: AuditPartRecords | None = None,
    each_attack: Sequence[Block] = (),
    parts: Sequence[Block] = (),
    notes: Sequence[str] = (),
) -> Page:
    """Build an attack's page. An audit uses the keyword arguments to add its parts."""
    attacks, flips = (audit.attacks, audit.flips) if audit else ({}, rows)
    alone = {name: each.headline_rate for name, (_, each) in attacks.items()}
    notices = list(messages.notices(run, summary, rows))
    steps = list(next_steps(run, summary, rows, folder))
    samples = Samples(marks.believable_flips(flips, SAMPLES))
    scope = [f"{line}." for line in messages.threats(*[r for r, _ in attacks.values()] or [run])]
    scope += filter(None, (messages.apart(summary), messages.not_tried(run)))
    opening: list[Block] = [
        *partial(summary.status, *messages.work_done(run, summary)),
        Headline(verdict(run, summary), _figures(run, summary, alone)),
        *messages.gates(run, summary),
        *(notice for notice in notices if notice.level == "bad"),
        *section("What gets through", Kinds(kinds_that_flip(run, summary))),
        *section("For example", samples, stands_alone=True),
        *section("Next step", *steps[:1], stands_alone=True),
        *section(
            "What the figures cover",
            Paragraph(f"{messages.meaning(run, summary, flips)} {messages.fitted(run)}".strip()),
            Paragraph(" ".join(scope)) if scope else None,
            *(notice for notice in notices if notice.level != "bad"),
        ),
    ]
    words = [(each.word, each.flips) for each in summary.top_words if each.flips > 1]
    method = [f"{messages.cost(summary)}.", *messages.method(run), *notes]
    details: list[Block] = [
        *section("After that", *steps[1:], stands_alone=True),
        *each_attack,
        *breakdowns.by_threshold(run, summary, rows, folder),
        *breakdowns.by_class(run, summary, rows),
        *section("Examples", Examples(marks.clearest_flips(rows))),
        *section("What a flip takes", *breakdowns.curves(summary)),
        *section("Where it breaks", *breakdowns.by_attack_and_kind(summary)),
        *section(
            "Words that break the model most, with their flips",
            TableBlock(["Word", "Flips"], words, flowing=True),
        ),
        *section("Rows by outcome", breakdowns.by_outcome(summary)),
        *parts,
        *commands.settings(run, *commands.notes(method), lines=rows),
    ]
    return Page(
        messages.title(run), f"{sample_of(run, summary)}. Intervals are 95%.", opening, details
    )


def audit_page(
    run: AuditRun,
    summary: AttackSummary,
    rows: Sequence[AttackRow],
    folder: Path,
    parts: AuditPartRecords,
    pages: Mapping[str, Page],
) -> Page:
    """Build an audit's page. `pages` holds each part's own page, by name."""
    return attack_page(
        run,
        summary,
        rows,
        folder,
        audit=parts,
        each_attack=[
            *_each_attack(run, summary, parts),
            *changes_section(run.clean_changes, run.settings),
        ],
        parts=[
            *section(
                "Does attention explain it?",
                TableBlock(["Probe", "Finding"], list(parts.verdicts.items())),
                *commands.notes(messages.probe_notes(run, parts)),
            ),
            *ranking_section(parts.faithfulness),
            *section("Each part in full", *(page.folded(name) for name, page in pages.items())),
        ],
        notes=[f"{n.title}: {n.text}" for n in messages.left_out(run, "repair", "probe")],
    )


def _figures(
    run: AttackRun, summary: AttackSummary, alone: Mapping[str, Fraction | None]
) -> list[Figure]:
    """Clean before robust, so that the fall reads from left to right."""
    notes: dict[Measure, list[str]] = {key: [] for key in messages.RATES}
    notes[Measure.SUCCESS_RATE].append("of the attacked rows")
    notes[Measure.FALSE_POSITIVE_RATE].append("of the negative rows")
    main = notes[summary.headline] = [messages.scope(run)]
    main += [f"{r.value:.1%} on {name}" for name, r in classes.class_rates(run, summary).items()]
    if summary.outcomes[Outcome.SUSPECT] and (judged := summary.judged_rate):
        main.append(f"{judged.value:.1%} after the judge")
    if summary.outcomes[Outcome.PROVED] and summary.proved_accuracy:
        main.append(f"{summary.proved_accuracy.value:.1%} proved robust")
    task = task_of(run)
    order = [task.clean, summary.headline, *task.costs, Measure.SUCCESS_RATE]
    figures = [
        Figure(messages.RATES[key], rate, notes[key], key == summary.headline)
        for key in dict.fromkeys(order)
        if (rate := summary.rate(key))
    ]
    if repaired := repair_of(run):
        beside = {"without edits": repaired.clean, "false positives": repaired.false_positive_rate}
        costs = ", ".join(f"{rate.value:.1%} {name}" for name, rate in beside.items() if rate)
        about = list(filter(None, [costs, _largest_gain(repaired, alone)]))
        after = [figure.is_main for figure in figures].index(True) + 1
        figures.insert(
            after,
            Figure(
                "Repair and windows" if repaired.windows else "Behind the repair",
                repaired.headline,
                about,
            ),
        )
    return figures


def _largest_gain(repaired: Repaired, alone: Mapping[str, Fraction | None]) -> str:
    """One attack that the repair cannot stop hides, in the headline, what it does to the others."""
    pairs = {
        name: (before.value, after.value)
        for name, before in alone.items()
        if before and (after := repaired.by_attack.get(name)) and after != repaired.headline
    }
    name = max(pairs, key=lambda name: abs(pairs[name][1] - pairs[name][0]), default=None)
    if name is None or pairs[name][0] == pairs[name][1]:
        return ""
    return f"{name} alone: {pairs[name][0]:.0%} to {pairs[name][1]:.0%}"


def _each_attack(run: AuditRun, summary: AttackSummary, parts: AuditPartRecords) -> list[Section]:
    if not parts.attacks:
        return []
    header = ["Kind of attack", messages.RATES[summary.headline]]
    lines: list[list[Cell]] = [[name, s.headline_rate] for name, (_, s) in parts.attacks.items()]
    note = "The headline takes each row's worst outcome over these attacks."
    if not (repaired := repair_of(run)):
        return section("Each attack alone", TableBlock(header, lines), Paragraph(note, quiet=True))
    lines = [[*line, repaired.by_attack.get(f"{line[0]}")] for line in lines]
    change = repaired.change
    finding = (
        f"Every attack was made again with {repaired.called} in front of the model. Of "
        f"{count(change.rows, 'row')}, {change.fixed:,} newly hold and {change.broken:,} newly "
        f"fail (p = {change.p:.2g})."
    )
    if change.unknown:
        finding += f" {messages.without_verdict(change.unknown)}"
    table = TableBlock([*header, "Behind the repair"], lines)
    return section("What the repair wins back", Paragraph(finding), table, Paragraph(note, True))
