"""The `heads` and `negation` probes, which score each head at finding related words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from robustkit.data.corpora import Sentence
from robustkit.models import Ability
from robustkit.probes.base import Findings, Probe, by_sign
from robustkit.probes.heads import pointing
from robustkit.probes.heads.scores import (
    DISTANCES,
    MEASURES,
    RELATED,
    Figure,
    HeadCounts,
    Regression,
    best_head,
    head_name,
    named_for,
    regression_sums,
)
from robustkit.probes.measures import kendall
from robustkit.runs.heads import HeadExample, HeadsSummary, SentenceRow
from robustkit.runs.probe import Figures, HeadMap, Panel, ProbeRun, WordBars
from robustkit.runs.stats import Estimate, exact

if TYPE_CHECKING:
    from robustkit.models.hf.transformer import TransformerModel

_SORTED_TOGETHER = 1024  # sentences


class Item(NamedTuple):
    """A sentence with its index in the run and the name of its corpus."""

    index: int  # type: ignore[assignment]
    corpus: str
    sentence: Sentence


def measure_sentences(
    model: "TransformerModel",
    items: Sequence[Item],
    tuned: "TransformerModel | None" = None,
    shown: int | None = None,
) -> Iterator[SentenceRow]:
    """Yield a record for each sentence.

    `shown` is the index of the one sentence whose attention is saved, for the plot.
    """
    for start in range(0, len(items), _SORTED_TOGETHER):
        part = items[start : start + _SORTED_TOGETHER]
        sentences = [item.sentence for item in part]
        after = {
            row: pointing.count(sentences[row], attention.argmax(axis=-1))
            for row, attention in (pointing.word_attention(tuned, sentences) if tuned else ())
            if attention is not None
        }
        for row, attention in pointing.word_attention(model, sentences):
            index, corpus, sentence = part[row]
            record = SentenceRow(
                index=index,
                corpus=corpus,
                where=sentence.where,
                frames=len(sentence.frames),
                related=sum(len(frame.related) for frame in sentence.frames),
            )
            if attention is None or (tuned and row not in after):
                record.truncated = True
            else:
                record.heads = pointing.count(sentence, attention.argmax(axis=-1))
                record.tuned, record.baselines = after.get(row), pointing.baselines(sentence)
                record.regression = regression_sums(sentence, attention)
                record.example = pointing.example(sentence, attention) if index == shown else None
            yield record


class CorpusCounts:
    """The counts of each corpus, collected in one pass over a run's records."""

    def __init__(self, records: Iterable[SentenceRow]) -> None:
        found: dict[str, HeadCounts] = {}
        starts: dict[str, int] = {}
        self.example: HeadExample | None = None
        self.truncated, self.first_truncated = 0, ""
        for record in records:
            if record.truncated:
                self.truncated += 1
                self.first_truncated = self.first_truncated or f"{record.corpus}, {record.where}"
                continue
            found.setdefault(record.corpus, HeadCounts(record.corpus)).add(record)
            starts[record.corpus] = record.index
            self.example = self.example or record.example
        self.corpora = [found[name] for name in sorted(found, key=starts.__getitem__)]


@dataclass(frozen=True)
class Heads(Probe[SentenceRow]):
    """Scores every head at pointing from related words to their anchor, for any relation."""

    name = "heads"
    line = SentenceRow
    summary = HeadsSummary
    takes = frozenset({"tuned"})
    unit = "sentence"
    related: ClassVar[str] = "related"
    anchor: ClassVar[str] = "anchor"
    relation: ClassVar[str] = "this relation"
    needs = frozenset({Ability.ATTENTION})

    def findings(self, run: ProbeRun, lines: Iterable[SentenceRow]) -> Findings:
        pooled = CorpusCounts(lines)
        corpora, counts = pooled.corpora, {"too long": pooled.truncated}
        rows = pooled.truncated + sum(each.sentences for each in corpora)
        first = pooled.first_truncated
        cut = f" The first sentence too long is {first}." if first else ""
        if not corpora:
            return Findings({}, f"Nothing was measured.{cut}", counts=counts, rows=rows)
        best = best_head(corpora[0].scores()["heads"][0])
        figures: Figures = {}
        tables = [(each.name, self._table(each, best)) for each in corpora]
        tables += [(c.name, self._confounds(c.regression, best)) for c in corpora]
        for corpus, table in tables:
            prefix = f"{corpus}: " if len(corpora) > 1 else ""
            figures |= {prefix + name: row for name, row in table.items()}
        for a, b in combinations(corpora, 2):
            for i, measure in enumerate(MEASURES):
                tau, p = kendall(*(each.scores()["heads"][i].ravel() for each in (a, b)))
                name = named_for(measure, f"{a.name}/{b.name}")
                figures[name] = {"tau": exact(tau), "tau_p": exact(p)}
        return Findings(
            figures,
            self._verdict(corpora[0], best) + cut,
            counts=counts,
            plot=self._plot(pooled, best),
            rows=rows,
            more={"corpora": [each.record() for each in corpora]},
        )

    def _table(self, corpus: HeadCounts, first_best: tuple[int, int]) -> Figures:
        """Tabulate one corpus.

        A later corpus also scores the first corpus's best head, which was not selected on it.
        """
        scores = corpus.scores()
        best, offset = best_head(scores["heads"][0]), int(scores["baselines"][0, 0, 1:].argmax())

        def row(figure: Figure, least: float = 0) -> dict[str, Estimate | None]:
            return {name: corpus.estimate(figure, i, least) for i, name in enumerate(MEASURES)}

        table: Figures = {}
        if best != first_best:
            table[f"head {head_name(first_best)}"] = row(_pick("heads", first_best))
        table |= {
            f"best head {head_name(best)}": row(_pick("heads", best)),
            "average head": row(_pick("heads", ...)),
            f"all {self.related}": row(_pick("baselines", (0, 0))),
            f"best offset {pointing.OFFSETS[offset]:+d}": row(_pick("baselines", (0, offset + 1))),
            "average offset": row(_pick("baselines", (0, slice(1, None)))),
        }
        if "tuned" in scores:
            after = best_head(scores["tuned"][0])
            table[f"tuned, best head {head_name(after)}"] = row(_pick("tuned", after))
            table[f"change of head {head_name(first_best)}"] = row(_change(first_best), -1)
            table["change of the average head"] = row(_change(...), -1)
        return table

    def compared(self, run: ProbeRun, lines: list[SentenceRow]) -> dict[str, Estimate | None]:
        """The first corpus alone, with each model's own best head."""
        if not (corpora := CorpusCounts(lines).corpora):
            return {}
        f1 = corpora[0].scores()["heads"][0]
        return {"best head: f1": exact(f1.max()), "average head: f1": exact(f1.mean())}

    def _confounds(self, regression: Regression, best: tuple[int, int]) -> Figures:
        return {
            f"head {head_name(best)} with {name}: {self.related if term == RELATED else name}": (
                effect._asdict()
            )
            for name, distance in DISTANCES.items()
            for term, effect in regression.effects(best, distance).items()
        }

    def _verdict(self, corpus: HeadCounts, best: tuple[int, int]) -> str:
        own, baseline = _pick("heads", best), _pick("baselines", (0, 0))
        if "tuned" in corpus.scores():
            one, every = (corpus.estimate(_change(at), least=-1) for at in (best, ...))
            how = by_sign(every, "more closely than", "less closely than", "about as closely as")
            return (
                f"On average, the tuned model's attention follows {self.relation} {how} the "
                f"original's. The F1 of head {head_name(best)} changes by {one:+.3f} and the "
                f"average head's by {every:+.3f}. That is one pair of checkpoints: another seed, "
                "or any other fine-tuning, may move the heads as much."
            )
        gain = corpus.estimate(lambda s, i: own(s, i) - baseline(s, i), least=-1)
        which = "One part" if gain.above(0) else "No single part"
        return (
            f"{which} of the model's attention follows {self.relation} clearly better than a "
            f"blind guess does. Head {head_name(best)} points at the {self.anchor} with an F1 of "
            f"{corpus.estimate(own)}, {by_sign(gain, 'above', 'below', 'level with')} the "
            f"{baseline(corpus.scores(), 0):.3f} of calling all words {self.related}. "
            f"{self._beyond_distance(corpus.regression, best)}It was picked on these same "
            "sentences, and a head that tracks a relation need not be how the model uses it."
        )

    def _beyond_distance(self, regression: Regression, best: tuple[int, int]) -> str:
        fits = [regression.effects(best, distance) for distance in DISTANCES.values()]
        if not all(fits):
            return ""
        if all(fit[RELATED].coefficient.above(0) for fit in fits):
            return f"Nearness to the {self.anchor} does not explain all of its attention. "
        return f"Nearness to the {self.anchor} may explain its attention. "

    def _plot(self, pooled: CorpusCounts, best: tuple[int, int]) -> list[Panel]:
        panels: list[Panel] = []
        for corpus in pooled.corpora:
            f1 = {part: scores[0] for part, scores in corpus.scores().items()}
            panels.append(HeadMap(corpus.name, "F1", f1["heads"].tolist()))
            if "tuned" in f1:
                change = (f1["tuned"] - f1["heads"]).tolist()
                panels.append(HeadMap(f"{corpus.name}, tuned", "Change of F1", change, signed=True))
        if shown := pooled.example:
            roles = {self.related: shown.related, self.anchor: shown.anchor}
            pointed = [word in shown.anchor for word in shown.pointing[best[0]][best[1]]]
            weights, axis = shown.attention[best[0]][best[1]], f"Attention on the {self.anchor}"
            panels.append(
                WordBars(f"Head {head_name(best)}", axis, shown.words, weights, roles, pointed)
            )
        return panels


@dataclass(frozen=True)
class Negation(Heads):
    """Scores every head at pointing from a negation's scope to its cue."""

    name = "negation"
    related, anchor, relation = "in scope", "cue", "negation"


def _pick(part: str, heads: Any) -> Figure:
    return lambda scores, measure: float(np.mean(scores[part][measure][heads]))


def _change(heads: Any) -> Figure:
    return lambda scores, i: _pick("tuned", heads)(scores, i) - _pick("heads", heads)(scores, i)
