"""The page of `attack`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from robustkit.reports.blocks import (
    Block,
    BrokenBy,
    Command,
    Examples,
    Figure,
    Headline,
    Notice,
    Page,
    Paragraph,
    Samples,
    TableBlock,
    notes,
    section,
)
from robustkit.reports.pages import (
    breakdowns,
    classes,
    commands,
    findings,
    messages,
    slices,
    tricks,
    unedited,
)
from robustkit.reports.pages.advice import next_steps
from robustkit.reports.pages.flips import believable_flips, clearest_flips
from robustkit.runs.attack.compare import ComparedRun
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Measure, Outcome
from robustkit.runs.attack.task import task_of
from robustkit.runs.folder import REPORT
from robustkit.runs.stats import Fraction

_SAMPLES = 3
_CLASSES = 5  # the most that get a rate each
_SCOPES = {
    Measure.SUCCESS_RATE: "of the attacked rows",
    Measure.FALSE_POSITIVE_RATE: "of the negative rows",
}


class AttackPage(Page):
    def __init__(
        self, run: AttackRun, found: AttackSummary, rows: Sequence[AttackRow], folder: Path
    ) -> None:
        self.run, self.found, self.rows, self.folder = run, found, rows, folder
        self.flips: Sequence[AttackRow] = rows
        self.attacks: Sequence[AttackRun] = [run]
        goal = f", aiming at {run.settings.target}," if run.settings.target else ""
        self.title = f"{' + '.join(run.settings.attack)}{goal} against {messages.victim(run)}"
        sample = messages.sample_of(run, found)
        self.about = messages.about(sample, found.seconds, found.texts_sent, found.queries)

    @property
    def compared(self) -> ComparedRun:
        return ComparedRun(str(self.folder), self.run, self.found, self.rows)

    def summary(self) -> list[Block]:
        run, found = self.run, self.found
        notices, table = self._notices(), run.kinds
        first_steps, _ = self._steps
        kinds = [(k, table[k].meaning, rate) for k, rate in found.by_kind.items() if rate.count]
        leading = tricks.simplest(found)
        more = [*findings.fitted(run), "" if leading else tricks.hidden(found)]
        broken = section("What gets through", BrokenBy(kinds), *map(Paragraph, filter(None, more)))
        samples = Samples(believable_flips(self.flips, _SAMPLES))
        return [
            *messages.unfinished(found.status, *self._work_done()),
            Headline(findings.verdict(run, found), self._figures()),
            *messages.gates(run, found),
            *(notice for notice in notices if notice.level == "bad"),
            *unedited.failed_cases(run, in_full=False),
            *(leading or broken),
            *section("For example", samples, stands_alone=True),
            *section("Next step", *first_steps, stands_alone=True),
            *(broken if leading else ()),
            *self._also_found(),
            *section(
                "What the figures cover",
                *self._coverage(),
                *(notice for notice in notices if notice.level != "bad"),
            ),
        ]

    def details(self) -> list[Block]:
        run, found, rows = self.run, self.found, self.rows
        first_steps, later = self._steps
        words = [(each.word, each.flips) for each in found.top_words if each.flips > 1]
        return [
            *section("After that" if first_steps else "More to try", *later, stands_alone=True),
            *unedited.failed_cases(run, in_full=True),
            *self._each_attack(),
            *tricks.every_trick(found),
            *unedited.firing_rows(run, found),
            *breakdowns.by_threshold(run, found, rows, self.folder),
            *breakdowns.by_class(run, found, rows),
            *slices.details(found),
            *section("Examples", Examples(clearest_flips(rows))),
            *section("What a flip takes", *breakdowns.curves(found)),
            *section("Where it breaks", *breakdowns.by_attack_and_kind(found)),
            *section(
                "Words that break the model most, with their flips",
                TableBlock(["Word", "Flips"], words, flowing=True),
            ),
            *section("Rows by outcome", breakdowns.by_outcome(found)),
            *self._parts(),
            *commands.settings(run, *notes(self._method()), lines=rows),
        ]

    def footer(self) -> list[Block]:
        saved = messages.saved_in(self.folder, f". Report: {self._report()}")
        return [*notes(self._method()), saved]

    @cached_property
    def _steps(self) -> tuple[list[Command], list[Command]]:
        """The steps for the summary, and the later ones. A gate that passes needs no advice.
        Otherwise the command of a gate goes with the step before it."""
        steps = list(next_steps(self.run, self.found, self.rows, self.folder))
        if self.found.gates and self.found.passed:
            return [], steps
        first = 2 if steps[1:] and steps[1].is_gate else 1
        return steps[:first], steps[first:]

    def _method(self) -> list[str]:
        return [*findings.method(self.run), *(p for a in self.attacks for p in findings.pilots(a))]

    def _report(self) -> str:
        return commands.command(["report", str(self.folder)], {"out": REPORT})

    def _work_done(self) -> tuple[int, int, str]:
        return self.found.rows, self.run.data.sampled, "row"

    def _notices(self) -> list[Notice]:
        return list(findings.notices(self.run, self.found, self.rows))

    def _also_found(self) -> list[Block]:
        return [
            *unedited.over_blocking(self.run, self.found),
            *slices.findings(self.run, self.found),
        ]

    def _each_attack(self) -> Sequence[Block]:
        return []

    def _parts(self) -> Sequence[Block]:
        return []

    def _coverage(self) -> list[Paragraph]:
        run, found = self.run, self.found
        meaning = [findings.meaning(run, found, self.flips)]
        if len(weakest := classes.weakest(found)) > FEW_CLASSES:
            meaning.append(f"Weakest classes: {', '.join(weakest[:_SAMPLES])}.")
        scope = [*findings.threats(*self.attacks), findings.apart(found), findings.not_tried(run)]
        paragraphs = (" ".join(filter(None, sentences)) for sentences in (meaning, scope))
        return [*map(Paragraph, filter(None, paragraphs)), *notes([findings.outcome_counts(found)])]

    def _figures(self) -> list[Figure]:
        """Clean before robust, so that the fall reads from left to right."""
        run, found, task = self.run, self.found, task_of(self.run)
        figures = {
            key: Figure(messages.RATES[key], found.rate(key), _SCOPES.get(key, ""))
            for key in (task.clean, found.headline, *task.costs, Measure.SUCCESS_RATE)
        }
        success = figures[Measure.SUCCESS_RATE]
        figures[Measure.SUCCESS_RATE] = success._replace(breakdown=self._success_rates())
        beside = {
            **{f"on {name}": rate for name, rate in classes.class_rates(run, found).items()},
            "after the judge": found.judged_rate if found.outcomes[Outcome.SUSPECT] else None,
            "proved robust": found.proved_accuracy if found.outcomes[Outcome.PROVED] else None,
        }
        main = figures[found.headline]
        figures[found.headline] = main._replace(
            scope=findings.scope(run), is_main=True, beside=beside
        )
        return list(figures.values())

    def _success_rates(self) -> Mapping[str, Fraction | None]:
        """By attack, by class for an attack that was fitted, and by kind for `transforms`."""
        run, found = self.run, self.found
        rates: dict[str, Fraction | None] = {}
        attacked = task_of(run).attacked_classes
        if len(found.by_attack) > 1:
            rates |= {f"of {name}": each.success_rate for name, each in found.by_attack.items()}
        elif run.fitted and len(attacked) > 1:
            (fitted,) = run.fitted.values()
            others = [name for name in attacked if name not in fitted.aim]
            if len(others) <= _CLASSES:
                rates |= {
                    f"on rows of {name}": found.by_class[name].success_rate for name in others
                }
        if "transforms" in run.settings.attack:
            rates |= {f"by {k}": r for k, r in found.by_kind.items() if k not in found.by_attack}
        return rates
