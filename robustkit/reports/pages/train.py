"""The pages of `train`, `harden` and `certify`."""

from collections.abc import Sequence
from pathlib import Path

from robustkit.reports.messages import Notice
from robustkit.reports.pages import commands
from robustkit.reports.pages.blocks import (
    Block,
    Charts,
    Command,
    Headline,
    Page,
    Paragraph,
    TableBlock,
    partial,
    section,
)
from robustkit.reports.pages.comparison import changed_rows
from robustkit.reports.pages.deployment import deployment
from robustkit.reports.terminal import certify, harden, train
from robustkit.runs.attack.compare import Difference
from robustkit.runs.certify import CertifyRun, CertifySummary
from robustkit.runs.harden import BeforeAndAfter, HardenRun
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
    elif summary.dev_accuracy:
        head = [Headline("Dev accuracy", summary.dev_accuracy, train.finding(run, summary))]
    step = Command("Measure it on rows that it has not seen.", train.next_step(run, folder))
    progress = partial(summary.status, summary.epochs, run.schedule.epochs, "epoch")
    if progress and hardening and not hardening.is_trained:
        progress = [Notice("warning", "", harden.UNFINISHED)]
    notes = harden.notes(hardening) if hardening else run.notes
    table = TableBlock(*train.epoch_cells(epochs, summary)) if epochs else None
    blocks: list[Block] = [
        *progress,
        *head,
        *train.constant_model_notice(summary),
        *([train.location_notice(run, folder)] if run.missing_files(folder) else []),
        *(Notice("warning", "", note) for note in notes),
        *section("Deploying it", deployment(hardening, folder) if hardening else None),
        *section("Training", _curves(epochs), table),
        *section("Next step", step if run.files else None),
        *(changed_rows(difference) if difference else ()),
        *section("Each attack in full", *attacks),
        *commands.settings(run),
    ]
    title = harden.title(run) if isinstance(run, HardenRun) else train.title(run)
    return Page(title, train.rows_and_time(run), blocks)


def _before_and_after(run: HardenRun, found: BeforeAndAfter) -> list[Block]:
    names, (*earlier, (last, deployed)) = harden.side_names(run, found), found.sides.items()
    rate = "recall" if run.settings.positive else "accuracy"
    beside = {names[name]: side.robust for name, side in earlier}
    beside[f"Clean {rate} now"] = deployed.clean
    scope = f"under {found.threat.name}" if found.threat else ""
    scope += f", {names[last].lower()}"
    headline = Headline(
        f"Robust {rate}", deployed.robust, harden.verdict(run, found), beside, scope
    )
    table = TableBlock(*harden.comparison_table(run, found))
    return [headline, *harden.doubts(found), *section("Before and after", table)]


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
    beside = {"Without edits": rates[0] if rates else None, "Abstains": summary.abstention_rate}
    outcomes = [(outcome, rows) for outcome, rows in summary.outcomes.items() if rows]
    blocks: list[Block] = [
        *partial(summary.status, summary.rows, run.data.sampled, "row"),
        Headline(f"{name} at one word", rates[1], certify.meaning(run), beside)
        if rates
        else Paragraph("No row has been tested."),
        *certify.notices(summary),
        *section("Rows by outcome", TableBlock(["Outcome", "Rows"], outcomes)),
        *section(
            "By radius",
            Charts([chart]) if rates else None,
            TableBlock(["Words changed", name], list(enumerate(rates))),
        ),
        *commands.settings(run),
    ]
    return Page(certify.title(run), certify.sample(run, summary), blocks)
