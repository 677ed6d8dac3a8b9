"""The experiment file's JSON Schema. It checks keys and kinds of value; loading checks the rest."""

import json
from typing import Any

from pydantic import Field
from pydantic.json_schema import GenerateJsonSchema

from bench.experiment.schema.experiment import DatasetSpec, ExperimentSpec, PromptSpec
from bench.experiment.schema.fields import Many, Words


class WrittenPrompt(PromptSpec):
    input: Many[Words] = Field([])  # a Harbor task brings its own


class WrittenExperiment(ExperimentSpec):
    prompts: Words | list[WrittenPrompt | DatasetSpec] | DatasetSpec


class WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    schema = WrittenExperiment.model_json_schema(schema_generator=WithoutTitles)
    return (
        json.dumps({"$schema": WithoutTitles.schema_dialect, "title": "A bench experiment"} | schema, indent=1) + "\n"
    )
