"""The page that edits an experiment."""

import difflib
import re
from contextlib import suppress
from itertools import chain, groupby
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
MAX_PIECES = 1000


def show(request: PageRequest) -> Response:
    editor = Editor(request.experiment_file())
    versions = {name: file.version for name, file in editor.files.items()}
    return _page(request, editor, editor.shown(), versions, editor.experiment, editor.error)


def submit(request: PageRequest) -> Response:
    """Check the form's texts, and save them if that was asked for."""
    editor = Editor(request.experiment_file())
    names = [key.removeprefix("version:") for key in request.values if key.startswith("version:")]
    texts = {name: _joined(request, name) for name in names}
    versions = {name: request.get(f"version:{name}") for name in names}
    try:
        if editor.name not in texts:
            raise InputError("the form is incomplete. Open the page again.")
        texts |= _with_fields(request, editor, texts)
        changed = {name: text for name, text in texts.items() if fingerprint(text) != request.get(f"shown:{name}")}
        for name in changed:
            if name not in editor.files:
                raise InputError(f"{name} is no longer part of this experiment. Copy your text, and reopen the page.")
        replaced = request.get("replace")
        if replaced in editor.files:
            versions[replaced] = request.get("replaced_version")
        elif request.get("action") != "save":
            return _page(request, editor, texts, versions, editor.check(changed), None)
        editor.save(changed, versions)
    except InputError as error:
        texts = {name: editor.without_new_secrets(name, text) for name, text in texts.items()}
        return _page(request, editor, texts, versions, None, error)
    return request.go_to("edit", file=editor.name, saved=1)


def _joined(request: PageRequest, name: str) -> str:
    """Join a file's pieces. One whose last line break was deleted mustn't run into the next."""
    text = ""
    for number in range(min(request.number(f"pieces:{name}"), MAX_PIECES)):
        piece = request.get(f"text:{name}:{number}")
        if piece and text and not text.endswith("\n"):
            text += "\n"
        text += piece
    return text


def _with_fields(request: PageRequest, editor: Editor, texts: dict[str, str]) -> dict[str, str]:
    """Apply the form's small fields, which are shortcuts for editing the same texts."""
    texts = dict(texts)
    name = editor.name
    try:
        for key in SETTINGS:
            value = request.get(key).strip()
            if value == request.get(f"was:{key}"):
                continue
            if not value:
                raise InputError(f"to remove `{key}`, delete it from the text.")
            texts[name] = yaml_edits.with_value(texts[name], key.split("."), value)
        texts[name] = _with_new_variant(request, texts[name])
        prompt = request.get("prompt").strip()
        if prompt:
            texts |= editor.with_prompt(texts, prompt)
    except yaml.YAMLError:
        editor.check({name: texts[name]})  # which says where
        raise InputError("the prompts file isn't valid YAML. Correct it first.") from None
    except ValueError as error:
        raise InputError(f"the small fields can't change this file, since {error}. Edit its text.") from None
    request.values["applied"] = "yes"
    return texts


def _with_new_variant(request: PageRequest, text: str) -> str:
    name = request.get("variant_name").strip()
    parent = request.get("variant_extends")
    rule = request.get("variant_rule").strip()
    if not name:
        if rule:
            raise InputError("the new variant has no name. Give it one.")
        return text
    if yaml_edits.node_at(text, ["variants", name]):
        raise InputError(f"there is a variant {name!r} already. Choose another name.")
    keys: dict[str, Any] = {}
    if parent:
        keys["extends"] = parent
    if rule:
        keys["rules"] = {"added": {"text": rule}}
    return yaml_edits.with_value(text, ["variants", name], keys)


def _page(
    request: PageRequest,
    editor: Editor,
    texts: dict[str, str],
    versions: dict[str, str],
    experiment: Experiment | None,
    error: InputError | None,
) -> Response:
    message = editor.safe_to_show(str(error)) if error else ""
    files = [
        {
            "name": name,
            "version": versions[name],
            "shown": request.get(f"shown:{name}") or fingerprint(text),
            "pieces": _pieces(name, text, message, is_main=name == editor.name),
        }
        for name, text in texts.items()
    ]
    is_submitted = request.http.method == "POST"
    status_code = 422 if error and is_submitted else 200
    conflict = None
    if isinstance(error, Conflict):
        status_code = 409
        on_disk = editor.shown()[error.name].splitlines()
        lines = list(difflib.unified_diff(on_disk, texts[error.name].splitlines(), n=2, lineterm=""))[2:]
        conflict = {"name": error.name, "version": editor.files[error.name].version, "lines": lines}
    diffs = transcripts.diffs(experiment, experiment.scoring.baseline) if experiment else {}
    for diff in chain.from_iterable(diffs.values()):
        diff.lines[:] = map(editor.safe_to_show, diff.lines)

    def typed(key: str, default: str = "") -> str:
        """Keep what was typed in a small field, until it has been applied to the text."""
        if is_submitted and not request.get("applied"):
            return editor.without_new_secrets("", request.get(key))
        return default

    main_text = texts.get(editor.name, "")
    last_valid = experiment or editor.experiment
    return request.page(
        "edit.html",
        status_code,
        file=editor.name,
        files=files,
        settings=[(key, label, _setting(main_text, key)) for key, label in SETTINGS.items()],
        typed=typed,
        message=message,
        is_placed=any(piece["has_error"] for file in files for piece in file["pieces"]),  # type: ignore[index]
        conflict=conflict,
        experiment=experiment,
        variants=_variants(main_text),
        diffs=diffs,
        credentials=credentials(last_valid) if last_valid else [],
        is_saved=request.http.method == "GET",
        was_saved=bool(request.get("saved")),
    )


def _pieces(name: str, text: str, message: str, *, is_main: bool) -> list[dict[str, Any]]:
    """Split a file's text into sections, and mark the one that holds the error's line."""
    sections = [(name, text)]
    if is_main and not name.endswith(".json"):
        by_title = groupby(yaml_edits.blocks(text), lambda block: SECTIONS.get(block[0], FIRST_SECTION))
        sections = [(title, "".join(part for _, part in blocks)) for title, blocks in by_title]
        if "Rubric and judge" not in dict(sections):
            sections.append(("Rubric and judge", ""))
    location = re.match(rf"{re.escape(name)}:(\d+):", message)
    error_line = int(location[1]) if location else 0
    first_line = 1
    pieces = []
    for title, part in sections:
        size = len(part.splitlines())
        line = error_line - first_line
        has_error = bool(location) and (0 <= line < size or len(sections) == 1)
        rows = min(max(size, 3), 24)
        pieces.append({"title": title, "text": part, "rows": rows, "has_error": has_error, "line": line})
        first_line += part.count("\n")
    return pieces


def _setting(text: str, key: str) -> str:
    with suppress(yaml.YAMLError, RecursionError):
        node = yaml_edits.node_at(text, key.split("."))
        if isinstance(node, yaml.ScalarNode):
            return str(node.value)
    return ""


def _variants(text: str) -> list[str]:
    with suppress(yaml.YAMLError, RecursionError):
        node = yaml_edits.node_at(text, ["variants"])
        if isinstance(node, yaml.MappingNode):
            return [str(name.value) for name, _ in node.value]
    return []
