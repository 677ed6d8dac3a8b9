"""Resolving the judge and the rubrics, and naming the metrics that they give."""

from collections.abc import Mapping
from typing import Any

from bench.content.yaml_reader import SourceLocation
from bench.experiment.builtins import AXES, DEFAULT_JUDGE_MODEL, OVERALL, OVERALL_QUALITY, is_identifier
from bench.experiment.loading.prompts import PromptSpecs
from bench.experiment.metric_info import WIN, MetricInfo, info_of
from bench.experiment.model import AgentConfig, Dimension, JudgeConfig, JudgeModel, Rubric
from bench.experiment.schema.experiment import ExperimentSpec, PromptSpec
from bench.experiment.schema.fields import EndpointSpec
from bench.experiment.schema.judge import RubricSpec
from bench.text import suggestion

AXIS_SCALE, SIMILARITY_SCALE = (1, 5), (0, 10)
ADDRESS = ("base_url", "api_key_env")


def resolve_judge(spec: ExperimentSpec, place: SourceLocation) -> JudgeConfig:
    wanted = spec.judge
    defaults = {
        "model": DEFAULT_JUDGE_MODEL,
        "kind": "messages" if spec.agent.kind == "messages" else "claude-code",
    }
    defaults |= {key: getattr(spec.agent, key) for key in ADDRESS}  # transcripts go nowhere that the prompts didn't
    own = _member(wanted, JudgeModel(agent=AgentConfig.model_validate(defaults)))
    panel = [_member(one, own) for one in wanted.panel]
    for index, member in enumerate(panel):
        if member.name in (earlier.name for earlier in panel[:index]):
            raise (place / "panel" / index).error(f"{member.name} is on the panel twice. Choose another model.")
    for agent in (member.agent for member in panel or [own]):
        if isinstance(agent.thinking, int) and agent.max_tokens and agent.max_tokens <= agent.thinking:
            raise place.error("`max_tokens` includes `thinking`, and leaves no room for an answer. Raise it.")
    if len(panel) < 2 and (panel or wanted.debate_rounds):
        raise (place / "panel").error("a panel, and its debate, need at least two judges. List them under `panel`.")
    if wanted.pairwise and len(spec.variants) < 2 and not spec.factors:
        raise (place / "pairwise").error("pairs need two variants. Add one, or remove `pairwise`.")
    axes = _described(list(AXES) if wanted.axes is None else wanted.axes, AXES, place / "axes")
    pairwise = [OVERALL] if wanted.pairwise is True else wanted.pairwise or []
    return JudgeConfig(
        **dict(own),
        axes=axes,
        pairwise=_described(pairwise, {OVERALL: OVERALL_QUALITY} | AXES | axes, place / "pairwise"),
        compliance=wanted.compliance,
        panel=panel,
        debate_rounds=wanted.debate_rounds,
        is_named="judge" in spec.model_fields_set,
    )


def _member(spec: EndpointSpec, parent: JudgeModel) -> JudgeModel:
    given: dict[str, Any] = {
        key: value for key in EndpointSpec.model_fields if (value := getattr(spec, key)) is not None
    }
    # A key goes only to the address that it was named with, and a price is one model's.
    reset: dict[str, Any] = dict.fromkeys((*ADDRESS, "price") if given.keys() & ADDRESS else ())
    reset |= {"price": None} if "model" in given else {}
    agent = parent.agent.model_copy(update=reset | given)
    return JudgeModel(agent=agent, kind_is_chosen=parent.kind_is_chosen or "kind" in given)


def second_judge(judge: JudgeConfig, model: str) -> JudgeModel:
    return _member(EndpointSpec(model=model), judge)


def _described(
    wanted: Mapping[str, str | None] | list[str], known: Mapping[str, str], place: SourceLocation
) -> dict[str, str]:
    axes = {}
    for name, description in (dict.fromkeys(wanted) if isinstance(wanted, list) else wanted).items():
        _require_identifier(name, place / name)
        if description is None and name not in known:
            raise (place / name).error(f"describe the axis {name!r}. {suggestion(name, known)}")
        axes[name] = description or known[name]
    return axes


def _require_identifier(name: str, place: SourceLocation) -> None:
    if not is_identifier(name):
        raise place.error("this name must be made of letters, digits, '_' and '-'. Rename it.")


def resolve_rubrics(
    spec: ExperimentSpec, prompts: PromptSpecs, root: SourceLocation, judge: JudgeConfig
) -> dict[str, Rubric]:
    rubrics = {}
    meanings: dict[str, object] = dict.fromkeys(judge.axes, "an axis")
    for name, (prompt, at) in prompts.items():
        if not (spec.rubric.given() or prompt.rubric.given() or prompt.expected or prompt.expected_behavior):
            continue
        place = (at if prompt.rubric.given() else root) / "rubric"
        rubrics[name] = rubric = _rubric(spec.rubric, prompt, place)
        scales = {key: one.scale for key, one in rubric.dimensions.items()}
        for key, scale in (scales | ({"total": rubric.scale} if rubric.has_total else {})).items():
            if (other := meanings.setdefault(key, scale)) != scale:
                what = other if isinstance(other, str) else "on another scale for an earlier prompt"
                raise (place / "dimensions" / key).error(f"{key!r} is also {what}, so its scores would mix. Rename it.")
    own_names = {
        f"judge.{name}" for name in (*judge.axes, *(key for one in rubrics.values() for key in one.dimensions))
    }
    for name in own_names & _derived(judge, rubrics).keys():
        raise root.error(f"bench uses the name {name!r} itself. Rename that axis or dimension.")
    return rubrics


def _rubric(shared: RubricSpec, prompt: PromptSpec, place: SourceLocation) -> Rubric:
    own = prompt.rubric
    scale, dimensions = own.scale or shared.scale or Rubric().scale, {}
    for layer in (shared, own):
        for name, one in layer.dimensions.items():
            _require_identifier(name, place / "dimensions" / name)
            if one:
                ends = one.scale or layer.scale or shared.scale or Rubric().scale
                dimensions[name] = Dimension(description=one.description, scale=ends, weight=one.weight)
            elif layer is shared or not dimensions.pop(name, None):
                raise (place / "dimensions" / name).error(f"describe the dimension {name!r}.")
    if len({one.weight is None for one in dimensions.values()}) > 1:
        raise (place / "dimensions").error("only some dimensions have a `weight`. Give one to all, or to none.")
    if len(scales := {one.scale for one in dimensions.values()}) == 1:
        scale = scales.pop()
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
        criteria=[one for one in criteria if one not in critical],
        critical=critical,
    )


def win_metric(axis: str) -> str:
    return WIN if axis == OVERALL else f"{WIN}.{axis}"


def judged_metrics(judge: JudgeConfig, rubrics: Mapping[str, Rubric]) -> dict[str, MetricInfo]:
    scales = dict.fromkeys(judge.axes, AXIS_SCALE)
    scales |= {name: one.scale for rubric in rubrics.values() for name, one in rubric.dimensions.items()}
    own = {f"judge.{name}": info_of(f"judge.{name}")._replace(scale=scale) for name, scale in scales.items()}
    return own | _derived(judge, rubrics)


def _derived(judge: JudgeConfig, rubrics: Mapping[str, Rubric]) -> dict[str, MetricInfo]:
    found: dict[str, tuple[str, tuple[int, int]]] = {}
    for rubric in rubrics.values():
        found |= {"judge.total": ("rubric total", rubric.scale)} if rubric.has_total else {}
        found |= {"judge.criteria": ("share of criteria met", (0, 1))} if rubric.criteria else {}
        found |= {"judge.critical": ("pass rate on critical requirements", (0, 1))} if rubric.critical else {}
        if rubric.expected:
            found["judge.match"] = "match with the expected answer", (0, 1)
            found["judge.similarity"] = "similarity to the expected answer", SIMILARITY_SCALE
    found |= {"judge.compliance": ("share of rules followed", (0, 1))} if judge.compliance else {}
    for axis in judge.pairwise:
        found[win_metric(axis)] = info_of(win_metric(axis)).label, (0, 1)
    return {
        name: info_of(name)._replace(label=label, counted=name != "judge.total", scale=scale)
        for name, (label, scale) in found.items()
    }
