"""`--workers` for a comparison: each process takes whole cells, one after another."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, nullcontext, redirect_stdout

from robustkit.core.errors import RobustkitError, blaming_input
from robustkit.core.redaction import is_redacting, redacting
from robustkit.runs.comparison import CellRecord

Job = Callable[[], CellRecord]
Share = Callable[[Sequence[Job]], Iterator[CellRecord]]
"""Does some jobs, and yields each one's record as it arrives."""

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def sharing(workers: int) -> Iterator[Share]:
    """The processes divide this machine's cores, and end with the block."""
    if workers == 1:
        yield lambda jobs: (job() for job in jobs)
        return
    import cloudpickle
    from joblib import cpu_count
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    # loky replaces a worker that has grown, as one does that loads a model. No cell is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    threads = str(max(cpu_count() // workers, 1))
    limits = {name: os.environ.get(name, threads) for name in _THREADS}
    pool = ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),), env=limits)

    def share(jobs: Sequence[Job]) -> Iterator[CellRecord]:
        with blaming_input("--workers cannot copy MODEL, DATA or an option. Use file.py:name."):
            cloudpickle.dumps(jobs)
        try:
            for each in as_completed([pool.submit(_do, job, is_redacting()) for job in jobs]):
                yield each.result()
        except BrokenProcessPool as error:
            raise RobustkitError(
                "A worker was killed, perhaps for lack of memory. Run the command again with "
                "fewer --workers."
            ) from error

    try:
        yield share
    finally:
        pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Exit when the first process is killed. A worker would otherwise keep its cell locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _do(job: Job, redacts: bool) -> CellRecord:
    with redirect_stdout(sys.stderr), redacting() if redacts else nullcontext():
        return job()
