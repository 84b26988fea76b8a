"""From a name in a scenario to an object, and checking the parameters given to it."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from f110_sb3.config import paths, trust
from f110_sb3.config.fields import NUMERIC, STRICT
from f110_sb3.errors import UserError, suggest
from f110_sb3.store.files import slug

_SUPPLIED = ("self", "state", "car")
"""Arguments that the arena passes, so not parameters."""
ZIP_DRIVER = "f110_sb3.models.driver:ZipDriver"
"""Our own class, named as a plug-in is so that the layers below it need no torch."""
STOCK_LEARNERS = {
    "ars": "sb3_contrib:ARS",
    "crossq": "sb3_contrib:CrossQ",
    "maskable_ppo": "sb3_contrib:MaskablePPO",
    "trpo": "sb3_contrib:TRPO",
}
"""The learners of sb3-contrib for which we ship no settings. They load without permission."""


def is_plugin(name: object) -> bool:
    """Whether ``name`` has the form ``package.module:Name`` or ``file.py:Name``."""
    return isinstance(name, str) and ":" in name and name.rpartition(":")[2].isidentifier()


@contextmanager
def blame(source: str) -> Iterator[None]:
    """Turn an exception in a user's code into an error that names it and its line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        trace = error.__traceback__
        while trace is not None and trace.tb_next is not None:
            trace = trace.tb_next
        line = f" ({trace.tb_frame.f_code.co_filename}:{trace.tb_lineno})" if trace else ""
        raise UserError(f"{source} raised {type(error).__name__}: {error}{line}") from error


_plugin_folders: list[str] = []
"""Those that we put on ``sys.path``, so that a plug-in can import its neighbours."""
_neighbours: dict[str, Path] = {}
"""The folder of each module that a plug-in imported from beside itself."""


def _prefer_neighbours(folder: Path) -> None:
    """Two plug-ins may each have a ``settings.py``, and each must get its own."""
    for name, owner in list(_neighbours.items()):
        top = name.partition(".")[0]
        if owner != folder and ((folder / f"{top}.py").is_file() or (folder / top).is_dir()):
            sys.modules.pop(name, None)
            del _neighbours[name]
    usual = [entry for entry in sys.path if entry not in _plugin_folders]
    if str(folder) not in usual:
        _plugin_folders[:] = dict.fromkeys([str(folder), *_plugin_folders])
    sys.path[:] = usual + _plugin_folders
    importlib.invalidate_caches()


@functools.cache
def _import_file(path: Path, source: bytes) -> ModuleType:
    name = f"f110_plugin_{slug(path.stem)}_{hashlib.sha256(source).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = path.parent
    _prefer_neighbours(folder)
    before = set(sys.modules)
    spec.loader.exec_module(module)
    for new in sys.modules.keys() - before:
        file = Path(getattr(sys.modules[new], "__file__", None) or "")
        top = new.partition(".")[0]
        if file == folder / f"{top}.py" or file.is_relative_to(folder / top):
            _neighbours[new] = folder
    return module


def load_object(reference: str) -> Any:
    """The class or function that a scenario names, if the user allows its code to run."""
    if reference not in (ZIP_DRIVER, *STOCK_LEARNERS.values()):
        trust.require(reference)
    return load_shipped(reference)


def load_shipped(reference: str) -> Any:
    """As ``load_object``, with no check of trust. Only for names written in this package."""
    location, _, name = reference.rpartition(":")
    with blame(f"importing '{location}'"):
        if location.endswith(".py"):
            path = paths.require(location, "plug-in file")
            module = _import_file(path, path.read_bytes())
        else:
            module = importlib.import_module(location)
    if not callable(getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise UserError(f"'{location}' has no class or function '{name}'. {suggest(name, public)}")
    if not hasattr(getattr(module, name), "__name__"):
        raise UserError(
            f"'{reference}' is an instance, which all worlds would share. Name its class."
        )
    return getattr(module, name)


def find_part(name: object, built_in: Mapping[str, Any], what: str) -> Any:
    if isinstance(name, str) and name in built_in:
        return built_in[name]
    if is_plugin(name):
        return load_object(str(name))
    raise UserError(
        f"unknown {what} '{name}'. {suggest(name, built_in)} Your own is named as file.py:Name."
    )


@functools.cache
def parameter_model(part: Callable[..., Any], skip: int = 0) -> type[BaseModel]:
    """A model of the keyword arguments that ``part`` takes after its first ``skip``."""
    with blame(f"reading the signature of {part.__name__}"):
        function = part.__init__ if inspect.isclass(part) else part
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(part).parameters.values())[skip:]
    fields: dict[str, Any] = {}
    config = STRICT | ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    config["use_attribute_docstrings"] = False  # there is no source, and looking for it is slow
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in _SUPPLIED:
            default = ... if parameter.default is parameter.empty else parameter.default
            guessed = type(default) if isinstance(default, bool | float | str) else Any
            hint = hints.get(parameter.name, int | float if type(default) is int else guessed)
            numeric = typing.Annotated[hint, NUMERIC] if hint in (int, float) else hint
            fields[parameter.name] = (numeric, Field(default))
    return create_model(part.__name__, __config__=config, **fields)


def arguments(part: Callable[..., Any], params: Mapping[str, Any], skip: int = 0) -> dict[str, Any]:
    """Validated ``params`` as keyword arguments for ``part``, defaults included."""
    return dict(parameter_model(part, skip).model_validate(params))
