"""What `verify` found, in words."""

from rich.console import Group

from robustkit.core.errors import count
from robustkit.reports.terminal.attack import cells
from robustkit.reports.terminal.text import plain
from robustkit.runs.attack.records import Verification

_SHOWN = 5


def verification_summary(found: Verification) -> Group:
    lines = [plain(_finding(found), "" if found.passed else "bold red")]
    for name, rate in reversed(found.fitted_rates.items()):
        share, counts, interval = cells(rate)
        scope = f"the run's rows that it gets right, leaving out any class that the {name} aims at"
        lines.insert(0, plain(f"The {name} flips {share} ({counts}; {interval}) of {scope}."))
    if found.mode == "replay" and found.same_weights is False:
        warning = "Its weights, tokenizer or config are not those that the run attacked."
        lines.append(plain(warning, "bold red"))
    if found.non_labels:
        replies = f"On {count(found.non_labels, 'row')} the reply was no label, which is no flip."
        lines.append(plain(replies))
    lines += [plain(f"  Row {m.index}: {m.reason}.") for m in found.mismatches[:_SHOWN]]
    if len(found.mismatches) > _SHOWN:
        lines.append(plain(f"  {len(found.mismatches) - _SHOWN:,} more; --json lists them all."))
    return Group(*lines)


def _finding(found: Verification) -> str:
    successes = count(found.successes, "saved success", "saved successes")
    if not found.successes:
        return "The run has no saved success to replay."
    if found.rate is None:
        return f"{found.model} is already wrong on the originals of all {successes}."
    if found.mode == "replay":
        return f"Replayed {found.rate.count:,} of {successes} on {found.model}."
    share, counts, interval = cells(found.rate)
    return (
        f"Transfer to {found.model}: {share} ({counts}; {interval}). Of the {successes}, only "
        "those whose original text it gets right are counted. Transfer does not measure its "
        "robustness: attack it directly for that."
    )
