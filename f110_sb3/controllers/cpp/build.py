"""Building a node with its package's own CMakeLists.txt, in the cache folder."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock

from f110_sb3 import reporter
from f110_sb3.controllers.cpp import headers, sdk
from f110_sb3.controllers.ros import messages
from f110_sb3.errors import UserError, suggest
from f110_sb3.host import usable_cores
from f110_sb3.store.files import atomic, read_json, slug, write_json
from f110_sb3.store.fingerprint import digest, file_digest

_ANY_EXECUTABLE = "main"
_SETTINGS = ("CXXFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE", "CMAKE_PREFIX_PATH")
"""The environment variables through which a user changes a build."""
_SYSTEM_PACKAGES = {
    "Eigen": "libeigen3-dev",
    "eigen3": "libeigen3-dev",
    "boost": "libboost-all-dev",
    "yaml-cpp": "libyaml-cpp-dev",
    "opencv2": "libopencv-dev",
    "nlohmann": "nlohmann-json3-dev",
}
"""Debian's package for each folder of headers."""
_ERROR = re.compile(
    r"(?m)^.*(: (fatal )?error\b|undefined reference|multiple definition|cannot find -l).*"
    r"(\n +\d* *\|.*)*"
)
"""A compiler's or a linker's error, with the source that it quotes."""


@dataclass(frozen=True)
class Program:
    name: str
    file: str
    """The executable. No later build changes it."""
    sources: dict[str, str | None]
    """The digest of each of the user's files that went into it."""


def _package_of(source: Path) -> Path:
    """The folder to build: the source's ROS package, or its nearest CMake project, or none."""
    folders = [source, *source.parents]
    projects = [folder for folder in folders if (folder / "CMakeLists.txt").is_file()]
    in_ros = [folder for folder in projects if (folder / "package.xml").is_file()]
    return next(iter(in_ros or projects), source)


def build(source: Path, name: str, packages: Mapping[str, Path]) -> Program:
    """The up-to-date program. The arguments are those of ``executable`` in this package."""
    source = source.resolve()
    tree = _BuildTree(_package_of(source), packages)
    record = tree.folder / f"program-{digest(f'{source}:{name}'.encode())}.json"
    with FileLock(tree.folder / "lock"):
        program = Program(**read_json(record)) if record.exists() else None
        if program is None or not _is_current(program):
            reporter.say(f"Building {source.name if source.is_file() else name}")
            program = tree.build(source, name)
            write_json(record, asdict(program))
    return program


def _is_current(program: Program) -> bool:
    is_unchanged = all(file_digest(file) == old for file, old in program.sources.items())
    return is_unchanged and os.path.exists(program.file)


class _BuildTree:
    """The CMake build folder of one package."""

    def __init__(self, package: Path, packages: Mapping[str, Path]) -> None:
        self._cmake = sdk.tool("cmake")
        self._sdk = sdk.prepared()
        self._package = package
        self._packages = {name: folder.resolve() for name, folder in packages.items()}
        settings = [package, self._sdk, self._packages, *map(os.environ.get, _SETTINGS)]
        scripts = [file.read_bytes() for file in sorted(sdk.ROOT.glob("cmake/*"))]
        key = digest(repr(settings).encode(), *scripts)
        self.folder = self._sdk.folder.with_name(f"{slug(package.name)}-{key}")
        self.folder.mkdir(exist_ok=True)
        self._log = ""
        self._definitions: dict[str, str] = {}
        """The .msg or .srv file behind each generated header."""
        self._bad_definitions: dict[str, str] = {}
        """Why each header that could not be generated is missing."""

    def build(self, source: Path, name: str) -> Program:
        self._generate_interfaces()
        self._configure()
        targets = self._targets()
        target = _choose(targets, source, name)
        self._remove_stale_objects()
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or usable_cores()
        try:
            self._run("--build", self.folder, "--target", target["name"], "--parallel", jobs)
        finally:
            files = {file for _, files in self._objects() for file in files}
            write_json(self.folder / "compiled.json", {file: file_digest(file) for file in files})

        built = self.folder / target["artifacts"][0]["path"]
        kept = self.folder / f"{built.name}-{file_digest(built)}"
        with atomic(kept) as scratch:
            shutil.copy(built, scratch)
        sources = self._sources([target, *_dependencies(target, targets)])
        return Program(built.name, str(kept), {file: file_digest(file) for file in sorted(sources)})

    def _generate_interfaces(self) -> None:
        generated: list[headers.Header] = []
        standard = set(messages.names({}))
        for package, folder in self._packages.items():
            for title, file in messages.files_in(folder).items():
                name = f"{package}/{title}"
                if name in standard:
                    continue
                path = headers.path_of(name)
                self._definitions[str(self.folder / "include" / path)] = str(file)
                try:
                    generated += headers.interface_headers(name, self._packages)
                except UserError as error:  # it matters only if the node includes this header
                    self._bad_definitions[path] = str(error)
        sdk.write_headers(self.folder / "include", generated)

    def _configure(self) -> None:
        for query in ("codemodel-v2", "cmakeFiles-v1"):
            path = self.folder / ".cmake/api/v1/query" / query
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        settings = {
            "CMAKE_CXX_COMPILER": self._sdk.compiler,
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # or CMake 4 refuses older packages
            "STAND_IN_SOURCE": self._package,
            "STAND_IN_SDK": self._sdk.folder,
            "STAND_IN_FLAGS": ";".join(self._sdk.flags),
            "STAND_IN_PACKAGES": ";".join(sdk.package_names()),
            **{f"STAND_IN_FOLDER_{name}": folder for name, folder in self._packages.items()},
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        sdk.tool("make")
        self._run("-G", "Unix Makefiles", "-S", sdk.ROOT / "cmake", "-B", self.folder, *definitions)

    def _run(self, *arguments: object) -> None:
        # A shell that has sourced a real ROS must not lead CMake to it.
        ros = os.environ.get("AMENT_PREFIX_PATH", "").split(":")
        prefixes = [
            one for one in os.environ.get("CMAKE_PREFIX_PATH", "").split(":") if one not in ros
        ]
        result = sdk.run([self._cmake, *arguments], CMAKE_PREFIX_PATH=":".join(prefixes))
        self._log += result.stdout
        (self.folder / "build.log").write_text(self._log, encoding="utf-8")
        if result.returncode:
            self._fail(result.stdout)

    def _fail(self, output: str) -> NoReturn:
        found = _ERROR.search(output) or re.search(r"(?m)^CMake Error.*(\n(  .*)?)*", output)
        error = found[0].strip() if found else output[-1000:]
        lines = [f"{self._package.name} does not build:", error]
        # An error within a template is in a header, and the user's line is only named before it.
        before = output[: found.start()] if found else ""
        lines += re.findall(r"(?m)^.*required from here$", before)[-1:]
        if header := re.search(r"error: '?([^\s':]+)(: No such file|' file not found)", error):
            lines.append(self._advice_on_header(header[1]))
        elif re.search(r"'(class |struct )?(rclcpp|tf2|tf2_ros|message_filters)\b", error):
            lines.append("If this builds on ROS 2, the stand-in lacks that part of it.")
        if missing := dict.fromkeys(re.findall("Missing package: (.*)", self._log)):
            lines.append(f"Its CMakeLists.txt asks for what is missing: {', '.join(missing)}.")
        raise UserError("\n".join([*lines, f"The whole output is in {self.folder / 'build.log'}"]))

    def _advice_on_header(self, header: str) -> str:
        package, _, rest = header.partition("/")
        if header in self._bad_definitions:
            return self._bad_definitions[header]
        if package in _SYSTEM_PACKAGES:
            return f"Install {package}: sudo apt install {_SYSTEM_PACKAGES[package]}"
        if package in self._packages or not rest:
            return "Check that the file exists, and that CMakeLists.txt includes its folder."
        if package in sdk.package_names():
            return f"The stand-in for {package} has no {rest}."
        return (
            f"The missing package is {package}, which the stand-in for ROS 2 does not cover. "
            "Put its source in the workspace, or install it if it is a plain library."
        )

    def _reply(self, pattern: str) -> Iterator[dict[str, Any]]:
        """CMake's descriptions of the build, through its file API."""
        return map(read_json, sorted(self.folder.glob(f".cmake/api/v1/reply/{pattern}-*.json")))

    def _targets(self) -> dict[str, dict[str, Any]]:
        return {target["id"]: target for target in self._reply("target")}

    def _objects(self, target: str = "*") -> Iterator[tuple[Path, list[str]]]:
        """Each object file, and the files that it was compiled from, less the system's and ours."""
        for rule in self.folder.glob(f"**/CMakeFiles/{target}.dir/**/*.o.d"):
            text = rule.read_text(encoding="utf-8", errors="surrogateescape").replace("\\\n", " ")
            words = re.findall(r"(?:\\.|\S)+", text.partition(": ")[2])
            files = (os.path.normpath(re.sub(r"\\(.)", r"\1", word)) for word in words)
            own = (self._definitions.get(file, file) for file in files)
            yield rule.with_suffix(""), [file for file in own if self._is_users(file)]

    def _is_users(self, file: str) -> bool:
        if any(file.startswith(f"{own}/") for own in (self._package, *self._packages.values())):
            return not file.startswith(f"{self.folder.parent}/")
        others = ("/usr/", f"{sdk.ROOT}/", f"{self.folder.parent}/")
        return os.path.isabs(file) and not file.startswith(others)

    def _remove_stale_objects(self) -> None:
        """Make goes by times, and would miss a file that was replaced with an older one."""
        record = self.folder / "compiled.json"
        compiled = read_json(record) if record.exists() else {}
        for object_file, files in self._objects():
            if any(compiled.get(file) != file_digest(file) for file in files):
                object_file.unlink(missing_ok=True)
                object_file.with_suffix(".o.d").unlink()

    def _sources(self, targets: list[dict[str, Any]]) -> set[str]:
        (cmake_files,) = self._reply("cmakeFiles")
        scripts = [os.path.normpath(entry["path"]) for entry in cmake_files["inputs"]]
        compiled = [files for target in targets for _, files in self._objects(target["name"])]
        return {*filter(self._is_users, scripts), *(file for files in compiled for file in files)}


def _dependencies(target: dict[str, Any], targets: dict[str, Any]) -> list[dict[str, Any]]:
    return [targets[one["id"]] for one in target.get("dependencies", []) if one["id"] in targets]


def _choose(targets: dict[str, Any], source: Path, name: str) -> dict[str, Any]:
    """The executable that ``name`` names, or else the one that ``source`` is compiled into."""
    executables = {t["nameOnDisk"]: t for t in targets.values() if t["type"] == "EXECUTABLE"}
    own = [title for title in executables if not title.startswith("component_")]
    if name != _ANY_EXECUTABLE or source.is_dir():
        component = "component_" + re.sub(r"\W", "_", name)
        if found := executables.get(name) or executables.get(component):
            return found
        raise UserError(
            f"{source} builds no executable or component '{name}'. {suggest(name, own)}"
        )

    def compiles(target: dict[str, Any]) -> bool:
        return any(Path(entry["path"]).resolve() == source for entry in target["sources"])

    def links(target: dict[str, Any]) -> bool:
        return any(map(compiles, _dependencies(target, targets)))

    users = [title for title, target in executables.items() if compiles(target)]
    users = users or [title for title, target in executables.items() if links(target)]
    users = [title for title in users if title in own] or users
    if not users:
        raise UserError(
            f"{_package_of(source) / 'CMakeLists.txt'} compiles {source.name} into no executable. "
            f"It builds: {', '.join(own) or 'none'}"
        )
    if len(users) > 1:
        raise UserError(
            f"{source.name} is part of several executables. Name one, as in "
            f"{source.name}:{users[0]}. They are: {', '.join(users)}"
        )
    return executables[users[0]]
