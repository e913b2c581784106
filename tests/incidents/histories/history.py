"""A history and the record of playing it, as plain data. Times are seconds since the history began."""

from dataclasses import dataclass, field

MINUTE = 60
POLL = MINUTE
"""The interval of every sensor."""


@dataclass(frozen=True)
class Sensor:
    name: str
    kind: str = "condition"
    """`condition`, `value` (a number with a limit), `change` or `fact`."""
    keys: int = 1
    depends_on: tuple[str, ...] = ()
    attention: str = "wake"

    @property
    def has_state(self):
        return self.kind in ("condition", "value")

    @property
    def key_names(self):
        return [f"{self.name}{number}" for number in range(self.keys)]


@dataclass(frozen=True)
class Phone:
    after: int = 15 * MINUTE
    sensors: tuple[str, ...] = ()
    """Its filter. An empty one takes every sensor."""
    quiet: tuple[int, int] | None = None


@dataclass(frozen=True)
class Agent:
    behaviour: str = "answers"
    """`answers`, `mends`, `hangs`, `fails` or `unreachable`."""
    sensors: tuple[str, ...] = ()
    fallback: bool = True
    run_seconds: int = 0
    runs_per_day: int | None = None


@dataclass(frozen=True)
class Step:
    """One thing that happens.

    | Action | Target | Value |
    |---|---|---|
    | `wrong`, `normal`, `vanish` | a key | |
    | `fact` | a sensor | the fact's id |
    | `blind`, `mute`, `ack` | a sensor | seconds |
    | `unmute`, `unack`, `resolve` | a sensor | |
    | `edit` | a sensor | the setting that changes |
    | `agent` | | its new behaviour |
    | `restart` | | seconds of downtime |
    """

    time: float
    action: str
    target: str = ""
    value: int | str = 0


@dataclass(frozen=True)
class History:
    sensors: tuple[Sensor, ...]
    phone: Phone
    agent: Agent | None
    steps: tuple[Step, ...]
    seconds: int
    """When everything is put right. The runtime then runs on, so that it can tell the ends."""

    def __str__(self):
        parts = [*self.sensors, self.phone, self.agent, *self.steps, f"all is put right at {self.seconds}"]
        return "\n".join(map(str, parts))


@dataclass(frozen=True)
class Line:
    """One signal as a delivery received it."""

    sequence: int
    time: float
    type: str
    sensor: str
    key: str | None
    wakes: bool
    text: str
    data: dict


@dataclass
class Message:
    """A message on the phone, or a run of the agent."""

    time: float
    lines: list[Line]
    ended: float | None = None
    outcome: str = "interrupted"
    """The agent's behaviour in this run, if the run came to its end."""


@dataclass
class Record:
    """What the world showed to the sensors, and what the deliveries received."""

    readings: dict[str, list[tuple[float, str]]] = field(default_factory=dict)
    """By key, each poll's time and what it found: `wrong`, `normal`, `vanish` or `blind`."""
    facts: list[tuple[float, str, str]] = field(default_factory=list)
    """The time at which each fact was read, its sensor and its id."""
    steps: list[Step] = field(default_factory=list)
    """The steps that were taken. A command that was refused is left out."""
    messages: list[Message] = field(default_factory=list)
    runs: list[Message] = field(default_factory=list)
    unresolved: list[tuple[str, str]] = field(default_factory=list)
    """The sensor and summary of what `sensorium incidents` lists in the end."""
    end: float = 0.0

    def __str__(self):
        events = [(step.time, f"{step.action} {step.target} {step.value or ''}") for step in self.steps]
        for message in self.messages:
            events += [(message.time, f"    phone: {line.text}") for line in message.lines]
        for run in self.runs:
            events += [(run.time, f"    agent ({run.outcome}): {line.text}") for line in run.lines]
        events.sort(key=lambda event: event[0])
        return "\n".join(f"{time:7.0f} {text}" for time, text in events)
