"""What a repair changes in clean rows, for the terminal and for a page."""

from rich.console import RenderableType

from robustkit.core.errors import count
from robustkit.reports.blocks import Paragraph, Section, TableBlock, section
from robustkit.reports.terminal.text import plain, spelled
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import CleanChanges
from robustkit.runs.settings import Settings

_ON_SCREEN, _ON_PAGE = 5, 25


def changes_line(found: CleanChanges | None, settings: Settings) -> list[RenderableType]:
    if found is None:
        return []
    listed = ", ".join(
        f"{old} → {new}" + (f" ({times:,} times)" if times > 1 else "")
        for old, new, times in found.top_words[:_ON_SCREEN]
    )
    return [plain(_share(found, settings) + (f" Most often: {listed}." if listed else ""))]


def changes_section(found: CleanChanges | None, settings: Settings) -> list[Section]:
    if found is None:
        return []
    rows = [(spelled(old), spelled(new), times) for old, new, times in found.top_words]
    advice = "Check that these are mistakes, and not names or terms of your field."
    return section(
        "What the repair changes in clean rows",
        Paragraph(f"{_share(found, settings)} {advice}" if rows else _share(found, settings)),
        TableBlock(["Written", "Passed on as", "Times"], rows[:_ON_PAGE]),
    )


def _share(found: CleanChanges, settings: Settings) -> str:
    rows = count(found.rows.total, task_type(settings).clean_row)
    if not found.words.count:
        return f"The repair changes no word in {rows}."
    return (
        f"The repair changes {found.rows.count:,} of {rows}, and {found.words.value:.2%} of all "
        "their words."
    )
