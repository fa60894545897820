"""What differs on CUDA and MPS, and in other builds of torch, imitated without a GPU."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import save_file

from robustkit import RobustkitError
from robustkit.models import load_model
from robustkit.models.batching import batch_scale
from robustkit.models.hf.additive import BiLstm, Cnn
from robustkit.training.loop import load_weights
from robustkit.training.model_init import training_precision
from scripts.pick_torch import requirement
from tests import toys

cudnn = torch.backends.cudnn


@pytest.mark.slow
def test_the_verbs_run_on_an_imitated_accelerator(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/e2e/on_accelerator.py"]
    done = subprocess.run(
        [*command, f"--basetemp={tmp_path / 'child'}"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_probe_trains_an_lstm_whose_weights_share_one_buffer(probe, bilstm, monkeypatch):
    build = BiLstm.__init__

    def as_cudnn_lays_it_out(self, size):
        build(self, size)
        for lstm in (self.forth, self.back):
            weights = list(lstm.parameters())
            buffer = torch.nn.utils.parameters_to_vector(weights).detach()
            torch.nn.utils.vector_to_parameters(buffer, weights)

    model = load_model(bilstm)
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(Path("cache").resolve()))
    monkeypatch.setattr(BiLstm, "__init__", as_cudnn_lays_it_out)
    _, uniform = probe("uniform", bilstm, toys.reviews(8), set={"train.epochs": 1}).rows()
    monkeypatch.undo()
    texts = [(text,) for text, _ in toys.reviews(8)]
    moved = abs(load_model(uniform.folder).probabilities(texts) - model.probabilities(texts))
    assert uniform.tvd == pytest.approx(moved[:, 1], abs=1e-5)


def test_tied_weights_load_and_missing_ones_are_refused():
    saved, other = (toys.tiny(seed=n, kind=transformers.AutoModelForMaskedLM)[0] for n in (0, 1))
    weights = {name: weight.data for name, weight in saved.named_parameters()}
    save_file(weights, "whole.safetensors")
    load_weights(other, Path("whole.safetensors"))
    torch.testing.assert_close(other.state_dict(), saved.state_dict())
    name, _ = weights.popitem()
    save_file(weights, "short.safetensors")
    with pytest.raises(RobustkitError, match=name):
        load_weights(other, Path("short.safetensors"))


def cudnn_settings():
    precisions = (cudnn.fp32_precision, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
    return cudnn.enabled, cudnn.deterministic, *precisions


@pytest.mark.parametrize("precision", ["none", "ieee", "tf32"])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kind", [BiLstm, Cnn])
def test_no_encoder_runs_in_tf32(monkeypatch, kind, training, precision):
    usual, seen, encoder = cudnn_settings(), [], kind(4).train(training)
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.LSTM | torch.nn.Conv1d):
            layer.register_forward_pre_hook(lambda *_: seen.append(cudnn_settings()))
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends, "fp32_precision", precision)
        before = cudnn_settings()
        encoder(torch.ones(1, 3, 4), torch.ones(1, 3, dtype=torch.bool))
        assert cudnn_settings() == before
    inside = (True, True, "ieee", "ieee", "ieee") if training else (False, *before[1:])
    assert set(seen) == {inside}
    assert cudnn_settings() == usual


def test_a_torch_without_its_private_functions_still_runs(monkeypatch):
    model, texts = load_model(toys.tiny()), [(text,) for text in toys.SENTENCES[:4]]
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(Path("cache").resolve()))
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    for name in ("_is_vnni_supported", "_is_avx512_bf16_supported"):
        monkeypatch.delattr(torch.cpu, name)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace(qlinear_prepack=lambda: None))
    assert model.scorer("auto", texts).name == "packed float32"
    assert training_precision(model, "auto") == "float32"


@pytest.mark.parametrize(
    ("system", "machine", "driver", "expected"),
    [
        ("Linux", "x86_64", None, "torch==2.13.0"),
        ("Linux", "x86_64", 580, "torch==2.13.0"),
        ("Linux", "x86_64", 570, "torch==2.10.0"),
        ("Linux", "x86_64", 470, "torch==2.13.0"),
        ("Darwin", "arm64", None, "torch>=2.6,<=2.13.0"),
    ],
)
def test_make_picks_a_torch_that_the_machine_runs(system, machine, driver, expected):
    assert requirement(system, machine, driver, has_torch=False) == expected


def test_an_intel_mac_needs_a_torch_of_its_own():
    assert requirement("Darwin", "x86_64", None, has_torch=True) == "torch>=2.6"
    with pytest.raises(SystemExit, match="no wheel for Intel Macs"):
        requirement("Darwin", "x86_64", None, has_torch=False)


@pytest.mark.parametrize(
    ("free", "used", "scale"), [(0.2, 1, 1), (7, 0.3, 4), (15, 0.3, 8), (15, 1.5, 4), (78, 0.3, 32)]
)
def test_batches_are_sized_by_the_free_memory_and_the_weights(monkeypatch, free, used, scale):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * 2**30, 0))
    for name in ("memory_allocated", "memory_reserved"):
        monkeypatch.setattr(torch.cuda, name, lambda device: used * 2**30)
    assert (batch_scale("cuda:0"), batch_scale("cpu")) == (scale, 1)


def test_tf32_is_off_even_where_an_operation_has_its_own_setting():
    """In another process, since torch cannot unset an operation's precision again."""
    script = (
        "from torch.backends import cudnn; from robustkit.models.torch_utils import exact_cudnn\n"
        "cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = 'tf32'\n"
        "with exact_cudnn(): print(cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)\n"
        "print(cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["ieee", "ieee", "tf32", "tf32"]
