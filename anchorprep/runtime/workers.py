"""Run tasks in order: here, in local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from anchorprep.arguments import whole_number
from anchorprep.runtime import storage

if TYPE_CHECKING:
    from concurrent.futures import Future


S = TypeVar("S")
T = TypeVar("T")

_FEWEST_TASKS = 3  # any fewer are done before workers would have started
_TASKS_AHEAD = 3  # for each worker; this bounds the inputs and results in memory

_SECONDS_BETWEEN_LINES = 10


class Pool(Protocol):
    width: int  # tasks that it runs at once

    def submit(self, task: Callable[[], T], /) -> Future[T]: ...

    def result(self, future: Future[T]) -> T: ...

    def close(self, unfinished: list[Future[Any]]) -> None:
        """No task runs after this."""


class Workers:
    """`jobs` is the number of local processes; None means the available cores, and none for small inputs."""

    def __init__(
        self, jobs: int | None = 1, scheduler: str | None = None, progress: bool = False, may_spawn: bool = True
    ) -> None:
        """Spawned workers run the caller's script again. Without `may_spawn`, there are only forked ones."""
        if jobs is not None:
            whole_number(jobs, "jobs", 1)
        self._jobs, self._scheduler, self._progress = jobs, scheduler, progress
        self._may_spawn = may_spawn
        self._pool: Pool | None = None
        self._unfinished: set[Future[Any]] = set()

    @property
    def are_remote(self) -> bool:
        """Whether tasks may run on machines that do not share this one's disk."""
        return self._scheduler is not None

    def near(self, path: str) -> Workers:
        """Workers that can read this path. A cluster may not see this machine's disk."""
        return Workers(progress=self._progress) if self.are_remote and not storage.is_remote(path) else self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def run(self, tasks: Iterable[Callable[[], T]], total: int, label: str, is_long: bool = False) -> Iterator[T]:
        """Each task's result, in order. Tasks must pickle, and be safe to run twice."""
        results = self._spread(self._pool_for(total), tasks) if self._spreads(total) else (task() for task in tasks)
        return with_progress(results, total, label, is_long) if self._progress and total > 1 else results

    def each_batch(
        self, work: Callable[[Sequence[S]], T], items: Sequence[S], size: int, label: str, is_long: bool = False
    ) -> Iterator[T]:
        """The result of `work` on each run of `size` items."""
        starts = range(0, len(items), size)
        return self.run((partial(work, items[start : start + size]) for start in starts), len(starts), label, is_long)

    def in_batches(self, work: Callable[[Sequence[S]], T], items: Sequence[S], size: int, label: str) -> list[T]:
        return list(self.each_batch(work, items, size, label))

    def _spreads(self, total: int) -> bool:
        """Whether that many tasks would leave this process."""
        if self._scheduler:
            return total > 0
        if total < (2 if self._jobs else _FEWEST_TASKS) or (self._jobs or available_cores()) == 1:
            return False
        from anchorprep.runtime.processes import can_fork

        return self._may_spawn or self._pool is not None or can_fork()

    def _spread(self, pool: Pool, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        pending: deque[Future[T]] = deque()

        def next_result() -> T:
            result = pool.result(pending[0])
            self._unfinished.discard(pending.popleft())
            return result

        for task in tasks:
            pending.append(pool.submit(task))
            self._unfinished.add(pending[-1])
            if len(pending) > _TASKS_AHEAD * pool.width:
                yield next_result()
        while pending:
            yield next_result()

    def _pool_for(self, total: int) -> Pool:
        if self._scheduler:
            from anchorprep.runtime.cluster import Cluster

            self._pool = self._pool or Cluster(self._scheduler)
            return self._pool
        width = min(self._jobs or available_cores(), total)
        if self._pool is None or width > self._pool.width:
            from anchorprep.runtime.processes import Processes

            self._close()
            self._pool = Processes(width, self._may_spawn)
        return self._pool

    def _close(self) -> None:
        pool, unfinished = self._pool, list(self._unfinished)
        self._pool, self._unfinished = None, set()
        if pool is not None:
            pool.close(unfinished)


def available_cores(cgroup: str = "/sys/fs/cgroup") -> int:
    """Within this process's affinity, and its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup versions 2 and 1
        with suppress(OSError, ValueError):  # without a quota, it is "max" or −1
            quota, period = (int(word) for name in names for word in Path(cgroup, name).read_text().split())
            if quota > 0:
                return min(cores, ceil(quota / period))
    return cores


def with_progress(results: Iterator[T], total: int, label: str, is_long: bool) -> Iterator[T]:
    """Work that `is_long` as a rule gets its first line at once."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(results, label, total, leave=False, file=sys.stderr)
        return
    due = time.monotonic() + (0 if is_long else _SECONDS_BETWEEN_LINES)
    for done, result in enumerate(results, 1):
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            with suppress(OSError):
                print(f"anchorprep: {label}: {done / total:.0%}", file=sys.stderr, flush=True)
        yield result
