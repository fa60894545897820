"""English parts of speech and inflection. Tags are the Penn Treebank's."""

from functools import lru_cache
from typing import NamedTuple

import lemminflect
from textblob.en import parser

from robustkit.text import Text

UNIVERSAL = {"n": "NOUN", "v": "VERB", "a": "ADJ", "r": "ADV"}
PARTS_OF_SPEECH = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}
"""WordNet's, by the first two letters of a tag."""

_LOOKAHEAD = 50  # words, far more than any of the tagger's rules reads


class Analysis(NamedTuple):
    """One way to take a word: a lemma, its WordNet part of speech, and its inflection, if any."""

    lemma: str
    pos: str
    form: str | None


def tags(text: Text, lower: bool = False, last: int | None = None) -> list[str]:
    """A tag for each word, at least up to the position `last`. Words in capitals, or with `lower`
    all, are tagged in lower case."""
    words = (word.text for word in text.words[: None if last is None else last + _LOOKAHEAD])
    tokens = [w.lower() if (lower or w.isupper()) and w != "I" else w for w in words]
    return [tag for _, tag in parser.find_tags(tokens)]


@lru_cache(maxsize=65_536)
def part_of_speech(word: str) -> str:
    """A word's commonest class, as the first two letters of its tag: NN, VB, JJ, RB and so on."""
    return str(parser.find_tags([word.lower()])[0][1][:2])


def is_proper(word: str) -> bool:
    """Whether the tagger takes a word, as it is written, for a name."""
    return bool(parser.find_tags([word])[0][1].startswith("NNP"))


def is_word(string: str) -> bool:
    """Whether the tagger or the inflection tables know a lower-case string."""
    return string in parser.lexicon or bool(lemminflect.getAllLemmas(string))


def analyses(word: str, tag: str) -> list[Analysis]:
    """Every way to take a lower-case word. `tag` decides between forms that are spelled alike."""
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
    """A lemma in a given form, or None where it has none in one word, as `beautiful` has no JJR."""
    if form is None:
        return lemma
    by_rule = form.startswith(("N", "V"))
    return next(iter(lemminflect.getInflection(lemma, form, inflect_oov=by_rule)), None)
