"""A server on 127.0.0.1 for each wire format, written from that format's specification.

Each serves `logits`, a function from one text to the logits of ham and spam.
"""

import json
import math
import re
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLASSES = ("ham", "spam")
PROMPT = "Is this ham or spam?\n<<{text}>>"
_WEIGHTS = {"free": 2.0, "prize": 1.5, "win": 1.25, "cash": 1.0, "lunch": -1.0, "meeting": -0.75}


def logits(text):
    words = re.findall(r"\w+", (text if isinstance(text, str) else " ".join(text)).lower())
    return [0.0, sum(_WEIGHTS.get(word, 0) for word in words) - 1.1 + len("".join(words)) / 1000]


def softmax(values):
    weights = [math.exp(value - max(values)) for value in values]
    return [weight / sum(weights) for weight in weights]


class Refuse(Exception):
    def __init__(self, status, body, headers=None):
        self.reply = status, body, headers or {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sockets.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self._send(*self.server.mock.on_get(self.path, self.headers))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(*self.server.mock.on_post(self.path, self.headers, body))

    def _send(self, status, body, headers):
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Mock:
    """`fault(number, texts)` may raise `Refuse` for a request. `seen` has every text received."""

    route, options, most, pages = "/", {}, 32, {}

    def __init__(self, logits=logits, fault=None, delay=0.0, key=None, **own):
        self.logits, self.fault, self.delay, self.key = logits, fault, delay, key
        vars(self).update(own)
        self.seen, self.bodies, self.headers, self.times = [], [], [], []
        self.under_way = self.most_under_way = self.port = 0
        self._lock, self._server = threading.Lock(), None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        kind = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 128})
        self._server = server = kind(("127.0.0.1", self.port), _Handler)
        server.mock, server.sockets, self.port = self, [], server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for each in server.sockets:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def on_get(self, path, headers):
        self.headers.append(dict(headers))
        return (200, self.pages[path], {}) if path in self.pages else (404, "Not Found", {})

    def on_post(self, path, headers, body):
        self.headers.append(dict(headers))
        if path.partition("?")[0] != self.route:
            return 404, {"detail": "Not Found"}, {}
        try:
            texts = self.texts(body)
        except (KeyError, TypeError):
            return 422, self.error("Failed to deserialize the JSON body"), {}
        with self._lock:
            self.seen += texts
            self.bodies.append(body)
            self.times.append(time.monotonic())
            number, self.under_way = len(self.bodies), self.under_way + 1
            self.most_under_way = max(self.most_under_way, self.under_way)
        try:
            time.sleep(self.delay)
            if self.key and headers.get("Authorization") != f"Bearer {self.key}":
                raise Refuse(401, self.error(f"Invalid: {headers.get('Authorization', '')[7:]}"))
            if self.fault:
                self.fault(number, texts)
            if len(texts) > self.most:
                raise Refuse(*self.too_many(len(texts)))
            return 200, self.answer(texts, body), {}
        except Refuse as refusal:
            return refusal.reply
        finally:
            with self._lock:
                self.under_way -= 1

    def error(self, message):
        return {"error": message}

    def too_many(self, texts):
        return 413, self.error("Too large")

    def ranked(self, text, read=softmax):
        pairs = zip(CLASSES, read(self.logits(text)), strict=True)
        return [{"label": k, "score": v} for k, v in sorted(pairs, key=lambda pair: -pair[1])]


class Tei(Mock):
    route, options = "/predict", {"api": "tei"}

    @property
    def pages(self):
        model = {"classifier": {"id2label": dict(enumerate(CLASSES))}}
        return {"/info": {"max_client_batch_size": self.most, "model_type": model}}

    def texts(self, body):
        inputs = body["inputs"]
        batch = inputs if isinstance(inputs[0], list) else [inputs]  # a flat list is one pair
        return [each[0] if len(each) == 1 else tuple(each) for each in batch]

    def answer(self, texts, body):
        if "" in texts:
            raise Refuse(400, self.error("`inputs` cannot be empty"))
        return [self.ranked(text, list if body.get("raw_scores") else softmax) for text in texts]

    def error(self, message):
        return {"error": message, "error_type": "Validation"}

    def too_many(self, texts):
        return 422, self.error(f"batch size {texts} > maximum allowed batch size {self.most}")


class Endpoint(Mock):
    options = {"api": "huggingface"}

    def texts(self, body):
        inputs = body["inputs"] if isinstance(body["inputs"], list) else [body["inputs"]]
        return [x if isinstance(x, str) else (x["text"], x["text_pair"]) for x in inputs]

    def answer(self, texts, body):
        found = [self.ranked(text)[: body["parameters"].get("top_k", 1)] for text in texts]
        return found if isinstance(body["inputs"], list) else found[0]


class Vllm(Mock):
    route, options, names = "/classify", {"api": "vllm", "api_model": "filter"}, CLASSES
    pages = {"/v1/models": {"data": [{"id": "filter", "owned_by": "vllm"}]}}

    def texts(self, body):
        return body["input"]

    def answer(self, texts, body):
        rows = (softmax(self.logits(text)) for text in texts)
        data = [
            {"index": i, "label": self.names[p.index(max(p))], "probs": p, "num_classes": len(p)}
            for i, p in enumerate(rows)
        ]
        return {"data": data[::-1]}  # the index says which text each is for


class Chat(Mock):
    """`says(text)` may replace the reply. It refuses the fields in `refuses`."""

    route, logprobs, refuses = "/v1/chat/completions", True, ()
    options = {"api": "openai-chat", "prompt": PROMPT, "labels": "ham,spam"}
    pages = {"/v1/models": {"data": [{"id": "chatty"}]}}

    def says(self, text):
        return None

    def texts(self, body):
        (turn,) = body["messages"]
        return [turn["content"].partition("<<")[2].removesuffix(">>") or turn["content"]]

    def answer(self, texts, body):
        for field in body.keys() & set(self.refuses):
            raise Refuse(400, {"error": {"message": f"Unsupported parameter: '{field}'."}})
        top = [
            {"token": each["label"].title(), "logprob": math.log(each["score"])}
            for each in self.ranked(texts[0])
        ]
        said = self.says(texts[0])
        choice = {"message": {"content": said or f"{top[0]['token']}."}, "logprobs": None}
        if body.get("logprobs") and self.logprobs:
            first = top[0] | {"top_logprobs": [*top, {"token": "Well", "logprob": -9999}]}
            choice["logprobs"] = {"content": [first, {"token": ".", "logprob": 0}]}
        return {"choices": [choice]}


class Moderation(Mock):
    route, options, threshold = "/v1/moderations", {"api": "openai-moderation"}, 0.5

    def texts(self, body):
        return body["input"]

    def answer(self, texts, body):
        results = []
        for text in texts:
            scores = {"violence": 0.6 * ("fight" in text), "scam": softmax(self.logits(text))[1]}
            fired = {"scam": scores["scam"] >= self.threshold, "violence": scores["violence"] > 0.5}
            results.append(
                {"flagged": any(fired.values()), "categories": fired, "category_scores": scores}
            )
        return {"results": results}


class Triton(Mock):
    route, most = "/v2/models/filter/infer", 12
    options = {"api": "kserve", "api_model": "filter", "labels": "ham,spam"}
    pages = {
        "/v2": {"name": "triton", "extensions": []},
        "/v2/models/filter": {"inputs": [{"name": "TEXT", "datatype": "BYTES", "shape": [-1, 1]}]},
    }

    def texts(self, body):
        (tensor,) = body["inputs"]
        if (tensor["name"], tensor["shape"]) != ("TEXT", [len(tensor["data"]), 1]):
            raise KeyError
        return tensor["data"]

    def answer(self, texts, body):
        data = [value for text in texts for value in self.logits(text)]
        output = {"name": "LOGITS", "datatype": "FP32", "shape": [len(texts), 2], "data": data}
        return {"outputs": [output]}

    def too_many(self, texts):
        return 400, self.error(f"inference request batch-size must be <= {self.most} for 'filter'")


class Mlflow(Mock):
    route, options = "/invocations", {"api": "mlflow"}

    def texts(self, body):
        (texts,) = body.values()
        return texts

    def answer(self, texts, body):
        return {"predictions": [self.ranked(text)[0]["label"] for text in texts]}

    def error(self, message):
        return {"error_code": "BAD_REQUEST", "message": message}


class HomeMade(Mock):
    """The API that the manual's template describes. It blocks from a score of `threshold`."""

    route, threshold = "/v1/check", 0.5

    def texts(self, body):
        return [document["content"] for document in body["documents"]]

    def answer(self, texts, body):
        scores = [dict(zip(CLASSES, softmax(self.logits(text)), strict=True)) for text in texts]
        verdicts = (CLASSES[each["spam"] >= self.threshold] for each in scores)
        return {
            "results": [{"verdict": v, "scores": s} for v, s in zip(verdicts, scores, strict=True)]
        }
