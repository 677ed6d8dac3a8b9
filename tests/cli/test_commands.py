"""The installed command, as a user runs it."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import MESSAGES, TWO, cli, contents, error, experiment, installed, start, write

import bench
from bench.workflows.support.starters import copy_suite


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def demo_copy(prompts, **agent):
    """Copy the demo's experiment, with its first prompts and only the axis that it is meant to move."""
    file = copy_suite("style-ablation", Path("demo"))
    spec = yaml.safe_load(file.read_text())
    spec["agent"] |= agent
    spec["judge"]["axes"] = ["object_contact"]
    file.write_text(json.dumps(spec))
    lines = Path("demo/prompts.jsonl").read_text().splitlines()
    Path("demo/prompts.jsonl").write_text("\n".join(lines[:prompts]))
    return file


def test_the_demo_needs_nothing_of_the_users_and_is_labelled_simulated(api, home):
    """In a fresh interpreter, so that the command must import what it needs. .ci/try-wheel runs all 20 prompts."""
    write({"~/.claude/CLAUDE.md": "PRIVATE"})
    file = demo_copy(prompts=1)
    code = f"import bench.cli, bench.workflows.demo as demo; demo.STYLE_ABLATION = {str(file)!r}; bench.cli.main()"
    result = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    [folder] = Path("reports").iterdir()
    summary = strict_json((folder / "summary.json").read_text())
    runs = {variant["name"]: variant["runs"] for variant in summary["variants"]}
    assert runs == {"current": 1, "no-floor": 1, "no-style": 1, "ungoverned": 1}
    assert (summary["simulated"], summary["judge"]["scored"]) == (True, 4)
    texts = [result.stdout, (folder / "index.html").read_text(), (folder / "summary.md").read_text()]
    assert all("Simulated" in text for text in texts)
    assert (api.requests, contents(home)) == ([], {".claude/CLAUDE.md": b"PRIVATE"})


def test_the_demos_experiment_shows_what_each_section_does(api):
    batch = bench.run(demo_copy(prompts=10, kind="messages"), rehearse=True, options=bench.Options(judge=True))
    comparisons = bench.report(batch).summary.comparisons

    verdicts = {(comparison.variant, comparison.metric): comparison.verdict for comparison in comparisons}
    assert verdicts["no-style", "words_per_turn"] == "higher"
    assert verdicts["no-floor", "judge.object_contact"] == "lower"
    assert verdicts["no-floor", "words_per_turn"] not in ("higher", "lower")


def test_the_installed_command_starts():
    assert re.fullmatch(r"bench \d\S+\n", installed("--version").stdout)


def test_run_status_judge_report(api):
    pilot = cli("run", experiment(variants=TWO, prompts=3, primary="words_per_turn"), "--max-runs", "2")
    assert pilot.returncode == 3
    assert "Using the API key in ANTHROPIC_API_KEY" in pilot.stderr
    assert re.search(r"^2/2 runs done, 0 running, 0 failed, spend \$0\.\d+$", pilot.stderr, re.MULTILINE)
    assert re.search(
        r"unfinished  2/6 runs.*\n +\$[\d.]+ per run, so about \$[\d.]+ in all\n +next: bench resume",
        cli("status").stdout,
    )

    folder = cli("resume").stdout.strip()
    assert cli("judge", "experiment.yaml").stdout.strip() == folder
    summary = strict_json(cli("report", "--json", "--baseline", "brief").stdout)
    assert (summary["baseline"], summary["simulated"], summary["judge"]["scored"]) == ("brief", False, 6)
    assert "judged  6/6 runs  6 judged" in cli("status").stdout
    assert " done" in Path(folder, "log.txt").read_text()


@pytest.mark.parametrize(
    "arguments",
    [["run", "absent.yaml"], ["report"], ["judge", "results/none"], ["report", "absent.csv"], ["resume", "x\x1b[2J"]],
)
def test_bad_input_exits_2_with_one_line(arguments):
    result = cli(*arguments)

    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"bench: [^\n\x1b]+\n", result.stderr)


@pytest.mark.parametrize(
    ("typed", "flags", "starts"), [(b"n\n", [], False), (b"y\n", [], True), (b"", ["--yes"], True)]
)
def test_on_a_terminal_it_asks_before_more_than_200_runs(api, typed, flags, starts):
    api.script = lambda request: error(401)  # which ends the batch at once
    keyboard, terminal = pty.openpty()
    process = start("run", experiment(agent=MESSAGES, prompts=201), "-j1", *flags, stdin=terminal)
    os.write(keyboard, typed)
    said = process.communicate()[1]

    assert ("Start 201 runs?" in said) == bool(typed)
    assert ("201 runs to do" in said, bool(api.requests), Path("results").exists()) == (starts, starts, starts)


def test_progress_is_a_live_bar_on_a_terminal(api):
    screen, terminal = pty.openpty()
    start("run", experiment(agent=MESSAGES), stderr=terminal, env=os.environ | {"TERM": "xterm"}).communicate()

    shown = os.read(screen, 100_000)
    assert b"\x1b[" in shown
    assert b"1/1 runs done" in shown


@pytest.mark.parametrize(
    "files",
    [
        {},
        {
            "~/.claude/CLAUDE.md": "# Me\n\n## Tone: dry\na\nb\n\n## Git\nc\n\n## Tests\nd\n",
            "CLAUDE.md": "x",
            "~/.claude/rules/r.md": "y",
        },
    ],
)
def test_init_writes_an_experiment_that_runs_and_never_overwrites(files):
    write(files)
    assert cli("init", "trial").returncode == 0
    written = contents("trial")

    batch = bench.run("trial", rehearse=True, options=bench.Options(max_runs=3))
    loaded = {run.variant: len(run.loaded.instructions) for run in batch.runs()}
    assert sorted(loaded.values()) == [0, len(files) or 1, len(files) or 1]
    assert batch.scoring.primary in batch.scoring.margins
    assert cli("init", "trial").returncode == 2
    assert contents("trial") == written


def test_doctor_makes_one_tiny_call(api):
    result = cli("doctor")

    assert re.search(r"ok +credential.*\nok +call.*\nok +isolation.*config/CLAUDE.md", result.stdout)
    assert len(api.requests) == 1
    assert not Path("results").exists()


@pytest.mark.parametrize(("fault", "fix"), [(error(401), "Check the key"), (error(500), "500")])
def test_doctor_gives_the_fix(api, fault, fix):
    api.script = lambda request: fault
    result = cli("doctor")

    assert result.returncode == 1
    assert re.search(f"FAIL +call: .*{fix}", result.stdout)


def test_help_loads_no_heavy_library():
    code = "import sys, bench.cli; print({'pydantic', 'numpy', 'anthropic', 'claude_agent_sdk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
