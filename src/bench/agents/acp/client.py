"""The client's end of the protocol: decides what an agent may do when it asks."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.schema import AllowedOutcome, DeniedOutcome, ReadTextFileResponse, RequestPermissionResponse

from bench.agents.acp.recorder import AcpRecorder, ToolCall
from bench.agents.host.paths import is_open
from bench.agents.host.temporary import temporary_folder
from bench.agents.protocol import AgentContext, RunRequest
from bench.content.files import locate
from bench.experiment.schema.experiment import Sandbox

PATH_KEYS = ("file_path", "absolute_path", "notebook_path", "path", "dir_path", "source", "destination")
ALLOWED_AS = {"execute": ("Bash",), "fetch": ("WebFetch", "WebSearch")}


class Client:
    def __init__(self, request: RunRequest, context: AgentContext, recorder: AcpRecorder, *, is_confined: bool) -> None:
        assert request.folder
        self.agent = request.variant.agent
        self.recorder = recorder
        self.is_confined = is_confined
        self.workspace = request.folder / "workspace"
        extra = Sandbox.of(self.agent.sandbox)
        self.writable = [
            self.workspace,
            temporary_folder(request.folder),
            request.folder / "home",
            *map(Path, extra.write),
        ]
        self.readable = [*self.writable, request.folder / "config", *map(Path, extra.read)]
        files = context.experiment.workspace_files(request.variant, request.prompt)
        secret = [self.workspace / path for path, file in files.items() if file.kind == "concealed"]
        self.hidden = [*context.unreadable, *secret]
        self.servers = request.variant.mcp_servers

    async def session_update(self, **_: Any) -> None:
        """Do nothing. The recorder reads the stream itself, so it also gets updates that the library doesn't know."""

    async def request_permission(self, tool_call: Any, options: list[Any], **_: Any) -> RequestPermissionResponse:
        call = self.recorder.asked_about(tool_call.model_dump(by_alias=True, exclude_none=True, mode="json"))
        wanted = ["reject_once", "reject_always"]
        if self._allows(call):
            wanted.insert(0, "allow_once")  # never "allow_always", which would let later calls pass without asking
        chosen = next((option for kind in wanted for option in options if option.kind == kind), None)
        call.step.denied = not chosen or chosen.kind != "allow_once"
        if not chosen:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=chosen.option_id))

    def _allows(self, call: ToolCall) -> bool:
        arguments = call.step.input or {}
        paths = call.paths + [arguments[key] for key in PATH_KEYS if isinstance(arguments.get(key), str)]
        is_planning = self.agent.permission_mode == "plan"
        match call.kind:
            case "read" | "search":
                return all(self._is_open(path, self.readable) for path in paths)
            case "edit" | "delete" | "move":
                is_bounded = bool(paths) or self.is_confined or not self.agent.sandbox
                return not is_planning and is_bounded and all(self._is_open(path, self.writable) for path in paths)
            case "think":
                return True
            case "other" if call.name == "Skill":  # or a variant's skills would have no effect
                return True
            case "switch_mode":
                return False
            case "execute" if is_planning or (self.agent.sandbox and not self.is_confined):
                return False
        return any(fnmatchcase(name, rule) for name in self._names_of(call) for rule in self.agent.allowed_tools)

    def _names_of(self, call: ToolCall) -> list[str]:
        """List the names under which `allowed_tools` may allow the call."""
        own_names = [call.step.tool or "", call.title]
        if call.kind in ALLOWED_AS:
            return [*own_names, *ALLOWED_AS[call.kind]]
        servers = [server for server in self.servers if any(_is_tool_of(server, name) for name in own_names)]
        return own_names + [f"mcp__{server}" for server in servers]

    def _is_open(self, path: str, folders: list[Path]) -> bool:
        real = Path(os.path.realpath(locate(path.replace("\0", ""), self.workspace)))
        return not self.agent.sandbox or is_open(real, folders, self.hidden)

    async def read_text_file(
        self, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> ReadTextFileResponse:
        if not self._is_open(path, self.readable):
            raise self._refusal("Read", path)
        file = locate(path, self.workspace)
        if not file.is_file():
            raise RequestError.resource_not_found(path)
        start = max((line or 1) - 1, 0)
        lines = file.read_bytes().splitlines(keepends=True)[start:][:limit]
        return ReadTextFileResponse(content=b"".join(lines).decode(errors="replace"))

    async def write_text_file(self, path: str, content: str, **_: Any) -> None:
        file = locate(path, self.workspace)
        is_special = file.exists() and not file.is_file()  # opening a pipe would block every run
        if self.agent.permission_mode == "plan" or is_special or not self._is_open(path, self.writable):
            raise self._refusal("Write", path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode(errors="replace"))

    def _refusal(self, tool: str, path: str) -> RequestError:
        self.recorder.denied(tool, path)
        return RequestError.invalid_params({"details": "That path can't be used in this session."})


def _is_tool_of(server: str, tool: str) -> bool:
    """Tell whether a tool belongs to an MCP server. Agents put the server's name at the start or at the end."""
    name = re.escape(server)
    return bool(re.fullmatch(rf"(?:mcp[_.:/]+|Tool: )?{name}(?:__|[./:]).+|.+ \({name} MCP Server\).*", tool))
