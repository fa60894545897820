"""Dropping what only holds a message's words apart."""

import re
from collections import defaultdict
from collections.abc import Container

_FILLERS, _FILLER_GAP = 4, 4  # times that a filler recurs, each within so many words
_LETTERS_ONLY = re.compile(r"[^\W\d_]+")
_ATTACHED = re.compile(r"\w[^\w\s'’]")
_ASIDE = re.compile(r" \([^()]{1,60}\)(?= )")


def without_fillers(text: str, watched: Container[str]) -> str:
    """A filler stands between the other words again and again, as asides in brackets may, or is
    attached to several, as `.com` may be."""
    if len(_ASIDE.findall(text)) >= _FILLERS - 1:
        text = _ASIDE.sub(" ", text)
    places: defaultdict[str, list[tuple[int, re.Match[str]]]] = defaultdict(list)
    for number, match in enumerate(_LETTERS_ONLY.finditer(text)):
        places[match[0].lower()].append((number, match))
    dropped: set[tuple[int, int]] = set()
    for word, own in places.items():
        if len(own) < _FILLERS - 1 or len(word) < 2 or word in watched:
            continue
        attached = [
            m.span() for _, m in own if _ATTACHED.match(text, max(m.start() - 2, 0), m.start())
        ]
        dropped.update(attached if len(attached) >= _FILLERS - 1 else ())
        for at in range(len(own) - _FILLERS + 1):
            run = own[at : at + _FILLERS]
            if run[-1][0] - run[0][0] <= (_FILLERS - 1) * _FILLER_GAP:
                dropped.update(match.span() for _, match in run)
    edges = [0, *(at for span in sorted(dropped) for at in span), len(text)]
    return " ".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
