"""The processes that a launcher started on one command. The first leads, and alone writes.

Only the command line forms a team. A Python program under a launcher may call robustkit from
one process of many, which must not then wait for the others.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from robustkit.core.errors import RobustkitError, describe

_POLL = 0.02  # seconds
_OVER, _FAILED = "robustkit/over", "robustkit/failed"


class WorkerDone(BaseException):
    """Nothing is left to do for a process that does not lead."""


@dataclass
class ProcessGroup:
    """Messages go through the launcher's store, where waiting has no time limit."""

    rank: int = 0
    size: int = 1
    store: Any = None
    _told: int = 0

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: Any = None) -> Any:
        """What the leader gives, in every process."""
        self._told += 1
        if not self.is_main_process:
            return json.loads(self.receive(f"told/{self._told}", keep=True))
        if self.size > 1:
            self.send(f"told/{self._told}", json.dumps(value))
        return value

    def send(self, key: str, message: str) -> None:
        self.store.set(key, message)

    def has(self, key: str) -> bool:
        return bool(self.store.check([key]))

    def receive(self, key: str, keep: bool = False) -> str:
        while not self.has(key):
            if self.has(_FAILED):
                raise RobustkitError(self.store.get(_FAILED).decode())
            if self.is_over and not self.has(key):
                raise WorkerDone
            time.sleep(_POLL)
        message: str = self.store.get(key).decode()
        if not keep:
            self.store.delete_key(key)
        return message

    @property
    def is_over(self) -> bool:
        return self.has(_OVER)

    def continue_alone(self) -> None:
        """The leader goes on alone."""
        if not self.is_main_process:
            raise WorkerDone
        if self.size > 1:
            self.send(_OVER, "")
        self.size = 1


_GROUP: ContextVar[ProcessGroup | None] = ContextVar("team", default=None)


def process_group() -> ProcessGroup:
    return _GROUP.get() or ProcessGroup()


def rank_and_size() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def distributed_run() -> Iterator[ProcessGroup]:
    if rank_and_size()[1] == 1:
        yield ProcessGroup()
        return
    import torch
    from accelerate import PartialState
    from torch.distributed.rendezvous import rendezvous

    PartialState(cpu=not torch.cuda.is_available())  # takes this process's GPU, and joins the group
    store, rank, size = next(rendezvous("env://"))
    members = ProcessGroup(rank, size, store)
    token = _GROUP.set(members)
    try:
        yield members
    except Exception as error:
        if not members.is_main_process:
            members.send(_FAILED, f"Process {rank} failed. {describe(error)}")
        raise
    finally:
        _GROUP.reset(token)
        if members.is_main_process:
            members.continue_alone()
