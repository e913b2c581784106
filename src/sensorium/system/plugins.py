"""Finds the kinds of a family (sensors or deliveries) by name, and imports each only when it is used.

A built-in kind is a module or a package in the family's package, which exports its class as `KIND`. A plug-in
is an entry point in the group that has the name of that package.
"""

import os
import site
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pkgutil import iter_modules, resolve_name
from typing import Generic, TypeVar

from sensorium.model.errors import BadInput, suggestion
from sensorium.system.stalls import Stalled, step

T = TypeVar("T")


def installation_stamp() -> dict[str, int]:
    """When each folder on the import path last changed. Installing or removing a package changes this."""
    stamp = {}
    for folder in filter(os.path.isabs, sys.path):
        with suppress(OSError, Stalled), step(folder):
            stamp[folder] = os.stat(folder).st_mtime_ns
    return stamp


def require_extra(module: str, extra: str) -> None:
    """Raise `BadInput` that says what to install, if this top-level module is missing. Imports nothing."""
    if not find_spec(module):
        raise _missing_extra(module, extra)


def _missing_extra(module: str, extra: str) -> BadInput:
    return BadInput(
        f"needs {module}, which is not installed; install Sensorium again with its {extra} extra, "
        f"as by `pip install '.[{extra}]'` in its clone"
    )


class Kinds(Generic[T]):
    """The registry of one family's kinds.

    A plug-in comes before a built-in kind of its name, so that a new built-in kind breaks no config.
    """

    def __init__(self, package: str, base: type[T], *, not_kinds: Collection[str]) -> None:
        """`not_kinds` names the package's support modules. One that starts with `_` is no kind either."""
        self._package = package
        self._base = base
        self._not_kinds = not_kinds
        self._stamp: dict[str, int] | None = None
        self._entry_points: dict[str, str] = {}

    @cached_property
    def built_in(self) -> list[str]:
        names = (module.name for module in iter_modules(import_module(self._package).__path__))
        return sorted(name for name in names if name not in self._not_kinds and not name.startswith("_"))

    @property
    def installed(self) -> dict[str, str]:
        """The `module:Class` of each plug-in that is installed now, by name."""
        self.refresh()
        return self._entry_points

    def refresh(self) -> None:
        """Notice packages that were installed or removed since the last look."""
        if (stamp := installation_stamp()) == self._stamp:
            return
        from importlib.metadata import entry_points

        if self._stamp is not None:
            invalidate_caches()
            for folder in {*site.getsitepackages(), site.getusersitepackages()} & stamp.keys():
                if stamp[folder] != self._stamp.get(folder):
                    site.addsitedir(folder)  # An editable install is a .pth file, read only at the start.
        self._entry_points = {point.name: point.value for point in entry_points(group=self._package)}
        self._stamp = installation_stamp()

    def __contains__(self, name: str) -> bool:
        """Whether this was a kind at the last `refresh`. It is asked for every key of every entry."""
        if self._stamp is None:
            self.refresh()
        return name in self._entry_points or name in self.built_in

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.installed})

    def name_of(self, cls: type[T]) -> str:
        """The kind whose class this is, or "". It imports nothing."""
        if cls.__module__.startswith(f"{self._package}."):
            name = cls.__module__.removeprefix(f"{self._package}.").partition(".")[0]
            if name in self.built_in:
                return name
        if self._stamp is None:
            self.refresh()
        for name, reference in self._entry_points.items():
            module, _, attribute = reference.partition(":")
            if getattr(sys.modules.get(module), attribute, None) is cls:
                return name
        return ""

    def load(self, name: str) -> type[T]:
        """Import a kind's class, or raise `BadInput`."""
        if name not in self and name not in self.names():
            raise BadInput(f"there is no kind {name!r}{suggestion(name, self.names())}")
        reference = self._entry_points.get(name) or f"{self._package}.{name}:KIND"
        try:
            found = resolve_name(reference)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and name not in self._entry_points and _is_extra(name):
                raise _missing_extra(error.name or "a library", name) from error
            raise BadInput(f"cannot load {reference}: {type(error).__name__}: {error}") from error
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise BadInput(f"{reference} is not a subclass of {self._base.__name__}")
        return found


def _is_extra(name: str) -> bool:
    """Whether Sensorium has an extra of this name. A kind's extra is named after the kind."""
    from importlib.metadata import metadata

    return name in metadata("sensorium").get_all("Provides-Extra", [])
