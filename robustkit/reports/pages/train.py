"""The pages of `train`, `harden` and `certify`."""

from collections.abc import Sequence
from pathlib import Path

from robustkit.reports.blocks import (
    Block,
    Charts,
    Command,
    Figure,
    Headline,
    Page,
    Paragraph,
    TableBlock,
    partial,
    section,
)
from robustkit.reports.clean_changes import changes_section
from robustkit.reports.pages import certify, commands, harden
from robustkit.reports.pages.comparison import changed_rows
from robustkit.reports.pages.deployment import deployment
from robustkit.reports.pages.messages import Notice
from robustkit.reports.terminal import train
from robustkit.runs.attack.compare import Difference
from robustkit.runs.attack.task import task_type
from robustkit.runs.certify import CertifyRun, CertifySummary
from robustkit.runs.harden import AttackedModel, BeforeAndAfter, DetectorRates, HardenRun
from robustkit.runs.probe import Lines, Series
from robustkit.runs.train import Epoch, TrainRun, TrainSummary


def training_page(
    run: TrainRun,
    summary: TrainSummary,
    epochs: Sequence[Epoch],
    folder: Path,
    difference: Difference | None = None,
    attacks: Sequence[Block] = (),
) -> Page:
    """Build the page of `train` or `harden`.

    `difference` and `attacks` come from the attacks before and after hardening.
    """
    head: list[Block] = []
    hardening = run if isinstance(run, HardenRun) else None
    if hardening and hardening.evaluation:
        head = _before_and_after(hardening, hardening.evaluation)
    elif hardening and hardening.detection and not run.dev_may_be_seen:
        head = _detection(hardening.detection.held)
    elif run.dev_may_be_seen and not hardening:
        head = [Notice("warning", "", train.finding(run, summary))] if summary.best_epoch else []
    elif summary.dev_accuracy and not run.dev_may_be_seen:
        head = [
            Headline(
                f"The model is right on {summary.dev_accuracy.value:.1%} of the dev rows.",
                [Figure("Dev accuracy", summary.dev_accuracy, is_main=True)],
            ),
            Paragraph(train.finding(run, summary)),
        ]
    step = Command("Measure it on rows that it has not seen.", train.next_step(run, folder))
    step = commands.explained(step, run)
    progress = partial(summary.status, summary.epochs, run.schedule.epochs, "epoch")
    if progress and hardening and not hardening.is_trained:
        progress = [Notice("warning", "", harden.UNFINISHED)]
    notes = harden.notes(hardening) if hardening else run.notes
    epochs = harden.shown_epochs(hardening, epochs) if hardening else epochs
    table = TableBlock(*train.epoch_cells(epochs, summary)) if epochs else None
    opening: list[Block] = [
        *progress,
        *head,
        *train.constant_model_notice(summary),
        *train.missing_files_notice(run, folder),
        *(Notice("warning", "", note) for note in notes),
        *section(
            "Deploying it", deployment(hardening.as_deployed(), folder) if hardening else None
        ),
        *section("Next step", step if run.files else None, stands_alone=True),
    ]
    details: list[Block] = [
        *changes_section(hardening.clean_changes if hardening else None, run.settings),
        *section("Training", _curves(epochs), table),
        *(changed_rows(difference) if difference else ()),
        *section("Each attack in full", *attacks),
        *commands.settings(run),
    ]
    title = harden.title(run) if isinstance(run, HardenRun) else train.title(run)
    return Page(title, f"{train.rows_and_time(run)}. Intervals are 95%.", opening, details)


def _before_and_after(run: HardenRun, found: BeforeAndAfter) -> list[Block]:
    names, sides = harden.side_names(run, found), found.sides
    first, last = next(iter(sides)), next(reversed(sides))
    rate = task_type(run.settings).quality
    scope = f" under {found.threat.name}" if found.threat else ""
    figures = [
        Figure(names[name], side.robust, [f"robust {rate}", *_clean(side)], name == last)
        for name, side in sides.items()
    ]
    before, now = sides[first].robust, sides[last].robust
    verdict = f"Robust {rate}{scope} is {now.value:.1%} as deployed" if now else ""
    verdict += f", against {before.value:.1%} before" if before and first != last else ""
    if not now or any(harden.doubts(found, (first, last))):
        verdict = "The attacks are unreliable, so they give no verdict"
    return [
        Headline(f"{verdict}.", figures),
        *harden.doubts(found),
        Paragraph(harden.verdict(run, found)),
        *section("Before and after", TableBlock(*harden.comparison_table(run, found))),
    ]


def _detection(rates: DetectorRates) -> list[Block]:
    figures = [
        Figure("Recall", rates.recall, is_main=True),
        Figure("False positives", rates.false_positive_rate),
    ]
    return [Headline(f"On the dev rows, the detector has {harden.rates(rates)}.", figures)]


def _clean(side: AttackedModel) -> list[str]:
    return [f"{side.clean.value:.1%} without edits"] if side.clean else []


def _curves(epochs: Sequence[Epoch]) -> Charts | None:
    if not epochs:
        return None
    numbers: list[float] = [epoch.index + 1 for epoch in epochs]
    losses = {"training": Series(numbers, [epoch.loss for epoch in epochs])}
    panels = [Lines("Loss", ("Epoch", "Loss"), losses)]
    if dev := [epoch.dev for epoch in epochs if epoch.dev]:
        losses["dev"] = Series(numbers, [each.loss for each in dev])
        accuracy = {"dev": Series(numbers, [each.accuracy for each in dev])}
        panels.append(Lines("Clean accuracy on dev", ("Epoch", "Accuracy"), accuracy))
    return Charts(panels)


def certificate_page(run: CertifyRun, summary: CertifySummary) -> Page:
    """Build the page of `certify`."""
    rates, name = summary.certified_accuracy, "Certified accuracy"
    bands = [(rate.low, rate.high) for rate in rates]
    curve = Series(list(range(len(rates))), [rate.value for rate in rates], bands)
    chart = Lines(f"{name} against words changed", ("Words changed", name), {name: curve}, True)
    outcomes = [(outcome, rows) for outcome, rows in summary.outcomes.items() if rows]
    opening: list[Block] = [
        *partial(summary.status, summary.rows, run.data.sampled, "row"),
        *(_certified(run, summary) if rates else [Paragraph("No row has been tested.")]),
        *certify.notices(summary),
    ]
    details: list[Block] = [
        *section("Rows by outcome", TableBlock(["Outcome", "Rows"], outcomes)),
        *section(
            "By radius",
            Charts([chart]) if rates else None,
            TableBlock(["Words changed", name], list(enumerate(rates))),
        ),
        *commands.settings(run),
    ]
    return Page(
        certify.title(run), f"{certify.sample(run, summary)}. Intervals are 95%.", opening, details
    )


def _certified(run: CertifyRun, summary: CertifySummary) -> list[Block]:
    unedited, at_one_word, *_ = summary.certified_accuracy
    figures = [
        Figure("Without edits", unedited),
        Figure("Certified accuracy at one word", at_one_word, is_main=True),
        Figure("Abstains", summary.abstention_rate),
    ]
    verdict = f"{at_one_word.value:.1%} of the rows are certified against the change of one word."
    return [Headline(verdict, figures), Paragraph(certify.meaning(run))]
