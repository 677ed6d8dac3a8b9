"""Ranking blind pairs. A pair goes by an id that tells nothing, and its text is the judge's own blinded view."""

from starlette.responses import Response

from bench.analysis.judge.agreement import latest_labels
from bench.errors import InputError
from bench.interop.label_tables import WORDS
from bench.reporting.sections import judge_tables
from bench.reporting.sections.judge_text import ABOUT_TRUST
from bench.web.request import PageRequest


def pair(visit: PageRequest) -> Response:
    with visit.batch() as view:
        calibration, axis = view.calibration(), visit.get("axis")
        unranked = [(pair, name) for pair, name in calibration.unranked() if axis in ("", name)]
        values = {"batch": view.batch, "axes": calibration.axes, "chosen": axis, "left": len(unranked)}
        values["ranked"] = len(latest_labels(view.batch.labels))
        if not unranked:
            return visit.page("rank.html", **values, pair=None)
        next_pair, name = unranked[0]
        rubric = view.batch.scoring.rubrics.get(next_pair.first.prompt)
        question = {
            "id": next_pair.id,
            "axis": name,
            "wording": next_pair.axes[name],
            "expected": rubric and rubric.expected,
            "sides": [calibration.conversation(entry) for entry in (next_pair.first, next_pair.second)],
        }
        return visit.page("rank.html", **values, pair=question)


def choose(visit: PageRequest) -> Response:
    with visit.batch() as view:
        calibration, axis, choice = view.calibration(), visit.get("about"), visit.get("choice")
        if choice == "u":
            calibration.undo()
        else:
            found = next((pair for pair in calibration.pairs if pair.id == visit.get("pair")), None)
            if not found or axis not in found.axes or choice not in WORDS:
                raise InputError("that pair is no longer part of the batch. Open the page again.")
            calibration.choose((found, axis, WORDS[choice]))
        return visit.go_to("batches", view.id, "rank", axis=visit.get("axis"))


def agreement(visit: PageRequest) -> Response:
    with visit.batch() as view:
        results = view.calibration().results(view.scorer())
        grid = judge_tables.calibration(results, {})
        return visit.page("agreement.html", batch=view.batch, grid=grid, about=ABOUT_TRUST)
