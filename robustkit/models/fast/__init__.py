"""The fast path: forward passes that save work, chosen by a short trial on this machine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from statistics import correlation
from typing import Any

import numpy as np
import torch

from robustkit.core.errors import describe
from robustkit.core.metering import uncounted
from robustkit.core.sharing import shared
from robustkit.models.base import Logits, Patched, Precision, Scorer
from robustkit.models.batching import Deduplicated
from robustkit.models.fast import timing
from robustkit.models.fast.kernels import Kernel
from robustkit.models.fast.layouts import NoLayout, find_layout
from robustkit.models.fast.packed import PackedEncoder
from robustkit.models.fast.routes import Route, best_kernel, is_faster
from robustkit.models.logits import Array
from robustkit.models.tokenizer import Tokenizer
from robustkit.models.torch_utils import has_hooks
from robustkit.text.words import Fields

_EXACT_ERROR = 1e-3  # in logits: far above rounding, and far below the error of a wrong computation
_RANKING_ERROR = 0.03  # the mean error allowed, as a share of the mean spread of a text's logits
_TIMED_TEXTS = 256
_PATCHED_TEXTS, _PATCHED_WORDS, _PATCHED_CHARACTERS = 4, 8, 200
_LEAST_CORRELATION = 0.3


def choose(
    network: Any,
    routes: Sequence[Callable[[], Route]],
    own: Scorer,
    read: Callable[[Sequence[Fields]], Sequence[object]],
    precision: Precision,
    samples: Sequence[Fields],
    prefer: str | None,
) -> Scorer:
    """Choose the first route, and its fastest kernel, that agrees with `own` on `samples`.

    `own` is the ordinary forward pass, and `read` gives each text's tokens. The result runs once on
    the same tokens. `prefer` names a scorer to use without a trial, so that a resumed run continues
    in the precision that it began with. The parts of an audit share one trial, and its answers.
    """

    def tried() -> Scorer:
        trial = _Trial(network, own, samples)
        found = None if prefer == own.name else trial.run(routes, precision, prefer)
        if found is None:
            why = ", and ".join(dict.fromkeys(trial.reasons))
            note = f"The fast path does not fit this model: {why}." if why else None
            return replace(own, logits=Deduplicated(read, own.logits, from_texts=True), note=note)
        once = Deduplicated(read, found.from_tokens or found.logits, not found.from_tokens)
        patched = cache(partial(_faithful, found, network.device, samples))
        return replace(found, logits=partial(_finite, once, own), patched=patched)

    return shared((choose, own.logits, precision, prefer), tried)


def pack(network: Any, tokenizer: Tokenizer, exact: bool) -> PackedEncoder | None:
    """Put a helper model on the packed pass, or return None if that does not support it.

    Integer kernels are not used, because no trial checks their accuracy here.
    """
    try:
        layout = find_layout(network)
    except NoLayout:
        return None
    timed = timing.time_layer(layout).items()
    floats = {k: s for k, s in timed if k.exact or (not exact and k.dtype != torch.float32)}
    return PackedEncoder(layout, tokenizer, best_kernel(floats))


class _Trial:
    """`reasons` say why the passes that were tried are not used."""

    def __init__(self, network: Any, own: Scorer, samples: Sequence[Fields]) -> None:
        self._network, self._own, self._samples = network, own, samples
        self._expected: Array | None = None
        self.reasons: list[str] = []

    def run(
        self, routes: Sequence[Callable[[], Route]], precision: Precision, prefer: str | None
    ) -> Scorer | None:
        if any(map(has_hooks, self._network.modules())):
            self.reasons = ["it has hooks"]
            return None
        for route in self._usable(routes, precision) if prefer else ():
            for kernel in route.seconds:
                if route.name(kernel) == prefer:
                    return _build(route, kernel)
        for route in self._usable(routes, precision):
            while route.seconds:
                kernel = best_kernel(route.seconds)
                if scorer := self._checked(route, kernel):
                    return scorer if self._is_worthwhile(scorer) else None
                del route.seconds[kernel]
        return None

    def _usable(
        self, routes: Sequence[Callable[[], Route]], precision: Precision
    ) -> Iterator[Route]:
        for find in routes:
            try:
                route = find()
            except NoLayout as reason:
                self.reasons.append(str(reason))
                continue
            allowed = {k: s for k, s in route.seconds.items() if k.exact or precision == "auto"}
            yield route._replace(seconds=allowed)

    def _checked(self, route: Route, kernel: Kernel) -> Scorer | None:
        if self._expected is None:
            self._expected = self._own.logits(self._samples)
        try:
            scorer = _build(route, kernel)
            if _agrees(scorer.logits(self._samples), self._expected, kernel.exact):
                return scorer
            self.reasons.append("its scores differ")
        except NoLayout as reason:
            self.reasons.append(str(reason))
        except Exception as error:  # an architecture may do anything with its layers
            self.reasons.append(f"it fails there ({describe(error):.100})")
        return None

    def _is_worthwhile(self, scorer: Scorer) -> bool:
        """On an accelerator, the cost of each call can outweigh what a pass saves in arithmetic."""
        device = self._network.device
        if device.type == "cpu":
            return True
        texts = [self._samples[turn % len(self._samples)] for turn in range(_TIMED_TEXTS)]
        passes: dict[str, Logits] = {"fast": scorer.logits, "own": self._own.logits}
        size = (type(self._network).__name__, self._network.num_parameters())
        works = {name: partial(logits, texts) for name, logits in passes.items()}
        with suppress(RuntimeError):  # the ordinary pass may lack the memory for so many texts
            seconds = timing.timed_once((scorer.name, size), device, lambda: works)
            if is_faster(seconds["own"], seconds["fast"]):
                self.reasons = ["its own pass is faster here"]
                return False
        return True


def _faithful(scorer: Scorer, device: torch.device, samples: Sequence[Fields]) -> Patched | None:
    """The scorer's patched pass, if it foresees what replacing a word does in some samples.

    On an accelerator, its many small calls would take longer than scoring the edited texts.
    """
    if device.type != "cpu":
        return None
    texts, edited = [], []
    for first, *rest in samples[:_PATCHED_TEXTS]:
        words = (first.split() if " " in first else list(first))[:_PATCHED_WORDS]
        others = ([*words[:at], words[at - 1], *words[at + 1 :]] for at in range(len(words)))
        texts.append((" ".join(words)[:_PATCHED_CHARACTERS], *rest))
        edited.append([(" ".join(each)[:_PATCHED_CHARACTERS], *rest) for each in others])
    with suppress(Exception), uncounted():  # an architecture may do anything with its layers
        if patched := scorer.patched():
            estimates = np.concatenate(patched(texts, edited, lambda x: x[:, -1] - x[:, 0]))
            logits = [scorer.logits([t, *others]) for t, others in zip(texts, edited, strict=True)]
            changes = np.concatenate([each[1:] - each[0] for each in logits])
            if (
                correlation(_ranks(estimates), _ranks(changes[:, -1] - changes[:, 0]))
                >= _LEAST_CORRELATION
            ):
                return patched
    return None


def _ranks(values: Array) -> list[int]:
    return list(values.argsort().argsort().tolist())


def _build(route: Route, kernel: Kernel) -> Scorer:
    return replace(route.build(kernel), slack=kernel.slack, exact=kernel.exact)


def _finite(fast: Logits, own: Scorer, texts: Sequence[Fields]) -> Array:
    """Compute logits, and use the ordinary pass for a rare text that overflows half precision."""
    logits = fast(texts)
    for row in np.flatnonzero(~np.isfinite(logits).all(axis=1)).tolist():
        logits[row] = own.logits([texts[row]])[0]
    return logits


def _agrees(found: Array, expected: Array, exact: bool) -> bool:
    if exact:
        return bool(np.abs(found - expected).max() <= _EXACT_ERROR)
    error = np.ptp(found - expected, axis=1).mean()
    return bool(error <= _RANKING_ERROR * np.ptp(expected, axis=1).mean())
