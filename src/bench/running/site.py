"""Where a command's calls are made: on this machine, or on a cluster's workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from bench.errors import InputError
from bench.running.workshop import Commission, Listener, Workshop, open_workshop

T = TypeVar("T")


class Site:
    """This machine. A cluster has the same methods."""

    slots: int | None = None  # calls that it can take at once, if it knows

    def on_each_machine(self, function: Callable[[], T]) -> list[T]:
        return [function()]

    def workshop(self, commission: Commission, listener: Listener) -> AbstractContextManager[Workshop]:
        return open_workshop(commission, listener)


HERE = Site()


@contextmanager
def site_at(address: str | None, say: Callable[[str], None]) -> Iterator[Site]:
    if address is None:
        yield HERE
        return
    try:
        from bench.running.cluster.coordinator import connect
    except ModuleNotFoundError:
        raise InputError("--cluster needs Dask. Install bench with its extra: ablation-bench[cluster].") from None
    with connect(address, say) as cluster:
        yield cluster
