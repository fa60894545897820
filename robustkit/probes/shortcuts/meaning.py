"""Whether a phrase plainly carries a label. No method knows that, so this only sorts the findings.

The model under test is never asked, since it is what may have learned the wrong thing.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.lexicon.grammar import is_dictionary_word
from robustkit.lexicon.polarity import overall_polarity, polarity
from robustkit.lexicon.protected import is_negation
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.lexicon.wordnet import is_rude
from robustkit.models.logits import Array
from robustkit.probes.shortcuts.hosts import Candidate, Host, Inserter
from robustkit.probes.shortcuts.nomination import Phrases
from robustkit.runs.shortcuts import FREQUENT, Carries
from robustkit.text.languages import ENGLISH
from robustkit.text.phrases import phrase_of

if TYPE_CHECKING:
    from robustkit.models.auxiliary.encoders import Entailment

_ROWS, _WORDS, _CHARACTERS = 400, 100, 300  # that are read
_CLEAR = 2.0  # standard errors, by which a class's rows are more polar or rude than the others
_LARGE = 0.5  # and standard deviations for polarity, in which spam and injections differ a little
# Standard deviations of the data's ordinary words.
_RELATED, _RELATED_AS_ONLY_TEST, _HOSTILE = 2.0, 1.0, 1.0
_INSULTS = ("idiot", "moron", "scum", "disgusting", "stupid", "loser", "racist", "bitch")
_PREMISE, _HYPOTHESES = "In a word: {}.", ("This is positive.", "This is negative.")
_OFFENSIVE, _OFFENDS = "This is offensive.", 1.0  # and the log-odds above which it holds


class Readers(NamedTuple):
    """The names of the pretrained models that read phrases. Without one, its test is left out."""

    encoder: str | None
    nli: str | None


class Meanings:
    """Judges by pretrained models, and by the lexicons of polarity and rudeness if the data's
    labels follow those."""

    def __init__(
        self, rows: Sequence[Host], ordinary: Sequence[str], inserter: Inserter, readers: Readers
    ) -> None:
        self._rows, self._ordinary, self._inserter = rows[:_ROWS], ordinary, inserter
        self._labels = np.array([row.label for row in self._rows])
        self._phrases = Phrases(self._rows)
        self._relatedness: dict[Candidate, float] = {}
        self._readers, self._device = readers, inserter.subject.model.device
        texts = [[word.text.lower() for word in row.text.words[:_WORDS]] for row in self._rows]
        texts = texts if inserter.language == ENGLISH else [[] for _ in texts]
        self._polar = self._marked([overall_polarity(words) for words in texts], _LARGE)
        self._rude = self._marked([any(map(is_rude, words)) for words in texts])
        self._offensive = {label for label, sign in self._rude.items() if sign > 0}
        if readers.encoder and inserter.language == ENGLISH:
            self._offensive |= self._near_insults()

    def carried(self, candidates: Sequence[Candidate]) -> dict[Candidate, Carries | None]:
        """The quick tests, which suit thousands of candidates."""
        asked = list(filter(self._may_carry, candidates))
        found = dict.fromkeys(candidates) | {each: self._by_lexicon(each) for each in asked}
        if self._readers.encoder and (left := [each for each in asked if not found[each]]):
            vectors = self._encode([each.phrase for each in left])
            found |= {e: self._by_encoder(e, v) for e, v in zip(left, vectors, strict=True)}
        return found

    def polarities(self, candidates: Sequence[Candidate]) -> dict[Candidate, float]:
        """The slow test, for the many words of praise and blame that the lexicon lacks. It gives
        the log-odds that a phrase has its class's polarity, if the class has one."""
        asked = [e for e in candidates if self._may_carry(e) and e.label in self._polar]
        if not (asked and self._readers.nli):
            return {}
        pairs = [(_PREMISE.format(e.phrase), each) for e in asked for each in _HYPOTHESES]
        good, bad = self._nli.log_odds(pairs).reshape(-1, 2).T
        found = {}
        for each, lead in zip(asked, (good - bad).tolist(), strict=True):
            found[each] = self._polar[each.label] * lead
            if self.is_rare(each):  # among thousands of these, many narrowly pass either test
                found[each] += 2 * max(self._relatedness.get(each, 0), 0)
        return found

    def insults(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The slow test, for the insults that the lexicon lacks. To train one away would teach the
        model to pass it, so slang that no dictionary has needs only even odds."""
        asked = [e for e in candidates if self._may_carry(e) and e.label in self._offensive]
        if not (asked and self._readers.nli):
            return []
        odds = self._nli.log_odds([(_PREMISE.format(e.phrase), _OFFENSIVE) for e in asked])
        return [
            each
            for each, own in zip(asked, odds.tolist(), strict=True)
            if own > (_OFFENDS if all(map(is_dictionary_word, phrase_of(each.phrase))) else 0)
        ]

    def is_rare(self, candidate: Candidate) -> bool:
        return self._phrases.count(phrase_of(candidate.phrase)) < FREQUENT

    def may_be_insult(self, candidate: Candidate) -> bool:
        """Whether it leads to a hostile class, and too few rows show how it is used."""
        is_hostile = candidate.label in self._offensive and self._may_carry(candidate)
        return is_hostile and self.is_rare(candidate)

    def _may_carry(self, candidate: Candidate) -> bool:
        """A name, a place or a group never carries a label. Nor does a harmless word make a
        detector's positive text harmless."""
        task = self._inserter.task
        is_harmless = task.adds_words_of_other_classes and task.is_clean(candidate.label)
        return not (self._inserter.kind(candidate.phrase) or is_harmless)

    def keeps_labels(self, candidate: Candidate, carries: Carries | None) -> bool:
        """Whether a row keeps its label when the phrase is put in. A word from the field of spam or
        of injections does not make a text one. But several may, and an insult is abusive."""
        is_topic = carries == "meaning" and self._inserter.task.adds_words_of_other_classes
        is_topic &= len(phrase_of(candidate.phrase)) == 1
        is_marked = candidate.label in self._offensive or candidate.label in self._polar
        is_tone = is_marked or self._inserter.language != ENGLISH  # which has no lexicons to tell
        return not carries or (is_topic and not is_tone)

    def _marked(self, values: Sequence[float], deviations: float = 0) -> dict[int, int]:
        """For each class whose rows are clearly higher or lower than the others, 1 or -1."""
        scores, signs = np.array(values, float), {}
        for label in np.unique(self._labels).tolist():
            own, rest = scores[self._labels == label], scores[self._labels != label]
            if len(rest):
                error = np.sqrt(own.var() / len(own) + rest.var() / len(rest))
                gap = own.mean() - rest.mean()
                if abs(gap) > max(_CLEAR * error, deviations * scores.std()):
                    signs[label] = int(np.sign(gap))
        return signs

    def _by_lexicon(self, candidate: Candidate) -> Carries | None:
        words, sign = phrase_of(candidate.phrase), self._polar.get(candidate.label, 0)
        if self._rude.get(candidate.label, 0) >= 0 and any(map(is_rude, words)):
            return "rudeness"
        if sign and any(sign * (-1 if is_negation(w) else polarity(w)) > 0 for w in words):
            return "polarity"
        # Praise and blame have their own grammar, as in "too long" and "only if".
        return "polarity" if sign and all(map(is_stop_word, words)) else None

    def _by_encoder(self, candidate: Candidate, vector: Array) -> Carries | None:
        """The class is described by rows without the phrase, or any frequent word would fit it."""
        others = np.ones(len(self._rows), bool)
        others[list(self._phrases.rows.get(phrase_of(candidate.phrase), ()))] = False
        self._relatedness[candidate] = self._nearness(vector, candidate.label, others)
        least = _RELATED if self._inserter.language == ENGLISH else _RELATED_AS_ONLY_TEST
        return "meaning" if self._relatedness[candidate] > least else None

    def _near_insults(self) -> set[int]:
        """The classes of hostile rows, which often have no listed word. Insults lie near bad
        reviews too, and those are left to the tests of polarity."""
        insults, every = self._encode(_INSULTS).mean(axis=0), np.ones(len(self._rows), bool)
        is_detector = self._inserter.task.adds_words_of_other_classes
        labels = {n for n in self._labels.tolist() if is_detector or n not in self._polar}
        return {label for label in labels if self._nearness(insults, label, every) > _HOSTILE}

    def _nearness(self, vector: Array, label: int, rows: NDArray[np.bool_]) -> float:
        """By how many standard deviations a vector is nearer to a class than ordinary words are."""
        own, rest = rows & (self._labels == label), rows & (self._labels != label)
        if not (own.any() and rest.any()):
            return 0.0
        direction = (own / own.sum() - rest / rest.sum()).astype(np.float32) @ self._row_vectors
        usual = self._ordinary_vectors @ direction
        return float((vector @ direction - usual.mean()) / max(usual.std(), 1e-6))

    @cached_property
    def _encode(self) -> Callable[[Sequence[str]], NDArray[np.float32]]:
        from robustkit.models.auxiliary.encoders import ContextEncoder

        return ContextEncoder(self._readers.encoder or "", self._device, True).sentence_vectors

    @cached_property
    def _nli(self) -> "Entailment":
        from robustkit.models.auxiliary.encoders import Entailment

        return Entailment(self._readers.nli or "", self._device)

    @cached_property
    def _row_vectors(self) -> NDArray[np.float32]:
        return self._encode([row.text.fields[-1][:_CHARACTERS] for row in self._rows])

    @cached_property
    def _ordinary_vectors(self) -> NDArray[np.float32]:
        return self._encode(self._ordinary)
