"""Real servers on 127.0.0.1, from the environments that `make test-full` installs."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robustkit
from robustkit.models import load_model
from robustkit.models.hf.download import fetch
from robustkit.models.served.model import ServedRewriter
from tests.serving.conftest import ROWS, TYPOS, outcomes

pytestmark = pytest.mark.slow

BENCH = Path(__file__).parents[2] / ".bench"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = 'Is the sentiment of the review "{text}" positive or negative? Reply with one word.'
FIT = f"""
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=3)).fit(*zip(*{ROWS!r}))
"""
RUNTIME = """
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse

class Filter(MLModel):
    async def predict(self, payload):
        texts = self.decode(payload.inputs[0])
        with open("seen.txt", "a") as file:
            print(len(texts), file=file)
        scores = NumpyCodec.encode_output("scores", pipeline.predict_proba(texts))
        labels = pipeline.predict(texts).tolist()
        outputs = [scores, StringCodec.encode_output("label", labels, use_bytes=False)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
"""


@pytest.fixture
def pipeline():
    steps = TfidfVectorizer(), LogisticRegression(C=3)
    return make_pipeline(*steps).fit(*zip(*ROWS, strict=True))


def programs(name):
    if not (BENCH / name / ".installed").exists():
        pytest.skip(f"`make test-full` installs {name}")
    return BENCH / name / "bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, ready):
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    path = {"PATH": f"{command[0].parent}{os.pathsep}{os.environ['PATH']}"}
    url = f"http://127.0.0.1:{port}"
    with Path("server.log").open("w") as log:
        server = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | quiet | path,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(url + ready, trust_env=False).is_success:
                    break
            time.sleep(0.5)
        assert server.poll() is None, Path("server.log").read_text()
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_mlflow(attack, pipeline):
    tools, port = programs("mlflow"), free_port()
    save = "import mlflow\nmlflow.sklearn.save_model(pipeline, 'model', pip_requirements=[])"
    env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([tools / "python", "-c", FIT + save], check=True, env=env)
    options = ["-m", "model", "--host", "127.0.0.1", "--port", port, "--env-manager", "local"]
    with running([tools / "mlflow", "models", "serve", *options], port, "/ping") as url:
        served = attack(url, ROWS, api="mlflow", **TYPOS)
        with pytest.raises(robustkit.InputError, match=r"404.*likely --api mlflow"):
            attack(url, ROWS, api="tei")
    own = attack(lambda texts: pipeline.predict(texts), ROWS, **TYPOS)
    assert outcomes(served) == outcomes(own)
    assert served.summary.clean_accuracy.value == 1
    assert served.summary.queries > 100


def test_mlserver(attack, pipeline):
    tools, ports = programs("mlserver"), [free_port() for _ in range(2)]
    server = {"host": "127.0.0.1", "http_port": ports[0], "grpc_port": ports[1]}
    server |= {"parallel_workers": 0, "metrics_endpoint": None}
    Path("settings.json").write_text(json.dumps(server))
    Path("model-settings.json").write_text('{"name": "filter", "implementation": "own.Filter"}')
    Path("own.py").write_text(FIT + RUNTIME)
    with running([tools / "mlserver", "start", "."], ports[0], "/v2/models/filter/ready") as url:
        served = attack(url, ROWS, api="kserve", api_model="filter", **TYPOS)
        with pytest.raises(robustkit.InputError, match=r"404.*likely --api kserve"):
            attack(url, ROWS, api="mlflow")
    assert served.run.model.classes == ("ham", "spam")
    assert outcomes(served) == outcomes(attack(pipeline, ROWS, **TYPOS))
    assert served.summary.texts_sent == sum(map(int, Path("seen.txt").read_text().split()))


@pytest.mark.checkpoint
def test_llama_cpp(attack, monkeypatch):
    from tests.serving.gguf_file import write_gguf

    tools, port = programs("llama"), free_port()
    write_gguf(fetch(CHAT_MODEL), "chat.gguf")
    monkeypatch.setenv("CHAT_KEY", "a-key-for-this-test")
    options = ["-m", "chat.gguf", "--host", "127.0.0.1", "--port", port, "--ctx-size", 1024]
    options += ["--threads", 1, "--parallel", 1, "--api-key", os.environ["CHAT_KEY"]]
    rows = [("a wonderful film", "Positive"), ("a terrible film", "Negative")]
    asked = {"prompt": PROMPT, "labels": ["Negative", "Positive"]}
    chat = asked | {"api": "openai-chat", "api_key_env": "CHAT_KEY"}
    texts = [(text,) for text, _ in rows]
    with running([tools / "llama-server", *options], port, "/health") as url:
        served = load_model(url, **chat)
        served.prepare(texts)
        scores = served.probabilities(texts)
        result = attack(url, rows, **chat | TYPOS | {"budget": 6, "max_edit_rate": 0.4})
        (rewrite,) = ServedRewriter(url, None, "CHAT_KEY").rewrite([("Say it again.", "It rains.")])
        with pytest.raises(robustkit.InputError, match=r"401.*give --api-key-env"):
            attack(url, rows, **chat | {"api_key_env": None})
    assert scores[0, 1] > 0.5 > scores[1, 1] > 0
    assert result.summary.queries > 6
    assert "\n" not in rewrite
