"""The pages that show runs."""

import math
from itertools import chain

from starlette.responses import HTMLResponse, Response

from bench.errors import InputError
from bench.reporting.sections.transcripts import side_of, text_or_damage
from bench.web.request import PageRequest
from bench.web.state.batch_cache import RunFilter

RUNS_ON_A_PAGE = 50
SIDES_ON_A_PAGE = 12
WHOLE = {"most_steps": 2000, "most_characters": 200_000}


def runs(request: PageRequest) -> Response:
    wanted = RunFilter(*(request.get(name) for name in ("variant", "prompt", "outcome", "search")))
    page = max(request.number("page"), 1)
    with request.batch() as cached:
        rows = wanted.apply(cached.rows())
        batch = cached.batch
        scorer = cached.scorer()
        request.batches.mark_indexed(cached)
        shown = []
        for row in rows[(page - 1) * RUNS_ON_A_PAGE : page * RUNS_ON_A_PAGE]:
            stored = batch.read_run(row.entry.key)
            if stored:
                shown.append((row, stored, scorer.scores(stored).values))
        return request.page(
            "runs.html",
            batch=batch,
            wanted=wanted,
            variants=list(batch.experiment.variants),
            metric=batch.scoring.primary or "words_per_turn",
            total=len(rows),
            shown=shown,
            page=page,
            pages=math.ceil(len(rows) / RUNS_ON_A_PAGE),
        )


def run(request: PageRequest) -> Response:
    with request.batch() as cached:
        key = request.get("key")
        batch = cached.batch
        stored = batch.read_run(key) if key in cached.finished else None
        if not stored:
            raise InputError(f"{cached.id} has no such run.")
        contents = batch.experiment.contents
        loaded = {path: text_or_damage(file, contents) for path, file in stored.loaded.instructions.items()}
        side = side_of(cached.scorer(), stored, None)
        return request.page("run.html", batch=batch, side=side, loaded=loaded, limits=WHOLE)


def prompt(request: PageRequest) -> Response:
    """Show one sample of a prompt under every variant, side by side."""
    with request.batch() as cached:
        name = request.get("id")
        batch = cached.batch
        scorer = cached.scorer()
        plan = cached.plan_by_prompt
        if name not in plan:
            raise InputError(f"{cached.id} has no prompt {name!r}.")
        sample = max(request.number("sample"), 1)
        page = max(request.number("page"), 1)
        all_samples = list(chain.from_iterable(plan[name].values()))
        ranks = {variant: rank for rank, variant in enumerate(batch.experiment.variant_names)}
        of_sample = [run for run in all_samples if run.sample == sample]
        of_sample.sort(key=lambda run: (run.variant != batch.scoring.baseline, ranks[run.variant]))
        on_page = of_sample[(page - 1) * SIDES_ON_A_PAGE : page * SIDES_ON_A_PAGE]
        order = [None, *plan, None]
        position = order.index(name)
        return request.page(
            "prompt.html",
            batch=batch,
            prompt=batch.experiment.prompts[name],
            sides=[side_of(scorer, batch.read_run(run.key), variant=run.variant) for run in on_page],
            sample=sample,
            samples=max(run.sample for run in all_samples),
            neighbours=(order[position - 1], order[position + 1]),
            page=page,
            pages=math.ceil(len(of_sample) / SIDES_ON_A_PAGE),
        )


def report(request: PageRequest) -> Response:
    with request.batch() as cached:
        written = cached.report()
        assert written
        links = request.html("back.html", batch=cached.batch).encode()
        return HTMLResponse(written.page().replace(b"<body>", b"<body>" + links, 1))
