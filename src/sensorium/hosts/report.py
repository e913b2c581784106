"""The message that a hook or a relay sends to the runtime."""

from dataclasses import dataclass
from typing import Literal

Moment = Literal["start", "prompt", "tool", "stop", "failure", "interrupt", "end", "relay"]


@dataclass(frozen=True, kw_only=True)
class Report:
    """One event of an agent host, without prompts, commands or output."""

    host: str
    moment: Moment
    """`stop`, `failure` and `interrupt` end a turn, `end` a session. A `relay` stays connected for wakes."""
    time: float
    pid: int = 0
    """The host's process."""
    event: str = ""
    """The host's own name for the event, such as `PostToolUse`."""
    session: str = ""
    cwd: str = "/"
    folder: str = ""
    """Where the conversation began, if the host says so: `cwd` follows the agent's shell."""
    headless: bool = False
    subagent: bool = False
    ours: bool = False
    """One of our deliveries started this run."""
    reason: str = ""
    model: str = ""
    transcript: str = ""
    tokens: int = 0
    capacity: int = 0
    """The size of the context window."""
    shown: tuple[int, ...] = ()
    """The numbers of the signals that appear in the prompt, which confirms that their wake arrived."""
    automatic: bool = False
    """The prompt is a notification, and not the user's."""
    tool: str = ""
    error: str = ""
    interrupted: bool = False
    paths: tuple[str, ...] = ()
    skill: str = ""
    duration_ms: int = 0
