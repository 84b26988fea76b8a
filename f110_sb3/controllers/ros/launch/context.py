"""What a launch has set and found so far, and where its packages and executables are."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.controllers.ros.arguments import Arguments
from f110_sb3.errors import UserError, suggest

NOWHERE = Path("/not-in-the-workspace")
"""The folder in which a launch file is told that missing packages are, so that it can go on."""
_REPLACED = re.compile(
    # The simulator, the map, and localisation, for which nodes get the true pose
    r"nav2_(map_server|lifecycle_manager|amcl)|map_server|(robot|joint)_state_publisher\w*"
    r"|slam_toolbox|cartographer_ros|robot_localization|particle_filter"
    # The car's drivers and its remote control
    r"|f1tenth_stack|vesc\w*|urg_node\w*|sick_scan\w*|(rp|sl)lidar\w*|realsense2\w*|imu_\w+"
    r"|(ackermann|twist)_mux|joy(_linux)?|\w+_teleop|teleop_\w+"
    # Viewers and recorders
    r"|rviz2|rqt\w*|plotjuggler|foxglove_bridge|rosbridge_server|rosbag2\w*"
)
_SIMULATOR = "f1tenth_gym_ros"
_ENTRY_POINT = re.compile(
    r"""^\s*["']?([\w.-]+)["']?\s*=\s*["']?([\w.]+)\s*:\s*(\w+)""", re.MULTILINE
)


@dataclass
class LaunchCommand:
    reference: str
    """``module:function``, ``/script.py:__main__`` or ``/package/CMakeLists.txt:target``."""
    arguments: Arguments
    words: list[str]
    """Its command line, after the program's name."""


class LaunchContext:
    def __init__(
        self,
        packages: Mapping[str, Path],
        leave_out: Collection[str],
        load: Callable[[Path], Any],
    ) -> None:
        """``load`` gives the ``LaunchDescription`` of a launch file."""
        self.packages = packages
        self.load = load
        self.launch_configurations: dict[str, Any] = {}
        """Launch arguments, and the namespace, parameters and remappings that groups push."""
        self.environment: dict[str, str] = {}
        """The variables that the launch has set."""
        self.files: list[Path] = []
        """The file that is being visited, after those that include it."""
        self.used: set[str] = set()
        """The launch arguments that have been declared or read."""
        self.executables: list[LaunchCommand] = []
        self.transforms: list[list[str]] = []
        """The command line of each ``static_transform_publisher``."""
        self.left_out: list[str] = []
        self.lacking: list[str] = []
        """Why the stack cannot run."""
        self.notices: list[str] = []
        self.dropped: set[str] = set()
        """The names under `controller.leave_out` that have been met."""
        self._leave_out = leave_out

    def perform_substitution(self, substitution: Any) -> str:
        return substitution.perform(self)

    def lack(self, reason: str) -> None:
        self.lacking.append(f"{self.files[-1].name}: {reason}")

    def leaves_out(self, package: str, executable: str, name: str = "") -> bool:
        """Whether the user or the simulator replaces a node. If so, that is noted."""
        asked = {package, executable, name}.intersection(self._leave_out)
        self.dropped |= asked
        # Teams add their own nodes to the simulator's package.
        is_bridge = package == _SIMULATOR and (
            "bridge" in executable or package not in self.packages
        )
        if asked or is_bridge or _REPLACED.fullmatch(package):
            self.left_out.append(f"{package}/{executable}" if package else executable)
            return True
        return False

    def share(self, package: str) -> Path:
        return self.packages.get(package, NOWHERE / package)

    def package_of(self, path: Path) -> str:
        """The name of the package that holds ``path``, even a missing one. Empty if none does."""
        if NOWHERE in path.parents:
            return path.relative_to(NOWHERE).parts[0]
        names = {folder: name for name, folder in self.packages.items()}
        return next((names[folder] for folder in path.parents if folder in names), "")

    def installed(self, path: Path) -> Path | None:
        """The source of a file under ``share``, where building may have put it elsewhere."""
        if path.is_file():
            return path
        folder = self.packages.get(self.package_of(path))
        found = [file for file in folder.rglob("*") if file.name == path.name] if folder else []
        return found[0] if len(found) == 1 else None

    def reference(self, package: str, executable: str) -> str:
        """How to start a package's executable."""
        if package not in self.packages:
            raise UserError(f"the workspace has no package '{package}'")
        folder = self.packages[package]
        # colcon ignores the setup.py of a CMake package, and course templates leave one there.
        is_cmake = re.search(r"<build_type>\s*(ament_)?cmake", _text_of(folder / "package.xml"))
        entry_points = {} if is_cmake else _entry_points(folder)
        if executable in entry_points:
            return entry_points[executable]
        cmake = folder / "CMakeLists.txt"
        commands = re.sub("#.*", "", _text_of(cmake))
        renamed = re.findall(r"PROGRAMS\s+(\S+)[^()]*?RENAME\s+([^\s)]+)", commands)
        scripts = [folder / old for old, new in renamed if new == executable]
        scripts += sorted(file for file in folder.rglob("*") if file.name == executable)
        scripts = [file for file in scripts if _is_python(file)]
        if scripts:
            listed = [file for file in scripts if file.relative_to(folder).as_posix() in commands]
            return f"{(listed or scripts)[0]}:__main__"
        if re.search(r"add_(executable|library)", commands, re.IGNORECASE):
            return f"{cmake}:{executable}"
        advice = suggest(executable, entry_points) if entry_points else ""
        raise UserError(
            f"the package '{package}' has no executable '{executable}'. {advice}".strip()
        )


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _is_python(file: Path) -> bool:
    return file.suffix == ".py" or re.match("#!.*python", _text_of(file)) is not None


def _entry_points(folder: Path) -> dict[str, str]:
    """A package's console scripts. ``setup.py`` is read and not run, since it calls ``setup``."""
    tree = ast.parse(_text_of(folder / "setup.py"), str(folder / "setup.py"))
    names = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }

    def text(node: Any) -> str:
        """Entry points are often put together from ``package_name``."""
        if isinstance(node, ast.Name):
            node = names.get(node.id)
        if isinstance(node, ast.Constant):
            return str(node.value)
        if isinstance(node, ast.BinOp):
            return text(node.left) + text(node.right)
        if isinstance(node, ast.JoinedStr):
            return "".join(map(text, node.values))
        return text(node.value) if isinstance(node, ast.FormattedValue) else ""

    lists = [node for node in ast.walk(tree) if isinstance(node, (ast.List, ast.Tuple))]
    lines = [text(item) for node in lists for item in node.elts]
    lines += [_text_of(folder / "setup.cfg"), _text_of(folder / "pyproject.toml")]
    found = _ENTRY_POINT.findall("\n".join(lines))
    return {name: f"{module}:{function}" for name, module, function in found}
