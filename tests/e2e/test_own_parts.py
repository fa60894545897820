"""Mistakes in a user's own parts. Each is named, and none passes for a result."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import robustkit
from robustkit import InputError, RobustkitError
from robustkit.attacks import Cap, Constraint, Recipe, Search, Threat, WordSpace
from robustkit.defenses import Data, Step
from robustkit.inputs import options
from robustkit.models import Ability, Model, load_model
from robustkit.probes import Findings, ProbeRow, RowProbe
from tests import toys

ROWS = [("a good film", "positive"), ("a dull film", "negative")]


def victim(texts):
    return [0.9 if "good" in text else 0.1 for text in texts]


class Shout(WordSpace):
    def replacements(self, word, rng):
        return [word.upper()]


def variants(referee, position):
    return map(referee.start.variant.edit, referee.candidates[position])


def forgets_once(self, referee):
    yield from referee.score(variants(referee, 0))
    referee.score(variants(referee, 1))


def never_yields(self, referee):
    referee.score(variants(referee, 1))


def yields_the_generator(self, referee):
    yield referee.score(variants(referee, 1))


@pytest.mark.parametrize("run", [forgets_once, never_yields, yields_the_generator])
def test_a_search_without_yield_from_holds_no_row(attack, run):
    recipe = Recipe("mine", Shout(), type("Mine", (Search,), {"run": run})())
    rows = [ROWS[0], ("a good plot", "negative")]
    result = attack(victim, rows, attack=recipe, labels="negative,positive", fail_under=0.1)
    row = next(result.rows())
    assert (row.outcome, result.summary.passed) == ("error", False)
    assert "`yield from`" in row.reason
    assert "wrong on all" not in str(result)


def test_debugging_shows_where_a_row_failed(attack, monkeypatch, capsys):
    monkeypatch.setenv("ROBUSTKIT_DEBUG", "1")
    failing = type("Mine", (Search,), {"run": lambda self, referee: {}["table"]})
    attack(victim, ["a good film"], attack=Recipe("mine", Shout(), failing()))
    assert "test_own_parts.py" in capsys.readouterr().err


@pytest.mark.parametrize("returned", ["GOOD", None])
def test_replacements_must_be_a_list(attack, returned):
    class Mine(WordSpace):
        def replacements(self, word, rng):
            return returned

    with pytest.raises(InputError, match=r"Mine\.replacements must return a list"):
        attack(victim, ["a good film"], threat=Threat("mine", Mine()))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Cap(2), r"Cap\(words=2\)"),
        (lambda: Threat("mine", Shout), r"must be a Space.*Write Shout\(\)"),
        (lambda: Threat("mine", Shout(), Constraint()), "must be a list"),
        (lambda: Threat("mine", Shout(), cap=2), "cap of mine must be a Cap"),
        (lambda: Recipe("mine", Shout(), Shout()), "search of mine must be a Search"),
    ],
)
def test_a_misbuilt_recipe_or_threat_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_space_whose_file_changed_is_not_compared_or_resumed(attack):
    class Table(WordSpace):
        def prepare(self, resources):
            self.words = Path("words.txt").read_text().split()

        def replacements(self, word, rng):
            return [word.upper()] * (word in self.words)

    def run(words, **more):
        Path("words.txt").write_text(words)
        threat = Threat("table", Table())
        return attack(
            victim, ROWS, threat=threat, attack="standard", labels="negative,positive", **more
        )

    before = run("film")
    assert run("film", baseline=before.folder).summary.passed
    with pytest.raises(InputError, match="had other candidates"):
        run("film good", baseline=before.folder)
    report = robustkit.report(before, run("film good"), out="report.md").read_text("utf-8")
    assert "threats" in report
    assert "newly" not in report

    header = before.folder / "run.json"
    header.write_text(header.read_text().replace('"finished"', '"interrupted"'))
    assert next(run("film good", out=before.folder).rows()).outcome == "fooled"


class Mine(Model):
    classes, abilities = ("negative", "positive"), frozenset({Ability.SCORES})

    def logits(self, texts):
        return [[0.0, 2.0 if "good" in text[0] else -2.0] for text in texts]


def changed(**members):
    return type("Changed", (Mine,), members)()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"logits": lambda self, texts: np.ones((len(texts), 1))}, r"here \[2, 2\].*is \[2, 1\]"),
        ({"logits": lambda self, texts: np.ones(len(texts))}, r"shape is \[2\]"),
        ({"logits": lambda self, texts: np.full((len(texts), 2), np.nan)}, "NaN"),
        ({"logits": lambda self, texts: [[0.2, 0.8]] * len(texts)}, "are probabilities"),
        ({"classes": ()}, "must set `classes`"),
        ({"abilities": frozenset()}, "must set `abilities`"),
        ({"abilities": frozenset({Ability.SCORES, Ability.GRADIENTS})}, "override `gradients`"),
        ({"fingerprint": lambda self: b"abc"}, "must be a string"),
    ],
)
def test_a_models_mistakes_are_refused_before_the_run(attack, members, message):
    with pytest.raises(InputError, match=message):
        attack(changed(**members), ROWS, threat="typo", out="run")
    assert not Path("run").exists()


def test_a_method_that_an_offered_ability_lacks_is_named():
    model = load_model(changed(abilities=frozenset({Ability.SCORES, Ability.GRADIENTS})))
    with pytest.raises(InputError, match="not implemented by the model, although it offers grad"):
        model.word_embeddings(["good"])


def test_a_model_may_return_lists_and_have_numpy_classes(attack):
    model = changed(classes=np.array([0, 1]))
    result = attack(model, [("a good film", 1)], threat="typo")
    assert (result.run.model.classes, next(result.rows()).outcome) == (("0", "1"), "fooled")
    named = load_model(load_model(model, labels=["no", "yes"]))
    named.prepare([("good",)])
    assert named.predict([("good",)]) == ["yes"]


def test_nan_on_an_edited_text_is_an_error_and_no_flip(attack):
    model = changed(
        logits=lambda self, texts: [[0.0, 2.0 if "good" in t[0] else np.nan] for t in texts]
    )
    assert next(attack(model, ROWS[:1], threat="typo").rows()).outcome == "error"


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda loss, backward: loss.item(), "must pass its loss to `backward`"),
        (lambda loss, backward: loss.backward(), "must pass its loss to `backward`"),
        (lambda loss, backward: backward(loss), "must return a number"),
    ],
)
def test_a_step_that_trains_nothing_saves_no_model(step, message):
    class Lazy(Step):
        name = "lazy"

        def step(self, task, network, batch, backward):
            return step(task.loss(network, batch).mean(), backward)

    with pytest.raises(RobustkitError, match=message):
        robustkit.harden("average", toys.reviews(20), defense=Lazy(), vectors="random", out="run")
    assert not Path("run/model.safetensors").exists()


def test_an_added_example_needs_a_tuple_of_fields():
    class Bare(Data):
        name = "bare"

        def prepare(self, kit):
            self.example = kit.material.train[0]

        def more(self, epoch):
            return [self.example._replace(fields="a film")]

    with pytest.raises(RobustkitError, match="must have a tuple of 1 string"):
        robustkit.harden("average", toys.reviews(20), defense=Bare(), vectors="random")


class CountRow(ProbeRow):
    words: int | None = None


@pytest.mark.parametrize(
    ("key", "message"), [("wrods", "Did you mean 'words'"), ("words", "must be an estimate")]
)
def test_a_probes_mistakes_are_named(key, message):
    class Count(RowProbe):
        name, line, needs = "count", CountRow, frozenset({Ability.SCORES})

        def measure(self, subject, cases):
            return [{key: 1} for _ in cases]

        def conclude(self, run, lines):
            return Findings({"texts": {"words": 1.0}}, "")

    with pytest.raises(RobustkitError, match=message):
        robustkit.probe(Count(), victim, ["a film"], progress=False)


def test_set_reads_values_as_list_shows_them():
    @dataclass
    class Method:
        sizes: tuple[int, ...] = (1, 2)
        words: list[str] = field(default_factory=list)
        table: Path | None = None

    given = {"m.sizes": "3,4", "m.words": "a", "m.table": "None"}
    assert options.configure({"m": Method}, given) == {
        "m": {"sizes": (3, 4), "words": ["a"], "table": None}
    }
