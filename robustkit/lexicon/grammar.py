"""English parts of speech and inflection. Tags are the Penn Treebank's."""

from functools import lru_cache
from typing import NamedTuple

import lemminflect
from textblob.en import parser

from robustkit.lexicon.stop_words import is_stop_word
from robustkit.text import Text

UNIVERSAL = {"n": "NOUN", "v": "VERB", "a": "ADJ", "r": "ADV"}
PARTS_OF_SPEECH = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}
"""WordNet's part of speech for the first two letters of a tag."""

_LOOKAHEAD = 50  # words, far more than any of the tagger's rules reads


class Analysis(NamedTuple):
    """One analysis of a word: a lemma, its WordNet part of speech, and its inflection, if any."""

    lemma: str
    pos: str
    form: str | None


def tags(text: Text, lower: bool = False, last: int | None = None) -> list[str]:
    """Tag the words of a text, at least up to the position `last`.

    Words that are all in capitals are tagged in lower case. With `lower`, every word is.
    """
    words = (word.text for word in text.words[: None if last is None else last + _LOOKAHEAD])
    tokens = [w.lower() if (lower or w.isupper()) and w != "I" else w for w in words]
    return [tag for _, tag in parser.find_tags(tokens)]


@lru_cache(maxsize=65_536)
def part_of_speech(word: str) -> str:
    """Return a word's commonest part of speech as the first two letters of its tag, such as NN."""
    return str(parser.find_tags([word.lower()])[0][1][:2])


def is_proper(word: str) -> bool:
    """Whether the tagger tags the word, in its own letter case, as a proper noun."""
    return bool(parser.find_tags([word])[0][1].startswith("NNP"))


def is_word(string: str) -> bool:
    """Whether the tagger or the inflection tables know a lower-case string."""
    return string in parser.lexicon or bool(lemminflect.getAllLemmas(string))


def is_dictionary_word(string: str) -> bool:
    """Like `is_word`, without the fragments and names that only the tagger knows, such as `gon`."""
    return is_stop_word(string) or bool(lemminflect.getAllLemmas(string))


def analyses(word: str, tag: str) -> list[Analysis]:
    """List every analysis of a lower-case word. `tag` decides between forms with one spelling."""
    lemmas = lemminflect.getAllLemmas(word)
    found = []
    for pos, universal in UNIVERSAL.items():
        found.append(Analysis(word, pos, None))
        for lemma in lemmas.get(universal, ()):
            spellings = lemminflect.getAllInflections(lemma, universal)
            forms = [form for form, spelled in spellings.items() if word in spelled]
            if "VBD" in forms and "VBN" not in spellings:  # listed only where the two differ
                forms.append("VBN")
            if forms and lemma != word:
                found.append(Analysis(lemma, pos, tag if tag in forms else forms[0]))
    return found


@lru_cache(maxsize=1 << 16)
def inflect(lemma: str, form: str | None) -> str | None:
    """Inflect a lemma. Return None if the form is not one word, as with the JJR of `beautiful`."""
    if form is None:
        return lemma
    by_rule = form.startswith(("N", "V"))
    return next(iter(lemminflect.getInflection(lemma, form, inflect_oov=by_rule)), None)
