"""The manual says what the code does."""

import re
from pathlib import Path

import pytest
from support import write
from typer.main import get_command

from bench.cli.commands import app
from bench.experiment.catalogue import AXES, METRICS
from bench.experiment.document import read_document
from bench.experiment.schema import experiment as schema
from bench.experiment.schema.judge import JudgeSpec, RubricSpec
from bench.running.policy import POLICIES

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(PAGES.values())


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
    links = [(path, link) for path, text in PAGES.items() for link in re.findall(r"\]\(([^)#]+)", text)]
    assert [link for path, link in links if not (path.parent / link).exists()] == []


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL), ids=lambda text: text[:20])
def test_every_example_fits_the_schema(example):
    write({"example.yaml": example})
    data = {"variants": {"a": {}}, "prompts": ["x"]} | read_document(Path("example.yaml"))[0]
    spec = schema.ExperimentSpec.model_validate(data)
    assert all(schema.PromptSpec.model_validate(prompt).input for prompt in spec.prompts)
