"""Choosing the fast path's kernel by a short trial on this hardware and this model."""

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
from robustkit.models.base import Precision
from robustkit.models.fast.backward import PackedGradients
from robustkit.models.fast.kernels import CHANGED_IN_TORCH, Kernel, available
from robustkit.models.fast.layouts import Layout, NoLayout, find_layout
from robustkit.models.fast.packed import Group, PackedEncoder, PackedLayer
from robustkit.models.hf.tokenizer import Tokenizer
from robustkit.models.logits import Array
from robustkit.models.outputs import Gradients, Scorer
from robustkit.text.words import Fields

_WORTHWHILE = 1.1  # how much faster a less accurate kernel must be, to rule out timing noise
_EXACT_ERROR = 1e-3  # in logits: far above rounding, and far below the error of a wrong computation
_RANKING_ERROR = 0.03  # the mean error allowed, as a share of the mean spread of a text's logits


def choose(
    network: Any,
    tokenizer: Tokenizer,
    own: Scorer,
    precision: Precision,
    samples: Sequence[Fields],
    prefer: str | None,
    head: torch.nn.Module | None = None,
) -> Scorer:
    """Choose the fastest kernel that agrees with `own`, the ordinary forward pass, on `samples`.

    `prefer` names a kernel to use without a trial, so that a resumed run continues in the precision
    that it began with. `head` replaces the network's own head, and reads the first token of the
    last layer.
    """
    try:
        layout = find_layout(network)
    except NoLayout as reason:
        return replace(own, note=f"The fast path does not fit this model: {reason}.")
    layout = layout._replace(head=head or layout.head)

    def build(kernel: Kernel) -> Scorer:
        encoder = PackedEncoder(layout, tokenizer, kernel)
        differentiable = cache(
            partial(PackedGradients, layout, tokenizer, _best_float(timed, True))
        )
        return Scorer(
            kernel.name,
            partial(_finite, encoder, own),
            slack=kernel.slack,
            exact=kernel.exact,
            gradients=_gradients(layout, tokenizer, _best_float(timed, kernel.exact)),
            from_embeddings=lambda batch, vectors: differentiable().from_embeddings(batch, vectors),
        )

    timed = _timings(layout, network.device)
    seconds = {k: timed[k] for k in timed if k.exact or precision == "auto"}
    for kernel in seconds:
        if kernel.name == prefer:
            return build(kernel)
    expected = own.logits(samples)
    while seconds:
        kernel = _best(seconds)
        scorer = build(kernel)
        if _agrees(scorer.logits(samples), expected, kernel.exact):
            return scorer
        del seconds[kernel], scorer
    return replace(own, note="The fast path does not fit this model: its scores differ.")


def pack(network: Any, tokenizer: Tokenizer, exact: bool) -> PackedEncoder | None:
    """Put a helper model on the fast path, or return None if that does not support it.

    Integer kernels are not used, because no trial checks their accuracy here.
    """
    try:
        layout = find_layout(network)
    except NoLayout:
        return None
    return PackedEncoder(layout, tokenizer, _best_float(_timings(layout, network.device), exact))


def _best_float(timed: dict[Kernel, float], exact: bool = False) -> Kernel:
    return _best(
        {k: timed[k] for k in timed if k.exact or (not exact and k.dtype != torch.float32)}
    )


def _gradients(layout: Layout, tokenizer: Tokenizer, kernel: Kernel) -> Gradients | None:
    """Return a gradient function that is built on first use, or None unless this is bfloat16.

    float16 would lose small gradients, and float32 gains too little to justify two more copies of
    the weights.
    """
    if kernel.dtype != torch.bfloat16:
        return None
    encoder = cache(partial(PackedGradients, layout, tokenizer, kernel))
    return lambda texts, objective: encoder().gradients(texts, objective)


def _best(seconds: dict[Kernel, float]) -> Kernel:
    """Choose the most accurate of the kernels that are about as fast as the fastest."""
    return next(k for k in seconds if seconds[k] <= _WORTHWHILE * min(seconds.values()))


def _finite(encoder: PackedEncoder, own: Scorer, texts: Sequence[Fields]) -> Array:
    """Compute logits, and use the ordinary pass for a rare text that overflows half precision."""
    logits = encoder.logits(texts)
    for row in np.flatnonzero(~np.isfinite(logits).all(axis=1)).tolist():
        logits[row] = own.logits([texts[row]])[0]
    return logits


def _timings(layout: Layout, device: torch.device) -> dict[Kernel, float]:
    """Return each kernel's time, measured once per machine and layer size, and then cached.

    If every run timed them again, noise could select another kernel, and the same command would
    give another result.
    """
    choices = available(device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    machine = (platform.node(), hardware, torch.backends.cpu.get_cpu_capability())
    shape = layout.blocks[0].widen.weight.shape
    key = fingerprint(machine, torch.__version__, [k.name for k in choices], shape)
    saved = cached(
        f"trial-{key}",
        lambda: {k.name: np.array(s) for k, s in _time_one_layer(layout, choices).items()},
    )
    return {k: float(saved[k.name]) for k in choices if k.name in saved}


def _time_one_layer(layout: Layout, choices: list[Kernel]) -> dict[Kernel, float]:
    """Time each kernel that runs here, as the best of a few passes.

    The kernels take turns, so that all are exposed to the same noise. A CPU is timed with one
    thread's own clock, which other programs do not affect.
    """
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
    for kernel in choices:
        with suppress(*CHANGED_IN_TORCH):
            layer = PackedLayer(layout.blocks[0], layout.heads, kernel, last=False)
            one_pass(layer, kernel.dtype)
            layers[kernel] = layer
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        rounds = [{k: one_pass(layer, k.dtype) for k, layer in layers.items()} for _ in range(6)]
    finally:
        torch.set_num_threads(threads)
    return {kernel: min(each[kernel] for each in rounds) for kernel in layers}


def _agrees(found: Array, expected: Array, exact: bool) -> bool:
    if exact:
        return bool(np.abs(found - expected).max() <= _EXACT_ERROR)
    error = np.ptp(found - expected, axis=1).mean()
    return bool(error <= _RANKING_ERROR * np.ptp(expected, axis=1).mean())
