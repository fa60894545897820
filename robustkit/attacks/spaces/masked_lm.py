"""The words that a masked language model would put in a word's place."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from robustkit.attacks.model_requests import Steps
from robustkit.attacks.resources import MASKED_LM, Resources
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.attacks.spaces.synonyms import swaps
from robustkit.lexicon.stopwords import is_stop_word
from robustkit.text import Text

_CONTEXT = 400  # characters on each side of a word, which keeps a long text inside the model


@dataclass
class MaskedWords(Space):
    """Proposes the `count` likeliest whole words, and leaves out any stop words among them.

    Without `mask`, the model sees the original word. That keeps its predictions close in meaning,
    and lets one forward pass serve many words. A word of several tokens is masked in any case.
    """

    count: int
    mask: bool = True
    model: str = MASKED_LM

    swaps = frozenset({"context"})
    IDENTITY = "MaskedWords(count={count}, mask={mask}, model={model})"

    def prepare(self, resources: Resources) -> None:
        self._filler = resources.filler(self.model)

    def propose(self, text: Text, positions: Sequence[int], rng: Random) -> Steps[Candidates]:
        from robustkit.models.auxiliary.masked_lm import Blanks

        blanks: dict[str, list[tuple[int, int]]] = {}
        for position in positions:
            shown, start = self._shown(text, position)
            blanks.setdefault(shown, []).append((position, start))
        requests = [Blanks(shown, tuple(at for _, at in each)) for shown, each in blanks.items()]
        answers = yield from self._filler.fill.ask(requests)
        return {
            position: swaps(
                text.words[position],
                (word for word in words[: self.count] if not is_stop_word(word)),
                "context",
            )
            for each, answer in zip(blanks.values(), answers, strict=True)
            for (position, _), words in zip(each, answer, strict=True)
        }

    def costly(self, text: Text, positions: Sequence[int]) -> Sequence[int]:
        return positions

    def _shown(self, text: Text, position: int) -> tuple[str, int]:
        """Return the text that the model reads for a word, and the word's offset in that text."""
        field, start, end, word = text.words[position]
        string = text.fields[field]
        first = max(start // _CONTEXT - 1, 0) * _CONTEXT  # in steps, so that words share a window
        if self.mask or not self._filler.model.is_one_token(word):
            word = self._filler.model.mask
        shown = string[first:start] + word + string[end : end + 3 * _CONTEXT]
        return shown[: 3 * _CONTEXT], start - first
