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


def home(visit: PageRequest) -> Response:
    batches, page, rows = (
        by_age([one for one in all_batches() if not one.folder.is_symlink()])[::-1],
        visit.number("page"),
        [],
    )
    for batch in batches[page * BATCHES_ON_A_PAGE :][:BATCHES_ON_A_PAGE]:
        view, claims = visit.library.view(batch.id), None
        with view.lock:
            view.follow_file()
            status = view.status()
            with suppress(InputError, OSError):
                claims = _claims(view.report(may_write=False)) if _is_answered(view) else []
        rows.append({"status": status, "claims": [] if status.state == "unreadable" else claims})
    return visit.page(
        "home.html",
        experiments=experiment_files(),
        batches=rows,
        page=page,
        has_more=len(batches) > (page + 1) * BATCHES_ON_A_PAGE,
        suites=starters.suites(),
        project=Path.cwd().name,
    )


def verdict(visit: PageRequest) -> Response:
    with visit.batch() as view:
        return visit.page("claims.html", claims=_claims(view.report()) if _is_answered(view) else [])


def _is_answered(view: CachedBatch) -> bool:
    """Seeing a verdict is a look at the results, so none is pressed on the user before the batch is complete."""
    status = view.status()
    awaits_judge = info_of(view.batch.scoring.primary or "").is_judged and status.state.startswith("finished")
    return status.state.startswith(("finished", "judged")) and not awaits_judge


def _claims(report: Report | None) -> list[tuple[str, str]] | None:
    """Each with its tone."""
    if report is None:
        return None
    summary = report.summary
    if not isinstance(summary, Summary):
        return [(claim, "") for claim, _ in ablation_text.findings(summary)]
    answer = verdicts.answer(summary)
    claims = [(one.claim, one.comparison.outcome or "real" * one.comparison.significant) for one in answer.statements]
    cautions = [(f"{label}: {why}", "") for label, why in answer.warnings if label != "Simulated"]
    remarks = [(remark, "") for remark in answer.remarks]
    return cautions + sorted(claims, key=lambda claim: not claim[1]) + remarks


def create(visit: PageRequest) -> Response:
    folder = inside_project(visit.get("folder").strip() or visit.get("suite") or "my-experiment")
    folder = Path(short_path(folder))
    path = Path.cwd() / "CLAUDE.md"
    own = {"claude_md": os.path.relpath(path, folder)} if path.is_file() and not path.is_symlink() else {}
    file = (
        starters.copy_suite(visit.get("suite"), folder) if visit.get("suite") else write_first_experiment(folder, own)
    )
    return visit.go_to("edit", file=file)


def demo(visit: PageRequest) -> Response:
    return visit.go_to("batches", background.start(["demo"]).id)
