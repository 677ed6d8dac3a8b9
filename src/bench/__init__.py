"""Measure what each part of a coding agent's configuration really does.

batch = bench.run("experiment.yaml")
bench.judge(batch)
table = bench.scores(batch)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.errors import BenchError, InputError, Stopped
    from bench.progress import Observer
    from bench.store.records import Run
    from bench.workflows.ablate import ablate
    from bench.workflows.calibrate import calibrate
    from bench.workflows.check import check
    from bench.workflows.dashboard import dashboard
    from bench.workflows.export import export
    from bench.workflows.importing import import_files
    from bench.workflows.judge import judge
    from bench.workflows.mine import mine_prompts, mine_setpoints
    from bench.workflows.mine_tasks import mine_tasks
    from bench.workflows.plan import plan
    from bench.workflows.report import report
    from bench.workflows.run import resume, run
    from bench.workflows.scores import scores
    from bench.workflows.support.inputs import load
    from bench.workflows.support.options import Options

__all__ = [
    "BenchError",
    "InputError",
    "Observer",
    "Options",
    "Run",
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
    "mine_tasks",
    "plan",
    "report",
    "resume",
    "run",
    "scores",
]

_HOMES = {
    "errors": ("BenchError", "InputError", "Stopped"),
    "store.records": ("Run",),
    "progress": ("Observer",),
    "workflows.ablate": ("ablate",),
    "workflows.calibrate": ("calibrate",),
    "workflows.check": ("check",),
    "workflows.dashboard": ("dashboard",),
    "workflows.export": ("export",),
    "workflows.importing": ("import_files",),
    "workflows.support.inputs": ("load",),
    "workflows.judge": ("judge",),
    "workflows.mine": ("mine_prompts", "mine_setpoints"),
    "workflows.mine_tasks": ("mine_tasks",),
    "workflows.plan": ("plan",),
    "workflows.report": ("report",),
    "workflows.scores": ("scores",),
    "workflows.support.options": ("Options",),
    "workflows.run": ("resume", "run"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `bench --help` doesn't wait for pandas."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bench.{module}"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
