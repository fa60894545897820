"""Data sets on the Hugging Face Hub, read by `datasets`."""

import re
from pathlib import Path

from robustkit.core.errors import InputError, describe, listing
from robustkit.data.tables import Table, from_python

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:(?::([\w.-]+))?:(.+))?")


def is_hub_name(path: Path) -> bool:
    """Whether a path has the form `owner/name`, `owner/name:split` or `owner/name:config:split`.

    It does not count if a local folder is called `owner`, so that a mistyped path is not sent to
    the hub.
    """
    return bool(_NAME.fullmatch(path.as_posix())) and not Path(path.parts[0]).exists()


def read_hub(given: str) -> Table:
    """Load one split of a hub data set into a table."""
    match = _NAME.fullmatch(given)
    assert match
    name, config, split = match.groups()
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"There is no file {given}. To read a data set of that name from the hub: "
            "pip install 'robustkit[datasets]'"
        ) from None
    try:
        splits = [split] if split else datasets.get_dataset_split_names(name)
        rows = datasets.load_dataset(name, config, split=splits[0]) if len(splits) == 1 else None
    except Exception as error:  # `datasets` has no base class for its errors
        raise InputError(
            f"There is no file {given}, and the hub gave no such data set ({describe(error)}). "
            "A data set is named OWNER/NAME:SPLIT or OWNER/NAME:CONFIG:SPLIT."
        ) from None
    if rows is None:
        example = "test" if "test" in splits else splits[-1]
        raise InputError(
            f"{name} has the splits {listing(splits)}. Name one, as in {name}:{example}."
        )
    table = from_python(rows, given)
    table.on_hub = True
    return table
