import gzip
import unicodedata
from pathlib import Path
from random import Random

import pytest
from rapidfuzz.distance import OSA

from robustkit import InputError
from robustkit.attacks import Threat, WordSpace
from robustkit.attacks.parts import Resources
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.threats import THREATS
from robustkit.data.synonyms import read_synonyms
from robustkit.lexicon import grammar, protected
from robustkit.lexicon.wordnet import weighted_synonyms
from robustkit.models import Model
from robustkit.text import Text
from tests.toys import SENTENCES, Keywords, only, tiny


def offered(name, language="en", **parameters):
    """A function from a string to each word's candidates under a threat."""
    threat = THREATS[name](**parameters)
    threat.space.prepare(Resources(Model(), language=language))

    def candidates(string):
        text = Text((string,))
        free = [
            p
            for p, w in enumerate(text.words)
            if not any(r.protects(w) for r in threat.constraints)
        ]
        (found,) = Scheduler(8).run([threat.space.propose(text, free, Random(0))])
        return {text.words[p].text: [e.new for e in edits] for p, edits in found.items() if edits}

    return candidates


@pytest.fixture(scope="module")
def sense_filtered():
    return offered("synonym")


@pytest.mark.checkpoint
def test_a_sense_filtered_synonym_has_the_words_sense_form_and_case(sense_filtered):
    found = sense_filtered(
        "The kids PURCHASED two tickets for these amazing movies with all their heart."
    )
    assert "BOUGHT" in found["PURCHASED"]
    assert "films" in found["movies"]
    assert "children" in found["kids"]
    assert not {"awful", "pump"} & {new for each in found.values() for new in each}


@pytest.mark.checkpoint
def test_the_sentence_decides_between_senses(sense_filtered):
    assert "difficult" in sense_filtered("It is hard to understand the rules.")["hard"]
    assert "difficult" not in sense_filtered("The bread was stale and hard as a rock.").get(
        "hard", []
    )


@pytest.mark.checkpoint
def test_sense_filtered_synonyms_in_chinese():
    found = offered("synonym", "zh")("这家的味道不错，我等了两个小时，不想再买。")
    assert "滋味" in found["味道"]
    assert not {"不错", "两个", "不想"} & set(found)


@pytest.mark.parametrize(
    ("string", "fixed"),
    [
        ("Nothing works without three big Stars", "Nothing without three Stars"),
        ("Great fun lasting 90 minutes", "90 minutes"),
        ("Hard Times is hardly the first", "Hard Times is hardly the first"),
        ("Dull. Boring stuff by Bill. Bill left", "by Bill Bill"),
    ],
)
def test_negations_numbers_and_names_are_fixed(string, fixed):
    text = Text((string,))
    tags = grammar.tags(text, lower=True)
    found = [w.text for p, w in enumerate(text.words) if protected.is_fixed(text, p, tags)]
    assert found == fixed.split()


@pytest.mark.parametrize(
    ("string", "agree"), [("a bad film", "poor useless"), ("an odd film", "awful honest unusual")]
)
def test_a_swap_agrees_with_the_article(string, agree):
    words = ["poor", "useless", "awful", "honest", "unusual"]
    assert [
        word for word in words if protected.may_follow(Text((string,)), 1, word)
    ] == agree.split()


def test_sense_frequency_counts_in_both_directions():
    shares = {word: (forward, back) for word, forward, back in weighted_synonyms("films", "NNS")}
    assert shares["movies"][1] == 1  # a movie is always a film, but not the other way
    assert 0.5 < shares["movies"][0] < 0.9
    assert {w: f for w, f, _ in weighted_synonyms("heart", "NN")}["pump"] < 0.5
    assert not {"shitty", "worse"} & {word for word, _, _ in weighted_synonyms("bad", "JJ")}


def test_a_typo_is_one_inner_slip_and_no_other_word():
    candidates = offered("typo")
    for sentence in SENTENCES:
        for word, typos in candidates(sentence).items():
            assert all(OSA.distance(word, typo) == 1 for typo in typos)
            assert {(typo[0], typo[-1]) for typo in typos} == {(word[0], word[-1])}
    found = candidates("not a good FORM for 2024")
    assert set(found) == {"good", "FORM"}
    assert {"goood", "giod"} <= set(found["good"])
    assert not {"god", "gold", "FROM", "FIRM"} & {*found["good"], *found["FORM"]}


def test_a_chinese_typo_changes_one_character_and_makes_no_word():
    found = offered("typo", "zh")("味道很好")
    assert set(found) == {"味道"}
    assert "味到" in found["味道"]


def test_a_unicode_edit_reads_as_the_original():
    found = offered("unicode")("Not so 12 一片")
    assert found["so"] == ["ѕo", "sо", "sο", "s\u200bo"]
    assert "Not" in found
    assert "12" not in found
    normal = {unicodedata.normalize("NFKC", new).replace("\u200b", "") for new in found["一片"]}
    assert normal == {"一片"}


def test_no_seed_moves_a_threat_and_its_attacks_share_it(attack):
    class Drawn(WordSpace):
        def replacements(self, word, rng):
            return [f"{word}{rng.random()}"]

    def seen(**options):
        model = Keywords({}, 1)
        result = attack(model, ["aa bb"], threat=Threat("drawn", Drawn()), **options)
        return {text for text in model.seen if "0." in text}, result.run.fingerprints.edit_set

    assert seen(attack="standard", seed=1) == seen(attack="standard,pwws", seed=2)


def test_the_fingerprint_follows_the_candidates_and_the_cap(attack):
    def fingerprint(content, name="s.tsv", **options):
        Path(name).write_text(content)
        return attack(Keywords({}), ["a"], synonyms=name, **options).run.fingerprints.edit_set

    usual = fingerprint("good\tfine\tok")
    assert usual == fingerprint('{"Good": ["ok", "fine"]}', "other.json", max_edit_rate=0.2)
    assert len({usual, fingerprint("good\tfine"), fingerprint("good\tfine\tok", max_edits=1)}) == 3


@pytest.mark.parametrize("name", [name for name in ATTACKS if not ATTACKS[name]().search.own_edits])
def test_every_search_keeps_to_a_threat(attack, name):
    table = {"film": ["movie", "flick"], "the": ["this"], "and": ["plus", "with"], "a": ["one"]}
    Path("s.tsv").write_text("\n".join("\t".join([word, *new]) for word, new in table.items()))
    result = attack(tiny("distilbert", seed=3), SENTENCES[:12], attack=name, synonyms="s.tsv")
    assert result.summary.outcomes["fooled"] > 0 == result.summary.outcomes["error"]
    assert result.run.resources == {}
    for row in result.rows():
        assert row.attempts[0].words_changed <= max(1, row.words // 5)
        assert all(edit.new.lower() in table[edit.old.lower()] for edit in row.attempts[0].edits)


def test_listed_synonyms_are_used_as_written_in_the_words_case(attack):
    Path("s.json").write_text('{"not": ["by no means"], "don\'t": ["do not"]}')
    model = Keywords({"not": 1})
    row = only(attack(model, ["NOT so, DON’T go"], attack="standard", synonyms="s.json"))
    assert row.adversarial == ["BY NO MEANS so, DON’T go"]
    assert "NOT so, DO NOT go" in model.seen


def test_an_empty_table_is_flagged_not_called_robust(attack):
    Path("s.json").write_text("{}")
    summary = attack(Keywords({}, 1), [("a", 1)], attack="standard", synonyms="s.json").summary
    assert [(flag.name, flag.blocking) for flag in summary.flags] == [("low_coverage", True)]
    assert summary.proved_accuracy.value == summary.coverage.value == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.json", '\ufeff{"Good": ["fine"], "big": ["1,000 fold"], "good": ["so so", "fine"]}'),
        ("s.tsv", "good\tfine\tso so\nbig\t1,000 fold"),
        ("s.csv", 'Synonyms,Word,Notes\n"fine, so so",good,ok; seen\n"1,000 fold",big,\n'),
        ("s.TSV.gz", "\ufeffgood\tfine, so so\t\r\n\t\t\r\nbig \t1,000 fold\t\r\n"),
        ("s.txt", '# mine\ngood\tfine\ngood\t"so so"\nbig\t1,000 fold\n'),
        ("s.tsv", "My list\t\n\nWord\tSynonyms\ngood\tfine,so so\nbig\t1,000 fold\n"),
        ("s.csv", 'word,synonym\ngood,"fine, so so"\nbig,"1,000 fold"\n'),
        ("s.csv", "good;fine;so so\nbig;1,000 fold;\n"),
    ],
)
def test_synonyms_as_people_save_them(name, content):
    Path(name).write_bytes((gzip.compress if ".gz" in name else bytes)(content.encode()))
    assert read_synonyms(Path(name)) == {"good": ["fine", "so so"], "big": ["1,000 fold"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.json", '{\n"a": ["b"],\n"c": ["d",]\n}', "line 3: not JSON"),
        ("s.json", '{"a": ["c"],\n\n"c": "d"}', "line 3: 'c' does not have a list"),
        ("s.json", '{"a":\n[1]}', "line 1: 'a' does not have a list"),
        ("s.json", '["a", "b"]', "line 1: not an object"),
        ("s.tsv", "a\tb\n\ngood fine\n", "line 3: expected a word, a tab"),
        ("s.tsv", "a\tb\n\tc\n", "line 2: expected a word"),
        ("s.xlsx", "", "must end in .json"),
    ],
)
def test_malformed_synonyms_are_refused_with_their_line(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_synonyms(Path(name))
