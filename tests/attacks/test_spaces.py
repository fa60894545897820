from random import Random

import pytest
from rapidfuzz.distance import OSA

from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.spaces.synonyms import WordNet
from robustkit.attacks.spaces.typos import RandomTypos
from robustkit.lexicon import wordnet
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.text import Text
from robustkit.text.words import graphemes


def proposals(space, string, kind=None):
    text = Text((string,))
    (found,) = Scheduler(8).run([space.propose(text, range(len(text.words)), Random(0))])
    return {
        text.words[position].text: [edit.new for edit in edits if kind in (None, edit.kind)]
        for position, edits in found.items()
    }


def test_the_table_keeps_wordnets_order_of_senses():
    assert wordnet.senses("car", "n")[0] == ["car", "auto", "automobile", "machine", "motorcar"]
    assert wordnet.senses("abounding", "a") == [["abounding", "galore"]]
    assert wordnet.senses("car", "v") == []


def test_a_synonym_has_the_words_inflection_and_case():
    found = proposals(WordNet(), "Brilliant. I LOVED the films", "synonym")
    assert "ENJOYED" in found["LOVED"]
    assert all(word.isupper() and word.endswith(("ED", "EW")) for word in found["LOVED"])
    assert "Superb" in found["Brilliant"]
    assert "movies" in found["films"]


def test_bare_lemmas_are_a_kind_of_their_own():
    assert "enjoy" in proposals(WordNet(), "we loved it", "lemma")["loved"]


def test_letters_and_names_are_not_looked_up():
    found = proposals(WordNet(), "A bush I saw")
    assert found["A"] == found["I"] == []
    assert "shrub" in found["bush"]
    assert "Dubya" not in found["bush"]


@pytest.mark.parametrize("word", ["A", "It", "never", "NOT", "don’t", "it's", "n't"])
def test_stop_words(word):
    assert is_stop_word(word)
    assert not is_stop_word(f"film{word}".replace("n't", "").replace("n’t", ""))


@pytest.mark.parametrize("word", ["wonderful", "nai\u0308ve", "हिन्दी", "OK"])
def test_a_typo_is_one_slip_and_cuts_no_grapheme(word):
    units = graphemes(word)
    for seed in range(30):
        typos = list(RandomTypos().replacements(word, Random(seed)))
        assert len(typos) == 4
        for typo in typos:
            assert OSA.distance(units, graphemes(typo)) <= 1
            assert all(unit in units or unit.isascii() for unit in graphemes(typo))


@pytest.mark.parametrize("word", ["a", "1975", "👨‍👩‍👧"])
def test_what_gets_no_typo(word):
    assert list(RandomTypos().replacements(word, Random(0))) == []
