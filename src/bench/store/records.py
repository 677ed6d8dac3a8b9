"""What a batch stores. docs/formats.md describes the files."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bench.content.files import MB, BlobRef, Overlay

FORMAT = 1
MAX_TRANSCRIPT_BYTES = 64 * MB

# Every ending but the first is a cap: the model's own doing, so the run is scored and never retried.
Ending = Literal["completed", "turn_cap", "time_cap", "output_cap", "context_full", "refused", "empty", "agent_error"]


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="null")


class Stored(Record):
    format: int = FORMAT


class Step(Record):
    kind: Literal["text", "thinking", "plan", "tool"]
    at: float = 0  # seconds into the turn
    text: str = ""  # for a tool call, its result
    tool: str | None = None
    input: dict[str, Any] | None = None
    seconds: float | None = None
    failed: bool = False
    denied: bool = False
    in_subagent: bool = False


class Turn(Record):
    prompt: str
    steps: list[Step] = Field(default_factory=list)
    ending: Ending = "completed"
    seconds: float = 0  # less time lost to retries, stalls and sleep
    is_command: bool = False  # such as /compact, which Claude Code answers itself

    @property
    def texts(self) -> list[str]:
        """The messages that the user would have seen."""
        return [step.text for step in self.steps if step.kind == "text" and not step.in_subagent]


class Tokens(Record):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def sent(self) -> int:
        """All tokens sent to the model, cached or not."""
        return self.input + self.cache_read + self.cache_write


class Loaded(Record):
    instructions: dict[str, BlobRef] = Field(default_factory=dict)  # by path: config/…, workspace/… or absolute
    skills: list[str] = Field(default_factory=list)
    subagents: list[str] = Field(default_factory=list)
    plugins: list[str] = Field(default_factory=list)
    mcp_servers: list[str] = Field(default_factory=list)


class Transcript(Record):
    """What any agent returns."""

    turns: list[Turn] = Field(default_factory=list)
    model: str = ""
    agent_version: str = ""
    tokens: Tokens = Field(default_factory=Tokens)
    cost_usd: float | None = None
    loaded: Loaded = Field(default_factory=Loaded)
    is_verified: bool = True  # if not, `loaded` is only what was delivered: the agent can't say what it read
    is_recorded: bool = True  # if not, the agent left no steps, and what it said and did is unknown
    rewards: dict[str, float] = Field(default_factory=dict)  # from a Harbor task's own tests
    notes: list[str] = Field(default_factory=list)  # what went wrong around the model, such as a hook that failed

    @property
    def text(self) -> str:
        return "\n\n".join(text for turn in self.turns for text in turn.texts)

    @property
    def tool_calls(self) -> list[Step]:
        return [step for turn in self.turns for step in turn.steps if step.kind == "tool"]

    @property
    def ending(self) -> Ending:
        return next((turn.ending for turn in self.turns if turn.ending != "completed"), "completed")


class Diff(Record):
    """Of the project's own files: no caches, installed packages or what git ignores."""

    files: int = 0
    added: int = 0  # lines
    removed: int = 0
    text: str = ""
    is_cut: bool = False  # the text is; the counts are whole


class FileStatus(NamedTuple):
    mode: int
    modified_ns: int
    same_as: str | None = None  # an earlier path to which this one is a hard link


class Rebuild(Record):
    """What it takes, besides a run's changes, to make its workspace again."""

    began_ns: int  # when the agent got the workspace
    start: str | None = None  # a fingerprint of what it found there, without what no two builds have alike
    statuses: dict[str, FileStatus] = Field(default_factory=dict)  # of each file and folder that changed
    outside: list[str] = Field(default_factory=list)  # what the agent left in its home and /tmp, which isn't kept
    obstacle: str | None = None  # why no rebuild would be faithful


class Run(Transcript, Stored):
    id: str
    key: str
    variant: str
    prompt: str
    sample: int
    simulated: bool
    started: float
    folder: str | None = None  # where it ran, as the transcript spells it
    start: str | None = None  # a fingerprint of the workspace as the agent found it
    changes: Overlay | None = None  # what the agent did to the workspace; None if that was too large to keep
    diff: Diff | None = None  # likewise
    rebuild: Rebuild | None = None
    touched_tests: list[str] = Field(default_factory=list)  # existing tests and runner settings that it changed


class Judgement(Stored):
    """One judge's answer to one question."""

    run: str
    opponent: str | None = None  # in a pair, the run that was shown second
    kind: str = "axes"
    axis: str  # the name of the axis, dimension, criterion or rule
    question: str  # a fingerprint of the judge and of what it was asked
    topic: str = ""  # likewise, but the same for every judge
    judge: str
    round: int = 0  # of a panel's debate
    score: float | None
    answer: str | None = None  # if it was in words
    reason: str
    evidence: str = ""
    is_misquoted: bool = False  # the evidence isn't in what the judge was shown
    shortened: bool = False
    blanked: bool = False  # blinding cut words of a reply

    @property
    def is_usable(self) -> bool:
        return self.score is not None or self.answer is not None


class Label(Stored):
    """The user's own choice between two runs."""

    first: str
    second: str
    axis: str
    wording: str | None = None  # a fingerprint of the axis as it was asked
    choice: Literal["first", "second", "tie", "skip", "undone"]
    at: float


class CheckResult(Stored):
    run: str
    check: str  # its fingerprint
    passed: bool
    output: str = ""
    withheld: list[str] = Field(default_factory=list)  # variables that it may have needed


class MissingCheck(Stored):
    """A check that gave no result. The next command that scores the batch tries it again."""

    run: str
    check: str
    reason: str


class Counts(Stored):
    """A long run's per-turn metrics, kept only to save counting them again."""

    run: str
    counter: str  # a fingerprint of the code and the metrics
    turns: list[dict[str, float]]


class PythonValue(Stored):
    """What a Python metric gave for a run. A later one replaces an earlier."""

    run: str
    function: str  # a fingerprint of its name and code
    value: float | None


class ReportViewed(Stored):
    """A report was made, so the results have been seen."""

    at: float
    plan: str
    primary: str
    baseline: str


class InterimDecision(Stored):
    """One look of a sequential batch, at its first `prompts`. It is never taken again."""

    at: float
    prompts: int
    ranks: list[int]  # of the prompts that give the metric, which are what the looks divide up
    primary: str  # a fingerprint of the metric's definition
    baseline: str
    p_values: dict[str, float | None]  # by variant, for those that were still open
    outcomes: dict[str, Literal["real", "futile", "open", "final"]]
    given_up: list[str]  # the keys of runs that kept failing, and that the look went without


class Window(Record):
    """One of a subscription's usage windows."""

    used: float
    resets_at: float


class Attempt(Stored):
    """Written when a call starts and again when it ends, so that one which was killed still shows."""

    id: str
    kind: Literal["run", "judge"]
    judge: str | None = None
    key: str
    at: float
    state: Literal["started", "done", "failed"] = "started"
    cost_usd: float | None = None
    error: str | None = None
    gave_up: bool = False
    overage_until: float | None = None  # calls before then would have been billed
    windows: dict[str, Window] = Field(default_factory=dict)


class Home(Record):
    """Where a batch lay when it was last run."""

    project: str  # the folder that held `results`
    file: str  # the experiment's, from there
    inode: int  # of the batch's own folder


class Header(Stored):
    name: str
    source: str
    created: float
    simulated: bool
    planned: int
    home: Home | None = None
    source_digest: str | None = None  # of the experiment's file, to know it again elsewhere
