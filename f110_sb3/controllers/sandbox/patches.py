"""The process-wide things that belong to a controller while it runs, and to the host otherwise."""

import ctypes
import os
import sys
import threading
import types

from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.sandbox import rng
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.sandbox.log import Log
from f110_sb3.controllers.sandbox.namespace import Namespace
from f110_sb3.controllers.sandbox.substitutes import StubFinder
from f110_sb3.controllers.sandbox.watchdog import WATCHDOG

_ONE_AT_A_TIME = threading.RLock()
_STANDARD_OUTPUT = 1
_flush_c_streams = ctypes.CDLL(None).fflush


class ProcessPatches:
    """A context in which episodes can take turns. It is entered once for a whole batch of calls."""

    def __init__(self, project: Project, log: Log) -> None:
        self.project = project
        self.log = log
        self.host_path: list[str] = sys.path
        self._folder = ""
        self._argv = [str(next(iter(project.files.values())))]
        self._absentees = StubFinder(project.ignores)
        self._module_count = 0
        self._shadowed: list[str] = []

    def __enter__(self) -> "ProcessPatches":
        _ONE_AT_A_TIME.acquire()
        WATCHDOG.prepare()
        rng.divert()
        if len(sys.modules) != self._module_count:
            self._shadowed = [name for name, m in list(sys.modules.items()) if self._hides(name, m)]
            self._module_count = len(sys.modules)
        self._hidden = {n: sys.modules.pop(n) for n in self._shadowed if n in sys.modules}
        sys.meta_path.insert(0, Namespace)
        sys.meta_path.append(self._absentees)
        self.host_path = sys.path
        self._host_folder = os.getcwd()
        self._folder = self._host_folder
        self._host = (sys.stdout, sys.stderr, sys.argv)
        sys.stdout = self.log
        sys.stderr = self.log
        sys.argv = self._argv
        self._host_output = os.dup(_STANDARD_OUTPUT)
        os.dup2(self.log.fileno(), _STANDARD_OUTPUT)
        return self

    def __exit__(self, *error: object) -> None:
        try:
            rng.leave()
            CURRENT.clock = None
            sys.stdout, sys.stderr, sys.argv = self._host
            sys.path = self.host_path
            sys.meta_path.remove(Namespace)
            sys.meta_path.remove(self._absentees)
            self._absentees.withdraw()
            sys.modules.update(self._hidden)
            _flush_c_streams(None)
            os.dup2(self._host_output, _STANDARD_OUTPUT)
            os.close(self._host_output)
            os.chdir(self._host_folder)
            self.log.settle()
        finally:
            _ONE_AT_A_TIME.release()

    def move_to(self, folder: str) -> None:
        if folder != self._folder:
            os.chdir(folder)
            self._folder = folder

    def folder(self) -> str:
        """Where the controller has left the working directory."""
        self._folder = os.getcwd()
        return self._folder

    def _hides(self, name: str, module: object) -> bool:
        """The host's copy of anyone's own module is hidden, so that the project imports its own."""
        if not isinstance(module, types.ModuleType) or name in ("__main__", "__mp_main__"):
            return False
        attributes = object.__getattribute__(module, "__dict__")
        file = attributes.get("__file__")
        if isinstance(file, str):
            return file.endswith(".py") and os.path.isabs(file) and self.project.owns(name, file)
        spec = attributes.get("__spec__")
        folders = getattr(getattr(spec, "submodule_search_locations", None), "_path", None)
        return bool(folders and self.project.owns(name, folders[0]))
