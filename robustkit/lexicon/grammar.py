"""English parts of speech and inflection. Tags are the Penn Treebank's."""

from functools import lru_cache
from typing import NamedTuple

import lemminflect
from textblob.en import parser

from robustkit.text import Text

_BY_CLASS = {
    "pronouns": """i me my mine myself we us our ours ourselves you your yours yourself yourselves
        he him his himself she her hers herself it its itself they them their theirs themselves""",
    "determiners": """a an the this that these those all any both each few more most other some
        such own same""",
    "question words": "what which who whom whose when where why how",
    "auxiliaries": """be am is are was were been being have has had having do does did doing
        can could will would shall should might must""",
    "prepositions": """about above after against at before below between by down during for from
        in into of off on out over through to under until up with""",
    "conjunctions": "and as because but if or so than while",
    "adverbs": "again further here just now once only then there too very",
    "negations": "no nor not never cannot n't",
    "parts of contractions, as treebanks split them": "s t d m ll re ve ca wo ai",
    "Chinese pronouns": """我 你 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 这 那 这个 那个 这些
        那些 这样 那样 这么 那么 这里 那里 什么 怎么 为什么 谁 哪 其""",
    "Chinese particles": "的 地 得 了 着 过 吗 呢 吧 啊 呀 啦 嘛 哦 之 所 等 个",
    "Chinese auxiliaries": "是 有 会 能 要 可以 应该 将",
    "Chinese prepositions": "在 从 对 向 于 把 被 给 跟 比 为 以",
    "Chinese conjunctions": "和 与 及 或 或者 而 而且 但 但是 可是 不过 因为 所以 如果 虽然 然后",
    "Chinese adverbs": "也 都 就 还 又 再 才 只 很 太",
    "Chinese negations": "不 没 没有 未 无 非 别 不是 不会 不能 不要 并不 从不 从未",
}
_STOP_WORDS = frozenset(word for words in _BY_CLASS.values() for word in words.split())


def is_stop_word(word: str) -> bool:
    """Whether this is a stop word, in any case and with contractions like `it's` or `don’t`."""
    word = word.lower().replace("’", "'")
    return word.endswith("n't") or word.partition("'")[0] in _STOP_WORDS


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
