"""What each episode's controller has been given, so that another process can catch up with it."""

from collections.abc import Iterable, Mapping

from f110_sb3.controllers.spec import Observations, Origin


class Journal:
    def __init__(self) -> None:
        self.origins: dict[int, Origin] = {}
        self._rows: dict[int, list[tuple[Observations, int]]] = {}
        self.length = 0

    def begin(self, origins: Mapping[int, Origin]) -> None:
        self.forget(origins)
        self.origins |= origins
        self._rows |= {world: [] for world in origins}

    def record(self, senses: Observations) -> None:
        for row, world in enumerate(senses.worlds.tolist()):
            if world in self._rows:
                self._rows[world].append((senses, row))
                self.length += 1

    def forget(self, worlds: Iterable[int]) -> None:
        for world in worlds:
            self.origins.pop(world, None)
            self.length -= len(self._rows.pop(world, ()))

    def has_moved(self, world: int) -> bool:
        return bool(self._rows[world])

    def since_origin(self, world: int) -> list[Observations]:
        return [senses.rows(slice(row, row + 1)) for senses, row in self._rows[world]]
