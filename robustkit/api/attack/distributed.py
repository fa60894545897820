"""Sharing an attack's rows among the processes of a team."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from robustkit.api.attack.plan import AttackPlan
from robustkit.attacks.engine.victim import StochasticModelDetected
from robustkit.core.distributed import ProcessGroup, WorkerDone
from robustkit.core.errors import InputError
from robustkit.data.dataset import Row
from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.resume import differences

Work = Callable[[Sequence[Row]], Iterator[AttackRow]]

_RANDOM = "random"


def gather_rows(
    team: ProcessGroup,
    run: AttackRun,
    rows: list[Row],
    work: Work,
    on_arrival: Callable[[AttackRow], None],
) -> Iterator[AttackRow]:
    """Every row's line, in the sample's order, so that a kill leaves a fair sample."""
    team.broadcast([run.model_dump_json(), [row.index for row in rows]])
    due, own = deque(enumerate(rows)), deque[AttackRow]()

    def ready(wait: bool) -> Iterator[AttackRow]:
        while due:
            place, row = due[0]
            if place % team.size == 0 and own:
                yield own.popleft()
            elif place % team.size and (wait or team.has(f"row/{row.index}")):
                if (message := team.receive(f"row/{row.index}")) == _RANDOM:
                    raise StochasticModelDetected
                on_arrival(line := AttackRow.model_validate_json(message))
                yield line
            else:
                return
            due.popleft()

    for line in work(rows[:: team.size]):
        own.append(line)
        yield from ready(wait=False)
    yield from ready(wait=True)


def run_worker(team: ProcessGroup, plan: AttackPlan, prepare: Callable[[], Work]) -> NoReturn:
    header, indices = team.broadcast()
    leaders = AttackRun.model_validate_json(header)
    if changes := differences(leaders, plan.run):
        raise InputError(f"It differs from the first process: {'; '.join(changes)}.")
    plan.run.model.random, plan.run.arithmetic = leaders.model.random, leaders.arithmetic
    by_index = {row.index: row for row in plan.rows}
    left = deque(indices[team.rank :: team.size])
    try:
        for line in prepare()([by_index[index] for index in left]):
            if team.is_over:
                break
            team.send(f"row/{left.popleft()}", line.model_dump_json())
    except StochasticModelDetected:
        team.send(f"row/{left[0]}", _RANDOM)
    raise WorkerDone
