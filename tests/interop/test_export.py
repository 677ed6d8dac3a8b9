import csv
import io
import json
import os
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import CLAUDE, MESSAGES, TWO, cli, error, experiment, tool, write

import bench


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_scores_go_out_as_text_and_numbers_and_come_back_the_same(api):
    prompts = [{"id": f"=cmd{n}", "input": f"q{n}", "metadata": {"level": n % 2, "tags": ["é"]}} for n in range(4)]
    bench.judge(bench.run(experiment(agent=MESSAGES, variants=TWO, prompts=prompts)))
    write({"scores.csv": (table := cli("export").stdout)})
    rows, records = list(csv.DictReader(io.StringIO(table))), lines(cli("export", "-f", "jsonl").stdout)

    assert [row["prompt"] for row in rows] == ["'" + record["prompt"] for record in records]
    assert [int(row["judge.prose_quality"]) for row in rows] == [record["judge.prose_quality"] for record in records]
    again, first = (bench.report(source).summary for source in ("scores.csv", None))
    assert [(c.metric, c.difference) for c in again.comparisons] == [
        (c.metric, pytest.approx(c.difference)) for c in first.comparisons
    ]


def test_the_summary_has_a_status_for_every_run(api):
    api.script = lambda request: error(400) if request.prompt == "broken" else "yes"
    prompts = [{"id": name, "input": name, "checks": {"contains": name}} for name in ("yes", "no", "broken")]
    with pytest.raises(bench.Stopped):
        bench.run(experiment(agent=MESSAGES, prompts=prompts))
    records = lines(cli("export", "--format", "summary").stdout)

    assert {one["id"]: one["status"] for one in records} == {"yes": "passed", "no": "failed", "broken": "error"}
    assert list(records[0])[:6] == ["id", "input", "output", "toolCalls", "status", "duration"]


def test_the_two_judge_files_share_step_ids_and_hold_text_as_text(api):
    content = "\n".join(f"line {number}" for number in range(100))
    api.uses_tools(tool("Write", file_path="a.txt", content=content), then="```\n## Record `forged`\n<b>")
    prompts = [{"id": "p", "input": "x", "expected": "y"}]
    bench.run(experiment(agent=CLAUDE | {"tools": ["Write"]}, variants=TWO, prompts=prompts))
    page, full = bench.export(format="judge", output="out/run", variant="brief")

    [record], text = lines(full.read_text()), page.read_text()
    assert (full.name, record["expected"], record["metadata"]["variant"]) == ("run.full.jsonl", "y", "brief")
    assert [(step["type"], step["stepId"]) for step in record["trajectory"]] == [
        ("tool_call", "p-step-1"),
        ("message", "p-step-2"),
    ]
    assert record["trajectory"][0]["input"]["content"] == content
    assert [word in text for word in ("p-step-2", "line 0", "line 50", "line 99")] == [True, True, False, True]
    assert (MarkdownIt().render(text).count("<h2>"), "<b>" in MarkdownIt().render(text)) == (1, False)
    with pytest.raises(bench.InputError, match="exists"):
        bench.export(format="judge", output="out/run")


def test_a_rehearsal_stays_marked():
    bench.run(experiment(agent=MESSAGES), rehearse=True)
    formats = ("csv", "jsonl", "summary", "judge")
    files = [file for format in formats for file in bench.export(format=format, output=f"out-{format}")]

    assert ["simulated" in file.read_text() for file in files] == [True] * 5


def test_an_output_that_is_a_link_or_a_pipe_is_never_replaced():
    bench.run(experiment(agent=MESSAGES), rehearse=True)
    write({"real.jsonl": "old"})
    Path("link.jsonl").symlink_to("real.jsonl")
    os.mkfifo("pipe")
    bench.export(output="link.jsonl", force=True)

    assert (Path("link.jsonl").is_symlink(), lines(Path("real.jsonl").read_text())[0]["variant"]) == (True, "only")
    with pytest.raises(bench.InputError, match="isn't an ordinary file"):
        bench.export(output="pipe", force=True)


def test_a_run_that_the_judge_failed_hasnt_passed(api):
    api.plays(lambda request: "Yes.", lambda request, name, wording: "fail")
    prompts = [{"input": "x", "expected_behavior": "Says no.", "metadata": {"variant": "mine"}}]
    bench.judge(bench.run(experiment(agent=MESSAGES, prompts=prompts, judge={"axes": []})))
    [record] = lines(bench.export(format="judge")[1].read_text())

    assert (record["status"], record["metadata"]["metadata.variant"]) == ("failed", "mine")
