"""The options of one invocation, and which runs they select."""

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
        """List the options that a command to continue the batch should repeat."""
        words = ["--judge"] if self.judge else []
        words += [f"--where={key}={value}" for key, value in self.where.items()]
        words += [f"--only={name}" for name in self.only]
        if self.cluster:
            words.append(f"--cluster={self.cluster}")
        return words


def choose(experiment: Experiment, plan: list[PlannedRun], finished: set[str], options: Options) -> list[PlannedRun]:
    """Select the unfinished runs that --where, --only and --max-runs allow."""
    prompts = _prompts(experiment, options.where)
    variants = _variants(experiment, options.only)
    chosen = [run for run in plan if run.prompt in prompts and run.key not in finished]
    if variants:
        chosen = [run for run in chosen if run.variant in variants]
    return chosen[: options.max_runs]


def _variants(experiment: Experiment, only: Sequence[str]) -> set[str]:
    if only and experiment.ablation:
        raise InputError("--only: an ablation's runs go together. Use --max-runs.")
    groups: dict[str, list[str]] = {}
    for variant in experiment.variants.values():
        groups.setdefault(variant.group or variant.name, []).append(variant.name)
    known = groups | {name: [name] for name in experiment.variants}
    arguments = [only] if isinstance(only, str) else only
    selected = set()
    for argument in arguments:
        names = [argument] if argument in known else argument.split(",")
        for name in map(str.strip, names):
            if name not in known:
                raise InputError(f"--only: there is no variant or group {name!r}. {suggestion(name, known)}")
            selected.update(known[name])
    return selected


def _prompts(experiment: Experiment, where: Mapping[str, str]) -> Collection[str]:
    remaining = {name: {"id": name, **prompt.metadata} for name, prompt in experiment.prompts.items()}
    for key, wanted in where.items():
        values = {name: _as_texts(metadata[key]) for name, metadata in remaining.items() if key in metadata}
        if not values:
            known_keys = set().union(*remaining.values())
            raise InputError(f"--where: no prompt has {key!r}. {suggestion(key, known_keys)}")
        remaining = {name: remaining[name] for name, texts in values.items() if wanted.casefold() in texts}
        if not remaining:
            known_values = set().union(*values.values())
            raise InputError(f"--where: no prompt has {key}={wanted}. {suggestion(wanted, known_values)}")
    return remaining.keys()


def _as_texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [str(item).casefold() for item in items]
