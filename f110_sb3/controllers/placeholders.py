"""The values of placeholders such as `$map_name`, for each map."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config import paths
from f110_sb3.config.schema.controller import Controller, Waypoints
from f110_sb3.controllers.ros.sensors import Grid
from f110_sb3.controllers.spec import SensorSpec
from f110_sb3.errors import UserError, warn
from f110_sb3.sim.maps.centerline import Centerline
from f110_sb3.sim.maps.line_files import find_line, read_raceline, require_same_direction
from f110_sb3.sim.maps.load import load_track, map_files
from f110_sb3.sim.maps.track import Track, digest_of
from f110_sb3.store.files import cache_dir, write_text
from f110_sb3.task.state import State

_CENTERLINE_SPEED = 3.0
"""m/s. The default of `waypoints.speed`."""


def _written(table: NDArray, header: str) -> str:
    """The path of a CSV file in the cache that holds ``table``."""
    text = io.StringIO()
    np.savetxt(text, table, "%.6f", ",", header=header)
    path = cache_dir() / "lines" / f"{digest_of(text.getvalue())[:16]}.csv"
    write_text(path, text.getvalue())
    return str(path)


class _Map:
    """Each public method is a placeholder."""

    def __init__(
        self, track: Track, state: State, controller: Controller, sensors: SensorSpec
    ) -> None:
        self._track = track
        self._state = state
        self._controller = controller
        self._sensors = sensors

    def _file(self) -> Path | None:
        environment = self._state.environment
        choice = environment.map
        names = [choice] if isinstance(choice, str) else choice.pool
        for name in names:
            path = paths.require(name, "map", zoo_folder="maps")
            if path.stem == self._track.name and (
                len(names) == 1
                or load_track(name, environment.map_options).digest == self._track.digest
            ):
                return path
        return None

    def _line(self) -> Centerline:
        if self._track.centerline is None:
            raise UserError(f"the map {self._track.name} has no centerline to give the controller")
        return self._track.centerline

    def map_name(self) -> str:
        return self._track.name

    def map_path(self) -> str:
        if (file := self._file()) is None:
            raise UserError(
                f"the generated track {self._track.name} has no files to give the controller. "
                "Write them with `f110-sb3 tracks`, and name those as the map."
            )
        return str(file)

    def map_folder(self) -> str:
        return str(Path(self.map_path()).parent)

    def centerline(self) -> NDArray:
        line = self._line()
        return np.ascontiguousarray(line.points[:-1] if line.closed else line.points)

    def centerline_path(self) -> str:
        """The map's own file, or else one written from the centerline that was derived."""
        options = self._state.environment.map_options
        file = None if options.reverse else self._file()
        if file is not None and (own := map_files(file, options).get("centerline")):
            return str(own)
        return _written(self.centerline(), "x_m, y_m")

    def _raceline_file(self) -> Path:
        file = Path(self.map_path())
        if (path := find_line(file, "raceline")) is None:
            name = file.with_name(f"{file.stem.removesuffix('_map')}_raceline.csv")
            raise UserError(f"the controller is to be given a raceline, and there is no {name}")
        return path

    def _checked_raceline_file(self) -> Path:
        path = self._raceline_file()
        if self._track.centerline is not None:
            require_same_direction(path, self._track.centerline)
        return path

    def raceline_path(self) -> str:
        """The controller reads the file itself, so it may be in a form that we cannot check."""
        path = self._raceline_file()
        try:
            self._checked_raceline_file()
        except UserError as doubt:
            warn(str(doubt))
        return str(path)

    def raceline(self) -> NDArray:
        return read_raceline(self._checked_raceline_file())

    def waypoints(self) -> NDArray:
        wanted: Waypoints = self._controller.waypoints
        if wanted.line == "raceline":
            names = ["x", *(n for n in wanted.columns if n != "speed" or wanted.speed is None)]
            table = read_raceline(self._checked_raceline_file(), names)
            columns = dict(zip(names, table.T, strict=True))
        else:
            columns = self._centerline_columns()
        if wanted.speed is not None:
            columns["speed"] = np.full(len(columns["x"]), wanted.speed)
        return np.stack([columns[name] for name in wanted.columns], axis=1)

    def waypoints_path(self) -> str:
        return _written(self.waypoints(), "")

    def _centerline_columns(self) -> dict[str, NDArray]:
        x, y = self.centerline().T
        along = self._line().distances[: len(x)]
        heading = np.unwrap(np.arctan2(np.gradient(y), np.gradient(x)))
        return {
            "s": along,
            "x": x,
            "y": y,
            "heading": (heading + np.pi) % (2 * np.pi) - np.pi,
            "curvature": np.gradient(heading, along),
            "speed": np.full(len(x), _CENTERLINE_SPEED),
        }

    def occupancy_grid(self) -> Grid:
        track = self._track
        return Grid(track.resolution, track.origin, track.shape, track.bits)

    def period(self) -> float:
        return self._sensors.period

    def wheelbase(self) -> float:
        return self._state.vehicle.lf + self._state.vehicle.lr


def values_for(
    used: Collection[str], state: State, controller: Controller, sensors: SensorSpec
) -> list[dict[str, Any]]:
    """The placeholders' values on each map. The episode adds its seed and the action space."""
    maps = [_Map(track, state, controller, sensors) for track in state.tracks]
    names = set(used) - {"seed", "action_space"}
    return [{name: getattr(one, name)() for name in names} for one in maps]
