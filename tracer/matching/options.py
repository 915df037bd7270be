"""What `tracer replay`, the pytest marker and the control API all take."""

from pydantic import Field

from tracer.model.messages import Typed


class Options(Typed):
    repeat: bool = False
    exact: bool = False
    portable: bool = False
    speed: float | None = Field(default=None, gt=0)
    fault: list[str] = Field(default_factory=list)
