"""A batch's own page, which follows it by server-sent events. It reads only files, so any bench's batch shows."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from bench.errors import BenchError
from bench.experiment.schedule import PlannedRun
from bench.store.live import LiveRun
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


def page(visit: PageRequest) -> Response:
    with visit.batch() as view:
        batch, file = view.batch, None
        with suppress(BenchError):
            if own_file_of(batch) and is_experiment(path := inside_project(batch.header.source)):
                file = short_path(path)
        using = [] if batch.header.simulated else credentials(batch.experiment)
    return visit.page(
        "batch.html", batch=batch, file=file, credentials=using, parts=_parts(visit), page=visit.number("page")
    )


def events(visit: PageRequest) -> Response:
    async def stream() -> AsyncIterator[str]:
        sent: dict[str, str] = {}
        for _ in range(EVENTS_IN_A_STREAM):
            try:
                parts = await run_in_threadpool(_parts, visit)
            except (BenchError, OSError):  # the batch was deleted
                return
            changed = {name: html for name, html in parts.items() if sent.get(name) != html}
            yield f"retry: 500\ndata: {json.dumps(changed)}\n\n"
            sent = parts
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)

    with visit.batch():
        return StreamingResponse(stream(), media_type="text/event-stream")


def _parts(visit: PageRequest) -> dict[str, str]:
    """The page's changing parts, by their elements' ids."""
    with visit.batch() as view:
        batch, status, finished = view.batch, view.status(), view.finished
        is_running, attempts = status.state.startswith("running"), view.attempts()
        began = batch.live.began if is_running else float("inf")
        states = {
            one.key: "failed" if one.gave_up else "running" if one.state != "failed" and one.at >= began else "waiting"
            for one in attempts
            if one.kind == "run" and one.key not in finished
        }
        latest = next((one.key for one in reversed(attempts) if one.kind == "run" and one.key in finished), None)
        live_runs, run = batch.live.watch() if is_running else [], batch.read_run(latest) if latest else None
        shown = live_runs[0] if live_runs else run and LiveRun(variant=run.variant, prompt=run.prompt, turns=run.turns)
        values = {
            "batch": batch,
            "status": status,
            "is_running": is_running,
            "is_stopping": is_running and batch.live.is_asked_to_stop,
            "judge_calls": sum(one.kind == "judge" and one.state == "done" and one.at >= began for one in attempts),
            "error": next((one.error for one in reversed(attempts) if one.error and one.key not in finished), None),
            "said": background.output_tail(batch),
        }
        grid = _grid(view, visit.number("page"), shown.prompt if is_running and shown else None)
        return {
            "status": visit.html("status.html", **values),
            "grid": visit.html("grid.html", batch=batch, finished=finished, states=states, **grid),
            "transcript": visit.html("glimpse.html", shown=shown, is_live=bool(live_runs)),
        }


def _grid(view: CachedBatch, page: int, active: str | None) -> dict[str, Any]:
    """With no page chosen, the one on which the work is."""
    slots, experiment = view.slots, view.batch.experiment
    size = max(1, min(50, MAX_CELLS * len(slots) // max(view.batch.header.planned, 1)))
    page = page or (list(slots).index(active) // size + 1 if active in slots and active else 1)
    rows: dict[str, list[list[PlannedRun]]] = {}
    for prompt, by_variant in islice(slots.items(), (page - 1) * size, page * size):
        if experiment.ablation:  # each prompt has configurations of its own
            rows[prompt] = [[planned_run for some in by_variant.values() for planned_run in some]]
        else:
            rows[prompt] = [by_variant.get(name, []) for name in experiment.variants]
    columns = ["configurations"] if experiment.ablation else list(experiment.variants)
    return {"columns": columns, "rows": rows, "page": page, "pages": -(-len(slots) // size)}
