"""The user's Python metrics. Their values are stored, since the code that a batch holds is never run."""

from contextlib import suppress
from math import isfinite

from bench.errors import InputError
from bench.experiment.loading.scoring import import_function
from bench.experiment.model import PythonFunction
from bench.store.batch import Batch
from bench.store.records import PythonValue, Run
from bench.text import short_path


class PythonMetrics:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._wanted = {name: metric.python for name, metric in batch.scoring.metrics.items() if metric.python}
        self._functions = {
            name: import_function(batch.loaded_functions[python.fingerprint])
            for name, python in self._wanted.items()
            if python.fingerprint in batch.loaded_functions
        }
        stored = batch.python_values if self._wanted else ()
        self._stored = {(record.run, record.function): record.value for record in stored}
        self.lacking: set[str] = set()  # the metrics that some run has no stored value for

    def of(self, run: Run) -> dict[str, float]:
        """Compute each metric that was loaded from the user's file, and look up the others."""
        values = {}
        for name, python in self._wanted.items():
            key = run.id, python.fingerprint
            if name in self._functions:  # each time, since it may import a file that has changed
                self._store(key, self._call(name, python, run))
            if key not in self._stored:
                self.lacking.add(name)
                continue
            value = self._stored[key]
            if value is not None:
                values[name] = value
        return values

    def _call(self, name: str, python: PythonFunction, run: Run) -> float | None:
        try:
            value = self._functions[name](run)
            return float(value) if value is not None and isfinite(float(value)) else None
        except Exception as error:
            raise InputError(
                f"{short_path(python.file)}: {python.name} failed on the run {run.key}: {error!r}. "
                "It must return a number or None."
            ) from None

    def _store(self, key: tuple[str, str], value: float | None) -> None:
        if key in self._stored and self._stored[key] == value:
            return
        self._stored[key] = value
        run, function = key
        with suppress(OSError):  # the batch may be read-only
            self._batch.python_values.append(PythonValue(run=run, function=function, value=value), sync=False)
