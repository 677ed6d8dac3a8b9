"""Choosing prompts that differ: in project, in kind of task, in length and in wording."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from bench.content.files import fingerprint
from bench.judging.quotations import TOKEN
from bench.mining.commit_at import Commit
from bench.mining.history import Exchange
from bench.mining.standalone import OPENING

NEAR_DUPLICATE = 0.7  # of two prompts' distinct words, the share that both have
KINDS = {  # the first that matches
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in {
        "review": r"\b(?:review|audit|critique|feedback)\b",
        "debug": r"\b(?:fix|bug|debug|error|fail\w*|crash\w*|broken|traceback|exception|not working)\b|报错|修复",
        "test": r"\b(?:tests?|coverage)\b|测试",
        "refactor": r"\b(?:refactor|rename|clean ?up|simplify|extract|migrate|split|optimi[sz]e)\b|重构",
        "write": r"\b(?:document\w*|readme|docstrings?|changelog|summari[sz]e|draft|translate|email)\b|文档",
        "plan": r"\b(?:plan|design|should (?:i|we)|trade-?offs?|compare|pros and cons|architecture)\b|设计",
        "question": r"^\W*(?:what|why|how|when|where|which|who|is|are|does|explain|describe)\b|解释|什么",
        "build": r"\b(?:add|write|create|implement|build|make|generate|set ?up|update|change|remove)\b|实现|添加",
    }.items()
}


@dataclass
class Candidate:
    turns: list[Exchange]
    needs_repository: bool
    commit: Commit | None = None

    @cached_property
    def id(self) -> str:
        return f"{self.kind}-{fingerprint([turn.text for turn in self.turns])[:8]}"

    @cached_property
    def kind(self) -> str:
        return next((kind for kind, sign in KINDS.items() if sign.search(self.turns[0].text[:OPENING])), "other")

    @property
    def length(self) -> str:
        size = len(self.turns[0].text)
        if size < 100:
            return "short"
        return "medium" if size < 400 else "long"


def words_of(text: str) -> list[str]:
    return TOKEN.findall(text.casefold())


class Picker:
    """Picks from the project, kind and length that have been picked least so far, and skips near duplicates."""

    def __init__(self, find_commit: Callable[[Exchange], Commit | None]) -> None:
        self.find_commit = find_commit
        self.near_duplicates = 0
        self._used: Counter[str] = Counter()
        self._picked: list[set[str]] = []

    def pick(self, candidates: Collection[Candidate], limit: int) -> list[Candidate]:
        """Pick up to `limit` candidates.

        A conversation's first prompt is the likeliest to stand alone, so those come first. A prompt whose repository
        can't be found would only make the agent ask for it, so those come last.
        """
        openings = [candidate for candidate in candidates if candidate.turns[0].opens]
        later = [candidate for candidate in candidates if not candidate.turns[0].opens]
        without_repository: list[Candidate] = []

        def is_usable(candidate: Candidate) -> bool:
            if candidate.needs_repository:
                candidate.commit = self.find_commit(candidate.turns[0])
                if candidate.commit is None:
                    without_repository.append(candidate)
                    return False
            return self._is_new(candidate)

        picked = self._pick_evenly(openings, limit, is_usable)
        picked += self._pick_evenly(later, limit - len(picked), is_usable)
        picked += self._pick_evenly(without_repository, limit - len(picked), self._is_new)
        return picked

    def _pick_evenly(self, pool: list[Candidate], limit: int, accepts: Callable[[Candidate], bool]) -> list[Candidate]:
        strata: dict[tuple[str, ...], list[Candidate]] = defaultdict(list)
        for candidate in sorted(pool, key=lambda candidate: candidate.id[-8:]):  # shuffled, but the same every time
            strata[candidate.turns[0].project, candidate.kind, candidate.length].append(candidate)
        picked: list[Candidate] = []
        while strata and len(picked) < limit:
            traits = min(strata, key=lambda traits: sum(self._used[trait] for trait in traits))
            while strata[traits]:
                candidate = strata[traits].pop()
                if accepts(candidate):
                    picked.append(candidate)
                    self._used.update(traits)
                    break
            if not strata[traits]:
                del strata[traits]
        return picked

    def _is_new(self, candidate: Candidate) -> bool:
        words = set(words_of(candidate.turns[0].text))
        if any(len(words & other) >= NEAR_DUPLICATE * len(words | other) for other in self._picked):
            self.near_duplicates += 1
            return False
        self._picked.append(words)
        return True
