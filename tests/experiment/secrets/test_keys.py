"""Keys in commands and settings stay out of a batch, and come back whole when they are needed."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import contents, experiment, text, write

import bench
from bench.experiment.loading.load import read_experiment, resolve
from bench.experiment.schedule import matrix
from bench.experiment.secrets.masking import keys_in
from bench.experiment.secrets.patterns import around, keys_in_command
from bench.experiment.secrets.placeholders import Secrets
from bench.reporting.sections.transcripts import diffs
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.workflows.support.inputs import follow_file

MAILCHIMP = "0123456789abcdef" * 2 + "-us12"  # only the library knows this one


@pytest.mark.parametrize(
    "marked",
    [
        "curl -H 'X-Api-Key: «made-up-1»' -H \"X-Auth-Token: «made-up-2»\" localhost",
        "curl -su me:«pass» localhost; http -u me:«other»",
        "git clone https://me:«made-up»@example.com/x.git",
        "deploy --api-key «made-up-3» --url 'example.com/?access_token=«made-up-4»&page=2'",
        "NPM_TOKEN=«made-up-5» npm ci",
        f"notify «{MAILCHIMP}» «glpat-made-up-0123456789»",
        "«q7Zp2Lx9Vb4Nc8Rt1Kd6Hs3W»",
        'curl -H "X-Api-Key: $KEY" -u "me:${PASS}" https://me:$TOKEN@example.com --token "$(cat token)"',
        "docker run -u 1000:1000 x; docker run -u node:node y; sort --key=2; llm --max-tokens 100000",
        "git checkout 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b && pytest tests/test_UserProfileSettingsPanel2.py",
        "login --token-file ~/.token --password-stdin; echo 'Bad token: try again'",
    ],
)
def test_exactly_the_keys_of_a_command_are_found(marked):
    command = marked.replace("«", "").replace("»", "")
    assert around(command, keys_in_command(command)) == marked.replace("»", "«").split("«")[::2]


def test_ordinary_commands_dont_wait_for_the_library():
    script = """
import sys
from bench.experiment.secrets.patterns import keys_in_command
keys_in_command("uv sync && python3 -m pytest -q tests")
print("detect_secrets" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


def command(name):
    return f"curl -H 'X-Api-Key: SECRET-{name}' -u \"me:SECRET-é\\{name}\" localhost/{name}"


def frozen(file):
    live = bench.load(file)
    Path("results").mkdir()
    Batch.create(Path.cwd() / "results", live, matrix(live), simulated=False)
    return find_batch(None).experiment


def stored():
    return b"".join(contents("results").values()).decode()


def hooks(name):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command(name)}]}]}}


@pytest.mark.parametrize("prompts_file", ["prompts.yaml", "prompts.json", "prompts.jsonl", "prompts.csv"])
def test_no_key_is_stored_and_each_command_comes_back_whole(prompts_file):
    prompt = {"id": "p", "input": "x", "checks": {"command": command("check")}, "solution": {"command": command("sol")}}
    first = {"id": "first", "input": "y"}
    write({"prompts.yaml": [first, prompt], "prompts.json": [first, prompt]})
    write({"prompts.jsonl": f"{json.dumps(first)}\n{json.dumps(prompt)}", "plugin/hooks/hooks.json": hooks("plugin")})
    with Path("prompts.csv").open("w") as file:
        cells = [value if isinstance(value, str) else json.dumps(value) for value in prompt.values()]
        csv.writer(file).writerows([list(prompt), list(first.values()), cells])
    settings = hooks("hook") | {"env": {"MAILER": MAILCHIMP}}
    variant = {"setup": command("variant"), "settings": settings, "plugins": ["plugin"]}
    kept = frozen(experiment(setup=command("setup"), variants={"v": variant}, prompts=prompts_file))
    secrets, variant = Secrets(kept), kept.variants["v"]

    assert "SECRET" not in stored()
    assert MAILCHIMP not in stored()
    assert "localhost/hook" in stored()
    commands = [*kept.prompts["p"].setup, variant.setup, kept.scoring.checks["p"][0].command]
    commands.append(kept.prompts["p"].solution.command)
    assert list(map(secrets.reveal, commands)) == list(map(command, ("setup", "variant", "check", "sol")))
    assert secrets.reveal(variant.settings) == settings
    assert json.loads(secrets.reveal_json(kept.contents.text(variant.plugins["plugin"]["hooks/hooks.json"]))) == hooks(
        "plugin"
    )
    assert secrets.scrub("it said SECRET-setup") == "it said [secret]"


@pytest.mark.parametrize("written", ["agent --api-key 'SECRET-1' -v", ["agent", "--api-key", "SECRET-1", "-v"]])
def test_a_key_in_an_acp_command_is_concealed(written):
    kept = frozen(experiment(agent={"kind": "acp", "command": written}))
    assert "SECRET" not in stored()
    assert Secrets(kept).reveal(kept.variants["only"].agent.command) == ["agent", "--api-key", "SECRET-1", "-v"]


def test_a_new_key_is_the_same_experiment_and_a_new_command_is_not():
    def fingerprints(setup, *above):
        prompts = [*above, {"id": "p", "input": "x", "setup": setup}]
        live = bench.load(experiment(variants={"v": {"setup": setup}}, prompts=prompts))
        return {live.variants["v"].fingerprint, live.prompts["p"].fingerprint}

    first = fingerprints("curl -u me:old-pass a")
    assert first == fingerprints("curl -u me:new-pass a", "another prompt")
    assert first.isdisjoint(fingerprints("curl -u me:old-pass b"))


def test_a_batch_that_holds_its_keys_openly_goes_on_and_loses_them():
    file = experiment(setup=command("setup"), variants={"v": {"settings": hooks("hook")}})
    old = resolve(*read_experiment(file), leaves_keys=True)
    Path("results").mkdir()
    batch = Batch.create(Path.cwd() / "results", old, matrix(old), simulated=False)
    assert "SECRET" in stored()

    for _ in range(2):
        live = bench.load(file)
        assert matrix(live) == matrix(old)
        batch.freeze(live, matrix(live))
    assert "SECRET" not in stored()
    assert matrix(
        bench.load(experiment(setup=command("other"), variants={"v": {"settings": hooks("hook")}}))
    ) != matrix(old)


def test_correcting_a_checks_password_makes_it_another_check():
    def with_password(password):
        return experiment(prompts=[{"input": "x", "checks": [{"command": f"curl -u me:{password} localhost"}]}])

    [[before]] = frozen(with_password("wrong")).scoring.checks.values()
    with_password("right")
    follow_file(find_batch(None))
    kept = find_batch(None).experiment
    [[after]] = kept.scoring.checks.values()

    assert before.fingerprint != after.fingerprint
    assert (Secrets(kept).reveal(after.command), len(kept.secrets)) == ("curl -u me:right localhost", 1)


def test_a_command_whose_key_is_gone_isnt_run_without_it():
    kept = frozen(experiment(variants={"v": {"setup": "curl -u me:for-one one.example.com"}}))
    experiment(variants={"v": {"setup": "curl -u me:for-another another.example.com"}})
    with pytest.raises(bench.InputError, match=r"variants\.v\.setup: the batch needs this secret"):
        Secrets(kept).reveal(kept.variants["v"].setup)


def test_two_files_of_one_name_keep_their_own_secrets():
    write({f"{name}/.claude/settings.json": {"env": {"API_KEY": f"key-of-{name}"}} for name in "ab"})
    kept = frozen(experiment(variants={name: {"settings": f"{name}/.claude/settings.json"} for name in "ab"}))
    assert [Secrets(kept).reveal(one.settings)["env"]["API_KEY"] for one in kept.variants.values()] == [
        "key-of-a",
        "key-of-b",
    ]


def test_a_password_that_is_part_of_the_task_isnt_scrubbed_from_answers():
    checks = [{"command": "curl -u me:made-up-123 localhost"}, {"contains": "made-up-123"}]
    secrets = Secrets(bench.load(experiment(prompts=[{"input": "x", "checks": checks}])))
    assert secrets.scrub("It is made-up-123.") == "It is made-up-123."


def test_a_report_and_the_editor_show_no_key_of_a_script_or_command():
    file = experiment(variants={"a": {}, "b": {"files": {"hook.sh": text(command("script"))}}}, setup=command("setup"))
    [diff] = diffs(bench.load(file), "a")["b"]

    assert diff.lines == ["+curl -H 'X-Api-Key: [secret]' -u \"me:[secret]\" localhost/script"]
    assert "SECRET-setup" in keys_in(file.read_text(), is_settings=True)
