"""Sharing an attack's rows among several processes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, Protocol

from robustkit.attacks.engine.confirmation import StochasticModelDetected
from robustkit.attacks.running.plan import AttackPlan
from robustkit.core.distributed import ProcessGroup
from robustkit.core.errors import InputError
from robustkit.core.metering import Meter, active_meter
from robustkit.data.dataset import Row
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.session import differences

_EXCHANGE_EVERY = 3.0  # seconds; at each exchange a process waits for the others' current batch

_State = Literal["working", "done", "stochastic"]


class Work(Protocol):
    def __call__(self, rows: Sequence[Row], on_batch: Callable[[], None]) -> Iterator[AttackRow]:
        """Attack the rows and give their records in order. `on_batch` follows each model call."""


def share_rows(group: ProcessGroup, run: AttackRun, rows: Sequence[Row]) -> None:
    """Tell the workers, who wait in `run_worker`, which rows are left to attack."""
    group.broadcast((run.model_dump_json(), [row.index for row in rows]))


def gather_rows(
    group: ProcessGroup,
    rows: Sequence[Row],
    work: Work,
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
            exchange.run("stochastic")
        raise
    while not exchange.run("done"):
        pass


def run_worker(
    group: ProcessGroup, plan: AttackPlan, make_work: Callable[[AttackRun], Work]
) -> None:
    """Attack the share of the rows that the main process gives out, and exit."""
    header, indices = group.broadcast()
    run = AttackRun.model_validate_json(header)
    if changes := differences(run, plan.new_header()):
        raise InputError(f"It differs from the first process: {'; '.join(map(str, changes))}.")
    by_index = {row.index: row for row in plan.rows}
    if indices:
        with suppress(StochasticModelDetected):  # the main process then starts again alone
            gather_rows(group, [by_index[index] for index in indices], make_work(run))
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
            self.run("working")

    def run(self, state: _State) -> bool:
        """One exchange among all processes. Returns whether they are all done."""
        meter = active_meter() or Meter()
        gathered = self._group.all_gather([(state, self.unsent, meter.sent)])
        meter.by_workers = sum(sent for *_, sent in gathered) - meter.sent
        reports = [report[:2] for report in gathered]
        self.unsent, self._last = [], time.monotonic()
        states = {state for state, _ in reports}
        if "stochastic" in states:
            self.saw_stochastic = True
            raise StochasticModelDetected
        for rank, (_, records) in enumerate(reports):
            for record in records:
                self._arrived[record.index] = record
                if rank != self._group.rank:
                    self._on_arrival(record)
        while self._due and self._due[0] in self._arrived:
            self._save(self._arrived.pop(self._due.popleft()))
        return states == {"done"}
