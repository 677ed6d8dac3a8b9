"""A static site of every batch, meant to be published."""

from pathlib import Path

from bench.analysis.dashboard import BatchEntry, Dashboard, Series, without_text
from bench.analysis.scores.table import score_table
from bench.analysis.summary.experiment import Summary
from bench.errors import InputError, NoBatch
from bench.progress import Observer
from bench.reporting.dashboard import to_html
from bench.reporting.html import to_html as report_page
from bench.store.batch import Batch
from bench.store.damage import damaged_runs
from bench.store.results import all_batches, by_age
from bench.store.spend import Spend
from bench.workflows.report import DASHBOARD, standard_report
from bench.workflows.support.outputs import write_files


def dashboard(*, with_text: bool = False, observer: Observer | None = None) -> Path:
    """Write reports/dashboard/, and return its first page. `with_text` publishes the reports whole."""
    observer, pages = observer or Observer(), dict[str, bytes]()
    series: dict[tuple[str, bool], Series] = {}
    for batch in by_age(all_batches()):
        try:
            if batch.finished_keys():
                entry, key = (
                    _entry(batch, pages, observer, with_text=with_text),
                    (batch.header.name, batch.header.simulated),
                )
                series.setdefault(key, Series(name=key[0], simulated=key[1], batches=[])).batches.append(entry)
        except InputError as error:
            observer.say(f"Left {batch.id} out: {error}")
    if not series:
        raise NoBatch("no batch under ./results has a run. Start one with `bench run experiment.yaml`.")
    made = Dashboard.of(sorted(series.values(), key=lambda one: (one.simulated, one.name)), has_text=with_text)
    pages |= {
        "index.html": to_html(made).encode(),
        "data.json": made.model_dump_json(indent=1).encode(),
        ".nojekyll": b"",
    }
    folder = Path("reports", DASHBOARD).absolute()
    write_files(folder, pages, is_whole=True)  # an earlier page may hold text, or be of a batch that was deleted
    return folder / "index.html"


def _entry(batch: Batch, pages: dict[str, bytes], observer: Observer, *, with_text: bool) -> BatchEntry:
    made, name = standard_report(batch, observer), f"batches/{batch.id}.html"
    summary = made.summary if isinstance(made.summary, Summary) else None
    if with_text:
        pages[name] = _with_link_back(made.page())
    elif summary:
        summary = without_text(summary)
        pages[name] = _with_link_back(report_page(summary, score_table([])).encode())
    return BatchEntry(
        id=batch.id,
        created=batch.header.created,
        runs=len(batch.finished_keys()) - len(damaged_runs(batch)),
        usd=Spend.of(batch.attempts()).usd,
        report=name if name in pages else None,
        summary=summary,
    )


def _with_link_back(page: bytes) -> bytes:
    return page.replace(b"<body>", b'<body><nav><a href="../index.html">&larr; Dashboard</a></nav>', 1)
