"""What shows only with a real login or the real service. The login here is made up, and loopback is the service."""

import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from support import CLAUDE, MESSAGES, WITH_TOOLS, experiment, need, need_sandbox, stopping, text, tool, write

import bench
from bench.agents.claude_code import load_check
from bench.agents.claude_code.launch import DATED_IDS

ADDRESS = "owner@example.com"


@pytest.fixture
def login(api, monkeypatch):
    """With none of the variables that the other tests, or a careful user, would set."""
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    token = {
        "accessToken": "made-up",
        "subscriptionType": "max",
        "refreshToken": "r",
        "expiresAt": (time.time() + 9e4) * 1000,
    }
    write({"~/.claude/.credentials.json": {"claudeAiOauth": token | {"scopes": ["user:inference", "user:profile"]}}})
    write({"~/.claude.json": {"oauthAccount": {"emailAddress": ADDRESS}}})
    return api


@pytest.fixture
def service(login, monkeypatch):
    """The endpoint stands in as a proxy, and answers in the place of Anthropic's service. Returns the other paths."""
    need(None if shutil.which("openssl") else "openssl isn't installed")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    command += " -subj /CN=api.anthropic.com -addext subjectAltName=DNS:api.anthropic.com"
    subprocess.run(command.split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    handler, asked, post = login.RequestHandlerClass, [], login.RequestHandlerClass.do_POST

    def connect(exchange):
        exchange.send_response(200)
        exchange.end_headers()
        exchange.close_connection = True
        handler(tls.wrap_socket(exchange.connection, server_side=True), exchange.client_address, login)

    def other(exchange):
        asked.append(exchange.path)
        exchange.rfile.read(int(exchange.headers.get("content-length", 0)))
        flags = {f"tengu_claudeai_{kind}_sync_enabled": {"defaultValue": True} for kind in ("skills", "plugins")}
        account = {"account": {"uuid": "a", "email": ADDRESS}, "organization": {"uuid": "o"}}
        exchange.send(json.dumps(account | {"features": flags}))

    monkeypatch.setattr(handler, "do_CONNECT", connect, raising=False)
    monkeypatch.setattr(handler, "do_GET", other, raising=False)
    monkeypatch.setattr(handler, "do_POST", lambda one: (post if one.path.startswith("/v1/") else other)(one))
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(Path("cert.pem").absolute()))
    for name in ("HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, login.url)
    return asked


def test_a_run_asks_for_no_flags_skills_title_or_profile_and_the_judge_neither_thinks_nor_caches(login, service):
    settings = {"env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": ""}}
    bench.judge(bench.run(experiment(variants={"v": {"settings": settings}}, judge={"model": "claude-haiku-4-5"})))

    assert (service, [request.is_judge for request in login.requests]) == ([], [False, True])
    assert [request for request in login.requests if ADDRESS in request.text] == []
    [judge_call] = login.judge_calls
    assert judge_call.get("thinking", {"type": "disabled"})["type"] == "disabled"
    assert "cache_control" not in judge_call.text


def test_the_default_judge_which_always_thinks_gets_the_lowest_effort(api):
    bench.judge(bench.run(experiment(agent=MESSAGES, judge={"kind": "claude-code"})))

    assert api.judge_calls[0]["output_config"]["effort"] == "low"


def test_claude_code_takes_the_settings_that_keep_an_accounts_skills_out(login, monkeypatch):
    effective, before_spending = {}, load_check.LoadCheck.before_spending

    async def asking_too(self, client):
        effective.update((await client._query._send_control_request({"subtype": "get_settings"}))["effective"])
        await before_spending(self, client)

    monkeypatch.setattr(load_check.LoadCheck, "before_spending", asking_too)
    bench.run(experiment(variants={"v": {"settings": {"syncClaudeAiSkills": True, "syncClaudeAiPlugins": True}}}))

    assert (effective["syncClaudeAiSkills"], effective["syncClaudeAiPlugins"]) == (False, False)


def test_no_other_model_answers_a_refusal(login):
    def refusal(exchange, request):
        send = exchange.send
        details = '"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}'
        exchange.send = lambda body: send(body.replace('"stop_reason": "refusal"', details))
        stopping("refusal")(exchange, request)
        del exchange.send

    login.script = lambda request: refusal if request["model"] == "claude-fable-5" else "Another model's answer."
    [run] = bench.run(experiment(agent=CLAUDE | {"model": "claude-fable-5"})).runs()

    assert (run.ending, {request["model"] for request in login.requests}) == ("refused", {"claude-fable-5"})


def test_one_run_fills_the_prompt_cache_before_the_others_ask(api):
    replied = []

    def script(request):
        if request is api.requests[0]:
            time.sleep(1.5)
            replied.append(len(api.requests))

    api.script = script
    variants = {"plain": {}, "ruled": {"claude_md": text("x")}}
    bench.run(experiment(variants=variants), options=bench.Options(jobs=2))

    assert (replied, len(api.requests)) == ([1], 2)
    assert len({str([request["tools"], request["system"][1:]]) for request in api.requests}) == 1


def test_under_a_temporary_folder_as_long_as_macoss_each_run_has_its_own(api, monkeypatch):
    need_sandbox()
    folder = Path(os.environ["TMPDIR"], "x" * (55 - len(os.environ["TMPDIR"])))
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    api.uses_tools(tool("Bash", command="touch $TMPDIR/$$-$RANDOM.mine && ls $TMPDIR/*.mine"))
    prompts = [{"id": name, "input": "go", "checks": {"command": "touch $TMPDIR/x"}} for name in "ab"]
    batch = bench.run(experiment(agent=WITH_TOOLS, prompts=prompts))

    made = [Path(line) for run in batch.runs() for line in run.tool_calls[0].text.splitlines()]
    assert len(made) == len({path.parent for path in made}) == 2
    assert [path for path in made if path.parent.exists()] == []
    assert [check.passed for check in batch.check_results] == [True, True]


def test_on_bedrock_a_models_plain_name_becomes_its_id_there(api, monkeypatch):
    paths = []

    def refuse(exchange):
        paths.append(exchange.path)
        exchange.rfile.read(int(exchange.headers["content-length"]))
        exchange.send('{"message": "scripted"}', 400)

    monkeypatch.setattr(api.RequestHandlerClass, "do_POST", refuse)
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "AWS_REGION": "us-east-1"}
    for name, value in (bedrock | {"ANTHROPIC_BEDROCK_BASE_URL": api.url}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(bench.Stopped):
        bench.run(experiment(variants={name: {"agent": {"model": name}} for name in DATED_IDS}))

    sent = {re.match(r"/model/([^/]+)/invoke-with", path)[1] for path in paths if "invoke-with" in path}
    assert sent == {f"us.anthropic.{dated}-v1:0" for dated in DATED_IDS.values()}
