import html
import re
from pathlib import Path

import psutil
import pytest
from support import KEY, MESSAGES, TWO, cli, contents, experiment, write

import bench
from bench.web.app import PAGES
from bench.web.state import background

PROSE = '"Is key: user_12345 in sk-learn-pipeline-basics, or postgres://user:password@db?"'
SECRET = "made-up-4f9a77c2d1"
YAML = f"""\ufeff# Mine.\r
agent: {{model: m}}\r
variants:\r
  a: {{user_claude_md: ~/.claude/CLAUDE.md}}\r
  b:\r
    mcp_servers: {{docs: {{url: "http://127.0.0.1:1", headers: {{X-Id: {SECRET}}}}}}}\r
prompts: [Hello]\r
"""


def form_of(page, *changes, **fields):
    """What a browser would send, after each (old, new) replacement in the page's texts."""
    pairs = re.findall(r'<input[^>]*name="([^"]+)" value="([^"]*)"', page)
    pairs += re.findall(r'(?s)<textarea name="([^"]+)"[^>]*>\n?(.*?)</textarea>', page)
    form = {html.unescape(name): html.unescape(value) for name, value in pairs}
    for old, new in changes:
        form = {name: value.replace(old, new) if name.startswith("text:") else value for name, value in form.items()}
    return form | {"action": "save"} | fields


def test_only_the_owner_gets_in(api, serve):
    batch, server = bench.run(experiment(agent=MESSAGES)), serve()
    before, statuses = contents("."), set()
    for method, path in (name.replace("{id}", batch.id).split() for name in PAGES):
        form, path = {} if method == "POST" else None, f"{path[1:]}?file=experiment.yaml"
        statuses |= {
            server.fetch(f"{server.origin}/{path}", form)[0],
            server.fetch(f"{server.url[:-2]}/{path}", form)[0],
            server.fetch(path, form, Host="bench.test")[0],
            *(
                server.fetch(path, form, Origin=origin)[0]
                for origin in ("http://bench.test", "null", "http://127.0.0.1:1")
            ),
        }

    assert (statuses, contents(".") == before) == ({403}, True)
    assert (server.fetch("", Origin=server.origin)[0], server.fetch("start?file=experiment.yaml")[0]) == (200, 405)
    listening = [one.laddr.ip for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert listening == ["127.0.0.1"]
    assert "Choose another with --port" in cli("serve", "--port", server.origin.rpartition(":")[2], "--no-open").stderr


def test_nothing_outside_the_project_is_read_or_written(api, serve, home):
    write(
        {"~/.claude/CLAUDE.md": "x", "~/private.md": "PRIVATE", "~/experiment.yaml": "PRIVATE", "experiment.yaml": YAML}
    )
    Path("link").symlink_to(home)
    server, before = serve(), (contents(home), Path("experiment.yaml").read_bytes())
    page = server.fetch("edit?file=experiment.yaml")[1]
    sources = ("~/private.md", "link/private.md", '{text: "@~/private.md"}')
    replies = [server.fetch(f"edit?file={name}/experiment.yaml") for name in (home, "../home", "link")]
    replies += [server.fetch("new", {"folder": name}) for name in (home / "new", "../home/new", "link/new")]
    replies += [server.fetch(f"batches/{name}/runs") for name in ("%2e%2e", "%00", "absent")]
    replies += [
        server.fetch("edit?file=experiment.yaml", form_of(page, ("  b:\n", f"  b:\n    claude_md: {one}\n")))
        for one in sources
    ]
    other = {"version:../home/private.md": "", "pieces:../home/private.md": 1, "text:../home/private.md:0": "new"}
    replies += [server.fetch("edit?file=experiment.yaml", form_of(page) | other)]

    assert [(status, "PRIVATE" in text) for status, text in replies] == [(400, False)] * 9 + [(422, False)] * 4
    assert (contents(home), Path("experiment.yaml").read_bytes()) == before


def test_saving_changes_only_what_was_edited_and_no_secret_is_shown_or_stored(api, serve):
    write({"~/.claude/CLAUDE.md": "x", "experiment.yaml": YAML})
    server, address = serve(), "edit?file=experiment.yaml"
    page = server.fetch(address)[1]
    for key in (KEY, "sk-" + "b7" * 10):
        status, refusal = server.fetch(address, form_of(page, ("Hello", key)))
        assert (status, "keys never go in a file" in refusal, key in refusal) == (422, True, False)
        assert server.fetch(address, form_of(refusal))[0] == 422
    assert server.fetch(address, form_of(page, (re.search(r"\[secret \w+\]", page)[0], "RotatedWord")))[0] == 422
    status, saved = server.fetch(address, form_of(page, ("Hello", PROSE), samples="3"))

    assert (status, SECRET in page + saved) == (200, False)
    assert Path("experiment.yaml").read_bytes().decode() == YAML.replace("Hello", PROSE) + "samples: 3\r\n"


def test_a_change_on_the_disk_is_replaced_only_on_request(api, serve):
    file, server, address = experiment(), serve(), "edit?file=experiment.yaml"
    page = server.fetch(address)[1]
    file.write_text(theirs := file.read_text() + "# theirs\n")
    status, conflict = server.fetch(address, form_of(page, ("question 0", "my question")))

    assert (status, file.read_text(), "-# theirs" in conflict) == (409, theirs, True)
    assert server.fetch(address, form_of(conflict))[0] == 409
    assert server.fetch(address, form_of(conflict, replace="experiment.yaml"))[0] == 200
    assert ("my question" in file.read_text(), "theirs" in file.read_text()) == (True, False)


@pytest.mark.parametrize("mistake", ["sampels: 2", "samples: [2"])
def test_a_broken_file_keeps_its_secrets_and_can_be_repaired(api, serve, mistake):
    write({"~/.claude/CLAUDE.md": "@more.md", "~/.claude/more.md": "x", "experiment.yaml": f"{YAML}{mistake}\r\n"})
    server, address = serve(), "edit?file=experiment.yaml"
    page = server.fetch(address)[1]

    assert (SECRET in page, server.fetch(address, form_of(page, (mistake, "samples: 2")))[0]) == (False, 200)
    assert Path("experiment.yaml").read_bytes().decode() == f"{YAML}samples: 2\r\n"


def test_only_what_was_planned_starts_and_a_refusal_says_why(api, serve):
    batch, server = bench.run(experiment(agent=MESSAGES, judge={"axes": []})), serve()
    assert "Judge</button>" not in server.fetch(f"batches/{batch.id}")[1]
    planned = form_of(server.fetch("plan?file=experiment.yaml", {})[1])
    experiment(agent=MESSAGES | {"model": "other"})
    again = server.fetch("start?file=experiment.yaml", planned)[1]
    status, page = server.fetch("start?file=experiment.yaml", form_of(again))

    assert ("the experiment has changed" in again, status, "agent.model changed" in page) == (True, 400, True)
    assert server.fetch("start?file=experiment.yaml", form_of(again, new="on", max_runs="2x"))[0] == 400
    assert ("Judge</button>" in server.fetch(f"batches/{batch.id}")[1], len(api.requests)) == (True, 1)


def test_starting_a_finished_sequential_batch_leads_to_it(api):
    """That command has nothing to do, and its messages don't name the batch."""
    file = experiment(
        agent=MESSAGES,
        variants=TWO,
        prompts=10,
        primary="words_per_turn",
        stopping="sequential",
        margins={"words_per_turn": 5},
        judge={"axes": []},
    )
    batch = bench.run(file)

    assert background.start(["run", str(file)]).id == batch.id
    assert list(Path("results").glob(".*.txt")) == []
