"""The dashboard: static pages of every batch, meant to be published."""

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
    observer = observer or Observer()
    pages: dict[str, bytes] = {}
    series: dict[tuple[bool, str], Series] = {}
    for batch in by_age(all_batches()):
        try:
            if not batch.finished_keys():
                continue
            entry = _entry(batch, pages, observer, with_text=with_text)
        except InputError as error:
            observer.say(f"Left {batch.id} out: {error}")
            continue
        header = batch.header
        new_series = Series(name=header.name, simulated=header.simulated, batches=[])
        series.setdefault((header.simulated, header.name), new_series).batches.append(entry)
    if not series:
        raise NoBatch("no batch under ./results has a run. Start one with `bench run experiment.yaml`.")
    data = Dashboard.of([series[key] for key in sorted(series)], has_text=with_text)
    pages |= {
        "index.html": to_html(data).encode(),
        "data.json": data.model_dump_json(indent=1).encode(),
        ".nojekyll": b"",
    }
    folder = Path("reports", DASHBOARD).absolute()
    write_files(folder, pages, is_whole=True)  # an earlier page may hold text, or be of a batch that was deleted
    return folder / "index.html"


def _entry(batch: Batch, pages: dict[str, bytes], observer: Observer, *, with_text: bool) -> BatchEntry:
    """Describe a batch for the dashboard, and add its report to `pages`."""
    report = standard_report(batch, observer)
    name = f"batches/{batch.id}.html"
    summary = report.summary if isinstance(report.summary, Summary) else None
    if with_text:
        pages[name] = _with_link_back(report.page())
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
