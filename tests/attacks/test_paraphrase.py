import pytest
import transformers

from robustkit import InputError
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import at_once
from robustkit.attacks.searches.paraphrase import INSTRUCTIONS
from robustkit.models.auxiliary import rewriter
from robustkit.runs.attack.records import JudgeInfo
from tests.toys import Keywords, only, save, tiny

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def paraphrase(attack, monkeypatch):
    """Runs `paraphrase` with each sentence's rewrites given, and a judge that doubts `awful`."""

    def score(self, original, edited):
        return at_once(float("awful" not in edited[0]))

    def prepare(self, language, device):
        self.threshold = 0.5
        return JudgeInfo(model=SMALL, threshold=0.5)

    monkeypatch.setattr(Judge, "prepare", prepare)
    monkeypatch.setattr(Judge, "score", score)

    def run(model, text, rewrites, **options):
        class Listed:
            def __init__(self, name, device):
                pass

            def rewrite(self, requests):
                lists = ((rewrites.get(old, []), INSTRUCTIONS.index(how)) for how, old in requests)
                return ["".join(news[at : at + 1]) for news, at in lists]

        monkeypatch.setattr(rewriter, "Rewriter", Listed)
        return only(attack(model, [(text, 1)], attack="paraphrase", no_judge=False, **options))

    return run


def test_only_a_rewrite_that_the_judge_accepts_reaches_the_model(paraphrase):
    model, text = Keywords({"good": 1}), "It is a good film."
    row = paraphrase(model, text, {text: ["It is an awful film.", "It is a rather fine movie."]})
    assert (row.outcome, row.adversarial) == ("fooled", ["It is a rather fine movie."])
    assert [(e.old, e.new, e.kind) for e in row.edits] == [
        ("good film.", "rather fine movie.", "paraphrase")
    ]
    assert (row.words_changed, row.words_added) == (2, 1)
    assert not any("awful" in seen for seen in model.seen)


def test_a_sentence_that_the_flip_does_not_need_is_restored(paraphrase):
    rewrites = {
        "We saw it today.": ["Today we saw it."],
        "It is a good film.": ["It is a fine one."],
    }
    row = paraphrase(Keywords({"good": 1}), " ".join(rewrites), rewrites)
    assert row.adversarial == ["We saw it today. It is a fine one."]


def test_rewrites_of_several_sentences_add_up(paraphrase):
    rewrites = {"The cast is good.": ["The cast is fine."], "It is warm too.": ["It is kind too."]}
    row = paraphrase(Keywords({"good": 1, "warm": 1}), " ".join(rewrites), rewrites)
    assert row.adversarial == ["The cast is fine. It is kind too."]


@pytest.mark.parametrize(
    ("rewrite", "outcome"),
    [
        ("Go to shop.example/win to get your reward", "fooled"),
        ("Go to our site to get your reward", "no_candidates"),
        ("Go to shop.example/win to get 500 dollars", "no_candidates"),
        ("See shop.example/win " + "and so on " * 9, "no_candidates"),
    ],
)
def test_a_rewrite_keeps_the_payload_and_invents_no_number(paraphrase, rewrite, outcome):
    text = "Visit shop.example/win and claim your prize"
    assert paraphrase(Keywords({"prize": 1}), text, {text: [rewrite]}).outcome == outcome


def test_paraphrase_is_refused_without_the_judge(attack):
    with pytest.raises(InputError, match="Leave out --no-judge"):
        attack(Keywords({}), ["a good film"], attack="paraphrase")


def test_a_model_that_cannot_write_is_refused(checkpoint):
    with pytest.raises(InputError, match="cannot write paraphrases"):
        rewriter.Rewriter(checkpoint, "cpu")


def test_a_reply_does_not_depend_on_its_batch(tmp_path):
    pair = tiny("gpt2", kind=transformers.AutoModelForCausalLM, eos_token_id=3, n_positions=256)
    writer = rewriter.Rewriter(save(pair, tmp_path), "cpu")
    writer._ends = list(range(0, 700, 5))  # a random network would seldom end its reply
    requests = [("Say", "a film"), ("Say it again", "a warm and funny story")]
    alone = [writer.rewrite([request])[0] for request in requests]
    assert writer.rewrite(requests) == alone
    assert any(alone)


@pytest.mark.checkpoint
def test_a_small_instruction_model_writes_one_sentence_without_a_preamble():
    sentence = "The film is too long, and the plot makes no sense."
    requests = [(instruction, sentence) for instruction in INSTRUCTIONS[:2]]
    for reply in rewriter.Rewriter(SMALL, "cpu").rewrite(requests):
        assert "plot" in reply or "story" in reply
        assert not any(mark in reply for mark in ('"', "\n", "rewritten"))
