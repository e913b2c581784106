"""Draws a history from a seed."""

import random
import string

from tests.incidents.histories.history import MINUTE, POLL, Agent, History, Phone, Sensor, Step

SECONDS = 120 * MINUTE
BEHAVIOURS = ("answers", "answers", "mends", "mends", "hangs", "fails", "unreachable")


def draw(seed):
    """The history of this seed."""
    rng = random.Random(seed)
    sensors = _sensors(rng)
    steps = [step for sensor in sensors for step in _troubles(rng, sensor)]
    troubles = [step for step in steps if step.action in ("wrong", "fact")]
    for _ in range(rng.choice([0, 1, 3, 6])):
        steps += _intervention(rng, sensors, rng.choice(troubles))
    steps = sorted((step for step in steps if step.time < SECONDS), key=lambda step: step.time)
    return History(sensors, _phone(rng, sensors), _agent(rng, sensors), tuple(steps), SECONDS)


def _sensors(rng):
    """Up to three sensors with a state, of which each may depend on earlier ones, and perhaps some news."""
    sensors = []

    def causes():
        names = [sensor.name for sensor in sensors if sensor.has_state]
        return tuple(rng.choice([[], names[-1:], names[-1:], names]))

    names = ["net", "db", "api"][-rng.randint(1, 3) :]
    for name in names:
        attention = "inform" if name != "api" and rng.random() < 0.2 else "wake"
        kind = rng.choice(["condition", "value"])
        sensors.append(Sensor(name, kind, rng.choice([1, 1, 1, 2, 3, 8]), causes(), attention))
    for name, kind in (("errors", "change"), ("orders", "fact")):
        if rng.random() < 0.35:
            sensors.append(Sensor(name, kind, 1, causes()))
    return tuple(sensors)


def _filter(rng, sensors):
    if rng.random() < 0.55:
        return ()
    return tuple(sensor.name for sensor in sensors if sensor.name == "api" or rng.random() < 0.35)


def _phone(rng, sensors):
    start = rng.randrange(10, 90) * MINUTE
    quiet = (start, start + 30 * MINUTE) if rng.random() < 0.15 else None
    return Phone(rng.choice([5, 15, 15, 40]) * MINUTE, _filter(rng, sensors), quiet)


def _agent(rng, sensors):
    if rng.random() < 0.1:
        return None
    return Agent(
        behaviour=rng.choice(BEHAVIOURS),
        sensors=_filter(rng, sensors),
        fallback=rng.random() < 0.7,
        run_seconds=rng.choice([0, 45, 200]),
        runs_per_day=rng.choice([None, None, None, None, 1, 3]),
    )


def _troubles(rng, sensor):
    """What goes wrong at one sensor. Its keys fail together or each in its own way."""
    if sensor.kind == "fact":
        return [Step(rng.randrange(SECONDS), "fact", sensor.name, f"order{n}") for n in range(3)]
    together = rng.random() < 0.4
    course = _course(rng, sensor)
    steps = []
    for key in sensor.key_names:
        steps += [Step(time, action, key) for time, action in course]
        if not together:
            course = _course(rng, sensor)
    return steps


def _course(rng, sensor):
    """The times at which one key goes wrong, is normal again or vanishes."""
    lengths, gaps = rng.choice(
        [
            ([20, 50, 120], [4, 15, 60]),  # long outages
            ([4, 8, 13], [1, 2, 8]),  # flapping
            ([1, 3, 12, 30], [1, 5, 9, 11, 25]),
            ([1, 2], [15, 40]),  # blips
        ]
    )
    time = rng.choice([130, 300, rng.randrange(SECONDS // 2)])
    course = []
    while time < SECONDS:
        course.append((time, "wrong"))
        time += rng.choice(lengths) * MINUTE + rng.randrange(30)
        vanishes = sensor.has_state and rng.random() < 0.15
        course.append((time, "vanish" if vanishes else "normal"))
        time += rng.choice([5, 30, 120] if vanishes else gaps) * MINUTE + rng.randrange(30)
    return course


def _intervention(rng, sensors, trouble):
    """Something that a person does, or that befalls the runtime, the agent or a sensor."""
    time = rng.randrange(3 * MINUTE, SECONDS)
    name = rng.choice(sensors).name
    if rng.random() < 0.6:  # Soon after the poll that finds a trouble, perhaps before the agent starts.
        time = (trouble.time // POLL + 1) * POLL + rng.choice([10, 10, 100, 400, 1000])
        name = trouble.target.rstrip(string.digits)
    seconds = rng.choice([5, 20, 45]) * MINUTE
    action = rng.choice(
        ["mute", "ack", "ack", "resolve", "edit", "edit", "restart", "restart", "blind", "agent"]
    )
    match action:
        case "mute" | "ack":
            undone = [Step(time + seconds // 2, f"un{action}", name)] if rng.random() < 0.25 else []
            return [Step(time, action, name, seconds), *undone]
        case "edit":
            return [Step(time, action, name, rng.choice(["note", "above", "label"]))]
        case "restart":
            return [Step(time, action, value=rng.choice([0, 0, 2, 20]) * MINUTE)]
        case "agent":
            return [Step(time, action, value=rng.choice(BEHAVIOURS))]
        case "blind":
            return [Step(time, action, name, seconds)]
        case _:
            return [Step(time, action, name)]
