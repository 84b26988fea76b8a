"""C++ nodes for ROS 2, built against stand-in headers and run in lock-step on simulated time.

``build`` runs the package's own CMakeLists.txt, with the commands in ``cmake/``, the headers in
``include/`` and the library in ``runtime/``, which ``sdk`` prepares. Each episode starts the
program afresh (``process``). Its calls into rclcpp arrive as requests, which ``proxy`` carries out
on the Python stand-in, so both languages share one graph and one set of rules.
"""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import TYPE_CHECKING

from f110_sb3.controllers import dependencies
from f110_sb3.controllers.channel import in_main_process

if TYPE_CHECKING:
    from f110_sb3.controllers.cpp.proxy import Executable
    from f110_sb3.controllers.loading.project import Project

_built: weakref.WeakKeyDictionary[Project, dict[tuple[Path, str], Executable]]
_built = weakref.WeakKeyDictionary()


def is_source(file: Path) -> bool:
    """Whether a controller's file is for ``executable``."""
    return file.suffix in (".cpp", ".cc", ".cxx")


def executable(source: Path, name: str, project: Project) -> Executable:
    """Build a node, unless it is up to date, and return a callable that starts it.

    Args:
        source: A source file of the node, or its package's folder.
        name: The executable, or a component's class. With a source file, ``main`` stands for the
            one executable that the file is part of.
        project: The controller that the node belongs to.

    Raises:
        UserError: If it does not build.
    """
    from f110_sb3.controllers.cpp.proxy import Executable
    from f110_sb3.controllers.ros import workspace

    known = _built.setdefault(project, {})
    if (source, name) not in known:
        packages = workspace.packages_around(source / "package.xml" if source.is_dir() else source)
        known[source, name] = Executable(*_build(source, name, packages), packages)
    dependencies.record(known[source, name].sources)
    return known[source, name]


@in_main_process
def _build(source: Path, name: str, packages: dict[str, Path]) -> tuple[str, str, list[str]]:
    from f110_sb3.controllers.cpp.build import build

    with dependencies.recording(None):  # only the sources that the program uses count
        program = build(source, name, packages)
    return program.name, program.file, list(program.sources)
