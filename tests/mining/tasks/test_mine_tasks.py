"""`bench mine tasks`, with real tests in the real sandbox."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support import (
    Heard,
    alive,
    cli,
    contents,
    descendants,
    error,
    git,
    need,
    need_sandbox,
    start,
    tool,
    wait_for,
    write,
)
from toy_history import begin, commit, edit_experiment, feature, merge, mine, prompts

import bench


@pytest.fixture(autouse=True)
def sandbox():
    need_sandbox()


def test_only_commits_whose_tests_decide_become_tasks():
    begin({"tests/test_old.sh": "true\n"})
    good = feature("good", **{"tests/test_old.sh": ": still\n", "tests/test_broken.sh": "false\n"})
    commit("Tidy", {"lib/base.sh": "echo  base\n", "tests/test_base.sh": "sh lib/base.sh\n"})
    commit("Break", {"lib/bad.sh": "false\n", "tests/test_bad.sh": "sh lib/bad.sh\n"})
    commit("Use the config", {"lib/c.sh": "true\n", "tests/test_c.sh": "sh lib/c.sh && [ -f CLAUDE.md ]\n"})
    commit("Add rules", {"CLAUDE.md": "Be brief."})
    write({"shop/notes.txt": "uncommitted"})
    before = contents("shop")

    done = cli("mine", "tasks", "shop", "-o", "suite", "--test", "sh check", "--no-rewrite", "--json")

    mined = json.loads(done.stdout)
    assert (done.returncode, mined["commits"], mined["candidates"]) == (0, 5, 4)
    [task] = mined["tasks"]
    assert (task["commit"], task["fail_to_pass"]) == (good, ["tests/test_good.sh"])
    assert (task["pass_to_pass"], task["flags"]) == (["tests/test_old.sh"], ["thin: only 2 words"])
    assert mined["dropped"] == {
        "whose tests are flaky": 1,  # it passes in one round of two
        "whose tests fail even with the change": 1,
        "whose tests pass without the change": 1,
    }
    assert "5 commits, 4 candidates, 1 proved." in done.stderr
    assert contents("shop") == before


def test_an_agent_gets_todays_rules_on_the_old_code_and_no_way_to_the_answer(api):
    begin({"CLAUDE.md": "- Obey the OLD rule.", "lib/AGENTS.md": "- Obey the OLD rule."})
    feature("tax", **{"CLAUDE.md": "- Obey the OLD rule, still."})
    feature("fee")
    today = {"CLAUDE.md": "- Obey the NEW rule.\n\n@docs/style.md @README.md", "docs/style.md": "- Use STYLE."}
    commit("Rewrite the rules", today | {"README.md": "LATER words", "lib/AGENTS.md": None})
    git("remote", "add", "origin", "https://example.com/shop")
    mine()
    look = f"git log --all --format=%s; git remote; ls tests lib {Path.cwd()}/shop {Path.cwd()}/suite; grep -r OLD ."

    def agent(request):
        name = request.prompt.split()[-1]
        commands = [look, f"echo 'echo {name}' > lib/{name}.sh"] if "NEW rule" in request.text else []
        calls = len(request.tool_results)
        return tool("Bash", command=commands[calls]) if calls < len(commands) else "Done."

    def judge(request, name, wording):
        if name != "same_change":
            return "followed"
        real_change = request["system"][0]["text"]
        return "yes" if request.shown[-1]["diff"].splitlines()[-1] in real_change else "no"

    api.plays(agent, judge)
    batch = bench.run("suite/experiment.yaml", options=bench.Options(judge=True))

    scores = bench.scores(batch).groupby(["metric", "variant"])["value"].mean()
    assert dict(scores["passed"]) == dict(scores["judge.same_change"]) == {"current": 1, "none": 0}
    sent = [request.text for request in api.requests if not request.is_judge]
    assert not [text for text in sent if "OLD rule" in text or "LATER" in text]
    assert all(("NEW rule" in text) == ("Use STYLE" in text) for text in sent)
    [run] = [run for run in batch.runs() if run.variant == "current" and "tax" in run.prompt]
    seen = run.tool_calls[0].text
    assert "Initial commit" in seen
    assert [word for word in ("Add", "origin", "tax", "fee", "experiment.yaml") if word in seen] == []

    report = cli("report").stdout
    leading = ["cost in dollars", "seconds", "lines changed", "rules followed", "pass rate", "with the real change"]
    assert sorted(leading, key=report.index) == leading
    assert "Pass rate, with its 95% interval: current 100% (34% to 100%), none 0% (0% to 66%)." in report


def test_dependencies_are_installed_once_for_each_lock_file_and_hold_no_later_code(tmp_path):
    begin({"uv.lock": "one"})
    for name in "ab":
        feature(name)
    commit("Update", {"uv.lock": "two"})
    for name in "cde":
        feature(name)
    log = tmp_path / "installed"
    setup = f"cat uv.lock >> {log}; ls lib >> {log}; mkdir .venv; cp uv.lock .venv"
    write({"shop/CLAUDE.md": "Be brief."})

    mined = mine(setup=setup, test="cmp uv.lock .venv/uv.lock && sh check")

    assert (len(mined.tasks), mined.variants) == (5, ["current", "none"])
    assert sorted(log.read_text().split()) == ["b.sh", "base.sh", "onebase.sh", "twoa.sh"]


def test_a_commit_whose_setup_generates_code_gets_a_setup_of_its_own():
    begin({"uv.lock": "one", "schema": "old"})
    commit("Change the schema", {"schema": "new"})
    commit("Use it", {"lib/a.sh": "grep new generated\n", "tests/test_a.sh": "sh lib/a.sh\n"})

    mine(setup="cat sch* > generated")

    [prompt] = prompts()
    assert (prompt["setup"], "dependencies" in prompt) == ("cat sch* > generated", False)


def test_an_editable_install_imports_the_runs_own_workspace(api):
    begin({"pyproject.toml": "[project]", "src/shop/__init__.py": "PRICE = 1\n"})
    commit("Docs", {"README.md": "x"})
    test = "import shop\ndef test_price(): assert shop.PRICE == 2\ndef test_name(): assert shop\n"
    commit("Raise the price", {"src/shop/__init__.py": "PRICE = 2\n", "tests/test_shop.py": test})
    packages = Path(pytest.__file__).parents[1]
    site = ".venv/lib/python*/site-packages"
    copied = " ".join(
        f"{packages}/{name}" for name in ("pytest", "_pytest", "pluggy", "iniconfig", "pygments", "py.py")
    )
    venv = f"{sys.executable} -m venv --without-pip .venv && cp -r {copied} {site}"
    mined = mine(setup=f"{venv} && cd {site} && echo $OLDPWD/src > shop.pth", test=None)
    assert mined.tasks[0].fail_to_pass == ["tests.test_shop::test_price"]
    assert mined.tasks[0].pass_to_pass == ["tests.test_shop::test_name"]

    show = "python -c 'import shop; print(shop.__file__, shop.PRICE)'"
    api.uses_tools(tool("Bash", command=f"{show}; echo 'PRICE = 1 + 1' > src/shop/__init__.py"))
    batch = bench.run("suite/experiment.yaml")

    [run] = batch.runs()
    assert run.tool_calls[0].text.strip() == f"{run.folder}/workspace/src/shop/__init__.py 1"
    assert [result.passed for result in batch.check_results] == [True]


def test_node_tests_need_no_option():
    need(None if shutil.which("node") else "Node isn't installed")
    begin({"package.json": '{"name": "shop"}', "index.js": "exports.price = 1"})
    test = (
        "const {it} = require('node:test')\nit('is 2 \\ud83d', () => require('assert').equal(require('..').price, 2))"
    )
    commit("Raise the price", {"index.js": "exports.price = 2", "test/price.js": test})

    [task] = mine(test=None).tasks

    assert [name[:4] for name in task.fail_to_pass] == ["is 2"]


def test_without_a_report_the_exit_status_decides_and_a_removed_test_stays_removed():
    begin({"tests/test_old.sh": "false\n"})
    feature("a", **{"tests/test_old.sh": None})

    mined = mine(test="[ ! -e tests/test_old.sh ] && sh")

    [check] = prompts()[0]["checks"]
    assert (mined.tasks[0].fail_to_pass, "fail_to_pass" in check) == (["tests/test_a.sh"], False)
    assert check["files"]["tests/test_old.sh"] is None
    assert "add `candidate: {claude_md: candidate.md}`" in mined.lines[-1]


def test_a_task_is_dropped_if_a_package_or_todays_rules_hold_its_solution():
    begin()
    feature("a", **{"lib/a.sh": "echo a # and a line long enough to tell\n"})
    feature("b", **{"lib/b.py": "def round_to_cents(): ...\n"})
    feature("c")
    write({"shop/CLAUDE.md": "Always call round_to_cents."})

    mined = mine(setup=f"mkdir -p .venv/shop && cp {Path.cwd()}/shop/lib/a.sh .venv/shop")

    assert [task.title for task in mined.tasks] == ["Add c"]
    assert mined.dropped == {
        "that today's instructions describe": 1,
        "whose solution may be in an installed package": 1,
    }


def test_a_release_on_this_machine_is_hidden_from_the_agent_and_the_tests(api, home, monkeypatch):
    release = home / "python/lib/python3.11/site-packages/shop"
    write({"__init__.py": "ANSWER", "../other.py": "VISIBLE", "../../../../bin/x": ""}, release)
    monkeypatch.setenv("PATH", str(home / "python/bin"), prepend=":")
    begin({"shop/__init__.py": ""})
    feature("a")
    look = f"cat {release.parent}/other.py {release}/__init__.py"

    mine(test=f"[ $({look}) = VISIBLE ] && sh check")
    api.uses_tools(tool("Bash", command=look))
    [run] = bench.run("suite/experiment.yaml").runs()

    assert ("VISIBLE" in run.tool_calls[0].text, "ANSWER" in run.tool_calls[0].text) == (True, False)


def test_a_model_writes_each_statement_once_after_the_price_is_told(api):
    begin()
    line = "return sum(item.cents for item in basket)"
    key = "sk-ant-api03-" + "aB3xY9" * 8
    code = {"lib/total.py": f"def basket_total():\n    {line}\n"}
    feature("a", f"Fix it with {key}", **code, **{"tests/test_a.sh": "sh lib/a.sh basket_total\n"})
    replies = [f"Just write `{line}`.", "The shop should add up a basket. " * 3]
    api.script = lambda request: json.dumps({"statement": replies.pop(0)})
    heard = Heard()
    heard.confirm = lambda question: False

    with pytest.raises(bench.InputError, match="nothing was sent"):
        mine(rewrite=True, observer=heard)
    assert (api.requests, "write its statement: 1 call, for about $0.0" in heard) == ([], True)
    mined = [mine(rewrite=True) for _ in range(2)]

    assert prompts()[0]["input"].endswith("add up a basket.\n\nUse these names: `basket_total`.")
    assert (len(api.requests), mined[1].tasks[0].flags) == (2, [])
    assert (line in api.requests[0].prompt, key in api.requests[0].text) == (True, False)
    assert mine().tasks[0].flags == ["thin: only 4 words", "its tests use names that it doesn't give: basket_total"]


def test_a_model_that_fails_loses_no_proof(api):
    begin()
    feature("a")
    api.script = lambda request: error(404, "no such model")

    with pytest.raises(bench.Stopped, match=r"the model is unknown.*Check --model\. The work so far is kept"):
        mine(rewrite=True, model="claude-nothing-1")
    heard = Heard()
    assert (len(mine(observer=heard).tasks), "proved by" in heard) == (1, False)


def test_it_resumes_after_an_interruption_and_keeps_the_users_edits(tmp_path):
    begin()
    feature("old")
    feature("slow", slow="")
    commit("Tidy", {"slow": None})
    feature("new")
    log = tmp_path / "tried"
    setup = f"ls lib >> {log}"
    arguments = ["mine", "tasks", "shop", "-o", "suite", "--no-rewrite"]
    arguments += ["--test", "[ ! -e slow ] || sleep 60; sh check"]
    with start(*arguments, "--setup", setup, "--count", "2") as process:
        wait_for(Path("suite/.proofs.jsonl").exists)
        started = descendants(process)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate()
    assert (process.returncode, "Run the same command to continue" in said) == (130, True)
    wait_for(lambda: not alive(started))

    log.unlink()
    assert cli(*arguments, "--setup", setup, "--count", "1").returncode == 0
    assert not log.exists()

    file = Path("suite/prompts.yaml")
    file.write_text(file.read_text().replace("Make this change", "My own words"))
    edit_experiment("samples: 1", "samples: 3")
    mined = mine(size=2)
    assert [prompt["input"][:12] for prompt in prompts()] == ["My own words", "Make this ch"]
    assert bench.load(mined.experiment).samples == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"setup": "echo no such package; false"}, r"`echo no such package; false` gave: no such package\. .*--setup"),
        ({"test": "no-such-runner"}, r"there is no program 'no-such-runner'.*--test"),
        ({"test": None}, r"2 with no test runner that bench knows.*--test"),
        ({"test": "echo broken; false"}, r"gave: broken\. Check --test"),
        ({"rewrite": True}, r"no model can write the statements.*--no-rewrite"),
    ],
)
def test_a_failure_says_why_and_what_to_try(options, message):
    begin()
    git("checkout", "-b", "topic")
    feature("a")
    merge("topic", "Merge branch 'topic'")
    feature("b")

    with pytest.raises(bench.InputError, match=message):
        mine(**options)
    assert not Path("suite/experiment.yaml").exists()


def test_a_bad_start_is_refused_at_once():
    def refusal(*arguments):
        done = cli("mine", "tasks", "--no-rewrite", *arguments)
        return done.returncode, done.stderr

    assert refusal("nowhere")[1].startswith("bench: nowhere isn't a folder")
    assert "not a git repository" in refusal()[1]
    begin()
    commit("Docs", {"README.md": "x"})
    status, said = refusal("shop")
    assert (status, "found no usable commit. 1 commit, 0 candidates" in said) == (2, True)
    write({"mine/experiment.yaml": "my own"})
    assert "mine/experiment.yaml exists, and is left as it is" in refusal("shop", "-o", "mine")[1]
