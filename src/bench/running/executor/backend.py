"""Where a command's calls are made: on this machine, or on the workers of a Dask cluster."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from bench.running.executor.local import open_executor
from bench.running.executor.protocol import Executor, ExecutorCallbacks, ExecutorConfig

T = TypeVar("T")


class Backend(Protocol):
    @property
    def slots(self) -> int | None:
        """How many calls a Dask cluster can take at once. None on this machine."""

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        """Call the function on each machine that will make calls, and list the results."""

    def executor(self, config: ExecutorConfig, callbacks: ExecutorCallbacks) -> AbstractContextManager[Executor]:
        """Open an executor for one invocation."""


class LocalBackend:
    slots = None

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        return [function()]

    def executor(self, config: ExecutorConfig, callbacks: ExecutorCallbacks) -> AbstractContextManager[Executor]:
        return open_executor(config, callbacks)


LOCAL: Backend = LocalBackend()
