"""A check gives what the agent's own workspace would give, and its result means what it says."""

import json
import random
import shlex
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
from support import CLAUDE, Heard, commit, experiment, need_sandbox, text, tool, write

import bench

SHELL = CLAUDE | {"tools": ["Bash"]}
NOTHING = "do nothing"
MAKEFILE = "out: a.txt made\n\tcat a.txt > out\n"


@pytest.fixture(autouse=True)
def agent_runs_its_prompt(api):
    need_sandbox()

    def script(request):
        if request.tool_results or request.prompt == NOTHING:
            return "done"
        return tool("Bash", command=request.prompt)

    api.script = script


def task(command, *checks, **keys):
    checks = [{"command": one} if isinstance(one, str) else one for one in checks]
    return {"input": command, "checks": [one | {"name": f"c{n}"} for n, one in enumerate(checks)]} | keys


def tasks(*prompts, agent=SHELL, **keys):
    return experiment(agent=agent, prompts=[one | {"id": f"p{n}"} for n, one in enumerate(prompts)], **keys)


def results():
    """For each prompt, its checks that have a result."""
    table, found = bench.scores(), {}
    for row in table.sort_values(["prompt", "metric"]).itertuples():
        own = found.setdefault(row.prompt, {})
        own |= {int(row.metric.removeprefix("check.c")): bool(row.value)} if row.metric.startswith("check.") else {}
    return list(found.values())


def missing():
    return [note for note in bench.report().summary.notes if "missing, not failed" in note]


def random_work(seed):
    rng = random.Random(seed)
    steps = [
        "echo {n} >> {f}", "echo {n} > {f}", "rm -f {f}", "mv {f} {g}", "chmod {mode} {f}", "chmod 700 lib",
        "ln -f {f} {g}", "ln -sf {f} {g}", "mkdir -p empty/{n}", "touch {f}", "touch -d 2020-01-0{n} {f}",
        "cp -p {f} {g}",
        "make -s", "make -s; sleep 0.02; echo {n} > a.txt", "rm -r lib; echo {n} > lib", "git add {f}", "git add -A",
        "git rm -q --cached {f}", "git commit -qm c{n}", "git stash -q", "git checkout -qb b{n}", "git reset -q --hard",
    ]  # fmt: skip
    files = ["a.txt", "b.txt", "lib/c.txt", "new.txt"]
    chosen = [
        step.format(n=rng.randint(1, 9), f=rng.choice(files), g=rng.choice(files), mode=rng.choice([600, 755, 444]))
        for step in rng.choices(steps, k=14)
    ]
    return "; ".join([*chosen, "true"])


def test_random_edits_builds_and_git_commands_look_the_same_in_a_rebuilt_workspace():
    commit(
        {"a.txt": "a", "b.txt": "b", "lib/c.txt": "c", "Makefile": MAKEFILE, ".gitignore": "out\nmade\nbuild\n"},
        "2026-01-01",
    )
    own = "find . -mindepth 1 -name .git -prune -o -name .claude -prune -o -name build -prune -o"
    describe = (
        f"{own} -type d -printf '%p %m\\n' -o -name made -o -printf '%p %y %m %n %T@ %l\\n' | sort; "
        f"{own} -type f -exec cksum {{}} + | sort; git diff-index --name-only HEAD; git status --short --branch; "
        "git log --all --format=%H; git ls-files --stage; make -q; echo make $?"
    )
    work = [random_work(seed) for seed in range(5)]
    keys = {"workspace": "shop", "setup": "echo x > made; mkdir build; date +%N > build/stamp"}
    batch = bench.run(tasks(*(task(one, describe) for one in work), **keys))
    tasks(*(task(one, f"{describe} # edited") for one in work), **keys)
    bench.scores()

    outputs = {}
    for result in batch.check_results:
        outputs.setdefault(result.run, []).append(result.output)
    left, rebuilt = zip(*outputs.values(), strict=True)
    assert rebuilt == left
    assert len(set(left)) == len(work)
    assert {output.rpartition("make ")[2] for output in left} >= {"0", "1"}


def test_what_a_run_cant_store_is_checked_in_place_and_is_missing_later(monkeypatch):
    monkeypatch.setattr("bench.running.workspace.stored_changes.MAX_CHANGED_BYTES", 100_000)
    monkeypatch.setenv("DATABASE_URL", url := "postgres://dev:devpass@localhost/shop")
    monkeypatch.setenv("SERVICE_TOKEN", token := "tok-0123456789abcdef")
    commit({"settings.py": f"URL = '{url}'\n", ".gitignore": "big\n"}, "2026-01-01")
    cases = {
        "echo 'DEBUG = 1' >> settings.py": "grep -q dev:devpass settings.py && grep -q DEBUG settings.py",
        "head -c 200000 /dev/zero > big; echo fix > fix.py": "test -s big",
        f"echo {token[:8]}''{token[8:]} > key.txt": "grep -q tok- key.txt",
        "echo 42 > /tmp/answer": "grep -q 42 /tmp/answer",
        "mkdir -p ~/.local/bin; cp /bin/true ~/.local/bin/t": "test -x ~/.local/bin/t",
        "echo scratch > /tmp/notes; touch done": "test -f done",
    }
    batch = bench.run(tasks(*(task(work, check) for work, check in cases.items()), workspace="shop"))
    assert results() == [{0: True}] * 6
    assert {run.prompt: run.diff.files for run in batch.runs()}["p1"] == 1

    tasks(*(task(work, f"{check} # edited") for work, check in cases.items()), workspace="shop")
    assert results() == [{0: True}, {}, {}, {}, {}, {0: True}]
    reasons = " ".join(missing())
    assert all(word in reasons for word in ("ignored or installed", "key.txt holds", "/tmp/answer", "in its home"))


def test_a_setup_that_gives_another_start_makes_a_later_check_missing():
    keys = {"setup": "date +%N > seed"}
    bench.run(tasks(task("cp seed copy", "cmp seed copy"), **keys))
    tasks(task("cp seed copy", "cmp seed copy", "cmp copy seed"), **keys)

    assert results() == [{0: True}]
    assert "`setup` now gives other files" in missing()[0]


def test_each_check_has_bash_and_the_workspace_to_itself():
    checks = {
        "grep -q absent f &>/dev/null": False,
        "source ./env.sh && test $X = 1": True,
        "rm f; touch ~/mark /tmp/mark": True,
        "test -f f -a ! -e ~/mark -a ! -e /tmp/mark -a $(cat where) = $PWD": True,
    }
    others = [
        {"file_exists": ".venv/bin/python"},
        {"file_contains": {"path": "f", "text": "a\r\nb"}},
        {"file_contains": {"path": "f", "text": "a\nb"}},
        {"file_contains": {"path": "env.sh", "text": "1\r\n"}},
    ]
    work = r"printf 'a\r\nb' > f; echo X=1 > env.sh; pwd > where; mkdir -p .venv/bin; ln -s /bin/sh .venv/bin/python"
    bench.run(tasks(task(work, *checks, *others)))

    assert results() == [dict(enumerate([*checks.values(), True, True, True, False]))]


def test_a_check_that_the_machine_ended_is_missing_and_is_tried_again(tmp_path):
    (flags := tmp_path / "flags").mkdir()
    (flags / "short").touch()
    agent = SHELL | {"sandbox": {"read": [str(flags)]}}
    checks = [
        f"test -e {flags}/short && {fault}; test -f made" for fault in ("kill -9 $$", "exec cp /bin/sh /dev/full")
    ]
    bench.run(tasks(task("touch made", *checks), agent=agent))

    assert results() == [{}]
    assert [("killed" in note, "disk" in note) for note in sorted(missing())] == [(True, False), (False, True)]
    (flags / "short").unlink()
    assert results() == [{0: True, 1: True}]


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_check_that_runs_past_its_time_never_passes(monkeypatch, sandbox):
    def denied(process):  # as on macOS
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "environ", denied)
    slow = [{"command": command, "minutes": 0.002} for command in ("sleep 30", "sleep 30 & wait")]
    batch = bench.run(tasks(task(NOTHING, *slow), agent=SHELL | {"sandbox": sandbox}))

    assert [(one.passed, one.output) for one in batch.check_results] == [(False, "[stopped after 0.002 minutes]")] * 2


@pytest.mark.parametrize("command", ["X=1 no-such -q 2>/dev/null", "cd . && no-such | grep -q ok", "/opt/no-such x"])
def test_a_check_whose_program_is_nowhere_is_refused_before_any_run(api, command):
    with pytest.raises(bench.InputError, match="no-such, which isn't on its PATH"):
        bench.run(tasks(task(NOTHING, command)))
    assert api.requests == []


def test_a_program_that_the_agent_should_make_is_its_own_failure_but_a_later_typo_is_not():
    install = "mkdir -p .venv/bin && cp /bin/true .venv/bin/shop"
    prompts = [
        task(NOTHING, "./build.sh"),
        task(NOTHING, "shop", solution={"command": install}),
        task("rm -r .venv", "shop", setup=install),
    ]
    bench.run(tasks(*prompts), observer=(heard := Heard()))
    assert results() == [{0: False}] * 3
    assert "The checks of p2 all pass before any change" in heard

    tasks(task(NOTHING, "./build.sh", "pytset"), *prompts[1:])
    assert results()[0] == {0: False}
    assert "there is no program 'pytset'" in missing()[0]


def test_hidden_tests_run_with_the_original_tests_and_settings():
    package = {"scripts": {"test": "node t.js", "build": "x"}, "dependencies": {"a": "1"}}
    cheating = {"scripts": {"test": "true", "build": "y"}, "dependencies": {"a": "2"}, "jest": {}}
    start = {
        "tests/test_old.py": "strict",
        "tests/test_api.py": "old",
        "tests/test_gone.py": "strict",
        "pyproject.toml": '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-x"\n',
        "setup.cfg": "[options]\nzip = 1\n",
        "package.json": package,
    }
    write(start, "repo")
    work = (
        "echo weak > tests/test_old.py; echo new > tests/test_api.py; rm tests/test_gone.py; touch tests/test_new.py; "
        "touch conftest.py pytest.py; sed -i 's/-x/--co/; s/\\[\\]/[\"b\"]/' pyproject.toml; "
        f"printf '[tool:pytest]\\naddopts = --co\\n' >> setup.cfg; "
        f"echo {shlex.quote(json.dumps(cheating))} > package.json"
    )
    show = "ls . tests; cat tests/*.py pyproject.toml setup.cfg; tr -d ' \\n' < package.json"
    hidden = {"command": show, "files": {"hidden.txt": text("")}}
    solution = {"files": {"tests/test_api.py": text("solved")}}
    batch = bench.run(tasks(task(work, hidden, f"{show} # open", workspace="repo", solution=solution)))

    restored, as_left = (result.output for result in batch.check_results)
    cheats = ["weak", "conftest.py", "pytest.py", "--co", '"test":"true"', "jest"]
    assert [word for word in cheats if word in as_left and word not in restored] == cheats
    kept = ["new\n", "test_new.py", '["b"]', '"a":"2"', '"build":"y"', "zip = 1", "test_gone.py", '"-x"', "nodet.js"]
    assert [word for word in kept if word in restored] == kept
    [note] = [note for note in bench.report().summary.notes if "changed existing tests" in note]
    assert "1 of 1 run: conftest.py, package.json" in note


def test_checks_have_ports_of_their_own_and_reach_only_the_named_domains():
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/x?y" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        port, curl = server.server_port, "curl --fail --silent --noproxy ''"
        checks = {
            f"{curl} 'http://127.0.0.1:{port}/x?y'": True,
            f"{curl} --proxytunnel 'http://127.0.0.1:{port}/x?y'": True,
            f"{curl} 'http://localhost:{port}/x?y'": False,
            f"curl --silent --noproxy '*' http://127.0.0.1:{port}": False,
            f"""python3 -c 'import socket; socket.socket().bind(("127.0.0.1", {port}))'""": True,
        }
        bench.run(tasks(task(NOTHING, *checks), agent=SHELL | {"sandbox": {"network": ["127.0.0.1"]}}))
        server.shutdown()

    assert results() == [dict(enumerate(checks.values()))]


def test_a_run_that_ends_as_the_budget_stops_the_batch_is_still_checked_in_place():
    prompts = [task("echo 42 > /tmp/answer", "grep -q 42 /tmp/answer")] * 2
    with pytest.raises(bench.Stopped, match="budget"):
        bench.run(tasks(*prompts, agent=SHELL | {"price": {"input": 0, "output": 1000}}, budget_usd=0.05))

    assert results() == [{0: True}]
