"""A repository, ./shop, whose functions and tests are shell scripts, so that each test run takes milliseconds."""

import re
from pathlib import Path

import yaml
from support import git, write

import bench

# Runs each file as one test, and writes JUnit XML.
RUNNER = """\
for file in "$@"; do
  if sh "$file"; then body=; else body='<failure/>'; status=1; fi
  cases="$cases<testcase name=\\"$file\\">$body</testcase>"
done
echo "<testsuite>$cases</testsuite>" > "$BENCH_TEST_REPORT"
exit $status
"""


def commit(message, files, *options):
    """A file that is None is removed."""
    write({name: text for name, text in files.items() if text is not None}, "shop")
    for name in [name for name, text in files.items() if text is None]:
        Path("shop", name).unlink()
    git("add", "-A")
    git("commit", "--allow-empty", "-m", message, *options)
    return git("rev-parse", "HEAD")


def begin(files=None):
    Path("shop").mkdir()
    git("init", "-b", "main")
    return commit("Begin", {"check": RUNNER, "lib/base.sh": "echo base\n", **(files or {})})


def feature(name, message=None, **more):
    files = {f"lib/{name}.sh": f"echo {name}\n", f"tests/test_{name}.sh": f'[ "$(sh lib/{name}.sh)" = {name} ]\n'}
    return commit(message or f"Add {name}", files | more)


def merge(branch, message):
    git("checkout", "main")
    git("merge", "--no-ff", branch, "-m", message)
    return git("rev-parse", "HEAD")


def mine(**options):
    return bench.mine_tasks("shop", "suite", **{"test": "sh check", "rewrite": False} | options)


def prompts():
    return yaml.safe_load(Path("suite/prompts.yaml").read_text())


def edit_experiment(pattern, replacement):
    file = Path("suite/experiment.yaml")
    file.write_text(re.sub(pattern, replacement, file.read_text()))
