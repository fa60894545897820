"""All that the model is asked about a text: each reading as a whole, and in windows."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from robustkit.repair.texts import Repair
from robustkit.shield.decoding import Decoder
from robustkit.shield.letters import UNSPACED, Alphabet
from robustkit.shield.signs import OFTEN_HONEST, Sign, View
from robustkit.shield.suspicious import Suspicion, WatchList

READINGS = ("raw", "repaired", "decoded", "suspicious", "bold")
RAW, REPAIRED, DECODED, SUSPICIOUS, BOLD = READINGS

# A word of a window. Junk fills a model's length limit faster than letters do, so it counts more.
_UNIT = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]{{1,14}}[^\s\w]{{0,2}}|[^\s{UNSPACED}]{{1,6}}")
_PASSAGE = 300  # characters, within which signs add up
_MOST_HONEST = 3


class Window(NamedTuple):
    """Runs of `size` words, of which one starts every `step` words."""

    size: int
    step: int
    raw: float = 0.0
    """By how much such a window of the raw text must exceed the threshold, in log-odds."""
    reread: float = 0.0
    """The same for a window of another reading."""


class Piece(NamedTuple):
    """A text for the model to score."""

    text: str
    reading: str
    shift: float
    """What is added to its log-odds: more for tampering, and less for being a window."""
    window: Window | None = None


class Reader:
    """Gives a text's readings."""

    def __init__(self, repair: Repair, alphabet: Alphabet, watch: WatchList) -> None:
        self.repair: Callable[[str], str] = repair
        self._suspicion = Suspicion(repair.speller, alphabet, watch)
        self._decoder = Decoder(self._suspicion.zipf)

    def __call__(self, text: str, readings: Sequence[str] = READINGS) -> dict[str, View]:
        """The raw text is always one of them. The suspicious reading starts from the decoded."""
        views, plain = {RAW: View(text)}, " ".join(text.split())
        if REPAIRED in readings:
            views[REPAIRED] = View(" ".join(self.repair(text).split()))
        if DECODED in readings:
            views[DECODED] = self._decoder(text)
        if SUSPICIOUS in readings:
            views[SUSPICIOUS], bold = self._suspicion(views.get(DECODED, View(plain)).text)
            if BOLD in readings and bold.text != views[SUSPICIOUS].text:
                views[BOLD] = bold
        return views


def pieces(
    views: Mapping[str, View], layout: Sequence[Window], weights: Mapping[str, float]
) -> Iterator[Piece]:
    """`weights` gives the log-odds that each kind of tampering adds."""
    raw = views[RAW].text
    plain = " ".join(raw.split())
    seen = {plain} if 2 * len(plain) > len(raw) else set()  # or white space may hide its end
    pairs: set[tuple[str, str]] = set()
    for name, view in views.items():
        if name != RAW and not view.signs and (view.text in seen or not view.text):
            continue
        seen.add(text := plain if name == RAW else view.text)
        places = [sign.at for sign in view.signs]
        totals = [0.0, *accumulate(_weighed(view.signs, weights))]
        ends = (bisect_left(places, at + _PASSAGE) for at in places)
        most = max((totals[end] - totals[at] for at, end in enumerate(ends)), default=0.0)
        # Some passage of a long text has signs by chance, so its average counts, if that is less.
        yield Piece(view.text, name, min(most, totals[-1] * _PASSAGE / max(len(text) / 2, 1)))
        for window, start, end in _new_windows(text, layout, places, pairs):
            shift = -(window.raw if name == RAW else window.reread)
            if places:
                shift += totals[bisect_left(places, end)] - totals[bisect_left(places, start)]
            yield Piece(text[start:end], name, shift, window)


def _weighed(signs: Sequence[Sign], weights: Mapping[str, float]) -> Iterator[float]:
    """Of the kinds that are often honest, only the first few in a passage count."""
    counted = deque([-_PASSAGE] * _MOST_HONEST, _MOST_HONEST)
    for sign in signs:
        weight = weights.get(sign.kind, 0.0)
        if sign.kind in OFTEN_HONEST:
            if sign.at - counted[0] < _PASSAGE:
                weight = 0.0
            else:
                counted.append(sign.at)
        yield weight


def _new_windows(
    text: str, layout: Sequence[Window], signs: Sequence[int], pairs: set[tuple[str, str]]
) -> Iterator[tuple[Window, int, int]]:
    """The spans of the windows, without those that only repeat an earlier reading.

    `pairs` has the neighbouring words of the earlier readings, and gets those of this one.
    """
    if not layout:
        return
    spans = [unit.span() for unit in _UNIT.finditer(text)]
    own, marked = list(pairwise(text[start:end] for start, end in spans)), set(signs)
    is_new = (p not in pairs or s[0] in marked for p, s in zip(own, spans, strict=False))
    changes = [0, *accumulate(is_new)]
    pairs.update(own)
    for window in layout:
        last = len(spans) - window.size
        for first in (*range(0, last, window.step), last) if last >= 0 else ():
            if changes[first + window.size - 1] > changes[first]:
                yield window, spans[first][0], spans[first + window.size - 1][1]


def split_words(text: str) -> list[str]:
    """As windows count them."""
    return _UNIT.findall(text)
