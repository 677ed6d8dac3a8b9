"""A batch's progress page, updated by server-sent events. It reads only files, so any process may run the batch."""

import asyncio
import json
import math
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from bench.errors import BenchError
from bench.experiment.schedule import PlannedRun
from bench.store.live import LiveRun
from bench.store.records import Attempt
from bench.text import short_path
from bench.web.request import PageRequest
from bench.web.state import background
from bench.web.state.batch_cache import CachedBatch
from bench.web.state.project import inside_project, is_experiment
from bench.workflows.support.consent import credentials
from bench.workflows.support.ownership import own_file_of

MAX_CELLS = 600
SECONDS_BETWEEN_EVENTS = 0.4
EVENTS_IN_A_STREAM = 4  # a browser allows six connections, so several open pages must take turns with every click


def page(request: PageRequest) -> Response:
    with request.batch() as cached:
        batch = cached.batch
        file = None
        with suppress(BenchError):
            if own_file_of(batch):
                path = inside_project(batch.header.source)
                file = short_path(path) if is_experiment(path) else None
        using = [] if batch.header.simulated else credentials(batch.experiment)
    return request.page(
        "batch.html", batch=batch, file=file, credentials=using, parts=_parts(request), page=request.number("page")
    )


def events(request: PageRequest) -> Response:
    async def stream() -> AsyncIterator[str]:
        sent: dict[str, str] = {}
        for _ in range(EVENTS_IN_A_STREAM):
            try:
                parts = await run_in_threadpool(_parts, request)
            except (BenchError, OSError):  # the batch was deleted
                return
            changed = {name: html for name, html in parts.items() if sent.get(name) != html}
            yield f"retry: 500\ndata: {json.dumps(changed)}\n\n"
            sent = parts
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)

    with request.batch():
        return StreamingResponse(stream(), media_type="text/event-stream")


def _parts(request: PageRequest) -> dict[str, str]:
    """Render the page's changing parts, keyed by their elements' ids."""
    with request.batch() as cached:
        batch = cached.batch
        status = cached.status()
        finished = cached.finished
        attempts = cached.attempts()
        is_running = status.state.startswith("running")
        began = batch.live.began if is_running else math.inf
        run_attempts = [attempt for attempt in attempts if attempt.kind == "run"]
        states = {attempt.key: _state_of(attempt, began) for attempt in run_attempts if attempt.key not in finished}
        live_runs = batch.live.watch() if is_running else []
        shown = live_runs[0] if live_runs else _latest_run(cached, run_attempts, finished)
        judge_calls = [attempt for attempt in attempts if attempt.kind == "judge" and attempt.state == "done"]
        errors = [attempt.error for attempt in attempts if attempt.error and attempt.key not in finished]
        values = {
            "batch": batch,
            "status": status,
            "is_running": is_running,
            "is_stopping": is_running and batch.live.is_asked_to_stop,
            "judge_calls": len([call for call in judge_calls if call.at >= began]),
            "error": errors[-1] if errors else None,
            "said": background.output_tail(batch),
        }
        grid = _grid(cached, request.number("page"), shown.prompt if is_running and shown else None)
        return {
            "status": request.html("status.html", **values),
            "grid": request.html("grid.html", batch=batch, finished=finished, states=states, **grid),
            "transcript": request.html("live_run.html", shown=shown, is_live=bool(live_runs)),
        }


def _state_of(attempt: Attempt, began: float) -> str:
    """Name the state of an unfinished run. `began` is when the current invocation did."""
    if attempt.gave_up:
        return "failed"
    return "running" if attempt.state != "failed" and attempt.at >= began else "waiting"


def _latest_run(cached: CachedBatch, attempts: list[Attempt], finished: set[str]) -> LiveRun | None:
    key = next((attempt.key for attempt in reversed(attempts) if attempt.key in finished), None)
    run = cached.batch.read_run(key) if key else None
    return LiveRun(variant=run.variant, prompt=run.prompt, turns=run.turns) if run else None


def _grid(cached: CachedBatch, page: int, active_prompt: str | None) -> dict[str, Any]:
    """Lay out one page of the grid of runs. By default it is the page with the prompt that is running."""
    plan = cached.plan_by_prompt
    experiment = cached.batch.experiment
    prompts_that_fit = MAX_CELLS * len(plan) // max(cached.batch.header.planned, 1)
    size = max(1, min(50, prompts_that_fit))
    if not page:
        page = list(plan).index(active_prompt) // size + 1 if active_prompt and active_prompt in plan else 1
    rows: dict[str, list[list[PlannedRun]]] = {}
    for prompt, by_variant in islice(plan.items(), (page - 1) * size, page * size):
        if experiment.ablation:  # each prompt has configurations of its own
            rows[prompt] = [list(chain.from_iterable(by_variant.values()))]
        else:
            rows[prompt] = [by_variant.get(name, []) for name in experiment.variants]
    columns = ["configurations"] if experiment.ablation else list(experiment.variants)
    return {"columns": columns, "rows": rows, "page": page, "pages": math.ceil(len(plan) / size)}
