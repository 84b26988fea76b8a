"""What every build shares: the compiler, the generated headers and the compiled runtime."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from f110_sb3 import reporter
from f110_sb3.controllers.cpp import headers
from f110_sb3.controllers.ros import messages
from f110_sb3.errors import UserError
from f110_sb3.store.files import cache_dir
from f110_sb3.store.fingerprint import digest

ROOT = Path(__file__).parent
_LIBRARIES = (
    *("angles", "message_filters", "rcl", "rclcpp", "rclcpp_components", "rclpy", "rcutils", "rmw"),
    *("tf2", "tf2_eigen", "tf2_geometry_msgs", "tf2_ros"),
)
_INSTALL = "On Debian and Ubuntu: sudo apt install g++ make cmake"


@dataclass(frozen=True)
class Sdk:
    folder: Path
    """Its name changes with the compiler and with anything that we ship."""
    compiler: str
    flags: list[str]
    """For every C++ file of a node."""


def tool(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise UserError(f"a C++ node needs {name}, which is not installed. {_INSTALL}")
    return found


def run(command: Sequence[object], **environment: str) -> subprocess.CompletedProcess[str]:
    """Run a build tool in English, with both of its outputs in ``stdout``."""
    return subprocess.run(
        list(map(str, command)),
        env=os.environ | {"LC_ALL": "C"} | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def package_names() -> list[str]:
    """The packages of ROS that the stand-in provides."""
    return sorted({*_LIBRARIES, *(name.partition("/")[0] for name in messages.names({}))})


def write_headers(folder: Path, generated: Iterable[headers.Header]) -> None:
    """Make ``folder`` hold just these. One that is unchanged keeps its time, and so its objects."""
    texts = {folder / path: text for path, text in generated}
    for stale in {file for file in folder.rglob("*") if file.is_file()} - texts.keys():
        stale.unlink()
    for file, text in texts.items():
        if not file.exists() or file.read_text(encoding="utf-8") != text:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")


@functools.cache
def _shipped_digest() -> str:
    patterns = ("include/**/*.*", "runtime/*", "codec.py", "headers.py", "sdk.py")
    files = sorted(file for pattern in patterns for file in ROOT.glob(pattern))
    definitions = repr([messages.definitions(), messages.names({})])
    return digest(definitions.encode(), *(file.read_bytes() for file in files))


@functools.cache
def _probe(compiler: str) -> tuple[str, list[str]]:
    """The compiler's version, and the flags to use with it."""
    # No optimization, as under colcon: nodes with undefined behaviour often depend on that.
    flags = ["-g1", "-w", "-Wno-pedantic"]  # -Wpedantic would not match the precompiled header
    zeroing = "-ftrivial-auto-var-init=zero"  # so that reading an uninitialized variable repeats
    if run([compiler, zeroing, "-fsyntax-only", "-xc++", os.devnull]).returncode == 0:
        flags.append(zeroing)
    return run([compiler, "--version"]).stdout, flags


def prepared() -> Sdk:
    """The SDK for this compiler, which is compiled on first use."""
    if sys.platform != "linux":
        raise UserError("C++ nodes run only on Linux, which may be WSL or a container")
    compiler = tool(os.environ.get("CXX") or "c++")
    version, flags = _probe(compiler)
    key = digest(_shipped_digest().encode(), f"{compiler} {version} {ROOT}".encode())
    folder = cache_dir().resolve() / "cpp" / f"sdk-{key}"
    # GCC reads prelude.hpp.gch in its place, unless a package's own flags do not match it.
    sdk = Sdk(folder, compiler, [*flags, f"-include{folder}/prelude.hpp"])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "runtime.o").exists():
            reporter.say("Compiling the stand-in for rclcpp. This happens once.")
            _compile(sdk, flags, is_gcc="Free Software Foundation" in version)
    return sdk


def _compile(sdk: Sdk, flags: list[str], is_gcc: bool) -> None:
    generated = [headers.logging_macros(), *headers.forwarding_headers()]
    for name in messages.names({}):
        generated += headers.interface_headers(name, {})
    include = sdk.folder / "include"
    write_headers(include, (one for one in generated if not (ROOT / "include" / one[0]).exists()))
    prelude = sdk.folder / "prelude.hpp"
    prelude.write_text('#include "rclcpp/rclcpp.hpp"\n', encoding="utf-8")

    compiler = [sdk.compiler, "-std=gnu++17", "-isystem", include, "-isystem", ROOT / "include"]
    partial = sdk.folder / "runtime.partial"
    commands = [
        [*compiler, "-O1", "-c", ROOT / "runtime/events.cpp", "-o", sdk.folder / "events.o"],
        [*compiler, *sdk.flags, "-c", ROOT / "runtime/runtime.cpp", "-o", partial],
    ]
    if is_gcc:
        commands.insert(0, [*compiler, *flags, "-xc++-header", prelude, "-o", f"{prelude}.gch"])
    for command in commands:
        result = run(command)
        if result.returncode:
            raise UserError(
                f"{sdk.compiler} cannot compile the stand-in for rclcpp, which needs C++17 and "
                f"libstdc++. CXX names another compiler. It said:\n{result.stdout[:3000]}"
            )
    partial.replace(sdk.folder / "runtime.o")
