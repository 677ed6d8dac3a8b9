"""From everything that was typed to a few prompts worth replaying."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from bench.content.files import fingerprint
from bench.experiment.secrets.redaction import redact
from bench.mining.commit_at import Commit, Commits
from bench.mining.diversity import Candidate, Picker, words_of
from bench.mining.history import Exchange, History, HistoryFilter
from bench.mining.standalone import can_follow, needs_repository, why_not_replayable

MAX_TURNS = 10
Entry = dict[str, Any]  # a prompt as a prompts file has it


@dataclass
class Funnel:
    raw: int = 0
    only_in_log: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)
    duplicates: int = 0
    days: tuple[date, date] | None = None
    projects: int = 0
    damaged_lines: int = 0
    secrets: int = 0
    with_repository: int = 0
    approximate: int = 0
    without_repository: int = 0

    @property
    def replayable(self) -> int:
        return self.raw - self.set_aside.total()


@dataclass(frozen=True)
class MinedPrompts:
    core: list[Entry]
    reserve: list[Entry]
    sequences: list[Entry]
    funnel: Funnel


def mine_prompts(
    history: History, wanted: HistoryFilter, size: int, sequences: int, *, standalone: bool
) -> MinedPrompts:
    funnel, commits = Funnel(), Commits()
    singles: dict[int, Candidate] = {}
    scripts: list[Candidate] = []
    for conversation in _conversations(history, wanted, funnel):
        for index, exchange in enumerate(conversation):
            if exchange.is_command:
                continue
            candidate = Candidate([exchange], needs_repository(exchange))
            if reason := why_not_replayable(exchange) or (standalone and candidate.needs_repository and "about files"):
                funnel.set_aside[reason] += 1
                continue
            funnel.duplicates += singles.setdefault(hash(tuple(words_of(exchange.text))), candidate) is not candidate
            if exchange.opens and len(turns := _script(conversation[index : index + MAX_TURNS])) > 1:
                scripts.append(Candidate(turns, any(map(needs_repository, turns))))

    def find_commit(exchange: Exchange) -> Commit | None:
        return commits.at(exchange.project, exchange.branch, exchange.at)

    picked = (picker := Picker(find_commit)).pick(singles.values(), 2 * size)
    funnel.duplicates += picker.near_duplicates
    # The longest, and where there is a choice, those that don't repeat a prompt of the core.
    in_core = {candidate.turns[0].text for candidate in picked[:size]}
    scripts = [script for script in scripts if not (standalone and script.needs_repository)]
    scripts.sort(key=lambda script: (script.turns[0].text in in_core, -len(script.turns)))
    scripts = Picker(find_commit).pick(scripts[: max(sequences, min(len(scripts) // 2, 10 * sequences))], sequences)
    funnel.damaged_lines = history.damaged
    core, reserve, scripted = (
        [_entry(one, funnel) for one in some] for some in (picked[:size], picked[size:], scripts)
    )
    return MinedPrompts(core, reserve, scripted, funnel)


def _conversations(history: History, wanted: HistoryFilter, funnel: Funnel) -> Iterator[list[Exchange]]:
    sessions: dict[str | None, list[Exchange]] = defaultdict(list)
    for is_logged, exchanges in ((False, history.transcribed()), (True, history.untranscribed())):
        for exchange in filter(wanted.admits, exchanges):
            exchange.replies = []
            sessions[exchange.session].append(exchange)
            funnel.only_in_log += is_logged and not exchange.is_command
    if typed := [one for one in chain.from_iterable(sessions.values()) if not one.is_command]:
        funnel.raw, funnel.projects = len(typed), len({one.project for one in typed})
        funnel.days = min(typed, key=lambda one: one.at).day, max(typed, key=lambda one: one.at).day
    return (sorted(session, key=lambda one: one.at) for session in sessions.values())


def _script(exchanges: list[Exchange]) -> list[Exchange]:
    turns = exchanges[:1]
    for exchange in exchanges[1:]:
        if exchange.opens or not (exchange.text == "/compact" if exchange.is_command else can_follow(exchange)):
            break
        turns.append(exchange)
    while turns[-1].is_command:
        turns.pop()
    return turns


def _entry(candidate: Candidate, funnel: Funnel) -> Entry:
    first, turns = candidate.turns[0], []
    for turn in candidate.turns:
        text = turn.text
        if candidate.commit:  # the agent works in a copy, and may not read the original
            text = re.sub(rf"{re.escape(first.project)}(/(?=\w|\.\w)|/?(?![\w.-]*\w))", _relative, text)
        text, secrets = redact(text)
        turns.append(text)
        funnel.secrets += secrets
    entry: Entry = {"id": candidate.id, "input": turns if len(turns) > 1 else turns[0]}
    if first.session:
        entry["cluster"] = f"session-{fingerprint(first.session)[:8]}"
    metadata = {"project": Path(first.project).name, "kind": candidate.kind, "length": candidate.length}
    if candidate.commit:
        entry["workspace"] = {"path": first.project, "revision": candidate.commit.id}
        metadata |= {"repository": "approximate"} if candidate.commit.is_approximate else {}
        funnel.approximate += candidate.commit.is_approximate
        funnel.with_repository += not candidate.commit.is_approximate
    elif candidate.needs_repository:
        metadata["repository"] = "not found"
        funnel.without_repository += 1
    return entry | {"metadata": metadata | {"date": first.day.isoformat()}}


def _relative(path: re.Match[str]) -> str:
    is_a_file = path[1] == "/" and re.match(r"\.?\w", path.string[path.end() : path.end() + 2])
    return "" if is_a_file else "."
