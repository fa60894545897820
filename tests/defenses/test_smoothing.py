"""Smoothed models and their certificates, against enumeration."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers

import robustkit
from robustkit import InputError
from robustkit.defenses.certificates import radius
from robustkit.models import load_model
from robustkit.models.wrappers.smoothed import Masking, Smoothed, Swapping
from robustkit.runs.stats import clopper_pearson
from robustkit.text import Text
from tests import toys

CHAIN = ["good", "fine", "okay", "poor", "bad"]
LINKS = {
    w: dict.fromkeys(CHAIN[max(i - 1, 0) : i] + CHAIN[i + 1 : i + 2], 1)
    for i, w in enumerate(CHAIN)
}
LINKS |= {"film": {"movie": 1}, "movie": {"film": 1}}
WEIGHTS = {"good": 1, "fine": 0.8, "okay": 0.4, "poor": -0.3, "bad": -2.1, "movie": 0.1}


def masking(rate):
    return Masking(rate=rate, token="[MASK]", draws=100)


def swapping(size):
    return Swapping(synonyms=LINKS, source="a chain", size=size, draws=100)


def smoothed(noise, bias=0.3):
    base = load_model(toys.Keywords(WEIGHTS, bias), labels=["no", "yes"])
    base.prepare([("good",), ("bad",)])
    return Smoothed(base, noise, seed=0)


def exact_share(noise, words, bias=0.3):
    """Return the share of all possible noised copies that get class 1."""
    if isinstance(noise, Masking):
        copies = itertools.combinations(words, noise.kept(len(words)))
    else:
        copies = itertools.product(*map(noise.choices, words))
    return np.mean([toys.Keywords(WEIGHTS, bias).margin(copy) > 0 for copy in copies])


def neighbours(noise, words, edits):
    for places in itertools.combinations(range(len(words)), edits):
        masks = isinstance(noise, Masking)
        options = (
            [w, *(["bad"] if masks else LINKS.get(w, ()))] if p in places else [w]
            for p, w in enumerate(words)
        )
        yield from itertools.product(*options)


def test_the_chance_that_a_copy_keeps_an_edited_word():
    shifts = list(masking(0.9).shifts(Text(("a " * 40,))))
    assert [round(shifts[edits - 1], 3) for edits in (1, 6, 7)] == [0.1, 0.493, 0.552]
    assert [masking(0.9).kept(words) for words in (0, 1, 2, 5)] == [0, 1, 2, 2]


def test_a_share_of_votes_that_one_word_can_overturn_is_not_certified():
    ten = Text(("a " * 10,))
    assert [radius(masking(0.8), ten, share) for share in (0.5, 0.65, 0.71)] == [None, 0, 1]


def test_clopper_pearson():
    assert clopper_pearson(100, 100, 0.05) == pytest.approx(0.05 ** (1 / 100))
    assert clopper_pearson(1, 10, 0.05) == pytest.approx(1 - 0.95 ** (1 / 10))
    assert clopper_pearson(0, 10, 0.05) == 0


def test_safers_sets_are_the_nearest_of_a_component():
    assert swapping(3).choices("good") == swapping(3).choices("fine") == ("fine", "good", "okay")
    assert swapping(3).choices("okay") == ("fine", "okay", "poor")
    shifts = swapping(3).shifts(Text(("Fine film, okay",)))
    assert list(shifts) == pytest.approx([1 / 3, 5 / 9, 5 / 9])
    copy = swapping(3).apply(Text(("GOOD, a Film!",)), np.array([0.9, 0.5, 0.5]))
    assert copy.fields == ("OKAY, a Movie!",)


@pytest.mark.parametrize("noise", [masking(0.8), swapping(3), swapping(4), swapping(5)])
def test_no_text_within_a_certified_radius_has_another_majority(noise):
    rng, radii = np.random.default_rng(0), set()
    for _ in range(12):
        words = rng.choice([*CHAIN[:3], "film", "bad"], 4, p=[0.3, 0.3, 0.2, 0.1, 0.1]).tolist()
        words += ["the"] * 6 * isinstance(noise, Masking)
        share, text = exact_share(noise, words), Text((" ".join(words),))
        for edits, shift in enumerate(itertools.islice(noise.shifts(text), 2), 1):
            least = min(exact_share(noise, other) for other in neighbours(noise, words, edits))
            assert least >= share - shift - 1e-9
            assert least > 0.5 or edits > (radius(noise, text, share) or 0)
        radii.add(radius(noise, text, share))
    assert max(radii - {None}) >= 1


@pytest.mark.parametrize("noise", [masking(0.6), swapping(4)])
def test_sampled_copies_follow_the_distribution_that_the_certificate_assumes(noise):
    words = ["good", "film", "bad", "okay", "fine"]
    votes = smoothed(noise).copies([(" ".join(words),)], 2000).argmax(axis=-1)
    assert votes.mean() == pytest.approx(exact_share(noise, words), abs=0.035)


def test_certify_abstains_on_a_tie_and_never_claims_more_than_an_attack_leaves(attack):
    long = "good " + "the " * 9
    rows = [(long, "yes"), (long, "no"), ("bad good good good", "yes"), ("", "yes")]
    rows += [("bad the the the the the good good good good", "yes")]
    model = smoothed(masking(0.8))
    result = robustkit.certify(model, rows, out="run", progress=False)
    found = [(row.outcome, row.radius) for row in result.rows()]
    assert found == [
        ("certified", 2),
        ("wrong", 2),
        ("abstained", None),
        ("skipped", None),
        ("certified", 1),
    ]
    assert [rate.count for rate in result.summary.certified_accuracy] == [2, 2, 1, 0]
    assert robustkit.load("run").summary.abstention_rate.value == 0.25

    swaps = toys.recipe({"the": ["bad"]})
    for edits, broken in ((1, 0), (2, 1), (4, 2)):
        attacked = attack(model, [rows[0], rows[-1]], attack=swaps, max_edits=edits)
        assert attacked.summary.outcomes["fooled"] <= broken
        assert [flag.name for flag in attacked.summary.flags] == ["random_outputs"]
    assert attacked.summary.outcomes["fooled"] == 2
    assert robustkit.verify(attacked, model).passed


@pytest.fixture(scope="module")
def hardened(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("smoothed") / "model"
    options = {"defense": "ranmask", "epochs": 1, "set": {"ranmask.rate": 0.4}, "progress": False}
    return robustkit.harden(checkpoint, toys.reviews(24), out=folder, **options)


def test_a_smoothed_model_is_saved_as_one_and_attacked_by_gradient(hardened, attack, cli):
    assert load_model(hardened).noise == masking(0.4)
    result = attack(hardened, toys.SENTENCES[:2], attack="standard", threat="typo", budget=20)
    assert result.run.model.random
    assert {tuple(row.attempts[0].stages[:1]) for row in result.rows()} == {("gradient",)}
    output = cli("certify", hardened.folder, "--text=a good film", "--set=certify.draws=50").stdout
    assert "50 copies each" in output
    assert "smoothed" in cli("explain", hardened.folder, "--text=a good film", exits=2).stderr


def test_a_copy_without_its_noise_is_refused_and_training_starts_from_the_network(hardened):
    again = robustkit.train(hardened, toys.reviews(24), epochs=1, progress=False)
    assert not isinstance(load_model(again), Smoothed)
    assert "is smoothed" in again.run.notes[0]
    with pytest.raises(InputError, match="is not smoothed"):
        robustkit.certify(again, text="a film")
    shutil.copytree(hardened, "copy", ignore=shutil.ignore_patterns("smoothing.json"))
    with pytest.raises(InputError, match=r"smoothing\.json is missing"):
        load_model("copy")


def test_safer_takes_its_synonyms_from_a_table_or_from_vectors(checkpoint):
    def graph(**options):
        done = robustkit.harden(
            checkpoint, toys.reviews(24), defense="safer", epochs=1, progress=False, **options
        )
        return {word: list(others) for word, others in load_model(done).noise.synonyms.items()}

    Path("table.json").write_text(json.dumps({"good": ["Fine", "all right"]}))
    Path("vectors.txt").write_text("good 1 0\nfine 0.9 0.3\nthe 1 0.1\nbad 0.6 -0.8\n")
    expected = {"fine": ["good"], "good": ["fine"]}
    assert graph(synonyms="table.json") == graph(set={"safer.vectors": "vectors.txt"}) == expected


def test_a_smoothed_vote_that_is_too_close_to_call_is_undecided(attack):
    # After the swap, two of the four words that a copy may sample flip the prediction.
    links = {"good": {"fine": 1, "poor": 1, "bad": 1}}
    model = smoothed(Swapping(synonyms=links, source="", size=4, draws=100), bias=0.2)
    result = attack(model, [("nice", "yes")], attack=toys.recipe({"nice": ["good"]}))
    assert (toys.only(result).outcome, result.summary.robust_accuracy.value) == ("undecided", 0)


def test_plain_transformers_does_not_load_a_smoothed_folder_by_accident(hardened):
    for kind in (transformers.AutoModelForSequenceClassification, transformers.BertModel):
        with pytest.raises(OSError, match="no file named"):
            kind.from_pretrained(hardened.folder)
    assert transformers.BertModel.from_pretrained(hardened.folder, variant="smoothed").config


def certified(model, texts):
    return robustkit.certify(model, texts, progress=False, out="run", fresh=True)


def test_a_certificate_is_wrong_once_in_a_thousand_by_default():
    result = certified(smoothed(masking(0.8)), ["the " * 10])
    assert (result.run.alpha, toys.only(result).lower) == (
        0.001,
        pytest.approx(0.001 ** (1 / 1000)),
    )


@pytest.mark.parametrize("edited", ["go\u200bod", "\u200bgood", "good\u2060", "g\u00adood"])
def test_ranmask_covers_an_invisible_character(edited):
    def sees_it(texts):
        return [[5.0, 5.0 + (1 if text.isascii() else -1)] for text in texts]

    base = load_model(sees_it, labels=["no", "yes"])
    model, rest = Smoothed(base, masking(0.8), seed=0), " the" * 9
    assert toys.only(certified(model, [f"good{rest}"])).radius >= 1
    votes = model.copies([(edited + rest,)], 2000).argmax(axis=-1)
    assert votes.mean() == pytest.approx(0.8, abs=0.03)  # a copy keeps 2 words of 10


@pytest.mark.parametrize(
    ("noise", "text", "reason"),
    [
        (masking(0.8), "这部电影的故事非常好看而且演员也很棒", "Chinese"),
        (swapping(3), "the end", "none of"),
    ],
)
def test_a_certificate_that_covers_nothing_is_flagged_and_not_counted(noise, text, reason):
    result = certified(smoothed(noise), [text])
    row, summary = toys.only(result), result.summary
    assert (row.outcome, row.radius, reason in row.reason) == ("uncovered", 0, True)
    assert [rate.count for rate in summary.certified_accuracy] == [1, 0]
    assert [(flag.name, flag.blocking) for flag in summary.flags] == [("empty_certificates", True)]
    assert "No certificate covers even one edit" in str(result)


@pytest.mark.parametrize("synonym", ["not bad", "", "Fine"])
def test_safer_does_not_certify_a_text_against_a_synonym_that_it_cannot_sample(checkpoint, synonym):
    Path("table.json").write_text(json.dumps({"good": ["fine", synonym], "dull": ["flat"]}))
    options = {"defense": "safer", "synonyms": "table.json", "epochs": 1, "progress": False}
    noise = load_model(robustkit.harden(checkpoint, toys.reviews(24), **options)).noise
    rows = certified(smoothed(noise), ["good", "dull"]).rows()
    assert [(row.outcome, row.radius) for row in rows] == [("uncovered", 0), ("certified", 1)]


def test_safers_bound_heeds_letter_case():
    noise = Swapping(synonyms={"two": {"2": 1}, "2": {"two": 1}}, source="", size=2, draws=9)
    assert [next(noise.shifts(Text((word,)))) for word in ("two", "Two")] == [0, 0.5]
