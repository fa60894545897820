"""Rounds of tricks, each by a model that could ask the detectors but saw none of the code.

The first two were written against detectors without a shield, and the others against the shield.
"""

from attacks.hand_tricks import first, second

ALL = (*first.TRICKS, *second.TRICKS)
