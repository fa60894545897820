"""Running an attack on every row of its plan."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from robustkit.attacks.engine.confirmation import (
    ExactVictim,
    SampledVictim,
    StochasticModelDetected,
)
from robustkit.attacks.engine.runner import AttackRunner
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.running.distributed import Work, gather_rows, run_worker, share_rows
from robustkit.attacks.running.fitting import fitted_recipes, unfitted
from robustkit.attacks.running.plan import AttackPlan, plan_attack
from robustkit.attacks.running.preconditions import check_gates
from robustkit.attacks.running.session import AttackSession, own_folder
from robustkit.attacks.scheduler import Scheduler
from robustkit.core.distributed import process_group
from robustkit.core.errors import count
from robustkit.core.progress import Progress, announce, log_progress
from robustkit.data.dataset import DataSource, Row
from robustkit.inputs import options as opt
from robustkit.inputs.metering import limit_texts, metered
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.records import AttackRow, AttackRun, PrecisionInfo
from robustkit.runs.attack.summary import ATTACK, AttackFolder


def attack_data(model: Any, data: DataSource, call: opt.Call) -> AttackFolder:
    """Plan an attack, and run it in a folder of its own."""
    call.announce_loading()
    with metered(ATTACK.kind, model, data, call):
        plan = plan_attack(model, data, call.options, call.shown)
        run = plan.new_header()
        folder = AttackFolder(own_folder(call.out, run, plan, ATTACK), ATTACK)
        run_attack(AttackSession(folder, run, call.fresh, call.shown, plan))
    return folder


def run_attack(session: AttackSession[AttackRun]) -> None:
    """Open the session, and attack the rows that its folder still lacks."""
    plan, run, group = session.plan, session.run, process_group()
    if not group.is_main_process:
        run_worker(group, plan, partial(_work, plan))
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
        group.continue_alone()
        if baseline:
            run.comparison = compare(baseline, run, session.folder.rows())


def _attack_remaining_rows(session: AttackSession[AttackRun]) -> None:
    plan, run, group = session.plan, session.run, process_group()
    rows = [row for row in plan.rows if row.index not in session.done]
    if not rows:
        share_rows(group, run, rows)
        log_progress("Every row was done before. --fresh attacks them again.", session.shown)
        return
    if names := [name for name in unfitted(plan.recipes) if name not in run.fitted]:
        others = count(len(plan.set_aside.rows), "other row")
        announce(f"Fitting {' and '.join(names)} on {others}…", session.shown)
    flipped = sum(record.outcome.flipped for record in session.folder.rows())
    with Progress(len(plan.rows), len(session.done), "rows", session.shown) as bar:

        def tally(record: AttackRow) -> None:
            nonlocal flipped
            flipped += record.outcome.flipped
            bar.advance(note=f"{flipped:,} flipped")

        work = _work(plan, run, bar.pulse, tally)
        session.save_header()
        share_rows(group, run, rows)
        with _rare_garbage_collection():
            gather_rows(group, rows, work, session.append, tally)


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """A search keeps many small objects and few cycles, which Python would scan again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000, 3, 3)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _work(
    plan: AttackPlan,
    run: AttackRun,
    on_pulse: Callable[[], None] = lambda: None,
    on_finish: Callable[[AttackRow], None] = lambda record: None,
) -> Work:
    """Set the engine up, and note in the header its precision and whatever it fits."""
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
    )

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
