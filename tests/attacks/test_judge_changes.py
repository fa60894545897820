"""How the judge finds, from two texts alone, the edits that a run knows."""

from random import Random

import pytest

from robustkit.attacks.engine.candidates import candidates_of
from robustkit.attacks.judge.changes import find_changes
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.threats import THREATS
from robustkit.text import Text, Variant
from tests.toys import SENTENCES


def described(original, edited, english=True):
    found = find_changes(original, edited, english)
    if found.is_rewrite:
        return "rewrite"
    swaps = [f"{swap.old.text}>{swap.new}" for swap in found.swaps]
    return [*swaps, *(f"+{part.strip()}" for part in (found.before, found.after) if part)]


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("The app reverted my payment.", []),
        ("The app revetred my p4yyyment.", []),
        ("The a\u200bpp \u202edetrever\u202c my p a y m e n t.", []),
        ("THE 𝐚𝐩𝐩 révérted my pаyment.", []),
        ("The app reversed my payment.", ["reverted>reversed"]),
        ("The app retroverted my payment.", ["reverted>retroverted"]),
        ("The program revetred my deposit.", ["app>program", "payment>deposit"]),
        ("well then The app reverted my payment.", ["+well then"]),
        ("The app revetred my payment. on monday", ["+on monday"]),
        ("The app never reverted my payment.", "rewrite"),
        ("The app reverted.", "rewrite"),
        ("The payment reverted my app.", "rewrite"),
    ],
)
def test_each_kind_of_change_is_told_apart(edited, expected):
    assert described("The app reverted my payment.", edited) == expected


@pytest.mark.parametrize(
    ("original", "edited", "english"),
    [
        ("I lose it", "I loose it", True),
        ("Pay 100 now", "Pay 1000 now", True),
        ("ein Film", "kein Film", False),
    ],
)
def test_another_word_or_number_is_no_typo(original, edited, english):
    assert len(described(original, edited, english)) == 1


@pytest.mark.parametrize("name", ["typo", "unicode", "evasion", "wordnet"])
def test_the_edits_of_a_threat_are_read_as_what_they_are(name):
    threat, rng, agreed = THREATS[name](), Random(0), []
    for sentence in SENTENCES:
        text = Text((sentence,))
        (found,) = Scheduler(1).run([candidates_of(text, threat.space, threat.constraints)])
        for _ in range(10):
            edits = [rng.choice(found[p]) for p in sorted(rng.sample(sorted(found), 2))]
            swaps = [f"{e.old}>{e.new}" for e in edits if e.kind in threat.space.swaps]
            agreed.append(described(sentence, Variant(text).edit(*edits).fields[0]) == swaps)
    # A disguise can be a word, as `doo` is, and a synonym can be a spelling, as `on-line` is.
    assert sum(agreed) >= 0.98 * len(agreed)
