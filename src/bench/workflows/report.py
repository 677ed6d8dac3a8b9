"""Writing the report of a batch, or of a table of scores."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bench.analysis.gate import Gate, gate
from bench.analysis.inference.preregistration import look_at
from bench.analysis.pipeline import ReportOptions, summarise_csv
from bench.analysis.scores.csv_layout import Selection
from bench.analysis.scores.from_batch import Scorer
from bench.analysis.summary.ablation import AblationSummary
from bench.analysis.summary.experiment import Summary
from bench.content.csv_reader import chosen
from bench.designs.registry import design_of
from bench.errors import InputError, NoBatch
from bench.progress import Observer
from bench.reporting import ablation
from bench.reporting.html import to_html
from bench.reporting.markdown import to_markdown
from bench.store.batch import Batch
from bench.store.results import find_batch
from bench.text import listing, short_path, slug
from bench.workflows.scores import checks_made
from bench.workflows.support.inputs import BatchName, follow_own_file, is_table, load
from bench.workflows.support.outputs import is_free, keep_out_of_git, write_files
from bench.workflows.support.ownership import own_file_of
from bench.workflows.support.report_cache import stamp_of

DASHBOARD = "dashboard"
STAMP = ".stamp"


@dataclass(frozen=True)
class Report:
    summary: Summary | AblationSummary
    folder: Path
    batch: Batch | None = None
    unsaved_page: str | None = None  # if the folder keeps a report that was made with options

    @property
    def html(self) -> Path:
        return self.folder / "index.html"

    def page(self) -> bytes:
        return self.html.read_bytes() if self.unsaved_page is None else self.unsaved_page.encode(errors="replace")

    def gate(self, *, needs_proof: bool = False) -> Gate:
        """Return the exit status and reason for --fail-on-regression, or with `needs_proof` for --require-no-harm."""
        if isinstance(self.summary, AblationSummary):
            raise InputError("an ablation has no variants to gate. Name another batch.")
        stale = _changed_variants(self.batch) if self.batch else []
        if stale:
            return Gate(3, f"No verdict: {listing(stale)} changed since this batch ran. Run it again with --new.")
        return gate(self.summary, needs_proof=needs_proof)


def _changed_variants(batch: Batch) -> list[str]:
    file = own_file_of(batch)
    if file is None:
        return []
    frozen = batch.experiment.variants
    live = load(file).variants
    return [name for name in frozen if name in live and live[name].fingerprint != frozen[name].fingerprint]


def report(
    source: BatchName = None,
    *,
    baseline: str | None = None,
    primary: str | None = None,
    goal: Literal["lower", "higher"] | None = None,
    margin: float | None = None,
    by: Sequence[str] = (),
    variant: str | None = None,
    prompt: str | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Write reports/<id>/ for a batch, or for a CSV file of scores.

    For a file, `variant` and `prompt` name its columns, and `where` selects rows by a column's value or values.
    """
    options = ReportOptions(baseline, primary, goal, margin, tuple(by))
    conditions = []
    for column, given in (where or {}).items():
        values = [given] if isinstance(given, str) else given
        conditions += [(column, value) for value in values]
    selection = Selection(variant, prompt, tuple(conditions))
    if source is not None and is_table(Path(source)):
        summary, table = summarise_csv(Path(source).absolute(), options, selection)
        summary.id = _free_name(summary.id)
        return _written(summary, {"index.html": to_html(summary, table), "summary.md": to_markdown(summary)}, None)
    if selection != Selection():
        raise InputError("--variant, --prompt and --where are for a CSV file. For a batch, use --by.")
    return _of_batch(find_batch(source), options, observer, may_save=True)


def standard_report(batch: Batch, observer: Observer | None = None) -> Report:
    """Make a batch's report with no options, without replacing one that the user made with some."""
    try:
        saved = json.loads((_folder(batch.id) / "summary.json").read_bytes())
    except (OSError, ValueError):
        saved = {}
    may_have_options = "variants" in saved and saved.get("options") != {}
    return _of_batch(batch, ReportOptions(), observer, may_save=not may_have_options)


def _of_batch(batch: Batch, options: ReportOptions, observer: Observer | None, *, may_save: bool) -> Report:
    if not batch.finished_keys():
        raise NoBatch(f"{batch.id} has no finished runs. Make some with `bench resume {short_path(batch.folder)}`.")
    follow_own_file(batch, observer)
    kept = kept_report(batch, options)
    if kept:
        return kept
    is_checked = checks_made(batch, observer or Observer())
    stamp = stamp_of(batch, options)  # first, so that a run which ends meanwhile shows next time
    scorer = Scorer(batch, chosen("baseline", options.baseline, batch.experiment.variants))
    result = design_of(batch.experiment).summarise(scorer, options)
    if isinstance(result, AblationSummary):
        written = _of_ablation(result, batch)
    else:
        summary, table = result
        if any(comparison.prompts for comparison in summary.comparisons):
            with suppress(PermissionError):  # a read-only copy can't be extended either
                batch.looks.append(look_at(scorer.judgement_index, summary.primary))
        page = to_html(summary, table, scorer)
        if not may_save:
            return Report(summary, _folder(batch.id).absolute(), batch, unsaved_page=page)
        written = _written(summary, {"index.html": page, "summary.md": to_markdown(summary)}, batch)
    if stamp and is_checked:
        write_files(written.folder, {STAMP: stamp.encode()})
    return written


def kept_report(batch: Batch, options: ReportOptions | None = None) -> Report | None:
    """Return the report that was written earlier, if nothing that it depends on has changed."""
    folder = _folder(batch.id).absolute()
    with suppress(OSError, ValueError):
        has_files = all((folder / name).is_file() for name in ("index.html", "summary.md"))
        if has_files and (folder / STAMP).read_text() == stamp_of(batch, options or ReportOptions()):
            data = json.loads((folder / "summary.json").read_bytes())
            model = Summary if "variants" in data else AblationSummary
            return Report(model.model_validate(data), folder, batch)
    return None


def _of_ablation(summary: AblationSummary, batch: Batch) -> Report:
    experiment = batch.experiment
    is_recommended = summary.confirmation and summary.confirmation.recommended
    proposals = ablation.proposals(experiment) if is_recommended else []
    files = {proposal.name: proposal.after for proposal in proposals}
    if proposals:
        files["pruned.diff"] = "".join(proposal.diff for proposal in proposals)
        summary.pruned_files = {proposal.replaces: str(_folder(summary.id) / proposal.name) for proposal in proposals}
        summary.pruned_file = next(iter(summary.pruned_files.values()))
        summary.diff_file = str(_folder(summary.id) / "pruned.diff")
    files |= {"index.html": ablation.to_html(summary, experiment), "summary.md": ablation.to_markdown(summary)}
    return _written(summary, files, batch)


def _folder(name: str) -> Path:
    return Path("reports", name)


def _free_name(stem: str) -> str:
    """Name a table's report after its file, but not like the dashboard or a folder of the user's own."""
    name = re.sub(f"(?i)^{DASHBOARD}$", r"\g<0>-scores", slug(stem))
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(name for name in names if is_free(_folder(name)))


def _written(summary: Summary | AblationSummary, files: dict[str, str], batch: Batch | None) -> Report:
    folder = _folder(summary.id).absolute()
    files = {STAMP: "", **files, "summary.json": summary.model_dump_json(indent=2) + "\n"}  # first, to void the old one
    keep_out_of_git(folder)
    # Whole, so that a pruned file which is no longer recommended doesn't stay.
    write_files(folder, {name: text.encode(errors="replace") for name, text in files.items()}, is_whole=True)
    return Report(summary, folder, batch)
