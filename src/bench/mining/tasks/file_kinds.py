"""Telling a repository's tests from its source and the rest, by their paths."""

import re
from typing import Literal

from bench.experiment.project_config import is_configuration
from bench.running.workspace.existing_tests import TEST

Kind = Literal["configuration", "test", "generated", "source", "other"]

TEST_SUPPORT = re.compile(r"(?:^|/)(?:conftest\.py$|__mocks__/|__fixtures__/)|\.test-d\.ts$")
TEST_NAME = re.compile(r"(?:^|/)(?:test[_-][^/]*|tests?|[^/]*(?:[._-](?:test|spec)|[a-z]Tests?))\.\w+$")
HELPER = re.compile(
    r"(?:^|/)(?:[._]*(?:fixtures?|testdata|data|snapshots?|mocks?|helpers?|support|utils?|bench(?:marks?)?)_*[/.]"
    r"|(?:conftest|__init__|setup)\.\w+$|_\w+\.\w+$)"
)
CODE = re.compile(
    r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|cs|fs|swift|dart|[ch](?:pp|c|xx)?|mm?|exs?|erl"
    r"|hs|ml|clj|lua|p[lm]|r|jl|zig|nim|sh|bash|bats|sql)$",
    re.IGNORECASE,
)
NOT_THE_PRODUCT = re.compile(
    r"^(?:docs?|examples?|bench(?:marks?|es)?|\.[^/]+)/|(?:^|/)(?:setup\.py|noxfile\.py|[^/]*\.config\.\w+|\.[^/]+)$"
)
GENERATED = re.compile(
    r"(?:^|/)(?:vendor|_vendor|third_party|node_modules|_*generated_*)/|^dist/"
    r"|(?:\.min|\.pb|_pb2(?:_grpc)?|[._]gen|[._]generated)\.\w+$"
)
LOCK_FILE = re.compile(r"(?:^|/)(?:[^/]*[.-]lock(?:b|\.json|\.yaml)?|go\.sum)$")


def kind_of(path: str) -> Kind:
    if TEST.search(path) or TEST_SUPPORT.search(path):
        return "test"
    if is_configuration(path):
        return "configuration"
    if not CODE.search(path) or NOT_THE_PRODUCT.search(path):
        return "other"
    return "generated" if GENERATED.search(path) else "source"


def holds_tests(path: str) -> bool:
    """Whether a file among the tests is one to run, and not a helper or data."""
    folder, slash, _ = path.rpartition("/")
    if not CODE.search(path) or path.endswith(".d.ts") or TEST_SUPPORT.search(path):
        return False
    if TEST_NAME.search(path):
        return not re.search(r"(?:^|/)_*(?:fixtures?|testdata)_*/", folder + slash)
    return not HELPER.search(path)
