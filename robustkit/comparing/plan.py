"""The work of a comparison, as cells that each follow from their fingerprint."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.comparing.candidates import Candidate, given_models, hardened_models
from robustkit.comparing.methods import Method, Methods, Options
from robustkit.comparing.table import Column
from robustkit.core.errors import InputError, count, listing, unknown
from robustkit.core.hashing import checksum, fingerprint
from robustkit.data.dataset import DataSource, fingerprint_rows
from robustkit.data.labels import find_classes, match_labels
from robustkit.inputs.sources import data_info, model_source, read_rows, read_unlabeled, versions
from robustkit.models.options import is_url
from robustkit.probes import PROBES
from robustkit.probes.accuracy import Accuracy
from robustkit.runs.attack.task import task_type
from robustkit.runs.base import Fingerprints
from robustkit.runs.comparison import UNEDITED, CompareRun
from robustkit.runs.settings import FREE_ON_RESUME, DataSettings, VictimSettings
from robustkit.text.names import fold
from robustkit.training.splits import labelled

USUAL_FPR = 0.01
_MOST_SCORED = 10_000  # rows, or on a server `_SCORED_BY_SERVER` for each row of `--limit`
_SCORED_BY_SERVER = 10


class Trial(NamedTuple):
    """One candidate under one seed, with the key of each of its cells."""

    candidate: Candidate
    seed: int
    training: str | None
    unedited: str
    methods: dict[Column, str]


@dataclass
class ComparePlan:
    """Making one checks the options, the data and the models."""

    sources: Sequence[Any]
    data: DataSource
    methods: Methods

    def __post_init__(self) -> None:
        self.settings = settings = self.methods.settings
        self._dataset = dataset = read_rows(self.data, settings)
        if dataset.label_column is None:
            raise InputError(
                f"compare needs labels, and no column of {dataset.table.name} is known as the "
                f"label: it has {listing(dataset.table.columns)}. Name one with --label-column."
            )
        labels = {label: number for number, label in enumerate(dataset.labels())}
        rows = ((row.index, row.fields, labels[row.label or ""]) for row in dataset)
        self._data = fingerprint(list(labels), fingerprint_rows(rows))
        self._files = {
            name: self._content(getattr(settings, name))
            for name in ("train", "unlabeled", "corpus", "synonyms")
        }
        self._notes = list(self._check_training(settings.train)) if settings.train else []
        self.candidates = (
            hardened_models(self.sources, self.methods)
            if settings.train
            else given_models(self.sources, self.methods, dataset)
        )
        names = [each.name for each in self.candidates]
        if settings.against is not None and settings.against not in names:
            raise unknown("--against", settings.against, names)

    @property
    def fpr(self) -> float | None:
        """The false positive rate that thresholds are set to. None if they are left as given."""
        settings = self.settings
        if settings.threshold or not task_type(settings).costs:
            return None
        return USUAL_FPR if settings.fpr is None else settings.fpr

    @cached_property
    def unedited(self) -> Method:
        """It scores more rows than are attacked, since a sample would hide a loss of a point."""
        limit, is_served = self.settings.limit, any(map(is_url, self.sources))
        most = limit * _SCORED_BY_SERVER if limit and is_served else max(_MOST_SCORED, limit or 0)
        options = self.methods.shared(DataSettings, VictimSettings) | {"limit": limit and most}
        return Method(Column("unedited", UNEDITED), options, Accuracy.name)

    @cached_property
    def trials(self) -> list[Trial]:
        seeds = range(self.settings.seed, self.settings.seed + self.settings.seeds)
        return [self._trial(each, seed) for each in self.candidates for seed in seeds]

    def header(self) -> CompareRun:
        settings, first, dataset = self.settings, self.candidates[0], self._dataset
        is_pinned = all(each.fingerprint for each in self.candidates)
        sampled = min(settings.limit or len(dataset), len(dataset))
        run = CompareRun(
            model=first.info,
            data=data_info(self.data, dataset, sampled, {}, ()),
            settings=settings,
            models=[os.fspath(each) if model_source(each) else None for each in self.sources],
            cells=list(dict.fromkeys(self._keys())),
            fpr=self.fpr,
            notes=self._notes,
            custom_parts=self.methods.has_objects,
            versions=self.methods.versions | PROBES.versions(settings.probe) | versions(),
            fingerprints=Fingerprints(
                model=first.fingerprint,
                setup=first.fingerprint if is_pinned else None,
                data=self._data,
            ),
        )
        return CompareRun.model_validate_json(run.model_dump_json())

    def _check_training(self, path: str) -> Iterator[str]:
        """Refuse now what would spoil hours of training, and note the rows that a model may see."""
        settings, data = self.settings, self._dataset
        files = {"--train": (train := labelled(path, settings))}
        if not set(map(fold, data.labels())) <= set(map(fold, train.labels())):
            match_labels(data, settings.labels or find_classes(train))
        if settings.unlabeled:
            files["--unlabeled"] = read_unlabeled(settings.unlabeled, settings)
        for flag, other in files.items():
            texts = {row.fields for row in other if row.has_text}
            seen = sum(row.fields in texts for row in data)
            said = f"{flag} has the text of {seen:,} of the {count(len(data), 'row')} of DATA"
            if seen > len(data) / 2:
                raise InputError(f"{said}. Compare the defenses on rows that they do not learn.")
            yield from [f"{said}, on which the models may do too well."] if seen else ()

    def _keys(self) -> Iterator[str]:
        """In the order of the work. The first seed is whole before the second begins."""
        yield from (trial.training for trial in self.trials if trial.training)
        yield from (trial.unedited for trial in self.trials)
        for trial in sorted(self.trials, key=lambda each: each.seed):
            yield from trial.methods.values()

    def _trial(self, candidate: Candidate, seed: int) -> Trial:
        network: object = candidate.fingerprint or (candidate.name, model_source(candidate.source))
        training = None
        if hardening := candidate.hardening:
            options = hardening.options
            files = [self._files[name] for name in ("unlabeled", "synonyms") if name in options]
            given = candidate.fingerprint or candidate.info.name
            training = fingerprint(given, _decisive(options), self._files["train"], files, seed)
            network = training
        deployed = network, candidate.behind, self.fpr, self._data, _decisive(self.unedited.options)

        def key(method: Method) -> str:
            on = (network, self._files["corpus"]) if method.reads_corpus else deployed
            swaps = method.options.get("synonyms") and self._files["synonyms"]
            return fingerprint(on, method.column, _decisive(method.options), swaps, seed)

        every = (*self.methods.attacks, *self.methods.probes)
        keys = {method.column: key(method) for method in every}
        return Trial(candidate, seed, training, fingerprint(deployed), keys)

    def _content(self, source: str | None) -> object:
        """What a file or a folder holds. A name on the hub stands for itself."""
        if source is None or not (path := Path(source).expanduser()).exists():
            return source
        files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        return [(os.path.relpath(file, path), checksum(file)) for file in files]


def _decisive(options: Options) -> object:
    """The options that can change a result, as JSON. Files count by their content, elsewhere."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return str(getattr(value, "name", None) or getattr(value, "__name__", value))

    free = FREE_ON_RESUME - {"batch_size"} | {"unlabeled", "synonyms"}
    return plain({name: value for name, value in options.items() if name not in free})
