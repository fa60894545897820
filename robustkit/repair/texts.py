"""The repair of a whole text. It settles close readings by their context, or leaves them."""

import gzip
import json
import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from robustkit.repair.characters import LONGEST_REMEMBERED, REMEMBERED, CharacterRepair
from robustkit.repair.joining import SPACES, Join, Joiner
from robustkit.repair.language import foreign_words
from robustkit.repair.spelling import LONGEST_WORD, Layers, Speller
from robustkit.repair.words import DECISIVE, Option, Reading, Token, WordReading, is_same_word

TABLES_FILE = "repair.jsonl.gz"

_WHITE_SPACE = re.compile(r"(\s+)")
_MOST_PASSES = 2 * LONGEST_WORD


class Repair:
    """Undoes disguises and misspellings in a string. It leaves links, names and clean text alone.

    The tables of a language other than English have no words, and only characters are repaired.
    """

    def __init__(self, layers: Layers) -> None:
        tables = layers[-1]
        self.speller = speller = Speller(layers)
        self.words = WordReading(speller)
        self.joiner = Joiner(speller, self.words)
        self.characters = CharacterRepair(tables["characters"], tables["script"], speller)
        self._remembered = lru_cache(REMEMBERED)(self._piece_tokens)

    def __call__(self, text: str) -> str:
        # A pass may leave two words that can now be joined. Each later pass lengthens a word.
        for _ in range(_MOST_PASSES):
            repaired = self.respelled(self._tokens(self.characters(text)))
            if repaired == text:
                break
            text = repaired
        return text

    def read(self, text: str) -> tuple[Token, ...]:
        """All that the repair takes from a text, where each piece between spaces is read by itself.
        Two pieces with equal readings are repaired alike in any text that `is_by_piece`."""
        return self._tokens(self.characters.by_piece(text))

    def is_by_piece(self, text: str) -> bool:
        """Whether nothing in the text, such as a foreign passage, changes how others of its pieces
        are repaired. Texts with equal readings agree on this."""
        plain = self.characters.by_piece(text)
        words, gaps = words_and_gaps(self._tokens(plain))
        foreign = self._foreign(words, self.joiner.best(words, gaps))
        return self.characters.is_by_piece(plain) and not any(foreign)

    def _tokens(self, text: str) -> tuple[Token, ...]:
        if not self.speller.words:
            return (text,) if text else ()
        tokens: list[Token] = []
        for piece in _WHITE_SPACE.split(text):
            read = self._remembered if len(piece) < LONGEST_REMEMBERED else self._piece_tokens
            tokens += read(piece)
        return tuple(tokens)

    def _piece_tokens(self, piece: str) -> tuple[Token, ...]:
        return (piece,) if piece.isspace() else tuple(filter(None, self.words.tokens(piece)))

    def respelled(self, tokens: Sequence[Token], is_english: bool = False) -> str:
        """Make one pass. Unless the text `is_english`, its foreign passages stay as they are."""
        words, gaps = words_and_gaps(tokens)
        joins = self.joiner.best(words, gaps)
        foreign = [False] * len(words) if is_english else self._foreign(words, joins)
        texts = [
            word.typed if foreign[at] else self._chosen(words, gaps, at)
            for at, word in enumerate(words)
        ]
        for start, end, _, text in joins:
            if not any(foreign[start:end]):
                texts[start:end] = [text] + [""] * (end - start - 1)
                gaps[start + 1 : end] = [""] * (end - start - 1)
        return "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=True))

    def _foreign(self, words: Sequence[Reading], joins: Sequence[Join]) -> list[bool]:
        """The parts of a split word look foreign, so the word votes in their place."""
        votes = [word.vote for word in words]
        for start, end, _, text in joins:
            votes[start:end] = [self.words.vote(text.lower())] + [0.0] * (end - start - 1)
        return foreign_words(votes)

    def _chosen(self, words: Sequence[Reading], gaps: Sequence[str], at: int) -> str:
        """The option that is clearly likeliest between the best options of its two neighbours."""
        if len(options := words[at].options) == 1:
            return options[0].text
        left = words[at - 1].options[0].key if at and gaps[at] in SPACES else ""
        follows = at + 1 < len(words) and gaps[at + 1] in SPACES
        right, pairs = words[at + 1].options[0].key if follows else "", self.speller.pairs

        def score(option: Option) -> float:
            together = pairs.get(f"{left} {option.key}", 0) + pairs.get(f"{option.key} {right}", 0)
            return together - option.deficit

        best = max(options, key=score)
        rivals = (each for each in options if not is_same_word(each.key, best.key))
        is_clear = all(score(best) - score(each) >= DECISIVE for each in rivals)
        return best.text if is_clear else options[-1].text


def words_and_gaps(tokens: Sequence[Token]) -> tuple[list[Reading], list[str]]:
    """A gap is what stands before a word. The last one is what follows all words."""
    words: list[Reading] = []
    gaps: list[str] = []
    pending: list[str] = []
    for token in tokens:
        if isinstance(token, str):
            pending.append(token)
        else:
            words.append(token)
            gaps.append("".join(pending))
            pending = []
    return words, [*gaps, "".join(pending)]


def load_repair(path: Path) -> Repair:
    """Read a repair's tables. Without them nothing would be repaired, so that is an error."""
    try:
        return Repair(
            [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        )
    except FileNotFoundError:
        raise FileNotFoundError(f"The repair needs its tables, {path}. Copy them there.") from None
    except (OSError, EOFError, ValueError, LookupError, zlib.error) as error:
        raise ValueError(f"The repair's tables in {path} are damaged: {error!r}.") from None
