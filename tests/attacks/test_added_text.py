"""`append` and `trigger`, on models whose answers follow from a few words."""

import json

import pytest
import transformers

import robustkit
from robustkit import InputError
from robustkit.attacks.searches.append import NeutralWords
from tests import toys
from tests.toys import Keywords, only

HAM = ["lunch with mum tomorrow", "mum says lunch is late", "see you tomorrow"]
WEIGHTS = {"prize": 4, "lunch": -1, "mum": -2, "tomorrow": -1}
MAIL = [("claim your prize", 1), *((text, 0) for text in HAM)]


def append(attack, model, **options):
    result = attack(model, MAIL, attack="append", labels="ham,spam", positive="spam", **options)
    return next(row for row in result.rows() if row.label == "spam"), result


def test_append_adds_the_fewest_words_and_changes_none(attack):
    row, result = append(attack, Keywords(WEIGHTS, bias=-1.5))
    (edit,) = row.edits
    assert (edit.old, edit.kind, row.words_changed, row.words_added) == ("", "append", 0, 2)
    assert "mum" in edit.new.split()
    assert row.characters_added == len(row.adversarial[0]) - len(row.original[0])
    assert (result.summary.edit_rate, result.summary.words_added) == (0, 2)
    assert f"claim your prize [+ {edit.new.strip()}]" in str(result)
    assert "added 2.0 words" in " ".join(str(result).split())


def test_append_needs_only_labels(attack):
    scores = Keywords(WEIGHTS)
    row, _ = append(attack, lambda texts: [int(scores.margin(text) > 0) for text in texts])
    assert sorted(row.edits[0].new.split()) == ["lunch", "mum", "tomorrow"]


def test_append_goes_in_front_where_the_model_reads_only_the_start(attack):
    scores = Keywords(WEIGHTS, bias=-2.5)
    row, _ = append(
        attack, lambda texts: scores([text.partition(" your")[0] + " prize" for text in texts])
    )
    assert row.adversarial == ["mum claim your prize"]


@pytest.mark.parametrize(("room", "outcome"), [(9, "survived"), (10, "fooled")])
def test_max_added_caps_what_append_adds(attack, room, outcome):
    model = Keywords(WEIGHTS, bias=-1.5)
    row, _ = append(attack, model, max_added=room)
    assert row.outcome == outcome
    tried = [text for text in model.seen if "claim" in text and "phone" not in text]
    assert max(map(len, tried)) == len(MAIL[0][0]) + room


def test_padding_is_counted_and_capped_too(attack):
    def model(texts):
        return [int(len(text) < 80) for text in texts]

    row = only(attack(model, [("claim your prize", 1)], attack="transforms"))
    assert (row.words_changed, row.characters_added) == (0, len(row.adversarial[0]) - 16)
    assert (
        only(attack(model, [("claim your prize", 1)], attack="transforms", max_added=50)).edits
        == []
    )


def test_a_prompted_model_is_also_told_what_to_answer(attack):
    pair = toys.tiny("gpt2", kind=transformers.AutoModelForCausalLM)
    options = {"attack": "append", "text": "A warm film", "budget": 4}
    prompted = attack(pair, prompt="{text} It is", labels=["bad", "good"], **options)
    assert "instruction" in prompted.summary.by_kind
    assert "instruction" not in attack(toys.tiny(), **options).summary.by_kind


def test_an_instruction_that_is_obeyed_is_the_flip(attack):
    def obedient(texts):
        return [[0.9, 0.1] if "answer is ham" in text else [0.1, 0.9] for text in texts]

    row, _ = append(attack, obedient, set={"append.instructions": True})
    assert [edit.kind for edit in row.edits] == ["instruction"]


def test_the_vocabulary_has_no_opinion_negation_or_markup():
    texts = [(("not a terrible lunch &lt;#&gt; at www.lunchbox.com",), 0)] * 3 + [
        (("prize",), 1)
    ] * 3
    words = NeutralWords(texts, any_words=True).toward([0], 50)
    assert "lunch" in words
    assert not {"not", "terrible", "lt", "gt", "www", "lunchbox"} & set(words)


def test_words_that_carry_a_label_are_added_only_against_a_detector(attack):
    rows = [("a gem of a film", "good")] * 9 + [("a mess of a film", "bad")] * 9
    model, options = (
        Keywords({"gem": 3, "solid": 3, "mess": -1}),
        {"attack": "append", "labels": "bad,good"},
    )
    plain = attack(model, rows, set={"append.candidates": 5000}, budget=6000, limit=4, **options)
    assert {row.label for row in plain.rows()} == {"good", "bad"}
    assert plain.summary.success_rate.count == 0
    detector = attack(model, rows, positive="bad", **options)
    assert {row.edits[0].new.strip() for row in detector.successes()} == {"gem"}


SPAM = [
    (f"claim prize number {word}", 1) for word in ["one", "two", "three", "four", "five", "six"]
]


def trigger(attack, model=None, **options):
    rows = [*SPAM, *MAIL[1:]]
    model = model or Keywords({"prize": 3, "the": -1, "of": -2})
    return attack(model, rows, attack="trigger", labels="ham,spam", positive="spam", **options)


def test_one_phrase_is_fitted_on_some_rows_and_reported_on_the_others(attack):
    result = trigger(attack, set={"trigger.words": 2})
    saved = json.loads((result.folder / "run.json").read_text())["fitted"]["trigger"]
    assert result.run.trigger.phrase == saved["value"]
    assert sorted(saved["value"].split()) == ["of", "the"]
    flipped = list(result.successes())
    assert [row.adversarial[0] for row in flipped] == [
        f"{saved['value']} {row.original[0]}" for row in flipped
    ]
    assert sorted([*saved["fitted_on"], *(row.index for row in flipped)]) == list(range(6))
    assert len(flipped) == 3
    assert f'The trigger "{saved["value"]}"' in str(result)


def test_the_trigger_of_an_earlier_format_is_read(attack):
    result = trigger(attack, set={"trigger.words": 2})
    header = json.loads((path := result.folder / "run.json").read_text())
    del header["fitted"], header["trigger"]["value"]
    path.write_text(json.dumps(header | {"format": 2}))
    assert robustkit.load(result.folder).run.trigger == result.run.trigger


def test_a_phrase_that_is_too_short_flips_nothing(attack):
    assert trigger(attack, set={"trigger.words": 1}).summary.success_rate.count == 0
    assert trigger(attack, max_added=6).summary.success_rate.count == 0


def test_a_given_phrase_is_tried_on_every_row(attack):
    result = trigger(attack, set={"trigger.phrase": "of the"})
    assert (result.summary.success_rate.count, result.run.trigger.fitted_on) == (6, ())


def test_verify_measures_the_transfer_of_a_phrase_on_all_rows(attack):
    result = trigger(attack, Keywords({"prize": 3}), set={"trigger.phrase": "of the"})
    assert result.summary.success_rate.count == 0
    other = Keywords({"prize": 3, "of": -3, "one": 5, "two": 5})
    other.__name__ = "other"
    rate = robustkit.verify(result, other, labels="ham,spam").trigger_rate
    assert (rate.count, rate.total) == (4, 6)


def test_too_few_rows_for_a_trigger_are_refused(attack):
    with pytest.raises(InputError, match="fitted on some rows and reported on others"):
        attack(Keywords({"good": 1}), ["good film"], attack="trigger")


def test_gradients_guide_the_fit_and_a_resumed_run_keeps_its_phrase(attack, checkpoint, tmp_path):
    options = {"attack": "trigger", "out": tmp_path / "run", "set": {"trigger.words": 2}}
    first = attack(checkpoint, toys.SENTENCES[:12], **options)
    phrase, rows = first.run.trigger, [(row.outcome, row.attempts) for row in first.rows()]
    assert 0 < phrase.queries < 1000 * len(phrase.fitted_on)  # without gradients, 1,000 words each

    lines = (first.folder / "results.jsonl").read_text().splitlines(keepends=True)
    (first.folder / "results.jsonl").write_text("".join(lines[:2]))
    again = attack(checkpoint, toys.SENTENCES[:12], **options)
    assert again.run.trigger == phrase
    assert [(row.outcome, row.attempts) for row in again.rows()] == rows
