"""A training run's summary on one screen."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from robustkit.core.errors import count, listing
from robustkit.reports.pages.commands import chosen, command, model_of
from robustkit.reports.pages.deployment import REPAIR_FILE
from robustkit.reports.pages.messages import Notice, texts_sent
from robustkit.reports.terminal.attack import cells
from robustkit.reports.terminal.layout import grid, notice_text, rows_of, stacked, unfinished
from robustkit.reports.terminal.text import plain, unbroken
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.harden import HardenRun
from robustkit.runs.settings import ServerSettings, ThreatSettings
from robustkit.runs.train import Epoch, TrainRun, TrainSummary

_HEADER = ("Epoch", "Loss", "Dev loss", "Accuracy", "F1", "AUC", "")


def training_summary(
    run: TrainRun, summary: TrainSummary, epochs: Iterable[Epoch], folder: Path
) -> Group:
    head = [plain(title(run), "bold"), plain(rows_and_time(run), "dim")]
    footer = [plain(note, "dim") for note in run.notes]
    if summary.status != "finished":
        footer.append(unfinished(summary.epochs, run.schedule.epochs, "epoch"))
    if found := finding(run, summary):
        footer += location(run, folder)
    results: list[RenderableType] = [
        plain(found),
        *map(notice_text, constant_model_notice(summary)),
    ]
    return stacked([head, epoch_table(epochs, summary), results if found else [], footer])


def location(run: TrainRun, folder: Path) -> list[Text]:
    """Say where the model is saved and what to run next, or that its files are missing."""
    gone = list(map(notice_text, missing_files_notice(run, folder)))
    return gone or [plain(f"Saved in {folder}."), *_next(run, folder)]


def _next(run: TrainRun, folder: Path) -> list[Text]:
    line = next_step(run, folder)
    if REPAIR_FILE in run.files and run.model.classes and "smoothing.json" not in run.files:
        why = "Next: repeat your audit or attack with these options, and compare the two runs."
        return [plain(why), unbroken(f"  {line}")]
    return [unbroken(f"Next: {line}")]


def missing_files_notice(run: TrainRun, folder: Path) -> list[Notice]:
    missing = ", ".join(run.missing_files(folder))
    text = f"{folder} lacks {missing}. The same command with --fresh trains it again."
    return [Notice("bad", "The model is gone", text)] if missing else []


def constant_model_notice(summary: TrainSummary) -> list[Notice]:
    """Return a notice if the model gives every dev row the same prediction."""
    message = (
        "It gives every dev row the same answer, so no attack can flip it. Train for longer or "
        "on more rows. If you use a defense, make it weaker."
    )
    constant = summary.dev and summary.dev.constant
    return [Notice("bad", "The model learnt nothing", message)] if constant else []


def title(run: TrainRun) -> str:
    classes = f" for {listing(run.model.classes, FEW_CLASSES)}" * bool(run.dev_rows)
    return f"Training {run.model.name}{classes}"


def finding(run: TrainRun, summary: TrainSummary) -> str:
    """Say which epoch was kept, and give its dev accuracy."""
    if not summary.dev_accuracy:
        return ""
    if run.dev_may_be_seen:
        return (
            f"Epoch {summary.best_epoch} was kept. The model may have been trained on the dev "
            "rows, and then their figures flatter. Give --dev FILE with rows that it never saw."
        )
    value, rows, interval = cells(summary.dev_accuracy)
    right = f"is right on {value} of the dev rows ({rows}, {interval})."
    best = f"has the best dev {run.schedule.select}, and {right}"
    caveat = "Those rows selected the epoch, so test the model on other rows."
    about = right if run.schedule.select == "last" else f"{best} {caveat}"
    return f"Epoch {summary.best_epoch} {about}"


def next_step(run: TrainRun, folder: Path) -> str:
    """Return the command to run next on the trained model."""
    verb = "attack" if run.model.classes else "train"
    verb = "certify" if "smoothing.json" in run.files else verb
    if verb != "attack":
        return command([verb, str(folder), "DATA"], {})
    model = str(folder)
    kept = {*ThreatSettings.model_fields, "positive", "threshold", "windows", "max_length"}
    if isinstance(run, HardenRun) and not run.is_trained:
        model = model_of(run)
        kept |= {"labels", "prompt", "chat_template", "outputs", "batch_size"}
        kept |= ServerSettings.model_fields.keys() - {"max_queries"}
    deployed = run.as_deployed() if isinstance(run, HardenRun) else run
    options = {key: each for key, each in chosen(deployed).items() if key in kept}
    if REPAIR_FILE in run.files:
        options["preprocess"] = f"{folder / REPAIR_FILE}:repair"
    return command([verb, model, "DATA"], options, run)


def rows_and_time(run: TrainRun) -> str:
    dev = rows_of(run.dev, run.dev_rows) if run.dev else f"{count(run.dev_rows, 'row')} held out"
    dev = f"dev: {dev}; " if run.dev_rows else ""
    cost = f"{texts_sent(run.texts_sent)}{run.seconds:,.1f} s"
    return f"{rows_of(run.data, run.train_rows)}; {dev}{cost}"


def epoch_table(epochs: Iterable[Epoch], summary: TrainSummary) -> list[RenderableType]:
    header, lines = epoch_cells(epochs, summary)
    return [grid(header, lines)] if lines else []


def epoch_cells(
    epochs: Iterable[Epoch], summary: TrainSummary
) -> tuple[Sequence[str], list[list[str]]]:
    epochs = list(epochs)
    lines = {
        epoch.index: [
            str(epoch.index + 1),
            f"{epoch.loss:.3f}",
            *(f"{value:.3f}" for name, value in epoch.dev or () if name != "constant"),
            "kept" * (epoch.index + 1 == summary.best_epoch),
        ]
        for epoch in epochs
    }
    header = _HEADER if any(epoch.dev for epoch in epochs) else (*_HEADER[:2], "")
    return header, list(lines.values())
