"""Proof of what a run loaded: Claude Code's own account, checked against the variant."""

from pathlib import Path
from typing import Any

from claude_agent_sdk import HookContext, HookInput, HookJSONOutput

from bench.agents.protocol import Fault, Surroundings, Task
from bench.experiment import markdown
from bench.experiment.files import File, digest_of, user_config_folder
from bench.store.records import Loaded


class Proof:
    def __init__(self, task: Task, folder: Path, surroundings: Surroundings) -> None:
        self.task, self.variant, self.folder = task, task.variant, folder
        self.experiment, self.secrets = surroundings.experiment, surroundings.secrets
        self.in_own_config = self.experiment.isolation == "swap"
        self.config = user_config_folder() if self.in_own_config else folder / "config"
        self.loaded = Loaded()
        self.problem: str | None = None

    async def before_spending(self, client: Any) -> None:
        # The SDK's own get_context_usage() can't ask for this form, and makes 36 API calls to count tokens.
        context = await client._query._send_control_request({"subtype": "get_context_usage", "detail": "summary"})
        for file in context["memoryFiles"]:
            self._instruction(Path(file["path"]), file["type"])
        for item in (*context["agents"], *(context.get("skills") or {}).get("skillFrontmatter", ())):
            if item.get("path") and item["source"] in ("userSettings", "projectSettings"):
                self._refuse_outsider(Path(item["path"]), is_users=item["source"] == "userSettings")
        for name in (name for name in self.variant.instructions if name not in self.loaded.instructions):
            path = self.config / name.removeprefix("config/") if name.startswith("config/") else self.folder / name
            self.problem = self.problem or f"{path} didn't load. Check `claudeMdExcludes` in the settings, and `setup`."
        self.check()

    async def on_later_load(self, event: HookInput, tool_use_id: str | None, context: HookContext) -> HookJSONOutput:
        """For nested and path-scoped files. Those of the start often load before the SDK has registered this hook."""
        details: Any = event
        self._instruction(Path(details["file_path"]), details["memory_type"])
        return {}

    def _refuse_outsider(self, path: Path, *, is_users: bool) -> None:
        if Path(self._name(path)).is_absolute() and not (is_users and self.in_own_config):
            self.problem = f"{path} leaked into the run. Stop importing it, or make it part of a variant."

    def _instruction(self, path: Path, scope: str) -> None:
        if scope != "Managed":  # an organisation's file loads whatever bench does, and under every variant alike
            self._refuse_outsider(path, is_users=scope == "User")
        if (name := self._name(path)) in self.loaded.instructions or not path.is_file():
            return
        data = path.read_bytes()
        is_variants = name.startswith("config/") and any(one.file(name) for one in self.experiment.variants.values())
        if is_variants and digest_of(data) != getattr(self.variant.file(name), "digest", None):
            self.problem = f"something else wrote {path}, so it isn't as the variant has it. Leave it alone for now."
        data = self.secrets.scrub_bytes(data)
        self.task.blobs[digest_of(data)] = data
        self.loaded.instructions[name] = File(digest_of(data))

    def _name(self, path: Path) -> str:
        for scope, root in (("workspace", self.folder / "workspace"), ("config", self.config)):
            for spelling in (root, root.resolve()):
                if path.is_relative_to(spelling):
                    return f"{scope}/{path.relative_to(spelling)}"
        return str(path)

    def on_start(self, init: dict[str, Any]) -> None:
        servers = init.get("mcp_servers", [])
        plugins = [plugin for plugin in init.get("plugins", []) if plugin.get("path") != "builtin"]
        self.loaded.skills = sorted(init.get("skills", []))
        self.loaded.subagents = sorted(init.get("agents", []))
        self.loaded.plugins = sorted(plugin["name"] for plugin in plugins)
        self.loaded.mcp_servers = sorted(server["name"] for server in servers if server["status"] == "connected")

        for name in self.variant.mcp_servers.keys() - self.loaded.mcp_servers:
            self.problem = (
                f"the MCP server {name!r} didn't connect. Fix it, or remove it: mcp_servers: {{{name}: null}}."
            )
        paths = {Path(plugin["path"]) for plugin in plugins}
        for name in (name for name in self.variant.plugins if self.folder / "plugins" / name not in paths):
            self.problem = f"the plugin {name!r} didn't load. Check it with `claude plugin validate`."
        for path in (path for path in paths if not self.in_own_config and not path.is_relative_to(self.folder)):
            self.problem = f"the plugin at {path} leaked into the run. Disable it in the workspace's settings."
        listed = {"skills": [*self.loaded.skills, *init.get("slash_commands", [])], "agents": self.loaded.subagents}
        for entry, file in self.variant.config.items():
            if (title := self._listed_as(entry, file)) and title not in listed[entry.partition("/")[0]]:
                self.problem = f"{self.config / entry} didn't load. Check its front matter."
        self.check()

    def _listed_as(self, path: str, file: File) -> str | None:
        """The name under which Claude Code lists a skill or subagent at the start, if it does."""
        match path.split("/"):
            case ["skills", name, "SKILL.md"]:
                fields = markdown.front_matter(self.experiment.contents.text(file))
                return None if fields.get("paths") or str(fields.get("user-invocable")).lower() == "false" else name
            case ["agents", *_] if path.endswith(".md"):
                fields = markdown.front_matter(self.experiment.contents.text(file))
                return fields.get("name") if fields.get("description") else None
        return None

    def check(self) -> None:
        if self.problem:
            raise Fault("wrong_load", f"in the variant {self.variant.name!r}, {self.problem}")
