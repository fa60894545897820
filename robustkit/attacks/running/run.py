"""Running an attack on every row of its plan, in one process or shared among several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from robustkit.attacks.engine.confirmation import (
    ExactVictim,
    SampledVictim,
    StochasticModelDetected,
)
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.runner import AttackRunner
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.running.exchange import RowExchange, Work
from robustkit.attacks.running.fitting import fitted_recipes, unfitted
from robustkit.attacks.running.plan import AttackPlan, plan_attack
from robustkit.attacks.running.preconditions import check_gates
from robustkit.attacks.running.session import AttackSession, own_folder
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.tricks.pilot import piloted
from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, count
from robustkit.core.memory import rare_garbage_collection
from robustkit.core.progress import Progress, announce, log_progress
from robustkit.data.dataset import DataSource, Row
from robustkit.inputs import options as opt
from robustkit.inputs.metering import limit_texts, metered
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.records import AttackRow, AttackRun, PrecisionInfo
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.session import differences


def attack_data(model: Any, data: DataSource, call: opt.Call) -> AttackFolder:
    """Plan an attack, and run it in a folder of its own."""
    call.announce_loading()
    data = list(data) if isinstance(data, Iterator) else data
    with (
        call.with_workers(partial(attack_data, model, data, call)),
        metered(ATTACK.kind, model, data, call),
        rare_garbage_collection(),
    ):
        plan = plan_attack(model, data, call.options, call.shown)
        if not process_group().is_main_process:
            attack_share(plan)
            process_group().continue_alone()
        run = plan.new_header()
        folder = AttackFolder(own_folder(call, run, plan, ATTACK), ATTACK)
        run_attack(AttackSession(folder, run, call.fresh, call.shown, plan))
    return folder


def run_attack(session: AttackSession[AttackRun]) -> None:
    """Open the session, and attack the rows that its folder still lacks."""
    plan, run, group = session.plan, session.run, process_group()
    baseline = check_gates(run, plan.rows, session.folder)
    limit_texts(plan.model, plan.most_queries, run.model.random)
    with session.open():
        try:
            _attack_remaining_rows(session)
        except StochasticModelDetected:
            message = "The model is non-deterministic. Restarting with repeated sampling."
            announce(message, session.shown)
            group.continue_alone()
            session.discard_records()
            run.model.random = True
            _attack_remaining_rows(session)
        if not session.is_part:
            group.continue_alone()
        for check in plan.checks:
            check.record(run, session.folder.rows())
        if baseline:
            run.comparison = compare(baseline, run, session.folder.rows())


def _attack_remaining_rows(session: AttackSession[AttackRun]) -> None:
    plan, run, group = session.plan, session.run, process_group()
    rows = [row for row in plan.rows if row.index not in session.done]
    beyond_sample, settled = session.spared
    left = [row.index for row in rows if row.index not in settled]
    if not left:
        group.broadcast((run.model_dump_json(), left, beyond_sample))
        for row in rows:
            session.append(settled[row.index])
        if not rows:
            log_progress("Every row was done before. --fresh attacks them again.", session.shown)
        return
    if names := [name for name in unfitted(plan.recipes) if name not in run.fitted]:
        others = count(len(plan.set_aside.rows), "other row")
        announce(f"Fitting {' and '.join(names)} on {others}…", session.shown)
    if plan.piloted and not run.pilots:
        announce("Trying every trick on a pilot sample…", session.shown)
    flipped = sum(record.outcome.flipped for record in session.folder.rows())
    done = len(session.done - settled.keys())
    with Progress(done + len(left), done, "rows", session.shown) as bar:

        def tally(record: AttackRow) -> None:
            nonlocal flipped
            flipped += record.outcome.flipped
            bar.advance(note=f"{flipped:,} flipped")

        work = _work(plan, run, beyond_sample, bar.pulse, tally)
        session.save_header()
        group.broadcast((run.model_dump_json(), left, beyond_sample))
        RowExchange(plan, rows, settled, session.append, tally).gather(work)


def _work(
    plan: AttackPlan,
    run: AttackRun,
    beyond_sample: frozenset[int],
    on_pulse: Callable[[], None] = lambda: None,
    on_finish: Callable[[AttackRow], None] = lambda record: None,
) -> Work:
    """Set the engine up, and note in the header its precision and what it fits or learns."""
    victim, run.arithmetic = _choose_victim(plan, run)
    scheduler = Scheduler(plan.batch_size, on_pulse)
    recipes = list(fitted_recipes(plan.recipes, run.fitted, plan.set_aside, victim, scheduler))
    runner = AttackRunner(
        plan.task,
        victim,
        recipes,
        plan.limits,
        plan.classes,
        run.settings.seed,
        plan.language,
        plan.judge,
        run.kinds,
        beyond_sample,
        plan.slices,
    )

    def trial(recipe: Recipe, rows: Sequence[Row]) -> Iterator[AttackRow]:
        return scheduler.run(map(replace(runner, recipes=[recipe]).attack, rows))

    attacked = [r for r in plan.rows if r.has_text and plan.task.is_attacked(r, plan.classes)]
    ready = [
        piloted(each, run.pilots, attacked, trial) if each.name in plan.piloted else each
        for each in recipes
    ]
    runner = replace(runner, recipes=ready)

    def work(rows: Sequence[Row], on_batch: Callable[[], None]) -> Iterator[AttackRow]:
        def after_batch() -> None:
            on_pulse()
            on_batch()

        return Scheduler(plan.batch_size, after_batch).run(map(runner.attack, rows), on_finish)

    return work


def _choose_victim(plan: AttackPlan, run: AttackRun) -> tuple[Victim, PrecisionInfo]:
    """Choose the precision of the search. A resumed run keeps the one it began in, if it can."""
    model, earlier, own = plan.model, run.arithmetic, plan.model.traits.precision
    if run.model.random:
        info = PrecisionInfo(search=own, verdicts=own, device=model.device)
        return SampledVictim(model), info
    scorer = model.scorer(run.settings.precision, plan.samples, earlier.search if earlier else None)
    note = earlier.note if earlier else scorer.note
    if earlier and earlier.search != scorer.name:
        note = f"Earlier rows were searched in {earlier.search}, which does not run here."
    # A float32 pass is either right or far off, so a few texts are enough to check it.
    victim = ExactVictim(model, scorer, full=lambda: model.scorer("full", plan.samples[:4]))
    return victim, PrecisionInfo(search=scorer.name, verdicts=own, device=model.device, note=note)


def attack_share(plan: AttackPlan) -> None:
    """In another process than the first, attack the share of the rows that the first gives out."""
    group = process_group()
    header, indices, beyond_sample = group.broadcast()
    run = AttackRun.model_validate_json(header)
    if changes := differences(run, plan.new_header()):
        raise InputError(f"It differs from the first process: {'; '.join(map(str, changes))}.")
    by_index = {row.index: row for row in plan.rows}
    try:
        if indices:
            rows = [by_index[index] for index in indices]
            RowExchange(plan, rows).gather(_work(plan, run, beyond_sample))
    except StochasticModelDetected:  # the first process then starts again alone
        group.continue_alone()
