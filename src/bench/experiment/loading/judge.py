"""Resolving the judge and the rubrics, and naming the metrics that they give."""

from collections.abc import Mapping
from typing import Any

from bench.content.yaml_reader import SourceLocation
from bench.experiment.agent_kinds import AGENT_KINDS, provider_of
from bench.experiment.builtins import (
    AXES,
    DEFAULT_JUDGE_MODEL,
    OVERALL,
    OVERALL_QUALITY,
    UNMARKED_DEFAULT_JUDGE,
    is_identifier,
)
from bench.experiment.loading.prompts import PromptSpecs
from bench.experiment.loading.sources import Sources
from bench.experiment.metric_info import WIN, MetricInfo, info_of
from bench.experiment.model import AgentConfig, Dimension, Experiment, JudgeConfig, JudgeModel, Rubric
from bench.experiment.schema.experiment import ExperimentSpec, PromptSpec
from bench.experiment.schema.fields import EndpointSpec
from bench.experiment.schema.judge import JudgeSpec, RubricSpec
from bench.experiment.secrets.redaction import redact
from bench.text import suggestion

AXIS_SCALE = (1, 5)
SIMILARITY_SCALE = (0, 10)
SHARE_SCALE = (0, 1)
MAX_SOLUTION_CHARACTERS = 60_000
ADDRESS_KEYS = ("base_url", "api_key_env")


def resolve_judge(spec: ExperimentSpec, place: SourceLocation) -> JudgeConfig:
    wanted = spec.judge
    with place.locate_errors():
        judge = _inherit(wanted, _default_judge(spec), needs_model=not wanted.panel)
    panel = _resolve_panel(wanted, judge, place / "panel")
    for member in panel or [judge]:
        _check_settings(member.agent, place)
    if wanted.pairwise and len(spec.variants) < 2 and not spec.factors:
        raise (place / "pairwise").error("pairs need two variants. Add one, or remove `pairwise`.")

    axes = _describe_axes(list(AXES) if wanted.axes is None else wanted.axes, AXES, place / "axes")
    pairwise = [OVERALL] if wanted.pairwise is True else wanted.pairwise
    known_axes = {OVERALL: OVERALL_QUALITY} | AXES | axes
    return JudgeConfig(
        **dict(judge),
        axes=axes,
        pairwise=_describe_axes(pairwise or [], known_axes, place / "pairwise"),
        compliance=wanted.compliance,
        panel=panel,
        debate_rounds=wanted.debate_rounds,
        is_named="judge" in spec.model_fields_set,
    )


def second_judge(judge: JudgeConfig, model: str) -> JudgeModel:
    return _inherit(EndpointSpec(model=model), judge)


def with_stored_judge(live: Experiment, stored: JudgeConfig) -> Experiment:
    """Keep a batch's default judge while its file names no model. A new default would ask every question again."""
    if not stored.model_is_default and stored.agent.model != UNMARKED_DEFAULT_JUDGE:
        return live

    def kept(member: JudgeModel) -> JudgeModel:
        if not member.model_is_default:
            return member
        return member.model_copy(update={"agent": member.agent.model_copy(update={"model": stored.agent.model})})

    judge = live.scoring.judge
    panel = [kept(member) for member in judge.panel]
    scoring = live.scoring.model_copy(update={"judge": kept(judge).model_copy(update={"panel": panel})})
    return live.model_copy(update={"scoring": scoring})


def _default_judge(spec: ExperimentSpec) -> JudgeModel:
    """Put the judge at the agent's endpoint, so that transcripts go nowhere that the prompts didn't."""
    agent = spec.agent
    kind = agent.kind if agent.kind and AGENT_KINDS[agent.kind].is_direct else "claude-code"
    default_model = provider_of(kind).judge_model
    settings = AgentConfig(
        kind=kind,
        model=default_model or _first_model(spec),
        base_url=agent.base_url,
        api_key_env=agent.api_key_env,
        price=None if default_model else agent.price,
    )
    return JudgeModel(agent=settings, model_is_default=bool(default_model))


def _first_model(spec: ExperimentSpec) -> str:
    """Find the first model that the experiment runs. If it names none, loading its variants will fail."""
    variants = list(spec.variants.values())
    for levels in spec.factors.values():
        variants += levels.values()
    models = [spec.agent.model, *(variant.agent.model for variant in variants)]
    return next(filter(None, models), DEFAULT_JUDGE_MODEL)


def _resolve_panel(wanted: JudgeSpec, parent: JudgeModel, place: SourceLocation) -> list[JudgeModel]:
    panel: list[JudgeModel] = []
    for index, member_spec in enumerate(wanted.panel):
        with (place / index).locate_errors():
            member = _inherit(member_spec, parent)
        if any(member.name == earlier.name for earlier in panel):
            raise (place / index).error(f"{member.name} is on the panel twice. Choose another model.")
        panel.append(member)
    if len(panel) < 2 and (panel or wanted.debate_rounds):
        raise place.error("a panel, and its debate, need at least two judges. List them under `panel`.")
    return panel


def _inherit(spec: EndpointSpec, parent: JudgeModel, *, needs_model: bool = True) -> JudgeModel:
    """Lay a judge's own keys over those of its parent: the default judge, or for a panel's member the `judge`."""
    given: dict[str, Any] = {key: getattr(spec, key) for key in EndpointSpec.model_fields}
    given = {key: value for key, value in given.items() if value is not None}
    if spec.kind and provider_of(spec.kind) != parent.agent.traits.provider:
        # No address, key or setting of one provider's API is meant for another's.
        default_model = provider_of(spec.kind).judge_model
        parent = JudgeModel(agent=AgentConfig(model=default_model or ""), model_is_default=bool(default_model))
    if needs_model and not (spec.model or parent.agent.model):
        raise ValueError(f"the {spec.kind or parent.agent.kind} judge has no default model. Add `model`.")

    cleared: dict[str, Any] = {}
    if given.keys() & ADDRESS_KEYS:  # a key goes only to the address that it was named with
        cleared = dict.fromkeys((*ADDRESS_KEYS, "price"))
    if spec.model:  # a price is one model's
        cleared["price"] = None
    return JudgeModel(
        agent=parent.agent.model_copy(update=cleared | given),
        kind_is_chosen=parent.kind_is_chosen or spec.kind is not None,
        model_is_default=parent.model_is_default and spec.model is None,
    )


def _check_settings(agent: AgentConfig, place: SourceLocation) -> None:
    for key in agent.traits.unsupported_keys:
        if key in EndpointSpec.model_fields and getattr(agent, key) is not None:
            raise place.error(f"the {agent.kind} judge can't use `{key}`. Remove it, or use another `kind`.")
    if isinstance(agent.thinking, int) and agent.max_tokens and agent.max_tokens <= agent.thinking:
        raise place.error("`max_tokens` includes `thinking`, and leaves no room for an answer. Raise it.")


def _describe_axes(
    wanted: Mapping[str, str | None] | list[str], known: Mapping[str, str], place: SourceLocation
) -> dict[str, str]:
    """Give each axis its description: its own, or else the known one of that name."""
    if isinstance(wanted, list):
        wanted = dict.fromkeys(wanted)
    axes = {}
    for name, description in wanted.items():
        _require_identifier(name, place / name)
        if description is None and name not in known:
            raise (place / name).error(f"describe the axis {name!r}. {suggestion(name, known)}")
        axes[name] = description or known[name]
    return axes


def _require_identifier(name: str, place: SourceLocation) -> None:
    if not is_identifier(name):
        raise place.error("this name must be made of letters, digits, '_' and '-'. Rename it.")


def resolve_rubrics(
    spec: ExperimentSpec, prompts: PromptSpecs, root: SourceLocation, judge: JudgeConfig, sources: Sources
) -> dict[str, Rubric]:
    """Return the rubric of each prompt that has one."""
    rubrics = {}
    scales: dict[str, tuple[int, int]] = {}
    for name, (prompt, prompt_place) in prompts.items():
        if not (spec.rubric.given() or prompt.rubric.given() or prompt.expected or prompt.expected_behavior):
            continue
        place = (prompt_place if prompt.rubric.given() else root) / "rubric"
        rubrics[name] = _merge_rubrics(spec.rubric, prompt, place)
        _refuse_mixed_scores(rubrics[name], judge, scales, place / "dimensions")
    if spec.judge.solution:
        for name, patch in _solution_patches(prompts, root / "judge" / "solution", sources).items():
            rubrics[name] = rubrics.get(name, Rubric()).model_copy(update={"solution": patch})

    derived = _derived_metrics(judge, rubrics)
    for name in _own_scales(judge, rubrics):
        metric = f"judge.{name}"
        if metric in derived:
            raise root.error(f"bench uses the name {metric!r} itself. Rename that axis or dimension.")
    return rubrics


def _solution_patches(prompts: PromptSpecs, place: SourceLocation, sources: Sources) -> dict[str, str]:
    """Read the patch of each prompt's solution, for the judge to compare the agent's change with."""
    patches = {}
    for name, (prompt, prompt_place) in prompts.items():
        if prompt.solution and prompt.solution.patch:
            text = "".join(sources.patches(prompt.solution.patch, prompt_place / "solution" / "patch"))
            patches[name], _ = redact(text[:MAX_SOLUTION_CHARACTERS])
    if not patches:
        raise place.error("no prompt has a patch as its `solution`. Give them one, or remove this.")
    return patches


def _refuse_mixed_scores(
    rubric: Rubric, judge: JudgeConfig, earlier_scales: dict[str, tuple[int, int]], place: SourceLocation
) -> None:
    """Refuse a name that already stands for another score. The rubric's scales are added to `earlier_scales`."""
    scales = {name: dimension.scale for name, dimension in rubric.dimensions.items()}
    if rubric.has_total:
        scales["total"] = rubric.scale
    for name, scale in scales.items():
        if name in judge.axes:
            raise (place / name).error(f"{name!r} is also an axis, so its scores would mix. Rename it.")
        if earlier_scales.setdefault(name, scale) != scale:
            raise (place / name).error(
                f"{name!r} is also on another scale for an earlier prompt, so its scores would mix. Rename it."
            )


def _merge_rubrics(shared: RubricSpec, prompt: PromptSpec, place: SourceLocation) -> Rubric:
    """Add a prompt's own rubric to the experiment's."""
    own = prompt.rubric
    dimensions = _merge_dimensions(shared, own, place / "dimensions")
    scale = own.scale or shared.scale or Rubric().scale
    dimension_scales = {dimension.scale for dimension in dimensions.values()}
    if len(dimension_scales) == 1:
        scale = dimension_scales.pop()
    critical = list(dict.fromkeys([*shared.critical, *own.critical]))
    criteria = dict.fromkeys([*shared.criteria, *own.criteria, *prompt.expected_behavior])
    guidelines = "\n\n".join(filter(None, [shared.guidelines, own.guidelines])) or None
    if guidelines and not (dimensions or criteria or critical):
        dimensions = {OVERALL: Dimension(description=OVERALL_QUALITY, scale=scale)}
    return Rubric(
        dimensions=dimensions,
        scale=scale,
        guidelines=guidelines,
        expected=prompt.expected,
        criteria=[criterion for criterion in criteria if criterion not in critical],
        critical=critical,
    )


def _merge_dimensions(shared: RubricSpec, own: RubricSpec, place: SourceLocation) -> dict[str, Dimension]:
    dimensions = {}
    for rubric in (shared, own):
        for name, spec in rubric.dimensions.items():
            _require_identifier(name, place / name)
            if spec:
                scale = spec.scale or rubric.scale or shared.scale or Rubric().scale
                dimensions[name] = Dimension(description=spec.description, scale=scale, weight=spec.weight)
            elif name in dimensions:  # a prompt's `null` removes one of the experiment's
                del dimensions[name]
            else:
                raise (place / name).error(f"describe the dimension {name!r}.")
    has_weight = [dimension.weight is not None for dimension in dimensions.values()]
    if any(has_weight) and not all(has_weight):
        raise place.error("only some dimensions have a `weight`. Give one to all, or to none.")
    return dimensions


def win_metric(axis: str) -> str:
    return WIN if axis == OVERALL else f"{WIN}.{axis}"


def judged_metrics(judge: JudgeConfig, rubrics: Mapping[str, Rubric]) -> dict[str, MetricInfo]:
    metrics = {}
    for name, scale in _own_scales(judge, rubrics).items():
        metric = f"judge.{name}"
        metrics[metric] = info_of(metric)._replace(scale=scale)
    return metrics | _derived_metrics(judge, rubrics)


def _own_scales(judge: JudgeConfig, rubrics: Mapping[str, Rubric]) -> dict[str, tuple[int, int]]:
    """Return the scale of each axis and dimension, by its name."""
    scales = dict.fromkeys(judge.axes, AXIS_SCALE)
    for rubric in rubrics.values():
        scales |= {name: dimension.scale for name, dimension in rubric.dimensions.items()}
    return scales


def _derived_metrics(judge: JudgeConfig, rubrics: Mapping[str, Rubric]) -> dict[str, MetricInfo]:
    """Describe the judged metrics that bench names itself."""
    labels: dict[str, tuple[str, tuple[int, int]]] = {}  # each with its scale
    for rubric in rubrics.values():
        if rubric.has_total:
            labels["judge.total"] = ("rubric total", rubric.scale)
        if rubric.criteria:
            labels["judge.criteria"] = ("share of criteria met", SHARE_SCALE)
        if rubric.critical:
            labels["judge.critical"] = ("pass rate on critical requirements", SHARE_SCALE)
        if rubric.expected:
            labels["judge.match"] = ("match with the expected answer", SHARE_SCALE)
            labels["judge.similarity"] = ("similarity to the expected answer", SIMILARITY_SCALE)
        if rubric.solution:
            labels["judge.same_change"] = ("match with the real change", SHARE_SCALE)
    if judge.compliance:
        labels["judge.compliance"] = ("share of rules followed", SHARE_SCALE)
    for axis in judge.pairwise:
        metric = win_metric(axis)
        labels[metric] = (info_of(metric).label, SHARE_SCALE)
    return {
        name: info_of(name)._replace(label=label, counted=name != "judge.total", scale=scale)
        for name, (label, scale) in labels.items()
    }
