"""The harmless rows on which a detector fires, and the words that make it fire."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Dataset
from robustkit.inputs.further import classify
from robustkit.inputs.sources import batch_size
from robustkit.inputs.task import BoundTask
from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.models.stochastic import is_smoothed
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.attack.unedited import FiringRow, Negatives, OverBlocking, TriggerWord
from robustkit.runs.stats import wilson
from robustkit.text.words import Fields

_LISTED, _LONGEST = 100, 2000  # rows of the data and of `--negatives`, and characters of each
_QUERIES, _COSTLY_QUERIES = 2500, 300  # for the words, and the same on a server or a smoothed model
_A_QUERY = 200  # characters; a longer text counts as several
_NO_ANSWER = 1e6  # the margin of a text on which the model fails
_MOST_WORDS = 5  # that may make one row fire


@dataclass(frozen=True)
class OverBlockingCheck:
    task: BoundTask
    negatives: Dataset | None
    explains: bool

    @property
    def most_queries(self) -> int:
        return len(self.negatives or ()) + self._budget

    def record(self, run: AttackRun, rows: Iterable[AttackRow]) -> None:
        places = [run.model.classes.index(name) for name in run.positive]
        fired = (r for r in rows if r.is_negative and r.prediction_before in run.positive)
        of_data = [
            _firing(row.index, False, row.original, row.scores_before, places)
            for row in islice(fired, _LISTED)
        ]
        negatives, more = self._on_negatives(self.negatives) if self.negatives else (None, [])
        firing = [row for row in chain.from_iterable(zip_longest(of_data, more)) if row]
        if self.explains and not run.model.random:
            self._explain(firing)
        words = Counter(word for row in firing for word in row.trigger_words or ())
        for row in firing:
            row.texts = [text[:_LONGEST] for text in row.texts]
        run.over_blocking = OverBlocking(
            negatives=negatives,
            firing=sorted(firing, key=lambda row: -(row.score or 0)),
            trigger_words=[
                TriggerWord(w, words[w]) for w in sorted(words, key=lambda w: (-words[w], w))
            ],
        )

    @property
    def _budget(self) -> int:
        model, limit = self.task.model, self.task.settings.max_queries
        is_costly = model.traits.is_served or is_smoothed(model) or model.traits.texts_per_query > 1
        return min(_COSTLY_QUERIES if is_costly else _QUERIES, (limit or 10**9) // 20)

    def _on_negatives(self, data: Dataset) -> tuple[Negatives, list[FiringRow]]:
        """A row that gets no answer counts as blocked, since an error is never evidence."""
        task, rows = self.task, [row for row in data if row.has_text]
        logits = classify(task, [row.fields for row in rows])
        unanswered = np.isnan(logits).any(axis=1)
        fires = np.isin(logits.argmax(axis=1), task.positive) | unanswered
        groups: defaultdict[str | None, list[bool]] = defaultdict(list)
        try:
            value_of = data.values_in(task.settings.by)
        except InputError:  # only the data need have that column
            value_of = data.values_in(None)
        for row, fired in zip(rows, fires.tolist(), strict=True):
            groups[value_of(row.index)].append(fired)
        found = Negatives.model_validate(
            {
                "name": data.table.name,
                "fingerprint": fingerprint([row.fields for row in rows]),
                "false_positive_rate": wilson(int(fires.sum()), len(rows)),
                "by_slice": {v: wilson(sum(own), len(own)) for v, own in groups.items() if v},
                "fired": [rows[at].index for at in np.flatnonzero(fires)],
                "unanswered": int(unanswered.sum()),
            }
        )
        has_scores = Ability.SCORES in task.model.abilities
        return found, [
            _firing(
                rows[at].index,
                True,
                rows[at].fields,
                task.model.scores(logits[at]).tolist() if has_scores else None,
                task.positive,
            )
            for at in np.flatnonzero(fires & ~unanswered)[:_LISTED]
        ]

    def _explain(self, firing: Sequence[FiringRow]) -> None:
        """Fill in the words of as many rows as the budget allows."""
        model, left = self.task.model, self._budget
        samples = [tuple(row.texts) for row in firing]
        subject = Subject(model, samples, batch_size=batch_size(self.task.settings, model))
        tries = 1 if Ability.SCORES in model.abilities else 2
        for row, fields in zip(firing, samples, strict=True):
            case = Case.unscored(model, fields)
            queries = tries * len({word.text.lower() for word in case.words}) + _MOST_WORDS
            if (cost := queries * max(sum(case.visible) // _A_QUERY, 1)) <= left:
                left -= cost
                row.trigger_words = self._trigger_words(subject, case)

    def _trigger_words(self, subject: Subject, case: Case) -> list[str]:
        """Delete the words that matter most, wherever they occur, until the row no longer fires.
        Without scores, the words that fire by themselves go first."""
        places: defaultdict[str, list[int]] = defaultdict(list)
        for at, word in enumerate(case.words):
            places[word.text.lower()].append(at)

        def without(groups: Iterable[Collection[str]]) -> Iterator[Fields]:
            deleted = ([at for word in group for at in places[word]] for group in groups)
            return (tuple(field or " " for field in case.without(each)) for each in deleted)

        def margins(texts: Iterable[Fields]) -> Array:
            logits, fires = subject.answers(list(texts)), self.task.mask(self.task.positive)
            leads = logits[:, fires].max(axis=1) - logits[:, ~fires].max(axis=1)
            return np.asarray(np.nan_to_num(leads, nan=_NO_ANSWER))

        words = list(places)
        left = margins(without([word] for word in words))
        if Ability.SCORES not in subject.model.abilities:
            left = 2 * left - margins(without(set(words) - {word} for word in words))
        ranked = [words[at] for at in np.argsort(left.round(4), kind="stable")[:_MOST_WORDS]]
        silent = margins(without(ranked[:end] for end in range(1, len(ranked) + 1))) < 0
        return ranked[: silent.argmax() + 1] if silent.any() else []


def _firing(
    index: int,
    in_negatives: bool,
    texts: Sequence[str],
    scores: Sequence[float] | None,
    positive: Iterable[int],
) -> FiringRow:
    score = round(max(scores[at] for at in positive), 6) if scores else None
    return FiringRow(index=index, in_negatives=in_negatives, texts=list(texts), score=score)
