from robustkit.lexicon.polarity import polarity


def test_polarity_has_a_sign_and_is_zero_for_a_neutral_or_unknown_word():
    assert polarity("awful") == -1
    assert polarity("Excellent") == 1
    assert polarity("table") == polarity("zzxq") == polarity("") == 0


def test_an_inflected_form_takes_the_polarity_of_its_lemma():
    assert polarity("hates") == polarity("hate") < 0
