"""The whole loop, in a real browser."""

import threading
from pathlib import Path

from playwright.sync_api import expect
from support import KEY, MESSAGES, TWO, WITH_TOOLS, cut_off, experiment, start, text, tool, wait_for

import bench
from bench.store.results import find_batch

expect.set_options(timeout=30_000)
HOSTILE = '<img src=x onerror="document.title=1"></textarea><script>document.title=1</script>'


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def test_create_rehearse_watch_judge_rank_and_read_the_report(api, serve, page):
    page.goto(serve().url)
    expect(page.get_by_role("button", name="Run the demo")).to_be_visible()
    press(page, "Create")
    file = Path("my-experiment/experiment.yaml")
    comments = [line for line in file.read_text().splitlines() if line.startswith("#")]
    assert ("ANTHROPIC_API_KEY" in page.inner_text(".credential"), KEY in page.content()) == (True, False)

    page.get_by_label("Variants").fill("variants:\n  plain: {}\n  quuxified: {extends: plane}\n")
    press(page, "Save")
    expect(page.locator(".error + textarea[aria-label=Variants]")).to_be_focused()
    assert ("Did you mean 'plain'" in page.inner_text(".error"), "plane" in file.read_text()) == (True, False)

    page.get_by_label("Variants").fill("variants:\n  plain: {}  # mine\n")
    page.get_by_text("my-experiment/prompts.jsonl", exact=True).click()
    page.get_by_label("my-experiment/prompts.jsonl").fill('{"input": "One?"}\n')
    page.get_by_label("New prompt").fill(HOSTILE)
    page.get_by_label("Name", exact=True).fill("with-quux-rule")
    page.get_by_label("Starting from").select_option("")
    page.get_by_label("With this rule").fill("Be brief, says the quux rule.")
    agent = page.get_by_label("Agent and limits")
    agent.fill(agent.input_value().replace("agent:\n", "agent:\n  kind: messages\n"))
    page.get_by_label("Rubric and judge").fill("judge: {axes: [prose_quality, proportionality]}\n")
    page.get_by_label("Model").fill("claude-opus-5")
    press(page, "Save")
    expect(page.locator("#differences .added")).to_have_text("+Be brief, says the quux rule.")
    assert [
        line for line in (*comments, "  plain: {}  # mine", "  model: claude-opus-5") if line not in file.read_text()
    ] == []

    press(page, "Plan and run")
    assert "2 variants × 2 prompts × 1 sample, 4 runs" in page.inner_text("main")
    press(page, "Rehearse")
    expect(page.locator(".state")).to_have_text("finished")
    assert page.locator("#grid a.done").count() == 4
    press(page, "Judge")
    expect(page.locator(".state")).to_have_text("judged")

    page.get_by_role("link", name="Calibrate").click()
    with page.expect_navigation(url="**axis=*"):
        page.get_by_role("link", name="prose quality").click()
    sources = []
    for key in "1u2t":
        sources.append(page.content() + page.url)
        with page.expect_navigation():
            page.keyboard.press(key)
    expect(page.locator(".count")).to_have_text("2 ranked, 0 left")
    assert [word for word in ("quux", "plain-", ">plain", "=plain") if word in "".join(sources)] == []
    assert [label.choice for label in find_batch(None).labels] == ["first", "undone", "second", "tie"]
    page.get_by_role("link", name="How far the judge agrees").click()
    expect(page.locator("table")).to_contain_text("prose")

    page.get_by_role("link", name="Runs").click()
    page.get_by_label("Search").fill("ONERROR")
    page.get_by_label("Variant").select_option("plain")
    press(page, "Filter")
    expect(page.locator("h1")).to_have_text("1 run")
    page.locator("td a").click()
    assert (page.inner_text(".user"), page.locator("article").count(), page.locator("img").count()) == (HOSTILE, 2, 0)

    page.get_by_role("link", name="Report").click()
    claim = page.inner_text(".statement b")
    page.get_by_role("link", name="bench").click()
    expect(page.locator(".claim")).to_have_text(claim)
    assert (claim.startswith("with-quux-rule"), api.requests) == (True, [])


def test_a_terminals_batch_is_watched_stopped_and_resumed_and_outlives_the_server(api, serve, page):
    go_on = threading.Event()
    api.script = lambda request: "whole" if go_on.is_set() else cut_off(after=lambda _: go_on.wait(60), text=HOSTILE)
    with start("run", experiment(agent=MESSAGES, variants=TWO, prompts=2), "-j1") as process:
        wait_for(lambda: api.requests)
        page.goto((server := serve()).url)
        page.locator("#batches a").first.click()
        expect(page.locator("#transcript .reply")).to_have_text(HOSTILE)
        assert [page.locator(f"td .{state}").count() for state in ("running", "waiting")] == [1, 3]
        press(page, "Stop")
        assert process.wait(30) == 130

    expect(page.locator(".state")).to_have_text("unfinished")
    press(page, "Resume")
    wait_for(lambda: len(api.requests) == 5)
    server.process.terminate()
    expect(page.locator("#offline")).to_be_visible()
    go_on.set()
    wait_for(lambda: len(find_batch(None).finished_keys()) == 4 and not find_batch(None).is_locked())


def test_a_run_shows_all_that_happened_and_every_page_fits_a_phone(api, serve, page):
    thinking = {"type": "thinking", "thinking": "A-THOUGHT", "signature": "s"}
    api.uses_tools([thinking, tool("Write", file_path="a.txt", content=HOSTILE)], then="long" * 200)
    variants = {"plain": {}, HOSTILE: {"user_claude_md": text("A-RULE")}}
    prompts = [{"id": HOSTILE, "input": "x", "checks": {"contains": "absent"}}]
    file = experiment(agent=WITH_TOOLS | {"tools": ["Write"]}, variants=variants, prompts=prompts)
    batch = bench.judge(bench.run(file))
    url = serve().url
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{url}batches/{batch.id}/runs?outcome=failed&search=a-thought")
    page.get_by_role("link", name=HOSTILE, exact=True).first.click()

    shown = page.text_content("main")
    assert [
        word for word in ("A-THOUGHT", "file_path", f"+{HOSTILE}", "A-RULE", "prose quality:") if word not in shown
    ] == []
    tabs = [f"{url}batches/{batch.id}{tab}" for tab in ("", "/runs", "/rank", "/report")]
    for address in (page.url, url, f"{url}edit?file=experiment.yaml", *tabs):
        page.goto(address)
        assert (address, page.evaluate("document.documentElement.scrollWidth"), page.locator("img").count()) == (
            address,
            375,
            0,
        )
