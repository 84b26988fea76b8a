"""Pickling and deep-copying environments, as SuperSuit and planners do."""

from typing import Any, ClassVar

from f110_sb3.drivers.crew import Crew, SavedBatch


class Rebuildable:
    """Is copied by building a new one and loading its batch.

    An ordinary copy would turn the arena's views into separate arrays that never change again.
    """

    crew: Crew
    _arguments: tuple[object, ...]
    """What the constructor was given."""
    _copied: ClassVar[tuple[str, ...]]
    """The attributes that change, outside the batch."""

    def __reduce__(self) -> tuple[Any, ...]:
        own = {name: getattr(self, name) for name in self._copied}
        return type(self), self._arguments, (self.crew.save(), own)

    def __setstate__(self, state: tuple[SavedBatch, dict[str, object]]) -> None:
        batch, own = state
        self.crew.load(batch)
        vars(self).update(own)
