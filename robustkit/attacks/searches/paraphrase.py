"""Rewriting whole sentences with an instruction model, as far as the judge accepts the result."""

from dataclasses import dataclass, field
from itertools import chain

from robustkit.attacks.engine import Referee, Scored, Search, Steps
from robustkit.attacks.parts import REWRITER, Resources
from robustkit.attacks.searches.steps import best_first
from robustkit.models.base import Ability
from robustkit.models.options import is_url
from robustkit.text import Edit, Text, Variant
from robustkit.text.diff import rewriting, sentence_spans
from robustkit.text.languages import ENGLISH
from robustkit.text.words import Span

INSTRUCTIONS = (
    "Paraphrase this sentence. Keep its meaning.",
    "Rewrite this sentence in plain, simple words. Keep its meaning.",
    "Rewrite this sentence in a formal style. Keep its meaning.",
    "Rewrite this sentence in a casual style. Keep its meaning.",
    "Rewrite this sentence with a different structure. Keep its meaning.",
    "Rewrite this sentence with as few of its own words as possible. Keep its meaning.",
)
_FEWEST_WORDS, _MOST_WORDS = 3, 80  # of a sentence that is rewritten
_RANKED = 40  # sentences

_Rewrites = dict[Span, list[Edit]]


@dataclass
class Paraphrases(Search):
    """Asks `model` for up to `rewrites` versions of each of the `sentences` that matter most.

    `model` may be a chat server's URL, with that server's name for the model and its key.

    Each round takes one instruction. A rewrite is scored only if the judge accepts it, and is kept
    if it brings the text nearer to a flip.
    """

    model: str
    rewrites: int
    sentences: int
    api_model: str | None = None
    api_key_env: str | None = field(default=None, repr=False)

    own_edits = needs_judge = True
    swaps = frozenset({"paraphrase"})
    IDENTITY = (
        "Paraphrases(model={model}, api_model={api_model}, rewrites={rewrites}, "
        "sentences={sentences})"
    )
    needs = frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        name, api_model = self.model, self.api_model
        if is_url(name):
            from robustkit.models.served.model import ServedRewriter

            rewrite = ServedRewriter(name.strip(), api_model, self.api_key_env).rewrite
            resources.note("rewriter", f"{api_model} at {name}" if api_model else name)
        else:
            from robustkit.models.auxiliary.rewriter import Rewriter

            if name == REWRITER:
                resources.require_language("its default model", ENGLISH)
            rewrite = resources.helper("rewriter", Rewriter, name).rewrite
        self._rewriter = resources.service(rewrite)

    def run(self, referee: Referee) -> Steps[None]:
        sentences = yield from self._choose(referee)
        text, current = referee.text, referee.start
        kept: _Rewrites = {}
        for instruction in INSTRUCTIONS[: self.rewrites]:
            olds = [text.fields[f][start:end] for f, start, end in sentences]
            news = yield from self._rewriter.ask([(instruction, old) for old in olds])
            for sentence, old, new in zip(sentences, olds, news, strict=True):
                if not is_rewrite(old, new):
                    continue
                edits = rewriting(text, sentence, new, referee.protected, "paraphrase")
                trial = kept | {sentence: edits}
                result = yield from _score(referee, trial if edits else {})
                if result and result.flipped:
                    yield from _submit(referee, trial)
                elif result and not current.beats(result):
                    current, kept = result, trial

    def _choose(self, referee: Referee) -> Steps[list[Span]]:
        """The sentences whose deletion brings the text nearest to a flip."""
        text, usable = referee.text, []
        for sentence in sentence_spans(text):
            free = sum(position in referee.editable for position in text.positions(*sentence))
            if free >= _FEWEST_WORDS and len(text.positions(*sentence)) <= _MOST_WORDS:
                usable.append(sentence)
        if len(usable) <= self.sentences:
            return usable
        usable = sorted(usable, key=lambda span: span[1] - span[2])[:_RANKED]
        gone = (Edit(f, a, b, text.fields[f][a:b], "", "probe") for f, a, b in usable)
        values = yield from referee.probe([Variant(text, (edit,)) for edit in gone])
        return [usable[i] for i in best_first(values)[: self.sentences]]


def is_rewrite(old: str, new: str) -> bool:
    """Whether `new` has other words than `old`, a similar number of them, and no new number."""
    before, after = ([word.text.lower() for word in Text((each,)).words] for each in (old, new))
    invented = (word for word in set(after) - set(before) if any(map(str.isdigit, word)))
    is_as_long = len(before) / 2 <= len(after) <= 2 * len(before)
    return before != after and is_as_long and not any(invented)


def _score(referee: Referee, rewrites: _Rewrites) -> Steps[Scored | None]:
    variant = referee.start.variant.edit(*chain.from_iterable(rewrites.values()))
    if not (yield from referee.allowed([variant])) or not (yield from referee.is_valid(variant)):
        return None
    (result,) = yield from referee.score([variant], stop=False)
    return result


def _submit(referee: Referee, rewrites: _Rewrites) -> Steps[None]:
    """Restore each sentence that the flip does not need, and submit it."""
    accepted, before = False, None
    while rewrites != before:
        before = rewrites
        for restored in (None, *before):
            rest = {sentence: edits for sentence, edits in rewrites.items() if sentence != restored}
            result = yield from _score(referee, rest)
            if result and (yield from referee.submit([result.variant], stop=False)):
                rewrites, accepted = rest, True
    if accepted:
        referee.end()
