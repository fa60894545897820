"""Checkpoints by hub name, against a stand-in for the hub that serves folders."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from robustkit import InputError, RobustkitError
from robustkit.attacks import judge, parts
from robustkit.models import load_model
from robustkit.models.hf import download as hub
from tests import toys

TEXTS = [("A warm film",), ("dull",)]


class RevisionNotFoundError(Exception):
    pass


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """`owner/name` is the folder hub/owner/name/main. Lists the files that were downloaded."""
    taken = []

    def source(repository, revision):
        if not (folder := Path("hub", repository, revision or "main")).exists():
            raise RevisionNotFoundError if folder.parent.exists() else OSError
        return folder

    def list_files(repository, revision):
        folder = source(repository, revision)
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]

    def download(repository, file, revision):
        (folder := Path("cache", repository, revision or "main")).mkdir(parents=True, exist_ok=True)
        taken.append(file)
        return shutil.copy(source(repository, revision) / file, folder)

    def convert(*arguments, **options):
        pytest.fail("transformers asked for a conversion.")

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(transformers.modeling_utils, "auto_conversion", convert)
    return taken


def save_pickled(pair, folder):
    toys.save((pair[0].config, pair[1]), folder)
    torch.save(pair[0].state_dict(), Path(folder, "pytorch_model.bin"))


def assert_same(source, pair):
    found, expected = (load_model(each).logits(TEXTS) for each in (source, pair))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["hub/we/old/main", "we/old"])
def test_pickled_weights_load_without_trust_and_without_a_conversion(name):
    save_pickled(toys.tiny(), "hub/we/old/main")
    assert_same(name, toys.tiny())


def test_code_in_pickled_weights_never_runs():
    class Writes:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    save_pickled(toys.tiny(), "old")
    torch.save({"weight": Writes()}, "old/pytorch_model.bin")
    with pytest.raises(InputError, match="are damaged, or hold code"):
        load_model("old")
    assert not Path("ran").exists()


def test_an_older_torch_needs_trust_for_pickled_weights(monkeypatch):
    save_pickled(toys.tiny(), "old")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(InputError, match=r"are a pickle.*2\.10.*--trust-remote-code"):
        load_model("old")


def test_one_copy_of_the_weights_is_downloaded(downloads):
    save_pickled(toys.tiny(), "hub/we/both/main")
    toys.save(toys.tiny(), "hub/we/both/main")
    Path("hub/we/both/main/tf_model.h5").touch()
    load_model("we/both")
    assert [file for file in downloads if not file.endswith(".json")] == ["model.safetensors"]


def test_a_revision_loads_and_a_missing_one_is_named():
    toys.save(toys.tiny(), "hub/we/model/main")
    toys.save(toys.tiny(seed=1), "hub/we/model/v1.0")
    assert_same("we/model@v1.0", toys.tiny(seed=1))
    with pytest.raises(InputError, match="we/model has no branch, tag or commit v2"):
        load_model("we/model@v2")


def test_a_repository_with_only_onnx_weights_is_named_as_such(downloads):
    network, tokenizer = toys.tiny()
    folder = Path(toys.save((network.config, tokenizer), "hub/we/onnx/main"))
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").touch()
    for name in ("we/onnx", str(folder)):
        with pytest.raises(InputError, match="has weights only for ONNX"):
            load_model(name)
    assert not downloads


def test_a_hub_adapter_brings_its_own_number_of_classes():
    peft = pytest.importorskip("peft")
    folder = toys.save(toys.tiny(), "hub/we/base/main")
    kind, options = transformers.AutoModelForSequenceClassification, {"num_labels": 3}
    base = kind.from_pretrained(folder, ignore_mismatched_sizes=True, **options)
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)
    adapted = peft.get_peft_model(base, config).eval()
    config.base_model_name_or_path = "we/base"
    adapted.save_pretrained("hub/we/adapter/main", save_embedding_layers=False)
    assert len(load_model("we/adapter").classes) == 3
    assert_same("we/adapter", (adapted, toys.tiny()[1]))


@pytest.mark.parametrize(
    "name",
    [
        parts.ENCODER,
        parts.MASKED_LM,
        judge.ENGLISH_NLI,
        judge.MULTILINGUAL_NLI,
        *judge.SWAP_READERS,
    ],
)
def test_a_default_helper_model_is_taken_at_its_pinned_revision(name):
    toys.save(toys.tiny(), f"hub/{name}/main")
    toys.save(toys.tiny(seed=1), f"hub/{name}/{hub.PINNED[name]}")
    assert_same(hub.pinned(name), toys.tiny(seed=1))


class BlockedWeights(BaseHTTPRequestHandler):
    """A hub that lists a model and serves its config, behind a proxy that refuses the weights."""

    def do_GET(self):
        files = [{"type": "file", "path": p, "size": 2, "oid": "0"} for p in self.server.files]
        body = json.dumps(files if "/tree/" in self.path else {}).encode()
        self.send_response(403 if self.path.endswith("safetensors") else 200)
        for header in (("X-Repo-Commit", "a" * 40), ("ETag", '"e"'), ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_weights_that_are_refused_name_the_file_and_the_status():
    server = HTTPServer(("127.0.0.1", 0), BlockedWeights)
    server.files = ["config.json", "model.safetensors"]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "home"}
    program = [sys.executable, "-c", f"from {hub.__name__} import fetch; fetch('we/model')"]
    online, offline = (
        subprocess.run(program, env=env | more, capture_output=True, text=True).stderr
        for more in ({}, {"HF_HUB_OFFLINE": "1"})
    )
    server.shutdown()
    server.server_close()
    assert "InputError: Cannot download model.safetensors of we/model" in online.splitlines()[-1]
    assert "403" in online.splitlines()[-1]
    assert "Its download is unfinished" in offline.splitlines()[-1]


def test_a_download_onto_a_full_disk_says_so(monkeypatch):
    def download(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    toys.save(toys.tiny(), "hub/we/model/main")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(RobustkitError, match=r"Cannot write .*No space left"):
        load_model("we/model")
