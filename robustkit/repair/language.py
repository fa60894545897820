"""Which words of a text lie in a passage that is not standard English, and so are not corrected.

Each word votes, and the likeliest division into passages is found by the Viterbi algorithm. So a
foreign sentence that is added to an English text does not turn the repair off for the rest.
"""

from collections.abc import Sequence

_OTHER_TEXT = 2.5  # the cost of a text that starts in another language
_SWITCH = 4.0  # the cost of each change of language within it


def foreign_words(votes: Sequence[float]) -> list[bool]:
    """A vote is the logarithm of how much likelier its word is in another language."""
    if sum(vote for vote in votes if vote > 0) <= _OTHER_TEXT:
        return [False] * len(votes)
    english, other = 0.0, -_OTHER_TEXT
    came_from_other: list[tuple[bool, bool]] = []
    for vote in votes:
        came_from_other.append((other - _SWITCH > english, other >= english - _SWITCH))
        english, other = max(english, other - _SWITCH), max(other, english - _SWITCH) + vote
    found, is_other = [], other > english
    for step in reversed(came_from_other):
        found.append(is_other)
        is_other = step[is_other]
    return found[::-1]
