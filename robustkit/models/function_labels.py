"""Inferring the classes of a function that returns labels, and the class that each label means."""

from collections.abc import Iterable, Sequence

from robustkit.core.errors import listing
from robustkit.core.redaction import shown
from robustkit.models.black_box import BadOutput
from robustkit.text.names import fold, truth, whole


def infer_classes(answers: Sequence[str], labels: Sequence[str], model: str) -> tuple[str, ...]:
    """Infer the classes from the trial call's `answers` and the data's `labels`.

    This is used when `--labels` is not given.
    """
    if all(truth(answer) is not None for answer in answers):
        return "False", "True"
    numbers = {whole(answer) for answer in answers}
    if None not in numbers:
        return _numbered({number for number in numbers if number is not None}, labels, model)
    named = [label for label in labels if any(map(str.isalpha, label))]
    if len({*map(fold, named)}) > 1 and {*map(fold, named)}.isdisjoint(map(fold, answers)):
        if any(truth(label) is None for label in named):
            raise BadOutput(
                f"{model} returned {_some(answers)}, and the data's labels are "
                f"{listing(named, 3)}. Return the labels as the data writes them."
            )
        raise BadOutput(
            f"{model} returned {_some(answers)}, and the data's labels are False "
            "and True. Give --labels A,B, with the answer that means False first."
        )
    first = (label for label in reversed([*answers, *named]) if any(map(str.isalpha, label)))
    return tuple(sorted({label.casefold(): label for label in first}.values()))


def _numbered(answers: set[int], labels: Sequence[str], model: str) -> tuple[str, ...]:
    written = {number for label in labels if (number := whole(label)) is not None}
    if min(answers) < 0:
        scale = answers | (written if min(written, default=0) < 0 else set())
        return tuple(map(str, sorted(scale if len(scale) > 1 else scale | {1})))
    if _count_from_one(labels) and max(answers) < len(labels):
        names = ",".join(sorted(labels, key=int))
        raise BadOutput(
            f"The data's classes are 1 to {len(labels)}, and {model} returned "
            f"{listing(map(str, sorted(answers)))}. If the data has a class 0 too, give "
            f"--labels 0,{names}. If not, give --labels {names}."
        )
    return tuple(map(str, range(max(*answers, *written, 1) + 1)))


def meanings(classes: Sequence[str], answers: Sequence[str]) -> dict[str, int]:
    """Map each lower-case label that the function may return to a class index.

    If the classes are named by numbers, such as -1, 0 and 1, a returned number is a name and not an
    index. The exception is a function that returns 0 although the classes count from 1. If there
    are two classes, `False` and `True` mean the first and the second. So do -1 and 1, if those are
    the trial call's `answers`.
    """
    by_name = {name.casefold(): index for index, name in enumerate(classes)}
    by_index = {str(index): index for index in range(len(classes))}
    two = len(classes) == 2
    if two and "-1" not in classes and "-1" in answers and set(answers) <= {"-1", "1"}:
        return {"-1": 0, "1": 1}
    truths = {"false": 0, "true": 1} if two else {}
    if any(whole(name) is None for name in classes):
        return truths | by_index | by_name
    return by_index if _count_from_one(classes) and "0" in answers else truths | by_name


def _count_from_one(names: Sequence[str]) -> bool:
    return len(names) > 1 and set(names) == {str(n) for n in range(1, len(names) + 1)}


def _some(answers: Iterable[str]) -> str:
    return shown(listing(sorted(set(answers)), 3))
