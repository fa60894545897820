import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustkit.text import Edit, Text, Variant
from robustkit.text.diff import diff
from robustkit.text.tokens import align
from robustkit.text.words import copy_case, graphemes

FAMILY = "👨‍👩‍👧"


def words(string):
    return [word.text for word in Text((string,)).words]


@pytest.mark.parametrize(
    "word", ["don’t", "isn't", "well-known", "nai\u0308ve", "हिन्दी", FAMILY, "🇫🇷", "3D", "a_b"]
)
def test_a_word_is_one_unit(word):
    assert words(f"({word}), ") == [word]


def test_quotes_and_dashes_are_no_part_of_a_word():
    assert words("'good' -- bad- >>>> <<<<") == ["good", "bad"]


def test_only_the_edited_spans_change():
    text = Text(("The  painting in Lyon isn't well-known.",))
    edited = Variant(text).edit(
        Edit.of(text.words[2], "at", "x"), Edit.of(text.words[1], "oil picture", "x")
    )
    assert edited.fields == ("The  oil picture at Lyon isn't well-known.",)
    assert edited.size == 2


def test_a_space_inside_a_word_changes_one_word():
    text = Text(("one second three four five six seven eight nine ten eleven",))
    assert Variant(text).edit(Edit(0, 7, 7, "", " ", "typo")).size == 1


def test_an_edit_counts_every_word_that_it_covers():
    text = Text(("one two three",))
    assert Variant(text).edit(Edit(0, 0, 13, "one two three", "four", "x")).size == 3
    assert Variant(text).edit(Edit(0, 3, 4, " ", "", "x")).size == 1


def test_the_fields_of_a_pair_stay_apart():
    text = Text(("a [SEP] b", "I am"))
    assert [(w.field, w.text) for w in text.words][-2:] == [(1, "I"), (1, "am")]
    edited = Variant(text).edit(Edit.of(text.words[3], "We", "x"))
    assert edited.fields == ("a [SEP] b", "We am")
    assert edited.positions == {3}


def test_editing_a_span_again_replaces_or_undoes_the_edit():
    text = Text(("good film",))
    once = Variant(text).edit(Edit.of(text.words[0], "fine", "x"))
    assert once.edit(Edit.of(text.words[0], "nice", "x")).fields == ("nice film",)
    assert once.edit(Edit.of(text.words[0], "good", "x")).edits == ()


@pytest.mark.parametrize(
    "edits",
    [
        [Edit(0, 0, 4, "good", "a", "x"), Edit(0, 2, 6, "od f", "b", "x")],
        [Edit(0, 0, 4, "poor", "a", "x")],
        [Edit(0, 5, 99, "film", "a", "x")],
        [Edit(1, 0, 4, "good", "a", "x")],
    ],
)
def test_edits_that_do_not_fit_are_refused(edits):
    with pytest.raises(ValueError, match=r"overlaps|does not match"):
        _ = Variant(Text(("good film",))).edit(*edits).fields


@given(st.text(st.characters() | st.sampled_from(" '-a\u0308\u200d👩")), st.data())
def test_what_is_not_edited_stays(string, data):
    text = Text((string,))
    chosen = [word for word in text.words if data.draw(st.booleans())]
    expected = list(string)
    for word in reversed(chosen):
        assert string[word.start : word.end] == word.text
        expected[word.start : word.end] = ["#"]
    edited = Variant(text).edit(*(Edit.of(word, "#", "x") for word in chosen))
    assert edited.fields == ("".join(expected),)
    assert edited.size == len(chosen)


def test_a_span_of_the_edited_text_is_traced_to_the_original():
    text = Text(("a good long film",))
    edited = Variant(text).edit(Edit.of(text.words[1], "very fine", "x"))
    found = [edited.origin(*word[:3]) for word in Text(edited.fields).words]
    assert found == [text.words[position][:3] for position in (0, 1, 1, 2, 3)]


def test_graphemes_keep_marks_and_joined_emoji_whole():
    assert graphemes(f"i\u0308{FAMILY}x") == ["i\u0308", FAMILY, "x"]


@pytest.mark.parametrize(
    ("model", "expected"), [("LOVED", "FINE"), ("Good", "Fine"), ("good", "fine"), ("A", "Fine")]
)
def test_copy_case(model, expected):
    assert copy_case(model, "fine") == expected


def test_tokens_align_with_words():
    text = Text(("unfunny, cut", "no"))
    spans = [None, (0, 0, 2), (0, 2, 7), (0, 7, 8), None, (1, 0, 2), None]
    assert align(text, spans) == [[1, 2], [], [5]]


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("The  dull movie, truly.", [("good", "dull"), ("film", "movie")]),
        ("The  go od film, truly.", [("good", "go od")]),
        ("The  film, truly.", [("good ", "")]),
        ("The  good film, truly so.", [("", " so")]),
        ("The  good film; truly.", [(", ", "; ")]),
    ],
)
def test_a_diff_names_the_words_that_changed(edited, changes):
    found = diff(Text(("The  good film, truly.",)), (edited,), "x")
    assert [(edit.old, edit.new) for edit in found.edits] == changes


@given(*[st.text("ab -,好", max_size=12)] * 4)
def test_a_diff_rebuilds_any_text(a, b, c, d):
    assert diff(Text((a, b)), (c, d), "x").fields == (c, d)
