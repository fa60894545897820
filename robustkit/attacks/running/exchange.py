"""Dealing an attack's rows among the processes, and collecting their records in order."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from itertools import cycle

from robustkit.attacks.engine.confirmation import StochasticModelDetected
from robustkit.attacks.running.plan import AttackPlan
from robustkit.core.distributed import process_group
from robustkit.core.metering import Meter, active_meter
from robustkit.data.dataset import Row
from robustkit.models.batching import characters
from robustkit.runs.attack.records import AttackRow

_EXCHANGE_EVERY = 3.0  # seconds; at each exchange a process waits for the others' current batch
_DEALT = 256  # rows at a time, so that every process has work in each stretch of the sample

Work = Callable[[Sequence[Row], Callable[[], None]], Iterator[AttackRow]]
"""Attacks rows and gives their records in order. It calls back after each call of the model."""


class _State(Enum):
    WORKING, DONE, STOCHASTIC = range(3)


class RowExchange:
    """The processes swap their finished records every few seconds, and not after each row. Rows
    differ so much in cost that the processes would otherwise spend their time waiting.

    The rows in `settled` have their records already. `save` gets all records in the sample's order,
    so that a kill leaves a fair sample. `on_arrival` gets those of other processes as they come.
    """

    def __init__(
        self,
        plan: AttackPlan,
        rows: Sequence[Row],
        settled: Mapping[int, AttackRow] = {},
        save: Callable[[AttackRow], None] = lambda record: None,
        on_arrival: Callable[[AttackRow], None] = lambda record: None,
    ) -> None:
        self._group, self._save, self._on_arrival = process_group(), save, on_arrival
        left = [row for row in rows if row.index not in settled]
        self._own = self._share(plan, left) if self._group.size > 1 else left
        self._due, self._arrived = deque(row.index for row in rows), dict(settled)
        self._unsent: list[AttackRow] = []
        self._saw_stochastic, self._last = False, time.monotonic()

    def gather(self, work: Work) -> None:
        """Attack this process's share of the rows, and collect the records of all processes."""
        try:
            for record in work(self._own, self._exchange_if_due):
                self._unsent.append(record)
                self._exchange_if_due()
        except StochasticModelDetected:
            if not self._saw_stochastic:
                self._exchange(_State.STOCHASTIC)
            raise
        while not self._exchange(_State.DONE):
            pass

    def _share(self, plan: AttackPlan, rows: Sequence[Row]) -> list[Row]:
        """Deal the rows back and forth, the costliest first. Every other row of a detector's sample
        is negative, so dealing them in turn would give one of two processes all the work."""

        def cost(row: Row) -> tuple[bool, int]:
            return plan.task.is_attacked(row, plan.classes), characters(row.fields)

        ranks = range(self._group.size)
        stretches = (rows[at : at + _DEALT] for at in range(0, len(rows), _DEALT))
        ranked = (row for each in stretches for row in sorted(each, key=cost, reverse=True))
        dealt = zip(ranked, cycle([*ranks, *reversed(ranks)]))
        own = {row.index for row, rank in dealt if rank == self._group.rank}
        return [row for row in rows if row.index in own]

    def _exchange_if_due(self) -> None:
        if self._group.size == 1 or time.monotonic() - self._last > _EXCHANGE_EVERY:
            self._exchange(_State.WORKING)

    def _exchange(self, state: _State) -> bool:
        """One exchange among all processes. Returns whether they are all done."""
        meter = active_meter() or Meter()
        gathered = self._group.all_gather([(state, self._unsent, meter.sent)])
        meter.count_workers(sum(sent for *_, sent in gathered) - meter.sent)
        self._unsent, self._last = [], time.monotonic()
        states = {state for state, _, _ in gathered}
        if _State.STOCHASTIC in states:
            self._saw_stochastic = True
            raise StochasticModelDetected
        for rank, (_, records, _) in enumerate(gathered):
            for record in records:
                self._arrived[record.index] = record
                if rank != self._group.rank:
                    self._on_arrival(record)
        while self._due and self._due[0] in self._arrived:
            self._save(self._arrived.pop(self._due.popleft()))
        return states == {_State.DONE}
