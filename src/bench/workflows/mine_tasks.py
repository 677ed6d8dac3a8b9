"""`bench mine tasks`: an experiment whose prompts are a repository's own commits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from bench.agents.host.sandbox import has_private_ports, why_no_sandbox
from bench.agents.protocol import AgentError, StructuredRequest
from bench.content.files import locate
from bench.content.git import Repository, repository_root
from bench.content.yaml_writer import as_yaml
from bench.errors import InputError, Interrupted, Stopped
from bench.experiment.builtins import CURRENT_MODEL
from bench.mining.tasks import statements
from bench.mining.tasks.commits import Change, Finder
from bench.mining.tasks.funnel import funnel_lines, why_no_task
from bench.mining.tasks.new_code import new_names
from bench.mining.tasks.prove import Prover
from bench.mining.tasks.search import Search
from bench.mining.tasks.suite import EXPERIMENT, PROMPTS, TASKS, Suite
from bench.mining.tasks.task import Proof, Statement, Task
from bench.progress import Observer, Progress
from bench.running.job import Concurrency, JobResult
from bench.running.workspace.scratch import guarded_folder
from bench.store.disk import Log
from bench.text import count, short_path
from bench.workflows.support.outputs import edited_files, write_files
from bench.workflows.support.scratch_batch import scratch_session
from bench.workflows.support.writer import Ask, Writer

PROOFS = ".proofs.jsonl"
STATEMENTS = ".statements.jsonl"
MAX_TASKS = 1000
MAX_AT_ONCE = 8


class MinedTask(BaseModel):
    id: str
    commit: str
    title: str
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    flags: list[str]  # what makes its statement unfair


class MinedTasks(BaseModel):
    experiment: Path
    variants: list[str]
    commits: int
    candidates: int
    skipped: dict[str, int]  # the commits that were no candidates, by reason
    dropped: dict[str, int]  # the candidates that weren't proved, by reason
    tasks: list[MinedTask]
    lines: list[str]  # the same, for a person to read


def mine_tasks(
    repository: PathLike[str] | str = ".",
    output: PathLike[str] | str = "mined-tasks",
    *,
    size: int = 20,
    setup: str | None = None,
    test: str | None = None,
    rewrite: bool = True,
    model: str | None = None,
    observer: Observer | None = None,
) -> MinedTasks:
    """Write an experiment with up to `size` tasks to the folder `output`. Run again, it continues its work there."""
    observer = observer or Observer()
    source = _open(locate(str(repository), Path.cwd()))
    folder = locate(str(output), Path.cwd()).resolve()
    _refuse_bad_start(folder, size)
    writer = _writer(model or CURRENT_MODEL, observer) if rewrite else None
    suite = Suite(source, folder)
    finder = Finder(source)
    try:
        search = _search(suite, finder, size, setup, test, observer)
        if not search.tasks:
            raise InputError(why_no_task(finder, search))
        mined, remarks = _write(suite, search.tasks, writer)
    except Stopped as stop:
        raise type(stop)(str(stop), "The work so far is kept. Run the same command to continue.") from None
    return MinedTasks(
        experiment=folder / EXPERIMENT,
        variants=list(suite.variants),
        commits=finder.commits,
        candidates=search.candidates,
        skipped=dict(finder.skipped.most_common()),
        dropped=dict(search.dropped.most_common()),
        tasks=mined,
        lines=[*funnel_lines(finder, search), *remarks],
    )


def _open(path: Path) -> Repository:
    if not path.is_dir():
        raise InputError(f"{short_path(path)} isn't a folder. Name a git repository on this machine; clone it first.")
    try:
        repository = Repository(repository_root(path))
    except ValueError as error:
        raise InputError(f"{error}. Name a git repository that has a working tree.") from None
    try:
        repository.commit("HEAD")
    except ValueError:
        raise InputError(f"{short_path(repository.root)} has no commits. Name a repository with a history.") from None
    return repository


def _refuse_bad_start(folder: Path, size: int) -> None:
    if not 1 <= size <= MAX_TASKS:
        raise InputError(f"--count goes from 1 to {MAX_TASKS:,}. Change it.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{short_path(folder)} is a file. Name a folder with -o.")
    for name in (EXPERIMENT, PROMPTS, TASKS):
        if os.path.lexists(folder / name) and not (folder / PROOFS).exists():
            raise InputError(f"{short_path(folder / name)} exists, and is left as it is. Name another folder with -o.")
    if why_no_sandbox():
        raise InputError(f"the tests must run in a sandbox: {why_no_sandbox()}.")


def _writer(model: str, observer: Observer) -> Writer:
    try:
        return Writer(model, observer)
    except InputError as error:
        raise InputError(f"no model can write the statements: {error} Or add --no-rewrite.") from None


def _search(suite: Suite, finder: Finder, size: int, setup: str | None, test: str | None, observer: Observer) -> Search:
    at_once = min(os.cpu_count() or 1, MAX_AT_ONCE) if has_private_ports(True) else 1
    with scratch_session(suite.without_tasks, observer) as session, guarded_folder(None) as workspaces:
        log = Log(suite.folder / PROOFS, Proof)
        search = Search(finder, Prover(suite, workspaces), log, setup, test, observer)
        try:
            session.work(search.jobs(size), Progress("tasks", total=size), Concurrency(at_once))
        except Stopped as stop:
            if isinstance(stop, Interrupted) or str(stop) != search.ending:
                raise
    return search


def _write(suite: Suite, tasks: list[Task], writer: Writer | None) -> tuple[list[MinedTask], list[str]]:
    """Write the experiment's files. An edited one stays, though an edited prompts file gets the new tasks."""
    folder = suite.folder
    edited = edited_files(folder)
    due = tasks
    if PROMPTS in edited:
        due = [task for task in tasks if not (folder / TASKS / task.change.name).exists()]
    names = {task.change.name: new_names(task.change) for task in due}
    written = _statements_by(writer, [task.change for task in due], names, folder) if writer else {}

    prompts = []
    files = {EXPERIMENT: suite.experiment_text(len(tasks))}
    flags: dict[str, list[str]] = {}
    for task in due:
        change = task.change
        text = written.get(change.name)
        flags[change.name] = statements.flaws(text or change.description, change, names[change.name])
        metadata: dict[str, object] = {"commit": change.commit.id, "title": change.title}
        metadata["statement"] = f"model-written, by {writer.settings.model}" if writer else "the commit's message"
        if flags[change.name]:
            metadata["flags"] = flags[change.name]
        prompt, own_files = suite.prompt_and_files(task, text or statements.from_message(change), metadata)
        prompts.append(prompt)
        files |= own_files
    files[PROMPTS] = "\n".join(as_yaml([prompt]) for prompt in prompts)
    if PROMPTS in edited and prompts:
        with (folder / PROMPTS).open("a", encoding="utf-8") as file:
            file.write(f"\n{files[PROMPTS]}")
    write_files(folder, {name: text.encode() for name, text in files.items() if name not in edited})

    remarks = [f"Kept your edits to {short_path(folder / name)}." for name in sorted(edited)]
    flagged = {name: flaws for name, flaws in flags.items() if flaws}
    if flagged:
        remarks.append(f"Edit or remove {count(len(flagged), 'statement')} in {short_path(folder / PROMPTS)}:")
        remarks += [f"  {name}: {'; '.join(flaws)}." for name, flaws in flagged.items()]
    if not suite.configuration:
        remarks.append(
            "The repository has no agent configuration, so there is one variant. To test some, add "
            f"`candidate: {{claude_md: candidate.md}}` under `variants` in {EXPERIMENT}."
        )
    mined = [
        MinedTask(
            id=task.change.name,
            commit=task.change.commit.id,
            title=task.change.title,
            fail_to_pass=task.proof.fail_to_pass,
            pass_to_pass=task.proof.pass_to_pass,
            flags=flags.get(task.change.name, []),
        )
        for task in tasks
    ]
    return mined, remarks


def _statements_by(
    writer: Writer, changes: Sequence[Change], names: dict[str, list[str]], folder: Path
) -> dict[str, str]:
    """Have the model write the statements that aren't stored yet. Returns all, by their tasks' names."""
    log = Log(folder / STATEMENTS, Statement)
    model = writer.settings.model

    def stored() -> dict[str, str]:
        return {statement.commit: statement.text for statement in log if statement.model == model}

    async def write(change: Change, request: StructuredRequest, ask: Ask) -> JobResult:
        text, cost = await _ask_for_statement(request, ask)
        if statements.quotes_the_change(text, change):
            text, more = await _ask_for_statement(
                replace(request, system=request.system + statements.QUOTED_THE_CHANGE), ask
            )
            cost = None if cost is None or more is None else cost + more
        return JobResult(partial(log.append, Statement(commit=change.commit.id, model=model, text=text)), cost)

    done = stored()
    requests = {
        change.name: (change, statements.request_for(change, names[change.name], writer.settings))
        for change in changes
        if change.commit.id not in done
    }
    if requests:
        what = "read each commit's message, diff and tests, and write its statement"
        writer.confirm(what, [request for _, request in requests.values()], statements.REPLY_TOKENS)
        writer.work("statements", {name: partial(write, *arguments) for name, arguments in requests.items()})
    done = stored()
    return {change.name: statements.completed(done[change.commit.id], names[change.name]) for change in changes}


async def _ask_for_statement(request: StructuredRequest, ask: Ask) -> tuple[str, float | None]:
    reply = await ask(request)
    text = reply.value.get("statement") if isinstance(reply.value, dict) else None
    if not isinstance(text, str) or not text.strip():
        raise AgentError("unusable_reply", "it wrote no statement. Choose another --model", cost_usd=reply.cost_usd)
    return text.strip().encode(errors="replace").decode(), reply.cost_usd
