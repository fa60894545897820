"""The `certify` verb."""

from collections.abc import Sequence
from typing import Any, Unpack

from robustkit.api.options import CertifyOptions
from robustkit.api.redaction import redactable
from robustkit.api.results import CertifyResult
from robustkit.data.dataset import DataSource
from robustkit.defenses.certificates import certify_data
from robustkit.inputs import options as opt
from robustkit.inputs.sources import data_source


@redactable
def certify(
    model: Any,
    data: DataSource | None = None,
    *,
    text: str | Sequence[str] | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Unpack[CertifyOptions],
) -> CertifyResult:
    """Certify how many words can change without changing a smoothed model's answer.

    The same call resumes.

    Args:
        model: A folder that `harden` wrote with `ranmask` or `safer`.
        data: As for `attack`.
        text: One text, or the two of a pair, in place of `data`.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's options. `set={"certify.draws": 5000}` tightens the bounds.
    """
    call = opt.Call.of(options, config, out, fresh, progress)
    return CertifyResult(certify_data(model, data_source(data, text), call))
