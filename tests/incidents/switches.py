"""A sensor that reports what the test has set, at no cost."""

from sensorium import Change, Condition, Emit, Fail, PollingSensor, Signal, Value

states = {}
"""By sensor: "down", "blind", "erring" (a change at each poll), "blip" (one change), "many N" (so many true
conditions), "fact ID", "value N" or "saying TEXT" (a true condition)."""


class Switch(PollingSensor):
    """A sensor that reports the state that the test has set for its name."""

    async def handle_event(self, event, state):
        name = self.context.name
        match states.get(name, "up").split():
            case ["blind"]:
                return state, [Fail("cannot see")]
            case ["erring"]:
                return state, [Emit(Change(2, f"{name} logged an error", "error"))]
            case ["blip"]:
                del states[name]
                return state, [Emit(Change(2, f"{name} logged an error", "error"))]
            case ["many", count]:
                return state, [Emit(Condition(n < int(count), f"host {n}", key=f"h{n}")) for n in range(150)]
            case ["fact", identity]:
                return state, [Emit(Signal("order.created", summary=f"order {identity}", id=identity))]
            case ["value", number]:
                return state, [Emit(Value(float(number)))]
            case ["saying", *words]:
                return state, [Emit(Condition(True, " ".join(words)))]
            case ["up"] if self.config.has_limit:
                return state, []
            case [word]:
                return state, [Emit(Condition(word == "down", f"{name} is {word}"))]
