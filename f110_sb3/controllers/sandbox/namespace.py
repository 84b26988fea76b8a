"""Private copies of a project's modules.

A namespace runs the project's compiled code into new modules, and puts them in ``sys.modules`` only
while its own episode is being driven.
"""

import enum
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from f110_sb3.controllers import cpp
from f110_sb3.controllers.loading.project import Loader, ModuleSpec, Project, spec_of
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.errors import UserError, suggest

Contents = tuple[str, Any, dict[str, Any]]
"""The dotted name of a module or class, the thing itself, and a copy of its attributes."""


def _contents(path: str, owner: Any) -> Iterator[Contents]:
    attributes = dict(vars(owner))
    yield path, owner, attributes
    for name, item in attributes.items():
        is_class = isinstance(item, type) and not issubclass(item, enum.Enum)
        if is_class and f"{item.__module__}.{item.__qualname__}" == f"{path}.{name}":
            yield from _contents(f"{path}.{name}", item)


class Namespace(Loader):
    """One private copy of a project's modules. The class is their finder, an instance a loader."""

    def __init__(self, project: Project, host_path: Sequence[str]) -> None:
        self.project = project
        self.modules: dict[str, types.ModuleType] = {}
        self.as_imported: dict[str, list[Contents]] = {}
        """Each module and its classes, at the moment when its code had run."""
        self.late: set[str] = set()
        """The modules imported after the references were loaded."""
        self.is_loaded = False
        self.path = [*project.folders, *host_path]

    def enter(self) -> None:
        sys.modules.update(self.modules)
        sys.path = self.path
        CURRENT.namespace = self

    def leave(self) -> None:
        CURRENT.namespace = None
        self.path = sys.path
        for name in self.modules:
            sys.modules.pop(name, None)

    def drop(self, name: str) -> None:
        del self.modules[name]
        self.as_imported.pop(name, None)
        sys.modules.pop(name, None)

    @classmethod
    def find_spec(
        cls, name: str, within: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        namespace = CURRENT.namespace
        if namespace is None or (within and name.rpartition(".")[0] not in namespace.modules):
            return None
        if name in sys.stdlib_module_names:  # a project's own `code.py` must not reach a library
            folders = [folder for folder in sys.path if folder not in namespace.project.folders]
            return importlib.machinery.PathFinder.find_spec(name, folders)
        spec = namespace.project.locate(name, within)
        if spec is not None:
            spec.loader = namespace  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        self.modules[name] = module
        vars(module)["__builtins__"] = self.project.builtins
        try:
            if "__file__" in vars(module):
                exec(self.project.source(vars(module)["__file__"]).code, vars(module))
        except BaseException:
            self.drop(name)
            raise
        self.as_imported[name] = list(_contents(name, module))
        if self.is_loaded:
            self.late.add(name)

    def hold_exactly(self, names: list[str]) -> None:
        """Have these modules imported, and no others."""
        if list(self.modules) != names:
            for name in self.modules.keys() - names:
                self.drop(name)
            for name in names:
                if name not in self.modules:
                    importlib.import_module(name)

    def load(self, reference: str) -> tuple[types.ModuleType, Any]:
        """A reference's module, and the class or function that it names. Call it while entered."""
        location, _, name = reference.rpartition(":")
        file = self.project.files[reference]
        if file is not None and cpp.is_source(file):
            return cpp, cpp.executable(file, name, self.project)
        module = self._load_file(file) if file else importlib.import_module(location)
        target = getattr(module, name, None)
        if not callable(target):
            public = [
                key for key, value in vars(module).items() if callable(value) and key[0] != "_"
            ]
            raise UserError(
                f"'{location}' has no class or function '{name}'. {suggest(name, public)}"
            )
        if not hasattr(target, "__name__"):
            raise UserError(f"'{reference}' is an instance. Name its class.")
        return module, target

    def _load_file(self, file: Path) -> types.ModuleType:
        name = self.project.module_name(file)
        if name in self.modules:
            return self.modules[name]
        if "." in name:
            return importlib.import_module(name)
        spec = spec_of(name, str(file), None)
        spec.loader = self  # type: ignore[assignment]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        self.exec_module(sys.modules[name])
        return self.modules[name]
