"""bench's end of the protocol: what an agent may do when it asks."""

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
    def __init__(self, task: RunRequest, context: AgentContext, recorder: AcpRecorder, *, is_confined: bool) -> None:
        assert task.folder
        self.agent, self.recorder, self.is_confined = task.variant.agent, recorder, is_confined
        self.workspace = task.folder / "workspace"
        extra = Sandbox.of(self.agent.sandbox)
        self.writable = [self.workspace, temporary_folder(task.folder), task.folder / "home", *map(Path, extra.write)]
        self.readable = [*self.writable, task.folder / "config", *map(Path, extra.read)]
        files = context.experiment.workspace_files(task.variant, task.prompt)
        secret = [self.workspace / path for path, file in files.items() if file.kind == "concealed"]
        self.hidden = [*context.unreadable, *secret]
        self.servers = task.variant.mcp_servers

    async def session_update(self, **_: Any) -> None:
        """The recorder reads the stream itself, so that an update which this library doesn't know isn't lost."""

    async def request_permission(self, tool_call: Any, options: list[Any], **_: Any) -> RequestPermissionResponse:
        call = self.recorder.asked_about(tool_call.model_dump(by_alias=True, exclude_none=True, mode="json"))
        # Never "always", which would let later calls pass unasked.
        wanted = ["allow_once"] * self._allows(call) + ["reject_once", "reject_always"]
        chosen = next((option for kind in wanted for option in options if option.kind == kind), None)
        call.step.denied = not chosen or chosen.kind != "allow_once"
        outcome = AllowedOutcome(outcome="selected", option_id=chosen.option_id) if chosen else None
        return RequestPermissionResponse(outcome=outcome or DeniedOutcome(outcome="cancelled"))

    def _allows(self, call: ToolCall) -> bool:
        arguments = call.step.input or {}
        paths = [*call.paths, *(value for key in PATH_KEYS if isinstance(value := arguments.get(key), str))]
        is_planning = self.agent.permission_mode == "plan"
        match call.kind:
            case "read" | "search":
                return all(self._may(path, self.readable) for path in paths)
            case "edit" | "delete" | "move":
                is_bounded = bool(paths) or self.is_confined or not self.agent.sandbox
                return not is_planning and is_bounded and all(self._may(path, self.writable) for path in paths)
            case "think":
                return True
            case "other" if call.name == "Skill":  # or a variant's skills would have no effect
                return True
            case "switch_mode":
                return False
            case "execute" if is_planning or (self.agent.sandbox and not self.is_confined):
                return False
        names = (call.step.tool or "", call.title, *ALLOWED_AS.get(call.kind, ()))
        # Agents name a server's tools in their own ways, but all begin with the server's name or end with it.
        for name in self.servers if call.kind not in ALLOWED_AS else ():
            form = rf"(?:mcp[_.:/]+|Tool: )?{re.escape(name)}(?:__|[./:]).+|.+ \({re.escape(name)} MCP Server\).*"
            names += (f"mcp__{name}",) * any(re.fullmatch(form, one) for one in names[:2])
        return any(fnmatchcase(name, rule) for name in names for rule in self.agent.allowed_tools)

    def _may(self, path: str, folders: list[Path]) -> bool:
        real = Path(os.path.realpath(locate(path.replace("\0", ""), self.workspace)))
        return not self.agent.sandbox or is_open(real, folders, self.hidden)

    async def read_text_file(
        self, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> ReadTextFileResponse:
        if not self._may(path, self.readable):
            raise self._refusal("Read", path)
        if not (file := locate(path, self.workspace)).is_file():
            raise RequestError.resource_not_found(path)
        lines = file.read_bytes().splitlines(keepends=True)[max((line or 1) - 1, 0) :][:limit]
        return ReadTextFileResponse(content=b"".join(lines).decode(errors="replace"))

    async def write_text_file(self, path: str, content: str, **_: Any) -> None:
        file = locate(path, self.workspace)
        is_special = file.exists() and not file.is_file()  # opening a pipe would block every run
        if self.agent.permission_mode == "plan" or is_special or not self._may(path, self.writable):
            raise self._refusal("Write", path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode(errors="replace"))

    def _refusal(self, tool: str, path: str) -> RequestError:
        self.recorder.denied(tool, path)
        return RequestError.invalid_params({"details": "That path can't be used in this session."})
