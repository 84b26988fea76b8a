"""A controller's source files, which are found, read and compiled once."""

import ast
import builtins
import importlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers import ros
from f110_sb3.controllers.loading import layout
from f110_sb3.controllers.ros import workspace
from f110_sb3.controllers.sandbox import rng, substitutes
from f110_sb3.controllers.sandbox.compiled import Compiled, is_compiler
from f110_sb3.errors import UserError
from f110_sb3.store.files import slug

ModuleSpec = importlib.machinery.ModuleSpec
_NATIVE = frozenset({"numba", "ctypes", "cffi"})


@dataclass(frozen=True)
class Source:
    code: types.CodeType
    tree: ast.Module
    stamp: tuple[int, int]


def _stamp(file: str) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_mtime_ns, status.st_size


class Loader:
    """Marks the loader of a project's own modules."""


class Project:
    _known: ClassVar[dict[str, "Project"]] = {}

    @classmethod
    def of(cls, algorithm: str, controller: Controller) -> "Project":
        """The same object as the last time, unless one of its files has been edited."""
        references = [algorithm, *(node.algorithm for node in controller.nodes)]
        files = {reference: layout.file_of(reference) for reference in references}
        keys = {"root", "import_path", "ignore_imports", "replace_paths"}
        key = repr((files, controller.model_dump(include=keys), os.getcwd(), sys.path))
        if key not in cls._known or cls._known[key].is_edited():
            importlib.invalidate_caches()
            cls._known[key] = cls(files, controller)
        return cls._known[key]

    def __init__(self, files: dict[str, Path | None], controller: Controller) -> None:
        self.files = files
        self.controller = controller
        first = next(iter(files.values()))
        self.root = Path(controller.root or (layout.project_of(first) if first else ".")).absolute()
        if not self.root.is_dir():
            raise UserError(f"controller.root: there is no folder {self.root}")
        self.sources: dict[str, Source] = {}
        self.imported: set[str] = set()
        """The top-level packages that its code has imported."""
        self.borrowed: dict[int, object] = {}
        """What its code has taken from libraries by ``from ... import``."""
        self.compiled = Compiled()
        self.substitutes = dict(substitutes.MODULES)
        self.builtins = substitutes.BUILTINS | {"__import__": self._import}
        self.packages = {r.rpartition(":")[0].split(".")[0] for r, f in files.items() if not f}
        """Those named in a reference. They are the controller's own even when installed."""
        self.packages -= {"f110_sb3", "__main__"}
        self.folders = self._import_folders()
        self.ros_packages = workspace.packages_around(first) if first else {}
        self._names: dict[Path, str] = {}
        self._found: dict[object, tuple[str | None, list[str] | None]] = {}

    def _import_folders(self) -> list[str]:
        folders = []
        for index, file in enumerate(self.files.values()):
            if file is not None:
                root = layout.project_of(file) if index else self.root
                folders += layout.import_folders(file, root)
                folders += workspace.packages_around(file).values()
        if self.controller.root:
            folders.append(self.root)
        folders += [self.root / folder for folder in self.controller.import_path]
        return list(dict.fromkeys(map(str, folders)))

    @property
    def is_native(self) -> bool:
        """Whether it runs machine code of its own, which can crash or hang a whole process."""
        return bool(self.imported & _NATIVE)

    def is_edited(self) -> bool:
        return any(
            not os.path.exists(file) or _stamp(file) != source.stamp
            for file, source in self.sources.items()
        )

    def owns(self, name: str, location: str) -> bool:
        return name.partition(".")[0] in self.packages or not layout.is_library(name, location)

    def source(self, file: str) -> Source:
        if file not in self.sources:
            stamp = _stamp(file)
            tree = ast.parse(Path(file).read_bytes(), file)
            self._replace_paths(tree)
            ros.prepare(tree)
            self.sources[file] = Source(compile(tree, file, "exec", dont_inherit=True), tree, stamp)
        return self.sources[file]

    def _replace_paths(self, tree: ast.Module) -> None:
        for old, new in self.controller.replace_paths.items():
            prefix = old.rstrip("/")
            for node in ast.walk(tree):
                match node:
                    case ast.Constant(str(text)) if f"{text}/".startswith(f"{prefix}/"):
                        node.value = str(self.root / new) + text.removeprefix(prefix)

    def module_name(self, file: Path) -> str:
        """The name by which its neighbours would import ``file``, if that is free."""
        if file not in self._names:
            nodes = ast.walk(self.source(str(file)).tree)
            if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes):
                self._names[file] = self._name_in_package(file)
            else:
                found = importlib.machinery.PathFinder.find_spec(file.stem)
                taken = file.stem in sys.modules or file.stem in sys.stdlib_module_names
                is_free = found is not None and found.origin == str(file) and not taken
                spare = f"{slug(file.stem)}_controller_{len(self._names)}"
                self._names[file] = file.stem if is_free and "." not in file.stem else spare
        return self._names[file]

    def _name_in_package(self, file: Path) -> str:
        """The longest that works, so that relative imports can climb as far as possible."""
        bases = sorted(Path(f) for f in self.folders if file.parent.parent.is_relative_to(f))
        for base in bases:
            parts = file.with_suffix("").relative_to(base).parts
            if all(part.isidentifier() for part in parts):
                return ".".join(parts)
        return slug(file.stem)

    def locate(self, name: str, within: Sequence[str] | None) -> ModuleSpec | None:
        """Where Python would find a module, if it is one of the project's own. It has no loader."""
        key = (name, *(within or sys.path))
        if key not in self._found:
            finders = [one for one in sys.meta_path if type(one) is not substitutes.StubFinder]
            finders = [one for one in finders if one not in Loader.__subclasses__()]
            found = next(filter(None, (f.find_spec(name, within) for f in finders)), None)
            if found is None:
                return None
            folders = found.submodule_search_locations
            file = found.origin if found.has_location else None
            location = file or next(iter(folders or ()), None)
            if location is None or not self.owns(name, location):
                return None
            if file is not None and not file.endswith(".py"):
                self.imported.add("ctypes")
                return None
            self._found[key] = (file, None if folders is None else list(folders))
        return spec_of(name, *self._found[key])

    def ignores(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{top}.") for top in self.controller.ignore_imports)

    def substitute(self, name: str) -> types.ModuleType | None:
        if name not in self.substitutes:
            if self.ignores(name):
                self.substitutes[name] = substitutes.Ignored(name)
            elif is_compiler(name):
                self.substitutes[name] = self.compiled.module(name)
            elif (module := ros.stand_in(name, self.ros_packages)) is not None:
                self.substitutes[name] = module
        return self.substitutes.get(name)

    def _import_real(self, name: str, fromlist: Sequence[str]) -> types.ModuleType:
        top = name.partition(".")[0]
        if top in sys.modules:
            is_own = isinstance(getattr(sys.modules[top], "__loader__", None), Loader)
        else:
            is_own = self.locate(top, None) is not None
        if is_own or (name in sys.modules and not fromlist):
            return builtins.__import__(name, None, None, fromlist)
        with rng.suspended():
            return builtins.__import__(name, None, None, fromlist)

    def _import(
        self,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: object = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        """The ``import`` statement, for the project's code alone."""
        if level:
            return builtins.__import__(name, globals, None, fromlist or (), level)
        top = name.partition(".")[0]
        self.imported.add(top)
        module = self.substitute(name)
        if module is None:
            module = self._import_real(name, fromlist or ())
        if not fromlist:
            return self.substitute(top) or module
        if vars(module).get("__builtins__") is not self.builtins:
            for item in vars(module) if "*" in fromlist else fromlist:
                value = vars(module).get(item)
                self.borrowed[id(value)] = value
        return module


def spec_of(name: str, file: str | None, folders: list[str] | None) -> ModuleSpec:
    spec = ModuleSpec(name, None, origin=file)
    spec.has_location = file is not None
    spec.submodule_search_locations = None if folders is None else list(folders)
    return spec
