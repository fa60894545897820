"""The `compare` verb."""

import os
from pathlib import Path
from typing import Any, Unpack

from robustkit.api.options import CompareOptions
from robustkit.api.redaction import redactable
from robustkit.api.results import CompareResult
from robustkit.comparing.run import compare_models
from robustkit.core.errors import InputError
from robustkit.core.files import replacing
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.reports.formats.html import as_html
from robustkit.reports.formats.model_table import as_latex
from robustkit.reports.formats.tables import write_table
from robustkit.runs.folder import LATEX, REPORT, TABLE


@redactable
def compare(
    models: Any,
    data: DataSource,
    *,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Unpack[CompareOptions],
) -> CompareResult:
    """Compare models, or the defenses of one model, by attacks and probes, in one table.

    The same call resumes. A call with more models, methods or seeds reuses the finished cells.

    Args:
        models: A list of models, each as for `attack`. The first is the control. With `defense`,
            the one model to harden, as for `harden`.
        data: Labelled rows, in any form that `attack` takes.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the comparison that the folder holds, with its hardened models.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `attack="standard,textfooler"` or `seeds=3`. Each
            item of `threat` and `defense` is one value of that flag, as in
            `defense=["freelb", "moco,adversarial"]`. All four kinds of method also take objects.

    Returns:
        The saved comparison. Its `summary.table` has the figures.
    """
    is_pair = isinstance(models, tuple) and len(models) == 2 and hasattr(models[1], "encode")
    is_pair = is_pair and not isinstance(models[1], str | os.PathLike)  # a network and a tokenizer
    sources = list(models) if isinstance(models, list | tuple) and not is_pair else [models]
    if not sources:
        raise InputError("Give the models to compare.")
    call = opt.Call.of(options, config, out, fresh, progress)
    return CompareResult(compare_models(sources, data, call, _draw))


def _draw(folder: Path) -> None:
    result = CompareResult(folder)._for_display()
    write_table(folder / TABLE, result.run.table)
    for name, text in {REPORT: as_html(result._page()), LATEX: as_latex(result.run.table)}.items():
        with replacing(folder / name) as file:
            file.write(text)
