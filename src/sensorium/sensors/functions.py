"""`@sensor`: turns a function into a sensor class."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from numbers import Real
from typing import Any, overload

from pydantic import model_validator

from sensorium.model.directives import Directive, Emit, Listen, Schedule
from sensorium.model.errors import BadInput
from sensorium.model.readings import Condition, Reading, Value
from sensorium.model.settings import Duration
from sensorium.sensors.contract import Context, PollingSensor, Sensor
from sensorium.system.threads import call

_ENDED = object()
_RESTART = object()


class _Polled(PollingSensor):
    function: Callable[..., Any]

    async def handle_event(self, event: Any, state: None) -> tuple[None, list[Directive]]:
        result = await call(self.function, *_arguments(self.function, self.context))
        return None, _directives(await call(list, result) if inspect.isgenerator(result) else result)


class _Streamed(Sensor):
    class Config(Sensor.Config):
        interval: Duration = 30.0
        """If the generator ends, it is started again after this long."""

    config: Config
    function: Callable[..., Any]

    async def init(self, context: Context) -> tuple[None, list[Directive]]:
        return None, [Listen(self._items())]

    async def handle_event(self, event: Any, state: None) -> tuple[None, list[Directive]]:
        if event is _ENDED:
            return None, [Schedule(self.config.interval, _RESTART)]
        return None, [Listen(self._items())] if event is _RESTART else _directives(event)

    async def _items(self) -> AsyncIterator[Any]:
        items = self.function(*_arguments(self.function, self.context))
        try:
            async for item in items:
                yield item
        finally:
            await items.aclose()
        yield _ENDED


@overload
def sensor(function: Callable[..., Any], /, **settings: Any) -> type[Sensor]: ...
@overload
def sensor(**settings: Any) -> Callable[[Callable[..., Any]], type[Sensor]]: ...
def sensor(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Make a `Sensor` class that polls a function, or that follows an async generator.

    A number or a text is a value, a bool is a condition, and None reports nothing. Readings, directives
    and lists of them are passed on unchanged. The function may take the `Context`. `settings` are defaults
    for the class's settings, such as `interval` and `above`.
    """
    if function is None:
        return lambda function: sensor(function, **settings)
    if not callable(function):
        raise BadInput("@sensor takes its settings by name, such as @sensor(interval=10)")
    base: Any = _Streamed if inspect.isasyncgenfunction(function) else _Polled

    class Config(base.Config):  # type: ignore[misc]
        @model_validator(mode="before")
        @classmethod
        def _with_defaults(cls, given: Any) -> Any:
            return _by_alias(settings) | _by_alias(given) if isinstance(given, Mapping) else given

    Config()  # A wrong setting is refused where it was written.
    name = getattr(function, "__name__", type(function).__name__)
    body = {"__module__": function.__module__, "__doc__": function.__doc__}
    return type(name, (base,), body | {"Config": Config, "function": staticmethod(function)})


def _by_alias(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"for" if key == "for_" else key: value for key, value in settings.items()}


def _arguments(function: Callable[..., Any], context: Context) -> list[Context]:
    first = next(iter(inspect.signature(function).parameters.values()), None)
    return [context] if first and first.default is first.empty else []


def _directives(result: Any) -> list[Directive]:
    if result is None:
        return []
    if isinstance(result, list | tuple):
        return [directive for item in result for directive in _directives(item)]
    if isinstance(result, Directive):
        return [result]
    if isinstance(result, Reading):
        return [Emit(result)]
    if isinstance(result, bool):
        return [Emit(Condition(result))]
    if isinstance(result, int | str):
        return [Emit(Value(result))]
    if isinstance(result, Real):
        return [Emit(Value(float(result)))]
    raise BadInput(
        f"it gave a {type(result).__name__}; give a number, a text, a bool, a reading, a list of them or None"
    )
