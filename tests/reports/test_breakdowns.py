"""A detector's rates at every threshold, and the weakest of many classes."""

import pytest

import robustkit
from robustkit.reports.pages import classes
from robustkit.reports.pages.breakdowns import _best_within
from robustkit.tasks.detector.thresholds import operating_points
from tests import toys
from tests.reports.pages import commands_of, page_of, written

SCORES = {"prize": 0.9, "gift": 0.4, "cash": 0.8, "money": 0.7, "offer": 0.3}
SCORES |= {"lunch": 0.1, "train": 0.2, "bonus": 0.6, "sale": 0.35}
ROWS = [(word, "spam") for word in ("prize", "cash", "offer")]
ROWS += [(word, "ham") for word in ("lunch", "train", "bonus", "sale")]
SWAPS = toys.recipe({"prize": ["gift"], "cash": ["money"]})


def graded(texts):
    return [[1 - SCORES.get(text, 0.05), SCORES.get(text, 0.05)] for text in texts]


@pytest.fixture
def detected(attack):
    def run(model=graded, **options):
        usual = {"attack": SWAPS, "labels": "ham,spam", "positive": "spam"}
        return attack(model, ROWS, **usual | options)

    return run


def counts(point):
    return point.threshold, *(rate.count for rate in point[1:])


def test_each_threshold_counts_the_saved_scores(detected):
    result = detected()
    points = operating_points(result.run, result.rows())
    assert list(map(counts, points)) == [
        (0.9, 0, 1),
        (0.8, 0, 2),
        (0.6, 1, 2),
        (0.35, 2, 2),
        (0.3, 2, 3),
        (0.2, 3, 3),
        (0.1, 4, 3),
    ]
    assert [_best_within(points, most).threshold for most in (0, 0.25)] == [0.8, 0.6]
    for point in points:
        found = detected(threshold=point.threshold).summary
        assert (found.false_positive_rate, found.recall) == point[1:]


def test_a_threshold_on_a_sum_scores_the_sum(detected):
    def three_way(texts):
        return [[ham, spam / 2, spam / 2] for ham, spam in graded(texts)]

    options = {"labels": "ham,spam,scam", "positive": "spam,scam"}
    for threshold, highest in (("spam+scam=0.5", 0.9), (0.25, 0.45)):
        result = detected(three_way, threshold=threshold, **options)
        assert operating_points(result.run, result.rows())[0].threshold == highest


def test_no_robust_recall_is_shown_for_a_threshold_that_was_not_attacked(detected):
    result = detected()
    table = page_of(result).partition("As attacked")[2].partition("Attack a threshold")[0]
    assert table.partition(" 0.8 ")[2].count(" of ") == 2
    assert table.strip().endswith("Not measured")
    (line,) = (line for line in commands_of(result) if "threshold={'': 0.8}" in line)
    again = eval(line, {"robustkit": robustkit, "MODEL": graded, "DATA": ROWS, "ATTACK": SWAPS})
    assert again.summary.robust_recall.count == 0  # at 0.8, `money` gets through too


def test_the_page_does_not_call_negatives_skipped(detected):
    page = page_of(detected())
    assert "negative 4 Scored for false positives" in page
    assert "skipped" not in page.lower()


def test_labels_alone_give_no_curve(detected):
    result = detected(
        lambda texts: [["ham", "spam"][s[1] > 0.5] for s in graded(texts)],
        attack="standard",
        threat="typo",
    )
    assert "threshold help" not in page_of(result)


def test_the_weakest_classes_come_with_where_their_flips_go(attack):
    names = [f"topic{letter}" for letter in "abcdefghij"]
    swaps = {name: [f"{name} too"] for name in names}
    swaps |= {"topicc": ["topicd"], "topicb": ["topica"], "other": ["topicj"]}
    rows = [(name, name) for name in names for _ in range(1 if name == "topicb" else 4)]
    rows += [("other", "topicc")]

    def model(texts):
        return [
            [3.0 * (text.split()[0].replace("other", "topicc") == n) - 1 for n in names]
            for text in texts
        ]

    result = attack(model, rows, attack=toys.recipe(swaps), labels=names)
    # 0 of 5, then 0 of 1, which may be bad luck.
    assert classes.weakest(result.summary)[:2] == ["topicc", "topicb"]
    assert classes.destinations(result.rows()) == {
        "topicb": "topica (1)",
        "topicc": "topicd (4), topicj (1)",
    }
    assert "topicd (4), topicj (1)" in page_of(result).partition("All 10 classes")[0]
    assert "Weakest classes: topicc, topicb" in str(result)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_probes_plot_pools_many_classes(probe):
    network, tokenizer = toys.tiny(id2label={n: f"a long name of class {n}" for n in range(40)})
    network.classifier.weight.data *= 1000
    network.bert.embeddings.word_embeddings.weight.data *= 10
    result = probe("permutation", (network, tokenizer), [text for text, _ in toys.reviews(60)])
    assert len(result.summary.by_class) > 6
    assert f"all {len(result.summary.by_class)} classes" in written(result)
    assert "by class" not in str(result)
