"""`--workers`: further processes on this machine, which make the same call as the first."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path

from robustkit.core.distributed import (
    TIMEOUT,
    PeerStopped,
    ProcessGroup,
    WorkerDone,
    joined,
)
from robustkit.core.errors import InputError, RobustkitError, blaming_input, describe
from robustkit.core.redaction import is_redacting, redacting

_CALL, _STORE, _FAILURE = "call.pickle", "store", "failure.txt"
_INTERFACE = "GLOO_SOCKET_IFNAME"
_LONGEST_START = timedelta(minutes=10)


@contextmanager
def leading(size: int, work: Callable[[], object]) -> Iterator[None]:
    """Run the block as the first of `size` processes, whose others do the `work`.

    They share this machine's cores, and any GPU. What they print is dropped, since the first
    process reports for all.
    """
    import cloudpickle

    with blaming_input("--workers cannot copy MODEL, DATA or an option. Give it as file.py:name."):
        call = cloudpickle.dumps(work)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        (folder / _CALL).write_bytes(pickle.dumps((sys.path, is_redacting(), call)))
        workers = [stack.enter_context(_started(folder, rank, size)) for rank in range(1, size)]
        try:
            with _member(folder, 0, size, partial(_wait_for, workers)):
                yield
        except PeerStopped as error:
            if not (failure := folder / _FAILURE).exists():
                raise
            raise RobustkitError(failure.read_text("utf-8")) from error


@contextmanager
def _started(folder: Path, rank: int, size: int) -> Iterator[subprocess.Popen[bytes]]:
    """It has a session of its own, so that Ctrl-C reaches only the first process, which ends it."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(folder), str(rank), str(size)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        start_new_session=True,
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def _wait_for(workers: list[subprocess.Popen[bytes]]) -> None:
    """Forming the group would wait for ever for a worker that could not start."""
    if not all(worker.stdout and worker.stdout.read(1) for worker in workers):
        raise RobustkitError("A worker could not start. Leave out --workers.")


def _report_ready() -> None:
    os.write(1, b"+")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


@contextmanager
def _member(folder: Path, rank: int, size: int, ready: Callable[[], None]) -> Iterator[None]:
    """The group meets through a file, and talks on the loopback interface alone."""
    import torch
    from torch import distributed

    if distributed.is_initialized():
        raise InputError("This process belongs to a group already. Leave out --workers.")
    ready()
    with ExitStack() as leaving:
        usual, os.environ[_INTERFACE] = os.environ.get(_INTERFACE), _loopback()
        try:
            store = distributed.FileStore(str(folder / _STORE), size)  # type: ignore[attr-defined]
            distributed.init_process_group("gloo", None, _LONGEST_START, size, rank, store)
            leaving.callback(distributed.destroy_process_group)
            group = ProcessGroup(rank, size, distributed.new_group(timeout=TIMEOUT), leaving.close)
        finally:
            del os.environ[_INTERFACE]
            os.environ.update({} if usual is None else {_INTERFACE: usual})
        leaving.callback(setattr, group, "handle", None)
        leaving.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(max(torch.get_num_threads() // size, 1))
        with joined(group):
            yield


def _loopback() -> str:
    return next(name for _, name in socket.if_nameindex() if name.lower().startswith("lo"))


def _work(folder: Path, rank: int, size: int) -> None:
    sys.path[:], redacts, call = pickle.loads((folder / _CALL).read_bytes())
    with _member(folder, rank, size, _report_ready), redacting() if redacts else nullcontext():
        try:
            pickle.loads(call)()
        except (WorkerDone, PeerStopped):
            pass
        except (Exception, SystemExit) as error:
            message = f"Worker {rank} failed. {describe(error)}"
            (folder / _FAILURE).write_text(message, "utf-8", "replace")


if __name__ == "__main__":
    _work(Path(sys.argv[1]), *map(int, sys.argv[2:]))
