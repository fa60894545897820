"""A training run's summary on one screen."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.reports.attack import cells
from robustkit.reports.layout import grid, rows_of, stacked, unfinished
from robustkit.reports.terminal import count, plain
from robustkit.runs.training import Epoch, TrainRun, TrainSummary

_HEADER = ("Epoch", "Loss", "Dev loss", "Accuracy", "F1", "AUC", "")


def training_summary(
    run: TrainRun, summary: TrainSummary, epochs: Iterable[Epoch], folder: Path
) -> Group:
    dev = rows_of(run.dev, run.dev_rows) if run.dev else f"{count(run.dev_rows, 'row')} held out"
    title = [
        plain(f"Training {run.model.name} for {', '.join(run.model.classes)}", "bold"),
        plain(f"{rows_of(run.data, run.train_rows)}; dev: {dev}; {run.seconds:,.1f} s", "dim"),
    ]
    lines = {
        epoch.index: [
            str(epoch.index + 1),
            *(f"{value:.3f}" for value in (epoch.loss, *epoch.dev.model_dump().values())),
            "kept" * (epoch.index + 1 == summary.best_epoch),
        ]
        for epoch in epochs
    }
    finding: list[RenderableType] = []
    footer = [plain(note, "dim") for note in run.notes]
    if summary.status != "finished":
        footer.append(unfinished(summary.epochs, run.schedule.epochs, "epoch"))
    if summary.dev_accuracy:
        value, rows, interval = cells(summary.dev_accuracy)
        finding.append(
            plain(
                f"Epoch {summary.best_epoch} has the best dev {run.schedule.select}, and is right "
                f"on {value} of the dev rows ({rows}, {interval}). Those rows chose it, so measure "
                "on others."
            )
        )
        footer.append(
            plain(f"Saved in {folder}. Next: robustkit attack {shlex.quote(str(folder))} DATA")
        )
    return stacked([title, [grid(_HEADER, lines.values())] if lines else [], finding, footer])
