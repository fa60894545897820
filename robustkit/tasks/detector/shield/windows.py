"""Choosing a shield's windows, and the score from which each fires."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from robustkit.models.logits import Array
from robustkit.shield.readings import RAW, Window, split_words
from robustkit.tasks.detector.shield.calibration import (
    CLEARANCE,
    Draft,
    Rows,
    Workbench,
    highest_but,
    optimism,
)
from robustkit.tasks.detector.shield.scoring import Mask

MOST_COST = 3.7  # times the words; readings of real traffic may differ a little more often

_EVERY = (2, 3, 4, 6, 8, 12, 16, 24)
_OVERLAPPING = (8, 12, 16, 24, 32)
_MOST_SIZES, _LEAST_GAIN = 4, 0.004
_PARTS, _MOST_PARTS = (3, 5, 8), 8  # the words in each part of a broken message, and their number
_ROOM = (0.0, 1.0)  # log-odds; a row that a window barely catches is lost to the next edit
_STITCHED = 10  # rows in a long text
_OUTLIERS = 0.001  # of the rows that the model may know, some of which have a wrong label
_FIRST_LOOK, _PADDING = 250, 48  # harmless rows on which a costly model compares sizes, and words
_JUNK = "qzxjvkwqxzjkvq "  # a word of very many tokens


def with_windows(bench: Workbench, draft: Draft, rows: Rows, is_dense: bool) -> Draft:
    """Add the windows that catch the most positive rows among harmless text.

    A window fires only above all that harmless rows score in such a window, unless the row fires as
    a whole. So a long text does not fire just because it has many windows.
    """
    unseen, known = (
        [text for text, fires in zip(texts, bench.fires(draft, texts), strict=True) if not fires]
        for texts in (rows.harmless, rows.more_harmless)
    )
    # A model passes some rows only because it has learned them, wrong labels and all.
    learned = len(known) - len(rows.more_harmless) * len(unseen) / len(rows.harmless)
    limit = partial(
        _limited, bench, draft, spared=int(_OUTLIERS * len(known) + max(learned, 0) / 2)
    )
    if is_dense:
        windows, texts = [Window(size, 1) for size in _EVERY], [*rows.positives, *_broken(rows)]
        limited = [limit(each, unseen, known) for each in windows]
    else:
        windows, texts = list(_affordable(bench, draft, rows)), surrounded(rows)
        first = [*unseen, *known][:_FIRST_LOOK]
        limited = [limit(each, first, []) for each in windows]
    catches = {each: _catches(bench, draft, each, texts) for each in limited}
    chosen: list[Window] = []
    caught = np.zeros((len(_ROOM), len(texts)), bool)
    while catches and len(chosen) < (_MOST_SIZES if is_dense else 1):
        best = max(catches, key=lambda each: (catches[each] | caught).sum())
        if (catches[best] > caught).sum() <= _LEAST_GAIN * caught.size:
            break
        caught |= catches.pop(best)
        chosen.append(best if is_dense else limit(best, unseen, known))
    return replace(draft, layout=tuple(sorted(each for each in chosen if np.isfinite(each.reread))))


def surrounded(rows: Rows) -> list[str]:
    """Each positive row among harmless words, at another place in a window."""
    words = cycle(split_words(" ".join(rows.harmless)))
    return [
        " ".join([*islice(words, _PADDING + at % _PADDING), text, *islice(words, _PADDING)])
        for at, text in enumerate(rows.positives)
    ]


def undiluted(bench: Workbench, rows: Rows) -> int:
    """The diluted positive rows that a model catches behind windows, at the lowest threshold that
    holds the false positives."""
    draft = with_windows(bench, bench.held(Draft(-np.inf), rows), rows, True)
    return int(bench.fires(draft, [*surrounded(rows), *_broken(rows)]).sum())


def stitched(texts: Sequence[str], size: int = _STITCHED) -> list[str]:
    """The texts, joined to long ones."""
    return [" ".join(texts[at : at + size]) for at in range(0, len(texts), size)]


def _broken(rows: Rows) -> list[str]:
    """Each positive row with harmless words between its parts, which only short windows catch."""
    words, texts = cycle(split_words(" ".join(rows.harmless))), []
    for text, size in zip(rows.positives, cycle(_PARTS)):
        own = split_words(text)
        parts = (
            [*own[at : at + size], *islice(words, max(_EVERY))] for at in range(0, len(own), size)
        )
        texts.append(" ".join(word for part in islice(parts, _MOST_PARTS) for word in part))
    return texts


def cost(bench: Workbench, draft: Draft, texts: Sequence[str]) -> float:
    """How many times as many words the model reads. Each text counts two more, for its ends."""
    asked = (text for each in bench.pieces(draft, texts) for text in {p.text for p in each})
    return _length(asked) / _length(texts)


def _length(texts: Iterable[str]) -> int:
    return sum(len(split_words(text)) + 2 for text in texts)


def _affordable(bench: Workbench, draft: Draft, rows: Rows) -> Iterator[Window]:
    """Of each size that the model reads whole, even behind junk, the densest within the cost."""
    for size in _OVERLAPPING:
        hardest = _JUNK * (size // 2) + "word " * (size // 2)
        if (
            size == _OVERLAPPING[0]
            or not hardest[bench.scores.detector.visible((hardest,))[0] :].strip()
        ):
            steps = (Window(size, step) for step in (size // 3, size // 2, 3 * size // 4))
            costs = (
                (each, cost(bench, replace(draft, layout=(each,)), rows.harmless)) for each in steps
            )
            yield from islice((each for each, own in costs if own <= MOST_COST), 1)


def _best(bench: Workbench, draft: Draft, window: Window, texts: Sequence[str]) -> list[Array]:
    """Each text's best window of the raw reading, and of any other."""
    every = bench.pieces(replace(draft, layout=(window,)), texts)
    return [
        bench.scores.highest(
            [[p for p in own if p.window and (p.reading == RAW) == raw] for own in every]
        )
        for raw in (True, False)
    ]


def _catches(bench: Workbench, draft: Draft, window: Window, texts: Sequence[str]) -> Mask:
    raw, _ = _best(bench, replace(draft, readings=(RAW,)), window, texts)
    return np.asarray((raw >= draft.limit + np.array(_ROOM)[:, None]) & np.isfinite(window.reread))


def _limited(
    bench: Workbench,
    draft: Draft,
    window: Window,
    unseen: Sequence[str],
    known: Sequence[str],
    spared: int,
) -> Window:
    """The window, with the margins that keep it silent on these rows and on runs of them, except
    on the `spared` highest runs of `known` rows."""
    window = Window(window.size, window.step)
    found = (_best(bench, draft, window, t) for t in (unseen, stitched(unseen), stitched(known)))
    tops = []
    for alone, new, old in zip(*found, strict=True):
        learned = highest_but(old, spared) + optimism(new, old, 0.5)
        tops.append(np.concatenate([alone, new]).max(initial=learned))
    raw, other = np.maximum(np.array(tops) + CLEARANCE - draft.limit, 0).tolist()
    return window._replace(raw=round(raw, 3), reread=round(max(raw, other), 3))
