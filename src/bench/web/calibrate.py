"""Ranking blind pairs. A pair's id reveals nothing, and its text is blinded as it is for the judge."""

from starlette.responses import Response

from bench.analysis.judge.agreement import latest_labels
from bench.errors import InputError
from bench.interop.label_tables import WORDS
from bench.reporting.sections import judge_tables
from bench.reporting.sections.judge_text import ABOUT_TRUST
from bench.web.request import PageRequest


def pair(request: PageRequest) -> Response:
    with request.batch() as cached:
        calibration = cached.calibration()
        axis = request.get("axis")
        unranked = [(pair, name) for pair, name in calibration.unranked() if axis in ("", name)]
        values = {"batch": cached.batch, "axes": calibration.axes, "chosen": axis, "left": len(unranked)}
        values["ranked"] = len(latest_labels(cached.batch.labels))
        if not unranked:
            return request.page("rank.html", **values, pair=None)
        next_pair, name = unranked[0]
        rubric = cached.batch.scoring.rubrics.get(next_pair.first.prompt)
        question = {
            "id": next_pair.id,
            "axis": name,
            "wording": next_pair.axes[name],
            "expected": rubric and rubric.expected,
            "sides": [calibration.conversation(entry) for entry in (next_pair.first, next_pair.second)],
        }
        return request.page("rank.html", **values, pair=question)


def choose(request: PageRequest) -> Response:
    with request.batch() as cached:
        calibration = cached.calibration()
        axis = request.get("about")
        choice = request.get("choice")
        if choice == "u":
            calibration.undo()
        else:
            ranked = next((pair for pair in calibration.pairs if pair.id == request.get("pair")), None)
            if not ranked or axis not in ranked.axes or choice not in WORDS:
                raise InputError("that pair is no longer part of the batch. Open the page again.")
            calibration.choose((ranked, axis, WORDS[choice]))
        return request.go_to("batches", cached.id, "rank", axis=request.get("axis"))


def agreement(request: PageRequest) -> Response:
    with request.batch() as cached:
        results = cached.calibration().results(cached.scorer())
        grid = judge_tables.calibration(results, {})
        return request.page("agreement.html", batch=cached.batch, grid=grid, about=ABOUT_TRUST)
