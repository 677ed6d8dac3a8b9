"""Measure what each part of a coding agent's configuration really does.

batch = bench.run("experiment.yaml")
bench.judge(batch)
table = bench.scores(batch)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.errors import BenchError, InputError, Stopped
    from bench.running.job import Observer
    from bench.studies.ablate import ablate
    from bench.studies.calibrate import calibrate
    from bench.studies.check import check
    from bench.studies.dashboard import dashboard
    from bench.studies.export import export
    from bench.studies.importing import import_files
    from bench.studies.inputs import load
    from bench.studies.judge import judge
    from bench.studies.mine import mine_prompts, mine_setpoints
    from bench.studies.options import Options
    from bench.studies.plan import plan
    from bench.studies.report import report
    from bench.studies.run import resume, run
    from bench.studies.scoring import scores

__all__ = [
    "BenchError",
    "InputError",
    "Observer",
    "Options",
    "Stopped",
    "ablate",
    "calibrate",
    "check",
    "dashboard",
    "export",
    "import_files",
    "judge",
    "load",
    "mine_prompts",
    "mine_setpoints",
    "plan",
    "report",
    "resume",
    "run",
    "scores",
]

_HOMES = {
    "errors": ("BenchError", "InputError", "Stopped"),
    "running.job": ("Observer",),
    "studies.ablate": ("ablate",),
    "studies.calibrate": ("calibrate",),
    "studies.check": ("check",),
    "studies.dashboard": ("dashboard",),
    "studies.export": ("export",),
    "studies.importing": ("import_files",),
    "studies.inputs": ("load",),
    "studies.judge": ("judge",),
    "studies.mine": ("mine_prompts", "mine_setpoints"),
    "studies.plan": ("plan",),
    "studies.report": ("report",),
    "studies.scoring": ("scores",),
    "studies.options": ("Options",),
    "studies.run": ("resume", "run"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `bench --help` doesn't wait for pandas."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bench.{module}"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
