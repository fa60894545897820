"""Where a class is rare, the headline shows each class and names `--positive`."""

import html
import json
from pathlib import Path

import pytest

import robustkit
from robustkit.runs.attack.counts import rare_classes
from tests import toys

SWAPS = toys.recipe({"prize": ["award"]})
MAIL = [("a prize", "spam")] * 10 + [("lunch", "ham")] * 70
HINT = "give --positive spam to measure its robust recall"


@pytest.fixture
def run(attack):
    def attacked(data=MAIL, **options):
        usual = {"labels": "ham,spam", "attack": SWAPS}
        return attack(toys.Keywords({"prize": 1}), data, **usual | options)

    return attacked


def shown(result):
    return " ".join(str(result).split())


def test_the_headline_shows_each_class_in_the_terminal_and_on_the_page(run):
    result = run()
    assert result.summary.rare_classes == ("spam",)
    assert 'on "ham" 100.0% 70 of 70' in shown(result)
    assert 'on "spam" 0.0% 0 of 10' in shown(result)
    page = html.unescape(robustkit.report(result, out="r.html").read_text())
    markdown = robustkit.report(result, out="r.md").read_text()
    assert '0.0% on "spam"' in page
    assert '0.0% on "spam"' in markdown
    assert all(HINT in each for each in (shown(result), page, markdown))


def test_an_audit_shows_it_too():
    options = {"labels": "ham,spam", "parts": "transforms", "progress": False}
    result = robustkit.audit(toys.Keywords({"prize": 1}), MAIL, out="audit", **options)
    assert 'on "spam" 0.0%' in shown(result)
    assert HINT in Path("audit/report.html").read_text()


def test_the_whole_data_decides_and_not_the_sample(run):
    even = MAIL[:10] * 7 + MAIL[10:]
    missed = 0
    for seed in range(4):
        assert run(even, limit=4, sample_seed=seed).summary.rare_classes == ()
        result = run(limit=4, sample_seed=seed)
        assert '"spam" is the label of 10 of 80 rows in the data' in shown(result)
        absent = not result.summary.by_class["spam"].rows
        assert ("None of them was tested" in shown(result)) == absent
        missed += absent
    assert missed


def test_a_run_that_did_not_record_the_datas_classes_is_judged_by_its_sample(run):
    header = run().folder / "run.json"
    saved = json.loads(header.read_text())
    del saved["data"]["class_rows"], saved["data"]["balanced"]
    header.write_text(json.dumps(saved))
    assert "10 of 80 rows in the sample" in shown(robustkit.load(header.parent))


@pytest.mark.parametrize(
    "options", [{"positive": "spam"}, {"target": "ham"}, {"data": [text for text, _ in MAIL]}]
)
def test_a_run_without_a_robust_accuracy_has_no_hint(run, options):
    assert "Rare class" not in shown(run(**options))


@pytest.mark.parametrize(
    ("sizes", "rare"),
    [
        ([75, 25], "1"),
        ([74, 26], ""),
        ([100, 0], ""),
        ([9, 1], ""),
        ([17, 77, 6], "20"),
        ([48, 48, 4], "2"),
        ([35, *range(110, 186)], ""),
        ([70, 5, 5, 5, 5, 5, 5], "123456"),
    ],
)
def test_which_classes_are_rare(sizes, rare):
    assert rare_classes({str(name): rows for name, rows in enumerate(sizes)}) == tuple(rare)


def test_many_classes_get_two_lines_and_no_guessed_label(attack):
    names = ["other", *(f"intent{number}" for number in range(30))]
    rows = [("other", "other")] * 60 + [(name, name) for name in names[1:]]

    def router(texts):
        answers = [text if text in names else "other" for text in texts]
        return [[5.0 if name == answer else -1.0 for name in names] for answer in answers]

    swaps = toys.recipe({name: ["nothing"] for name in names})
    text = shown(attack(router, rows, labels=names, attack=swaps))
    assert 'on "other" 100.0%' in text
    assert "on the other 30 classes 0.0%" in text
    assert "give --positive LABEL" in text


def test_the_hint_can_be_typed_and_the_names_are_escaped(run):
    rows = [(text, int(label == "spam")) for text, label in MAIL]
    assert "--positive 'junk mail'" in shown(run(rows, labels=["ham", "junk mail"]))
    result = run(rows, labels=["ham", "<i>a,b</i>"])
    assert "--positive 1 " in shown(result)
    assert "<i>a" not in robustkit.report(result, out="r.html").read_text()


def test_the_next_step_keeps_a_threshold_on_its_class(run):
    # With no edit for the ham rows, the only next step would be to clear low_coverage.
    swaps = toys.recipe({"prize": ["award"], "lunch": ["dinner"]})
    page = robustkit.report(run(threshold=0.6, attack=swaps), out="r.md").read_text()
    (line,) = (line for line in page.splitlines() if "threshold={'spam': 0.6}" in line)
    assert "positive='spam'" in line
