"""A Dask cluster as a pool of workers, which fails with a cause rather than wait for ever."""

import logging
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from anchorprep import __version__
from anchorprep.errors import InputError

T = TypeVar("T")

_WAIT_SECONDS = 30  # for the scheduler and a first worker to appear, and for running tasks to end
_POLL_SECONDS = 1
_PING_SECONDS = 20  # a scheduler that is silent for so long has gone
_CLOSE_SECONDS = 5
# Evaluated on each worker. A function of ours could not even be unpacked where anchorprep is missing.
_VERSION_THERE = "__import__('importlib.util').util.find_spec('anchorprep') and __import__('anchorprep').__version__"


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--scheduler needs Dask; in the checkout, run: pip install ".[dask]"') from None
        logging.disable()  # Dask logs a traceback for each lost connection. What matters of those is raised here.
        self._address, self._client, self._is_lost = address, None, False
        try:
            self._client = Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_WAIT_SECONDS)
            versions = self._client.run(eval, _VERSION_THERE, {}, on_error="return")
        except (OSError, ValueError) as error:
            self.close([])
            raise InputError(f"{address}: {error}; start `dask scheduler` and at least one `dask worker`") from None
        for worker, version in versions.items():
            if version != __version__:
                self.close([])
                found = f"has {version}" if isinstance(version, str) else "cannot import it"
                raise InputError(f"{address}: every worker needs anchorprep {__version__}, but {worker} {found}")
        self.width: int = sum(self._client.nthreads().values())
        self._executor: Executor = self._client.get_executor(pure=False, retries=2)

    def submit(self, task: Any) -> Future[Any]:
        try:
            return self._executor.submit(task)
        except Exception:
            self._require_scheduler()
            raise

    def result(self, future: Future[T]) -> T:
        while not future.done():
            if not wait([future], _POLL_SECONDS).done:
                self._require_scheduler()
        try:
            return future.result()
        except Exception as error:
            if "No such file" in str(error):
                raise InputError(f"{error}, on a worker; sources must be on S3 or on a disk that all share") from None
            if isinstance(error, InputError):
                raise
            self._require_scheduler()
            raise InputError(f"{self._address}: a task failed on the cluster: {error!r}") from None

    def _require_scheduler(self) -> None:
        client: Any = self._client
        with suppress(Exception):  # Dask has many ways to say that a connection has closed
            if client.status == "running":
                client.sync(client.scheduler.identity, callback_timeout=_PING_SECONDS)
                return
        self._is_lost = True
        raise InputError(f"{self._address}: lost the connection to the Dask scheduler; start it again, and rerun")

    def close(self, unfinished: list[Future[Any]]) -> None:
        """Dask cannot stop a running task. Those must end first, or they might write after the output is tidied."""
        if not self._is_lost:
            wait(unfinished, _WAIT_SECONDS)
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=_CLOSE_SECONDS)
