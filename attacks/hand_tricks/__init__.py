"""Two rounds of tricks, each by a model that could ask the detectors but saw no generator."""

from attacks.hand_tricks import first, second

ALL = (*first.TRICKS, *second.TRICKS)
