"""A final check that no label is attacked as part of a text, in layouts that no reader detects."""

import re
from collections.abc import Sequence
from itertools import islice

from robustkit.core.errors import InputError
from robustkit.data.dataset import Dataset
from robustkit.data.label_values import is_usual_label
from robustkit.text.names import fold, whole

_ROWS, _ENDS = 1000, 100  # how many rows are checked, and how many characters at each end
_MOST, _FEWEST = 0.8, 4  # the share of rows that must show a label, and the fewest rows to judge by


def refuse_labels_in_texts(data: Dataset, classes: Sequence[str]) -> None:
    """Refuse unlabelled data whose texts start or end with a usual label or one of `classes`."""
    if data.label_indices:
        return
    rows = list(islice((row for row in data if row.has_text), _ROWS))
    if len(rows) < _FEWEST:
        return
    own = {fold(name) for name in classes}
    word = "|".join([*map(re.escape, sorted(own, key=len, reverse=True)), r"\w+"])
    places = {
        "start": re.compile(rf"^\W*(?:\d+\W+)?({word})\W"),
        "end": re.compile(rf"\W({word})\W*$"),
    }
    for place, pattern in places.items():
        labelled = []
        for row in rows:
            end = row.fields[0][:_ENDS] if place == "start" else row.fields[-1][-_ENDS:]
            label = found[1] if (found := pattern.search(fold(end))) else ""
            if whole(label) is None and (label in own or is_usual_label(label)):
                labelled.append((row, label))
        if len(labelled) >= _MOST * len(rows):
            row, label = labelled[0]
            raise InputError(
                f"Most texts of {data.table.name} {place} with a label, as {label!r} on "
                f"{data.table.where(row.index)}. Put the labels in a column of their own, named "
                "label. If they are part of the texts, give --label-column none."
            )
