"""Where candidates come from: attributions, the data's phrases, the model's vocabulary, and lists.

A nomination is no evidence. It only decides what is worth a test.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from robustkit.lexicon import chinese
from robustkit.lexicon.entities import entities
from robustkit.models.vocabulary import vocabulary_of
from robustkit.probes.attribution.methods import Explained, MethodOptions, explain, fits
from robustkit.probes.inputs import passes
from robustkit.probes.shortcuts.hosts import Candidate, Host, Inserter
from robustkit.repair.tables import general_repair
from robustkit.runs.shortcuts import Source
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.phrases import Phrase, runs, written

_LONGEST_PHRASE, _LONGEST_WORD, _READ = 3, 30, 400  # words, characters, and words of a row
_FEWEST_ROWS = 3  # that hold a phrase of several words
_BOUND, _LIFT = 0.25, 3  # such a phrase's share of its rarer part's rows, and how far over chance
_DECOMPOSED = 12  # queries that cost as much as decomposing one row
_LONGEST_ROW = 600  # characters that are attributed


class Phrases:
    """The words of some rows, and the runs of them that belong together."""

    def __init__(self, rows: Sequence[Host]) -> None:
        self.rows: defaultdict[Phrase, set[int]] = defaultdict(set)
        """The places, among the given rows, of those that hold each phrase."""
        self._spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for place, row in enumerate(rows):
            words = [word for word in row.text.words[:_READ] if len(word.text) <= _LONGEST_WORD]
            lower = [word.text.lower() for word in words]
            for word, key in zip(words, lower, strict=True):
                self._spellings[key][word.text] += 1
            for run in runs(row.text, words, _LONGEST_PHRASE):
                self.rows[tuple(lower[run.start : run.stop])].add(place)
        self._total = len(rows)
        self.units = {each for each in self.rows if len(each) == 1 or self._belongs_together(each)}

    def count(self, phrase: Phrase) -> int:
        return len(self.rows.get(phrase, ()))

    def as_written(self, phrase: Phrase) -> str:
        return written([self._spellings[word].most_common(1)[0][0] for word in phrase])

    def _belongs_together(self, phrase: Phrase) -> bool:
        if (rows := self.count(phrase)) < _FEWEST_ROWS:
            return False
        splits = (
            (self.count(phrase[:at]), self.count(phrase[at:])) for at in range(1, len(phrase))
        )
        return all(rows >= max(_BOUND * min(a, b), _LIFT * a * b / self._total) for a, b in splits)


class Nominations:
    """Each class's candidates in several rankings, and what nominated each."""

    def __init__(self, inserter: Inserter, rows: Sequence[Host]) -> None:
        self._subject, self._rows, self._language = inserter.subject, rows, inserter.language
        self._score = inserter.roughly
        self.phrases = Phrases(rows)
        self.sources: defaultdict[Candidate, list[Source]] = defaultdict(list)
        self._ranks: defaultdict[Candidate, float] = defaultdict(lambda: math.inf)

    def ranked(self) -> list[Candidate]:
        """A candidate stands as high as in the best of its rankings."""
        return sorted(self._ranks, key=lambda each: (self._ranks[each], each))

    def by_attribution(self, queries: int) -> None:
        """Rank phrases by how much they support the answer. Wrong answers are explained first."""
        subject, phrases = self._subject, self.phrases
        method = "decomposition" if fits(subject, "decomposition") else "leave-one-out"
        texts = []
        for row in sorted(self._rows, key=lambda row: row.label == row.predicted):
            fields = tuple(field[:_LONGEST_ROW] for field in row.text.fields)
            deletions = sum(word.start < _LONGEST_ROW for word in row.text.words)
            queries -= _DECOMPOSED if method == "decomposition" else deletions
            if queries < 0:
                break
            texts.append(fields)
        scores: defaultdict[Candidate, list[float]] = defaultdict(list)
        for each in self._explained(texts, method):
            words, own = each.case.words, each.scores[method]
            for run in runs(each.case.text, words, _LONGEST_PHRASE):
                if (phrase := tuple(words[at].text.lower() for at in run)) in phrases.units:
                    candidate = Candidate(phrases.as_written(phrase), each.case.predicted)
                    scores[candidate].append(float(own[run.start : run.stop].sum()))
        # One row counts half, so that a phrase which matters in several rows goes first.
        self._add("attribution", {each: sum(s) / (len(s) + 1) for each, s in scores.items()})

    def by_company(self) -> None:
        """Rank phrases by how closely they go with an answer. That needs no scores and no query."""
        answers = np.array([row.predicted for row in self._rows])
        usual, scores = np.bincount(answers) / len(answers), {}
        for phrase in self.phrases.units:
            if (rows := self.phrases.count(phrase)) >= _FEWEST_ROWS:
                seen = np.bincount(answers[list(self.phrases.rows[phrase])], minlength=len(usual))
                z = (seen - rows * usual) / np.sqrt(rows * usual * (1 - usual) + 1e-9)
                scores[Candidate(self.phrases.as_written(phrase), int(z.argmax()))] = z.max()
        self._add("data", scores)

    def by_themselves(self, texts: int, of_vocabulary: int) -> None:
        """Score words alone: the listed ones, the data's commonest, and then those of the model's
        vocabulary. Common words stand in for a vocabulary that is unknown."""
        phrases, known = self.phrases, vocabulary_of(self._subject.model)
        units = sorted(phrases.units, key=lambda each: (-phrases.count(each), each))
        groups: dict[Source, Iterable[str]] = {
            "list": islice(_interleaved(entities(self._language)), texts // 2),
            "data": map(phrases.as_written, units),
            "vocabulary": filter(self._is_word, chain(known, self._common_words(bool(known)))),
        }
        asked: dict[str, tuple[str, Source]] = {}
        for source, words in groups.items():
            most = texts + (of_vocabulary if known and source == "vocabulary" else 0)
            for word in words:
                if len(asked) >= most:
                    break
                asked.setdefault(word.lower(), (word, source))
        first = self._rows[0].text.fields[:-1]  # of a pair
        logits = self._score([(*first, word) for word, _ in asked.values()], 1 if first else 8)
        logits = np.nan_to_num(logits - logits.mean(axis=1, keepdims=True))
        leads = logits - np.median(logits, axis=0)
        scores: defaultdict[Source, dict[Candidate, float]] = defaultdict(dict)
        for (word, source), own in zip(asked.values(), leads, strict=True):
            scores[source][Candidate(word, int(own.argmax()))] = own.max()
        for source, each in scores.items():
            self._add(source, each)

    def _add(self, source: Source, scores: dict[Candidate, float]) -> None:
        places: Counter[int] = Counter()
        for each in sorted(scores, key=lambda each: (-round(scores[each], 4), each)):
            if scores[each] > 0:
                places[each.label] += 1
                self._ranks[each] = min(self._ranks[each], places[each.label])
                self.sources[each] += [] if source in self.sources[each] else [source]

    def _explained(self, texts: Sequence[tuple[str, ...]], method: str) -> Iterator[Explained]:
        subject = self._subject
        for group in passes(subject, texts):
            try:
                cases = [case for case in subject.cases([texts[at] for at in group]) if case.words]
                yield from (
                    explain(subject, cases, [method], MethodOptions("margin")) if cases else ()
                )
            except Exception:  # The model fails on one of these texts, and the others nominate.
                continue

    def _is_word(self, word: str) -> bool:
        if self._language == CHINESE:
            return is_chinese(word)
        return len(word) > 2 and (word.isascii() or self._language != ENGLISH)

    def _common_words(self, has_vocabulary: bool) -> Iterator[str]:
        """A Chinese tokenizer has characters, and so needs the words too."""
        if self._language == CHINESE:
            yield from chinese.common_words(20_000)
        elif self._language == ENGLISH and not has_vocabulary:
            frequencies = general_repair(ENGLISH).speller.words
            yield from sorted(frequencies, key=lambda word: (-frequencies[word], word))


def _interleaved(listed: Iterable[str]) -> list[str]:
    """The lists are by kind and by alphabet. This order lets a small budget sample them all."""
    return sorted(listed, key=lambda entry: entry[::-1])
