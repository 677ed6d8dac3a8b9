"""The page that edits an experiment."""

import difflib
import re
from contextlib import suppress
from itertools import groupby
from typing import Any

import yaml
from starlette.responses import Response

from bench.content import yaml_edits
from bench.content.files import fingerprint
from bench.errors import InputError
from bench.experiment.model import Experiment
from bench.reporting.sections import transcripts
from bench.web.request import PageRequest
from bench.web.state.editor import Conflict, Editor
from bench.workflows.support.consent import credentials

SETTINGS = {
    "agent.model": "Model",
    "agent.effort": "Effort",
    "samples": "Samples",
    "budget_usd": "Budget in dollars",
    "primary": "Primary metric",
    "baseline": "Baseline",
}
SECTIONS = {
    **dict.fromkeys(("variants", "factors"), "Variants"),
    "prompts": "Prompts",
    **dict.fromkeys(("rubric", "judge"), "Rubric and judge"),
    **dict.fromkeys(("primary", "goals", "margins", "metrics", "setpoints", "baseline"), "Scoring"),
}
FIRST_SECTION = "Agent and limits"


def show(visit: PageRequest) -> Response:
    editor = Editor(visit.experiment_file())
    texts, versions = editor.shown(), {name: one.version for name, one in editor.files.items()}
    return _page(visit, editor, texts, versions, editor.experiment, editor.error)


def submit(visit: PageRequest) -> Response:
    editor = Editor(visit.experiment_file())
    names = [key.removeprefix("version:") for key in visit.values if key.startswith("version:")]
    texts = {name: _joined(visit, name) for name in names}
    versions = {name: visit.get(f"version:{name}") for name in names}
    try:
        if editor.name not in texts:
            raise InputError("the form is incomplete. Open the page again.")
        texts |= _with_fields(visit, editor, texts)
        changed = {name: text for name, text in texts.items() if fingerprint(text) != visit.get(f"shown:{name}")}
        for name in changed.keys() - editor.files.keys():
            raise InputError(f"{name} is no longer part of this experiment. Copy your text, and open the page again.")
        if (name := visit.get("replace")) in editor.files:
            versions[name] = visit.get("replaced_version")
        elif visit.get("action") != "save":
            return _page(visit, editor, texts, versions, editor.check(changed), None)
        editor.save(changed, versions)
    except InputError as error:
        texts = {name: editor.without_new_secrets(name, text) for name, text in texts.items()}
        return _page(visit, editor, texts, versions, None, error)
    return visit.go_to("edit", file=editor.name, saved=1)


def _joined(visit: PageRequest, name: str) -> str:
    """A piece whose last line break was deleted mustn't run into the next."""
    pieces = [visit.get(f"text:{name}:{number}") for number in range(min(visit.number(f"pieces:{name}"), 1000))]
    *most, last = [piece for piece in pieces if piece] or [""]
    return "".join(piece if piece.endswith("\n") else piece + "\n" for piece in most) + last


def _with_fields(visit: PageRequest, editor: Editor, texts: dict[str, str]) -> dict[str, str]:
    """The small fields are short ways to edit the same text."""
    texts, name = dict(texts), editor.name
    try:
        for key in (key for key in SETTINGS if visit.get(key).strip() != visit.get(f"was:{key}")):
            if not (value := visit.get(key).strip()):
                raise InputError(f"to remove `{key}`, delete it from the text.")
            texts[name] = yaml_edits.with_value(texts[name], key.split("."), value)
        if variant := visit.get("variant_name").strip():
            if yaml_edits.node_at(texts[name], ["variants", variant]):
                raise InputError(f"there is a variant {variant!r} already. Choose another name.")
            keys: dict[str, Any] = {"extends": parent} if (parent := visit.get("variant_extends")) else {}
            keys |= {"rules": {"added": {"text": rule}}} if (rule := visit.get("variant_rule").strip()) else {}
            texts[name] = yaml_edits.with_value(texts[name], ["variants", variant], keys)
        elif visit.get("variant_rule").strip():
            raise InputError("the new variant has no name. Give it one.")
        if prompt := visit.get("prompt").strip():
            texts |= editor.with_prompt(texts, prompt)
    except yaml.YAMLError:
        editor.check({name: texts[name]})  # which says where
        raise InputError("the prompts file isn't valid YAML. Correct it first.") from None
    except ValueError as error:
        raise InputError(f"the small fields can't change this file, since {error}. Edit its text.") from None
    visit.values["applied"] = "yes"
    return texts


def _page(
    visit: PageRequest,
    editor: Editor,
    texts: dict[str, str],
    versions: dict[str, str],
    experiment: Experiment | None,
    error: InputError | None,
) -> Response:
    message = editor.without_new_secrets("", editor.masked(str(error))) if error else ""
    files = [
        {
            "name": name,
            "version": versions[name],
            "shown": visit.get(f"shown:{name}") or fingerprint(text),
            "pieces": _pieces(name, text, message, is_main=name == editor.name),
        }
        for name, text in texts.items()
    ]
    conflict = None
    if isinstance(error, Conflict):
        on_disk = editor.shown()[error.name].splitlines()
        lines = list(difflib.unified_diff(on_disk, texts[error.name].splitlines(), n=2, lineterm=""))[2:]
        conflict = {"name": error.name, "version": editor.files[error.name].version, "lines": lines}
    diffs = transcripts.diffs(experiment, experiment.scoring.baseline) if experiment else {}
    for diff in (diff for some in diffs.values() for diff in some):
        diff.lines[:] = (editor.without_new_secrets("", editor.masked(line)) for line in diff.lines)
    is_kept = visit.request.method == "POST" and not visit.get("applied")
    return visit.page(
        "edit.html",
        409 if conflict else 422 if error and visit.request.method == "POST" else 200,
        file=editor.name,
        files=files,
        settings=[(key, label, _setting(texts.get(editor.name, ""), key)) for key, label in SETTINGS.items()],
        typed=lambda key, default="": editor.without_new_secrets("", visit.get(key)) if is_kept else default,
        message=message,
        is_placed=any(piece["has_error"] for file in files for piece in file["pieces"]),  # type: ignore[index]
        conflict=conflict,
        experiment=experiment,
        variants=_variants(texts.get(editor.name, "")),
        diffs=diffs,
        credentials=credentials(known) if (known := experiment or editor.experiment) else [],
        is_saved=visit.request.method == "GET",
        was_saved=bool(visit.get("saved")),
    )


def _pieces(name: str, text: str, message: str, *, is_main: bool) -> list[dict[str, Any]]:
    """The file's text in sections, with the error at the one that holds its line."""
    pieces = [(name, text)]
    if is_main and not name.endswith(".json"):
        by_title = groupby(yaml_edits.blocks(text), lambda block: SECTIONS.get(block[0], FIRST_SECTION))
        pieces = [(title, "".join(part for _, part in some)) for title, some in by_title]
        pieces += [("Rubric and judge", "")] * all(title != "Rubric and judge" for title, _ in pieces)
    found = re.match(rf"{re.escape(name)}:(\d+):", message)
    line, first, result = int(found[1]) if found else 0, 1, []
    for title, part in pieces:
        size = len(part.splitlines())
        has_error = bool(found) and (first <= line < first + size or (len(pieces) == 1))
        result.append(
            {"title": title, "text": part, "rows": min(max(size, 3), 24), "has_error": has_error, "line": line - first}
        )
        first += part.count("\n")
    return result


def _setting(text: str, key: str) -> str:
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(node := yaml_edits.node_at(text, key.split(".")), yaml.ScalarNode):
            return str(node.value)
    return ""


def _variants(text: str) -> list[str]:
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(node := yaml_edits.node_at(text, ["variants"]), yaml.MappingNode):
            return [str(name.value) for name, _ in node.value]
    return []
