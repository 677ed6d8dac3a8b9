"""How to spend one sitting, and so which runs it makes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.experiment.schedule import PlannedRun
from bench.text import suggestion


@dataclass(frozen=True)
class Options:
    jobs: int | None = None
    judge: bool = False  # judge each run as it ends
    until: float | None = None  # start nothing after this time
    max_runs: int | None = None
    where: Mapping[str, str] = field(default_factory=dict)  # only prompts with this id or metadata
    only: Sequence[str] = ()  # only these variants or groups
    cluster: str | None = None  # a Dask scheduler's address

    def as_arguments(self) -> list[str]:
        """Those that a command to go on should repeat."""
        words = ["--judge"] * self.judge + [f"--where={key}={value}" for key, value in self.where.items()]
        return words + [f"--only={name}" for name in self.only] + [f"--cluster={self.cluster}"] * bool(self.cluster)


def choose(experiment: Experiment, slots: list[PlannedRun], finished: set[str], options: Options) -> list[PlannedRun]:
    prompts, variants = _prompts(experiment, options.where), _variants(experiment, options.only)
    wanted = (
        planned_run
        for planned_run in slots
        if planned_run.prompt in prompts and (not variants or planned_run.variant in variants)
    )
    return [planned_run for planned_run in wanted if planned_run.key not in finished][: options.max_runs]


def _variants(experiment: Experiment, only: Sequence[str]) -> set[str]:
    if only and experiment.ablation:
        raise InputError("--only: an ablation's runs go together. Use --max-runs.")
    groups: dict[str, list[str]] = {}
    for variant in experiment.variants.values():
        groups.setdefault(variant.group or variant.name, []).append(variant.name)
    known = groups | {name: [name] for name in experiment.variants}
    given = [only] if isinstance(only, str) else only
    names = [name.strip() for one in given for name in ([one] if one in known else one.split(","))]
    for name in (name for name in names if name not in known):
        raise InputError(f"--only: there is no variant or group {name!r}. {suggestion(name, known)}")
    return {variant for name in names for variant in known[name]}


def _prompts(experiment: Experiment, where: Mapping[str, str]) -> Collection[str]:
    facts = {name: {"id": name, **prompt.metadata} for name, prompt in experiment.prompts.items()}
    for key, wanted in where.items():
        if not (values := {name: one[key] for name, one in facts.items() if key in one}):
            known = {name for one in facts.values() for name in one}
            raise InputError(f"--where: no prompt has {key!r}. {suggestion(key, known)}")
        spelled = {
            name: [str(v).casefold() for v in (value if isinstance(value, list) else [value])]
            for name, value in values.items()
        }
        facts = {name: facts[name] for name, some in spelled.items() if wanted.casefold() in some}
        if not facts:
            fix = suggestion(wanted, {value for some in spelled.values() for value in some})
            raise InputError(f"--where: no prompt has {key}={wanted}. {fix}")
    return facts.keys()
