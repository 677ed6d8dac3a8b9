"""The first page: experiments, batches, and ways to begin."""

import os
from contextlib import suppress
from pathlib import Path

from starlette.responses import Response

from bench.analysis.summary.experiment import Summary
from bench.errors import InputError
from bench.experiment.metric_info import info_of
from bench.reporting.sections import ablation_text, verdicts
from bench.store.results import all_batches, by_age
from bench.text import short_path
from bench.web.request import PageRequest
from bench.web.state import background
from bench.web.state.batch_cache import CachedBatch
from bench.web.state.project import experiment_files, inside_project
from bench.workflows.init import write_first_experiment
from bench.workflows.report import Report
from bench.workflows.support import starters

BATCHES_ON_A_PAGE = 20


def home(request: PageRequest) -> Response:
    batches = by_age([batch for batch in all_batches() if not batch.folder.is_symlink()])[::-1]
    page = request.number("page")
    rows = []
    for batch in batches[page * BATCHES_ON_A_PAGE :][:BATCHES_ON_A_PAGE]:
        cached = request.batches.view(batch.id)
        claims = None  # the page then fetches the verdict
        with cached.lock:
            cached.follow_file()
            status = cached.status()
            with suppress(InputError, OSError):
                claims = _claims(cached.report(may_write=False)) if _is_answered(cached) else []
        rows.append({"status": status, "claims": [] if status.state == "unreadable" else claims})
    return request.page(
        "home.html",
        experiments=experiment_files(),
        batches=rows,
        page=page,
        has_more=len(batches) > (page + 1) * BATCHES_ON_A_PAGE,
        suites=starters.suites(),
        project=Path.cwd().name,
    )


def verdict(request: PageRequest) -> Response:
    with request.batch() as cached:
        return request.page("claims.html", claims=_claims(cached.report()) if _is_answered(cached) else [])


def _is_answered(cached: CachedBatch) -> bool:
    """Whether to show a verdict. Seeing one counts as viewing the results, so the batch must be complete."""
    status = cached.status()
    awaits_judge = info_of(cached.batch.scoring.primary or "").is_judged and status.state.startswith("finished")
    return status.state.startswith(("finished", "judged")) and not awaits_judge


def _claims(report: Report | None) -> list[tuple[str, str]] | None:
    """List a report's findings, each with the CSS class for its tone."""
    if report is None:
        return None
    summary = report.summary
    if not isinstance(summary, Summary):
        return [(claim, "") for claim, _ in ablation_text.findings(summary)]
    answer = verdicts.answer(summary)
    claims = []
    for statement in answer.statements:
        comparison = statement.comparison
        neutral_tone = "real" if comparison.significant else ""
        claims.append((statement.claim, comparison.outcome or neutral_tone))
    cautions = [(f"{label}: {why}", "") for label, why in answer.warnings if label != "Simulated"]
    remarks = [(remark, "") for remark in answer.remarks]
    return cautions + sorted(claims, key=lambda claim: not claim[1]) + remarks


def create(request: PageRequest) -> Response:
    suite = request.get("suite")
    folder = inside_project(request.get("folder").strip() or suite or "my-experiment")
    folder = Path(short_path(folder))
    claude_md = Path.cwd() / "CLAUDE.md"
    if suite:
        file = starters.copy_suite(suite, folder)
    elif claude_md.is_file() and not claude_md.is_symlink():
        file = write_first_experiment(folder, {"claude_md": os.path.relpath(claude_md, folder)})
    else:
        file = write_first_experiment(folder, {})
    return request.go_to("edit", file=file)


def demo(request: PageRequest) -> Response:
    return request.go_to("batches", background.start(["demo"]).id)
