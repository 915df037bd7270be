"""These models hold a run as the store gives it back: each step with only what it added."""

from typing import Literal

from pydantic import Field

from tracer.model.messages import FinishReason, Message, Model, Role, Status, Tool, ToolCall, Usage

type RunStatus = Status | Literal["waiting"]
"""A run is `waiting` between a tool call and the request that brings its result."""


class Finding(Model):
    kind: str
    message: str
    step: str | None = None


class Feedback(Model):
    about: Literal["run", "step"]
    rating: Literal["up", "down"]
    note: str | None = None
    created_at: str


class OutsideCall(Model):
    """An outside call is an HTTP request that a tool made."""

    exchange: str
    method: str
    url: str
    http_status: int | None = None
    status: Status
    duration_ms: float | None = None


class ToolUse(Model):
    """A tool use joins a tool call to its result."""

    call: ToolCall
    result: str | None = None
    is_error: bool = False
    error_is_guess: bool = False
    """Neither the protocol nor the tool reported a failure: the result only reads like one."""
    duration_ms: float | None = None
    sub_runs: list[str] = Field(default_factory=list)
    """The call started these runs of sub-agents."""
    exchange: str | None = None
    """This names the tool's own exchange, if it was recorded. The duration is then the real one."""
    server: str | None = None
    error: str | None = None
    """The error is kept as the tool itself gave it."""
    outside_calls: list[OutsideCall] = Field(default_factory=list)

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def args(self) -> dict[str, object] | None:
        return self.call.args


class RunStep(Model):
    id: str
    started_at: str
    status: Status
    provider: str | None = None
    protocol: str | None = None
    model: str | None = None
    http_status: int | None = None
    finish_reason: FinishReason | None = None
    error: str | None = None
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = None
    cost_is_floor: bool = False
    """A part of the step has no price, so it cost at least `cost`."""
    streamed: bool | None = None
    tokens_per_second: float | None = None
    replayed: str | None = None
    first_token_ms: float | None = None
    duration_ms: float | None = None
    parent_id: str | None = None
    retry_of: str | None = None
    origin_id: str | None = None
    relation: str | None = None
    """The relation is `retry`, `regeneration`, `branch` or `variant`."""
    variants: list[str] = Field(default_factory=list)
    """The step was sent again in these exchanges."""
    link_reason: str | None = None
    code: list[str] = Field(default_factory=list)
    """The program made the call at these lines of its own, nearest first."""
    system_change: str | None = None
    """These `-` and `+` lines show how the system prompt differs from that of the step before."""
    tools: list[Tool] = Field(default_factory=list)
    """The tools are listed only at the step that first offers any."""
    tools_change: str | None = None
    feedback: list[Feedback] = Field(default_factory=list)
    added: list[Message] = Field(default_factory=list)
    """These messages are new in the step's request."""
    answers: list[Message] = Field(default_factory=list)
    """There is one answer for each choice."""
    tool_calls: list[ToolUse] = Field(default_factory=list)

    @property
    def answer(self) -> Message:
        return self.answers[0] if self.answers else Message()


class RunSummary(Model):
    id: str
    thread_id: str
    session_id: str
    session: str
    started_at: str
    input: str | None = None
    status: RunStatus
    model: str | None = None
    step_count: int
    tool_chain: list[str] = Field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None
    uncounted_steps: int = 0
    """This many steps did not report all their tokens."""
    cost: float | None = None
    """The cost is in US dollars, and covers all that has a price."""
    unpriced_steps: int = 0
    """This many steps have no price, or have none for some part."""
    duration_ms: float | None = None
    tool_ms: float | None = None
    parent_run_id: str | None = None
    """For a sub-agent, this names the run whose tool call started it."""
    variant_of: str | None = None
    """For a step that was sent again, this names the original exchange."""
    findings: list[Finding] = Field(default_factory=list)
    feedback: list[Feedback] = Field(default_factory=list)
    excerpt: str | None = None
    """In a search, the excerpt holds the words around the match."""


class Hit(Model):
    """A hit is a step in which a search found its words."""

    step: int
    """The steps of a run are numbered from 1."""
    exchange: str
    role: Role | Literal["error"]
    excerpt: str


class ListedRun(RunSummary):
    hits: list[Hit] = Field(default_factory=list)
    more_hits: int = 0
    """This many later steps match too."""


class Run(RunSummary):
    steps: list[RunStep]

    @property
    def tool_calls(self) -> list[ToolUse]:
        return [use for step in self.steps for use in step.tool_calls]

    @property
    def text(self) -> str:
        """Return the text of the final answer."""
        return self.steps[-1].answer.text
