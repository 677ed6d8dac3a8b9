"""Runs Harbor: each run is one `harbor run` of one trial."""

import asyncio
import json
import os
import re
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench.agents import environment
from bench.agents.harbor.trial import HarborTrial
from bench.agents.host.processes import GRACE_SECONDS, NEEDS_GRACE
from bench.agents.host.write_files import filled_in, write_tree
from bench.agents.prices import run_cost
from bench.agents.protocol import AgentContext, AgentError, RunRequest, StructuredRequest, StructuredResponse
from bench.agents.simulated.model import reply_under
from bench.errors import InputError
from bench.experiment.model import Variant
from bench.instructions.config_paths import redirected
from bench.store.records import MAX_TRANSCRIPT_BYTES, Loaded, Step, Transcript
from bench.text import slug

CONFIG_IN_CONTAINER = "/logs/agent/sessions"  # where Harbor puts Claude Code's config folder
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|MAX_THINKING_TOKENS|GIT_DIR)\w*")  # Harbor would pass these on
BOX_DRAWING = re.compile(r"[\u2500-\u257f]")


class Harbor:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.secrets = context.secrets
        self.contents = context.experiment.contents

    async def run(self, request: RunRequest) -> Transcript:
        assert request.folder and request.prompt.task
        variant = request.variant
        folder = request.folder
        workdir = variant.agent.workdir or request.prompt.task.workdir
        job = folder / "jobs" / f"{slug(request.prompt.id)}-{folder.parent.name}{folder.name}"
        command = await asyncio.to_thread(self._prepare, request, folder, job, workdir)
        output_tail = await self._run_harbor(command, request, folder)
        try:
            transcript = _read_transcript(job, request, workdir, output_tail, self.context)
        except AgentError as fault:  # failed jobs are kept apart, so that the others can be submitted
            fault.records = await asyncio.to_thread(self._job_files, job, f"harbor-failed/{slug(variant.name)}")
            raise
        if self.context.rehearsal_url:
            transcript.is_recorded = True
            for turn in transcript.turns:
                turn.steps.append(Step(kind="text", text=reply_under(variant, self.contents, turn.prompt)))
        transcript.cost_usd = run_cost(transcript.cost_usd, transcript.tokens, transcript.model, variant.agent.price)
        transcript.loaded = Loaded(instructions=variant.instruction_files)
        request.records = await asyncio.to_thread(self._job_files, job, f"harbor/{slug(variant.name)}")
        return transcript

    def _prepare(self, request: RunRequest, folder: Path, job: Path, workdir: str | None) -> list[str]:
        """Write the task and the variant's files, and return the command that runs the trial."""
        task = request.prompt.task
        assert task
        agent = request.variant.agent
        task_folder = folder / "task" / task.name
        write_tree(task.files, task_folder, self.contents, self.secrets)
        mounts = self._write_variant(request.variant, folder, workdir)

        program = self.secrets.reveal(agent.command) or ["harbor"]
        command = [*program, "run", f"--path={task_folder}"]
        command += [f"--jobs-dir={job.parent}", f"--job-name={job.name}", "--quiet"]
        if agent.environment:
            command.append(f"--env={agent.environment}")
        if mounts:
            command.append(f"--mounts={json.dumps(mounts)}")
        if self.context.rehearsal_url:  # a container can't reach the simulated endpoint
            consent = [flag for flag in ("--yes", "-y") if flag in agent.arguments]
            return [*command, "--agent=nop", *consent]
        command.append(f"--agent={agent.harbor_agent}")
        if agent.names_model:
            command.append(f"--model={agent.model}")
        if agent.effort:
            command.append(f"--effort={agent.effort}")
        command += [f"--skill={skill}" for skill in sorted((folder / "config").glob("skills/*"))]
        return [*command, *self.secrets.reveal(agent.arguments)]

    def _write_variant(self, variant: Variant, folder: Path, workdir: str | None) -> list[dict[str, str]]:
        """Write the variant's config files, and return the mounts that put all its files in the container."""
        config = folder / "config"
        redirect = partial(redirected, redirects=variant.redirects, config=CONFIG_IN_CONTAINER)
        write_tree(variant.config, config, self.contents, self.secrets, redirect)
        targets = {folder / "workspace" / path: f"{workdir}/{path}" for path, file in variant.workspace.items() if file}
        for path in variant.config:
            if not path.startswith("skills/"):  # those go by --skill
                targets[config / path] = f"{CONFIG_IN_CONTAINER}/{path}"
        if variant.settings:
            settings = json.dumps(filled_in(variant.settings, CONFIG_IN_CONTAINER, self.secrets))
            (config / "settings.json").write_text(settings)
            targets[config / "settings.json"] = f"{CONFIG_IN_CONTAINER}/settings.json"
        return [{"type": "bind", "source": str(path), "target": os.path.normpath(to)} for path, to in targets.items()]

    async def _run_harbor(self, command: list[str], request: RunRequest, folder: Path) -> str:
        """Run the command, and return the end of its output."""
        if not shutil.which(command[0]):
            raise AgentError("set_up", f"there is no program {command[0]!r}. Install Harbor, or correct `command`")
        env = environment.of_a_command(request.variant.agent, folder, self.context, CONFIGURING.fullmatch)
        env = {"HARBOR_TELEMETRY": "0"} | env | {NEEDS_GRACE: "1", "COLUMNS": "400"}
        with (folder / "output").open("w+b") as output:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=folder,
                env=env,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                await process.wait()
            except asyncio.CancelledError:  # only Harbor can stop its container
                with suppress(ProcessLookupError, TimeoutError):
                    process.terminate()
                    await asyncio.wait_for(process.wait(), GRACE_SECONDS)
                raise
            output.seek(0)
            text = self.secrets.scrub_bytes(output.read()).decode(errors="replace")
        words = BOX_DRAWING.sub(" ", text).split()
        return " ".join(words)[-500:] or "nothing"

    def _job_files(self, job: Path, prefix: str) -> dict[str, bytes]:
        """Read the job's files for the batch to keep, without secrets, links or very large files."""
        files = {}
        for parent, _, names in os.walk(job):
            for name in names:
                path = Path(parent, name)
                with suppress(PermissionError):
                    if path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_TRANSCRIPT_BYTES:
                        files[f"{prefix}/{path.relative_to(job.parent)}"] = self.secrets.scrub_bytes(path.read_bytes())
        return files

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        raise AgentError("set_up", "Harbor can't be the judge")

    async def close(self) -> None:
        pass


def _read_transcript(
    job: Path, request: RunRequest, workdir: str | None, output_tail: str, context: AgentContext
) -> Transcript:
    try:
        trial = HarborTrial(next(job.glob("*/result.json")).parent)
    except (StopIteration, ValueError, InputError):
        raise AgentError("set_up", f"Harbor finished no trial. It said: {output_tail}") from None
    for usage in trial.log.usage:
        context.on_usage(usage)
    transcript = trial.transcript(request.prompt.turns)
    if not request.variant.workspace:
        return transcript
    cwd = next(iter(trial.working_folders), workdir)
    if cwd != workdir:
        message = f"the variant's files are in {workdir}, but the agent works in {cwd}. Set `workdir`"
        raise AgentError("wrong_load", message, cost_usd=transcript.cost_usd)
    return transcript
