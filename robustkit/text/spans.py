"""Sets of spans in a text, and the test of whether an edit or a word touches one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

Span = tuple[int, int, int]
"""A field, a start and an exclusive end."""


class SpanSet:
    """Spans in reading order. Those that overlap are merged, and empty ones are dropped."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans: list[Span] = []
        for field, start, end in sorted(span for span in spans if span[1] < span[2]):
            if self._spans and self._spans[-1][0] == field and start < self._spans[-1][2]:
                _, start, last_end = self._spans.pop()
                end = max(end, last_end)
            self._spans.append((field, start, end))

    def __bool__(self) -> bool:
        return bool(self._spans)

    def touches(self, field: int, start: int, end: int) -> bool:
        """Whether a span overlaps one of these. An empty span does if it lies strictly inside."""
        return bool(self.within(field, start, end))

    def within(self, field: int, start: int, end: int) -> list[Span]:
        """The spans that overlap the given one."""
        first = bisect_right(self._spans, (field, start), key=lambda span: (span[0], span[2]))
        return self._spans[first : bisect_left(self._spans, (field, end))]
