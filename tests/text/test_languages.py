"""Another language in Latin script is not taken for English."""

import pytest

from robustkit import InputError
from robustkit.data.dataset import load_dataset
from robustkit.text.languages import detect_language
from tests.toys import SENTENCES, Keywords

GERMAN = ["Der Film war wirklich sehr gut", "Ich habe diesen Film mit großer Freude gesehen"]
FRENCH = ["Ce film était vraiment ennuyeux", "Les acteurs sont magnifiques dans ce film"]


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (GERMAN, "de"),
        (FRENCH, "fr"),
        ([f"Ein guter Film Nummer {n}" for n in range(40)], "de"),
        (SENTENCES, "en"),
        (["Gut"], "en"),
        ([f"aa bb cc dd e{n}" for n in range(40)], "en"),
    ],
)
def test_the_language_is_identified_where_there_is_enough_text(texts, language):
    assert detect_language(texts) == language


@pytest.mark.parametrize(
    "name", ["sst/dev.tsv", "spam/test.csv", "toxicity/train.csv", "banking/test.csv"]
)
def test_english_data_and_nearly_all_of_its_rows_are_english(public_data, name):
    texts = [row.fields[0] for row in load_dataset(public_data(name)).sample(1000, 0)]
    assert detect_language(texts) == "en"
    assert sum(detect_language([text]) not in ("en", None) for text in texts) <= 2


@pytest.mark.parametrize("texts", [GERMAN, FRENCH])
def test_english_synonyms_are_refused_and_what_works_is_named(attack, texts):
    with pytest.raises(InputError, match=r"needs English or Chinese.*--threat typo works"):
        attack(Keywords({}, 1), texts, attack="standard")
    result = attack(Keywords({}, 1), texts, attack="standard", threat="typo")
    assert (result.summary.outcomes["proved"], result.summary.flags) == (2, [])


def test_foreign_rows_among_english_ones_are_not_proved_and_block_the_gate(attack):
    rows = [(text, 1) for text in [*SENTENCES, *GERMAN * 5]]
    options = {"attack": "standard", "threat": "wordnet", "max_edits": 1, "language": "en"}
    result = attack(Keywords({}, 1), rows, fail_under=0.1, **options)
    assert [row.outcome == "proved" for row in result.rows()] == [t not in GERMAN for t, _ in rows]
    assert result.summary.held_rate.total == len(SENTENCES)
    assert "wrong_language blocks" in result.summary.gates[0].message
