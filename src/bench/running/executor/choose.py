"""Opening the backend that a command asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.errors import InputError
from bench.running.executor.backend import LOCAL, Backend


@contextmanager
def open_backend(address: str | None, say: Callable[[str], None]) -> Iterator[Backend]:
    if address is None:
        yield LOCAL
        return
    try:
        from bench.running.executor.dask.coordinator import connect
    except ModuleNotFoundError:
        raise InputError("--cluster needs Dask. Install bench with its extra: ablation-bench[cluster].") from None
    with connect(address, say) as cluster:
        yield cluster
