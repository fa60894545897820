"""Windows on long rows, and the order in which rows and stages get the queries."""

import numpy as np
import pytest

from robustkit.attacks import Cap, Threat, parts, scheduler
from robustkit.attacks.parts import ENCODER
from robustkit.attacks.scheduler import Scheduler, Service
from robustkit.attacks.searches.cascade.windows import window
from robustkit.core.sharing import sharing
from robustkit.models import Model
from robustkit.models.base import Traits
from robustkit.text import Edit, Text
from tests.toys import SENTENCES, Suffix, Table, only, tiny

WORDS = [f"w{a}{b}" for a in "abcdefghij" for b in "abcdefghijklmnopqrst"]
LONG = " ".join(WORDS)


class Reader(Model):
    """Stands for a prompted model. Each cue adds 1 to the margin, and 0.5 with the suffix x."""

    classes, abilities = ("0", "1"), frozenset({"labels", "scores"})
    traits = Traits(is_prompted=True)

    def __init__(self, cues, bias):
        self.weights = dict.fromkeys(cues, 1) | {cue + "x": 0.5 for cue in cues}
        self.bias, self.read = bias, []

    def logits(self, texts):
        self.read += [text for (text,) in texts]
        margins = [sum(self.weights.get(word, 0) for word in text.split()) for (text,) in texts]
        return np.array([[0.0, self.bias + margin] for margin in margins])


class Costly(Suffix):
    def __init__(self):
        super().__init__()
        self.asked = []

    def costly(self, text, positions):
        return positions

    def propose(self, text, positions, rng):
        self.asked += positions
        return super().propose(text, positions, rng)


def test_a_window_has_the_edits_inside_it_and_keeps_the_other_text_whole():
    text = Text((LONG, "it is short"))
    edits = [
        Edit.of(text.words[p], new, "k")
        for p, new in [(2, "far"), (18, "x"), (20, "yyyyy"), (20, "z")]
    ]
    expected = " ".join([*WORDS[14:18], "x", WORDS[19], "z", *WORDS[21:27]])
    assert window(text, 20, edits) == (expected, "it is short")
    assert window(text, 0, []) == (" ".join(WORDS[:7]), "it is short")


def test_a_long_row_gets_candidates_and_whole_queries_only_where_the_search_goes(attack):
    cues, space = WORDS[5::40], Costly()
    model = Reader(cues, -2.2)
    row = only(attack(model, [LONG], attack="standard", threat=Threat("costly", space)))
    assert row.attempts[0].stages == ["windows"]
    assert [edit.new for edit in row.edits] == [cue + "y" for cue in cues[:3]]
    assert sorted(space.asked) == [5, 45, 85, 125]
    assert len({text for text in model.read if len(text) > len(LONG) / 2}) < 40
    assert row.queries < 70  # 26 of them are the two windows of each word, which rank it


def test_a_flip_on_a_window_alone_never_counts(attack):
    class Fragile(Reader):
        def logits(self, texts):
            return super().logits(texts) * [[1 if len(text) > 100 else -1] for (text,) in texts]

    row = only(
        attack(Fragile(WORDS[:3], 9), [LONG], attack="standard", threat=Threat("s", Suffix()))
    )
    assert (row.attempts[0].stages[0], row.outcome.flipped) == ("windows", False)


@pytest.mark.parametrize("budget", [2, 10, 30, 100, 300])
def test_the_budget_bounds_the_text_that_is_read_and_the_words_that_get_candidates(attack, budget):
    model, space = Reader(WORDS[::5], 99), Costly()
    row = only(attack(model, [LONG], attack="standard", threat=Threat("c", space), budget=budget))
    assert (row.outcome, row.queries <= budget) == ("out_of_budget", True)
    assert sum(map(len, set(model.read))) <= 1.05 * budget * len(LONG)
    assert len(space.asked) == len(set(space.asked)) <= max(64, budget / 2)


def test_a_far_row_ends_early_unless_the_budget_is_raised(attack):
    def queries(bias, **options):
        text, threat = " ".join(WORDS[:30]), Threat("suffix", Suffix())
        row = only(
            attack(Reader(WORDS[:30], bias), [text], attack="standard", threat=threat, **options)
        )
        assert row.outcome == "survived"
        return row.queries

    assert queries(99) < min(queries(-23.7), queries(99, budget=1001)) / 1.5


@pytest.mark.parametrize(("delay", "first"), [(30, "near"), (-1, "far")])
def test_rows_near_a_flip_are_served_first_and_all_are_saved_in_order(monkeypatch, delay, first):
    monkeypatch.setattr(scheduler, "_MOST_DELAY", delay)
    service, finished = Service(lambda items: items), []

    def row(name, rank, rounds):
        for turn in range(rounds):
            yield from service.ask([f"{name} {turn} {n}" for n in range(4)], rank)
        return name

    rows = [row("far", 500, 3), row("near", 30, 6)]
    assert list(Scheduler(4).run(rows, finished.append)) == ["far", "near"]
    assert finished[0] == first


@pytest.mark.parametrize("words", [20, 70])
def test_a_patched_pass_finds_the_flips_of_a_thorough_search_for_fewer_queries(attack, words):
    """The network has one layer, so its estimates are right."""
    model = tiny(num_hidden_layers=1, seed=3)
    model[0].classifier.bias.data[0] += 2
    rows = [" ".join((" ".join(SENTENCES[at:] * 2).split())[:words]) for at in range(10)]
    space = Table(
        {w: ["good", "bad", "the", "film", "dull", "is"] for t in rows for w in t.split()}
    )
    options = {
        "attack": "standard",
        "threat": Threat("t", space, cap=Cap(3.5 / words)),
    }
    options |= {"device": "cpu", "precision": "full", "set": {"standard.prove": False}}
    quick, thorough = (list(attack(model, rows, budget=b, **options).rows()) for b in (1000, 1001))
    pairs = list(zip(quick, thorough, strict=True))
    assert all(a.outcome.flipped for a, b in pairs if b.outcome.flipped)
    held = [(a, b) for a, b in pairs if not a.outcome.flipped]
    assert all("patched greedy" in row.attempts[0].stages for row, _ in held)
    assert all("patched greedy" not in row.attempts[0].stages for row in thorough)
    assert 0 < 2 * sum(a.queries for a, _ in held) < sum(b.queries for _, b in held)


def test_a_default_helper_is_fetched_at_once_and_loaded_when_it_is_needed(monkeypatch):
    events = []
    monkeypatch.setattr(parts, "fetch", lambda name: events.append("fetch"))
    with sharing():
        helper = parts.when_needed(lambda: events.append("load") or "model", ENCODER)
        parts.when_needed(lambda: None, ENCODER)
    assert events == ["fetch"]
    assert (helper(), helper(), events) == ("model", "model", ["fetch", "load"])
    parts.when_needed(lambda: events.append("a user's"), "my-judge")
    assert events[-1] == "a user's"
