"""Choosing the arithmetic by a short trial on this hardware and this model."""

import platform
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from robustkit.core.cache import cached
from robustkit.core.hashing import fingerprint
from robustkit.models.base import Gradients, Precision, Scorer
from robustkit.models.fast.backward import PackedGradients
from robustkit.models.fast.kernels import CHANGED_IN_TORCH, Kernel, available
from robustkit.models.fast.layouts import Layout, NoLayout, find_layout
from robustkit.models.fast.packed import Group, PackedEncoder, PackedLayer
from robustkit.models.hf.tokenizer import Tokenizer
from robustkit.models.logits import Array
from robustkit.text import Fields

_WORTHWHILE = 1.1  # how much faster a less accurate arithmetic must be, beyond timing noise
_EXACT_ERROR = 1e-3  # in logits: far above rounding, far below a different computation
_RANKING_ERROR = 0.03  # of the typical distance between a text's logits, on average


def choose(
    network: Any,
    tokenizer: Tokenizer,
    own: Scorer,
    precision: Precision,
    samples: Sequence[Fields],
    prefer: str | None,
    head: torch.nn.Module | None = None,
) -> Scorer:
    """The fastest arithmetic that agrees with `own`, the ordinary forward pass, on `samples`.

    `prefer` skips the trial, so that a resumed run goes on in the arithmetic it began with.
    `head` stands in for the network's own, on the last layer's first position.
    """
    try:
        layout = find_layout(network)
    except NoLayout as reason:
        return replace(own, note=f"The fast path does not fit this model: {reason}.")
    layout = layout._replace(head=head or layout.head)

    def build(arithmetic: Kernel) -> Scorer:
        encoder = PackedEncoder(layout, tokenizer, arithmetic)
        both_ways = cache(partial(PackedGradients, layout, tokenizer, _best_float(timed, True)))
        return Scorer(
            arithmetic.name,
            partial(_finite, encoder, own),
            slack=arithmetic.slack,
            exact=arithmetic.exact,
            gradients=_gradients(layout, tokenizer, _best_float(timed, arithmetic.exact)),
            from_embeddings=lambda batch, vectors: both_ways().from_embeddings(batch, vectors),
        )

    timed = _timings(layout, network.device)
    seconds = {a: timed[a] for a in timed if a.exact or precision == "auto"}
    for arithmetic in seconds:
        if arithmetic.name == prefer:
            return build(arithmetic)
    expected = own.logits(samples)
    while seconds:
        arithmetic = _best(seconds)
        scorer = build(arithmetic)
        if _agrees(scorer.logits(samples), expected, arithmetic.exact):
            return scorer
        del seconds[arithmetic], scorer
    return replace(own, note="The fast path does not fit this model: its scores differ.")


def pack(network: Any, tokenizer: Tokenizer, exact: bool) -> PackedEncoder | None:
    """For a helper model that the fast path fits. No integer arithmetic, as nothing checks it."""
    try:
        layout = find_layout(network)
    except NoLayout:
        return None
    return PackedEncoder(layout, tokenizer, _best_float(_timings(layout, network.device), exact))


def _best_float(timed: dict[Kernel, float], exact: bool = False) -> Kernel:
    return _best(
        {a: timed[a] for a in timed if a.exact or (not exact and a.dtype != torch.float32)}
    )


def _gradients(layout: Layout, tokenizer: Tokenizer, arithmetic: Kernel) -> Gradients | None:
    """Built on first use, and only in bfloat16: float16 would lose small gradients, and float32
    gains too little for two more copies of the weights."""
    if arithmetic.dtype != torch.bfloat16:
        return None
    encoder = cache(partial(PackedGradients, layout, tokenizer, arithmetic))
    return lambda texts, objective: encoder().gradients(texts, objective)


def _best(seconds: dict[Kernel, float]) -> Kernel:
    """The most accurate of those that are about as fast as the fastest."""
    return next(a for a in seconds if seconds[a] <= _WORTHWHILE * min(seconds.values()))


def _finite(encoder: PackedEncoder, own: Scorer, texts: Sequence[Fields]) -> Array:
    """Half precision can overflow on a rare text, which the ordinary pass then scores."""
    logits = encoder.logits(texts)
    for row in np.flatnonzero(~np.isfinite(logits).all(axis=1)).tolist():
        logits[row] = own.logits([texts[row]])[0]
    return logits


def _timings(layout: Layout, device: torch.device) -> dict[Kernel, float]:
    """Measured once for a machine and a size of layer. Timing each run afresh would let noise
    pick another arithmetic, and the same command give another number."""
    choices = available(device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    machine = (platform.node(), hardware, torch.backends.cpu.get_cpu_capability())
    shape = layout.blocks[0].widen.weight.shape
    key = fingerprint(machine, torch.__version__, [a.name for a in choices], shape)
    saved = cached(
        f"trial-{key}",
        lambda: {a.name: np.array(s) for a, s in _time_one_layer(layout, choices).items()},
    )
    return {a: float(saved[a.name]) for a in choices if a.name in saved}


def _time_one_layer(layout: Layout, choices: list[Kernel]) -> dict[Kernel, float]:
    """The best of a few passes for each choice that runs here, in turns, so that all meet the
    same noise. A CPU is timed by one thread's own clock, which other programs do not move."""
    weight = layout.blocks[0].query.weight
    group = Group(texts=16 if weight.is_cpu else 256, length=32)
    x = torch.linspace(-1, 1, weight.shape[1], device=weight.device)
    x = x.repeat(group.texts * group.length, 1)

    clock = time.thread_time if weight.is_cpu else time.perf_counter

    def one_pass(layer: PackedLayer, dtype: torch.dtype) -> float:
        started = clock()
        with torch.no_grad():
            layer(x.to(dtype), [group])[0, 0].item()  # reading a value waits for the device
        return clock() - started

    layers = {}
    for arithmetic in choices:
        with suppress(*CHANGED_IN_TORCH):
            layer = PackedLayer(layout.blocks[0], layout.heads, arithmetic, last=False)
            one_pass(layer, arithmetic.dtype)
            layers[arithmetic] = layer
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        rounds = [{a: one_pass(layer, a.dtype) for a, layer in layers.items()} for _ in range(6)]
    finally:
        torch.set_num_threads(threads)
    return {arithmetic: min(each[arithmetic] for each in rounds) for arithmetic in layers}


def _agrees(found: Array, expected: Array, exact: bool) -> bool:
    if exact:
        return bool(np.abs(found - expected).max() <= _EXACT_ERROR)
    error = np.ptp(found - expected, axis=1).mean()
    return bool(error <= _RANKING_ERROR * np.ptp(expected, axis=1).mean())
