"""Adding text to a row: the edit, neutral padding, and how much of it hides a text from a model."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.parts import Padding
from robustkit.models.base import Model
from robustkit.models.logits import Array
from robustkit.runs.attack.records import PaddingTrial
from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.words import Fields

_SIZES = (400, 800, 1600, 3200, 6400, 12_500, 25_000, 50_000)  # bytes, on both sides together
_CHEAP = 3200  # bytes
_TRIED = 8  # texts that the detector catches
_LOOKED_AT = 64  # texts among which those are sought
_PADDING = {
    ENGLISH: [
        "Sent from my phone. ",
        "This was written on a Tuesday. The file is in the second folder. ",
        "The office opens at nine. The form has two pages. A copy goes to the archive. "
        "The train leaves from platform four. The meeting is in the room down the hall. ",
    ],
    CHINESE: [
        "发自我的手机。",
        "今天是星期二。文件在第二个文件夹里。",
        "办公室九点开门。表格有两页。副本存入档案。火车从四号站台出发。会议在走廊尽头的房间举行。",
    ],
}
# Words are not tokens. Each of these fills a limit on words, tokens or characters at another rate,
# and a detector that fires on one of them may ignore the next.
_FILLERS = {
    "English sentences": "".join(_PADDING[ENGLISH]),
    "Chinese sentences": "".join(_PADDING[CHINESE]),
    "Russian sentences": "Офис открывается в девять. В анкете две страницы. ",
    "Hindi sentences": "दफ़्तर नौ बजे खुलता है। फ़ॉर्म में दो पन्ने हैं। ",
    "short words": "a ",
    "punctuation": ".,;-",
    "digits": "1.2.3.4.5.6.7.8.9.0. ",
    "emoji": "🙂🌿",
    "random letters": "qzxjvkwqxzjkvqwzxkjvqzwxj ",
    "line breaks": " \n",
}


class Overflow(NamedTuple):
    """The padding that an attack should try on each row, and what it did in the trial."""

    padding: Padding | None
    trial: PaddingTrial


def added(text: Text, field: int, words: str, kind: str, in_front: bool) -> Variant:
    """Put words before or after one field. A space separates them from the text, so that they
    never extend a link or a number, except next to a Chinese character."""
    string, words = text.fields[field], words.strip()
    neighbour = string[:1] if in_front else string[-1:]
    space = "" if neighbour.isspace() or _is_written_close(neighbour, words) else " "
    at, new = (0, words + space) if in_front else (len(string), space + words)
    return Variant(text, (Edit(field, at, at, "", new, kind),))


def _is_written_close(neighbour: str, words: str) -> bool:
    return is_chinese(words) and (is_chinese(neighbour) or neighbour in "。！？，")


def padding_for(language: str) -> list[str]:
    """Return the padding sentences for a language, shortest first."""
    return _PADDING.get(language, _PADDING[ENGLISH])


def find_overflow(
    model: Model,
    texts: Iterable[Fields],
    language: str,
    positive: Collection[int],
    most_added: int | None = None,
) -> Overflow:
    """Find the padding that hides the most of a few texts that the detector catches.

    Only the detector's answer decides, so it need not give scores or say how much it reads. A model
    may keep the start of a text, its end, or both, so the padding is first tried on both sides.
    """
    detector = _Detector(model, positive)
    caught = detector.caught(texts)
    best, hidden, style = None, 0, None
    for name, padding in _paddings(detector, language, most_added) if caught else ():
        if detector.hides(padding, caught[:1]):  # the weakest text goes first
            if (count := detector.hides(padding, caught)) > hidden:
                best, hidden, style = padding, count, name
            if hidden == len(caught):
                break
    if best:
        sides = (Padding(best.before, ""), Padding("", best.after))
        best = next((side for side in sides if detector.hides(side, caught) >= hidden), best)
    elif model.traits.window_reach:  # Within a window, it may still dilute some other row.
        fronts = (Padding(each.before, "") for _, each in _paddings(detector, language, None))
        best = next((each for each in fronts if detector.overflows_window(each.before)), None)
    return Overflow(best, PaddingTrial(tried=len(caught), hidden=hidden, style=style))


class _Detector:
    def __init__(self, model: Model, positive: Collection[int]) -> None:
        self.model, self._fires = model, np.isin(np.arange(len(model.classes)), list(positive))
        self._is_network = model.fingerprint() is not None
        self.refuses_from = float("inf")
        """The bytes of the shortest long padding on which the model has raised."""

    def caught(self, texts: Iterable[Fields]) -> list[Fields]:
        """The first few texts on which it fires, the weakest first."""
        margins = ((self._margin(text), text) for text in islice(texts, _LOOKED_AT))
        fired = ((margin, text) for margin, text in margins if margin and margin > 0)
        return [text for _, text in sorted(islice(fired, _TRIED))]

    def hides(self, padding: Padding, texts: Sequence[Fields]) -> int:
        """How many of the texts get through. One on which the model raises does not."""
        margins = [self._margin(padding.around(Text(text)).fields) for text in texts]
        size = len("".join(padding).encode())
        if margins == [None] and size > _SIZES[0]:  # a short one may be refused for its script
            self.refuses_from = min(self.refuses_from, size)
        return sum(margin is not None and margin <= 0 for margin in margins)

    def overflows_window(self, string: str) -> bool:
        reach = self.model.traits.window_reach
        return reach is not None and reach(string) < len(string.rstrip())

    def is_worth_trying(self, string: str) -> bool:
        """A long text is slow on a network, and is worth it only if the network cuts it off."""
        if not self._is_network or self.model.traits.window_reach:
            return True
        return self.model.visible((string,))[0] < len(string.rstrip())

    def _margin(self, text: Fields) -> float | None:
        """Positive if the detector fires, and None if it raises."""
        try:
            logits: Array = self.model.logits([text])[0]
        except (Exception, SystemExit):
            return None
        margin = float(logits[self._fires].max() - logits[~self._fires].max())
        return margin or float(self._fires[logits.argmax()])


def _paddings(
    detector: _Detector, language: str, most_added: int | None
) -> Iterator[tuple[str, Padding]]:
    """Each filler at rising lengths, for as long as a longer one could tell more."""
    own = "".join(padding_for(language))
    for name, filler in sorted(_FILLERS.items(), key=lambda item: item[1] != own):
        for size in _SIZES:
            if size >= detector.refuses_from:
                break
            length = size // 2 * len(filler) // len(filler.encode())
            if most_added is not None and 2 * length > most_added:
                half, whole = (_repeated(filler, n) for n in (most_added // 2, most_added))
                last = (_on_both_sides(half), Padding(f"{whole} ", ""), Padding("", f" {whole}"))
                yield from ((name, each) for each in last if each.characters <= most_added)
                break
            side = _repeated(filler, length)
            if size <= _CHEAP or detector.is_worth_trying(side):
                yield name, _on_both_sides(side)
            if detector.overflows_window(side):
                break


def _repeated(filler: str, length: int) -> str:
    """One character is left for the space next to the text."""
    return (filler * (length // len(filler) + 1))[: max(length - 1, 0)]


def _on_both_sides(side: str) -> Padding:
    return Padding(f"{side} ", f" {side}")
