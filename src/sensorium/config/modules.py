"""Loads `python: module:Class` from beside a config file, or else from what is installed.

A module beside a config is imported inside a package made up for that folder and that content. So two
projects may use one name, an edited module is loaded anew, and neither can shadow one of ours.
"""

import re
import sys
from hashlib import sha256
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.sensors.contract import Sensor
from sensorium.system.files import Watched

_PREFIX = "_sensorium_config_"
_importing = RLock()
_loaded: dict[tuple[str, str], ModuleType] = {}


def module_files(reference: object, folder: Path, watched: Watched) -> list[Path]:
    """The source files beside the config that a reference names. It imports nothing."""
    if not isinstance(reference, str) or not re.fullmatch(r"\w+(\.\w+)*(?<!\.py):\w+", reference):
        raise BadInput("must be `module:Class`, such as my_sensors:Tick for my_sensors.py beside the config")
    files = []
    for part in reference.partition(":")[0].split("."):
        candidates = (folder / part / "__init__.py", folder / f"{part}.py")
        files += [file for file in candidates if watched.add(file)][:1]
        folder /= part
    return files


def load_class(reference: str, folder: Path, watched: Watched) -> type[Sensor]:
    module_name, _, attribute = reference.partition(":")
    files = module_files(reference, folder, watched)
    try:
        if files:
            version = sha256(repr([(file, watched.add(file)) for file in files]).encode()).hexdigest()[:16]
            module = _import_beside(folder, _PREFIX + version, module_name)
        else:
            module = import_module(module_name)
    except (Exception, SystemExit) as error:
        hint = "" if files else f" (there is no {module_name}.py in {folder})"
        cause = re.sub(rf"{_PREFIX}\w+\.", "", str(error))
        raise BadInput(f"cannot load {reference}: {type(error).__name__}: {cause}{hint}") from error
    found = getattr(module, attribute, None)
    if not (isinstance(found, type) and issubclass(found, Sensor)):
        raise BadInput(f"{module_name} has no Sensor subclass or @sensor function named {attribute}")
    return found


def _import_beside(folder: Path, package: str, name: str) -> ModuleType:
    if module := _loaded.get((package, name)):  # Without the lock, which an import that hangs would hold.
        return module
    with _importing:
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
        # Its plain imports may name its neighbours, but only while it loads and only for this folder.
        before = set(sys.modules)
        PathFinder.invalidate_caches()
        sys.path.append(str(folder))
        try:
            return _loaded.setdefault((package, name), import_module(f"{package}.{name}"))
        finally:
            sys.path.remove(str(folder))
            for added in [added for added in set(sys.modules) - before if _is_neighbour(added, folder)]:
                del sys.modules[added]


def _is_neighbour(name: str, folder: Path) -> bool:
    module = sys.modules[name]
    top = folder / name.partition(".")[0]
    places = [getattr(module, "__file__", None) or "", *vars(module).get("__path__", ())]
    return any(place == f"{top}.py" or Path(place).is_relative_to(top) for place in places)


class _SourceOnly(SourceFileLoader):
    """A loader that ignores cached bytecode, which can be stale and is not pinned by trust."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder(MetaPathFinder):
    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith(_PREFIX) else None
        if spec and spec.origin:
            source = Path(spec.origin)
            source = source.with_name(source.name.partition(".")[0] + ".py")
            spec.loader = _SourceOnly(fullname, str(source))
        return spec


_FINDER = _Finder()
