"""A verb's count of the texts that it sends, and the limit on them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, count
from robustkit.core.hashing import fingerprint
from robustkit.core.metering import Meter, active_meter, is_ledger_of, metering
from robustkit.core.progress import log_progress
from robustkit.inputs import options as opt
from robustkit.inputs.sources import model_source
from robustkit.models import Model
from robustkit.models.options import is_url
from robustkit.runs.settings import FREE_ON_RESUME, GateSettings, ServerSettings
from robustkit.text.words import Fields, Text

_TRIAL_TEXTS = 500  # more than the calls before the first row usually need
_BESIDE_WORDS = 100  # queries for a row, beside those for each word
_HEADROOM = 2  # for confirmations and retries
_SAMPLES = 4  # times as many texts for a stochastic model


@contextmanager
def metered(verb: str, model: Any, data: Any, call: opt.Call) -> Iterator[Meter]:
    """Count a verb's texts from its first trial call.

    That call comes before the run's folder is known. So an unfinished run of the same command is
    looked for first, whose texts count toward the limit too.
    """
    options = call.options
    limit = opt.validate(ServerSettings, {"max_queries": options.get("max_queries")}).max_queries
    if (limit or is_url(model)) and process_group().size > 1:
        raise InputError("A served model and --max-queries need one process. Use --concurrency.")
    with metering(limit) as meter:
        if meter.root is meter:
            meter.say = partial(log_progress, shown=call.shown)
            fixed = {k: v for k, v in options.items() if k not in FREE_ON_RESUME and v is not None}
            plain = {k: str(v) for k, v in fixed.items() if isinstance(v, str | int | float | Path)}
            given = [verb, model_source(model), model_source(data), sorted(fixed), plain]
            meter.ledger.command = fingerprint(given)
            if not call.fresh and not any(map(options.get, GateSettings.model_fields)):
                _join_unfinished_run(meter, call)
        yield meter


def _join_unfinished_run(meter: Meter, call: opt.Call) -> None:
    usual = (call.within or Path("runs")).glob("*")
    folders = sorted(usual) if call.out is None else [Path(call.out).expanduser()]
    if found := next((f for f in folders if is_ledger_of(meter.ledger.command, f)), None):
        meter.earlier = meter.ledger.open(found, meter.sent)


def limit_texts(model: Model, queries: int, is_stochastic: bool = False) -> None:
    """Say how many texts the run may send, given the most `queries` that its searches may make.

    A served model without `--max-queries` gets a limit that leaves those queries room.
    """
    meter = active_meter()
    if meter is None or meter.root is not meter or not (meter.limit or model.traits.is_served):
        return
    if meter.limit is None:
        trials = max(_TRIAL_TEXTS, _HEADROOM * meter.sent)  # padding may fill many windows
        each = model.traits.texts_per_query * (_SAMPLES if is_stochastic else 1)
        meter.limit = trials + _HEADROOM * queries * each
        why = "--max-queries sets another limit."
    else:
        why = "It stops there, and resumes under a higher --max-queries."
    meter.say(
        f"This run sends at most {count(meter.limit, 'text')} to {model.name}, with trial calls, "
        f"confirmations and retries; {meter.total:,} so far. {why}"
    )


def queries_to_explain(texts: Iterable[Fields], per_word: int) -> int:
    """What the methods that delete words, and the tests of their faithfulness, may cost."""
    return sum(per_word * len(Text(text).words) + _BESIDE_WORDS for text in texts)
