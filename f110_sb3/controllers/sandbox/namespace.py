"""Private copies of a project's modules.

A namespace runs the project's compiled code into new modules, and puts them in ``sys.modules`` only
while its own episode is being driven.
"""

from __future__ import annotations

import enum
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Tuple

from f110_sb3.controllers import cpp
from f110_sb3.controllers.loading.layout import STANDARD_MODULES
from f110_sb3.controllers.loading.missing import listing_missing_imports
from f110_sb3.controllers.loading.project import Loader, ModuleSpec, Project, spec_of
from f110_sb3.controllers.ros import launch
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.errors import UserError, suggest

if TYPE_CHECKING:
    from f110_sb3.controllers.sandbox.compiled import JitFunction

Contents = Tuple[str, Any, Dict[str, Any]]
"""A module, a class or an Enum's member, between its dotted name and a copy of its attributes."""


def _contents(path: str, owner: Any, module: str, seen: set[int]) -> Iterator[Contents]:
    """``owner``, and the classes within it that ``module`` has defined."""
    seen.add(id(owner))
    attributes = dict(vars(owner))
    yield path, owner, attributes
    members: Any = owner.__members__ if isinstance(owner, enum.EnumMeta) else {}
    for name, item in {**attributes, **members}.items():
        is_own_class = issubclass(type(item), type) and item.__module__ == module
        if (is_own_class or name in members) and id(item) not in seen:
            yield from _contents(f"{path}.{name}", item, module, seen)


class Namespace(Loader):
    """One private copy of a project's modules. The class is their finder, an instance a loader."""

    def __init__(self, project: Project, host_path: Sequence[str]) -> None:
        self.project = project
        self.modules: dict[str, types.ModuleType] = {}
        self.as_imported: dict[str, list[Contents]] = {}
        """Each module and its classes, at the moment when its code had run."""
        self.late: set[str] = set()
        """The modules imported after the references were loaded."""
        self.jit_functions: list[JitFunction] = []
        self._is_loaded = False
        self.path = [*project.folders, *host_path]

    def enter(self) -> None:
        """Put this copy's modules and import path in place."""
        sys.modules.update(self.modules)
        sys.path = self.path
        CURRENT.namespace = self

    def leave(self) -> None:
        CURRENT.namespace = None
        self.path = sys.path
        for name in self.modules:
            sys.modules.pop(name, None)

    def _drop(self, name: str) -> None:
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
        if name in STANDARD_MODULES:  # a project's own `code.py` must not reach a library
            folders = [folder for folder in sys.path if folder not in namespace.project.folders]
            return importlib.machinery.PathFinder.find_spec(name, folders)
        spec = namespace.project.locate(name, within)
        if spec is not None:
            spec.loader = namespace  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module will do."""

    def get_code(self, name: str) -> types.CodeType | None:
        file = vars(self.modules[name]).get("__file__")
        return self.project.source(file).code if file else None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        self.modules[name] = module
        vars(module)["__builtins__"] = self.project.builtins
        try:
            if "__file__" in vars(module):
                exec(self.project.source(vars(module)["__file__"]).code, vars(module))
        except BaseException:
            self._drop(name)
            raise
        self.as_imported[name] = list(_contents(name, module, name, set()))
        if self._is_loaded:
            self.late.add(name)

    def import_exactly(self, names: list[str]) -> None:
        """Have these modules imported, and no others."""
        if list(self.modules) != names:
            for name in self.modules.keys() - names:
                self._drop(name)
            for name in names:
                file = self.project.file_of_module(name)
                if name not in self.modules:
                    self.load_file(file) if file else importlib.import_module(name)

    def load_all(self, references: Sequence[str]) -> None:
        """Import the controller. Any module that is imported after this counts as late."""
        for reference in references:
            self.load(reference)
        self._is_loaded = True

    def load(self, reference: str) -> tuple[types.ModuleType, Any]:
        """A reference's module, and the class or function that it names. Call it while entered."""
        location, _, name = reference.rpartition(":")
        file = self.project.file_at(location)
        if file is not None and launch.is_launch(reference):
            return launch, launch.LaunchFile(file, self.project)
        if file is not None and cpp.is_source(file):
            return cpp, cpp.executable(file, name, self.project)
        with listing_missing_imports(self.project, str(file or location)):
            module = self.load_file(file) if file else importlib.import_module(location)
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

    def load_file(self, file: Path) -> types.ModuleType:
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
