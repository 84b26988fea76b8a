"""Pickling and deep-copying environments, as SuperSuit and planners do."""

from typing import Any, ClassVar

from f110_sb3.engine.batch import Batch, SavedBatch


class Rebuildable:
    """Is copied by building a new one and loading its batch.

    An ordinary copy would turn the arena's views into separate arrays that never change again.
    """

    batch: Batch
    _arguments: tuple[object, ...]
    """What the constructor was given."""
    _copied: ClassVar[tuple[str, ...]]
    """The attributes that change, outside the batch."""

    def __reduce__(self) -> tuple[Any, ...]:
        own = {name: getattr(self, name) for name in self._copied}
        return type(self), self._arguments, (self.batch.save(), own)

    def __setstate__(self, state: tuple[SavedBatch, dict[str, object]]) -> None:
        batch, own = state
        self.batch.load(batch)
        vars(self).update(own)
