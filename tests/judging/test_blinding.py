"""Blinding leaves the answer and everyday language alone, and the report counts whatever it does cut."""

import pytest
from support import MESSAGES, experiment, text, tool

import bench
from bench.judging.quotations import GAP, Given, Quotations


def judged(**keys):
    bench.run(experiment(**{"agent": MESSAGES} | keys), options=bench.Options(judge=True))
    return bench.report().summary.notes


def test_an_answer_that_is_a_variants_name_reaches_the_judge(api):
    prompts = {
        "typescript": {"input": "Which language?"},
        "Постгрес": {"input": "Which database?"},
        "next.js": {"input": "Remix or Next.js?"},
        "pydantic-v2": {"input": "Which library?", "expected": "Pydantic v2"},
        "claude-sonnet-5": {"input": "Which model?", "expected": "claude-sonnet-5"},
    }
    answers = {prompt["input"]: f"Pick {name}." for name, prompt in prompts.items()}
    api.plays(lambda request: answers[request.prompt])
    notes = judged(variants={name: {} for name in prompts}, prompts=list(prompts.values()))

    assert {(call.shown[0]["user"], call.shown[1]["assistant"]) for call in api.judge_calls} == set(answers.items())
    assert [note for note in notes if "Blinding" in note] == []


@pytest.mark.parametrize(
    ("rule", "everyday"),
    [
        ("コミットの前にテストを実行する必要があります。", "米は先に洗浄する必要があります。"),
        ("在没有明确要求的情况下不要修改测试文件。", "在没有明确要求的时候，我一般先煮饭。"),  # noqa: RUF001
        ("कमिट करने से पहले हमेशा परीक्षण चलाना चाहिए।", "खाना शुरू करने से पहले हमेशा हाथ धोएँ।"),
        ("ก่อนที่จะคอมมิตทุกครั้งต้องรันชุดทดสอบให้ผ่านทั้งหมด", "ก่อนที่จะหุงข้าวทุกครั้งต้องล้างให้สะอาด"),
        ("커밋하기 전에 항상 테스트를 실행해야 합니다.", "밥을 짓기 전에 항상 쌀을 씻어야 합니다."),
        ("Всегда запускайте тесты перед каждым коммитом.", "Всегда мойте рис перед каждым ужином."),
    ],
    ids=["japanese", "chinese", "hindi", "thai", "korean", "russian"],
)
def test_in_any_script_a_rule_is_cut_and_an_everyday_phrase_isnt(rule, everyday):
    quotations = Quotations()
    quotations.learn(rule)

    assert quotations.cut(everyday, Given("")) == everyday
    assert quotations.cut(f"I was told: {rule} So.", Given("")).startswith(f"I was told: {GAP}")
    assert quotations.cut(rule, Given(f"Is it true that {rule}")) == rule


def test_each_kind_of_cut_is_counted_and_an_edit_that_was_asked_for_stays(api):
    edit = tool("Write", file_path="AGENTS.md", content="THE-EDIT")
    api.uses_tools(
        tool("Read", file_path="CLAUDE.md"), tool("Read", file_path="long"), edit, then="As no-rules, I did."
    )
    prompt = {"input": "Write an AGENTS.md.", "files": {"long": text("word " * 1000)}}
    agent = {"model": "claude-sonnet-5", "tools": ["Read", "Write"]}
    notes = judged(agent=agent, variants={"no-rules": {}}, prompts=[prompt])

    assert "file_path: AGENTS.md\ncontent: THE-EDIT" in [entry.get("input") for entry in api.judge_calls[0].shown]
    assert [note for note in notes if note.endswith("1 run of no-rules.")] == [
        "Blinding masked the name of a model, a variant or a configuration file in 1 run of no-rules.",
        "Blinding hid tool calls or results that show the configuration in 1 run of no-rules.",
        "The judge saw only the start and end of long tool calls or results in 1 run of no-rules.",
    ]


def test_in_a_pair_a_cut_is_counted_for_the_run_that_had_it(api):
    rule = "Always sign off as the Purple Heron."
    api.plays(lambda request: rule if rule in request.text else "Bye.")
    notes = judged(variants={"ruled": {"claude_md": text(rule)}, "plain": {}}, judge={"axes": [], "pairwise": True})

    assert [note for note in notes if "Blinding" in note] == [
        "Blinding cut words that repeat the configuration from 1 run of ruled, so the judge saw less of them."
    ]
