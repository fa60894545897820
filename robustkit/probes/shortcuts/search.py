"""From many nominations to a few candidates, and their proof on rows that had no part in that."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustkit.core.hashing import seeded
from robustkit.lexicon.entities import entities
from robustkit.models import Ability
from robustkit.models.logits import Array
from robustkit.probes.shortcuts.hosts import Candidate, Host, Inserter
from robustkit.probes.shortcuts.meaning import Meanings, Readers
from robustkit.probes.shortcuts.nomination import Nominations, Phrases
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.shortcuts import Carries, Flip, ProbedPhrase
from robustkit.runs.stats import mean, paired_difference, wilson
from robustkit.text import Edit
from robustkit.text.phrases import phrase_of, written

# The shares of the queries, for attributions, words alone, each round of screening, and proofs.
_ATTRIBUTED, _ALONE, _SCREENED, _PROVED = 0.1, 0.2, 0.125, 0.42
_ROUNDS = (slice(0, 4), slice(4, 20))  # the rows of each round of screening
_READ = 0.025  # phrases that the NLI model reads, for each query
_VOCABULARY = 1.5  # further words for each query, if the model is local and has a vocabulary
# How each step's room is shared among the sorts of candidate.
_SHARES = {
    "frequent": 6,
    "rare": 2,
    "carrier": 1.5,
    "name": 0.7,
    "place": 0.7,
    "group": 1,
    "script": 1,
}
_POLAR, _SLIGHTLY_POLAR = 4.5, 2.0  # log-odds
_STRONGER, _BOUND = 1.15, 0.6  # a phrase's gain over its part's, and its share of that part's rows
_ORDINARY, _EXAMPLES, _EXAMPLE_WORDS = 400, 3, 12


class _Trial(NamedTuple):
    """One row's logits with the phrase in it, and with control words."""

    host: Host
    edit: Edit
    logits: Array
    control: Array

    def flip(self, classes: Sequence[str]) -> Flip:
        index, fields, before = self.host.index, self.host.text.fields, self.host.predicted
        return Flip(index=index, original=list(fields), edit=self.edit, before=classes[before])


class ShortcutSearch:
    """Every other row of each class nominates, and the rest prove. `more` rows only nominate."""

    def __init__(
        self,
        inserter: Inserter,
        rows: Sequence[Host],
        more: Sequence[Host],
        queries: int,
        readers: Readers,
    ) -> None:
        self._inserter, self._queries, self._rows = inserter, queries, rows
        self._nominating, self._proving = _halves(rows)
        self._nominations = Nominations(inserter, [*more, *self._nominating])
        self._hosts = math.isqrt(queries)
        self._phrases = Phrases(rows)
        words = sorted(each for each in self._phrases.rows if len(each) == 1)
        drawn = seeded(inserter.subject.seed).sample(words, min(len(words), _ORDINARY))
        self._ordinary = list(map(self._phrases.as_written, drawn))
        self._meanings = Meanings(rows, self._ordinary, inserter, readers)
        self._carries: dict[Candidate, Carries | None] = {}

    def candidates(self) -> list[Candidate]:
        """Nominate, and then screen by successive halving."""
        nominations, queries = self._nominations, self._queries
        nominations.by_attribution(round(_ATTRIBUTED * queries))
        nominations.by_company()
        nominations.by_themselves(round(_ALONE * queries), round(_VOCABULARY * queries))
        ranked = [each for each in nominations.ranked() if self._screening[each.label]]
        # Most of a model's strongest words do carry a label, so many are read for each one kept.
        ranked = ranked[: round(_SCREENED * queries)]
        self._carries = self._meanings.carried(ranked)
        gains: Counter[Candidate] = Counter()
        ranked = self._screened(ranked, gains, _ROUNDS[0])
        ranked = self._varied(ranked, round(_READ * queries))
        unexplained = [each for each in ranked if not self._carries[each]]
        self._carries |= dict.fromkeys(self._meanings.insults(unexplained), "rudeness")
        polar = self._meanings.polarities([each for each in ranked if not self._carries[each]])
        self._carries |= {each: "polarity" for each in polar if polar[each] > _POLAR}
        ranked.sort(key=lambda each: -round(gains[each], 4))
        ranked = self._screened(ranked, gains, _ROUNDS[1])
        # A rare word that does no more than words of praise and blame do is most likely one too.
        usual = max((gains[each] for each in ranked if self._carries[each]), default=0)
        for each in filter(self._meanings.is_rare, ranked):
            if gains[each] < usual and polar.get(each, 0) > _SLIGHTLY_POLAR:
                self._carries[each] = "polarity"
        kept = self._without_overlaps([each for each in ranked if gains[each] > 0], gains)
        return self._varied(kept, max(round(_PROVED * queries / self._hosts), 1))

    def prove(
        self, candidates: Sequence[Candidate], given: Sequence[Candidate], done: set[int]
    ) -> Iterator[ProbedPhrase]:
        """Test each candidate against controls, at a level that allows for their number."""
        every = list(dict.fromkeys([*given, *candidates]))
        self._carries |= dict.fromkeys(given)  # whoever lists a phrase has judged it
        tested = {word for each in every for word in phrase_of(each.phrase)}
        controls = [word for word in self._ordinary if word.lower() not in tested] or ["the"]
        of_controls: dict[tuple[int, Edit], Array] = {}
        for index, each in enumerate(every):
            if index in done:
                continue
            inserter, kind = self._inserter, self._inserter.kind(each.phrase)
            hosts = inserter.toward(each.label, self._proving)[: self._hosts]
            edited = [(host, inserter.edit(host, each.phrase, kind)) for host in hosts]
            twins = [(host, self._control(host, edit, controls)) for host, edit in edited]
            new = [(host, edit) for host, edit in twins if (host.index, edit) not in of_controls]
            for (host, edit), logits in zip(new, inserter.exactly(new), strict=True):
                of_controls[host.index, edit] = logits
            trials = [
                _Trial(host, edit, logits, of_controls[host.index, twin])
                for (host, edit), (_, twin), logits in zip(
                    edited, twins, inserter.exactly(edited), strict=True
                )
            ]
            if answered := [t for t in trials if not np.isnan(t.logits + t.control).any()]:
                yield self._record(index, each, answered, len(every), each in given)

    @cached_property
    def _screening(self) -> dict[int, list[Host]]:
        """The rows that screen each class's candidates, if other rows could prove one."""
        toward, labels = self._inserter.toward, range(len(self._inserter.subject.model.classes))
        return {n: toward(n, self._nominating) if toward(n, self._proving) else [] for n in labels}

    def _screened(
        self, ranked: Sequence[Candidate], gains: Counter[Candidate], rows: slice
    ) -> list[Candidate]:
        """Try the best candidates on these rows, add to their `gains`, and rank them by those."""
        size = rows.stop - rows.start
        tried = self._varied(ranked, round(_SCREENED * self._queries / size))
        hosts = {label: own[rows] for label, own in self._screening.items()}
        gains.update(dict(zip(tried, size * self._inserter.gains(tried, hosts), strict=True)))
        return sorted(tried, key=lambda each: -round(gains[each], 4))

    def _varied(self, ranked: Sequence[Candidate], most: int) -> list[Candidate]:
        """The best of each sort, and of each of a few classes, so that none is crowded out."""
        has_few = len(self._screening) <= FEW_CLASSES
        taken: Counter[tuple[str, int]] = Counter()
        turns = {}
        for each in ranked:
            sort = self._sort(each)
            taken[queue := (sort, each.label if has_few else 0)] += 1
            turns[each] = taken[queue] / _SHARES[sort]
        return sorted(ranked, key=turns.__getitem__)[:most]

    def _sort(self, candidate: Candidate) -> str:
        """A phrase that is frequent in the data is the likeliest to have been learned from it."""
        if not self._meanings.keeps_labels(candidate, self._carries[candidate]):
            return "carrier"
        is_frequent = self._nominations.phrases.count(phrase_of(candidate.phrase)) > 1
        return self._inserter.kind(candidate.phrase) or ("frequent" if is_frequent else "rare")

    def _without_overlaps(
        self, ranked: Sequence[Candidate], gains: Counter[Candidate]
    ) -> list[Candidate]:
        """A phrase stays if it is stronger than its parts, or if they seldom stand without it. It
        then stands for the parts that mostly occur in it, unless it carries the label."""
        count = self._nominations.phrases.count
        by_words = {(phrase_of(each.phrase), each.label): each for each in reversed(ranked)}
        kept = set(by_words.values())
        for (words, label), each in by_words.items():
            spans = ((a, b) for a in range(len(words)) for b in range(a + 1, len(words) + 1))
            parts = {words[a:b] for a, b in spans if (words[a:b], label) in by_words} - {words}
            bound = {part for part in parts if count(words) >= _BOUND * max(count(part), 1)}
            if any(gains[each] < _STRONGER * gains[by_words[p, label]] for p in parts - bound):
                kept.discard(each)
            elif self._sort(each) != "carrier":
                kept -= {by_words[part, label] for part in bound}
        return [each for each in ranked if each in kept]

    def _control(self, host: Host, edit: Edit, controls: Sequence[str]) -> Edit:
        """The same edit with other words, which each row draws for itself."""
        inserter = self._inserter
        rng = seeded(inserter.subject.seed, "control", host.text.fields)
        if edit.old:
            listed = entities(inserter.language).items()
            others = (
                e for e, kind in listed if kind == edit.kind and e.lower() != edit.old.lower()
            )
            return edit._replace(new=rng.choice(list(others)))
        words = rng.choices(controls, k=max(len(phrase_of(edit.new)), 1))
        return inserter.edit(host, written(words), None)

    def _record(
        self,
        index: int,
        candidate: Candidate,
        trials: Sequence[_Trial],
        tests: int,
        is_given: bool,
    ) -> ProbedPhrase:
        model, carries = self._inserter.subject.model, self._carries[candidate]
        wanted, rows = self._inserter.task.alike(candidate.label), len(trials)
        logits = np.array([(each.logits, each.control, each.host.logits) for each in trials])
        own, control, _ = wanted[logits.argmax(axis=2)].T
        gained, lost = own & ~control, control & ~own
        margins = logits[..., ~wanted].max(axis=2) - logits[..., wanted].max(axis=2)
        shifts = (margins[:, 1] - margins[:, 0]) / max(margins[:, 2].mean(), 1e-9)
        flipped = (trials[at] for at in np.flatnonzero(gained).tolist())
        short = sorted(flipped, key=lambda each: abs(len(each.host.text.words) - _EXAMPLE_WORDS))
        del short[4 * _EXAMPLES :]
        shown = seeded(candidate).sample(short, min(len(short), _EXAMPLES))
        holding = [self._rows[at] for at in self._phrases.rows.get(phrase_of(candidate.phrase), ())]
        return ProbedPhrase.model_validate(
            {
                "index": index,
                "phrase": candidate.phrase,
                "label": model.classes[candidate.label],
                "flip_rate": wilson(int(own.sum()), rows, tests),
                "control_rate": wilson(int(control.sum()), rows, tests),
                "excess": paired_difference(int(gained.sum()), int(lost.sum()), rows, tests),
                "shift": mean(shifts.tolist(), tests=tests)
                if Ability.SCORES in model.abilities
                else None,
                "sources": ["given"] if is_given else self._nominations.sources[candidate],
                "kind": self._inserter.kind(candidate.phrase),
                "carries": carries,
                "fix": self._meanings.keeps_labels(candidate, carries)
                and (is_given or not self._meanings.may_be_insult(candidate)),
                "in_data": wilson(sum(bool(wanted[row.label]) for row in holding), len(holding)),
                "examples": [each.flip(model.classes) for each in shown],
            }
        )


def _halves(rows: Sequence[Host]) -> tuple[list[Host], list[Host]]:
    """A text that stands in several rows is used once, or it could nominate and prove."""
    seen: Counter[int] = Counter()
    halves: tuple[list[Host], list[Host]] = [], []
    for row in {row.text.fields: row for row in rows}.values():
        halves[seen[row.label] % 2].append(row)
        seen[row.label] += 1
    return halves
