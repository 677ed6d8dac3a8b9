"""The report in a real browser."""

import pytest
from playwright.sync_api import sync_playwright
from support import MESSAGES, experiment, find_chromium, text

import bench

HOSTILE = '<script>document.title="ran"</script><img src="http://127.0.0.1:1/x">![x](http://127.0.0.1:1/y) {{ 7*7 }}'
NAME = "</text><b>$x^$|[red]"


@pytest.fixture
def report(api):
    api.script = lambda request: (
        None if request.is_judge else f"{HOSTILE} {'long' * 200} " + "word " * len(request.text)
    )
    variants = {"plain": {}, NAME: {"claude_md": text(HOSTILE)}}
    prompts = [{"id": f"<i>{number}", "input": HOSTILE + "!" * number} for number in range(4)]
    keys = {"primary": "words_per_turn", "setpoints": {"words_per_turn": 60}, "description": HOSTILE}
    return bench.report(bench.judge(bench.run(experiment(agent=MESSAGES, variants=variants, prompts=prompts, **keys))))


def test_the_page_is_self_contained_inert_and_fits_every_medium(report):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-background-networking"])
        page, requested, problems = browser.new_page(viewport={"width": 375, "height": 700}), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(report.html.as_uri())

        def background(**medium):
            page.emulate_media(**medium)
            return page.evaluate("getComputedStyle(document.body).backgroundColor")

        assert (requested, problems) == ([report.html.as_uri()], [])
        assert page.locator("script, img, i:text('0')").count() == 0
        assert page.locator(".reply").first.inner_text().startswith(HOSTILE)
        assert page.locator(".statement").inner_text().startswith(f"{NAME} differs from plain: it raises words")
        assert page.locator("figure svg").first.text_content().count("</text><b>") == 1
        sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
        assert sections == [
            "answer",
            "variants",
            "effects",
            "prompts",
            "baseline",
            "differences",
            "loaded",
            "runs",
            "transcripts",
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert background(color_scheme="light") == "rgb(255, 255, 255)" != background(color_scheme="dark")
        assert background(color_scheme="dark", media="print") == "rgb(255, 255, 255)"


def test_markdown_keeps_names_as_text(report):
    from markdown_it import MarkdownIt

    rendered = MarkdownIt("commonmark").enable("table").render((report.folder / "summary.md").read_text())

    assert "<th>&lt;/text&gt;&lt;b&gt;$x^$|[red]</th>" in rendered
    assert "<b>" not in rendered


def test_on_a_phone_every_verdict_is_on_screen_and_a_published_report_links_back(api):
    factors = {
        "model": ["claude-sonnet-5", "claude-opus-5"],
        "style": {"off": {}, "on": {"claude_md": text("Be brief.")}},
    }
    bench.run(experiment(agent=MESSAGES, factors=factors, prompts=6, primary="words_per_turn"))
    site = bench.dashboard()
    rightmost = "all => Math.max(...all.map(one => one.getBoundingClientRect().right))"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 390, "height": 700})
        page.goto(site.as_uri())
        assert 0 < page.eval_on_selector_all("td.verdict", rightmost) <= 390
        page.click("table a")

        assert 0 < page.eval_on_selector_all("td.verdict", rightmost) <= 390
        assert page.locator(".means thead th").nth(2).inner_text() == "model=claude-sonnet-5\nstyle=on"
        assert (page.locator("#effects .folded table").count(), page.is_visible("#effects .folded table")) == (1, False)
        page.click("text=Dashboard")
        assert page.url == site.as_uri()
