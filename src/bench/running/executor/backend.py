"""Where a command's calls are made: on this machine, or on a cluster's workers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from bench.running.executor.local import ExecutorCallbacks, ExecutorConfig, LocalExecutor, open_executor

T = TypeVar("T")


class Backend:
    """This machine. A cluster has the same methods."""

    slots: int | None = None  # calls that it can take at once, if it knows

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        return [function()]

    def executor(
        self, executor_config: ExecutorConfig, callbacks: ExecutorCallbacks
    ) -> AbstractContextManager[LocalExecutor]:
        return open_executor(executor_config, callbacks)


LOCAL = Backend()
