"""A controller's source files, which are found, read and compiled once."""

from __future__ import annotations

import ast
import builtins
import importlib
import importlib.machinery
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from f110_sb3.controllers import dependencies, ros
from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.loading import layout
from f110_sb3.controllers.ros import workspace
from f110_sb3.controllers.sandbox import rng, substitutes
from f110_sb3.controllers.sandbox.compiled import DECORATORS, SharedCode
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.config.schema.controller import Controller

ModuleSpec = importlib.machinery.ModuleSpec
_TORCH_USERS = frozenset({"torch", "stable_baselines3", "sb3_contrib"})


@dataclass(frozen=True)
class Source:
    code: types.CodeType
    tree: ast.Module


class Loader:
    """Marks the loader of a project's own modules."""


def references_of(algorithm: str, controller: Controller) -> list[str]:
    """All the code that a car's settings name, as ``file.py:Name`` or ``package.module:Name``."""
    return [algorithm, *(part.algorithm for part in controller.nodes + controller.stages)]


@in_main_process
def _slug(text: str) -> str:
    from f110_sb3.store.files import slug

    return slug(text)


class Project:
    """The code of one controller: its files, where its imports lead, and what they are given."""

    def __init__(self, files: dict[str, Path | None], controller: Controller) -> None:
        """``files`` has the file, if there is one, for the location of each reference."""
        self.files = dict(files)
        self.controller = controller
        self.main_file = first = next(iter(files.values()))
        self.root = Path(controller.root or (layout.project_of(first) if first else ".")).absolute()
        if not self.root.is_dir():
            raise UserError(f"controller.root: there is no folder {self.root}")
        self.file_log = dependencies.FileLog()
        self.sources: dict[str, Source] = {}
        self.imported: set[str] = set()
        """The top-level packages that its code has imported."""
        self.uses_torch = False
        self.from_libraries: dict[int, object] = {}
        """What its code has taken from libraries by ``from ... import``, by id."""
        self.shared_code = SharedCode()
        self.substitutes = dict(substitutes.MODULES)
        self.builtins = {**substitutes.BUILTINS, "__import__": self._import}
        self._packages: set[str] = set()
        """Those named in a reference. They are the controller's own even when installed."""
        for location in files:
            self.file_at(location)
        self.ros_packages: dict[str, Path] = {}
        for file in filter(None, files.values()):
            for name, folder in workspace.packages_around(file).items():
                self.ros_packages.setdefault(name, folder)
        self.folders = self._import_folders()
        self._names: dict[Path, str] = {}
        self._found: dict[object, tuple[str | None, list[str] | None]] = {}

    def file_at(self, location: str) -> Path | None:
        """The file of a reference's location, or None for a module. A launch file may add more."""
        if location not in self.files:
            self.files[location] = layout.file_of(f"{location}:_")
        package = location.partition(".")[0]
        if self.files[location] is None and package not in ("f110_sb3", "__main__"):
            self._packages.add(package)
        return self.files[location]

    def file_of_module(self, name: str) -> Path | None:
        """The counterpart of ``module_name``."""
        return next((file for file, known in self._names.items() if known == name), None)

    def _import_folders(self) -> list[str]:
        folders = []
        for index, file in enumerate(self.files.values()):
            if file is not None:
                root = layout.project_of(file) if index else self.root
                folders += layout.import_folders(file, root)
        folders += self.ros_packages.values()
        if self.controller.root:
            folders.append(self.root)
        folders += [self.root / folder for folder in self.controller.import_path]
        return list(dict.fromkeys(map(str, folders)))

    def workspace_folders(self) -> list[Path]:
        """The folders above the root from which a ROS node may expect to be started."""
        top = self.main_file and workspace.top_of(self.main_file)
        return [*list(self.root.parents)[:2], *([top, top.parent] if top else [])]

    def owns(self, name: str, location: str) -> bool:
        """Whether the module ``name``, found at ``location``, is imported anew in each episode."""
        return name.partition(".")[0] in self._packages or not layout.is_library(name, location)

    def source(self, file: str) -> Source:
        if file not in self.sources:
            self.file_log.read.add(file)
            tree = ast.parse(Path(file).read_bytes(), file)
            self._replace_paths(tree)
            ros.prepare(tree)
            self.sources[file] = Source(compile(tree, file, "exec", dont_inherit=True), tree)
        return self.sources[file]

    def _replace_paths(self, tree: ast.Module) -> None:
        for node in ast.walk(tree) if self.controller.replace_paths else ():
            if isinstance(node, ast.Constant):
                node.value = self.replace_path(node.value)

    def replace_path(self, value: Any) -> Any:
        """``value``, unless it is a path that `controller.replace_paths` redirects."""
        for old, new in self.controller.replace_paths.items():
            prefix = old.rstrip("/")
            if isinstance(value, str) and f"{value}/".startswith(f"{prefix}/"):
                return str(self.root / new) + value[len(prefix) :]
        return value

    def module_name(self, file: Path) -> str:
        """The name by which its neighbours would import ``file``, if that is free."""
        if file not in self._names:
            nodes = ast.walk(self.source(str(file)).tree)
            if any(isinstance(node, ast.ImportFrom) and node.level for node in nodes):
                self._names[file] = self._name_in_package(file)
            else:
                found = importlib.machinery.PathFinder.find_spec(file.stem)
                taken = file.stem in sys.modules or file.stem in layout.STANDARD_MODULES
                is_free = found is not None and found.origin == str(file) and not taken
                if is_free and "." not in file.stem:
                    self._names[file] = file.stem
                else:
                    self._names[file] = f"{_slug(file.stem)}_controller_{len(self._names)}"
        return self._names[file]

    def _name_in_package(self, file: Path) -> str:
        """The longest that works, so that relative imports can climb as far as possible."""
        bases = sorted(Path(f) for f in self.folders if Path(f) in file.parent.parents)
        for base in bases:
            parts = file.with_suffix("").relative_to(base).parts
            if all(part.isidentifier() for part in parts):
                return ".".join(parts)
        return _slug(file.stem)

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
                self.file_log.read.add(file)  # an extension module, which cannot be copied
                return None
            self._found[key] = (file, None if folders is None else list(folders))
        return spec_of(name, *self._found[key])

    def ignores(self, name: str) -> bool:
        return any(f"{name}.".startswith(f"{top}.") for top in self.controller.ignore_imports)

    def substitute(self, name: str) -> types.ModuleType | None:
        if name not in self.substitutes:
            if self.ignores(name):
                self.substitutes[name] = substitutes.Ignored(name)
            elif name in DECORATORS:
                self.substitutes[name] = self.shared_code.module(name)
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
        if top == "f110_sb3" and not hasattr(sys.modules[top], "__version__"):
            package: Any = sys.modules[top]  # a worker starts without running its __init__
            package.__loader__.exec_module(package)
        with rng.suspended(), dependencies.recording(None):
            return builtins.__import__(name, None, None, fromlist)

    def _note_library(self, name: str) -> None:
        top = name.partition(".")[0]
        if top in _TORCH_USERS and CURRENT.rng is not None:
            self.uses_torch = True
            CURRENT.rng.enter_torch()
        for module in (sys.modules.get(top), sys.modules.get(name)):
            file = getattr(module, "__file__", None)
            if file and top not in layout.STANDARD_MODULES and not self.owns(name, file):
                self.file_log.libraries.add(file)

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
        self._note_library(name)
        if not fromlist:
            return self.substitute(top) or module
        if vars(module).get("__builtins__") is not self.builtins:
            for item in vars(module) if "*" in fromlist else fromlist:
                value = vars(module).get(item)
                self.from_libraries[id(value)] = value
        return module


def spec_of(name: str, file: str | None, folders: list[str] | None) -> ModuleSpec:
    spec = ModuleSpec(name, None, origin=file)
    spec.has_location = file is not None
    spec.submodule_search_locations = None if folders is None else list(folders)
    return spec
