import json
import re
import subprocess
import time
import uuid
from collections import Counter
from datetime import date, datetime
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import CLAUDE, MESSAGES, TWO, cli, commit, contents, experiment, git, tool, write

import bench
from bench.agents.claude_code.files import executable
from bench.experiment.secrets.placeholders import Secrets
from bench.experiment.secrets.redaction import redact
from bench.mining.history import Exchange, History
from bench.mining.standalone import why_not_replayable

QUESTION = "Why does Postgres ignore my index on lower(email)?"


def user(content, day="2026-03-10", **keys):
    row = {"type": "user", "uuid": uuid.uuid4().hex, "cwd": "/code/shop", "timestamp": f"{day}T12:00:00.000Z"}
    return row | {"message": {"role": "user", "content": content}} | keys


def assistant(*blocks, model="claude-opus-4-6", **keys):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"type": "assistant", "message": {"id": "m", "model": model, "content": content}} | keys


def lines(rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def session(*rows, name=None):
    write({f"~/.claude/projects/shop/{name or uuid.uuid4().hex}.jsonl": lines(rows)})


def logged(display, day="2026-01-05", **keys):
    moment = datetime.fromisoformat(f"{day}T12:00:00Z").timestamp() * 1000
    row = {"display": display, "pastedContents": {}, "timestamp": moment, "project": "/code/shop"}
    return row | {"sessionId": uuid.uuid4().hex} | keys


def read(name="mined.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().split("\n") if line]


def mined(**options):
    bench.mine_prompts(force=True, **options)
    return sorted(entry["input"] for entry in read())


def test_only_what_a_person_typed_is_kept():
    def words(kind):
        return f"Explain how the {kind} mechanism works in some detail"

    for row in (
        user(words("meta"), isMeta=True),
        user(words("subagent"), isSidechain=True),
        user(words("summary"), isCompactSummary=True),
        user(words("script"), promptSource="sdk"),
        user(words("old script"), entrypoint="sdk-py"),
        user(words("notice"), origin={"kind": "task-notification"}),
        user(words("bench"), cwd="/tmp/bench-1000/0a1b2c/3d4e5f/workspace"),
        user([{"type": "tool_result", "tool_use_id": "t", "content": words("tool")}]),
        user(f"<command-message>review</command-message>\n<command-name>/review</command-name>{words('command')}"),
        user(f"<local-command-stdout>{words('output')}</local-command-stdout>"),
        user(f"<bash-input>{words('shell')}</bash-input>"),
        user([{"type": "text", "text": "[Request interrupted by user for tool use]"}]),
        {"type": "queue-operation", "content": words("queue")},
    ):
        session(row)
    editor = {"type": "text", "text": "<ide_opened_file>The user opened a.py</ide_opened_file>"}
    session(user([editor, {"type": "text", "text": QUESTION}], promptSource="sdk", origin={"kind": "human"}))
    session(user('Explain the log \n<pasted_content id="4d">\nline 1\n</pasted_content id="4d">', promptSource="typed"))
    session(user("<my-widget> renders twice in Safari, any idea why?"))

    assert mined() == ["<my-widget> renders twice in Safari, any idea why?", "Explain the log \n\nline 1", QUESTION]


@pytest.mark.parametrize(
    ("text", "as_opener", "later"),
    [
        ("yes, do that", False, False),
        ("ok go ahead and make the change please", False, False),
        ("continue", False, False),
        ("2", False, False),
        ("the second one", False, False),
        ("好的，继续", False, False),  # noqa: RUF001
        ("Why does it fail on the second call?", False, False),
        ("Can you make that a bit shorter and friendlier?", False, False),
        ("Revert what you just did to the parser", False, False),
        ("Now add pagination to the orders endpoint", True, False),
        ("Do the same for the invoices table", True, False),
        ("Write unit tests for it", True, False),
        ("let's go with the second approach", True, False),
        ("please apply all three suggestions", True, False),
        ("implement step 3 of the plan", True, False),
        ("you forgot to update the imports", True, False),
        ("give me a shorter version please", True, False),
        ("Write a docstring for the selected function", False, False),
        ("Go with Postgres or MySQL for a small SaaS?", True, False),
        ("Is it a mistake to store money as floats?", True, True),
        ("What does it mean when a Go map is not addressable?", True, True),
        ("Does this.setState batch updates in React 18?", True, True),
        ("Explain Python decorators", True, False),
        ("Why does this fail?\n\nx = [1][2]", True, True),
        ("Is it possible to undo a git rebase?", True, True),
        ("Write a function that reverses a linked list", True, True),
        ("Explain this repo to a new colleague", True, True),
        ("No module named yaml, although pip lists PyYAML", True, True),
        ("Good ways to shard a table of events?", True, True),
        ("1. Parse the file\n2. Print the totals by month", True, True),
        ("解释一下数据库索引的原理", True, True),
    ],
)
def test_what_can_be_replayed(text, as_opener, later):
    found = [why_not_replayable(Exchange(text, 0, "", "s", opens)) is None for opens in (True, False)]
    assert found == [as_opener, later]


def test_the_log_outlives_transcripts_and_its_pastes_come_back():
    session(user(QUESTION), name="kept")
    paste = {"1": {"id": 1, "type": "text", "content": "KeyError: 'a'"}, "2": {"contentHash": "9e"}}
    log = [
        logged(QUESTION, sessionId="kept"),
        logged("Explain [Pasted text #1 +1 lines] and [Pasted text #2 +90 lines]", pastedContents=paste),
        logged("Summarise the minutes [Pasted text #1]", pastedContents={"1": {"contentHash": "gone"}}),
        logged("What is wrong in the layout [Image #1]"),
        logged("/model opus and some more words"),
        logged("!git log --oneline -n 5"),
        logged("/etc/hosts is ignored by my browser, what could cause that?"),
    ]
    write({"~/.claude/history.jsonl": lines(log), "~/.claude/paste-cache/9e.txt": "a long log"})
    done = cli("mine", "prompts")

    assert sorted(entry["input"][:38] for entry in read()) == [
        "/etc/hosts is ignored by my browser, w",
        "Explain KeyError: 'a' and a long log",
        QUESTION[:38],
    ]
    assert "5 raw, 3 replayable, 3 chosen" in done.stdout
    assert "2026-01-05 to 2026-03-10" in done.stdout
    assert "2 with an image or lost paste" in done.stdout


def test_damage_is_skipped_and_counted_and_copies_count_once():
    first = user(QUESTION)
    session('{"type": "user", "mess', "[1]", "", {"type": "user", "message": None}, first)
    session(first, assistant("Because."))  # resumed
    write({"~/.claude/projects/shop/binary.jsonl": b"\xff\x00\xfe\n"})

    said = " ".join(bench.mine_prompts().lines)
    assert "1 raw" in said
    assert "Skipped 4 damaged lines" in said


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["user", "assistant", "text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "content"]), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["message", "timestamp", "cwd", "origin", "display", "pastedContents"]), VALUES))
def test_a_row_of_any_shape_costs_only_itself(odd):
    session(user("What is a monad?") | odd, assistant("A burrito.") | odd, user(QUESTION), name="one")
    write({"~/.claude/history.jsonl": lines([logged("See [Pasted text #1]") | odd])})
    history = History(Path.home() / ".claude")

    assert QUESTION in [one.text for one in (*history.transcribed(), *history.untranscribed()) if one.day]


def test_the_core_is_varied_and_free_of_near_duplicates():
    subjects = [f"{a}{b}" for a in "abcdefgh" for b in "stuvwxyz"]
    for subject in subjects:
        session(user(f"Explain {subject}1 {subject}2 {subject}3", cwd="/code/big"))
    session(user("Review my plan for the spring launch. " + "Detail. " * 60, cwd="/code/small"))
    for text in (QUESTION, QUESTION.upper(), QUESTION + " Please."):
        session(user(text))
    chosen = mined(size=5)

    assert sum("postgres" in text.lower() for text in chosen) == 1
    assert {entry["metadata"]["project"] for entry in read()} == {"big", "small", "shop"}
    assert len(chosen) == len(reserve := read("mined.reserve.jsonl")) == 5
    assert not {entry["input"] for entry in reserve} & set(chosen)
    assert mined(size=5) == chosen


def test_prompts_from_one_session_share_a_cluster():
    session(user(QUESTION), assistant("Well."), user("Explain how TLS session tickets work in nginx."))
    session(user("Review my plan for the spring launch of a bakery."))
    mined()
    clusters = bench.load(experiment(prompts="mined.jsonl")).scoring.clusters

    assert sorted(Counter(clusters.values()).values()) == [1, 2]


def test_a_sequence_ends_before_an_answer_to_the_agent():
    turns = [QUESTION, "Now show the plan", "<command-name>/compact</command-name>", "And in MySQL?", "yes", "Why?"]
    session(*(row for turn in turns for row in (user(turn), assistant("Well."))))
    bench.mine_prompts()

    assert [entry["input"] for entry in read("mined.sequences.jsonl")] == [[*turns[:2], "/compact", turns[3]]]


def test_filters():
    session(
        user("What is a January monad?", "2026-01-31"), user("How do February closures capture names?", "2026-02-01")
    )
    session(user(QUESTION, "2026-02-01", cwd="/code/Blog"))

    assert mined(until=date(2026, 1, 31)) == ["What is a January monad?"]
    assert mined(since=date(2026, 2, 1), projects=["/code/shop"]) == ["How do February closures capture names?"]
    assert mined(projects=["blog"]) == [QUESTION]
    with pytest.raises(bench.InputError, match="nothing to replay"):
        mined(projects=["/code/sho"])


def test_nothing_is_overwritten_and_the_history_is_only_read():
    session(user(QUESTION))
    write({"mined.jsonl": "mine"})
    before = contents(Path.home())
    done = cli("mine", "prompts")

    assert (done.returncode, Path("mined.jsonl").read_text()) == (2, "mine")
    assert cli("mine", "prompts", "-o", "out/p.yaml").returncode == 0
    assert yaml.safe_load(Path("out/p.yaml").read_text())[0]["input"] == QUESTION
    assert contents(Path.home()) == before


@pytest.mark.parametrize(
    "text",
    [
        "my key is <sk-ant-api03-Ab3dEf_gh-12345678>, why 401?",
        "git clone https://me:<p@ss-w0rd>@example.com/x",
        "export DB_PASSWORD=<swordfish>",
        '{"api_key": "<plain words here>"}',
        "password: <hunter>",
        "the admin password is <Tr0ub4dor>",
        "curl -H 'Authorization: Basic <dXNlcjpwYXNz>' -u me:<letmein> x",
        "mysql -u root -p<s3cret> shop",
        "<AKIAABCDEFGHIJ123456> and <wJalrXUtnFEMI/K7MDENG/bPxRfiCYzEXAMPLEk3Y>",
        "<eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.abc-def>",
        "<-----BEGIN RSA PRIVATE KEY-----\nMIIE\nabcd\n-----END RSA PRIVATE KEY-----> is refused",
        "use <ghp_abcdefghijklmnopqrstuvwxyz0123456789> or --token <9f86d081884c7d659a2feaa0>",
        'password       = "<Zx81kkqPw>"\nclient_secret  = "<abc8Q~x>"',
        "'password' => '<Pa$sword>', apiKey := \"<9f8e7d6c>\"; const password: string = '<Zx81kkqPw6>'",
        "DB_PASSWORD = <hunter_two_x>\ndb-pass: <c3VwZXI=>\nsecret_key_base: <0a1b2c3d4e5f60718293a4b5c6d7e8f9>",
        "https://<0a1b2c3d4e5f60718293a4b5c6d7e8f9>@sentry.test/1 postgres://app:<p/ss9Word>@db",
        "x.test/?key=<a1b2c3d4>&q",
        "docker login -u bob -p <Sup3r> && sshpass -p '<x>' ssh && redis-cli -a <y>",
        "Here is my key: <0a1b2c3d4e5f6071> and the password for the admin account is <Zx81kkqPw5>",
        "the password is <CorrectHorseBattery> 密码是 <Zx81kkqPw3>",
        "docker run -u 1000:1000, max_tokens: '4096', CACHE_KEY=users, Invalid password: must contain a digit",
        "http://localhost:8080/users/me@example.com has key: 'name' and the primary key is user_id",
        "token = lexer.next_token2(); password: string; max_tokens: 4096; KEY=$HOME",
        "revert 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b in src/components/UserProfileSettingsPanel/index.tsx",
        "The password reset flow uses a bearer token and task-list-rendering-options",
    ],
)
def test_exactly_the_secrets_are_redacted(text):
    parts = re.split(r"<|(?<! =)>", text)
    assert redact("".join(parts))[0] == "[REDACTED]".join(parts[::2])


@pytest.mark.parametrize("has_reflog", [True, False])
def test_a_prompt_runs_on_its_repository_as_it_was(api, has_reflog):
    commit({"api/app.py": "FIRST"}, "2026-01-01")
    then = commit({"api/app.py": "THEN"}, "2026-03-01")
    commit({"api/app.py": "ANSWER", "api/later.py": ""}, "2026-04-01")
    git("reflog", "expire", f"--expire={'never' if has_reflog else 'all'}", "--all")
    project = str(Path("shop/api").resolve())
    asked = user(f"Find the bug in {project}/app.py, under {project}.", cwd=project, gitBranch="main")
    session(asked, assistant(tool("Read")))
    session(user(QUESTION, cwd=project), assistant("Because."))
    session(user("Describe the very first design", "2025-01-01", cwd=project), assistant(tool("Read")))
    before = contents("shop")
    bench.mine_prompts(size=2)

    by_input = {entry["input"]: entry.get("workspace") for entry in read()}
    assert by_input == {QUESTION: None, "Find the bug in app.py, under ..": {"path": project, "revision": then}}
    assert read("mined.reserve.jsonl")[0]["metadata"]["repository"] == "not found"
    api.uses_tools(tool("Read", file_path="app.py"), tool("Read", file_path="later.py"))
    batch = bench.run(experiment(agent=CLAUDE | {"tools": ["Read"]}, prompts="mined.jsonl"))
    [found, absent] = next(run for run in batch.runs() if run.prompt.startswith("debug")).tool_calls
    assert ("THEN" in found.text, absent.failed) == (True, True)
    assert contents("shop") == before


@pytest.mark.parametrize(("how", "mark"), [("--no-ff", None), ("--squash", "approximate")])
def test_a_deleted_branch_is_found_in_its_merge_or_the_commit_is_marked(how, mark):
    start = commit({"a.py": ""}, "2026-01-01")
    git("switch", "-c", "feat")
    then = commit({"feat.py": ""}, "2026-03-01")
    for step in (
        ["switch", "main"],
        ["merge", how, "feat"],
        ["branch", "-D", "feat"],
        ["reflog", "expire", "--expire=all", "--all"],
    ):
        git(*step, day="2026-04-01")
    session(user("Fix the bug in feat.py", cwd=str(Path("shop").resolve()), gitBranch="feat"), assistant(tool("Read")))
    bench.mine_prompts()

    assert (read()[0]["workspace"]["revision"], read()[0]["metadata"].get("repository")) == (
        start if mark else then,
        mark,
    )


def test_a_revision_lacks_what_a_live_workspace_would():
    Path("shop").mkdir()
    for name, target in {"inner": "a.txt", "outer": "../x", "absolute": "/etc/passwd"}.items():
        Path("shop", name).symlink_to(target)
    server = {"mcpServers": {"x": {"command": "x", "env": {"API_TOKEN": "committed-secret"}}}}
    commit({"a.txt": "a", "rules.md": "Be brief.", ".mcp.json": server}, "2026-01-01")
    git("tag", "4.10")
    git("rm", ".mcp.json")
    prompts = [{"input": "x", "workspace": {"path": "shop", "revision": "4.10"}}]
    loaded = bench.load(experiment(variants={"v": {"user_claude_md": "shop/rules.md"}}, prompts=prompts))

    [workspace] = loaded.workspaces.values()
    assert {name: file.kind for name, file in workspace.files.items()} == {
        ".mcp.json": "concealed",
        "a.txt": "file",
        "inner": "link",
    }
    hidden = loaded.contents.text(workspace.files[".mcp.json"])
    assert "committed-secret" not in hidden
    assert json.loads(Secrets(loaded).reveal_json(hidden)) == server
    prompts[0]["workspace"]["revision"] = "--all"
    with pytest.raises(bench.InputError, match="has no revision '--all'"):
        bench.load(experiment(prompts=prompts))


def setpoints(**options):
    bench.mine_setpoints(force=True, **options)
    return yaml.safe_load(Path("mined-setpoints.yaml").read_text())


def test_history_and_runs_are_counted_alike(api):
    replies = ["I think **this** works.\n\n- one\n- two\n\n```\ncode here\n```", "Perhaps not."]
    result = user([{"type": "tool_result", "content": "x"}])
    thinking = {"type": "thinking", "thinking": "Many words that nobody sees."}
    session(
        user("a"), assistant(thinking), assistant(replies[0]), assistant(tool("Read")), result, assistant(replies[1])
    )
    session(user("b"), assistant("Another model.", model="claude-opus-4-20250514"))
    session(user("<command-name>/review</command-name>"), assistant("A command's long reply."))
    session(user("c"), assistant("Cut"), user("[Request interrupted by user]"))
    session(user("d", promptSource="sdk"), assistant("To a script."))
    session(user("e"), assistant("API Error: 500", model="<synthetic>", isApiErrorMessage=True))
    api.script = lambda request: [{"type": "text", "text": reply} for reply in replies]
    batch = bench.run(experiment(agent=MESSAGES))

    from_history = setpoints(model="opus-4.6")["metrics"]
    assert from_history["words_per_turn"] == {"value": 8, "turns": 1, "conversations": 1}
    assert setpoints(model="claude-opus-4")["metrics"]["words_per_turn"]["value"] == 2
    assert setpoints(batch=batch)["metrics"] == from_history


def test_setpoints_have_intervals_and_steer_a_report(api):
    for words in (4, 6, 8):
        session(user("a"), assistant("word " * words), user("b"), assistant("word " * words))
    found = setpoints()["metrics"]["words_per_turn"]
    api.script = lambda request: "word " * (6 if "Be brief" in request.text else 60)
    bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=4, setpoints="mined-setpoints.yaml"))

    assert found == {"value": 6, "low": 1.0317, "high": 10.9683, "turns": 6, "conversations": 3}  # t over 4, 6, 8
    assert bench.report().summary.comparisons[0].outcome == "better"


def test_a_period_that_was_cleaned_up_is_named():
    session(user(QUESTION), assistant("Because."))
    write({"~/.claude/history.jsonl": lines([logged("An old question")])})
    done = cli("mine", "setpoints", "--until", "2026-02-01")

    assert done.returncode == 2
    assert "The replies to 1 prompt of 2026-01-05 were cleaned up" in done.stderr
    assert "were cleaned up" in setpoints()["note"]


def test_claude_codes_own_transcripts_are_read(api):
    """Of the bundled version, so that an upgrade which changes them shows here."""
    api.script = lambda request: "Three short words."
    message = {"type": "user", "message": {"role": "user", "content": QUESTION}, "origin": {"kind": "human"}}
    command = [executable(), "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    subprocess.run(command, input=json.dumps(message), text=True, capture_output=True, check=True)
    subprocess.run([executable(), "-p", "A script wrote all of these words"], stdin=subprocess.DEVNULL, check=True)

    assert mined() == [QUESTION]
    assert read()[0]["metadata"]["date"] == time.strftime("%Y-%m-%d")
    assert setpoints()["metrics"]["words_per_turn"] == {"value": 3, "turns": 1, "conversations": 1}
