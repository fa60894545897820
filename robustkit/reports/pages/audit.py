"""The page of `audit`: an attack's page on the worst case, with the audit's parts added."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import (
    Block,
    Cell,
    Figure,
    Notice,
    Page,
    Paragraph,
    TableBlock,
    notes,
    section,
)
from robustkit.reports.pages import messages, shield, tricks
from robustkit.reports.pages.attack import AttackPage
from robustkit.reports.pages.findings import fixes_of, repair_of
from robustkit.reports.pages.probe import ProbePage, ranking_section
from robustkit.reports.pages.shortcuts import ShortcutsPage
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.audit import REPAIR, AuditRun, AuditSummary, Repaired
from robustkit.runs.folder import REPORT
from robustkit.runs.shield import SHIELD
from robustkit.runs.shortcuts import SHORTCUTS
from robustkit.runs.stats import Fraction

_REPAIRED = {"typo", "evasion", "transforms"}
_SAMPLED = (
    "The headline is of every row. The first {rows} got every attack, and give the figures by "
    "attack, trick and kind. The others were searched until their first flip. Name the attacks in "
    "--parts to have each search every row."
)
_MEASURES = {
    "agreement": "Tau is 1 for the same ranking, and 0 by chance.",
    "permutation": "The margin is the lead of the answer's logit over the runner-up's.",
    "adversarial-attention": "JSD (Jensen-Shannon divergence) is how far apart two sets of "
    "attention weights are.",
    "negation": "A cue is a word that negates, and its scope is what it negates.",
}


class AuditPage(AttackPage):
    """`pages` holds the own page of each part that has begun, by name."""

    run: AuditRun

    def __init__(
        self,
        run: AuditRun,
        found: AuditSummary,
        rows: Sequence[AttackRow],
        folder: Path,
        pages: Mapping[str, Page],
    ) -> None:
        super().__init__(run, found, rows, folder)
        self.title, self._pages = f"Audit of {messages.victim(run)}", pages
        self._sample = found.sample
        self._probes = {name: page for name, page in pages.items() if isinstance(page, ProbePage)}
        self._shortcuts = next((p for p in pages.values() if isinstance(p, ShortcutsPage)), None)
        own = run.settings.attack
        attacks = {n: p for n, p in pages.items() if isinstance(p, AttackPage) and n in own}
        # The rows that finish first are the easy ones, so a part's rate waits for its end.
        self._alone = {
            name: page.found.headline_rate
            for name, page in attacks.items()
            if page.found.status == "finished"
        }
        self.attacks = [page.run for page in attacks.values()] or [run]
        # The merged records keep only one flip for each row.
        self.flips = [
            row.model_copy(update={"attack": name})
            for name, page in attacks.items()
            for row in page.rows
            if row.outcome.flipped
        ]

    def summary(self) -> list[Block]:
        """`explain` only gives scores, and so has no finding."""
        found = {name: page.finding for name, page in self._probes.items() if name != "explain"}
        ranked = self._probes.get("faithfulness")
        return [
            *super().summary(),
            *section(
                "Does attention explain it?",
                TableBlock(["Probe", "Finding"], list(found.items())),
                *notes(self._probe_notes(found)),
            ),
            *ranking_section(ranked.found if ranked else None),
        ]

    def inner(self) -> Iterable[Page]:
        return self._pages.values()

    def _also_found(self) -> list[Block]:
        note = next((part.note for part in self.run.parts if part.name == SHORTCUTS), None)
        return [
            *super()._also_found(),
            *(self._shortcuts.in_audit(note) if self._shortcuts else ()),
        ]

    def _method(self) -> list[str]:
        """Only an attack that was left out weakens the headline, and so gets a notice."""
        left_out = (*self._left_out("repair"), *self._left_out("probe"))
        return [*(f"Left out ({names}): {why}" for names, why in left_out), *super()._method()]

    def _report(self) -> str:
        path = self.folder / REPORT
        return str(path) if path.exists() else super()._report()

    def _work_done(self) -> tuple[int, int, str]:
        parts = [part.status == "finished" for part in self.run.parts if part.status != "left out"]
        return sum(parts), len(parts), "part"

    def _coverage(self) -> list[Paragraph]:
        changes = messages.clean_changes(self.run.clean_changes, self.run.settings)
        if self.run.shielded:
            changes += shield.findings(self.run.shielded.shield)[:1]
        if self._sample:
            changes.insert(0, Paragraph(_SAMPLED.format(rows=count(self._sample, "row"))))
        return [*super()._coverage(), *changes]

    def _notices(self) -> list[Notice]:
        found, repaired = super()._notices(), self.run.repaired
        for names, why in self._left_out("attack"):
            found.append(Notice("warning", f"Left out ({names})", why))
        for part in self.run.parts:
            if part.errors and part.kind != "attack":
                found.append(
                    Notice("bad", part.name, f"{count(part.errors, 'row')} ended in error.")
                )
        for name, fix in ((REPAIR, repaired), (SHIELD, self.run.shielded)):
            if fix and fix.doubts:
                advice = " Raise --budget." if "budget_limited" in fix.blocking else ""
                text = f"Behind it, {' and '.join(fix.doubts)}.{advice}"
                found.append(Notice("warning", f"No verdict on the {name}", text))
        if repaired and set(repaired.by_attack) <= _REPAIRED:
            text = "It was built for these edits. Add tricks to --parts, for some that it was not."
            found.append(Notice("warning", "Behind the repair", text))
        if repaired and (falls := messages.got_worse(repaired.change)):
            found.append(Notice("warning", "Behind the repair", falls))
        return found

    def _left_out(self, kind: str) -> list[tuple[str, str]]:
        """The parts of a kind that were left out for one reason, with that reason."""
        names: dict[str, list[str]] = {}
        for part in self.run.parts:
            if part.kind == kind and part.status == "left out":
                reason = (part.note or "").removeprefix(f"{part.name} ")
                names.setdefault(reason, []).append(part.name)
        return [(", ".join(each), reason) for reason, each in names.items()]

    def _probe_notes(self, shown: Mapping[str, str]) -> list[str]:
        """The definitions and notes that a reader needs for the probes' findings."""
        about: dict[str, list[str]] = {}
        for part in (part for part in self.run.parts if part.name in shown):
            for note in filter(None, [part.note, *self._probes[part.name].run.notes]):
                about.setdefault(note, []).append(part.name)
        measures = " ".join(text for name, text in _MEASURES.items() if name in shown)
        found = [f"{', '.join(names)}: {note}" for note, names in about.items()]
        return [measures, *found] if measures else found

    def _figures(self) -> list[Figure]:
        figures = super()._figures()
        main = [figure.is_main for figure in figures].index(True)
        if len(self._alone) > 1:
            alone = {f"under {name} alone": rate for name, rate in self._alone.items()}
            figures[main] = figures[main]._replace(breakdown=alone)
        if repaired := repair_of(self.run):
            name = "Repair and windows" if repaired.windows else "Behind the repair"
            name = "Behind a shield" if repaired.shield else name
            costs = {
                "without edits": repaired.clean,
                "false positives": repaired.false_positive_rate,
                "on --negatives": repaired.on_negatives,
            }
            gain = "without training" if repaired.shield else self._largest_gain(repaired)
            each = {f"under {tricks.after_a_fix(n)}": r for n, r in repaired.by_attack.items()}
            breakdown = each if "tricks" in repaired.by_attack else {}
            figures.insert(main + 1, Figure(name, repaired.headline, gain, False, costs, breakdown))
        return figures

    def _success_rates(self) -> Mapping[str, Fraction | None]:
        return {}

    def _largest_gain(self, repaired: Repaired) -> str:
        """One attack that the repair cannot stop hides, in the headline, its gain on the others."""
        pairs = {
            name: (before.value, after.value)
            for name, before in self._alone.items()
            if before and (after := repaired.by_attack.get(name)) and after != repaired.headline
        }
        name = max(pairs, key=lambda name: abs(pairs[name][1] - pairs[name][0]), default=None)
        if name is None or pairs[name][0] == pairs[name][1]:
            return ""
        return f"{name} alone: from {pairs[name][0]:.0%} to {pairs[name][1]:.0%}"

    def _each_attack(self) -> Sequence[Block]:
        title, header = "Each attack alone", ["Kind of attack", messages.RATES[self.found.headline]]
        lines: list[list[Cell]] = [[name, rate] for name, rate in self._alone.items()]
        said = []
        if fixes := fixes_of(self.run):
            title = "What a fix wins back" if SHIELD in fixes else "What the repair wins back"
            header += [f"Behind the {name}" for name in fixes]
            lines = [
                [tricks.after_a_fix(n), r, *(fix.by_attack.get(n) for fix in fixes.values())]
                for n, r in self._alone.items()
            ]
            said = [
                Paragraph(
                    f"Every attack was made again with {fix.called} in front of the model. Of "
                    f"{messages.paired(fix.change, 'row')}"
                )
                for fix in fixes.values()
            ]
        fit = self.run.shielded.shield if self.run.shielded else None
        note = Paragraph("The headline takes each row's worst outcome over these attacks.", True)
        blocks: list[Block] = [*said, TableBlock(header, lines), note, *shield.findings(fit)[1:]]
        each = section(title, *blocks) if lines else []
        return [*each, *shield.details(fit), *messages.replacements(self.run.clean_changes)]

    def _parts(self) -> Sequence[Block]:
        fix = self._shortcuts.fix() if self._shortcuts else None
        return [
            *section("Training the shortcuts away", fix, stands_alone=True),
            *section("Each part in full", *(p.folded(name) for name, p in self._pages.items())),
        ]
