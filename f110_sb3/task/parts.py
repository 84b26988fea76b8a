"""Building and calling parts: the reward terms, observation terms and batched drivers."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.lookup import arguments, blame, find_part, is_plugin
from f110_sb3.errors import UserError
from f110_sb3.task.snapshots import Declared
from f110_sb3.task.state import State

COMMON_KEYS = ("enabled", "type", "scale")
"""Keys of a term's section that are not its parameters."""


def shaped(result: object, shape: tuple[int, ...], source: str) -> NDArray:
    """``result`` as new floats, if it has the right shape."""
    try:
        array = np.array(result, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise UserError(f"{source} gave {result!r:.60}, not numbers of shape {shape}") from error
    if array.shape != shape:
        raise UserError(f"{source} gave shape {array.shape}; expected {shape}")
    return array


def not_finite(source: str) -> UserError:
    return UserError(f"{source} gave NaN or infinity")


def checked(result: object, shape: tuple[int, ...], source: str) -> NDArray:
    """``result`` as new floats, if it is finite and has the right shape."""
    array = shaped(result, shape, source)
    if not np.isfinite(array).all():
        raise not_finite(source)
    return array


def construct(part: Callable[..., Any], params: Mapping[str, Any], skip: int = 0) -> Any:
    """An instance of a class, or a function with its parameters bound after the first ``skip``."""
    if inspect.isclass(part):
        return part(**arguments(part, params))
    return functools.partial(part, **arguments(part, params, skip))


class Part(Declared):
    """A constructed part, with its optional ``setup``, ``reset`` and ``state_arrays`` hooks.

    A built-in part is ``trusted``. A user's has its results checked, and its exceptions reported
    with their line.
    """

    def __init__(self, instance: Any, source: str, trusted: bool, state: State) -> None:
        self.instance = instance
        self.source = source
        self.trusted = trusted
        self._worlds = state.n
        if hasattr(instance, "setup"):
            with blame(source):
                instance.setup(state)
        self.has_memory = hasattr(instance, "reset")
        is_function = isinstance(instance, functools.partial)
        self.declared = trusted or is_function or hasattr(instance, "state_arrays")
        """Whether ``state_arrays`` holds all of its state, so that a snapshot is complete."""

    def call(self, method: Callable[..., Any], shape: tuple[int, ...], *given: object) -> NDArray:
        if self.trusted:
            return method(*given)
        with blame(self.source):
            return checked(method(*given), shape, self.source)

    def reset(self, ids: NDArray) -> None:
        if self.has_memory and self.trusted:
            self.instance.reset(ids)
        elif self.has_memory:
            with blame(self.source):
                self.instance.reset(ids)

    def state_arrays(self) -> Mapping[str, NDArray]:
        if not hasattr(self.instance, "state_arrays"):
            return {}
        with blame(self.source):
            arrays = dict(self.instance.state_arrays())
        for name, array in arrays.items():
            numeric = isinstance(array, np.ndarray) and array.dtype != object
            if not numeric or array.shape[:1] != (self._worlds,):
                raise UserError(
                    f"{self.source}: state_arrays() must give arrays of numbers with a row for "
                    f"each of the {self._worlds} worlds, and '{name}' is not one"
                )
        return arrays


def build_terms(
    sections: Mapping[str, Mapping[str, Any]], built_in: Mapping[str, Any], what: str, state: State
) -> dict[str, Part]:
    """The enabled terms of a reward or an observation."""
    terms = {}
    for name, section in sections.items():
        if section["enabled"]:
            kind = section.get("type", name)
            source = f"{state.name}'s {what} '{name}'" + (f" ({kind})" if kind != name else "")
            params = {key: value for key, value in section.items() if key not in COMMON_KEYS}
            with blame(source):
                instance = construct(find_part(kind, built_in, what), params, skip=1)
            terms[name] = Part(instance, source, not is_plugin(kind), state)
    return terms
