"""Torch's process-wide settings: quick start-up, and leaving them as the caller had them."""

import importlib
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

import numpy as np
import torch
from torch.distributions import Distribution

_COMPILER = "torch._dynamo"


class _NothingCompiled(ModuleType):
    """Stands in for ``torch._dynamo`` in optimisers. Any other use imports the real module."""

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
    """Save the seconds that torch spends on importing its compiler.

    The first optimiser imports ``torch._dynamo``, only to tell it to leave the optimiser alone.
    The stand-in stays for good, so this is only for our own processes: a command's or a worker's.
    """
    if _COMPILER not in sys.modules:
        stand_in = _NothingCompiled(_COMPILER)
        sys.modules[_COMPILER] = stand_in
        vars(torch)["_dynamo"] = stand_in


@contextmanager
def borrowed_torch(threads: int) -> Iterator[None]:
    """Set torch up for small networks. Afterwards its settings and all generators are as before."""
    cudnn = torch.backends.cudnn
    in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())
        afterwards.enter_context(torch.random.fork_rng(in_use))
        afterwards.callback(torch.set_num_threads, torch.get_num_threads())
        afterwards.callback(Distribution.set_default_validate_args, Distribution._validate_args)
        for name in ("deterministic", "benchmark"):  # SB3 sets them when it seeds a GPU
            afterwards.callback(setattr, cudnn, name, getattr(cudnn, name))
        torch.set_num_threads(threads)
        # Checking every sample costs a fifth of PPO's time. Training checks the weights instead.
        Distribution.set_default_validate_args(False)
        yield
