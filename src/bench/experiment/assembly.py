"""From a finished draft to a Variant: imports gathered, sections dropped, and files laid out."""

import re

from bench.experiment.document import Place
from bench.experiment.draft import Draft
from bench.experiment.factors import Cell
from bench.experiment.files import Overlay, overlaid, user_config_folder
from bench.experiment.instructions import Dropper, gather, survivors
from bench.experiment.kinds import OTHERS, agent_of, out_of_reach
from bench.experiment.model import Variant
from bench.experiment.schema.experiment import ExperimentSpec
from bench.experiment.sources import Sources
from bench.words import suggestion


def assemble(name: str, cell: Cell, draft: Draft, spec: ExperimentSpec, root: Place, sources: Sources) -> Variant:
    place, contents = root / "factors" if cell.levels else root / "variants" / name, sources.contents
    agent = agent_of(draft, spec, root, place)
    drop = Dropper(list(draft.drops))
    user = {"CLAUDE.md": draft.texts["user_claude_md"]} if "user_claude_md" in draft.texts else {}
    user |= {f"rules/{_neutral(key, draft, spec)}.md": rule for key, rule in draft.rules.items()}
    project = {"CLAUDE.md": draft.texts["claude_md"]} if "claude_md" in draft.texts else {}
    for path, instruction in draft.named_instructions.items() if agent.kind in OTHERS else ():
        (user if path.startswith("~/") else project)[re.sub("^~", "home", path)] = instruction
    with place.blamed():
        scopes = {"config": gather(user, drop), "workspace": gather(project, drop)}
        system = {key: drop(text.text) for key, text in draft.texts.items() if key.endswith("system_prompt")}
    for section in (section for section in draft.drops if section not in drop.found):
        fix = suggestion(section, dict.fromkeys(drop.titles))
        raise draft.drops[section].error(f"no instruction file of {name!r} has a section {section!r}. {fix}")

    delivered = {
        scope: {path: contents.add_text(text) for path, text in found.texts.items()} for scope, found in scopes.items()
    }
    sources.paths.update(path for found in scopes.values() for path in found.imported)
    trees = [draft.other_config, *draft.skills.values(), *draft.subagents.values(), delivered["config"]]
    config = {path: file for tree in trees for path, file in tree.items()}
    workspace: Overlay = {**draft.files, **delivered["workspace"]}
    readable = {
        path: contents.text(file)
        for path, file in (*config.items(), *workspace.items())
        if drop.dropped and file and (path.endswith(".md") or path in scopes["config"].texts)
    }
    unresolved = [f"the import {one} (no such file)" for one in scopes["config"].unresolved]
    origins = {f"{scope}/{path}": file for scope, found in scopes.items() for path, file in found.sources.items()}
    origins |= {key: file for key in system if (file := draft.texts[key].file)}
    return Variant(
        name=name,
        agent=agent,
        group=draft.group,
        config=config,
        workspace=workspace,
        elsewhere=overlaid({}, draft.elsewhere),
        plugins=draft.plugins,
        settings=draft.settings,
        mcp_servers=draft.mcp_servers,
        system_prompt=system.get("system_prompt"),
        append_system_prompt=system.get("append_system_prompt"),
        patches=draft.patches,
        setup=draft.setup,
        instructions=[f"{scope}/{path}" for scope, found in scopes.items() for path in found.at_start],
        left_out=draft.left_out + unresolved,
        origins={path: str(file) for path, file in origins.items()},
        levels=cell.levels,
        dropped="".join(drop.dropped),
        notes=survivors("".join(drop.dropped), readable | system) + out_of_reach(draft, agent),
    )


def _neutral(rule: str, draft: Draft, spec: ExperimentSpec) -> str:
    """The model sees each rule's file name, which mustn't give the variant away."""
    is_swapped = spec.isolation == "swap" and (user_config_folder() / f"rules/{rule}.md").exists()
    if not is_swapped and rule.casefold() in (name.casefold() for name in spec.variants):
        return f"rule-{list(draft.rules).index(rule) + 1}"
    return rule
