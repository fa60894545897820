"""Which spellings of a piece the repair cannot tell apart within one text.

`Repair.read` says so for any text. But an ambiguous typo is often settled alike by every spelling
that its neighbours may take, and knowing that lets a proof cover far more rows.
"""

from collections.abc import Hashable, Iterator, Sequence

from robustkit.repair.texts import Repair, words_and_gaps
from robustkit.repair.words import Token

_Tokens = tuple[Token, ...]


def keys_in_context(
    repair: Repair, spellings: Sequence[Sequence[str]], spaces: Sequence[str]
) -> list[list[Hashable]]:
    """Give each spelling of each piece a key. Two with equal keys lead to the same repaired text,
    whichever spellings the other pieces take, if that text `is_by_piece`. `spaces` are the white
    space between the pieces."""
    pieces = [list(map(repair.read, each)) for each in spellings]
    distinct = [list(dict.fromkeys(each)) for each in pieces]
    joined = {
        member
        for start, each in enumerate(distinct)
        for tokens in each
        for member in _joined(repair, distinct, spaces, start, [tokens])
    }

    def key(at: int, own: _Tokens) -> Hashable:
        if (at, own) in joined or not own:
            return own
        lefts: list[_Tokens] = [()]
        rights: list[_Tokens] = [()]
        # A neighbour matters only by the best option of its nearest word.
        if at:
            lefts = [
                (*t, spaces[at - 1]) for t in {_edge(t[-1:]): t for t in distinct[at - 1]}.values()
            ]
        if at < len(spaces):
            rights = [
                (spaces[at], *t) for t in {_edge(t[:1]): t for t in distinct[at + 1]}.values()
            ]
        around = ((*a, *own, *b) for a in lefts for b in rights)
        texts = tuple(repair.respelled(tokens, is_english=True) for tokens in around)
        votes = tuple(word.vote for word in words_and_gaps(own)[0])
        return "apart", _edge(own[:1]), _edge(own[-1:]), votes, texts

    keys = [{own: key(at, own) for own in each} for at, each in enumerate(distinct)]
    return [[known[own] for own in each] for known, each in zip(keys, pieces, strict=True)]


def _edge(tokens: _Tokens) -> Hashable:
    return tuple(each if isinstance(each, str) else (each.options[0].key,) for each in tokens)


def _joined(
    repair: Repair,
    pieces: Sequence[Sequence[_Tokens]],
    spaces: Sequence[str],
    start: int,
    run: list[_Tokens],
) -> Iterator[tuple[int, _Tokens]]:
    """Yield the members of each run of spellings in which a word may be joined across pieces."""
    end = start + len(run)
    tokens = [token for at, own in enumerate(run, start) for token in (*own, *spaces[at : at + 1])]
    parts = [word.part.lower() for word in words_and_gaps(tokens)[0]]
    firsts = len(words_and_gaps(run[0])[0])
    # Two words may be joined despite a typo. More are joined only while they begin a word.
    is_open = any(
        at == len(parts) - 1 or "".join(parts[at:]) in repair.words.beginnings
        for at in range(firsts)
    )
    for own in pieces[end] if is_open and end < len(pieces) else ():
        joins = repair.joiner.joins(*words_and_gaps([*tokens, *own]))
        if any(join.start < firsts and join.end > len(parts) for join in joins):
            yield from enumerate([*run, own], start)
        if any(not isinstance(token, str) for token in own):
            yield from _joined(repair, pieces, spaces, start, [*run, own])
