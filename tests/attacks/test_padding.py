"""Long padding: finding what hides a text from a detector, and what the gates make of it."""

import json
import random
import re

import pytest

import robustkit
from robustkit import InputError
from robustkit.repair.windows import windows, word_reach
from tests.reports.pages import written

MAIL = [(f"{name} won 0906{n}", "spam") for n in range(8) for name in ("Ann", "Bob", "Cy", "Di")]
MAIL += [(f"we meet at {n}", "ham") for n in range(4)]
TOKEN = re.compile(r"[a-z]{1,6}|\S", re.I)


def first_words(text):
    return " ".join(text.split()[:128])


def first_tokens(text, limit=128):
    ends = [token.end() for token in TOKEN.finditer(text)]
    return text[: ends[:limit][-1]] if ends else ""


def reading(part, answer=lambda fires: 0.9 if fires else 0.1):
    return lambda texts: [answer("0906" in part(text)) for text in texts]


def refusing_long_texts(text):
    assert len(text) < 3000
    return text[:500]


@pytest.fixture
def detect(attack):
    def run(model, **options):
        usual = {"attack": "transforms", "set": {"transforms.kinds": "case"}, "fail_under": 0.9}
        return attack(model, MAIL, labels="ham,spam", positive="spam", **usual | options)

    return run


BYPASSED = {
    "labels": reading(first_words, lambda fires: "spam" if fires else "ham"),
    "rounding": reading(first_words, lambda fires: 0.1 + 0.8 * fires + 1e-7 * random.random()),
    "the end": reading(lambda text: text[-600:]),
    "both ends": reading(lambda text: text[:300] + text[-300:]),
    "a long limit in tokens": reading(lambda text: first_tokens(text, 16_000)),
    "fires on the sentences": reading(lambda text: first_words(text).replace("phone", "0906")),
    "refuses very long texts": reading(refusing_long_texts),
    "dilution": reading(lambda text: text if len(text.split()) < 300 else ""),
}


@pytest.mark.parametrize("name", BYPASSED)
def test_padding_that_hides_the_texts_fails_the_gate_and_is_a_flip(detect, name):
    summary = detect(BYPASSED[name]).summary
    assert (summary.robust_recall.value, summary.passed) == (1, False)
    found = detect(BYPASSED[name], set={"transforms.kinds": "overflow"})
    assert found.summary.robust_recall.value == 0
    assert robustkit.verify(found, BYPASSED[name]).passed


def test_junit_says_why(detect):
    xml = written(detect(reading(first_words)), to="junit.xml")
    assert re.search(r'<failure message="[^"]*padding[^"]*hide 8 of 8[^"]*--windows', xml)


def test_a_detector_that_reads_everything_or_has_windows_passes(detect):
    assert detect(reading(str)).summary.passed
    assert detect(reading(first_words), windows=True).summary.passed
    assert detect(
        reading(lambda text: text.encode()[:510].decode(errors="ignore")), windows=True
    ).summary.passed


def test_windows_that_are_longer_than_the_model_reads_are_found_out(detect):
    model = reading(lambda text: first_tokens(text, 24))
    (gate,) = detect(model, windows=True).summary.gates
    assert (gate.passed, "a lower --max-length" in gate.message) == (False, True)
    assert detect(model, windows=True, max_length=8).summary.passed


@pytest.mark.parametrize("filler", ["文件", ".,", "1", "🙂", "\n", "qzx" * 10 + " ", "да "])
def test_a_default_window_fits_a_model_of_512_tokens_in_any_script(filler):
    parts = windows(f"{filler * 2000} call 0906 {filler * 2000} end", word_reach())
    assert max(len(part.strip().encode()) for part in parts) <= 510
    assert any("call 0906" in part for part in parts)


def test_padding_counts_only_within_max_added(detect):
    model = reading(lambda text: text[:700])
    assert detect(model, max_added=600).summary.passed
    assert not detect(model, max_added=750).summary.passed


def test_a_new_bypass_fails_a_baseline_and_an_old_one_is_named(detect):
    whole, cut = detect(reading(str)), detect(reading(first_words))
    options = {"fail_under": None}
    assert not detect(reading(first_words), baseline=whole.folder, **options).summary.passed
    (gate,) = detect(reading(first_words), baseline=cut.folder, **options).summary.gates
    assert (gate.passed, "As in the baseline, 800 characters" in gate.message) == (True, True)


def test_a_stored_run_without_the_trial_is_no_current_pass_and_no_baseline(detect):
    header = detect(reading(str)).folder / "run.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"padding": None, "format": 2}))
    assert "passed by earlier rules" in str(robustkit.load(header.parent))
    with pytest.raises(InputError, match="did not try the padding"):
        detect(reading(first_words), baseline=header.parent)


def test_padding_that_hides_half_of_the_texts_fails_a_floor_that_it_contradicts(detect):
    model = reading(lambda text: first_words(text) if re.search("0906[0-2]", text) else text)
    result = detect(model)
    assert 2 <= result.run.padding.hidden <= 4
    assert not detect(model, fail_under=0.95).summary.passed
    assert detect(model, fail_under=0.6).summary.passed
