"""What each episode's controller has been given, so that another process can catch up with it."""

from collections.abc import Iterable, Mapping

from f110_sb3.controllers.spec import EpisodeState, Observations


class Journal:
    def __init__(self) -> None:
        self.origins: dict[int, EpisodeState] = {}
        self._rows: dict[int, list[tuple[Observations, int]]] = {}
        self.length = 0

    def begin(self, origins: Mapping[int, EpisodeState]) -> None:
        self.forget(origins)
        self.origins |= origins
        self._rows |= {world: [] for world in origins}

    def record(self, observations: Observations) -> None:
        for row, world in enumerate(observations.worlds.tolist()):
            if world in self._rows:
                self._rows[world].append((observations, row))
                self.length += 1

    def forget(self, worlds: Iterable[int]) -> None:
        for world in worlds:
            self.origins.pop(world, None)
            self.length -= len(self._rows.pop(world, ()))

    def has_moved(self, world: int) -> bool:
        return bool(self._rows[world])

    def since_origin(self, world: int) -> list[Observations]:
        return [observations.rows(slice(row, row + 1)) for observations, row in self._rows[world]]
