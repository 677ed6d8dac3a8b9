"""The manual says what the code does."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from support import write
from typer.main import get_command

from bench.cli.commands import app
from bench.content.yaml_reader import read_document
from bench.experiment.builtins import AXES
from bench.experiment.metric_info import METRICS
from bench.experiment.schema import experiment as schema
from bench.experiment.schema.json_schema import json_schema
from bench.experiment.schema.judge import JudgeSpec, RubricSpec
from bench.running.pool.fault_policy import POLICIES

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(text for path, text in PAGES.items() if path.name != "reference.md")
SHELL = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL))
FOR_EDITORS = Draft202012Validator(json.loads(json_schema()))


def test_the_table_of_endings_is_the_codes():
    rows = re.findall(r"^\| `(\w+)` \|.*\| (score|retry|skip|pause|stop) \|$", MANUAL, re.MULTILINE)
    assert dict(rows) == {name: policy.action for name, policy in POLICIES.items()}


def test_every_key_metric_and_command_is_documented():
    specs = (schema.ExperimentSpec, schema.AgentSpec, schema.VariantSpec, schema.PromptSpec, schema.CheckSpec)
    names = [
        field.alias or name for spec in (*specs, JudgeSpec, RubricSpec) for name, field in spec.model_fields.items()
    ]
    names += [*METRICS, *AXES, *(f"bench {command}" for command in get_command(app).commands)]
    assert [name for name in names if not re.search(rf"`{name}\b", MANUAL)] == []


def test_every_link_leads_somewhere():
    def exists(page, link):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        titles = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        return target.exists() and anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles),
        ]

    links = [(page, link) for page, text in PAGES.items() for link in re.findall(r"\]\(([^)]+)", text)]
    assert [link for page, link in links if not exists(page, link)] == []


def test_the_references_are_what_make_docs_writes():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    assert [name for name, text in pages.items() if (ROOT / "docs" / name).read_text() != text] == []


@pytest.mark.parametrize("line", dict.fromkeys(re.findall(r"(?m)^bench ([^-][^#|>&\n]*)", SHELL)))
def test_every_command_in_the_manual_is_understood(line):
    command, words = get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]

    assert command.make_context("bench", words).args == []


@pytest.mark.parametrize("file", sorted(ROOT.glob("experiments/*/experiment.yaml")), ids=lambda file: file.parent.name)
def test_the_json_schema_takes_each_suite_but_no_misspelt_key(file):
    data = read_document(file)[0]
    if str(data["prompts"]).endswith(".yaml"):
        data["prompts"] = read_document(file.parent / data["prompts"])[0]

    assert [error.message for error in FOR_EDITORS.iter_errors(data)] == []
    assert not FOR_EDITORS.is_valid(data | {"variants": {"a": {"claud_md": "x"}}})
    assert not FOR_EDITORS.is_valid(data | {"prompts": [{"input": "x", "checks": {"contain": "x"}}]})


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL), ids=lambda text: text[:20])
def test_every_example_fits_the_schema(example):
    write({"example.yaml": example})
    data = {"variants": {"a": {}}, "prompts": ["x"]} | read_document(Path("example.yaml"))[0]
    spec = schema.ExperimentSpec.model_validate(data)
    assert all(schema.PromptSpec.model_validate(prompt).input for prompt in spec.prompts if isinstance(prompt, dict))
    assert [error.message for error in FOR_EDITORS.iter_errors(data)] == []
