"""From everything that was typed to a few prompts worth replaying."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from operator import attrgetter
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
    """How many prompts each step of mining kept or set aside."""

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
    """Choose `size` varied prompts, as many again as a reserve, and `sequences` multi-turn conversations."""
    funnel = Funnel()
    commits = Commits()
    singles, scripts = _candidates(_conversations(history, wanted, funnel), funnel, standalone=standalone)
    funnel.damaged_lines = history.damaged

    def find_commit(exchange: Exchange) -> Commit | None:
        return commits.at(exchange.project, exchange.branch, exchange.at)

    picker = Picker(find_commit)
    picked = picker.pick(singles, 2 * size)
    funnel.duplicates += picker.near_duplicates
    # Prefer the longest, and where there is a choice, those that don't repeat a prompt of the core.
    in_core = {candidate.turns[0].text for candidate in picked[:size]}
    scripts.sort(key=lambda script: (script.turns[0].text in in_core, -len(script.turns)))
    shortlist = scripts[: max(sequences, min(len(scripts) // 2, 10 * sequences))]
    scripts = Picker(find_commit).pick(shortlist, sequences)
    return MinedPrompts(
        core=[_entry(candidate, funnel) for candidate in picked[:size]],
        reserve=[_entry(candidate, funnel) for candidate in picked[size:]],
        sequences=[_entry(candidate, funnel) for candidate in scripts],
        funnel=funnel,
    )


def _candidates(
    conversations: Iterator[list[Exchange]], funnel: Funnel, *, standalone: bool
) -> tuple[list[Candidate], list[Candidate]]:
    """Find the single prompts and the multi-turn scripts that can be replayed."""
    singles: dict[int, Candidate] = {}
    scripts = []
    for conversation in conversations:
        for index, exchange in enumerate(conversation):
            if exchange.is_command:
                continue
            candidate = Candidate([exchange], needs_repository(exchange))
            reason = why_not_replayable(exchange)
            if not reason and standalone and candidate.needs_repository:
                reason = "about files"
            if reason:
                funnel.set_aside[reason] += 1
                continue
            wording = hash(tuple(words_of(exchange.text)))
            if wording in singles:
                funnel.duplicates += 1
            else:
                singles[wording] = candidate
            turns = _script(conversation[index : index + MAX_TURNS]) if exchange.opens else []
            if len(turns) > 1:
                scripts.append(Candidate(turns, any(map(needs_repository, turns))))
    if standalone:
        scripts = [script for script in scripts if not script.needs_repository]
    return list(singles.values()), scripts


def _conversations(history: History, wanted: HistoryFilter, funnel: Funnel) -> Iterator[list[Exchange]]:
    sessions: dict[str | None, list[Exchange]] = defaultdict(list)
    for exchange in filter(wanted.admits, history.transcribed()):
        exchange.replies = []  # to save memory
        sessions[exchange.session].append(exchange)
    for exchange in filter(wanted.admits, history.untranscribed()):
        sessions[exchange.session].append(exchange)
        if not exchange.is_command:
            funnel.only_in_log += 1
    typed = [exchange for exchange in chain.from_iterable(sessions.values()) if not exchange.is_command]
    by_time = attrgetter("at")
    if typed:
        funnel.raw = len(typed)
        funnel.projects = len({exchange.project for exchange in typed})
        funnel.days = (min(typed, key=by_time).day, max(typed, key=by_time).day)
    return (sorted(session, key=by_time) for session in sessions.values())


def _script(exchanges: list[Exchange]) -> list[Exchange]:
    """Take a conversation's turns for as long as they can be replayed."""
    turns = exchanges[:1]
    for exchange in exchanges[1:]:
        is_replayable = exchange.text == "/compact" if exchange.is_command else can_follow(exchange)
        if exchange.opens or not is_replayable:
            break
        turns.append(exchange)
    while turns[-1].is_command:
        turns.pop()
    return turns


def _entry(candidate: Candidate, funnel: Funnel) -> Entry:
    first = candidate.turns[0]
    turns = []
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
        if candidate.commit.is_approximate:
            metadata["repository"] = "approximate"
            funnel.approximate += 1
        else:
            funnel.with_repository += 1
    elif candidate.needs_repository:
        metadata["repository"] = "not found"
        funnel.without_repository += 1
    return entry | {"metadata": metadata | {"date": first.day.isoformat()}}


def _relative(path: re.Match[str]) -> str:
    is_a_file = path[1] == "/" and re.match(r"\.?\w", path.string[path.end() : path.end() + 2])
    return "" if is_a_file else "."
