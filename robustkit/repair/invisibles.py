"""What becomes of characters that a person cannot see.

Inside a word they are dropped, and between words they are a space. Those that can carry a hidden
message stay, since they are the evidence that a guard looks for.
"""

import math
import re
from collections.abc import Callable, Mapping

from robustkit.repair.bidi import BIDI_CONTROL
from robustkit.repair.spelling import BILLION

_UNKNOWN, _PER_LETTER, _NUMBER = 5.5, 1.0, 3.0  # costs of a word that no list has
_RUN_ON = 7.0  # the cost of each gap within such a word, if its parts look like words
_INNER_CAPITAL = re.compile("[a-z][A-Z][a-z]")
_MOST_PARTS = 30  # of one word
_WORD_LIKE = 3  # letters between two gaps, on average
_CODED = 8  # invisible characters in a row, which can spell a byte
_SPACED_LETTERS = (
    r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]+"  # of scripts with spaces
)


class Invisibles:
    """`zipf` gives the frequency of a word as it is typed, or None if no list has it."""

    def __init__(self, table: Mapping[str, str], zipf: Callable[[str], float | None]) -> None:
        self._zipf = zipf
        unseen = f"(?:(?!{BIDI_CONTROL.pattern})[{table['invisible']}{table['joiners']}])"
        self.character = re.compile(unseen)
        self._runs = re.compile(f"{unseen}+")
        self._blank = re.compile(f"[{table['blank']}]")
        self._joiners = re.compile(f"[{table['joiners']}]+")
        self._never_joined = re.compile(f"[{table['never_joined']}]")
        self._chains = re.compile(f"{_SPACED_LETTERS}(?:\0{_SPACED_LETTERS})*")

    def __call__(self, piece: str) -> str:
        """Each gap is first marked with a null character, which is invisible itself."""
        marked = self._runs.sub(self._marked, self._blank.sub(" ", piece))
        if "\0" not in marked:
            return marked
        marked = re.sub(r"(?<=\w[,.!?;:])\0(?=[^\W\d_\u2e80-\u9fff])", " ", marked)
        return self._chains.sub(self._parted, marked).replace("\0", "")

    def _marked(self, run: re.Match[str]) -> str:
        start, end = run.span()
        before, after = run.string[max(start - 1, 0) : start], run.string[end : end + 1]
        is_code = len(run[0]) >= _CODED and len({*run[0]}) > 1
        if is_code or max(before, after) >= "\U000e0000" or after == "\u20e3":
            return run[0]
        # A joiner or a selector belongs to an emoji, or to a word in an Arabic or Indic script.
        if before and not self._never_joined.match(before) and (own := self._joiners.match(run[0])):
            return own[0] if own[0] == run[0] else own[0] + "\0"
        return "\0"

    def _parted(self, chain: re.Match[str]) -> str:
        """Keep the gaps that give the likeliest words. A known word is always whole."""
        parts = chain[0].split("\0")
        whole = "".join(parts)
        if len(parts) == 1 or self._zipf(whole) is not None:
            return whole
        are_words = len(parts) > 2 and len(whole) >= _WORD_LIKE * len(parts)
        best: list[tuple[float, int]] = [(0.0, 0)] + [(math.inf, 0)] * len(parts)
        for end in range(1, len(parts) + 1):
            for start in range(max(end - _MOST_PARTS, 0), end):
                word = "".join(parts[start:end])
                if (zipf := self._zipf(word)) is not None:
                    cost = BILLION - zipf
                elif word.isdigit():
                    cost = _NUMBER
                else:
                    cost = _UNKNOWN + _PER_LETTER * len(word)
                    is_run_on = are_words or _INNER_CAPITAL.search(word)
                    cost += _RUN_ON * (end - start - 1) if is_run_on else 0
                best[end] = min(best[end], (best[start][0] + cost, start))
        words, end = [], len(parts)
        while end:
            words.append("".join(parts[best[end][1] : end]))
            end = best[end][1]
        return " ".join(reversed(words))
