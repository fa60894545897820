import numpy as np
import pytest
import torch

from robustkit.models import load_model
from robustkit.models.fast import kernels, timing
from robustkit.models.fast.kernels import Tiled
from robustkit.models.fast.layouts import find_layout
from robustkit.models.fast.packed import PackedEncoder, PackedGradients
from tests.models.encoders import PACKED
from tests.toys import SENTENCES, tiny

TEXTS = [(text,) for text in [*SENTENCES, "a", "film " * 200]]
PAIRS = list(zip(SENTENCES, reversed(SENTENCES), strict=True))
ON_CPU = kernels.available(torch.device("cpu"))
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def packed(model, kernel):
    return PackedEncoder(find_layout(model.network), model.tokenizer, kernel)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("texts", [TEXTS, PAIRS], ids=["single", "pairs"])
@pytest.mark.parametrize("name", PACKED)
def test_the_packed_pass_equals_the_ordinary_one(name, texts, device):
    model = load_model(PACKED[name](), device=device)
    scorer = model.scorer("full", texts[:4])
    assert scorer.name.endswith("packed float32"), scorer.note
    np.testing.assert_allclose(scorer.logits(texts * 4), model.logits(texts * 4), atol=1e-4)


@pytest.mark.parametrize("name", PACKED)
def test_packed_gradients_equal_the_ordinary_ones(name):
    model = load_model(PACKED[name]())
    kernel = next(each for each in ON_CPU if each.differentiable)
    encoder = PackedGradients(find_layout(model.network), model.tokenizer, kernel)
    weights = torch.arange(1.0, len(TEXTS) + 1)

    def objective(logits):
        return weights * (logits[:, 0] - logits[:, 1])

    found, expected = (each.gradients(TEXTS, objective) for each in (encoder, model))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.spans == theirs.spans
        torch.testing.assert_close(ours.values, theirs.values, atol=2e-3, rtol=1e-3)
    quick, own = (model.embedded(TEXTS[:3], s) for s in (model.scorer("full", TEXTS), None))
    vectors = torch.stack([own.vectors, own.baseline])
    torch.testing.assert_close(quick.logits(vectors), own.logits(vectors), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "kernel", [*ON_CPU, *kernels.available(torch.device("cuda"))[1:]], ids=lambda a: a.name
)
@pytest.mark.parametrize("name", ["bert", "deberta-v2", "modernbert"])
def test_each_kernel_stays_near_the_exact_scores(name, kernel):
    model = load_model(PACKED[name]())
    error = np.ptp(packed(model, kernel).logits(TEXTS) - model.logits(TEXTS), axis=1)
    assert error.mean() < kernel.slack


@pytest.mark.parametrize(
    "kernel", [a for a in ON_CPU if not a.exact], ids=lambda kernel: kernel.name
)
@pytest.mark.parametrize("name", ["bert", "deberta-v3", "modernbert"])
def test_reduced_precision_gives_a_text_the_same_bits_in_any_batch(name, kernel):
    encoder = packed(load_model(PACKED[name](hidden_size=128, num_attention_heads=2)), kernel)
    alone = np.concatenate([encoder.logits([text]) for text in TEXTS])
    assert np.array_equal(encoder.logits(TEXTS * 3)[-len(TEXTS) :], alone)


def test_int8_is_exact_on_its_own_grid():
    if ON_CPU[-1].name != "prepacked int8":
        pytest.skip("torch was built without oneDNN")
    weight = torch.tensor([[63.0, -2, 0, 5], [1, 1, -63, 1]])
    x = torch.tensor([[-5.0, 250, 0, 17], [0, 510, 2, 8]])
    bias = torch.tensor([0.5, -1])
    torch.testing.assert_close(kernels.Int8(weight, bias, 63)(x), x @ weight.T + bias)


def hooked():
    network, tokenizer = tiny()
    network.bert.encoder.register_forward_hook(lambda *arguments: None)
    return network, tokenizer


def patched():
    network, tokenizer = tiny()
    network.bert.encoder.layer[0].intermediate.intermediate_act_fn = torch.nn.Tanh()
    return network, tokenizer


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: tiny("electra"), "no layout for Electra"),
        (lambda: tiny(hidden_act="relu"), "not GELU"),
        (lambda: tiny(is_decoder=True), "decoder"),
        (hooked, "hooks"),
        (patched, "scores differ"),
    ],
)
def test_a_model_that_does_not_fit_runs_on_its_own_pass_and_the_run_says_so(attack, build, reason):
    result = attack(build(), SENTENCES[:4], attack="deepwordbug", precision="full")
    assert result.run.arithmetic.search == result.run.arithmetic.verdicts == "float32"
    assert reason in result.run.arithmetic.note
    assert "own forward pass" in str(result)


def test_the_trial_takes_the_fastest_that_agrees(monkeypatch):
    exact = ON_CPU[0]

    def variant(name, scale):
        return kernels.Kernel(name, exact.dtype, lambda w, b: exact.linear(w * scale, b))

    seconds = {exact: 9.0, variant("good", 1): 5.4, variant("hardly faster", 1): 5.0}
    seconds[variant("fast but wrong", 2)] = 1.0
    monkeypatch.setattr(timing, "time_layer", lambda layout: seconds)
    model = load_model(tiny())
    assert model.scorer("auto", TEXTS).name == "good"
    assert model.scorer("auto", TEXTS, prefer=exact.name).name == exact.name


def test_timing_noise_cannot_change_the_choice_between_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(tmp_path))
    model = load_model(tiny(), device="cpu")
    for lucky in ("packed float32", "prepacked float32"):

        def noisy(works, device, lucky=lucky):
            return {name: 1.0 if name == lucky else 2.0 for name in works}

        monkeypatch.setattr(timing, "_best_times", noisy)
        assert model.scorer("auto", TEXTS).name == "packed float32"


@pytest.mark.parametrize("rows", [1, 255, 256, 257, 600])
def test_a_tiled_layer_computes_what_a_whole_one_does(rows):
    generator = torch.Generator().manual_seed(rows)
    weight, bias, x, plus = (
        torch.randn(shape, generator=generator) for shape in [(8, 16), (8,), (rows, 16), (rows, 8)]
    )
    layer, product = Tiled(weight, bias, torch.float32), x @ weight.T + bias
    torch.testing.assert_close(layer(x, plus=plus), product + plus, atol=1e-4, rtol=1e-4)
    expected = torch.nn.functional.gelu(product)
    torch.testing.assert_close(layer(x, gelu=True), expected, atol=1e-4, rtol=1e-4)
