"""The `probe` and `explain` verbs."""

from collections.abc import Sequence
from typing import Any, Unpack

from robustkit.api.options import ExplainOptions, ProbeOptions
from robustkit.api.redaction import redactable
from robustkit.api.results import AttackResult, ProbeResult
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.probes.base import Probe
from robustkit.probes.run import run_probe


@redactable
def probe(
    name: str | Probe[Any],
    model: Any,
    data: Any = None,
    *,
    text: str | Sequence[str] | None = None,
    train: DataSource | None = None,
    dev: DataSource | None = None,
    tuned: Any = None,
    control: Any = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Unpack[ProbeOptions],
) -> ProbeResult:
    """Find a model's shortcuts or test its explanations, and save the run. The same call resumes.

    Args:
        name: One of the probes that `robustkit list` shows, or a `RowProbe` object.
        model: As for `attack`. The probes that train also take `"bilstm"`, `"cnn"` or `"average"`.
        data: The rows to measure on, as for `attack`. `agreement` also takes an attack's run, and
            the probes of heads take a corpus or a list of them.
        text: One text, or the two of a pair, in place of `data`.
        train: The training rows for a probe that trains. The default is those that `train` used.
        dev: The rows that choose each trained model's best epoch.
        tuned: For the probes of heads, a model that was fine-tuned from `model`, or a list of them.
        control: For `negation-finetune`, such models from a control task.
        out: The run folder. The default is under `./runs`, and follows from the other arguments.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `limit=200` or `set={"permutation.shuffles": 20}`.
    """
    files = {"text": text, "train": train, "dev": dev, "tuned": tuned, "control": control}
    call = opt.Call.of({**options, **files}, config, out, fresh, progress)
    rows = data._files.path if isinstance(data, AttackResult) else data
    return ProbeResult(run_probe(name, model, rows, call))


def explain(model: Any, data: Any = None, **options: Unpack[ExplainOptions]) -> ProbeResult:
    """Score each word by several attribution methods.

    The default methods are those of decomposition, leave-one-out and gradient-weighted attention
    that fit the model. Attention, rollout, gradients and Shapley values can be picked too.

    Args:
        model: As for `attack`.
        data: The rows to explain. Given an attack's run, it also measures how far each explanation
            moves under the attack.
        **options: As for `probe`. `set={"explain.methods": "attention,shapley"}` picks methods,
            and `target="spam"` explains that class.
    """
    return probe("explain", model, data, **options)
