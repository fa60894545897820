"""The page of `train`."""

from collections.abc import Sequence
from pathlib import Path

from robustkit.core.errors import count, listing
from robustkit.reports.blocks import (
    Block,
    Charts,
    Command,
    Figure,
    Headline,
    Notice,
    Page,
    Paragraph,
    TableBlock,
    section,
)
from robustkit.reports.pages import commands, messages
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.probe import Lines, Series
from robustkit.runs.train import Epoch, TrainRun, TrainSummary

_DEV_COLUMNS = ("Dev loss", "Accuracy", "F1", "AUC")


class TrainPage(Page):
    def __init__(
        self, run: TrainRun, found: TrainSummary, epochs: Sequence[Epoch], folder: Path
    ) -> None:
        self.run, self.found, self.epochs, self.folder = run, found, epochs, folder
        self.missing = run.missing_files(folder)
        self.is_saved = bool(found.best_epoch or run.files) and not self.missing
        classes = f" for {listing(run.model.classes, FEW_CLASSES)}" if run.dev_rows else ""
        self.title = f"Training {run.model.name}{classes}"
        rows = messages.rows_of(run.data, run.train_rows)
        if run.dev:
            rows += f"; dev: {messages.rows_of(run.dev, run.dev_rows)}"
        elif run.dev_rows:
            rows += f"; dev: {count(run.dev_rows, 'row')} held out"
        self.about = messages.about(rows, run.seconds, run.texts_sent)

    def summary(self) -> list[Block]:
        step = commands.explained(self._next_step(), self.run) if self.is_saved else None
        return [
            *self._unfinished(),
            *self._findings(),
            *self._faults(),
            *(Notice("warning", "", note) for note in self._notes()),
            *section("Deploying it", self._deployment()),
            *section("Next step", step, stands_alone=True),
            *section("Training", self._epoch_table(), _curves(self.epochs)),
        ]

    def details(self) -> list[Block]:
        return [*commands.settings(self.run)]

    def footer(self) -> list[Block]:
        return [messages.saved_in(self.folder, ".")] if self.is_saved else []

    def _unfinished(self) -> list[Notice]:
        found = self.found
        return messages.unfinished(found.status, found.epochs, self.run.schedule.epochs, "epoch")

    def _notes(self) -> Sequence[str]:
        return self.run.notes

    def _findings(self) -> list[Block]:
        """Say which epoch was kept, and give its dev accuracy."""
        accuracy, select = self.found.dev_accuracy, self.run.schedule.select
        kept = f"Epoch {self.found.best_epoch}"
        if not accuracy:
            return []
        if self.run.dev_may_be_seen:
            doubt = (
                f"{kept} was kept. The model may have been trained on the dev rows, and then "
                "their figures flatter. Give --dev FILE with rows that it never saw."
            )
            return [Notice("warning", "", doubt)]
        why = (
            f"{kept} has the best dev {select}. Those rows selected the epoch, so test the model "
            "on other rows."
        )
        verdict = f"The model is right on {accuracy.value:.1%} of the dev rows."
        return [
            Headline(verdict, [Figure("Dev accuracy", accuracy, is_main=True)]),
            Paragraph(f"{kept} was kept." if select == "last" else why),
        ]

    def _faults(self) -> list[Notice]:
        found = []
        if self.found.dev and self.found.dev.constant:
            text = (
                "It gives every dev row the same answer, so no attack can flip it. Train for "
                "longer or on more rows. If you use a defense, make it weaker."
            )
            found.append(Notice("bad", "The model learnt nothing", text))
        if self.missing:
            lack = f"{self.folder} lacks {', '.join(self.missing)}."
            text = f"{lack} The same command with --fresh trains it again."
            found.append(Notice("bad", "The model is gone", text))
        return found

    def _deployment(self) -> Command | None:
        return None

    def _next_step(self) -> Command:
        why, model = "Measure it on rows that it has not seen.", str(self.folder)
        if "smoothing.json" in self.run.files:
            return Command(why, commands.command(["certify", model, "DATA"], {}))
        if not self.run.model.classes:
            why = "It has no head yet. Train it on labelled rows."
            return Command(why, commands.command(["train", model, "DATA"], {}))
        return self._attack(why)

    def _attack(self, why: str) -> Command:
        options = self.run.settings.model_dump(include={"max_length", "redact"})
        return Command(why, commands.command(["attack", str(self.folder), "DATA"], options))

    def _epoch_table(self) -> TableBlock:
        lines = {
            epoch.index: [
                str(epoch.index + 1),
                f"{epoch.loss:.3f}",
                *(f"{value:.3f}" for name, value in epoch.dev or () if name != "constant"),
                "kept" if epoch.index + 1 == self.found.best_epoch else "",
            ]
            for epoch in self.epochs
        }
        dev = _DEV_COLUMNS if any(epoch.dev for epoch in self.epochs) else ()
        return TableBlock(["Epoch", "Loss", *dev, ""], list(lines.values()))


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
