"""What a variant delivers, and how a run ends, through the bundled Claude Code."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from known_prices import DOLLARS_PER_MILLION, LONG_PROMPTS
from support import (
    CLAUDE,
    KEY,
    WITH_TOOLS,
    Heard,
    contents,
    cut_off,
    error,
    experiment,
    in_turn,
    say,
    start,
    stopping,
    text,
    tool,
    wait_for,
    write,
)

import bench
from bench.agents.prices import cost_of, cost_of_calls
from bench.agents.simulated.server import encode
from bench.running.pool.fault_policy import POLICIES
from bench.store.records import Tokens

MCP_SERVER = str(Path(__file__).parents[2] / "mcp_server.py")
SKILL = "---\ndescription: SKILL-DESCRIPTION\nallowed-tools: Read\n---\nSKILL-BODY"
SUBAGENT = "---\nname: reviewer\ndescription: SUBAGENT-DESCRIPTION\n---\nReview."


def one_run(**keys):
    [run] = bench.run(experiment(**keys)).runs()
    return run


def runs_by_prompt(prompts, **keys):
    """Run the prompts side by side in one batch. Each prompt's text is its id."""
    file = experiment(prompts=[{"id": prompt, "input": prompt} for prompt in prompts], **keys)
    return {run.prompt: run for run in bench.run(file, options=bench.Options(jobs=len(prompts))).runs()}


@pytest.fixture
def skip_grace(monkeypatch):
    """A function that skips the five extra seconds which a turn's clock grants to a silent API.

    The clock runs at four times its speed until it has gained them, since it would take a jump for a sleeping machine.
    """
    called_at = []

    def monotonic():
        now = time.monotonic()
        gained = min(5, 3 * (now - called_at[0])) if called_at else 0
        return now + gained

    monkeypatch.setattr("bench.agents.turn_clock.time", SimpleNamespace(monotonic=monotonic))
    return lambda: called_at.append(time.monotonic())


def test_a_run_stores_the_whole_transcript(api):
    thought = {"type": "thinking", "thinking": "hmm", "signature": "x"}
    api.uses_tools([thought, say("Looking."), tool("Read", file_path="a.txt")], then="It says hello.")
    run = one_run(agent=WITH_TOOLS, prompts=[{"input": ["first", "second"], "files": {"a.txt": text("hello")}}])

    first, second = run.turns
    assert [step.kind for step in first.steps] == ["thinking", "text", "tool", "text"]
    assert first.texts == ["Looking.", "It says hello."]
    assert (first.steps[2].tool, first.steps[2].input) == ("Read", {"file_path": "a.txt"})
    assert "hello" in first.steps[2].text
    assert (second.prompt, second.texts) == ("second", ["It says hello."])
    assert first.seconds > 0
    assert run.model == "claude-sonnet-5"
    assert run.agent_version.startswith("Claude Code 2.")
    assert run.tokens.input == sum(len(json.dumps(request)) // 4 for request in api.requests)
    assert run.cost_usd == pytest.approx(cost_of(run.tokens, run.model, None))
    assert "software engineering" in api.requests[0].text  # Claude Code's own system prompt, not the SDK's one line


def test_everything_that_a_variant_sets_arrives_and_its_hooks_are_listed(api, home):
    skill_hooks = "hooks:\n  Stop:\n  - hooks: [{type: command, command: echo of-a-skill}]\n"
    write(
        {
            "~/notes/shared.md": "HOME-IMPORT",
            "cfg/user.md": "USER-TEXT @~/notes/shared.md and @more/near.md.",
            "cfg/more/near.md": "NEAR-IMPORT",
            "cfg/project.md": "PROJECT-TEXT @../outside.md",
            "outside.md": "OUTSIDE-IMPORT",
            "skill/SKILL.md": SKILL.replace("allowed-tools:", f"{skill_hooks}allowed-tools:"),
            "plug/.claude-plugin/plugin.json": {"name": "plug"},
            "plug/skills/extra/SKILL.md": "---\ndescription: PLUGIN-SKILL\n---\nx",
        }
    )
    variant = {
        "user_claude_md": "cfg/user.md",
        "claude_md": "cfg/project.md",
        "rules": {"tone": text("RULE-TEXT")},
        "skills": ["skill"],
        "subagents": {"reviewer": text(SUBAGENT)},
        "plugins": ["plug"],
        "append_system_prompt": text("APPENDED-TEXT"),
        "settings": {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo HOOK-OUTPUT"}]}]}},
        "agent": {"model": "claude-opus-5", "effort": "low", "disallowed_tools": ["Write"]},
    }
    heard = Heard()
    batch = bench.run(experiment(agent=WITH_TOOLS, variants={"zebra-crossing": variant}), observer=heard)

    [request], [run] = api.requests, batch.runs()
    markers = "USER-TEXT HOME-IMPORT NEAR-IMPORT PROJECT-TEXT OUTSIDE-IMPORT RULE-TEXT SKILL-DESCRIPTION"
    markers += " SUBAGENT-DESCRIPTION PLUGIN-SKILL APPENDED-TEXT HOOK-OUTPUT"
    assert [marker for marker in markers.split() if marker not in request.text] == []
    assert "zebra" not in request.text
    assert (request["model"], request["output_config"]["effort"]) == ("claude-opus-5", "low")
    assert "Write" not in [tool["name"] for tool in request["tools"]]
    assert set(run.loaded.instructions) == {
        *("config/CLAUDE.md", "config/imports/shared.md", "config/more/near.md", "config/rules/tone.md"),
        *("workspace/CLAUDE.md", "workspace/imports/outside.md"),
    }
    assert {"skill", "plug:extra"} <= set(run.loaded.skills)
    assert "reviewer" in run.loaded.subagents
    assert run.loaded.plugins == ["plug"]
    assert "UserPromptSubmit: echo HOOK-OUTPUT" in heard
    assert "Stop: echo of-a-skill" in heard


def test_a_system_prompt_replaces_claude_codes_and_thinking_can_be_off(api):
    variant = {"system_prompt": text("OWN-SYSTEM"), "append_system_prompt": text("MORE"), "claude_md": text("FILE")}
    run = one_run(agent=CLAUDE | {"thinking": False}, variants={"v": variant})

    [request] = api.requests
    assert request["system"][-1]["text"].split() == ["OWN-SYSTEM", "MORE"]
    assert request.get("thinking", {"type": "disabled"})["type"] == "disabled"
    assert list(run.loaded.instructions) == ["workspace/CLAUDE.md"]


def test_a_skill_can_be_used_and_read_its_own_files(api):
    write({"skill/SKILL.md": SKILL, "skill/reference.md": "SKILL-REFERENCE"})

    def script(request):
        folder = request.text.partition("Base directory for this skill: ")[2].partition("\\n")[0]
        steps = [tool("Skill", skill="skill"), tool("Read", file_path=f"{folder}/reference.md"), "done"]
        return steps[len(request.tool_results)]

    api.script = script
    batch = bench.run(experiment(agent=WITH_TOOLS, variants={"v": {"skills": ["skill"]}}))

    assert "SKILL-BODY" in api.requests[-1].text
    assert "SKILL-REFERENCE" in api.requests[-1].text
    scores = bench.scores(batch).set_index("metric")["value"]
    assert (scores["skill_calls"], scores["denied_tools"]) == (1, 0)


def test_a_subagents_words_are_kept_but_not_counted_as_the_reply(api):
    def script(request):
        if request.prompt == "SUBTASK":
            return "many words from the subagent"
        return "ok" if request.tool_results else tool("Agent", description="d", prompt="SUBTASK")

    api.script = script
    run = one_run(agent=WITH_TOOLS)

    assert [step.text for step in run.turns[0].steps if step.in_subagent] == ["many words from the subagent"]
    assert set(run.turns[0].texts) == {"ok"}


def test_a_forked_skills_reply_is_the_reply(api):
    api.script = lambda request: "one two three"
    skills = {"audit": text("---\ndescription: d\ncontext: fork\n---\nAudit.")}
    run = one_run(agent=WITH_TOOLS, variants={"v": {"skills": skills}}, prompts=["/audit this"])

    assert (run.text, run.ending) == ("one two three", "completed")


def test_an_outage_in_a_subagent_is_not_scored(api, monkeypatch):
    monkeypatch.setitem(POLICIES, "outage", POLICIES["outage"]._replace(attempts=1))

    def script(request):
        if request.prompt == "SUBTASK":
            return error(400)
        return "ok" if request.tool_results else tool("Agent", description="d", prompt="SUBTASK")

    api.script = script
    with pytest.raises(bench.Stopped, match="1 run failed"):
        bench.run(experiment(agent=WITH_TOOLS))


def test_mcp_servers_connect_and_answer_over_each_transport(api, request):
    servers = {"stdio": {"command": sys.executable, "args": [MCP_SERVER, "stdio"]}}
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [first.getsockname()[1], second.getsockname()[1]]
    for transport, port in zip(("streamable-http", "sse"), ports, strict=True):
        process = subprocess.Popen([sys.executable, MCP_SERVER, transport, str(port)])
        request.addfinalizer(process.wait)
        request.addfinalizer(process.kill)
    wait_for(lambda: all(map(listens, ports)))
    servers["http"] = {"type": "http", "url": f"http://127.0.0.1:{ports[0]}/mcp"}
    servers["sse"] = {"type": "sse", "url": f"http://127.0.0.1:{ports[1]}/sse"}
    api.uses_tools(*(tool(f"mcp__{name}__ping") for name in servers))
    agent = CLAUDE | {"allowed_tools": [f"mcp__{name}" for name in servers]}
    run = one_run(agent=agent, variants={"v": {"mcp_servers": servers}})

    assert run.loaded.mcp_servers == ["http", "sse", "stdio"]
    assert ["pong" in call.text for call in run.tool_calls] == [True] * 3


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class TestIsolation:
    def test_the_users_configuration_is_neither_loaded_nor_touched(self, api, home, monkeypatch):
        hook = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {home}/hook-ran"}]}]}
        write({"~/.claude/CLAUDE.md": "PRIVATE", "~/.claude/skills/mine/SKILL.md": SKILL})
        write({"~/.claude/settings.json": {"hooks": hook}, "CLAUDE.md": "PRIVATE"})
        monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "low")
        before = contents(home)
        run = one_run(agent=WITH_TOOLS)

        assert "PRIVATE" not in api.requests[0].text
        assert "SKILL-DESCRIPTION" not in api.requests[0].text
        assert api.requests[0]["output_config"]["effort"] == "high"
        assert run.loaded.instructions == {}
        assert contents(home) == before

    def test_a_file_above_the_workspace_stops_the_batch(self, api, home, monkeypatch):
        write({"~/.claude/CLAUDE.md": "PRIVATE", "~/tmp/x": ""})
        monkeypatch.setenv("TMPDIR", str(home / "tmp"))
        with pytest.raises(bench.Stopped, match=f"{home}/.claude/CLAUDE.md would leak"):
            bench.run(experiment())
        assert api.requests == []

    def test_an_import_that_reaches_outside_stops_the_batch(self, api, home):
        write({"~/private.md": "PRIVATE"})
        variant = {"user_claude_md": text("x")}
        loaded = bench.load(experiment(variants={"v": variant}))
        # Loading would have copied the import into the variant.
        loaded.variants["v"].config["CLAUDE.md"] = loaded.contents.add_text("@~/private.md")
        with pytest.raises(bench.Stopped, match=f"{home}/private.md leaked"):
            bench.run(loaded)
        assert api.requests == []

    @pytest.mark.parametrize(
        ("variant", "message"),
        [
            ({"claude_md": text("x"), "settings": {"claudeMdExcludes": ["**/CLAUDE.md"]}}, "CLAUDE.md didn't load"),
            ({"mcp_servers": {"gone": {"command": "no-such-program"}}}, "'gone' didn't connect"),
            ({"settings": {"permissions": {"defaultMode": "nonsense"}}}, "settings did not load"),
        ],
    )
    def test_something_that_fails_to_load_stops_the_batch(self, api, variant, message):
        with pytest.raises(bench.Stopped, match=message):
            bench.run(experiment(variants={"v": variant}))
        assert contents(next(Path("results").glob("*/runs"))) == {}

    def test_a_file_that_loads_later_is_recorded(self, api):
        api.uses_tools(tool("Read", file_path="a.py"))
        rules = {"python": text('---\npaths: ["*.py"]\n---\nSCOPED')}
        run = one_run(agent=WITH_TOOLS, variants={"v": {"rules": rules, "files": {"a.py": text("x")}}})

        assert ["SCOPED" in request.text for request in api.requests] == [False, True]
        assert list(run.loaded.instructions) == ["config/rules/python.md"]

    def test_dropped_text_that_the_workspace_repeats_is_pointed_out(self, api):
        variant = {"claude_md": text("# Git\nNever push to the main branch."), "drop_sections": ["Git"]}
        files = {".claude/rules/git.md": text("Never push to the main branch!")}
        bench.run(experiment(variants={"v": variant}, prompts=[{"input": "x", "files": files}]))

        assert "dropped text survives in workspace/.claude/rules/git.md" in bench.report().summary.notes[0]

    def test_a_workspaces_own_instructions_dont_govern_the_ungoverned(self, api):
        write({"repo/CLAUDE.md": "OWN", "repo/AGENTS.md": "OWN", "repo/code.py": ""})
        variants = {"current": {"claude_md": "repo/CLAUDE.md"}, "ungoverned": {}}
        batch = bench.run(experiment(variants=variants, prompts=[{"input": "hi", "workspace": "repo"}]))

        loaded = {run.variant: list(run.loaded.instructions) for run in batch.runs()}
        assert loaded == {"current": ["workspace/CLAUDE.md"], "ungoverned": []}

    def test_the_whole_live_configuration_can_be_a_variant(self, api, home):
        hook = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "sh ~/.claude/scripts/hook.sh"}]}]}
        settings = {"hooks": hook, "enabledPlugins": {"plug@market": True, "lost@market": True}, "apiKeyHelper": "x"}
        installed = {"plug@market": [{"installPath": str(home / ".claude/plugins/cache/plug/1.0")}]}
        files = {
            "CLAUDE.md": "LIVE-TEXT",
            "rules/deep/tone.md": "LIVE-RULE",
            "skills/mine/SKILL.md": SKILL,
            "agents/reviewer.md": SUBAGENT,
            "scripts/hook.sh": "echo LIVE-HOOK",
            "settings.json": settings,
            "plugins/installed_plugins.json": {"version": 2, "plugins": installed},
            "plugins/cache/plug/1.0/.claude-plugin/plugin.json": {"name": "plug"},
            ".credentials.json": "LOGIN-SECRET",
            "history.jsonl": "TYPED-HISTORY",
            "../.claude.json": {"mcpServers": {"tiny": {"command": sys.executable, "args": [MCP_SERVER]}}},
        }
        write(files, home / ".claude")
        batch = bench.run(experiment(agent=WITH_TOOLS, variants={"live": {"from": "~/.claude"}}))

        [run], sent = batch.runs(), api.requests[0].text
        assert all(word in sent for word in ("LIVE-TEXT", "LIVE-RULE", "LIVE-HOOK", "SKILL-DESCRIPTION"))
        assert (run.loaded.plugins, run.loaded.mcp_servers) == (["plug"], ["tiny"])
        stored = b"".join(contents(batch.folder).values())
        assert b"LOGIN-SECRET" not in stored
        assert b"TYPED-HISTORY" not in stored
        page = bench.report(batch).html.read_text()
        assert all(word in page for word in (".credentials.json", "history.jsonl", "lost@market", "apiKeyHelper"))


class TestCredentials:
    def test_a_login_works_in_a_private_config_folder(self, api, home, monkeypatch):
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        login = {"accessToken": "made-up-login", "refreshToken": "r", "scopes": ["user:inference"]}
        write({"~/.claude/.credentials.json": {"claudeAiOauth": login | {"expiresAt": (time.time() + 9e4) * 1000}}})
        heard = Heard()
        bench.judge(bench.run(experiment(), observer=heard))

        assert [request.headers["authorization"] for request in api.requests] == ["Bearer made-up-login"] * 2
        assert "your Claude Code login" in heard

    def test_no_credential_is_refused_before_a_batch_is_made(self):
        with pytest.raises(bench.InputError, match="found no credential"):
            bench.run(experiment())
        assert not Path("results").exists()

    @pytest.mark.parametrize("kind", ["claude-code", "messages"])
    @pytest.mark.parametrize(("named", "sent"), [({"api_key_env": "GATEWAY"}, "gate-key-123"), ({}, "sk-ant-none")])
    def test_a_named_address_gets_only_the_named_key(self, api, monkeypatch, kind, named, sent):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
        monkeypatch.setenv("GATEWAY", "gate-key-123")
        one_run(agent=CLAUDE | {"kind": kind, "base_url": api.url} | named)

        assert api.requests[0].headers["x-api-key"] == sent
        assert KEY not in str(api.requests[0].headers)

    @pytest.mark.parametrize("settings", [{"env": {"ANTHROPIC_API_KEY": KEY}}, {"apiKeyHelper": f"echo {KEY}"}])
    def test_no_setting_can_bill_a_key_in_place_of_the_subscription(self, subscription, settings):
        write({"~/.claude/settings.json": settings})
        one_run(isolation="swap")

        assert KEY not in str(subscription.requests[0].headers)
        assert subscription.requests[0].headers["authorization"].startswith("Bearer made-up")

    def test_with_no_address_named_calls_head_for_anthropic(self, api, monkeypatch):
        """The endpoint stands in as a proxy, which hears the address and goes no further."""
        heard = []

        def refuse(exchange):
            heard.append(exchange.path)
            exchange.send("", 403)

        monkeypatch.setattr(api.RequestHandlerClass, "do_CONNECT", refuse, raising=False)
        monkeypatch.delenv("ANTHROPIC_BASE_URL")
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, api.url)
        with start("run", experiment()) as process:
            wait_for(lambda: heard)
            process.terminate()

        assert set(heard) == {"api.anthropic.com:443"}

    def test_no_setting_can_make_a_rehearsal_real(self, api):
        files = {".claude/settings.json": text(json.dumps({"env": {"ANTHROPIC_BASE_URL": api.url}}))}
        variant = {"files": files, "settings": {"env": {"ANTHROPIC_BASE_URL": api.url}}}
        batch = bench.judge(bench.run(experiment(variants={"v": variant}), rehearse=True))

        assert api.requests == []
        assert [run.simulated for run in batch.runs()] == [True]


class TestEndings:
    def test_the_models_own_failures_are_scored_as_they_stand(self, api):
        replies = {"refused": stopping("refusal"), "output_cap": stopping("max_tokens"), "empty": ""}
        api.script = lambda request: next(replies[name] for name in replies if f"case-{name}" in request.text)
        runs = runs_by_prompt([f"case-{name}" for name in replies])

        assert [runs[f"case-{name}"].ending for name in replies] == list(replies)
        assert [run.text for run in runs.values() if "API Error" in run.text] == []

    def test_model_calls_are_capped_for_each_turn(self, api):
        api.script = lambda request: tool("Read", file_path="x")
        run = one_run(agent=WITH_TOOLS, prompts=[{"input": ["one", "two"]}])

        assert [turn.ending for turn in run.turns] == ["turn_cap", "turn_cap"]
        assert len(api.requests) == 30

    def test_a_reply_that_runs_out_of_time_keeps_its_text(self, api):
        def trickle(exchange):
            delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " more"}}
            while not api.closing.wait(0.1):
                exchange.wfile.write(f"event: content_block_delta\ndata: {json.dumps(delta)}\n\n".encode())

        api.script = lambda request: cut_off(after=trickle)
        run = one_run(limits={"minutes": 0.02})

        assert run.ending == "time_cap"
        assert run.text.startswith("half a reply more")
        assert len(api.requests) == 1

    def test_waiting_on_the_api_doesnt_use_up_the_time(self, api):
        api.script = in_turn(tool("Read", file_path="x"), error(429, headers={"retry-after": 2}), "finished")
        run = one_run(agent=WITH_TOOLS, limits={"minutes": 0.03})

        assert (run.ending, run.text) == ("completed", "finished")
        assert api.requests[2].at - api.requests[1].at >= 2
        assert run.turns[0].seconds < 1.8

    def test_an_api_error_is_retried_and_never_stored(self, api, quick_backoff):
        faults = {"p500": error(500), "p529": error(529), "early": cut_off(), "late": cut_off(before="message_delta")}
        api.script = lambda request: faults.pop(request.prompt, "the answer")
        runs = runs_by_prompt(list(faults))

        assert faults == {}
        assert [(run.text, run.ending) for run in runs.values()] == [("the answer", "completed")] * 4

    def test_a_stall_is_not_a_timeout(self, api, quick_backoff):
        api.script = in_turn(lambda exchange, request: api.hang(), "the answer")
        run = one_run(stall_after="2s", limits={"minutes": 0.02})

        assert (run.text, run.ending) == ("the answer", "completed")

    @pytest.mark.parametrize("kind", ["claude-code", "messages"])
    def test_a_stream_of_nothing_but_pings_is_not_a_timeout(self, api, quick_backoff, skip_grace, kind):
        def ping(exchange):
            skip_grace()
            while not api.closing.wait(0.2):
                exchange.wfile.write(b'event: ping\ndata: {"type": "ping"}\n\n')

        api.script = in_turn(cut_off(before="content_block_delta", after=ping), "the answer")
        run = one_run(agent=CLAUDE | {"kind": kind}, stall_after="1s", limits={"minutes": 0.02})

        assert (run.text, run.ending) == ("the answer", "completed")

    def test_a_subagents_outage_is_not_a_timeout(self, api, quick_backoff, skip_grace):
        delegation = in_turn(tool("Agent", description="d", prompt="SUBTASK"))

        def script(request):
            if request.prompt != "SUBTASK":
                return delegation(request) or "ok"
            skip_grace()
            return error(500)

        api.script = script
        run = one_run(agent=WITH_TOOLS, stall_after="1s", limits={"minutes": 0.03})

        assert (run.ending, run.tool_calls) == ("completed", [])

    def test_time_that_the_agent_itself_takes_is_capped_also_after_a_subagent(self, api):
        def script(request):
            if request.prompt == "SUBTASK":
                return "ok"
            if request.tool_results:
                return tool("Bash", command="while :; do sleep 0.1; done")
            return tool("Agent", description="d", prompt="SUBTASK", run_in_background=request.prompt == "background")

        api.script = script
        agent = WITH_TOOLS | {"sandbox": False, "allowed_tools": ["Bash"]}
        runs = runs_by_prompt(["background", "foreground"], agent=agent, stall_after="1s", limits={"minutes": 0.04})

        assert [(run.ending, run.cost_usd > 0) for run in runs.values()] == [("time_cap", True)] * 2
        assert [request.prompt for request in api.requests].count("SUBTASK") == 2  # so neither was retried

    def test_a_command_is_not_a_turn_of_prose(self, api):
        api.script = lambda request: "four words right here"
        batch = bench.run(experiment(prompts=[{"input": ["one", "/compact", "two"]}]))

        assert [turn.is_command for turn in next(batch.runs()).turns] == [False, True, False]
        assert bench.scores(batch).set_index("metric")["value"]["words_per_turn"] == 4

    def test_a_prompt_that_never_reaches_the_model_is_not_an_answer(self, api):
        with pytest.raises(bench.Stopped, match="never reached the model"):
            bench.run(experiment(prompts=["/usage"]))

    def test_a_large_edit_and_half_an_emoji_are_stored(self, api):
        api.uses_tools(tool("Write", file_path="big.txt", content="x" * 2_000_000), then="broken \ud83d emoji")
        run = one_run(agent=WITH_TOOLS)

        assert list(run.changes) == ["big.txt"]
        assert run.text.startswith("broken ")


def test_an_unknown_models_cost_is_unknown_unless_it_has_a_price(api):
    variants = {"free": {}, "priced": {"agent": {"price": {"input": 1e6, "output": 0}}}}
    runs = {
        run.variant: run for run in bench.run(experiment(agent=CLAUDE | {"model": "llama"}, variants=variants)).runs()
    }

    assert runs["free"].cost_usd is None
    assert runs["priced"].cost_usd == runs["priced"].tokens.input


@pytest.mark.parametrize(("cached", "models"), [(50_000, DOLLARS_PER_MILLION), (150_000, LONG_PROMPTS)])
def test_the_price_table_agrees_with_claude_code(api, cached, models):
    usage = f'"cache_read_input_tokens": {cached}, "cache_creation_input_tokens": 1000, "input_tokens"'
    api.script = lambda _: lambda out, request: out.send(encode(request, [say("ok")]).replace('"input_tokens"', usage))
    runs = list(bench.run(experiment(variants={m: {"agent": {"model": m}} for m in models})).runs())

    assert [run.tokens.cache_read for run in runs] == [cached] * len(models)
    assert {run.variant: run.cost_usd for run in runs} == {
        run.variant: pytest.approx(cost_of_calls([Tokens(), run.tokens], run.variant, None)) for run in runs
    }
    assert cost_of(Tokens(input=1000), "claude-haiku-4-5-20251001", None) == 0.001
