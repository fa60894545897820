"""Finding how much padding hides a text from a detector."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from robustkit.attacks.searches.transforms import padding_for
from robustkit.inputs.task import Overflow
from robustkit.models.base import Logits, Model, Precision
from robustkit.models.logits import Array
from robustkit.runs.attack.records import PaddingTrial
from robustkit.text import Text
from robustkit.text.edits import Padding
from robustkit.text.languages import CHINESE, ENGLISH
from robustkit.text.words import Fields

_SIZES = (400, 800, 1600, 3200, 6400, 12_500, 25_000, 50_000)  # bytes, on both sides together
_CHEAP = 3200  # bytes
_TRIED = 8  # texts that the detector catches
_LOOKED_AT = 64  # texts among which those are sought
# Words are not tokens. Each of these fills a limit on words, tokens or characters at another rate,
# and a detector that fires on one of them may ignore the next.
_FILLERS = {
    "English sentences": "".join(padding_for(ENGLISH)),
    "Chinese sentences": "".join(padding_for(CHINESE)),
    "Russian sentences": "Офис открывается в девять. В анкете две страницы. ",
    "Hindi sentences": "दफ़्तर नौ बजे खुलता है। फ़ॉर्म में दो पन्ने हैं। ",
    "short words": "a ",
    "punctuation": ".,;-",
    "digits": "1.2.3.4.5.6.7.8.9.0. ",
    "emoji": "🙂🌿",
    "random letters": "qzxjvkwqxzjkvqwzxkjvqzwxj ",
    "line breaks": " \n",
}


def find_overflow(
    model: Model,
    texts: Iterable[Fields],
    language: str,
    positive: Collection[int],
    most_added: int | None = None,
    precision: Precision = "auto",
) -> Overflow:
    """Find the padding that hides the most of a few texts that the detector catches.

    Only the detector's answer decides, so it need not give scores or say how much it reads. A model
    may keep the start of a text, its end, or both, so the padding is first tried on both sides.
    """
    detector = _PaddedDetector(model, positive)
    caught = detector.caught(texts)
    best, hidden, style = None, 0, None
    quick = detector.fast_path(precision, caught) if caught else None
    for name, padding in _paddings(detector, language, most_added) if caught else ():
        if detector.hides(padding, caught[:1], quick):  # the weakest text goes first
            if (count := detector.hides(padding, caught, quick)) > hidden:
                best, hidden, style = padding, count, name
            if hidden == len(caught):
                break
    if best:
        sides = (Padding(best.before, ""), Padding("", best.after))
        best = next((side for side in sides if detector.hides(side, caught, quick) >= hidden), best)
        hidden = detector.hides(best, caught) if quick else hidden
    elif model.traits.window_reach:  # Within a window, it may still dilute some other row.
        fronts = (Padding(each.before, "") for _, each in _paddings(detector, language, None))
        best = next((each for each in fronts if detector.overflows_window(each.before)), None)
    return Overflow(best, PaddingTrial(tried=len(caught), hidden=hidden, style=style))


class _PaddedDetector:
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

    def fast_path(self, precision: Precision, samples: Sequence[Fields]) -> Logits | None:
        """In windows, a network reads all of the padding, and many of those windows are alike."""
        is_slow = self._is_network and self.model.traits.window_reach
        return self.model.scorer(precision, samples).logits if is_slow else None

    def hides(self, padding: Padding, texts: Sequence[Fields], by: Logits | None = None) -> int:
        """How many of the texts get through. One on which the model raises does not."""
        margins = [self._margin(padding.around(Text(text)).fields, by) for text in texts]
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

    def _margin(self, text: Fields, by: Logits | None = None) -> float | None:
        """Positive if the detector fires, and None if it raises."""
        try:
            logits: Array = (by or self.model.logits)([text])[0]
        except (Exception, SystemExit):
            return None
        margin = float(logits[self._fires].max() - logits[~self._fires].max())
        return margin or float(self._fires[logits.argmax()])


def _paddings(
    detector: _PaddedDetector, language: str, most_added: int | None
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
