"""English function words, which attacks leave alone. Negations are among them."""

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
}
_STOP_WORDS = frozenset(word for words in _BY_CLASS.values() for word in words.split())


def is_stop_word(word: str) -> bool:
    """In any letter case, and with contractions such as `it's` and `don’t`."""
    word = word.lower().replace("’", "'")
    return word.endswith("n't") or word.partition("'")[0] in _STOP_WORDS
