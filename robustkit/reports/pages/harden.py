"""The page of `harden`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from robustkit.core.errors import count
from robustkit.reports.blocks import (
    Block,
    Cell,
    Command,
    Figure,
    Headline,
    Notice,
    Paragraph,
    TableBlock,
    section,
)
from robustkit.reports.pages import commands, messages, shield
from robustkit.reports.pages.attack import AttackPage
from robustkit.reports.pages.comparison import changed_rows
from robustkit.reports.pages.deployment import REPAIR_FILE, deployment
from robustkit.reports.pages.messages import got_worse
from robustkit.reports.pages.shortcuts import after_hardening
from robustkit.reports.pages.train import TrainPage
from robustkit.reports.pages.tricks import after_a_fix
from robustkit.runs.attack.compare import difference
from robustkit.runs.attack.evidence import Paired
from robustkit.runs.attack.records import Measure, Outcome
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import (
    AFTER,
    BEFORE,
    CONTROL,
    REPAIRED,
    SHIELDED,
    AttackedModel,
    BeforeAndAfter,
    HardenRun,
    HardenSummary,
)
from robustkit.runs.settings import ServerSettings, ThreatSettings
from robustkit.runs.shield import DetectorRates
from robustkit.runs.stats import SIGNIFICANT
from robustkit.runs.train import Epoch

_CONTROL, _REPAIRED, _STANDARD = "Without the defense", "With the repair", "standard"


class HardenPage(TrainPage):
    """`attacks` opens the pages of the attacks before and after, by their subfolders."""

    run: HardenRun

    def __init__(
        self,
        run: HardenRun,
        found: HardenSummary,
        epochs: Sequence[Epoch],
        folder: Path,
        attacks: Callable[[], Mapping[str, AttackPage]],
    ) -> None:
        if run.dev_may_be_seen:  # figures on rows that the model was trained on flatter it
            epochs = [epoch.model_copy(update={"dev": None}) for epoch in epochs]
        super().__init__(run, found, epochs, folder)
        fix = " and ".join(run.defenses or ([run.title] if run.counterexamples else []))
        fix = fix or ("a shield" if run.deploys_shield else "a repair")
        self.title = f"Hardening {run.model.name} with {fix}"
        self._attacks = cache(attacks)

    def details(self) -> list[Block]:
        pages = self._attacks()
        # The rows that changed are those between the plain model and the one that is deployed.
        first = pages.get(CONTROL, pages.get(BEFORE))
        last = pages.get(SHIELDED, pages.get(REPAIRED, pages.get(AFTER)))
        changed = difference(first.compared, last.compared) if first and last else None
        return [
            *shield.details(self.run.shield),
            *messages.replacements(self.run.clean_changes),
            *(changed_rows(changed) if changed else ()),
            *section("Each attack in full", *(p.folded(n.capitalize()) for n, p in pages.items())),
            *super().details(),
        ]

    def inner(self) -> Iterable[AttackPage]:
        return self._attacks().values()

    def _unfinished(self) -> list[Notice]:
        if self.run.is_trained or self.found.status == "finished":
            return super()._unfinished()
        text = "the attacks are not done. The same command resumes."
        return [Notice("bad", "Unfinished", text, is_result=True)]

    def _notes(self) -> Sequence[str]:
        """The run's own notes, what holding a detector's rate did, and what was not measured."""
        run = self.run
        found = [*run.notes, _detection(run)]
        if run.status == "finished" and run.model.classes and not (run.dev or run.evaluation):
            seen = f"{run.model.name} may have been trained on all of {run.data.name}. "
            found.append(
                f"{seen if run.dev_may_be_seen or not run.is_trained else ''}For a before and "
                "after, add --dev FILE with rows that the model never saw, or run the next command."
            )
        return list(filter(None, found))

    def _findings(self) -> list[Block]:
        run = self.run
        found: list[Block] = []
        if run.evaluation:
            found = _before_and_after(run, run.evaluation)
        elif (held := _dev_rates(run)) and not run.dev_may_be_seen:
            figures = [
                Figure("Recall", held.recall, is_main=True),
                Figure("False positives", held.false_positive_rate),
            ]
            found = [Headline(f"On the dev rows, the detector has {_rates(held)}.", figures)]
        elif not run.dev_may_be_seen:
            found = super()._findings()
        found += after_hardening(run.shortcuts)
        found += shield.findings(run.shield if run.deploys_shield else None)
        return [*found, *messages.clean_changes(run.clean_changes, run.settings)]

    def _deployment(self) -> Command | None:
        return deployment(self.run.as_deployed(), self.folder)

    def _attack(self, why: str) -> Command:
        run, model = self.run, str(self.folder)
        kept = {*ThreatSettings.model_fields, "positive", "threshold", "windows", "max_length"}
        kept |= {"redact", "negatives"}
        if not run.is_trained:
            model = commands.model_of(run)
            kept |= {"labels", "prompt", "chat_template", "outputs", "batch_size"}
            kept |= ServerSettings.model_fields.keys() - {"max_queries"}
        options = {k: each for k, each in commands.chosen(run.as_deployed()).items() if k in kept}
        if run.deploys_shield:
            options |= {"shield": self.folder, "threshold": None}
        elif REPAIR_FILE in run.files:
            options["preprocess"] = f"{self.folder / REPAIR_FILE}:repair"
        if run.is_refitted:
            model, options["trust_remote_code"] = str(self.folder), True
        if REPAIR_FILE in run.files:
            why = "Repeat your audit or attack with these options, and compare the two runs."
        return Command(why, commands.command(["attack", model, "DATA"], options, run))


def _dev_rates(run: HardenRun) -> DetectorRates | None:
    if run.shield and run.deploys_shield:
        return run.shield.shielded
    return run.detection.held if run.detection else None


def _before_and_after(run: HardenRun, found: BeforeAndAfter) -> list[Block]:
    names, sides = _side_names(run, found), found.sides
    first, last = next(iter(sides)), next(reversed(sides))
    rate = task_type(run.settings).quality
    scope = f" under {found.threat.name}" if found.threat else ""
    if sides[last].worst_case:
        scope += f" and under {_unseen(found)}, which it was not trained on,"
    rates = {name: side.worst_case or side.robust for name, side in sides.items()}
    figures = [
        Figure(names[name], rates[name], is_main=name == last, beside={"without edits": side.clean})
        for name, side in sides.items()
    ]
    before, now = rates[first], rates[last]
    verdict = f"Robust {rate}{scope} is {now.value:.1%} as deployed" if now else ""
    verdict += f", against {before.value:.1%} before" if before and first != last else ""
    is_doubted = (new := sides[last].unseen) and sides[last].worst_case and _is_doubted(new)
    if not now or is_doubted or any(_doubts(found, (first, last))):
        verdict = f"The attacks are unreliable, so they give no verdict on robust {rate}"
    return [
        Headline(f"{verdict}.", figures),
        *_doubts(found),
        Paragraph(_effects(run, found)),
        *section("Before and after", _comparison(run, found)),
    ]


def _unseen(found: BeforeAndAfter) -> str:
    return (found.unseen_attack or "").replace(",", " + ")


def _detection(run: HardenRun) -> str:
    aim = "so that no more negative dev rows fire than before hardening"
    check = "Those rows set it, so check the rates on others."
    lowered = f"The positive logits were lowered by {run.bias_shift:.2f}, {aim}."
    if (found := run.detection) is None:
        return f"{lowered} {check}" if run.bias_shift else ""
    moved = f"That takes the detector from {_rates(found.trained)} to {_rates(found.held)}."
    if found.threshold:
        return (
            f"The head has no bias to lower. Deploy it with the threshold {found.threshold}, "
            f"{aim}. {moved} {check}"
        )
    if run.bias_shift:
        return f"{lowered} {moved} {check}"
    return (
        "" if run.evaluation or run.dev_may_be_seen else f"Before, it had {_rates(found.before)}."
    )


def _rates(found: DetectorRates) -> str:
    recall, blocked = (
        messages.with_counts(rate, "unknown") for rate in (found.recall, found.false_positive_rate)
    )
    return f"recall {recall} and false positives {blocked}"


def _side_names(run: HardenRun, found: BeforeAndAfter) -> dict[str, str]:
    """What each attacked model is called, by its subfolder."""
    is_control = found.defense is not None and found.plain is None
    return {
        BEFORE: _CONTROL if is_control else "Before",
        CONTROL: _CONTROL,
        AFTER: "Hardened" if run.is_trained or run.counterexamples else _REPAIRED,
        REPAIRED: _REPAIRED,
        SHIELDED: "With the shield",
    }


def _comparison(run: HardenRun, found: BeforeAndAfter) -> TableBlock:
    """A row for each model. "Points" is the change under the threat since the first row."""
    names = _side_names(run, found)
    changes = {AFTER: found.robust, REPAIRED: found.overall, SHIELDED: found.shield}
    task, rows = task_type(run.settings), []
    for name, side in found.sides.items():
        row: dict[str, Cell] = {"": names[name], task.clean_heading: side.clean}
        if Measure.FALSE_POSITIVE_RATE in task.costs:
            row["False positives"] = side.false_positive_rate
        if run.settings.negatives:
            row["On --negatives"] = side.on_negatives
        if found.unseen_attack:
            row[_unseen(found)] = side.unseen.robust if side.unseen else None
        row[_STANDARD] = side.robust
        if found.before:
            row |= {"Points": "", "p": ""}
        # Rows without a verdict count as unchanged, so an unreliable attack shows as no change.
        change = None if any(_doubts(found, (BEFORE, name))) else changes.get(name)
        if change and change.difference:
            row |= {"Points": f"{100 * change.difference.value:+.1f}", "p": f"{change.p:.2g}"}
        rows.append(row)
    return TableBlock(list(rows[0]), [list(row.values()) for row in rows])


def _effects(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense and the repair achieved, and how that was measured."""
    threat = found.threat.described() if found.threat else "its threat"
    rate = task_type(run.settings).quality
    sentences = []
    if found.before and run.is_trained:
        sentences.append(_defense_effect(run, found))
    if gain := found.shield:
        cause = (
            "training with the shield" if run.is_trained or run.counterexamples else "the shield"
        )
        finding = _finding(cause, gain, any(_doubts(found, (BEFORE, SHIELDED))))
        sentences.append(f"{finding} under {_STANDARD}: on {messages.paired(gain, 'dev row')}")
    elif gain := found.repair if run.is_trained else found.robust:
        is_doubted = any(_doubts(found, (AFTER, REPAIRED) if run.is_trained else (BEFORE, AFTER)))
        finding = _finding(
            "training with the repair" if run.counterexamples else "the repair", gain, is_doubted
        )
        sentences.append(f"{finding} under {_STANDARD}: on {messages.paired(gain, 'dev row')}")
    is_reliable = not any(side.unseen and _is_doubted(side.unseen) for side in found.sides.values())
    if found.unseen_change and is_reliable:
        change = messages.paired(found.unseen_change, "dev row")
        sentences.append(f"Under {_unseen(found)}, from the first model to the last: on {change}")
    if (whole := found.shield or found.overall or found.robust) and (worse := got_worse(whole)):
        sentences.append(worse)
    if (clean := found.clean) and clean.p < SIGNIFICANT and clean.broken > clean.fixed:
        sentences.append(f"Clean {rate} fell.")
    if found.before and _side_names(run, found)[BEFORE] != _CONTROL:
        sentences.append(f'"Before" is the model {found.before.model}.')
    if run.settings.windows:
        sentences.append("With the repair, a long text is also scored in windows.")
    new_attacks = " and ".join(map(after_a_fix, (found.unseen_attack or "").split(",")))
    unseen = f", and by {new_attacks}, which it was not hardened against"
    sentences.append(
        f"Each model's {rate} was measured afresh, under attack by standard on {threat}"
        f"{unseen if found.unseen_attack else ''}. Other kinds of edit may give other results."
    )
    return " ".join(sentences)


def _defense_effect(run: HardenRun, found: BeforeAndAfter) -> str:
    """Say what the defense achieved beyond what plain training does."""
    if list(run.defenses) == ["none"]:
        return "No defense was used, so any change comes from plain training."
    if (gain := found.defense) is None:
        return (
            "No control model was trained without the defense, so plain training may explain "
            "any change."
        )
    if found.on_seen_rows or not gain.rows:
        return "Rows that training may have seen cannot show what the defense did."
    is_doubted = any(_doubts(found, (CONTROL if found.plain else BEFORE, AFTER)))
    return (
        f"{_finding('the defense', gain, is_doubted)}: against a control model trained without it, "
        f"on {messages.paired(gain, 'unseen dev row')}"
    )


def _finding(cause: str, gain: Paired, is_doubted: bool) -> str:
    if is_doubted:
        return f"The attacks are unreliable, so they give no verdict on {cause}"
    if gain.p >= SIGNIFICANT:
        return f"These rows do not show that {cause} made the model harder or easier to fool"
    side = "harder" if gain.fixed > gain.broken else "easier"
    return f"{cause.capitalize()} made the model {side} to fool"


def _is_doubted(side: AttackedModel) -> bool:
    return any(flag.blocking for flag in side.flags) or side.outcomes[Outcome.ERROR] > 0


def _doubts(found: BeforeAndAfter, only: Collection[str] = ()) -> Iterable[Notice]:
    """Yield the blocking flags and the errors of every attack, or of the threat's on `only`."""
    if found.on_seen_rows:
        way_out = "Give --dev FILE with rows of each class that the model never saw."
        yield Notice(
            "bad", "Unreliable", f"The model may have been trained on these rows. {way_out}"
        )
    called = {CONTROL: "without the defense", REPAIRED: "behind the repair"}
    called[SHIELDED] = "behind the shield"
    attacks = [(called.get(n, n), s) for n, s in found.sides.items() if not only or n in only]
    if found.defense and not found.plain:
        attacks = [(called[CONTROL] if n == BEFORE else n, side) for n, side in attacks]
    if not only:
        attacks += [(f"by {_unseen(found)} {n}", s.unseen) for n, s in attacks if s.unseen]
    flagged: dict[tuple[str, str], list[str]] = {}
    for name, side in attacks:
        for flag in (flag for flag in side.flags if flag.blocking):
            # A flag is worded for `attack`, and `harden` has no --budget of its own.
            message = flag.message.replace("--budget", "--set evaluation.budget")
            flagged.setdefault((flag.name, message), []).append(name)
    for (kind, message), names in flagged.items():
        yield Notice("bad", f"Unreliable {', '.join(names)} ({kind})", message)
    for name, side in attacks:
        if errors := side.outcomes[Outcome.ERROR]:
            yield Notice("bad", "", f"The attack {name} ended in error on {count(errors, 'row')}.")
