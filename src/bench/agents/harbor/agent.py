"""One `harbor run`, of one trial, for each run."""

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
from bench.instructions.config_paths import redirected
from bench.store.records import MAX_TRANSCRIPT_BYTES, Loaded, Step, Transcript
from bench.text import slug

CLAUDES_CONFIG = "/logs/agent/sessions"  # where Harbor has Claude Code keep its own
CONFIGURING = re.compile(r"(ANTHROPIC_|CLAUDE|MAX_THINKING_TOKENS|GIT_DIR)\w*")  # Harbor would pass these on


class Harbor:
    needs_folder = True

    def __init__(self, context: AgentContext) -> None:
        self.context, self.secrets = context, context.secrets
        self.contents = context.experiment.contents

    async def run(self, task: RunRequest) -> Transcript:
        assert task.folder and task.prompt.task
        variant, folder, workdir = task.variant, task.folder, task.variant.agent.workdir or task.prompt.task.workdir
        job = folder / "jobs" / f"{slug(task.prompt.id)}-{folder.parent.name}{folder.name}"
        said = await self._harbor(await asyncio.to_thread(self._command, task, folder, job, workdir), task, folder)
        try:
            transcript = _read(job, task, workdir, said, self.context)
        except AgentError as fault:  # kept apart, so that the others stay fit for a submission
            fault.records = await asyncio.to_thread(self._files_of, job, f"harbor-failed/{slug(variant.name)}")
            raise
        if self.context.rehearsal_url:
            transcript.is_recorded = True
            for turn in transcript.turns:
                turn.steps.append(Step(kind="text", text=reply_under(variant, self.contents, turn.prompt)))
        transcript.cost_usd = run_cost(transcript.cost_usd, transcript.tokens, transcript.model, variant.agent.price)
        transcript.loaded = Loaded(instructions=variant.instruction_files)
        task.records = await asyncio.to_thread(self._files_of, job, f"harbor/{slug(variant.name)}")
        return transcript

    def _command(self, task: RunRequest, folder: Path, job: Path, workdir: str | None) -> list[str]:
        assert task.prompt.task
        variant, agent = task.variant, task.variant.agent
        write_tree(
            task.prompt.task.files, source := folder / "task" / task.prompt.task.name, self.contents, self.secrets
        )
        redirect = partial(redirected, redirects=variant.redirects, config=CLAUDES_CONFIG)
        write_tree(variant.config, config := folder / "config", self.contents, self.secrets, redirect)
        targets = {folder / "workspace" / path: f"{workdir}/{path}" for path, file in variant.workspace.items() if file}
        targets |= {
            config / path: f"{CLAUDES_CONFIG}/{path}" for path in variant.config if not path.startswith("skills/")
        }
        if variant.settings:
            settings = json.dumps(filled_in(variant.settings, CLAUDES_CONFIG, self.secrets))
            (config / "settings.json").write_text(settings)
            targets[config / "settings.json"] = f"{CLAUDES_CONFIG}/settings.json"
        mounts = [{"type": "bind", "source": str(path), "target": os.path.normpath(to)} for path, to in targets.items()]
        words = ["run", f"--path={source}", f"--jobs-dir={job.parent}", f"--job-name={job.name}", "--quiet"]
        words += [f"--env={agent.environment}"] if agent.environment else []
        words += [f"--mounts={json.dumps(mounts)}"] if mounts else []
        program = self.secrets.reveal(agent.command) or ["harbor"]
        if self.context.rehearsal_url:  # a container can't reach the simulated endpoint
            return [*program, *words, "--agent=nop", *({"--yes", "-y"} & {*agent.arguments})]
        words += [f"--agent={agent.harbor_agent}", *([f"--model={agent.model}"] if agent.names_model else [])]
        words += [f"--effort={agent.effort}"] if agent.effort else []
        words += [f"--skill={skill}" for skill in sorted(config.glob("skills/*"))]
        return [*program, *words, *self.secrets.reveal(agent.arguments)]

    async def _harbor(self, command: list[str], task: RunRequest, folder: Path) -> str:
        """Returns the end of its output."""
        if not shutil.which(command[0]):
            raise AgentError("set_up", f"there is no program {command[0]!r}. Install Harbor, or correct `command`")
        env = environment.of_a_command(task.variant.agent, folder, self.context, CONFIGURING.fullmatch)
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
        return " ".join(re.sub(r"[\u2500-\u257f]", " ", text).split())[-500:] or "nothing"

    def _files_of(self, job: Path, kept_in: str) -> dict[str, bytes]:
        files = {}
        for path in (Path(parent, name) for parent, _, names in os.walk(job) for name in names):
            with suppress(PermissionError):
                if path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_TRANSCRIPT_BYTES:
                    files[f"{kept_in}/{path.relative_to(job.parent)}"] = self.secrets.scrub_bytes(path.read_bytes())
        return files

    async def ask(self, question: StructuredRequest, folder: Path | None) -> StructuredResponse:
        raise AgentError("set_up", "Harbor can't be the judge")

    async def close(self) -> None:
        pass


def _read(job: Path, task: RunRequest, workdir: str | None, said: str, context: AgentContext) -> Transcript:
    try:
        trial = HarborTrial(next(job.glob("*/result.json")).parent)
    except (StopIteration, ValueError, InputError):
        raise AgentError("set_up", f"Harbor finished no trial. It said: {said}") from None
    for usage in trial.log.usage:
        context.on_usage(usage)
    transcript = trial.transcript(task.prompt.turns)
    if task.variant.workspace and (cwd := next(iter(trial.working_folders), workdir)) != workdir:
        message = f"the variant's files are in {workdir}, but the agent works in {cwd}. Set `workdir`"
        raise AgentError("wrong_load", message, cost_usd=transcript.cost_usd)
    return transcript
