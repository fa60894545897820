"""A folder for each class with a file for each text, as IMDb and 20 Newsgroups are published."""

from collections.abc import Collection
from pathlib import Path

from robustkit.core.errors import InputError, describe
from robustkit.core.files import text_of
from robustkit.data.tables import Table

_LAYOUT = "A folder as DATA holds a folder for each class, with a file for each text"


def read_folder(path: Path, encoding: str, tables: Collection[str]) -> Table:
    """Read one text from each file, skipping hidden files and folders.

    `tables` lists the extensions of table files, which are refused as texts.
    """
    from sklearn.datasets import load_files

    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run folder. Only explain and agreement take an attack's run as DATA; "
            "`robustkit export` turns one into a file."
        )
    try:
        names = load_files(path, load_content=False, shuffle=False).filenames
    except OSError as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None
    table = Table(str(path), ["text", "label"])
    for file in map(Path, names):
        if file.name.startswith(".") or file.parent.name.startswith("."):
            continue
        if file.is_dir():
            raise InputError(f"{file} is a folder. {_LAYOUT}. Did you mean {file.parent}?")
        if Path(file.name.lower().removesuffix(".gz")).suffix in tables:
            raise InputError(f"{file} is a table. {_LAYOUT}. Give the table itself.")
        table.files.append(f"{file.parent.name}/{file.name}")
        table.add([text_of(file, encoding, is_row=True).rstrip("\r\n"), file.parent.name])
    if not table.rows:
        raise InputError(f"{path} is not a run folder, and holds no texts. {_LAYOUT}.")
    return table
