"""The user's own files always come back."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from support import (
    CLAUDE,
    MESSAGES,
    Heard,
    alive,
    cli,
    contents,
    descendants,
    error,
    experiment,
    start,
    text,
    usage_headers,
    wait_for,
    write,
)

import bench
from bench.running.executor import swap
from bench.running.executor.swap_journal import journal_path

ORIGINAL = b"\xef\xbb\xbfORIGINAL\r\n"
VARIANTS = {"other": {"user_claude_md": text("SWAPPED")}, "ungoverned": {}}


@pytest.fixture(autouse=True)
def live(home):
    write({"~/.claude/CLAUDE.md": ORIGINAL})
    (path := home / ".claude/CLAUDE.md").chmod(0o640)
    return path


def swapping(**keys):
    return experiment(**{"isolation": "swap", "variants": VARIANTS} | keys)


def state(path):
    status = path.lstat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns, [p.name for p in path.parent.glob("*CLAUDE*")]


def hanging(api, live, agent=MESSAGES):
    api.script = lambda request: api.hang()
    process = start("run", swapping(agent=agent, variants={"other": VARIANTS["other"]}))
    wait_for(lambda: api.requests)
    assert live.read_text() == "SWAPPED"
    return process


def test_variants_take_turns_in_the_real_configuration(api, home, live, monkeypatch):
    monkeypatch.setattr("bench.running.runs.PROMPTS_PER_BLOCK", 2)
    hook = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo REAL-HOOK"}]}]}
    write({"~/.claude/settings.json": {"hooks": hook}, "~/.claude/rules/real.md": "REAL-RULE"})
    write({"~/.claude/history.jsonl": "", "~/.claude/projects/p/old.jsonl": ""})
    variants = VARIANTS | {"current": {"user_claude_md": "~/.claude/CLAUDE.md"}}
    before, heard = state(live), Heard()
    batch = bench.run(swapping(variants=variants, prompts=3), observer=heard)

    seen = [("ORIGINAL" in request.text, "SWAPPED" in request.text) for request in api.requests]
    assert sorted(seen) == [(False, False)] * 3 + [(False, True)] * 3 + [(True, False)] * 3
    assert len(list(itertools.groupby(seen))) in (5, 6)
    assert all("REAL-HOOK" in request.text and "REAL-RULE" in request.text for request in api.requests)
    assert {run.variant for run in batch.runs() if "config/CLAUDE.md" not in run.loaded.instructions} == {"ungoverned"}
    assert state(live) == before
    assert [path.read_bytes() for path in home.glob(".claude/backups/bench-2*/CLAUDE.md")] == [ORIGINAL]
    assert (contents(home / ".claude/projects"), (home / ".claude/history.jsonl").read_text()) == (
        {"p/old.jsonl": b""},
        "",
    )
    assert "UserPromptSubmit: echo REAL-HOOK" in heard


@pytest.mark.parametrize(
    ("number", "agent"), [(signal.SIGINT, CLAUDE), (signal.SIGTERM, MESSAGES), (signal.SIGHUP, MESSAGES)]
)
def test_signal_after_signal_still_restores(api, live, number, agent):
    before, process = state(live), hanging(api, live, agent)
    while process.poll() is None and journal_path().exists():
        process.send_signal(number)
        time.sleep(0.001)
    process.communicate()

    assert state(live) == before


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_after_kill_9_the_watchdog_restores(api, live, kill):
    before, process = state(live), hanging(api, live)
    kill(process.pid, signal.SIGKILL)
    process.communicate()

    wait_for(lambda: not journal_path().exists(), seconds=10)
    assert state(live) == before


@pytest.mark.parametrize(("command", "kept"), [("restore", None), ("status", None), ("restore", 20)])
def test_after_a_power_cut_the_next_command_restores(api, live, command, kept):
    before, process = state(live), hanging(api, live)
    for child in (children := descendants(process)):
        child.suspend()
    process.kill()
    for child in children:
        child.kill()
    process.communicate()
    assert live.read_text() == "SWAPPED"
    journal_path().write_bytes(journal_path().read_bytes()[:kept])

    assert "bench restored ~/.claude/CLAUDE.md" in cli(command).stderr
    assert state(live) == before


@pytest.mark.parametrize("step", range(1, 13))
def test_a_cut_at_any_step_is_recovered_before_the_live_file_is_read(live, step):
    """The child process dies at its nth change to the file system."""
    loaded = bench.load(swapping(variants=VARIANTS | {"more": {"rules": {"new": text("x")}}}))
    before = state(live)
    if (child := os.fork()) == 0:
        calls = itertools.count(1)

        def dying(real):
            return lambda *args, **options: os._exit(0) if next(calls) == step else real(*args, **options)

        os.rename, os.replace = dying(os.rename), dying(os.replace)
        swapper = swap.Swap(loaded, swap.Secrets(loaded), print)
        try:
            with swapper.held():
                for name in ("other", "more", "ungoverned", "other", "more"):
                    swapper.put_in(name)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0

    again = bench.load(experiment(variants={"v": {"user_claude_md": "~/.claude/CLAUDE.md"}}))
    assert again.contents.text(again.variants["v"].config["CLAUDE.md"]) == "ORIGINAL\n"
    assert state(live) == before
    assert sorted(path.name for path in live.parent.iterdir()) == ["CLAUDE.md", "backups"]


def test_an_error_restores(api, live):
    before, api.script = state(live), lambda request: error(401)
    with pytest.raises(bench.Stopped):
        bench.run(swapping(agent=MESSAGES))
    assert state(live) == before


def test_a_link_comes_back_unwritten_and_an_absent_file_is_absent_again(api, home, live):
    write({"~/dotfiles/claude.md": "DOTFILES"})
    live.unlink()
    live.symlink_to("../dotfiles/claude.md")
    before, during = state(home / "dotfiles/claude.md"), []
    api.script = lambda request: during.append((state(home / "dotfiles/claude.md"), contents(home / ".other")))
    variant = VARIANTS["other"] | {"files": {"~/.other/AGENTS.md": text("ELSEWHERE")}}
    bench.run(swapping(variants={"v": variant}))

    assert during == [(before, {"AGENTS.md": b"ELSEWHERE"})]
    assert live.readlink() == Path("../dotfiles/claude.md")
    assert not (home / ".other").exists()


def test_a_linked_folder_is_never_written_into(api, home):
    write({"~/dotfiles/rules/x.md": "x"})
    (home / ".claude/rules").symlink_to(home / "dotfiles/rules")
    with pytest.raises(bench.InputError, match="would write into"):
        bench.run(swapping(variants={"v": {"rules": {"x": text("y")}}}))


@pytest.mark.parametrize("variants", [VARIANTS, {"other": VARIANTS["other"]}], ids=["between-variants", "at-the-end"])
def test_an_edit_during_the_swap_is_kept_and_reported(api, live, variants):
    api.script = lambda request: write({live: "MY EDIT"}) if len(api.requests) == 1 else None
    result = cli("run", swapping(agent=MESSAGES, variants=variants))

    [kept] = live.parent.glob("CLAUDE.md.edited-*")
    assert (kept.read_text(), live.read_bytes()) == ("MY EDIT", ORIGINAL)
    assert kept.name in result.stderr


def test_if_the_hidden_original_is_deleted_the_backup_serves(api, live):
    api.script = lambda request: next(live.parent.glob(".CLAUDE.md.bench-original")).unlink()
    bench.run(swapping(agent=MESSAGES, variants={"other": VARIANTS["other"]}))

    assert (live.read_bytes(), live.stat().st_mode & 0o777) == (ORIGINAL, 0o640)


def test_while_one_swap_runs_nothing_takes_its_files_for_the_users(api, live, tmp_path, monkeypatch):
    process = hanging(api, live, CLAUDE)
    monkeypatch.chdir(tmp_path)
    second = cli("run", swapping())
    reader = cli("run", experiment(agent=CLAUDE, variants={"v": {"from": "~/.claude"}}))
    restore = cli("restore")
    children = descendants(process)
    process.terminate()
    process.communicate()

    assert [result.returncode for result in (second, reader, restore)] == [2, 2, 2]
    assert "another bench is swapping" in second.stderr
    assert "Claude Code is already running" in second.stderr
    assert "is swapped by a running batch" in reader.stderr
    assert (alive(children), live.read_bytes()) == ([], ORIGINAL)


def test_the_originals_are_in_place_during_a_long_wait(subscription, live):
    subscription.script = lambda request: error(429, headers=usage_headers("rejected", five_hour=1))
    process = start("run", swapping(variants={"other": VARIANTS["other"]}))
    wait_for(lambda: subscription.requests and not journal_path().exists())

    assert (process.poll(), live.read_bytes()) == (None, ORIGINAL)
    process.terminate()
    assert "Waiting 60 min" in process.communicate()[1]
