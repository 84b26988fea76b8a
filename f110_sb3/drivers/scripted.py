"""Baselines, and drivers that know where the centerline is."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from f110_sb3.config.fields import NonNegative, Number, Positive
from f110_sb3.errors import UserError
from f110_sb3.sim import streams
from f110_sb3.task.actions import Decoder
from f110_sb3.task.state import State

_Path = Annotated[list[tuple[Number, Number, Number]], Field(min_length=1)]
_ELBOW_ROOM = 0.15
"""m. `overtaker` draws level only with this much between the cars' sides."""


@dataclass
class Parked:
    """Commands a speed of zero."""

    def act(self, state: State) -> NDArray:
        return np.zeros((state.n, 2))


@dataclass
class Absent(Parked):
    """Is not on the track at all."""


@dataclass
class Random:
    """Draws each decision uniformly from the car's range of actions."""

    def setup(self, state: State) -> None:
        self.decoder = Decoder(state.agent, state.vehicle)

    def act(self, state: State) -> NDArray:
        names = (f"random {what} {state.car}" for what in ("steer", "speed"))
        draws = np.stack([streams.uniforms(state.seed, name, state.periods) for name in names], 1)
        return self.decoder.scale(2 * draws - 1)


class _OnCenterline:
    def setup(self, state: State) -> None:
        lines = [track.centerline for track in state.tracks if track.centerline is not None]
        if len(lines) < len(state.tracks):
            raise UserError(f"{state.name}'s driver needs a map with a centerline")
        self.points = np.concatenate([line.points[:-1] for line in lines])
        self.tangents = np.concatenate([line.tangents for line in lines])
        self.counts = np.array([len(line.points) - 1 for line in lines])
        self.firsts = np.cumsum(self.counts) - self.counts
        self.spacings = np.array([line.length for line in lines]) / self.counts
        self.closed = np.array([line.closed for line in lines])

    def room(self, state: State) -> NDArray:
        """How far from the centerline the car can keep, judged by its nearest wall."""
        return np.maximum(abs(state.lateral) + state.wall_clearance - state.vehicle.width, 0.0)

    def pursue(self, state: State, ahead: NDArray | float, lateral: NDArray | float) -> NDArray:
        """The steering angle of the arc to a point beside the centerline, ``ahead`` of the car."""
        count = self.counts[state.map]
        spacing = self.spacings[state.map]
        place = (state.s + ahead) / spacing
        place = np.where(self.closed[state.map], place % count, place)
        node = np.clip(place.astype(int), 0, count - 1)
        along = (place - node) * spacing
        x, y = self.points[self.firsts[state.map] + node].T
        tx, ty = self.tangents[self.firsts[state.map] + node].T
        dx = x + along * tx - lateral * ty - state.x
        dy = y + along * ty + lateral * tx - state.y
        left = np.cos(state.yaw) * dy - np.sin(state.yaw) * dx
        wheelbase = state.vehicle.lf + state.vehicle.lr
        return np.arctan2(2 * wheelbase * left, dx**2 + dy**2)


@dataclass
class PurePursuit(_OnCenterline):
    """Follows the centerline, `offset` to its left, and ignores other cars."""

    speed: NonNegative = 3.0
    lookahead: Positive = 1.2
    offset: Number = 0.0

    def act(self, state: State) -> NDArray:
        steer = self.pursue(state, self.lookahead, self.offset)
        return np.stack(np.broadcast_arrays(steer, self.speed), axis=1)


@dataclass
class CutIn(_OnCenterline):
    """Holds a place `ahead` of and `aside` from the target, then cuts across, every `cycle` s."""

    ahead: Positive = 1.05
    aside: NonNegative = 0.6
    cut_aside: Number = 0.2
    cycle: Positive = 3.0
    speed_gain: Positive = 2.0
    lookahead: Positive = 1.0

    def act(self, state: State) -> NDArray:
        target = state.target
        cutting = state.time % self.cycle > self.cycle / 2
        side = np.where(state.lateral > target.lateral, 1.0, -1.0)
        lateral = target.lateral + side * np.where(cutting, self.cut_aside, self.aside)
        room = self.room(state)
        steer = self.pursue(state, self.lookahead, np.clip(lateral, -room, room))
        speed = np.maximum(target.speed + self.speed_gain * (self.ahead - state.lead), 0.5)
        return np.stack([steer, speed], axis=1)


@dataclass
class Repeater(_OnCenterline):
    """Repeats one of `paths` over and over, from any start and on either side. A path has a row
    for every `period` s: the speed, the offset from the centerline and the lead on the target."""

    paths: Annotated[list[_Path], Field(min_length=1, max_length=1000)]
    period: Positive = 0.2
    speed_gain: NonNegative = 0.7

    def setup(self, state: State) -> None:
        super().setup(state)
        self.rows = np.concatenate(self.paths)
        self.lengths = np.array([len(path) for path in self.paths])
        self.starts = np.cumsum(self.lengths) - self.lengths

    def act(self, state: State) -> NDArray:
        draws = 2 * len(self.paths) * streams.uniforms(state.seed, f"{state.name} path")
        path, mirrored = np.divmod(draws.astype(int), 2)
        # A car takes about two rows to reach a command, so it is given the row after next.
        row = ((state.time / self.period).astype(int) + 2) % self.lengths[path]
        speed, lateral, lead = self.rows[self.starts[path] + row].T
        room = self.room(state)
        steer = self.pursue(state, 0.8, np.clip(lateral * (1 - 2 * mirrored), -room, room))
        return np.stack([steer, np.maximum(speed + self.speed_gain * (lead - state.lead), 0)], 1)


@dataclass
class Overtaker(_OnCenterline):
    """Passes the target `aside` from it, on a side that has room. While the target is in its way,
    it stays `follow` behind. It steers by the centerline, so it cannot be led into a wall."""

    speed: NonNegative = 3.0
    aside: Positive = 0.65
    follow: Positive = 0.9
    speed_gain: Positive = 3.0
    lookahead: Positive = 0.9

    def act(self, state: State) -> NDArray:
        target = state.target
        beside = state.lateral - target.lateral
        behind = -state.lead
        present = (target.absent == 0) & (target.car != state.car)
        near = present & (behind > -self.follow)

        room = self.room(state)
        side = np.where(beside > 0, 1.0, -1.0)
        shut = side * target.lateral + self.aside > room
        can_cross = behind > (state.vehicle.length + target.vehicle.length) / 2
        side = np.where(shut & can_cross, -np.copysign(1.0, target.lateral), side)
        lateral = np.clip(target.lateral + side * self.aside, -room, room) * near

        touching = (state.vehicle.width + target.vehicle.width) / 2 + _ELBOW_ROOM
        held_up = present & (behind > 0) & (abs(beside) < touching)
        following = np.clip(target.speed + self.speed_gain * (behind - self.follow), 0, self.speed)
        speed = np.where(held_up, following, self.speed)
        return np.stack([self.pursue(state, self.lookahead, lateral), speed], axis=1)
