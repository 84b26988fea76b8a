"""Pickling and deep-copying environments, as SuperSuit and planners do."""

from typing import Any

from f110_sb3.task import memory


class Rebuildable:
    """Is copied by building a new one and restoring its state.

    An ordinary copy would turn the arena's views into separate arrays that never change again.
    """

    _arguments: tuple[Any, ...]
    """What the constructor was given."""

    def _remembered(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_arguments"}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments, memory.capture(self._remembered())

    def __setstate__(self, state: Any) -> None:
        vars(self).update(memory.restore(self._remembered(), state))
