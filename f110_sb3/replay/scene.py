"""One moment of one world: all that is needed to draw it."""

import collections
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from f110_sb3.drivers.crew import Crew
from f110_sb3.sim.dynamics import YAW
from f110_sb3.task.referee import RIVAL
from f110_sb3.task.rules import RUNNING

TRAIL_SECONDS = 4.0


@dataclass(frozen=True)
class Scene:
    seed: int
    map: int
    time: float
    states: NDArray
    """(cars, 7)."""
    absent: NDArray
    crashed: NDArray
    focus: int
    """The car whose scan is shown: the defender, if there is one."""
    hits: NDArray
    """(beams, 2): where its beams end."""
    gap: NDArray | None
    outcome: str | None

    @classmethod
    def of(cls, crew: Crew, world: int) -> "Scene":
        arena = crew.arena
        worlds, environment = arena.simulator.worlds, arena.scenario.environment
        focus = int((arena.rules.sides == RIVAL).argmax())
        state = arena.states[focus]
        yaw, angles = state.yaw[world], state.angles + state.yaw[world]
        sensor = worlds.state[world, focus, :2] + environment.lidar_offset * np.array(
            [math.cos(yaw), math.sin(yaw)]
        )
        return cls(
            seed=int(state.seed[world]),
            map=int(state.map[world]),
            time=float(state.time[world]),
            states=worlds.state[world].copy(),
            absent=worlds.car["absent"][world] != 0,
            crashed=worlds.car["contact"][world] != 0,
            focus=focus,
            hits=sensor + (state.scan[world] * np.array([np.cos(angles), np.sin(angles)])).T,
            gap=crew.seats[focus].gap(world) if focus in crew.seats and state.step[world] else None,
            outcome=None if state.outcome[world] == RUNNING else arena.outcome(world),
        )

    def towards(self, later: "Scene", time: float) -> "Scene":
        """The scene at a ``time`` before ``later``. The scan stays as it was taken."""
        change = later.states - self.states
        change[:, YAW] = (change[:, YAW] + math.pi) % math.tau - math.pi
        states = self.states + change * (time - self.time) / (later.time - self.time)
        return replace(self, time=time, states=states, gap=later.gap)


class Trail:
    """The cars' recent positions in the current episode."""

    def __init__(self) -> None:
        self._scenes: collections.deque[Scene] = collections.deque()

    def extend(self, scene: Scene) -> NDArray:
        """Add a scene, and return (moments, cars, 2)."""
        scenes = self._scenes
        if scenes and (scenes[-1].seed != scene.seed or scenes[-1].time > scene.time):
            scenes.clear()
        if not scenes or scenes[-1].time < scene.time:
            scenes.append(scene)
        while scenes[0].time < scene.time - TRAIL_SECONDS:
            scenes.popleft()
        return np.array([past.states[:, :2] for past in scenes])
