"""The probes of heads against a plain loop, against the authors' figures, and on tiny runs."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

import robustkit
from robustkit import InputError
from robustkit.data import NEGATIONS
from robustkit.data.corpora import read_corpus
from robustkit.models import load_model
from robustkit.models.hf.transformer import TransformerModel
from robustkit.probes.heads import tagging
from robustkit.probes.heads.finetune import rank_sum
from robustkit.probes.heads.pointing import word_attention
from robustkit.probes.heads.tagging import Tagging, split
from robustkit.runs.session import Interrupted
from robustkit.runs.stats import jackknife, mean
from tests import toys

SENTENCES = read_corpus(NEGATIONS).sentences
ONE = {"words": ["it", "is", "not", "so", "warm"], "anchor": [2], "related": [1, 3, 4]}


def encoder(architecture="bert", **options):
    return toys.tiny(architecture, kind=transformers.AutoModel, **options)


def plain_loop(network, tokenizer):
    """[layer, head] F1, with each word tokenised alone and each sentence run alone."""
    network.config._attn_implementation = "eager"
    correct, predicted, related = np.zeros((2, 4)), np.zeros((2, 4)), 0
    for words, frames, _ in SENTENCES:
        tokens = [tokenizer(f" {word}", add_special_tokens=False).input_ids for word in words]
        ids = torch.tensor([[2, *(i for each in tokens for i in each), 3]])
        weights = torch.cat(network(ids, output_attentions=True).attentions)[..., 1:-1, 1:-1]
        sizes = [len(each) for each in tokens]
        weights = torch.stack([part.sum(-1) for part in weights.split(sizes, -1)], -1)
        weights = torch.stack([part.mean(-2) for part in weights.split(sizes, -2)], -2)
        targets = (weights * (1 - torch.eye(len(words)))).argmax(-1).numpy()
        for frame in frames:
            related += len(frame.related)
            for word in range(len(words)):
                hit = np.isin(targets[..., word], frame.anchor)
                predicted += hit
                correct += hit * (word in frame.related)
    return 2 * correct / (predicted + related)


def f1s(heads):
    return np.reshape([head.f1 for head in heads], (2, 4))


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_every_head_scores_as_in_a_plain_loop(architecture, probe):
    pair = encoder(architecture)
    result = probe("negation", pair)
    (corpus,) = robustkit.load(result.folder).summary.corpora
    expected = plain_loop(*pair)
    np.testing.assert_allclose(f1s(corpus.heads), expected, atol=1e-9)
    assert (corpus.heads[4].layer, corpus.heads[4].head) == (2, 1)
    assert result.summary.figures["average head"]["f1"].value == pytest.approx(expected.mean())
    assert result.plot.exists()


def test_the_baselines_by_hand(probe):
    figures = probe("heads", encoder(), [ONE]).summary.figures

    def values(name):
        return [figures[name][measure].value for measure in ("precision", "recall", "f1")]

    assert values("all related") == pytest.approx([3 / 5, 1, 3 / 4])
    assert values("best offset -2") == pytest.approx([1, 1 / 3, 1 / 2])
    assert values("average offset") == pytest.approx([1 / 2, 1 / 6, 1 / 4])


@pytest.mark.parametrize("name", ["distance", "1/distance"])
def test_the_regression_is_least_squares_on_every_word(name, probe):
    pair = encoder()
    figures = probe("negation", pair).summary.figures
    best = next(iter(figures)).removeprefix("best ")
    layer, head = (int(number) - 1 for number in best.removeprefix("head ").split("-"))
    rows = []
    for index, attention in word_attention(load_model(pair), SENTENCES):
        for cue, scope in SENTENCES[index].frames:
            for word in set(range(attention.shape[-1])) - set(cue):
                far = min(abs(word - each) for each in cue)
                on_cue = attention[layer, head, word, list(cue)].sum()
                rows.append([1, word in scope, far if name == "distance" else 1 / far, on_cue])
    x, y = np.array(rows, dtype=float)[:, :3], np.array(rows, dtype=float)[:, 3]
    coefficients, (residual,), *_ = np.linalg.lstsq(x, y)
    for column, term in ((1, "in scope"), (2, name)):
        lost = np.linalg.lstsq(np.delete(x, column, 1), y)[1][0] - residual
        p = stats.f.sf(lost / residual * (len(y) - 3), 1, len(y) - 3)
        found = [each.value for each in figures[f"{best} with {name}: {term}"].values()]
        assert found == pytest.approx([coefficients[column], lost, p], rel=2e-3, abs=1e-6)


def test_a_relation_that_is_all_one_label_has_no_regression(probe):
    result = probe("heads", encoder(), [ONE | {"related": []}])
    assert not any("distance" in name for name in result.summary.figures)
    assert "Nearness" not in result.summary.verdict


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.array([0.2, 0.5, 0.1, 0.9])
    found = jackknife(values.mean(), (values.sum() - values) / 3, 4, -9, 9)
    assert (found.low, found.high) == pytest.approx((mean(values).low, mean(values).high))


def test_several_corpora_with_long_sentences_and_empty_words(cli, checkpoint):
    lines = [ONE, ONE | {"words": ["so"] * 200}, ONE | {"words": ["it", "", "not", "\x92", "<b>"]}]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, lines)))
    shown = " ".join(
        cli("probe", "heads", checkpoint, NEGATIONS, "mine.jsonl", "--out=run").stdout.split()
    )
    assert "1 sentence past the length limit" in shown
    assert "mine, line 2" in shown
    summary = json.loads(Path("run/summary.json").read_text())
    assert [(c["name"], c["sentences"]) for c in summary["corpora"]] == [
        ("negations", 20),
        ("mine", 2),
    ]
    for measure, name in (("f1", "negations/mine"), ("recall", "negations/mine, recall")):
        sides = ([round(h[measure], 9) for h in each["heads"]] for each in summary["corpora"])
        found = [figure["value"] for figure in summary["figures"][name].values()]
        assert found == pytest.approx(list(stats.kendalltau(*sides)))
    assert "takes one file" in cli("probe", "agreement", checkpoint, "a", "b", exits=2).stderr


def test_two_checkpoints_give_each_heads_change(probe):
    before, after = encoder(), encoder(seed=1)
    summary = probe("negation", before, tuned=after).summary
    np.testing.assert_allclose(f1s(summary.corpora[0].tuned), plain_loop(*after), atol=1e-9)
    change = summary.figures["change of the average head"]["f1"]
    assert change.value == pytest.approx((plain_loop(*after) - plain_loop(*before)).mean())
    same = probe("negation", before, tuned=before).summary.figures["change of the average head"]
    assert (same["f1"].low, same["f1"].high) == (0, 0)


def test_the_scope_task_marks_the_cue_and_the_control_follows_the_type():
    model, parts = load_model(encoder()), split(SENTENCES, 0)
    assert sorted(len(part) for part in parts) == [2, 5, 13]
    parts = parts._replace(train=[*read_corpus([ONE]).sentences, *parts.train])
    scope, control = (Tagging(model, parts, control, 0) for control in (False, True))
    assert scope.splits.train[0].fields == (" it is { not } so warm",)
    tokens = model.tokenizer.token_ids(["it", "is", "{", "not", "}", "so", "warm"])
    tags = [t for t, own in zip([0, 1, -1, 0, -1, 1, 1], tokens, strict=True) for _ in own]
    assert scope._tags[0] == [-1, *tags, -1]
    examples = [*control.splits.train, *control.test]
    ids = model.tokenizer([each.fields for each in examples])["input_ids"]
    pairs = {
        p
        for own, e in zip(ids, examples, strict=True)
        for p in zip(own, control._tags[e.label], strict=True)
    }
    assert len(pairs) == len(dict(pairs))
    assert set(dict(pairs).values()) == {-1, 0, 1}


def test_a_control_model_that_says_yes_to_all_has_the_scope_rate_as_its_precision():
    pair = toys.tiny(kind=transformers.AutoModelForTokenClassification, id2label={0: "tag"})
    pair[0].classifier.bias.data.fill_(100)
    task = Tagging(TransformerModel(*pair, "m", headless="tags"), split(SENTENCES, 0), True, 0)
    scope = [tag for each in task.test for tag in task._scope_tags[each.label] if tag >= 0]
    found = task.test_figures()
    assert (found["scope_precision"], found["scope_recall"]) == pytest.approx((np.mean(scope), 1))
    assert found["precision"] == pytest.approx(found["accuracy"])


def test_the_rank_sum_test_gives_the_papers_smallest_p():
    assert rank_sum(list(range(10)), list(range(10, 20))) == pytest.approx(1.083e-5, rel=1e-3)


def test_fine_tuning_resumes_run_by_run_and_keeps_no_checkpoint(probe, checkpoint, monkeypatch):
    monkeypatch.setenv("ROBUSTKIT_CACHE", "cache")
    options = {
        "epochs": 2,
        "precision": "full",
        "set": {"negation-finetune.runs": 2, "train.learning_rate": 0.003},
    }
    whole, fit_cached, trained = (
        probe("negation-finetune", checkpoint, NEGATIONS, **options),
        tagging.fit_cached,
        [],
    )

    def stop_once(name, *others):
        trained.append(name)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return fit_cached(name, *others)

    monkeypatch.setattr(tagging, "fit_cached", stop_once)
    with pytest.raises(Interrupted) as stop:
        probe("negation-finetune", checkpoint, NEGATIONS, out="run", **options)
    assert "3 of 5 models" in str(robustkit.load(stop.value.folder))
    resumed = probe("negation-finetune", checkpoint, NEGATIONS, out="run", **options)
    assert trained == ["scope 1", "control 1", "scope 2", "scope 2", "control 2"]
    assert list(resumed.rows()) == list(whole.rows())
    assert not list(Path("cache/trained").iterdir())
    before, *others = (f1s(record.corpora[0].heads) for record in resumed.rows())
    found = resumed.summary.figures["change of the average head"]["scope"]
    assert found.value == pytest.approx(np.mean(others[::2]) - before.mean())
    assert found.sd > 0
    figures, records = resumed.summary.figures, list(resumed.rows())
    by_layer = [figures[f"change of layer {n}"]["control"].value for n in (1, 2)]
    assert by_layer == pytest.approx((np.mean(others[1::2], axis=0) - before).mean(axis=1))
    start, *recalls = (np.array([h.recall for h in each.corpora[0].heads]) for each in records)
    change = figures["change of the average head, recall"]["control"]
    assert change.value == pytest.approx(np.mean(recalls[1::2]) - start.mean())
    tests = [stats.kendalltau(start, (each - start).round(9)).pvalue for each in recalls[::2]]
    counted = figures["tau of recall and gain: p < 0.05"]["significant_scope_runs"]
    assert counted.value == sum(p < 0.05 for p in tests)
    assert figures["F1 on scope"]["scope"] == figures["own task's F1"]["scope"]
    assert figures["F1 on scope"]["control"] != figures["own task's F1"]["control"]
    assert "The control task by layer" in robustkit.report(resumed, out="page.html").read_text()
    assert "does not clearly do more than a meaningless task" in resumed.summary.verdict


def test_checkpoints_that_are_already_tuned_are_only_read(probe):
    before, after = encoder(), [encoder(seed=1), encoder(seed=2)]
    result = probe("negation-finetune", before, NEGATIONS, tuned=after)
    start, gains = plain_loop(*before), np.array([plain_loop(*each) for each in after])
    layer, head = np.unravel_index(start.argmax(), start.shape)
    found = result.summary.figures[f"change of head {layer + 1}-{head + 1}"]["scope"]
    assert found.value == pytest.approx((gains - start)[:, layer, head].mean())
    assert "Without control models" in result.summary.verdict


def test_bad_arguments_are_refused(probe, bilstm):
    for name, model, options, message in [
        ("heads", encoder(), {}, "needs DATA"),
        ("negation", bilstm, {}, "needs a transformer's heads"),
        ("negation", toys.Keywords({}), {}, "needs attention"),
        ("negation", encoder(), {"tuned": encoder(num_hidden_layers=1)}, "1 layers of 4 heads"),
        ("negation-finetune", encoder(), {"data": [ONE]}, "too few"),
        ("negation-finetune", encoder(), {"data": [ONE], "control": "a"}, "needs --tuned"),
    ]:
        with pytest.raises(InputError, match=message):
            probe(name, model, **options)
    assert not list(Path().glob("probe*"))


@pytest.mark.slow
@pytest.mark.checkpoint
@pytest.mark.parametrize(
    ("model", "theirs", "best"),
    [
        ("google-bert/bert-base-uncased", "bert-base", "8-4"),
        ("FacebookAI/roberta-base", "roberta-base", "9-12"),
    ],
)
def test_every_head_has_the_authors_figures(model, theirs, best, probe, public_data):
    summary = probe("negation", model, public_data("negation/data_story.json")).summary
    with public_data("negation/published-heads.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if (r["model"], r["dataset"]) == (theirs, "story")]
    published = {(int(row["layer"]), int(row["head"])): row for row in rows}
    for head in summary.corpora[0].heads:
        for measure in ("precision", "recall", "f1"):
            expected = float(published[head.layer, head.head][measure])
            assert getattr(head, measure) == pytest.approx(expected, abs=1e-3)
    assert f"best head {best}" in summary.figures
    assert summary.figures["all in scope"]["f1"].value == pytest.approx(0.507, abs=5e-4)
