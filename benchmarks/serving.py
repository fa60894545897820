"""The share of the possible request rate that an attack on a served model sustains.

    python -m benchmarks.serving

The server is a process of its own on 127.0.0.1. It takes 50 ms for each request, and scores texts
with a bag of words that was fitted on SST.
"""

import argparse
import asyncio
import json
import math
import multiprocessing
import re
import socket
import tempfile
import time
from collections import Counter
from typing import Any

import robustkit
from benchmarks.common import data_file, print_table
from robustkit.data.dataset import load_dataset

DELAY, CONCURRENCY = 0.05, 16
CASES: dict[str, dict[str, Any]] = {
    "`openai-chat`": {"api": "openai-chat", "prompt": "{text}", "labels": "negative,positive"},
    "`huggingface`": {"api": "huggingface"},
    "`tei`, up to 32 texts": {"api": "tei"},
}


def word_weights() -> dict[str, float]:
    """Naive Bayes."""
    rows = load_dataset(data_file("sst/train.tsv")).rows
    counts = {label: Counter[str]() for label in sorted({row.label or "" for row in rows})}
    for row in rows:
        counts[row.label or ""].update(set(re.findall(r"\w+", row.fields[0].lower())))
    bad, good = counts.values()
    return {word: math.log((good[word] + 1) / (bad[word] + 1)) for word in bad | good}


def answer(path: str, request: Any, weights: dict[str, float]) -> Any:
    def logits(text: str) -> dict[str, float]:
        odds = sum(weights.get(word, 0) for word in set(re.findall(r"\w+", text.lower())))
        return {"negative": -math.log1p(math.exp(odds)), "positive": -math.log1p(math.exp(-odds))}

    if path == "/predict":
        found = (logits(text) for (text,) in request["inputs"])
        return [[{"label": k, "score": v} for k, v in each.items()] for each in found]
    if path == "/":
        return [{"label": k, "score": math.exp(v)} for k, v in logits(request["inputs"]).items()]
    scores = logits(request["messages"][0]["content"])
    top = [{"token": k, "logprob": scores[k]} for k in sorted(scores, key=lambda k: -scores[k])]
    logprobs = {"content": [top[0] | {"top_logprobs": top}]}
    return {"choices": [{"message": {"content": top[0]["token"]}, "logprobs": logprobs}]}


def serve(listener: socket.socket, weights: dict[str, float], requests: Any) -> None:
    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while first := await reader.readline():
            due, head = time.monotonic() + DELAY, (await reader.readuntil(b"\r\n\r\n")).lower()
            body = b"{}"
            if length := re.search(rb"content-length: (\d+)", head):
                request = json.loads(await reader.readexactly(int(length[1])))
                body = json.dumps(answer(first.split()[1].decode(), request, weights)).encode()
                requests.value += 1
            await asyncio.sleep(due - time.monotonic())
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    async def run() -> None:
        await (await asyncio.start_server(handle, sock=listener)).serve_forever()

    asyncio.run(run())


def measure(name: str, url: str, rows: int, requests: Any) -> dict[str, object]:
    """Over the whole call, with its trial and its last rows."""
    before, started = requests.value, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = CASES[name] | {"threat": "typo", "limit": rows}
        options |= {"concurrency": CONCURRENCY, "progress": False}
        summary = robustkit.attack(url, data_file("sst/test.tsv"), out=folder, **options).summary
    seconds, made = time.monotonic() - started, requests.value - before
    return {
        "`--api`": name,
        "Requests": f"{made:,}",
        "Texts": f"{summary.texts_sent:,}",
        "Seconds": f"{seconds:.1f}",
        "Share of the possible rate": f"{made / seconds / (CONCURRENCY / DELAY):.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100)
    rows, requests = parser.parse_args().rows, multiprocessing.Value("q", 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.Process(target=serve, args=(listener, word_weights(), requests))
        server.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            measure("`tei`, up to 32 texts", url, 2, requests)  # loads the tables of the threat
            print_table([measure(name, url, rows, requests) for name in CASES])
        finally:
            server.kill()


if __name__ == "__main__":
    main()
