"""Training without the seconds that torch spends on importing its compiler.

The first optimiser imports ``torch._dynamo``, only to tell it to leave the optimiser alone.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

import torch

_COMPILER = "torch._dynamo"


class _NothingCompiled(ModuleType):
    """Answers the two calls that optimisers make. Any other use brings in the real module."""

    @staticmethod
    def disable(
        fn: Callable[..., object] | None = None, *arguments: object, **keywords: object
    ) -> object:
        if keywords.get("wrapping") is False:  # as only torch's own lazy decorator calls it
            return fn
        return _real_compiler().disable(fn, *arguments, **keywords)

    @staticmethod
    def graph_break() -> None:
        """There is no graph to break."""

    def __getattr__(self, name: str) -> object:
        if name == "__file__":  # asked of every module by `inspect`
            raise AttributeError(name)
        return getattr(_real_compiler(), name)


def _real_compiler() -> ModuleType:
    if isinstance(sys.modules.get(_COMPILER), _NothingCompiled):
        del sys.modules[_COMPILER]
        del vars(torch)["_dynamo"]
    return importlib.import_module(_COMPILER)


def defer_compiler() -> None:
    """This lasts, so it is for processes of our own: a command's, or a worker's."""
    if _COMPILER not in sys.modules:
        stand_in = _NothingCompiled(_COMPILER)
        sys.modules[_COMPILER] = stand_in
        vars(torch)["_dynamo"] = stand_in
