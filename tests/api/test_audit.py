"""`audit`: its worst case, what it leaves out, resuming and the gate."""

from pathlib import Path

import pytest

import robustkit
from robustkit import InputError
from robustkit.core import progress
from tests import toys

ROWS = [("a good film", 1), ("so superb", 1), ("a dull film", 0), ("dull", 1), ("", 0)]


class Blunt(toys.Keywords):
    """Any word that starts with `su` is as good as `superb`, so only heavier edits move it."""

    def margin(self, text):
        return super().margin(text) + 2 * ("so s" in text)


@pytest.fixture
def audit():
    Path("table.json").write_text('{"good": ["okay"], "superb": ["splendid"], "dull": ["drab"]}')

    def run(model, data=ROWS, **options):
        usual = {"synonyms": "table.json", "no_judge": True, "progress": False, "out": "audit"}
        return robustkit.audit(model, data, **usual | options)

    return run


def test_each_row_counts_at_its_worst(audit):
    result = audit(Blunt({"good": 1}), iter(ROWS))
    rates = {n: result.parts[n].summary.robust_accuracy.count for n in result.run.settings.attack}
    assert rates == {"synonym": 2, "typo": 2, "transforms": 1}
    assert [row.outcome for row in result.rows()] == [
        "fooled",
        "fooled",
        "survived",
        "wrong",
        "skipped",
    ]
    # The first row falls to a synonym too, but the invisible edit is the less conspicuous.
    assert [row.attack for row in result.successes()] == ["transforms", "transforms"]
    assert result.summary.robust_accuracy.count == 1
    assert result.summary.queries == sum(result.parts[name].summary.queries for name in rates)
    assert robustkit.export("audit", "examples.jsonl") == 2
    assert robustkit.verify("audit", Blunt({"good": 1})).passed


def test_the_terminal_and_the_page_give_each_attack_as_they_do_the_headline(audit):
    result = audit(Blunt({"good": 1}))
    said, page = " ".join(str(result).split()), result.report.read_text()
    assert "under typo alone 50.0% 2 of 4" in said
    assert "under typo alone | 50.0%" in robustkit.report(result, out="r.md").read_text("utf-8")
    assert "under transforms alone 25.0% 1 of 4" in said
    assert "By attack" in page
    assert "By kind of edit" in page
    for output in (said, page):
        assert "typo, at most 20% of words; transforms, on any number of words" in output
        assert "faithfulness: By leave-one-out alone" in output


def test_the_repair_is_attacked_afresh_as_an_audit_behind_it_would(audit):
    rows = [("wonderful and good", 1), ("so superb", 1), ("excellent, good", 1), ("dull film", 0)]
    model = toys.Keywords({"wonderful": 1, "superb": 1, "excellent": 1})
    options = {"parts": "synonym,typo,repair", "fail_under": 0.5}
    result = audit(model, rows, **options)
    alone = audit(model, rows, **options, preprocess="repair", out="alone")
    found = result.summary.repaired
    assert list(result.parts["repair"].rows()) == list(alone.rows())
    assert (result.summary.robust_accuracy.count, found.headline.count) == (1, 3)
    assert (found.change.fixed, found.change.broken, found.windows) == (2, 0, False)
    assert found.by_attack["synonym"] == result.parts["synonym"].summary.robust_accuracy
    assert "to 25.0%, and the built-in repair brings it back to 75.0%." in result.report.read_text()
    assert "25.0% is under 50%" in result.summary.gates[0].message
    assert alone.summary.parts[-1].note == "The model is behind --preprocess already."
    audit(model, rows, parts="typo", fresh=True)
    assert not Path("audit/repair").exists()


def test_the_repair_is_left_out_where_only_swaps_get_through(audit):
    found = audit(toys.Keywords({"good": 1}), parts="synonym,repair").summary
    assert (found.parts[-1].status, found.repaired) == ("left out", None)


def test_a_repair_whose_attack_is_unreliable_gets_no_figure(audit):
    rows = [(f"a wonderful film {n}", 1) for n in range(4)]
    result = audit(toys.Keywords({"wonderful": 1}), rows, parts="transforms,repair", budget=12)
    assert result.summary.repaired.doubts == ["the flag budget_limited blocks"]
    assert "brings it back" not in result.report.read_text()
    assert "No verdict on the repair" in str(result)


def test_a_cap_on_transforms_is_named(audit):
    result = audit(Blunt({"good": 1}), parts="transforms", max_edits=2)
    assert "Threat: transforms, at most 2 words." in str(result)


def test_a_flag_of_attack_leads_to_parts(cli, victim_file):
    assert "use --parts" in cli("audit", victim_file, "rows.csv", "--threat=typo", exits=2).stderr


def test_it_says_what_it_left_out_and_why(audit):
    result = audit(toys.Keywords({"good": 1}))
    notes = {part.name: part.note for part in result.summary.parts}
    assert list(result.parts) == [
        "synonym",
        "typo",
        "transforms",
        "repair",
        "explain",
        "faithfulness",
    ]
    assert "needs attention" in notes["permutation"]
    assert "leave-one-out alone" in notes["explain"]
    for output in (" ".join(str(result).split()), result.report.read_text()):
        assert "needs attention" in output
        assert "These train models" in output


def test_another_language_loses_only_the_attacks_that_need_english(audit):
    result = audit(
        lambda texts: [1] * len(texts), ["очень хороший фильм"], synonyms=None, labels="a,b"
    )
    assert "transforms" in result.parts
    assert result.summary.parts[0].status == "left out"


def test_a_helper_that_fails_to_load_stops_the_audit(audit):
    with pytest.raises(InputError, match="no folder"):
        audit(toys.Keywords({}), no_judge=False, set={"judge.model": "./absent"})
    assert not Path("audit").exists()


def test_it_resumes_and_an_interrupted_one_has_a_partial_report(audit):
    class Stopped(toys.Keywords):
        armed = True

        def margin(self, text):
            if self.armed and "drab" in text:
                raise KeyboardInterrupt
            return super().margin(text)

    model, parts = Stopped({"good": 1}), {"parts": "synonym,typo,transforms,explain"}
    with pytest.raises(KeyboardInterrupt) as stop:
        audit(model, fail_under=0, **parts)
    assert "Unfinished" in robustkit.load(stop.value.folder).report.read_text()
    assert not robustkit.load(stop.value.folder).summary.passed
    shown = str(robustkit.load(stop.value.folder))
    assert ("typo alone" in shown, "synonym alone" in shown) == (True, False)
    model.armed, model.calls = False, []
    resumed = audit(model, **parts)
    assert not any("GOOD" in text for text in model.seen)
    assert list(resumed.rows()) == list(audit(model, out="whole", **parts).rows())
    assert "Unfinished" not in resumed.report.read_text()
    with pytest.raises(InputError, match="--seed was 0, now 1"):
        audit(model, seed=1, **parts)
    assert audit(model, seed=1, fresh=True, parts="typo").parts.keys() == {"typo"}
    assert not Path("audit/synonym").exists()


def test_the_gate_sets_the_exit_code(cli, victim_file):
    Path("rows.csv").write_text("text,label\n" + "".join(f"good film {n},1\n" for n in range(30)))
    Path("sturdy.py").write_text("def predict(texts):\n    return [[0.1, 0.9]] * len(texts)\n")
    common = ["rows.csv", "--parts=typo,transforms"]
    assert (
        "Gate passed"
        in cli("audit", "sturdy.py:predict", *common, "--fail-under=1", "--out=a").stdout
    )
    assert "Part 2 of 2" in cli("audit", victim_file, *common, "--fail-under=0.5", exits=1).stderr
    assert "30 newly fail" in cli("audit", victim_file, *common, "--baseline=a", exits=1).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": "typos"}, "Did you mean 'typo'"),
        ({"parts": "explain"}, "names no attack"),
        ({"attack": "pwws"}, "chooses its own attacks"),
        ({"set": {"pwws.x": 1}}, "Unknown method in --set"),
    ],
)
def test_bad_options_are_refused_before_any_work(audit, options, message):
    with pytest.raises(InputError, match=message):
        audit(toys.Keywords({}), **options)


def test_the_time_left_follows_the_pace_so_far(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    stages = progress.StagedProgress({"a": 2, "b": 9}, shown=False)
    with stages.stage("a"), progress.Progress(10, 5, "rows", False) as bar:
        assert stages.time_left() == ""
        now[0] = 60
        bar.advance(5)
    with stages.stage("b"):
        assert stages.time_left() == "; about 9 min left in all"


@pytest.mark.slow
def test_it_resumes_inside_the_repair(audit):
    class Stopped(toys.Keywords):
        left = -1

        def __call__(self, texts):
            self.left -= Path("audit/repair/typo").exists()
            if self.left == 0:
                self.left = -1
                raise KeyboardInterrupt
            return super().__call__(texts)

    model, options = Stopped({"good": 1, "superb": 1}), {"parts": "synonym,typo,repair"}
    model.left = 2
    with pytest.raises(KeyboardInterrupt) as stop:
        audit(model, **options)
    assert stop.value.folder == Path("audit")
    assert "2 of 3 parts done" in robustkit.load("audit").report.read_text()
    resumed, whole = audit(model, **options), audit(model, out="whole", **options)
    assert resumed.summary.repaired == whole.summary.repaired is not None


def test_a_baseline_that_does_not_fit_names_every_option_to_give(audit):
    model = toys.Keywords({"good": 1})
    audit(model, parts="typo,repair", limit=3, out="quick")
    with pytest.raises(InputError, match=r"Unlike this run, it had --limit 3, --parts typo\.$"):
        audit(model, baseline="quick")
    with pytest.raises(InputError, match="holds on too few rows"):  # so the options now fit
        audit(model, baseline="quick", parts="typo", limit=3)


def test_two_audits_are_not_compared_with_their_own_parts(audit, cli):
    model, parts = toys.Keywords({"good": 1}), "typo,transforms,repair"
    audit(model, parts=parts, out="before")
    audit(model, parts=parts, preprocess="repair", out="after")
    said = cli("report", "before", "after", "--out=gain.html").stdout
    assert "From before to after" in said
    assert "Not comparable" not in said


def test_a_model_without_heads_is_audited_without_the_probe_of_heads(bilstm):
    result = robustkit.audit(bilstm, toys.reviews(2), parts="typo,negation", progress=False)
    assert {part.name: part.status for part in result.run.parts} == {
        "typo": "finished",
        "negation": "left out",
    }
