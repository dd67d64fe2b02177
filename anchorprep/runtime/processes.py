"""A pool of local processes that outlives any of them.

The standard pool shares one pipe, and hangs if a worker is killed while writing to it. Here each has its own.
"""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from anchorprep.runtime import s3

T = TypeVar("T")


def can_fork() -> bool:
    """Forking is quick and asks nothing of the main script, but is not safe beside threads such as PyTorch's.

    NumPy's threads do no harm, and telling them apart lets a Python program read a large file on all its cores.
    """
    threads = threading.enumerate()
    is_alone = all(thread.name in ("MainThread", "tqdm_monitor") for thread in threads)
    if sys.platform != "linux" or not is_alone or s3.is_in_use() or multiprocessing.current_process().daemon:
        return False
    if _thread_count() <= len(threads):
        return True
    with warnings.catch_warnings(action="ignore"):  # some threads, such as NumPy's, stop when the process forks
        if not (child := os.fork()):
            os._exit(0)
    os.waitpid(child, 0)
    return _thread_count() <= len(threads)


def _thread_count() -> int:
    """With those that Python does not know of, but for that of pyarrow's allocator, which is made for forking."""
    count = 0
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # it has just ended
            count += not name.read_bytes().startswith(b"jemalloc")
    return count


class Processes:
    """Each thread relays tasks to a process. When one dies, this process takes over its share."""

    def __init__(self, count: int, may_spawn: bool) -> None:
        self.width, self._threads = count, ThreadPoolExecutor(count)
        context: Any = multiprocessing.get_context("spawn" if may_spawn and not can_fork() else "fork")
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._processes = []
        self._closing = False
        for _ in range(count):
            ours, theirs = context.Pipe()
            self._processes.append(context.Process(target=_serve, args=(theirs,), daemon=True))
            self._processes[-1].start()
            theirs.close()
            self._idle.put(ours)

    def submit(self, task: Callable[[], T]) -> Future[T]:
        return self._threads.submit(self._relay, task)

    def result(self, future: Future[T]) -> T:
        return future.result()

    def close(self, unfinished: list[Future[Any]]) -> None:
        """Stops at once: whoever leaves the pool has all the results that they want."""
        self._closing = True
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            process.join()

    def _relay(self, task: Callable[[], Any]) -> Any:
        connection = self._idle.get()
        try:
            connection.send(task)
            result, error = connection.recv()
        except (EOFError, OSError):
            return None if self._closing else task()
        finally:
            self._idle.put(connection)
        if error is not None:
            raise error
        return result


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            connection.send(_outcome(connection.recv()))
        except (EOFError, OSError):
            return


def _outcome(task: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return task(), None
    except Exception as error:
        return None, error


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
