"""The file that users deploy: `shield.py`, which needs only Python."""

import base64
import json
import textwrap
from collections.abc import Mapping
from pathlib import Path

from robustkit.core.files import drafting
from robustkit.repair.standalone import REPAIR_MODULES, joined_source, packed
from robustkit.repair.tables import Tables
from robustkit.shield.deciding import Calibration
from robustkit.shield.suspicious import WatchList

SHIELD_FILE = "shield.py"

_MODULES = (
    *("signs", "letters", "likeliest", "fillers", "suspicious"),
    *("decoding", "readings", "deciding"),
)
_HEAD = '''"""Stands in front of one detector, and fires if any reading of a text does.

    from shield import Shield
    shield = Shield(score)  # score maps a list of texts to the positive class's probabilities
    shield.check(["Cla1m your f.r.e.e prize"])

robustkit wrote this file, under the Apache License 2.0. It needs only Python 3.11 or later. What
was fitted to the detector stands at its end. For English, its last line holds word frequencies
under CC BY-SA 4.0. Their credits and terms are in `NOTICE`.
"""
'''
_IMPORTS = ("import base64", "import gzip", "import json")
_TAIL = '''class Shield(BaseShield):
    __doc__ = BaseShield.__doc__

    calibration = Calibration(
        threshold={threshold!r},
        readings={readings!r},
        layout={layout!r},
        weights={weights},
        trials={trials},
    )


WATCHED = """
{watched}
""".split()
DARING = {daring!r}
WORDS = {words}


def _load(tables: str) -> str:
    layers = list(map(json.loads, gzip.decompress(base64.b64decode(tables)).splitlines()))
    alphabet = Alphabet(layers[-1]["characters"])
    Shield.reader = Reader(Repair(layers), alphabet, WatchList(WATCHED, WORDS, DARING))
    return layers[0].get("notice", "")


NOTICE = _load("{tables}")
'''


def save_shield(tables: Tables, watch: WatchList, fitted: Calibration, folder: Path) -> list[str]:
    """Write the file, and return its name. It holds its own copy of the repair."""
    modules = [*REPAIR_MODULES, *(f"{__package__}.{name}" for name in _MODULES)]
    tail = _TAIL.format(
        threshold=fitted.threshold,
        readings=tuple(fitted.readings),
        layout=tuple(fitted.layout),
        weights=_literal(fitted.weights, 2),
        trials=_literal(fitted.trials, 2),
        watched=textwrap.fill(" ".join(watch.watched), 100, break_long_words=False),
        daring=watch.daring,
        words=_literal(watch.words, 0),
        tables=base64.b64encode(packed(tables)).decode(),
    )
    with drafting(folder / SHIELD_FILE) as draft:
        draft.write_bytes(joined_source(_HEAD, modules, tail, _IMPORTS).encode())
    return [SHIELD_FILE]


def _literal(mapping: Mapping[str, float], depth: int) -> str:
    written = json.dumps(dict(mapping), indent=4, ensure_ascii=False)
    return written.replace("\n", "\n" + "    " * depth)
