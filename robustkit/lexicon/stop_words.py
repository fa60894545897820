"""English and Chinese stop words. They stand apart from `grammar`, which is slow to import."""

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
