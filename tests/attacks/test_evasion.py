import itertools
import unicodedata
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attacks.evasions import halves, holds
from robustkit.attacks.running.composition import compose
from robustkit.attacks.spaces.kinds import GENERATED
from robustkit.attacks.threats import evasion, typo, union
from robustkit.lexicon.homoglyphs import look_alikes
from robustkit.text.words import Word
from tests.toys import Keywords, only


def disguises(word):
    return [edit[4:] for edit in evasion().space.edits(Word(0, 0, len(word), word), Random(0))]


def evade(attack, model, text, /, **options):
    return attack(model, [(text, 1)], **{"attack": "standard", "threat": "evasion"} | options)


def detector(fires):
    return lambda texts: [[0.2, 0.8] if fires(text) else [0.8, 0.2] for text in texts]


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("prizeeee", "stretch"),
        ("pr1ze", "leetspeak"),
        ("pr!ze", "leetspeak"),
        ("príze", "accent"),
        ("PRIZE", "case"),
        ("p.r.i.z.e", "separator"),
        ("p r i z e", "split"),
        ("xprize", "edge"),
        ("ｐｒｉｚｅ", "font"),
        ("𝐩𝐫𝐢𝐳𝐞", "font"),
        ("pr\u200bize", "zero-width"),
        ("\u0440rize", "homoglyph"),
    ],
)
def test_each_kind_of_disguise_is_offered(form, kind):
    assert dict(disguises("prize"))[form] == kind


def test_look_alikes_come_from_the_confusables_of_unicode():
    assert "\N{LATIN SMALL LETTER ALPHA}" in look_alikes("a")
    assert "look-alike" in dict(disguises("claim")).values()


@pytest.mark.parametrize(("word", "other"), [("lose", "loose"), ("therapist", "the rapist")])
def test_no_disguise_reads_as_other_words(word, other):
    assert other not in dict(disguises(word))


@given(st.text(st.characters(categories=["L", "M", "N"]), min_size=1, max_size=12))
def test_disguises_are_distinct_and_none_is_the_word(word):
    forms = [form for form, _ in disguises(word)]
    assert len({word, *forms}) == len(forms) + 1
    assert all(forms)


def test_the_results_are_by_kind_and_the_least_conspicuous_flip_is_saved(attack):
    def normalized(text):
        letters = unicodedata.normalize("NFKD", text).lower()
        return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))

    result = evade(attack, detector(lambda text: "prize" in normalized(text)), "claim a prize")
    broken = {kind for kind, rate in result.summary.by_kind.items() if rate.count}
    assert broken >= {"homoglyph", "leetspeak", "separator", "split"}
    assert not broken & {"accent", "case", "font", "zero-width"}
    (edit,) = only(result).edits
    assert (edit.old, edit.kind) == ("prize", "homoglyph")


@pytest.mark.parametrize("kind", GENERATED)
def test_each_kind_with_a_generator_is_a_threat_and_a_transform(attack, kind):
    for options in ({"threat": kind}, {"attack": "transforms", "threat": None}):
        own = {} if options["threat"] else {"set": f"transforms.kinds={kind}"}
        row = only(
            evade(attack, detector(lambda text: text == "prizes"), "prizes", **options, **own)
        )
        assert [edit.kind for edit in row.edits] == [kind]


def test_a_proof_tries_every_disguise(attack):
    model = Keywords({}, 1)
    assert only(evade(attack, model, "free gift")).outcome == "proved"
    expected = {f"{form} gift" for form, _ in disguises("free")}
    expected |= {f"free {form}" for form, _ in disguises("gift")}
    assert expected <= set(model.seen)


@pytest.mark.parametrize(
    "options", [{"threat": "evasion", "max_edits": 9}, {"attack": "transforms", "threat": None}]
)
@pytest.mark.parametrize("bias", [-0.5, -3.5, -6.5])
def test_no_edit_of_a_saved_flip_can_be_undone(attack, options, bias):
    weights = dict(zip(["claim", "free", "prize", "cash", "today"], [1, 2, 3, 2, 1], strict=True))
    model, text = Keywords(weights, bias), "claim your free prize and some cash right here today"
    row = only(evade(attack, model, text, **options))
    needed = next(
        count
        for count in itertools.count()
        if model.margin(text) - sum(sorted(weights.values())[::-1][:count]) < 0
    )
    assert len(row.edits) == needed
    assert model.margin(row.adversarial[0]) < 0


def test_max_added_leaves_only_the_disguises_that_keep_the_length(attack):
    model = Keywords({}, 1)
    evade(attack, model, "free gift", max_added=0)
    tried = {form for form, _ in disguises("free") if f"{form} gift" in model.seen}
    assert tried == {form for form, _ in disguises("free") if len(form) <= 4}


def test_a_detector_is_attacked_with_disguises_by_default():
    assert compose({"positive": "spam"}).threat.name == "synonym,typo,evasion"
    assert compose({}).threat.name == "synonym,typo"


def test_typo_and_evasion_hold_most_of_what_people_wrote(public_data):
    pairs = halves(public_data("people/evasions.csv"))["held out"]
    threat = union([typo(), evasion()])
    assert sum(holds(threat, *pair) for pair in pairs) >= 0.8 * len(pairs)


def test_a_kind_that_needs_more_words_than_the_first_flip_is_still_credited(attack):
    def model(texts):
        """One symbol inside a word is enough, but a homoglyph must hide both keywords."""
        hidden = [("claim" not in t) + ("prize" not in t) for t in texts]
        return [
            0.1 if "4" in t or n == 2 else 0.9 - 0.1 * n for t, n in zip(texts, hidden, strict=True)
        ]

    text = "so do go claim a prize if it is up to us"
    result = attack(model, [(text, 1)], attack="standard", threat="evasion")
    assert only(result).attempts[0].kinds["homoglyph"]
    assert [edit.kind for edit in only(result).edits] == ["homoglyph", "homoglyph"]
