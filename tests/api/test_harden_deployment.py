"""What `harden` ships: the repair, the tokenizer's clean-up, and detectors."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit import InputError
from robustkit.attacks.judge import ENGLISH_NLI
from robustkit.models import load_model
from robustkit.reports.pages.deployment import deployment
from robustkit.tasks.detector.calibration import lower_positives
from tests import toys
from tests.api.test_harden import DEV, ROWS, THREAT, harden


def deployed(result, names):
    """Run the printed lines, and return the value of the last."""
    *lines, last = deployment(result.run, result.folder).line.split("\n")
    assert {*lines, last} <= {line.rstrip() for line in str(result).splitlines()}
    path, other = list(sys.path), Path("another model")
    other.mkdir(exist_ok=True)
    (other / "repair.py").write_text("def repair(text): raise AssertionError('the wrong repair')")
    try:
        sys.path.insert(0, str(other.resolve()))
        exec("import repair", {})
        exec("\n".join(lines), names)
        return eval(last, names)
    finally:
        sys.path[:] = path
        sys.modules.pop("repair", None)


def test_the_printed_lines_deploy_what_the_table_measured(checkpoint):
    result = harden(checkpoint, dev=DEV[:4], threat="typo")
    (answer,) = deployed(result, {"text": "a w0nderful flim"})
    scores = load_model("model").probabilities([("a wonderful film",)])[0]
    assert answer["score"] == pytest.approx(scores.max(), abs=1e-5)

    found = result.summary.evaluation
    assert list(found.sides) == ["before", "control", "after", "repaired"]
    for name, side in found.sides.items():
        own, unseen = (robustkit.load(Path("model", name + end)) for end in ("", "-unseen"))
        assert side.unseen.robust_accuracy == unseen.summary.robust_accuracy
        assert unseen.run.settings.attack == ("deepwordbug",)
        behind = f"{Path('model').resolve()}/repair.py:repair" if name == "repaired" else None
        assert own.run.settings.preprocess == unseen.run.settings.preprocess == behind
    assert found.unseen_attack == "deepwordbug"
    assert "deepwordbug" in str(result)
    assert "With the repair" in str(result)
    assert robustkit.verify("model/repaired").passed
    harden(checkpoint, defense="none", fresh=True)
    assert not [path for path in Path("model").iterdir() if path.is_dir()]


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_the_unicode_clean_up_survives_loading(architecture):
    harden(toys.tiny(architecture), threat=THREAT)
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    assert tokenizer("a gо\u200bоd 𝐟𝐢𝐥𝐦") == tokenizer("a good film")
    assert tokenizer("a good film") == toys.tiny(architecture)[1]("a good film")
    config = json.loads(Path("model/tokenizer_config.json").read_text())
    assert config["tokenizer_class"] == "PreTrainedTokenizerFast"
    harden("model", threat=THREAT, out="again")
    first, second = (json.loads(Path(f, "tokenizer.json").read_text()) for f in ("model", "again"))
    assert first["normalizer"] == second["normalizer"]


@pytest.mark.checkpoint
@pytest.mark.parametrize(
    ("name", "keeps_russian"),
    [
        (toys.DISTILBERT, False),
        (ENGLISH_NLI, False),
        ("google-bert/bert-base-multilingual-cased", True),
    ],
)
def test_a_real_tokenizer_keeps_its_clean_up_and_its_languages(name, keeps_russian):
    from robustkit.training.normalizer import name_generic_class, with_clean_up

    own = transformers.AutoTokenizer.from_pretrained(name)
    with_clean_up(own, [("A film.", "And more!")], True).save_pretrained("saved")
    name_generic_class(Path("saved"))
    transformers.AutoConfig.from_pretrained(name).save_pretrained("saved")
    loaded = transformers.AutoTokenizer.from_pretrained("saved")
    assert dict(loaded("𝐟𝐫𝐞𝐞 ca\u2060sh", "now")) == dict(own("free cash", "now"))
    assert (loaded("хороший")["input_ids"] == own("хороший")["input_ids"]) == keeps_russian


WORDS = {"spam": ["winner", "jackpot", "lottery"], "ham": ["dinner", "meeting", "tomorrow"]}
MAIL = [
    (f"{start} {word} {end}", label)
    for label, words in WORDS.items()
    for word in words
    for start in ("the", "your", "our", "this", "that")
    for end in ("is here", "is now", "was there", "for you")
]


NEW_MAIL = [(f"my {word} was here", label) for label, words in WORDS.items() for word in words] * 2


def bag_of_words():
    model = make_pipeline(CountVectorizer(), LogisticRegression(class_weight={"ham": 2, "spam": 1}))
    return model.fit(*zip(*MAIL, strict=True))


def test_a_scikit_learn_model_is_measured_behind_its_repair_on_new_rows():
    model = bag_of_words()
    result = harden(model, MAIL, dev=NEW_MAIL, epochs=None, positive="spam", threat="typo")
    found = result.summary.evaluation
    assert (found.before.robust_recall.value, found.after.robust_recall.total) == (0, 6)
    assert found.after.robust_recall.value > 0.6
    assert found.after.false_positive_rate.count == 0
    assert result.run.files == ["model.joblib", "repair.jsonl.gz", "repair.py", "shield.py"]
    repaired = load_model(model, preprocess="model/repair.py:repair")
    assert repaired.predict([("our j@ckp0t is here",)]) == ["spam"]
    robustkit.report("model", out="report.md")
    assert "With the repair" in Path("report.md").read_text()


def test_no_before_and_after_rests_on_rows_that_the_model_was_fitted_on():
    options = {"epochs": None, "positive": "spam", "threat": "typo", "set": "evaluation.rows=4"}
    result = harden(bag_of_words(), MAIL, **options)
    assert result.summary.evaluation is None
    assert Path("model/repair.py").exists()
    assert not Path("model/before").exists()
    assert "add --dev FILE" in " ".join(str(result).split())

    said = " ".join(str(harden(bag_of_words(), MAIL, dev=MAIL, fresh=True, **options)).split())
    assert "give no verdict on the shield" in said
    assert "may have been trained on these rows" in said

    header = json.loads(Path("model/run.json").read_text())
    del header["evaluation"]["on_seen_rows"]
    Path("model/run.json").write_text(json.dumps(header | {"dev": None, "format": 2}))
    assert "give no verdict on the shield" in " ".join(str(robustkit.load("model")).split())


def test_a_function_is_measured_again_since_it_may_have_changed():
    model = toys.Keywords({"good": 1, "warm": 1, "fine": 1})
    options = {"dev": DEV, "epochs": None, "labels": "negative,positive", "threat": "unicode"}
    assert harden(model, **options).summary.evaluation.after.robust_accuracy.value == 1
    model.bias = -5
    assert harden(model, **options).summary.evaluation.after.robust_accuracy.value == 0.5


def test_another_language_is_told_that_no_spelling_is_repaired():
    model = toys.Keywords({"good": 1})
    result = harden(model, epochs=None, labels="negative,positive", threat="unicode", language="de")
    assert "corrects no spelling" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defense": "freelb"}, "Leave out --defense"),
        ({"epochs": 2}, "Leave out --epochs"),
        ({"set": "train.learning_rate=0.1"}, "Leave out --set train.learning_rate"),
        ({"windows": True}, "--windows is for a detector"),
        ({"positive": "junk"}, "junk"),
    ],
)
def test_what_a_repair_cannot_do_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        harden(bag_of_words(), MAIL, **{"epochs": None} | options)
    assert not Path("model").exists()


@pytest.mark.parametrize(("outputs", "bias"), [([1], [0.0, -2.01]), ([1], [-2.01]), ([0], [2.01])])
def test_the_bias_falls_just_below_the_first_negative_too_many(outputs, bias):
    found, sign = torch.zeros(len(bias)), 1 if outputs[0] else -1
    start = np.array([[3.0, 1.0, 0.5, -1.0], [3.0, 2.0, -2.0, -1.0]])
    shift = lower_positives(found, outputs, lambda: start + sign * float(found[-1]), allowed=1)
    assert (shift, found.tolist()) == (pytest.approx(2.01), pytest.approx(bias))


def false_positives(model, rows, **options):
    negatives = [(text,) for text, label in rows if label == "negative"]
    detector = load_model(model, positive=["positive"], threshold={"": 0.3}, **options)
    return detector.predict(negatives).count("positive")


def test_a_detector_fires_on_no_more_negatives_than_before():
    network, tokenizer = toys.tiny()
    network.classifier.bias.data[1] -= 3
    start, dev = toys.save((network, tokenizer), "start"), toys.reviews(40, seed=1)
    options = {"positive": "positive", "threshold": 0.3, "set": {"train.learning_rate": 0.003}}
    result = harden(start, dev=dev, threat=THREAT, batch_size=4, **options)
    assert result.run.bias_shift > 0
    assert "lowered by" in str(result)
    for preprocess in (None, "model/repair.py:repair"):
        assert false_positives("model", dev, preprocess=preprocess) <= false_positives(start, dev)
    assert result.summary.evaluation.after.false_positive_rate.count == false_positives(
        "model", dev
    )
    assert harden(start, dev=dev, threat=THREAT, batch_size=4, **options).run == result.run

    detector = load_model("model", positive=["positive"], threshold={"": 0.3})
    answers = detector.predict([(text,) for text, _ in dev])
    right = [label for answer, (_, label) in zip(answers, dev, strict=True) if answer == label]
    held = result.summary.detection.held
    assert held.recall.count == right.count("positive") < result.run.detection.trained.recall.count
    assert result.summary.dev_accuracy.count == len(right)
    assert f"to recall {held.recall.value:.1%}" in " ".join(str(result).split())


@pytest.mark.slow
def test_a_head_without_a_bias_gets_the_threshold_that_holds_its_rate():
    start, dev = toys.save(toys.tiny("llama"), "start"), toys.reviews(20, seed=1)
    rows = [(text, "positive") for text, _ in toys.reviews(40)[1:]] + toys.reviews(1)
    own = {"train.learning_rate": 0.01, "train.balance": False}
    own |= {"evaluation.budget": 1, "evaluation.rows": 1}
    result = harden(start, rows, dev=dev, positive="positive", threat=THREAT, batch_size=4, set=own)
    found = result.summary.detection
    assert found.trained.false_positive_rate.count > found.before.false_positive_rate.count
    detector = load_model("model", positive=["positive"], threshold={"": found.threshold})
    answers = detector.predict([(text,) for text, _ in dev])
    fired = [label for answer, (_, label) in zip(answers, dev, strict=True) if answer == "positive"]
    assert fired.count("negative") <= found.before.false_positive_rate.count
    assert fired.count("positive") == found.held.recall.count
    assert f"with the threshold {found.threshold}," in " ".join(str(result).split())
    assert robustkit.load("model/after").run.settings.threshold == {"": found.threshold}


@pytest.mark.slow
def test_a_multi_label_head_learns_its_named_labels_and_keeps_the_others():
    names = {"id2label": {0: "rude", 1: "praise", 2: "other"}}
    network, tokenizer = toys.tiny(problem_type="multi_label_classification", **names)
    rows = [{"text": t, "praise": int(c == "positive")} for t, c in toys.reviews(160)]
    with pytest.raises(InputError, match="Give it the labels that must fire"):
        harden((network, tokenizer), ROWS)
    options = {"epochs": 9, "batch_size": 16, "set": {"train.learning_rate": 0.003}}
    harden((network, tokenizer), rows, dev=rows[:12], positive="praise", threat=THREAT, **options)
    trained = transformers.AutoModelForSequenceClassification.from_pretrained("model")
    assert trained.config.problem_type == "multi_label_classification"
    batch = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    before, after = (each(**batch).logits.sigmoid().detach() for each in (network, trained))
    assert np.mean((after[:, 1] > 0.5).numpy() == [row["praise"] for row in rows]) > 0.9
    assert (after - before)[:, [0, 2]].abs().mean() < 0.15
    assert (after - before)[:, [0, 2]].mean(dim=0).abs().max() < 0.05


def test_windows_are_saved_with_the_checkpoint_and_deploy_with_the_repair(checkpoint):
    result = harden(checkpoint, dev=DEV[:4], threat=THREAT, positive="positive", windows=True)
    assert transformers.AutoTokenizer.from_pretrained("model").model_max_length == 32
    text = " ".join(toys.SENTENCES[:6]) + " g00d"
    fires = deployed(result, names := {"text": text})
    answers = names["scores"]
    assert fires is any(window[0]["label"] == "positive" for window in answers)
    found = max(each["score"] for one in answers for each in one if each["label"] == "positive")
    options = {"positive": ["positive"], "windows": True, "preprocess": "model/repair.py:repair"}
    assert len(answers) > 2
    assert found == pytest.approx(
        load_model("model", **options).probabilities([(text,)])[0, 1], 1e-4
    )
    assert robustkit.load("model/repaired-unseen").run.settings.windows
    for threshold in (found - 0.01, found + 0.01):
        result.run.settings = result.run.settings.model_copy(update={"threshold": {"": threshold}})
        assert deployed(result, {"text": text}) is (threshold < found)
    (step,) = (line for line in str(result).splitlines() if "robustkit.attack(" in line)
    assert "windows=True" in step
    assert "preprocess='model/repair.py:repair'" in step


def test_a_short_run_on_imbalanced_rows_weighs_the_classes_equally(checkpoint):
    rows = [row for n, row in enumerate(toys.reviews(200)) if n % 2 == 0 or n < 24]
    for verb, options in ((robustkit.train, {}), (robustkit.harden, {"threat": THREAT})):
        assert verb(checkpoint, rows, epochs=1, progress=False, **options).run.schedule.balance
    assert not harden(checkpoint, threat=THREAT).run.schedule.balance


@pytest.mark.slow
@pytest.mark.checkpoint
def test_one_epoch_on_a_thousand_spam_rows_gives_two_answers(public_data):
    model, rows = "sentence-transformers/all-MiniLM-L6-v2", public_data("spam/train.csv")
    dev = harden(model, rows, limit=1000, defense="none", max_length=48).summary.dev
    assert not dev.constant
    assert dev.f1 > 0.7


def test_a_folder_with_only_a_repair_says_how_to_use_it():
    model = bag_of_words()
    result = harden(model, MAIL, epochs=None, threat="typo")
    answers = deployed(result, {"your_model": model.predict, "texts": ["our j@ckp0t is here"]})
    assert list(answers) == ["spam"]
    with pytest.raises(robustkit.InputError, match="holds a repair but no checkpoint"):
        robustkit.attack("model", text="a prize")
