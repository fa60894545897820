"""The `attack` and `verify` verbs."""

from collections.abc import Sequence
from typing import Any, Unpack

from robustkit.api.options import AttackOptions, VerifyOptions
from robustkit.api.redaction import redactable
from robustkit.api.results import AttackResult, load_attack
from robustkit.attacks.running.run import attack_data
from robustkit.attacks.running.verification import verify_run
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.sources import data_source
from robustkit.runs.attack.records import Verification


@redactable
def attack(
    model: Any,
    data: DataSource | None = None,
    *,
    text: str | Sequence[str] | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Unpack[AttackOptions],
) -> AttackResult:
    """Attack a classifier on each row of the data, and save the run. The same call resumes it.

    Args:
        model: A hub name, a folder, a URL, `"file.py:name"`, a function from a list of texts to
            scores, a `Model`, or anything else that `load_model` takes.
        data: A data file, a DataFrame, or a list of strings, of dicts or of `(text, label)` tuples.
        text: One text, or the two of a pair, in place of `data`.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's options with underscores, such as `threat="typo"` or
            `limit=200`. `attack` also takes `Recipe` objects, and `threat` takes `Threat` objects.

    Returns:
        The saved run. A missed gate raises nothing, so read `result.summary.passed`.

    Raises:
        InputError: For input that cannot be used, before anything is written.
        StoppedEarly: If `max_queries` is reached or the server fails. The rows so far are saved.
    """
    call = opt.Call.of(options, config, out, fresh, progress)
    return AttackResult(attack_data(model, data_source(data, text), call).path)


@redactable
def verify(
    run: opt.PathLike | AttackResult, model: Any = None, **options: Unpack[VerifyOptions]
) -> Verification:
    """Classify every saved flip again, through the model's ordinary forward pass.

    Args:
        run: The folder or result of an attack or an audit.
        model: Another model, to measure transfer. That is the share of the flips that fool it too,
            among those whose original it gets right. A trigger is also tried on all the run's rows.
            The default is the run's own model. A served model that scores the originals as the
            run's did is taken for a copy of it, on which every flip must replay.
        **options: The model's options, such as `labels` and `device`, and `redact`.

    Returns:
        What was found. Its `passed` says whether every flip replayed.
    """
    given = opt.gather(None, {**options, "redact": None})
    return verify_run(load_attack(run)._files, model, given)
