import json
import random
import subprocess
from pathlib import Path

import pytest
from support import CLAUDE, MESSAGES, cli, contents, error, experiment, stopping, text, write

import bench

FILE = (
    "\ufeff# Rules\r\n\r\n## Length\r\n\r\n- Be brief.\r\n\r\n## Manners\r\n\r\n- Be polite.  \r\n- Say SIGNED.\r\n\r\n"
    "## Git\r\n\r\n- Never force-push.\r\n\r\n@more.md\r\n"
)
JUDGE = {"judge": {"model": "claude-haiku-4-5"}}


def reply(request):
    size = 60 + 7 * int(request.prompt.split()[-1]) + random.Random(request.text).randint(-2, 2)
    return "word " * (size - 40 * ("Be brief" in request.text)) + "\n```\nSIGNED\n```" * ("SIGNED" in request.text)


def comply(request, name, rule):
    is_broken = "SIGNED" in rule and "SIGNED" not in request.prompt
    return "not_applicable" if "force-push" in rule else "violated" if is_broken else "followed"


def trial(**keys):
    variants = {"mine": {"user_claude_md": "rules/CLAUDE.md"}, "none": {}}
    return experiment(**{"agent": MESSAGES, "variants": variants, "prompts": 8, "primary": "words_per_turn"} | keys)


@pytest.fixture(autouse=True)
def model(api):
    write({"rules/CLAUDE.md": FILE, "rules/more.md": "Use plain words.\n"})
    api.plays(reply, comply)


def test_only_a_rule_that_was_exercised_and_changed_nothing_is_dropped(api):
    before = contents("rules")
    done = cli("ablate", trial(**JUDGE, prompts=16), "--by", "rule", "--json")
    found = json.loads(done.stdout)

    assert [(rule["text"], rule["verdict"], rule["drop"]) for rule in found["rules"]] == [
        ("Be brief.", "lower", False),
        ("Be polite.", "equivalent", True),
        ("Say SIGNED.", "equivalent", False),
        ("Never force-push.", "equivalent", False),
        ("Use plain words.", "equivalent", True),
    ]
    assert found["rules"][0]["difference"] == pytest.approx(-40, abs=1)
    assert "Screening 5 rules takes 128 runs" in done.stderr
    assert (found["runs"], found["confirmation"]["runs"], found["confirmation"]["recommended"]) == (160, 32, True)
    assert Path(found["pruned_file"]).read_bytes() == FILE.replace("- Be polite.  \r\n", "").encode()
    assert (contents("rules"), len(api.requests)) == (before, 2 * 160)
    subprocess.run(["patch", "--binary", "-p0", "-i", found["diff_file"]], check=True, capture_output=True)
    assert Path("rules/CLAUDE.md").read_bytes() == Path(found["pruned_file"]).read_bytes()


def test_with_no_judge_nothing_is_proposed_until_there_is_one(api):
    summary = bench.ablate(trial()).summary

    assert [rule.title for rule in summary.rules] == ["Length", "Manners", "Git", "Use plain words."]
    assert (summary.runs, summary.pruned_file, summary.confirmation, api.judge_calls) == (64, None, None, [])
    again = bench.ablate(trial(), judge=True).summary
    assert (again.id, [rule.is_candidate for rule in again.rules]) == (summary.id, [False, False, False, True])


def test_pins_and_sections_keep_rules_on_in_every_run(api):
    summary = bench.ablate(trial(**JUDGE), by="rule", within=["manners", "Git"], pins=["be  polite"]).summary

    assert [(rule.verdict, rule.drop) for rule in summary.rules] == [("pinned", False), *[("equivalent", False)] * 2]
    assert all("Be polite" in one.text and "Be brief" in one.text for one in api.requests if not one.is_judge)


def test_rules_that_stand_in_for_each_other_fail_the_confirmation(api):
    write({"rules/CLAUDE.md": "".join(f"- Stay calm, way {number}.\n" for number in range(7))})
    api.plays(lambda request: reply(request) + " more" * 30 * ("Stay calm" not in request.text), comply)
    made = bench.ablate(trial(**JUDGE, margins={"words_per_turn": 12}, seed=1), by="rule")
    summary = made.summary

    assert (summary.confirmation.verdict, summary.confirmation.recommended) == ("different", False)
    assert {(rule.is_candidate, rule.drop, rule.advice) for rule in summary.rules} == {(True, False, "keep")}
    assert (summary.pruned_file, list(made.folder.glob("*pruned*"))) == (None, [])
    for said in (cli("report").stdout, made.html.read_text().replace("&#39;", "'")):
        assert ("can't go together" in said, "--pin 'Stay calm, way 0.'" in said, "pruned." in said) == (
            True,
            True,
            False,
        )


def test_a_few_tied_prompts_propose_a_rule_but_cant_confirm_it(api):
    done = cli("ablate", trial(**JUDGE, prompts=6, margins={"words_per_turn": 12}), "--by", "rule")
    summary = bench.report().summary

    assert "can't confirm that any is needless. That takes 16 or more." in done.stderr
    assert (summary.rules[1].conduct, summary.rules[1].is_candidate, summary.rules[1].drop) == ("no less", True, False)
    assert (summary.confirmation.compliance.verdict, summary.confirmation.samples) == ("inconclusive", 1)
    assert "takes at least 16 prompts that exercise the rules, and 6 did" in done.stdout


def test_a_rule_that_makes_things_worse_is_not_advised_like_one_that_helps():
    advice = [
        bench.ablate(trial(prompts=4, goals={"words_per_turn": goal}), by="rule", new=True).summary.rules[0]
        for goal in ("lower", "higher")
    ]
    assert [(rule.advice, rule.why) for rule in advice] == [
        ("keep", "it improves words per turn"),
        ("review", "it makes words per turn worse, so try removing or rewording it"),
    ]


def test_it_resumes_and_obeys_a_budget(api):
    agent = MESSAGES | {"price": {"input": 0, "output": 1000}}
    with pytest.raises(bench.Stopped, match="budget"):
        bench.ablate(trial(**JUDGE, agent=agent, budget_usd=1), by="rule")
    interim = bench.report().summary
    trial(**JUDGE, agent=agent)
    assert cli("resume", "--max-runs", 70 - interim.runs).returncode == 3
    assert cli("ablate", "experiment.yaml", "--by", "rule").returncode == 0

    assert (interim.pruned_file, bool(interim.interim)) == (None, True)
    assert len(api.requests) == 2 * 80
    with pytest.raises(bench.InputError, match="can't be changed"):
        bench.ablate("experiment.yaml")


@pytest.mark.parametrize("isolation", ["private", "swap"])
def test_claude_code_loads_each_subset_even_an_empty_one(api, isolation):
    write({"~/.claude/CLAUDE.md": "Mine."})
    variants = {"mine": {"user_claude_md": text("- Be brief.\n")}}
    summary = bench.ablate(trial(agent=CLAUDE, variants=variants, prompts=3, isolation=isolation)).summary

    assert (summary.runs, sum("Be brief" in request.text for request in api.requests)) == (6, 3)
    assert (Path.home() / ".claude/CLAUDE.md").read_text() == "Mine."


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"primary": None}, [], "set `primary`"),
        ({"baseline": "none"}, [], "has no rule to screen"),
        ({"variants": {"v": {"claude_md": "rules/CLAUDE.md", "drop_sections": "Git"}}}, [], "has `drop_sections`"),
        ({"prompts": 2}, [], "at least 3 prompts"),
        ({}, ["--within", "Maners"], "Did you mean 'Manners'?"),
        ({}, ["--pin", "absent"], "no rule or heading holds"),
        ({}, ["--metric", "words"], "can't use the metric"),
    ],
)
def test_bad_input_spends_nothing(api, keys, options, message):
    done = cli("ablate", trial(**keys), *options)

    assert (done.returncode, api.requests, message in done.stderr) == (2, [], True)


@pytest.mark.parametrize("lapse", ["violated", "unreadable"])
def test_the_pruned_file_must_be_seen_to_keep_to_the_dropped_rules(api, lapse):
    write({"rules/CLAUDE.md": "- Be polite.\n"})
    bench.ablate(trial(**JUDGE, prompts=16), by="rule", options=bench.Options(max_runs=32))
    api.plays(
        lambda request: (
            reply(request) + "\n```\nRUDE\n```" * ("polite" not in request.text and request.prompt[-2:] in (" 0", " 1"))
        ),
        lambda r, name, rule: lapse if "RUDE" in r.prompt else comply(r, name, rule),
    )
    bench.resume()
    confirmation = bench.report().summary.confirmation

    assert (confirmation.verdict, confirmation.recommended) == ("inconclusive", False)
    assert confirmation.compliance.verdict == "inconclusive"
    assert ("Be polite." in confirmation.broken_rules) == (lapse == "violated")


def test_capped_runs_prove_no_rule_needless(api):
    api.plays(lambda request: stopping("max_tokens", "word " * (9 + int(request.prompt[-1]))), comply)

    assert bench.ablate(trial(**JUDGE, prompts=4, margins={"words_per_turn": 12})).summary.confirmation is None


def test_a_prompt_that_always_fails_doesnt_keep_it_from_ending(api):
    write({"rules/CLAUDE.md": "- Be polite.\n"})
    api.plays(lambda request: error(400) if request.prompt == "question 0" else reply(request), comply)
    for _ in range(2):
        with pytest.raises(bench.Stopped):
            bench.ablate(trial(**JUDGE, prompts=17), by="rule")
    summary = bench.ablate(trial(**JUDGE, prompts=17), by="rule").summary

    assert (summary.confirmation.recommended, summary.notes) == (True, ["It went without 4 runs that kept failing."])
