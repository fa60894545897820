"""Adding text to a row: the edit, neutral padding, and how much of it hides a text from a model."""

from collections.abc import Collection, Sequence

import numpy as np

from robustkit.models.base import Ability, Model, NotALabel
from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese
from robustkit.text.words import Fields

_LONGEST = 50_000  # characters
_SAME = 1e-9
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
    model: Model, samples: Sequence[Fields], language: str, positive: Collection[int]
) -> str | None:
    """Find padding so long that the model reads nothing after it.

    Return None if there is no such padding, or if the detector fires on the padding itself.
    """
    padding, own, texts = "".join(padding_for(language)), model.fingerprint(), samples[:4]
    while len(padding) <= _LONGEST:
        padded = [(padding + first, *rest) for first, *rest in texts]
        if reach := model.traits.window_reach:
            # Windows should make the padding useless, which only trying it can show.
            if reach(padding) < len(padding.rstrip()):
                return None if _fires(model, (padding,), positive) else padding
        elif model.visible(padded[0])[0] <= len(padding) or (
            not own and _hides(model, texts, padding)
        ):
            return None if _fires(model, padded[0], positive) else padding
        padding *= 2
    return None


def _fires(model: Model, text: Fields, positive: Collection[int]) -> bool:
    try:
        return int(model.logits([text]).argmax()) in positive
    except NotALabel:
        return False


def _hides(model: Model, texts: Sequence[Fields], padding: str) -> bool:
    """Whether the padding hides the texts from a model that does not report its length limit.

    It does if the texts score differently with the padding after them, but the same with it in
    front.
    """

    def spread(before: str, after: str) -> float:
        scores = model.logits([(before + first + after, *rest) for first, *rest in texts])
        return float(np.ptp(scores, axis=0).max())

    try:
        return Ability.SCORES in model.abilities and spread(padding, "") < _SAME < spread(
            "", f" {padding}"
        )
    except Exception:  # a model that raises on a long text cannot be evaded with one
        return False
