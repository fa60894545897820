"""Running an attack on every row of its plan, in one process or shared among several."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import Enum
from typing import Any

from robustkit.attacks.engine.confirmation import (
    ExactVictim,
    SampledVictim,
    StochasticModelDetected,
)
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.runner import AttackRunner
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.running.fitting import fitted_recipes, unfitted
from robustkit.attacks.running.plan import AttackPlan, plan_attack
from robustkit.attacks.running.preconditions import check_gates
from robustkit.attacks.running.session import AttackSession, own_folder
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.tricks.pilot import has_pilot, piloted
from robustkit.core.distributed import ProcessGroup, process_group
from robustkit.core.errors import InputError, count
from robustkit.core.metering import Meter, active_meter
from robustkit.core.progress import Progress, announce, log_progress
from robustkit.data.dataset import DataSource, Row
from robustkit.inputs import options as opt
from robustkit.inputs.metering import limit_texts, metered
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.records import AttackRow, AttackRun, PrecisionInfo
from robustkit.runs.attack.summary import ATTACK, AttackFolder
from robustkit.runs.session import differences

_EXCHANGE_EVERY = 3.0  # seconds; at each exchange a process waits for the others' current batch


class _State(Enum):
    WORKING, DONE, STOCHASTIC = range(3)


_Work = Callable[[Sequence[Row], Callable[[], None]], Iterator[AttackRow]]
"""Attacks rows and gives their records in order. It calls back after each call of the model."""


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
        _run_worker(group, plan)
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
    left = [row.index for row in rows]  # the workers wait for these in `_run_worker`
    if not rows:
        group.broadcast((run.model_dump_json(), left))
        log_progress("Every row was done before. --fresh attacks them again.", session.shown)
        return
    if names := [name for name in unfitted(plan.recipes) if name not in run.fitted]:
        others = count(len(plan.set_aside.rows), "other row")
        announce(f"Fitting {' and '.join(names)} on {others}…", session.shown)
    if has_pilot(plan.recipes) and not run.pilots:
        announce("Trying every trick on a pilot sample…", session.shown)
    flipped = sum(record.outcome.flipped for record in session.folder.rows())
    with Progress(len(plan.rows), len(session.done), "rows", session.shown) as bar:

        def tally(record: AttackRow) -> None:
            nonlocal flipped
            flipped += record.outcome.flipped
            bar.advance(note=f"{flipped:,} flipped")

        work = _work(plan, run, bar.pulse, tally)
        session.save_header()
        group.broadcast((run.model_dump_json(), left))
        with _rare_garbage_collection():
            _gather_rows(group, rows, work, session.append, tally)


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
) -> _Work:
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
    )

    def trial(recipe: Recipe, rows: Sequence[Row]) -> Iterator[AttackRow]:
        return scheduler.run(map(replace(runner, recipes=[recipe]).attack, rows))

    attacked = [r for r in plan.rows if r.has_text and plan.task.is_attacked(r, plan.classes)]
    runner = replace(runner, recipes=[piloted(r, run.pilots, attacked, trial) for r in recipes])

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


def _gather_rows(
    group: ProcessGroup,
    rows: Sequence[Row],
    work: _Work,
    save: Callable[[AttackRow], None] = lambda record: None,
    on_arrival: Callable[[AttackRow], None] = lambda record: None,
) -> None:
    """Attack this process's share of the rows, and collect the records of all processes.

    `save` gets them in the sample's order, so that a kill leaves a fair sample. `on_arrival` gets
    those of the other processes as they come.
    """
    exchange = _Exchange(group, rows, save, on_arrival)
    try:
        for record in work(rows[group.rank :: group.size], exchange.run_if_due):
            exchange.unsent.append(record)
            exchange.run_if_due()
    except StochasticModelDetected:
        if not exchange.saw_stochastic:
            exchange.run(_State.STOCHASTIC)
        raise
    while not exchange.run(_State.DONE):
        pass


def _run_worker(group: ProcessGroup, plan: AttackPlan) -> None:
    """Attack the share of the rows that the main process gives out, and exit."""
    header, indices = group.broadcast()
    run = AttackRun.model_validate_json(header)
    if changes := differences(run, plan.new_header()):
        raise InputError(f"It differs from the first process: {'; '.join(map(str, changes))}.")
    by_index = {row.index: row for row in plan.rows}
    if indices:
        with suppress(StochasticModelDetected):  # the main process then starts again alone
            _gather_rows(group, [by_index[index] for index in indices], _work(plan, run))
    group.continue_alone()


class _Exchange:
    """The processes swap their finished records every few seconds, and not after each row. Rows
    differ so much in cost that the processes would otherwise spend their time waiting."""

    def __init__(
        self,
        group: ProcessGroup,
        rows: Sequence[Row],
        save: Callable[[AttackRow], None],
        on_arrival: Callable[[AttackRow], None],
    ) -> None:
        self.unsent: list[AttackRow] = []
        self.saw_stochastic = False
        self._group, self._save, self._on_arrival = group, save, on_arrival
        self._due = deque(row.index for row in rows)
        self._arrived: dict[int, AttackRow] = {}
        self._last = time.monotonic()

    def run_if_due(self) -> None:
        if self._group.size == 1 or time.monotonic() - self._last > _EXCHANGE_EVERY:
            self.run(_State.WORKING)

    def run(self, state: _State) -> bool:
        """One exchange among all processes. Returns whether they are all done."""
        meter = active_meter() or Meter()
        gathered = self._group.all_gather([(state, self.unsent, meter.sent)])
        meter.by_workers = sum(sent for *_, sent in gathered) - meter.sent
        self.unsent, self._last = [], time.monotonic()
        states = {state for state, _, _ in gathered}
        if _State.STOCHASTIC in states:
            self.saw_stochastic = True
            raise StochasticModelDetected
        for rank, (_, records, _) in enumerate(gathered):
            for record in records:
                self._arrived[record.index] = record
                if rank != self._group.rank:
                    self._on_arrival(record)
        while self._due and self._due[0] in self._arrived:
            self._save(self._arrived.pop(self._due.popleft()))
        return states == {_State.DONE}
