"""The commands that make a run folder. A docstring's last paragraph is its example."""

from pathlib import Path
from typing import Annotated, Any

import typer

import robustkit
from robustkit.cli.options import (
    CONFIG,
    FRESH,
    JSON,
    OUT,
    TEXT,
    CommandOption,
    Data,
    LabelledData,
    ModelArgument,
    RequiredData,
    TrainableModel,
    options_of,
    taking,
)
from robustkit.cli.output import Reply, reply
from robustkit.runs import settings

_RUN = (OUT, FRESH, CONFIG, JSON)
_CHECKPOINT = OUT._replace(about="The folder for the checkpoint. Default: in ./runs.")
_DEV = CommandOption(
    "dev", "FILE", "Rows that choose the best epoch. Default: a tenth of the data.", "Training"
)
_UNSEEN = CommandOption(
    "dev", "FILE", "Rows that MODEL was not trained on, to attack before and after hardening."
)
_OF_PROBES = (
    CommandOption(
        "train", "FILE", "Labelled rows. Default: those that MODEL was trained on.", "Training"
    ),
    CommandOption(
        "tuned", "DIR[,DIR]", "Checkpoints fine-tuned from MODEL, to compare with.", "Heads"
    ),
    CommandOption(
        "control", "DIR[,DIR]", "For negation-finetune: checkpoints of a control task.", "Heads"
    ),
)
_LISTS = ("attack", "threat", "probe", "defense")
_COLUMNS = "text_column label_column labels"


@taking(OUT, FRESH, JSON, main="out fresh json")
def demo(**options: Any) -> Reply:
    """Attack DistilBERT, repair it and attack it again; writes ./runs/demo/report.html."""
    return reply(robustkit.demo, **options)


@taking(
    *options_of(settings.AuditSettings),
    *_RUN,
    main=f"limit positive parts budget preprocess shield fail_under baseline {_COLUMNS} out",
    hidden=settings.NOT_FOR_AUDITS,
)
def audit(model: ModelArgument, data: RequiredData, **options: Any) -> Reply:
    """Attack and probe 100 rows, or --limit, and write a report. The same command resumes.

    Example: robustkit audit my-checkpoint test.csv --positive spam --limit 30
    """
    return reply(robustkit.audit, model, data, **options)


@taking(
    *options_of(settings.AttackSettings),
    TEXT,
    *_RUN,
    main=f"limit positive threat attack budget preprocess fail_under baseline {_COLUMNS} out",
)
def attack(model: ModelArgument, data: Data = None, **options: Any) -> Reply:
    """Attack a classifier on each row of DATA. The same command resumes.

    Example: robustkit attack my-checkpoint test.csv --threat typo --limit 100
    """
    return reply(robustkit.attack, model, data, **options)


@taking(
    *(
        flag._replace(kind=list[str] | None) if flag.name in _LISTS else flag
        for flag in options_of(settings.CompareSettings)
    ),
    *_RUN,
    main=f"attack threat probe limit positive fpr train defense seeds workers {_COLUMNS} out",
    hidden=("shield",),
)
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL... DATA",
            help="The models, of which the first is the control, and then the labelled rows. A "
            "folder of harden may end in +repair or +shield.",
        ),
    ],
    **options: Any,
) -> Reply:
    """Compare models or defenses by attacks and probes, in one table. The same command resumes.

    Example: robustkit compare my-checkpoint hardened test.csv --threat typo --limit 100
    """
    if len(arguments) < 2:
        raise robustkit.InputError("Give the models, and then DATA.")
    return reply(robustkit.compare, arguments[:-1], arguments[-1], **options)


@taking(
    *options_of(settings.ProbeSettings, without={"epochs", "vectors", "negatives"}),
    TEXT,
    *_RUN,
    main=f"text target limit set {_COLUMNS} out",
)
def explain(
    model: ModelArgument,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A file of rows, or an attack's run.")
    ] = None,
    **options: Any,
) -> Reply:
    """Score each word by several methods, and show a heat map.

    Example: robustkit explain my-checkpoint --text "The plot drags."
    """
    return reply(robustkit.explain, model, data, **options)


@taking(
    *options_of(settings.ProbeSettings),
    TEXT,
    _DEV,
    *_OF_PROBES,
    *_RUN,
    main=f"text limit set train {_COLUMNS} out",
)
def probe(
    name: Annotated[str, typer.Argument(metavar="NAME", help="`robustkit list` shows the probes.")],
    model: ModelArgument,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA", help="A data file or an attack's run. The probes of heads take corpora."
        ),
    ] = None,
    **options: Any,
) -> Reply:
    """Find a model's shortcuts, or test its explanations. The same command resumes.

    Example: robustkit probe shortcuts my-checkpoint test.csv
    """
    source = data[0] if data and len(data) == 1 else data or None
    return reply(robustkit.probe, name, model, source, **options)


@taking(
    *options_of(settings.TrainSettings),
    _DEV,
    *_RUN,
    _CHECKPOINT,
    main=f"out dev epochs max_length set {_COLUMNS}",
)
def train(model: TrainableModel, data: LabelledData, **options: Any) -> Reply:
    """Train a classifier, and keep its best epoch. The same command resumes.

    Example: robustkit train bilstm train.csv --out my-checkpoint
    """
    return reply(robustkit.train, model, data, **options)


@taking(
    *options_of(settings.HardenSettings),
    _UNSEEN,
    *_RUN,
    _CHECKPOINT,
    main=f"out dev positive windows defense threat epochs set {_COLUMNS}",
)
def harden(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="As for train. Any other model that attack takes gets the repair alone.",
        ),
    ],
    data: LabelledData,
    **options: Any,
) -> Reply:
    """Train a classifier to be harder to fool, and fit its repair. The same command resumes.

    Example: robustkit harden my-checkpoint train.csv --dev dev.csv --out hardened
    """
    return reply(robustkit.harden, model, data, **options)


@taking(
    *options_of(settings.CertifySettings, without={"language", "precision", "batch_size"}),
    TEXT,
    *_RUN,
    main="text limit set text_column label_column out",
)
def certify(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A folder that harden wrote with ranmask or safer."),
    ],
    data: Data = None,
    **options: Any,
) -> Reply:
    """Certify how many words can change without changing a smoothed model's answer.

    Example: robustkit certify smoothed test.csv --limit 100
    """
    return reply(robustkit.certify, model, data, **options)
