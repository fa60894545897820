"""The processes that run one command together. Only the main process writes files.

Under a launcher, only the command line forms a group. A Python program may call robustkit from one
process of many, which must not then wait for the others.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from robustkit.core.errors import RobustkitError, describe

T = TypeVar("T")

TIMEOUT = timedelta(days=7)  # a slow peer is no failure, and a dead one closes its connection


class WorkerDone(BaseException):
    """Nothing is left to do for a process that is not the main one."""


class PeerStopped(RobustkitError):
    """Another process of the group has ended before its time."""


@dataclass
class ProcessGroup:
    """torch.distributed's collectives, which do nothing in a group of one."""

    rank: int = 0
    size: int = 1
    handle: Any = None
    """torch's group, which every collective must name. torch keeps references to its default
    group, whose threads therefore outlive it, and one that is still releasing a tensor when Python
    exits aborts the process. Dropping a group of our own waits for its threads."""
    on_end: Callable[[], None] = lambda: None

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: Any = None) -> Any:
        """The main process's value, in every process."""
        values = [value]
        if self.size > 1:
            with self.collectives() as distributed:
                distributed.broadcast_object_list(values, 0, self.handle)
        return values[0]

    def all_gather(self, own: Sequence[T]) -> list[T]:
        """Every process's items, in the order of the processes."""
        everyone = [own] * self.size
        if self.size > 1:
            with self.collectives() as distributed:
                distributed.all_gather_object(everyone, own, self.handle)
        return [item for items in everyone for item in items]

    def continue_alone(self) -> None:
        """End the group. The main process goes on, and the others exit."""
        if self.size > 1:
            self.on_end()
        self.size, self.handle = 1, None
        if not self.is_main_process:
            raise WorkerDone

    @contextmanager
    def collectives(self) -> Iterator[Any]:
        """`torch.distributed`, in a block that reports the death of another process plainly."""
        from torch import distributed

        try:
            yield distributed
        except RuntimeError as error:
            raise PeerStopped(
                "Another process of this run has stopped. Mend what it reported, and the same "
                f"command resumes. ({describe(error):.200})"
            ) from error


_GROUP: ContextVar[ProcessGroup | None] = ContextVar("process_group", default=None)


def process_group() -> ProcessGroup:
    """The group of the running command, or else a group of one."""
    return _GROUP.get() or ProcessGroup()


def rank_and_size() -> tuple[int, int]:
    """This process's rank, and how many processes the launcher started."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def distributed_run() -> Iterator[None]:
    """Join the launcher's other processes, if there are any, for the length of the block."""
    rank, size = rank_and_size()
    if size == 1:
        yield
        return
    import torch
    from accelerate import PartialState

    PartialState(cpu=not torch.cuda.is_available(), timeout=TIMEOUT)  # takes this process's GPU
    end = torch.distributed.destroy_process_group
    with joined(ProcessGroup(rank, size, torch.distributed.new_group(timeout=TIMEOUT), end)):
        yield


@contextmanager
def joined(group: ProcessGroup) -> Iterator[None]:
    """Run the block as a member of the group."""
    token = _GROUP.set(group)
    try:
        yield
    except Exception as error:
        if group.rank:
            raise RobustkitError(f"Process {group.rank} failed. {describe(error)}") from error
        raise
    finally:
        _GROUP.reset(token)
