"""Reading what a person typed, and what the model answered, from transcripts and history.jsonl of any version."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

from bench.content.files import locate
from bench.errors import InputError
from bench.text import short_path

PROJECT_TOOLS = {"Read", "Edit", "MultiEdit", "Write", "Glob", "Grep", "LS", "NotebookEdit", "Bash", "Task", "Agent"}
BENCH_WORKSPACE = re.compile(r"/bench-\d+/[0-9a-f]{6}/[0-9a-f]{6}/")
COMMAND = re.compile(r"/(?!(?:tmp|etc|var|usr|home|opt|dev|proc|api)\s)[\w:.-]+(?=\s|$)|!")
COMMAND_TAG = re.compile(r"<command-name>/?([^<]*)|<bash-input>|<user-memory-input>")
NEW_CONVERSATION = ("/clear", "/new", "/reset")
# Claude Code's own rows open with tags like these. A person's markup, such as <div> or <my-widget>, doesn't.
HARNESS = re.compile(
    r"<(?:(?:local-)?command|bash|task|teammate|session|user-(?:prompt|memory)|system)-[a-z-]+[ >]|<(?:tick|goal)>"
    r"|This session is being continued from|Caveat: The messages below"
)
CONTEXT = re.compile(r"<(ide_\w+|system-reminder)>.*?</\1>", re.DOTALL)
PASTE_TAG = re.compile(r"</?pasted_content[^>\n]{0,40}>")
PASTE = re.compile(r"\[(?:Pasted text|\.\.\.Truncated text) #(\d+)[^\]\n]{0,30}\]")
ATTACHMENT = re.compile(rf"\[Image #\d+\]|{PASTE.pattern}")
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


@dataclass(slots=True)
class Exchange:
    """One message from a person, with all that the agent did until the next."""

    text: str
    at: float
    project: str
    session: str | None
    opens: bool  # nothing came before it in its conversation
    is_command: bool = False
    is_whole: bool = True  # false if it had an image, or pasted text that is gone
    branch: str | None = None
    # Only transcripts have the rest.
    replies: list[str] = field(default_factory=list)
    models: tuple[str, ...] = ()
    used_files: bool | None = None
    was_cut_off: bool = False

    @property
    def day(self) -> date:
        return date.fromtimestamp(self.at)


@dataclass(frozen=True)
class HistoryFilter:
    projects: Sequence[str] = ()  # each a folder, or part of one's path
    since: date | None = None
    until: date | None = None  # that day included

    def admits(self, exchange: Exchange) -> bool:
        in_time = (self.since or date.min) <= exchange.day <= (self.until or date.max)
        return in_time and (not self.projects or any(_is_project(name, exchange.project) for name in self.projects))


def _is_project(wanted: str, project: str) -> bool:
    if wanted.startswith(("/", "~", "./", "../")) or wanted in (".", ".."):
        return Path(project).is_relative_to(locate(wanted, Path.cwd()))
    return wanted.casefold().rstrip("/") in project.casefold()


class History:
    """Claude Code's history in `source`, which is a config folder, any folder of transcripts, or one file."""

    def __init__(self, source: Path) -> None:
        root = source / "projects" if (source / "projects").is_dir() else source
        paths = [source] if source.is_file() else [*root.rglob("*.jsonl"), *source.glob("history.jsonl")]
        files = sorted({path for path in paths if path.is_file() and path.parent.name != "subagents"})
        if not files:
            raise InputError(f"{short_path(source)} holds no Claude Code history. Name its config folder with --from.")
        self.source = source
        self.damaged = 0
        self._logs = [path for path in files if _is_log(path)]
        self._transcripts = [path for path in files if path not in self._logs]
        self._copies: set[int] = set()
        self._typed: set[tuple[str | None, int]] = set()
        self._sessions: set[str | None] = set()

    def transcribed(self) -> Iterator[Exchange]:
        for path in self._transcripts:
            for row_id, exchange in self._transcript(path):
                # A resumed or forked session starts with a copy of the earlier one's rows.
                identity = hash((row_id, exchange.at, exchange.text))
                if identity not in self._copies:
                    self._copies.add(identity)
                    self._sessions.add(exchange.session)
                    self._typed |= {(session, _gist(exchange.text)) for session in (exchange.session, None)}
                    yield exchange

    def untranscribed(self) -> Iterator[Exchange]:
        """Yield what only history.jsonl still has. Read `transcribed` first."""
        begun: set[str | None] = {None}  # old versions name no session, so anything may have come before
        for path in self._logs:
            for row in self._rows(path):
                try:
                    exchange = _logged(row, path.with_name("paste-cache"))
                except MALFORMED:
                    self.damaged += 1
                    continue
                exchange.opens = exchange.session not in begun
                if exchange.text in NEW_CONVERSATION and exchange.session:
                    begun.discard(exchange.session)
                elif not exchange.is_command:
                    begun.add(exchange.session)
                is_known = (exchange.session, _gist(exchange.text)) in self._typed
                may_be_known = self.has_transcript(exchange) and not exchange.is_whole  # its text can't be compared
                if not (is_known or may_be_known or _is_benchs(exchange)):
                    yield exchange

    def has_transcript(self, exchange: Exchange) -> bool:
        return exchange.session is not None and exchange.session in self._sessions

    def _rows(self, path: Path) -> Iterator[dict[str, Any]]:
        """Yield a file's rows, and count the damaged ones. Claude Code may have deleted the file meanwhile."""
        with suppress(FileNotFoundError), path.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in lines:
                if line.isspace():
                    continue
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    row = None
                if isinstance(row, dict):
                    yield row
                else:
                    self.damaged += 1

    def _transcript(self, path: Path) -> Iterator[tuple[object, Exchange]]:
        """Yield each exchange in a transcript, with the id of the row that began it."""
        current: Exchange | None = None  # None also while a program's prompt is being answered
        row_id = None
        has_begun = False
        for row in self._rows(path):
            if row.get("type") not in ("user", "assistant") or row.get("isSidechain"):
                continue
            try:
                if row["type"] == "assistant":
                    if _add_reply(row, current):
                        has_begun = True
                    continue
                blocks = _blocks(row)
                text = _typed_text(row, blocks)
                is_interruption = text.startswith("[Request interrupted")
                if is_interruption and current:
                    current.was_cut_off = True
                if not text or is_interruption or not _starts_turn(text):
                    if row.get("isCompactSummary") or text.startswith("This session"):
                        has_begun = True
                    continue
                following = _asked(row, text, blocks, path.stem, opens=not has_begun) if _is_persons(row) else None
            except MALFORMED:
                self.damaged += 1
                continue
            if current:
                yield row_id, current
            current = following if following and not _is_benchs(following) else None
            row_id = str(row.get("uuid"))
            if not (following and following.is_command):
                has_begun = True
            elif following.text in NEW_CONVERSATION:
                has_begun = False
        if current:
            yield row_id, current


def _is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return path.name == "history.jsonl" or b'{"display":' in file.read(20)


def _is_benchs(exchange: Exchange) -> bool:
    return bool(BENCH_WORKSPACE.search(exchange.project + "/"))


def _gist(text: str) -> int:
    return hash("".join(text.split()))


def _blocks(row: dict[str, Any]) -> list[dict[str, Any]]:
    content = row["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _typed_text(row: dict[str, Any], blocks: list[dict[str, Any]]) -> str:
    if row.get("isMeta") or row.get("isCompactSummary") or any(block["type"] == "tool_result" for block in blocks):
        return ""
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    text = PASTE_TAG.sub("", CONTEXT.sub("", text)).strip()
    has_image = any(block["type"] != "text" for block in blocks)
    return "[Image #1]" if has_image and not text else text


def _starts_turn(text: str) -> bool:
    return not HARNESS.match(text) or bool(COMMAND_TAG.search(text[:300]))


def _is_persons(row: dict[str, Any]) -> bool:
    """Whether a person typed it. Editors use the SDK too, and mark the rows that come from a person."""
    if row.get("promptSource") not in (None, "typed", "queued", "sdk"):  # such as a suggestion that was accepted
        return False
    origin = row.get("origin")
    if origin:
        return bool(origin["kind"] == "human")
    return row.get("promptSource") != "sdk" and not str(row.get("entrypoint")).startswith("sdk")


def _asked(row: dict[str, Any], text: str, blocks: list[dict[str, Any]], session: str, *, opens: bool) -> Exchange:
    command = COMMAND_TAG.search(text[:300]) if HARNESS.match(text) else None
    shown = text
    if command:
        shown = f"/{command[1]}" if command[1] else "!"
    return Exchange(
        text=shown,
        at=_moment(row["timestamp"]),
        project=str(row.get("cwd") or ""),
        session=str(row.get("sessionId") or session),
        opens=opens,
        is_command=bool(command or COMMAND.match(text)),
        is_whole=all(block["type"] == "text" for block in blocks) and not ATTACHMENT.search(text),
        branch=str(row.get("gitBranch") or "") or None,
    )


def _add_reply(row: dict[str, Any], exchange: Exchange | None) -> bool:
    """Add an assistant's row to the exchange, and return whether a model wrote it."""
    model = str(row["message"].get("model") or "")
    blocks = _blocks(row)
    is_models = model != "<synthetic>" and not row.get("isApiErrorMessage")
    if exchange:
        exchange.was_cut_off = bool(row.get("isApiErrorMessage"))  # unless the model then went on
    if exchange and is_models:
        if model not in exchange.models:
            exchange.models += (model,)
        exchange.used_files = exchange.used_files or any(block.get("name") in PROJECT_TOOLS for block in blocks)
        exchange.replies += [str(block["text"]) for block in blocks if block["type"] == "text"]
    return is_models


def _logged(row: dict[str, Any], paste_cache: Path) -> Exchange:
    def pasted(mark: re.Match[str]) -> str:
        paste = (row.get("pastedContents") or {}).get(mark[1]) or {}
        name = paste.get("contentHash") or ""
        if re.fullmatch(r"\w+", name) and "content" not in paste:
            with suppress(OSError):  # long pastes are kept apart, and cleaned up like transcripts
                return (paste_cache / f"{name}.txt").read_text(encoding="utf-8", errors="replace")
        return str(paste.get("content") or mark[0])

    text = PASTE.sub(pasted, row["display"]).strip()
    return Exchange(
        text=text,
        at=_moment(row["timestamp"]),
        project=str(row.get("project") or ""),
        session=str(row.get("sessionId") or "") or None,
        opens=False,
        is_command=bool(COMMAND.match(text)),
        is_whole=not ATTACHMENT.search(text),
    )


def _moment(stamp: str | float) -> float:
    moment = datetime.fromisoformat(stamp) if isinstance(stamp, str) else datetime.fromtimestamp(stamp / 1000)
    return moment.timestamp()
