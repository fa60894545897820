"""The additive-attention models are checked against torch's layers and the papers' formulas."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from robustkit import InputError
from robustkit.models.hf.additive import BiLstm
from robustkit.training.model_init import ModelSpec, build_tokenizer, start_vectors
from tests.toys import SENTENCES

TEXTS = [(text,) for text in SENTENCES[:6]]


def untrained(encoder, attention="learned", classes=("no", "yes")):
    tokenizer = build_tokenizer(TEXTS, 1)
    vectors = torch.randn(len(tokenizer), 12, generator=torch.Generator().manual_seed(0))
    return ModelSpec(encoder, tokenizer, vectors, classes, "cpu").build(0, attention)


def test_the_bilstm_equals_torchs_own_on_packed_texts():
    ours, theirs = BiLstm(5), torch.nn.LSTM(5, 128, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": value for name, value in ours.back.state_dict().items()}
    theirs.load_state_dict(ours.forth.state_dict() | backward)
    x, lengths = torch.randn(3, 6, 5), torch.tensor([6, 4, 1])
    mask = torch.arange(6) < lengths[:, None]
    expected, _ = pad_packed_sequence(theirs(pack_padded_sequence(x, lengths, True))[0], True)
    torch.testing.assert_close(ours(x, mask)[mask], expected[mask])


@pytest.mark.parametrize("encoder", ["bilstm", "cnn", "average"])
@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
def test_a_text_scores_the_same_alone_and_in_a_batch(encoder, classes):
    model = untrained(encoder, classes=classes)
    alone = np.concatenate([model.logits([text]) for text in TEXTS])
    assert alone.shape == (len(TEXTS), len(classes))
    np.testing.assert_allclose(
        model.network(**model.inputs(TEXTS)).logits.detach(), alone, atol=1e-5
    )


def test_the_average_model_follows_the_papers_formulas():
    model = untrained("average")
    network, ids = model.network, model.tokenizer(TEXTS[:1])["input_ids"][0][1:-1]
    states = torch.tanh(network.encoder.projection(network.embedding.weight[ids]))
    weights = (torch.tanh(network.attention[0](states)) @ network.attention[2].weight[0]).softmax(0)
    expected = torch.sigmoid(network.classifier(weights @ states)).item()
    assert model.probabilities(TEXTS[:1])[0, 1] == pytest.approx(expected, abs=1e-6)
    assert model.focus(TEXTS[:1]).weights.flatten().tolist() == pytest.approx(
        [0, *weights.tolist(), 0]
    )


def test_uniform_attention_is_equal_on_words_and_a_text_without_any_gets_the_bias():
    model = untrained("bilstm", "uniform")
    weights = model.focus([("a fine, fine film",), ("...",)]).weights[:, 0, 0]
    assert weights.tolist() == [[0, 0.25, 0.25, 0.25, 0.25, 0], [0] * 6]
    assert model.logits([("...",)])[0, 1] == pytest.approx(model.network.classifier.bias.item())


def test_tokens_are_the_papers_with_chinese_and_emoji_apart():
    tokenizer = build_tokenizer([("Does n't 很好 😀!",), ("does",)], 1)
    assert tokenizer.tokenize("DOES n't 很好😀, rare") == [
        "does",
        "n",
        "t",
        "很",
        "好",
        "😀",
        "[UNK]",
    ]
    assert len(build_tokenizer([("a a b",), ("b c",)], 2)) == 4 + 1


def test_vectors_from_a_file_keep_their_size_and_missing_words_start_at_zero():
    tokenizer = build_tokenizer([("bad good odd",)], 1)
    Path("v.txt").write_text("3 2\nGood 3 4\nbad -1 0\nother 9 9\n")
    vectors, note = start_vectors(tokenizer, "v.txt")
    assert vectors[4:].tolist() == [[-1, 0], [3, 4], [0, 0]]
    assert not vectors[:4].any()
    assert "2 of the 3 words" in note
    with pytest.raises(InputError, match="no file"):
        start_vectors(tokenizer, "missing.vec")
    with pytest.raises(InputError, match="none of the words"):
        start_vectors(build_tokenizer([("else",)], 1), "v.txt")


def test_vectors_from_a_checkpoint_are_centred_and_say_so(checkpoint):
    vectors, note = start_vectors(build_tokenizer(TEXTS, 1), checkpoint)
    assert vectors[4:].mean(dim=0).abs().max() < 1e-5
    assert vectors[4:].std().item() == pytest.approx(0.5, abs=0.01)
    assert checkpoint in note
