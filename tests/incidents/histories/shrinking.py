"""Reduces a history that breaks a rule to a short one that still does."""

from dataclasses import replace


def shrink(history, still_fails):
    """Take out sensors, then ever shorter runs of steps, for as long as `still_fails` says so."""
    for sensor in history.sensors:
        if (smaller := _without(history, sensor)) and still_fails(smaller):
            history = smaller
    for target in sorted({step.target for step in history.steps}):
        smaller = replace(history, steps=tuple(step for step in history.steps if step.target != target))
        if still_fails(smaller):
            history = smaller
    size = len(history.steps) // 2
    while size:
        for start in reversed(range(0, len(history.steps), size)):
            smaller = replace(history, steps=history.steps[:start] + history.steps[start + size :])
            if still_fails(smaller):
                history = smaller
        size //= 2
    return history


def _without(history, sensor):
    """The history without a sensor, or None if a filter names only that one."""

    def others(names):
        return tuple(name for name in names if name != sensor.name)

    phone, agent = history.phone, history.agent
    if any(delivery and delivery.sensors == (sensor.name,) for delivery in (phone, agent)):
        return None
    sensors = [replace(each, depends_on=others(each.depends_on)) for each in history.sensors]
    return replace(
        history,
        sensors=tuple(each for each in sensors if each.name != sensor.name),
        phone=replace(phone, sensors=others(phone.sensors)),
        agent=agent and replace(agent, sensors=others(agent.sensors)),
        steps=tuple(step for step in history.steps if step.target not in (sensor.name, *sensor.key_names)),
    )
