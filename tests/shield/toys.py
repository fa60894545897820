"""A spam filter whose scores can be worked out by hand, and rows for it."""

import math
import re
from itertools import product
from types import MappingProxyType

from robustkit.repair.tables import general_repair
from robustkit.repair.unicode_tables import character_tables
from robustkit.shield.deciding import BaseShield, Calibration
from robustkit.shield.letters import Alphabet
from robustkit.shield.readings import READINGS, Reader, Window
from robustkit.shield.suspicious import Daring, WatchList

WATCHED = ["prize", "claim", "voucher", "winner"]
_OPENINGS = ("please", "you can", "hurry and", "now you may", "call us to", "be quick and")
_ERRANDS = ("bring the milk", "meet my sister", "water the plants", "clean the kitchen")
_TIMES = ("before dinner today", "after school on friday", "when you get home", "this weekend")
SPAM = [
    f"{opening} claim your {what} {when}"
    for opening, what, when in product(_OPENINGS, ("prize", "voucher"), _TIMES[:2])
]
HAM = [" ".join(each) for each in product(_OPENINGS[:4], _ERRANDS, _TIMES)]
ROWS = [*((text, "spam") for text in SPAM), *((text, "ham") for text in HAM)]
TRAIN, DEV = [row for at, row in enumerate(ROWS) if at % 3], ROWS[::3]


def score(texts):
    """Fires where a seventh of the words are watched ones, so harmless words dilute it."""
    words = (re.findall(r"\w+", text.lower()) for text in texts)
    shares = (sum(word in WATCHED for word in own) / max(len(own), 1) for own in words)
    return [1 / (1 + math.exp(3 - 21 * share)) for share in shares]


def spam_filter(texts):
    return [{"ham": 1 - each, "spam": each} for each in score(texts)]


EVERY = (Window(4, 1),)
READER = Reader(
    general_repair("en"), Alphabet(character_tables()), WatchList(WATCHED, {}, Daring(7.0, 1.5))
)


def shield(model=score, layout=EVERY, weights=MappingProxyType({}), **own):
    calibration = Calibration(0.5, READINGS, layout, weights, own.pop("trials", {}))
    return type("Shield", (BaseShield,), {"reader": READER, "calibration": calibration})(
        model, **own
    )
