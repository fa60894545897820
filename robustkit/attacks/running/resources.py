"""Loads what a run's recipes need: a language, vectors, a corpus and helper models."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.parts import INDEX, VECTORS, Resources, UnlabeledCorpus, WrongLanguage
from robustkit.core.errors import IncompatibleError, InputError, listing
from robustkit.data.dataset import Dataset, DataSource
from robustkit.inputs.sources import find_language, read_texts, sampled_strings
from robustkit.lexicon.vectors import Vectors, read_vectors
from robustkit.runs.settings import AttackSettings, DataSettings
from robustkit.text.languages import (
    CHINESE,
    ENGLISH,
    OTHER,
    detect_script,
    language_name,
)
from robustkit.text.words import Fields

_INDEXED = 100_000  # rows at most
_EXAMPLES = 20_000  # rows from which `append` takes its words


class AttackInputs(NamedTuple):
    """What the attacks read from files and from the data, before the model loads."""

    language: str
    script: str
    vectors: Vectors | None
    corpus: UnlabeledCorpus


def read_attack_inputs(
    settings: AttackSettings, dataset: Dataset, field: int | None
) -> AttackInputs:
    language = find_language(settings, dataset, field)
    script = language
    if language not in (ENGLISH, CHINESE, OTHER):
        script = detect_script(sampled_strings(dataset, field)) or ENGLISH
    vectors = read_vectors(Path(settings.vectors).expanduser()) if settings.vectors else None
    name = "the data"
    if settings.unlabeled:
        name, dataset = Path(settings.unlabeled).name, read_unlabeled(settings.unlabeled, settings)

    def texts() -> list[str]:
        rows = dataset.sample(_INDEXED, seed=0)
        return list(dict.fromkeys(string for row in rows for string in row.fields))

    return AttackInputs(language, script, vectors, UnlabeledCorpus(name, texts))


def read_unlabeled(path: DataSource, settings: DataSettings) -> Dataset:
    """Read unlabelled texts, by the data's own column names if the file has them."""
    try:
        return read_texts(path, settings.text_column, settings)
    except InputError:
        return read_texts(path, (), settings)


def examples(
    dataset: Dataset, classes: Mapping[str, int | None]
) -> Iterator[tuple[Fields, int | None]]:
    for row in dataset.sample(_EXAMPLES, seed=0):
        yield row.fields, classes.get(row.label or "")


def prepare_recipes(
    recipes: Sequence[Recipe], resources: Resources, settings: AttackSettings
) -> None:
    """Prepare every recipe, and refuse a file that none of them uses."""
    for recipe in recipes:
        try:
            recipe.prepare(resources)
        except WrongLanguage as need:
            raise wrong_language(recipe.name, need, resources.language, settings) from None
    files = {"--vectors": (settings.vectors, VECTORS), "--unlabeled": (settings.unlabeled, INDEX)}
    for flag, (path, role) in files.items():
        if path and role not in resources.used:
            raise InputError(f"{flag} is not used by {listing(settings.attack)}. Leave it out.")


def wrong_language(
    name: str, need: WrongLanguage, language: str, settings: DataSettings
) -> IncompatibleError:
    source = "--language gives" if settings.language else "the data is in"
    way_out = {
        CHINESE: "standard, semattack, pwws and transforms work in Chinese.",
        OTHER: "--threat unicode, --threat evasion and --synonyms FILE work in any language.",
    }.get(
        language,
        "--threat typo works in any Latin script, and --threat unicode and --synonyms FILE in any "
        "language." + " If the data is English, add --language en." * (not settings.language),
    )
    return IncompatibleError(f"{name} {need}, and {source} {language_name(language)}. {way_out}")
