"""Long rows and long words. Work is counted here; time and memory are in `benchmarks/scale.py`."""

import math
from dataclasses import dataclass, field

import pytest

from robustkit.attacks import Search, Threat
from robustkit.attacks.engine.candidates import count_variants
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Scheduler
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import LONG_TEXT, text_key
from robustkit.text.words import LONGEST_WORD
from tests.toys import Keywords, Suffix, Table, only, recipe, stand_in_judge

BLOB = "b" * (LONGEST_WORD + 1)
SUFFIX = {"attack": "standard", "threat": Threat("suffix", Suffix())}


def words(count):
    return " ".join(f"w{number}" for number in range(count))


class Sizes:
    """Never flips, and notes the length of each text without keeping it."""

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += map(len, texts)
        return [1] * len(texts)


def test_counting_stops_where_no_budget_reaches():
    few, many = ({position: ["a", "b"] for position in range(n)} for n in (60, 20_000))
    assert sum(count_variants(few, math.inf)) == 3**60 - 1
    counts = count_variants(many, 4000)
    assert counts == [math.comb(20_000, size) * 2**size for size in range(1, 6)]
    assert counts[-1] > 2**64


def test_long_texts_have_equal_keys_only_if_they_are_equal():
    long = "a" * LONG_TEXT
    texts = [(long + "b",), (long, "b"), (long + "b", ""), (long + "\ud800",), (long + "\ud801",)]
    assert len(set(map(text_key, texts))) == len(texts)
    text = Text((f"{long} b",))
    one, other = (Variant(text, (Edit(0, at, at, "", "a", "toy"),)) for at in (0, 9))
    assert one.key == other.key == text_key((f"a{long} b",))


def test_few_variants_of_a_long_row_keep_their_strings():
    text = Text((words(1500),))
    variants = [Variant(text).edit(Edit.of(word, "x", "toy")) for word in text.words[:300]]
    assert len({variant.key for variant in variants}) == 300
    assert sum("fields" in vars(variant) for variant in variants) <= 64
    assert variants[0].fields == ("x" + text.fields[0][2:],)


def test_no_text_is_spelled_out_past_the_budget(attack):
    probes = []

    class Probing(Search):
        def run(self, referee):
            probes.extend(referee.start.variant.edit(e[0]) for e in referee.candidates.values())
            yield from referee.probe(probes)

    row = only(attack(Keywords({}), [words(500)], attack=recipe(Suffix(), Probing()), budget=20))
    assert (row.outcome, row.queries) == ("out_of_budget", 20)
    assert sum("fields" in vars(variant) for variant in probes) == 20


def test_the_word_that_matters_is_found_among_more_than_the_budget(attack):
    space = Table({f"w{number}": ["x", "y", "z"] for number in range(3000)})
    options = {"attack": "standard", "threat": Threat("table", space)}
    row = only(attack(Keywords({"w2345": 1}), [words(3000)], **options))
    assert (row.outcome, [edit.old for edit in row.edits]) == ("fooled", ["w2345"])
    assert row.queries < 300


def test_a_flip_with_more_edits_than_queries_is_shrunk_to_the_one_it_needs(attack):
    def model(texts):
        return [int(" w2345 " in text) for text in texts]

    row = only(attack(model, [(words(6000), 1)], **SUFFIX))
    assert (row.outcome, [edit.old for edit in row.edits]) == ("fooled", ["w2345"])
    assert row.queries < 100


def test_random_texts_of_a_long_row_fill_the_cap(attack):
    model, text = Sizes(), words(6000)
    row = only(attack(model, [(text, 1)], budget=12, **SUFFIX))
    assert (row.outcome, row.queries) == ("out_of_budget", 12)
    assert [size - len(text) for size in model.seen if size != len(text)] == [1200] * 11


def test_a_text_with_very_many_edits_takes_the_place_of_several(attack, monkeypatch):
    monkeypatch.setattr("robustkit.attacks.searches.cascade.stages._EDITS_PER_QUERY", 2)
    row = only(attack(Sizes(), [(words(100), 1)], budget=1001, **SUFFIX))
    assert (row.outcome, row.queries) == ("out_of_budget", 1 + 900 * 2 // 20)


@dataclass
class Costly(Table):
    asked: list = field(default_factory=list, repr=False)

    def costly(self, text, positions):
        return positions

    def replacements(self, word, rng):
        self.asked.append(word)
        return super().replacements(word, rng)


@pytest.mark.parametrize(
    ("budget", "step", "outcome"), [(1000, 2, "out_of_budget"), (4000, 1, "proved")]
)
def test_a_helper_model_reads_the_words_that_the_budget_could_try(attack, budget, step, outcome):
    space = Costly({"w0": ["x"]})
    options = {"attack": "standard", "threat": Threat("costly", space), "budget": budget}
    assert only(attack(Keywords({}), [words(1000)], **options)).outcome == outcome
    assert space.asked == words(1000).split()[::step]


def test_the_judge_stops_at_a_doubted_passage(monkeypatch):
    judge, read = Judge(), stand_in_judge(monkeypatch)
    judge.prepare("en", None)
    old, new = ("".join(f"It is {word} {n}. " for n in range(500)) for word in ("good", "awful"))
    assert list(Scheduler(32).run([judge.score((old,), (new,))])) == [0.01]
    assert len(read) == 64


@pytest.mark.parametrize(
    "options",
    [
        {"attack": "standard", "threat": "typo,unicode"},
        {"attack": "transforms"},
        {"attack": "deepwordbug"},
        {"attack": "charmer"},
    ],
)
def test_no_attack_edits_a_long_word(attack, options):
    model = Keywords({BLOB: 1})
    row = only(attack(model, [f"fine {BLOB}"], **options))
    assert (row.outcome, row.long_words) == ("survived", 1)
    assert len(model.seen) > 5
    assert all(BLOB in text for text in model.seen)


def test_a_word_at_the_limit_is_edited(attack):
    row = only(attack(Keywords({BLOB[1:]: 1}), [BLOB[1:]], **SUFFIX))
    assert (row.outcome, row.long_words) == ("fooled", 0)


def test_a_long_word_in_a_column_that_stays_is_not_counted(attack):
    row = only(attack(Keywords({}), [(BLOB, "its pair", 0)], edit_column="text2", **SUFFIX))
    assert (row.outcome, row.long_words) == ("proved", 0)


@pytest.mark.parametrize(("blobs", "blocking"), [(1, False), (20, True)])
def test_rows_with_long_words_are_flagged_and_never_held(attack, blobs, blocking):
    rows = [("good", 1)] * 10 + [("dull", 0)] * 10 + [(f"dull {BLOB}", 0)] * blobs
    summary = attack(Keywords({"good": 1}), rows, fail_under=0.1, **SUFFIX).summary
    assert (summary.held_rate.count, summary.held_rate.total) == (10, 20)
    assert [(flag.name, flag.blocking) for flag in summary.flags] == [("long_words", blocking)]
    assert summary.passed is not blocking
