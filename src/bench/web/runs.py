"""The pages that show runs."""

from starlette.responses import HTMLResponse, Response

from bench.errors import InputError
from bench.reporting.sections.transcripts import side_of, text_or_damage
from bench.web.request import PageRequest
from bench.web.state.batch_cache import RunFilter

RUNS_ON_A_PAGE, SIDES_ON_A_PAGE = 50, 12
WHOLE = {"most_steps": 2000, "most_characters": 200_000}


def runs(visit: PageRequest) -> Response:
    wanted = RunFilter(*(visit.get(name) for name in ("variant", "prompt", "outcome", "search")))
    page = max(visit.number("page"), 1)
    with visit.batch() as view:
        rows, batch, scorer = wanted.apply(view.rows()), view.batch, view.scorer()
        visit.library.indexed(view)
        shown = [
            (row, run, scorer.scores(run).values)
            for row in rows[(page - 1) * RUNS_ON_A_PAGE : page * RUNS_ON_A_PAGE]
            if (run := batch.read_run(row.entry.key))
        ]
        return visit.page(
            "runs.html",
            batch=batch,
            wanted=wanted,
            variants=list(batch.experiment.variants),
            metric=batch.scoring.primary or "words_per_turn",
            total=len(rows),
            shown=shown,
            page=page,
            pages=-(-len(rows) // RUNS_ON_A_PAGE),
        )


def run(visit: PageRequest) -> Response:
    with visit.batch() as view:
        key, batch = visit.get("key"), view.batch
        if key not in view.finished or not (found := batch.read_run(key)):
            raise InputError(f"{view.id} has no such run.")
        contents = batch.experiment.contents
        loaded = {path: text_or_damage(file, contents) for path, file in found.loaded.instructions.items()}
        return visit.page(
            "run.html", batch=batch, side=side_of(view.scorer(), found, None), loaded=loaded, limits=WHOLE
        )


def prompt(visit: PageRequest) -> Response:
    with visit.batch() as view:
        name, batch, scorer = visit.get("id"), view.batch, view.scorer()
        if name not in view.slots:
            raise InputError(f"{view.id} has no prompt {name!r}.")
        sample, page, order = max(visit.number("sample"), 1), max(visit.number("page"), 1), list(view.slots)
        by_variant, baseline = view.slots[name], batch.scoring.baseline
        ranks = {variant: rank for rank, variant in enumerate(batch.experiment.variant_names)}
        slots = [planned_run for some in by_variant.values() for planned_run in some if planned_run.sample == sample]
        slots.sort(key=lambda planned_run: (planned_run.variant != baseline, ranks[planned_run.variant]))
        sides = [
            side_of(scorer, batch.read_run(planned_run.key), variant=planned_run.variant)
            for planned_run in slots[(page - 1) * SIDES_ON_A_PAGE : page * SIDES_ON_A_PAGE]
        ]
        place = order.index(name)
        return visit.page(
            "prompt.html",
            batch=batch,
            prompt=batch.experiment.prompts[name],
            sides=sides,
            sample=sample,
            samples=max(planned_run.sample for some in by_variant.values() for planned_run in some),
            neighbours=(order[place - 1] if place else None, next(iter(order[place + 1 :]), None)),
            page=page,
            pages=-(-len(slots) // SIDES_ON_A_PAGE),
        )


def report(visit: PageRequest) -> Response:
    with visit.batch() as view:
        made = view.report()
        assert made
        bar = visit.html("back.html", batch=view.batch).encode()
        return HTMLResponse(made.page().replace(b"<body>", b"<body>" + bar, 1))
