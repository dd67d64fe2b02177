"""Run tasks in order: here, in local processes, or on a Dask cluster, all through one Executor interface."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from anchorprep import __version__
from anchorprep.arguments import whole_number
from anchorprep.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

S = TypeVar("S")
T = TypeVar("T")

_FEWEST_TASKS = 3  # any fewer are done before workers would have started
_CLUSTER_WAIT_SECONDS = 30


class Workers:
    """`jobs` is the number of local processes; None means the available cores, and none for small inputs."""

    def __init__(self, jobs: int | None = 1, scheduler: str | None = None, progress: bool = False) -> None:
        if jobs is not None:
            whole_number(jobs, "jobs", 1)
        self._jobs, self._scheduler, self._progress = jobs, scheduler, progress
        self._executor: Executor | None = None
        self._width = 0  # tasks that the executor runs at once
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _spreads(self, total: int) -> bool:
        """Whether that many tasks would leave this process."""
        if self._scheduler:
            return total > 0
        return total >= (2 if self._jobs else _FEWEST_TASKS) and (self._jobs or available_cores()) > 1

    def run(self, tasks: Iterable[Callable[[], T]], total: int, label: str) -> Iterator[T]:
        """Each task's result, in order. Tasks must pickle, and be safe to run twice."""
        results = self._spread(self._started(total), tasks) if self._spreads(total) else (task() for task in tasks)
        if not self._progress or total < 2:
            return results
        from tqdm import tqdm

        return iter(tqdm(results, label, total, leave=False, file=sys.stderr))

    def in_batches(self, work: Callable[[Sequence[S]], T], items: Sequence[S], size: int, label: str) -> list[T]:
        """The result of `work` on each run of `size` items."""
        starts = range(0, len(items), size)
        return list(self.run((partial(work, items[start : start + size]) for start in starts), len(starts), label))

    def _spread(self, executor: Executor, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        pending: deque[Future[T]] = deque()
        for task in tasks:
            pending.append(executor.submit(task))
            if len(pending) > 3 * self._width:  # bounds the inputs and results in memory
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _result(self, future: Future[T]) -> T:
        try:
            return future.result()
        except Exception as error:
            if self._scheduler and "No such file" in str(error):
                raise InputError(f"{error}, on a worker; sources must be on S3 or on a disk that all share") from None
            if not self._scheduler or isinstance(error, InputError):
                raise
            raise InputError(f"{self._scheduler}: a task failed on the cluster: {error!r}") from None

    def _started(self, total: int) -> Executor:
        if self._scheduler:
            self._executor = self._executor or self._connect(self._scheduler)
            return self._executor
        width = min(self._jobs or available_cores(), total)
        if self._executor is None or width > self._width:
            from anchorprep.runtime.processes import Processes

            self._resources.close()
            self._executor, self._width = self._resources.enter_context(Processes(width)), width
        return self._executor

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--scheduler needs Dask; in the checkout, run: pip install ".[dask]"') from None
        try:
            client = self._resources.enter_context(Client(address, timeout=_CLUSTER_WAIT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=_CLUSTER_WAIT_SECONDS)
            versions = set(client.run(_version, on_error="ignore").values())
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: {error}; start `dask scheduler` and at least one `dask worker`") from None
        if versions != {__version__}:
            raise InputError(f"{address}: every worker needs anchorprep {__version__} installed")
        self._width = sum(client.nthreads().values())
        executor: Executor = client.get_executor(pure=False, retries=2)
        return executor


def _version() -> str:
    return __version__


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
