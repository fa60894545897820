"""The built-in preprocessing step, which undoes changes that a reader cannot see."""

import unicodedata

import regex

from robustkit.lexicon.homoglyphs import homoglyphs

# Joiners and variation selectors are kept where they are part of an emoji, or of a word in an
# Arabic or Indic script.
_INVISIBLE = regex.compile(
    r"(?<=[\p{Emoji}--\p{ASCII}]\ufe0f?|[\p{Script=Arabic}\p{InSC=Virama}])"
    r"[\u200c\u200d\ufe0f](*SKIP)(*FAIL)|[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]",
    regex.V1,
)
_WORD = regex.compile(r"\w+")


def normalize(text: str) -> str:
    """Undo invisible changes to a text.

    This drops invisible characters, applies NFKC, collapses whitespace, and replaces homoglyphs
    with letters of the text's own script.
    """
    text = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split())
    if text.isascii():
        return text
    # A letter that has a homoglyph may have been substituted, so it is no evidence of the script.
    scripts = [_script(letter) for letter in text if letter.isalpha() and not homoglyphs(letter)]
    usual = max(("LATIN", "CYRILLIC", "GREEK"), key=scripts.count)
    return _WORD.sub(lambda word: _in_one_script(word[0], usual), text)


def _in_one_script(word: str, usual: str) -> str:
    own = {_script(letter) for letter in word if letter.isalpha() and not homoglyphs(letter)}
    script = own.pop() if len(own) == 1 else usual
    alike = (
        next((each for each in letter + homoglyphs(letter) if _script(each) == script), letter)
        for letter in word
    )
    return "".join(alike)


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]
