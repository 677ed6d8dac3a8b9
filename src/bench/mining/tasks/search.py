"""Proving candidates, newest first, until there are enough tasks. Each result is stored, so a search resumes."""

import asyncio
from collections import Counter
from functools import partial

from bench.errors import Stopped
from bench.mining.tasks.commits import Change, Finder
from bench.mining.tasks.new_code import is_described_in
from bench.mining.tasks.prove import COULD_NOT_RUN, SETUP_FAILED, Prover, commands_for, key_of
from bench.mining.tasks.task import Proof, Task
from bench.progress import Observer
from bench.running.job import Job, JobResult
from bench.store.disk import Log
from bench.text import count, excerpt

NO_RUNNER = "with no test runner that bench knows"
DESCRIBED = "that today's instructions describe"
# Past these, the commands are wrong, or the history is too old for today's tools.
MAX_DROPPED_IN_A_ROW = 40
MAX_BROKEN_IN_A_ROW = 5  # whose setup failed, or whose tests couldn't run


class Search:
    def __init__(
        self, finder: Finder, prover: Prover, log: Log[Proof], setup: str | None, test: str | None, observer: Observer
    ) -> None:
        self.prover = prover
        self.log = log
        self.setup = setup
        self.test = test
        self.observer = observer
        self.candidates = 0
        self.dropped: Counter[str] = Counter()  # by reason
        self.examples: dict[str, tuple[Change, Proof]] = {}  # the first that was dropped for each reason
        self.ending = ""  # why it ended with too few tasks
        self._changes = enumerate(finder)
        self._tasks: dict[int, Task] = {}  # by their place in the history
        self._in_a_row: list[str] = []  # why each since the last task was dropped
        self._stored = {proof.key: proof for proof in log}
        if all(proof.dropped for proof in self._stored.values()):  # the machine may have been at fault
            self._stored = {}

    @property
    def tasks(self) -> list[Task]:
        return [self._tasks[place] for place in sorted(self._tasks)]

    def jobs(self, wanted: int) -> list[Job]:
        """Make one job for each task that is wanted. It tries candidates until one is proved."""
        reading = asyncio.Lock()
        return [Job("check", f"task {number}", partial(self._find_one, reading), "", "") for number in range(wanted)]

    async def _find_one(self, reading: asyncio.Lock, attempt_id: str) -> JobResult:
        while not self.ending:
            async with reading:
                found = await asyncio.to_thread(self._next_candidate)
            if found is None:
                self._end("The history has no more candidates.")
                break
            place, change = found
            self.candidates += 1
            if await asyncio.to_thread(is_described_in, self.prover.suite.instructions, change):
                self.dropped[DESCRIBED] += 1
                continue
            proof = await self._proof_of(change)
            if proof is None:
                self.dropped[NO_RUNNER] += 1
            elif proof.dropped:
                self._drop(change, proof, proof.dropped)
            else:
                self._tasks[place] = Task(change, proof)
                self._in_a_row.clear()
                return JobResult(lambda: None)
        raise Stopped(self.ending)

    def _next_candidate(self) -> tuple[int, Change] | None:
        try:
            return next(self._changes, None)
        except ValueError as error:  # from git, as in a damaged repository
            self._end(f"The history ends early: {error}.")
            return None

    async def _proof_of(self, change: Change) -> Proof | None:
        commands = await asyncio.to_thread(commands_for, change, self.setup, self.test)
        if commands is None:
            return None
        stored = self._stored.get(key_of(change, commands))
        if stored:
            return stored
        proof = await self.prover.prove(change, commands)
        if proof.dropped not in (SETUP_FAILED, COULD_NOT_RUN):  # which may work next time
            self.log.path.parent.mkdir(parents=True, exist_ok=True)
            self.log.append(proof)
        tests = count(len(proof.fail_to_pass), "test" if proof.has_report else "test file")
        outcome = f"dropped, as one {proof.dropped}" if proof.dropped else f"proved by {tests}"
        self.observer.say(f"{change.commit.id[:8]} {excerpt(change.title, 60)}: {outcome}.")
        return proof

    def _drop(self, change: Change, proof: Proof, reason: str) -> None:
        self.dropped[reason] += 1
        self.examples.setdefault(reason, (change, proof))
        self._in_a_row.append(reason)
        broken = sum(reason in (SETUP_FAILED, COULD_NOT_RUN) for reason in self._in_a_row)
        if broken >= MAX_BROKEN_IN_A_ROW or len(self._in_a_row) >= MAX_DROPPED_IN_A_ROW:
            self._end(f"Stopped after {len(self._in_a_row)} candidates in a row had dropped out.")

    def _end(self, reason: str) -> None:
        self.ending = self.ending or reason
