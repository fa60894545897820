"""The names of a served model's outputs, in the order that the data's numbers would mean."""

import re
from collections.abc import Sequence

from robustkit.core.errors import listing
from robustkit.models.black_box import BadOutput
from robustkit.models.served.formats.base import Prediction, WireFormat
from robustkit.text.names import fold, truth, whole

_DEFAULT_NAME = re.compile(r"LABEL_(\d+)")


def name_outputs(
    api: WireFormat, trial: Sequence[Prediction], labels: Sequence[str], model: str
) -> Sequence[str]:
    """Return no names where the scores' own keys, or `--labels`, are all there is to go by.

    `labels` are the data's.
    """
    scores = trial[0].scores
    if isinstance(scores, dict):
        if len(scores) == 1:  # it is the second of two classes, or the only label that can fire
            return list(scores) if isinstance(trial[0].label, list) else ()
        if set(api.classes) == scores.keys():
            return api.classes
        numbered = [f"LABEL_{index}" for index in range(len(scores))]
        return numbered if set(numbered) == scores.keys() else ()
    return _by_top_labels(trial, api, labels, model)


def _by_top_labels(
    trial: Sequence[Prediction], api: WireFormat, labels: Sequence[str], model: str
) -> Sequence[str]:
    """Scores without names take those that the server gives to each text's largest score."""
    rows = [(each.scores, each.label) for each in trial if isinstance(each.scores, list)]
    seen = {
        (scores.index(max(scores)), label)
        for scores, label in rows
        if isinstance(label, str) and whole(label) is None and truth(label) is None
    }
    names, given = dict(seen), [*map(fold, api.options.labels)]
    if not seen or (width := len(rows[0][0])) < 2:
        return ()
    if not len(seen) == len(names) == len(set(names.values())):
        return ()  # the server decides by a rule of its own, so its labels show no order
    if given:
        for index, name in names.items():
            if fold(name) in given and given.index(fold(name)) != index:
                raise BadOutput(
                    f"--labels has {name} in place {given.index(fold(name)) + 1}, but it is "
                    f"output {index + 1} of {model}. Give them in the model's order."
                )
        is_renamed = len(names) == width and not {*map(fold, names.values())} & set(given)
        return [names[index] for index in range(width)] if is_renamed else ()
    if all(name == f"LABEL_{index}" for index, name in names.items()):
        return [f"LABEL_{index}" for index in range(width)]
    unseen = [index for index in range(width) if index not in names]
    written = {fold(label): label for label in labels if any(map(str.isalpha, label))}
    others = written.keys() - map(fold, names.values())
    if len(unseen) == len(others) == 1 and len(written) == width:
        names[unseen.pop()] = written[others.pop()]
    if unseen and (written or api.label_decides):
        raise BadOutput(
            f"{model} has {width} outputs, and its trial call named only "
            f"{listing(f'{name} (output {i + 1})' for i, name in sorted(names.items()))}. Name "
            "them all, in order, with --labels A,B."
        )
    return () if unseen else [names[index] for index in range(width)]
