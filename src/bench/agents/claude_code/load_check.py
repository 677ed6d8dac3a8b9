"""Records what Claude Code says a run loaded, and compares that with what it listed before the batch."""

import re
from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput

from bench.agents.claude_code.files import config_folder, name_of
from bench.agents.claude_code.inventory import listed_files
from bench.agents.protocol import AgentContext, AgentError, RunRequest
from bench.content.files import BlobRef, digest_of, user_config_folder
from bench.instructions.config_paths import redirected
from bench.store.records import Loaded
from bench.text import excerpt

# A line of Claude Code's message about settings. Without a key in brackets, the whole file is ignored.
SETTINGS_PROBLEM = re.compile(r"(?m)^  (?P<file>\S.*?)(?: \((?P<key>[^()]*)\))?: (?P<why>.*)")
AGENTS_FILES = ("AGENTS.md", ".claude/AGENTS.md")
SKIPPED_ENTRIES = "entries were skipped"
BLOCKING_STATUS = 2  # a hook's way to say no, and also that of sh and Python for a script that isn't there
NO_SUCH_SCRIPT = re.compile(r"No such file|can(no|')t open")


class LoadCheck:
    def __init__(self, request: RunRequest, folder: Path, context: AgentContext) -> None:
        self.request = request
        self.variant = request.variant
        self.folder = folder
        self.experiment = context.experiment
        self.secrets = context.secrets
        self.in_own_config = self.experiment.isolation == "swap"
        self.config = user_config_folder() if self.in_own_config else config_folder(folder)
        present = {name for name in (*AGENTS_FILES, "CLAUDE.md") if (folder / "workspace" / name).exists()}
        self._has_agents_md = bool(present) and "CLAUDE.md" not in present
        self.loaded = Loaded()
        self.problem: str | None = None  # why the batch must stop
        self.notes: list[str] = []  # failures that wouldn't stop the user's own Claude Code either

    async def before_spending(self, client: Any) -> None:
        await self._compare(client, is_early=True)

    async def after_first_turn(self, client: Any) -> None:
        if self._has_agents_md:
            await self._compare(client, is_early=False)

    async def _compare(self, client: Any, *, is_early: bool) -> None:
        # The SDK's own get_context_usage() can't ask for this form, and makes 36 API calls to count tokens.
        context = await client._query._send_control_request({"subtype": "get_context_usage", "detail": "summary"})
        for file in context["memoryFiles"]:
            self._record_instruction(Path(file["path"]), file["type"])
        loaded_names = set(self.loaded.instructions)
        for item in listed_files(context):
            path = Path(item["path"])
            loaded_names.add(self._name(path))
            if item["source"] in ("userSettings", "projectSettings"):
                self._check_for_leak(path, is_users=item["source"] == "userSettings")
        has_skills = bool(context.get("skills"))  # none is listed without the Skill tool
        for name in self._expected(has_skills=has_skills, is_early=is_early):
            if name not in loaded_names and not self.problem:
                self.problem = f"{self._users_path(name)} didn't load. Check `claudeMdExcludes`, `patch` and `setup`."
        self.check()

    def _expected(self, *, has_skills: bool, is_early: bool) -> list[str]:
        """List the files that must have loaded by now."""
        instructions = self.variant.instructions
        skills_and_agents = [name for name in self.variant.expected if has_skills or "/agents/" in name]
        if not self._has_agents_md:
            return [*skills_and_agents, *instructions]
        # With AGENTS.md, the project's instructions are listed only once a turn has begun.
        in_project = [name for name in instructions if name.startswith("workspace/")]
        if not is_early:
            return in_project
        outside_project = [name for name in instructions if name not in in_project]
        return [*outside_project, *skills_and_agents]

    async def on_later_load(self, event: HookInput, tool_use_id: str | None, context: HookContext) -> HookJSONOutput:
        """Record a nested or path-scoped file. Those of the start often load before the SDK registers this hook."""
        details: Any = event
        self._record_instruction(Path(details["file_path"]), details["memory_type"])
        return {}

    def _check_for_leak(self, path: Path, *, is_users: bool) -> None:
        if Path(self._name(path)).is_absolute() and not (is_users and self.in_own_config):
            self.problem = f"{path} leaked into the run. Stop importing it, or make it part of a variant."

    def _record_instruction(self, path: Path, scope: str) -> None:
        if scope != "Managed":  # an organisation's file loads whatever bench does, and under every variant alike
            self._check_for_leak(path, is_users=scope == "User")
        name = self._name(path)
        if name in self.loaded.instructions or not path.is_file():
            return
        data = path.read_bytes()
        if name.startswith("config/") and any(variant.file(name) for variant in self.experiment.variants.values()):
            own_file = self.variant.file(name)
            frozen = self.experiment.contents.read(own_file.digest) if own_file else None
            if frozen is not None and data == redirected(frozen, self.variant.redirects, self.config):
                data = frozen  # without this run's paths
            else:
                self.problem = f"something else wrote {path}. Leave that file alone while the batch runs."
        data = self.secrets.scrub_bytes(data)
        self.request.blobs[digest_of(data)] = data
        self.loaded.instructions[name] = BlobRef(digest_of(data))

    def _name(self, path: Path) -> str:
        return name_of(path, self.folder, self.config)

    def _users_path(self, name: str) -> str:
        if self.in_own_config and name.startswith("config/") and name not in self.variant.origins:
            return str(self.config / name.removeprefix("config/"))
        return self.experiment.users_path(name, self.variant, self.request.prompt)

    def _with_users_paths(self, text: str) -> str:
        for home in (self.folder / "home", self.folder / "private/home"):
            text = text.replace(f"{home}/.claude", str(self.config)).replace(str(home), "~")
        run_path = rf"{re.escape(str(self.folder))}/(?:config/\.claude|workspace|plugins)/[\w./@-]*\w"
        text = re.sub(run_path, lambda match: self._users_path(self._name(Path(match[0]))), text)
        return excerpt(text, 400).rstrip(".")

    def note(self, text: str) -> None:
        text = self._with_users_paths(text)
        if text not in self.notes:
            self.notes.append(text)

    def on_start(self, init: dict[str, Any]) -> None:
        """Record the skills, subagents, plugins and servers in Claude Code's first message."""
        servers = {server["name"]: server["status"] for server in init.get("mcp_servers", [])}
        plugins = [plugin for plugin in init.get("plugins", []) if plugin.get("path") != "builtin"]
        self.loaded.skills = sorted(init.get("skills", []))
        self.loaded.subagents = sorted(init.get("agents", []))
        self.loaded.plugins = sorted(plugin["name"] for plugin in plugins)
        self.loaded.mcp_servers = sorted(name for name, status in servers.items() if status == "connected")

        wanted_servers = servers.keys() | self.variant.mcp_servers.keys()
        for name in sorted(wanted_servers - set(self.loaded.mcp_servers)):
            if name not in self.variant.mcp_servers:
                self.note(f"the MCP server {name!r} didn't connect")
            elif f"mcp_servers/{name}" in self.variant.optional:
                self.note(f"the MCP server {name!r} in {self._users_path('mcp_servers')} didn't connect")
            else:
                fix = f"Fix it, or remove it: mcp_servers: {{{name}: null}}."
                self.problem = f"the MCP server {name!r} didn't connect. {fix}"
        for error in init.get("plugin_errors", []):
            self.note(f"Claude Code passes over the plugin {error.get('plugin')}, or part of it: {error['message']}")
        for plugin in plugins:
            path = Path(plugin["path"])
            if not self.in_own_config and not path.is_relative_to(self.folder):
                self.problem = f"the plugin at {path} leaked into the run. Disable it in the workspace's settings."
        self.check()

    def on_unused_settings(self, message: str) -> None:
        """Note what Claude Code skips in a settings file. Stop if the experiment named it, or it is bench's own."""
        named = {path for paths in self.variant.named.values() for path in paths}
        has_named_settings = bool(self.variant.settings) and "settings" not in self.variant.optional
        for line in SETTINGS_PROBLEM.finditer(message):
            name = self._name(Path(line["file"]))
            key = line["key"] or ""
            is_whole = SKIPPED_ENTRIES not in message[: line.start()]  # the whole file is ignored
            is_outside_run = Path(name).is_absolute()
            is_variants = is_outside_run or (name == "config/settings.json" and not self.in_own_config)
            what = f"{key} in {line['file']}" if key else line["file"]
            if is_whole and (is_outside_run or (is_variants and has_named_settings)):
                reason = self._with_users_paths(f"{what}: {line['why']}")
                self.problem = f"its settings did not load. {reason}."
            elif is_variants and f"settings/{key.partition('.')[0]}" in named:
                self.problem = f"its setting {key} did not load: {line['why']}"
            else:
                self.note(f"Claude Code passes over {line['file'] if is_whole else what}: {line['why']}")
        self.check()

    def on_hook_end(self, result: dict[str, Any]) -> None:
        """Note a hook that failed. One that blocks an action on purpose hasn't failed."""
        output = result.get("stderr") or result.get("output") or ""
        status = result.get("exit_code")
        has_blocked = status == BLOCKING_STATUS and not NO_SUCH_SCRIPT.search(output)
        if result.get("outcome") == "success" or has_blocked:
            return
        how = "was cancelled or timed out" if result.get("outcome") == "cancelled" else f"failed with status {status}"
        lines = output.strip().splitlines() or ["it said nothing"]
        error_lines = [line for line in lines if re.search(r"(?i)error|not found|no such", line)]
        cause = (error_lines or lines)[-1]
        self.note(f"a {result['hook_event']} hook {how}: {cause}")

    def check(self) -> None:
        """Raise an AgentError if the run hasn't loaded what it should."""
        if (self.folder / "private/server-refused").exists():
            self.note("an MCP server wasn't started after the agent had changed files, because it might have run them")
        if self.problem:
            raise AgentError("wrong_load", f"in the variant {self.variant.name!r}, {self.problem}")
