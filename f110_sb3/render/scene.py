"""One moment of one world: all that is needed to draw it."""

import collections
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.trajectory import Detail, Trajectory, TrajectoryRecorder
from f110_sb3.sim.dynamics import YAW
from f110_sb3.sim.lidar import beam_angles
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.roles import roles_of

TRAIL_SECONDS = 4.0


def focus_of(scenario: Scenario) -> int:
    """The car whose scan is shown: the defender, if there is one."""
    return roles_of(scenario).defender or 0


@dataclass(frozen=True)
class Scene:
    seed: int
    track: Track
    boxes: NDArray
    time: float
    states: NDArray
    """(cars, 7)."""
    absent: NDArray
    crashed: NDArray
    focus: int
    """The car whose scan and command are shown."""
    command: NDArray
    """The steering angle and the speed that its driver asks for, before noise and limits."""
    angles: NDArray
    """(beams,): the directions of that car's beams."""
    hits: NDArray
    """(beams, 2): where they end."""
    gap: NDArray | None
    outcome: str | None
    caption: str | None = None
    """Shown where there is no outcome to show."""

    @classmethod
    def at(cls, trajectory: Trajectory, moment: int, focus: int) -> "Scene":
        assert trajectory.scans is not None
        assert trajectory.gaps is not None
        states = trajectory.states[moment]
        lidar = trajectory.lidars[focus]
        yaw = states[focus, YAW]
        angles = beam_angles(lidar.beams, lidar.fov)
        sensor = states[focus, :2] + lidar.offset * np.array([math.cos(yaw), math.sin(yaw)])
        beams = np.array([np.cos(angles + yaw), np.sin(angles + yaw)])
        gap = trajectory.gaps[moment, focus]
        return cls(
            seed=trajectory.seed,
            track=trajectory.track,
            boxes=trajectory.boxes,
            time=float(trajectory.time[moment]),
            states=states,
            absent=~trajectory.present[moment],
            crashed=trajectory.contact[moment] != 0,
            focus=focus,
            command=trajectory.requested[moment, focus],
            angles=angles,
            hits=sensor + (np.nan_to_num(trajectory.scans[focus][moment], posinf=0.0) * beams).T,
            gap=None if np.isnan(gap).any() else gap,
            outcome=trajectory.outcome if moment >= trajectory.end else None,
        )

    @classmethod
    def of(cls, batch: Batch) -> "Scene":
        """The present of a batch's first world."""
        recorder = TrajectoryRecorder(batch, Detail.SENSORS)
        recorder.note(np.arange(1))
        return cls.at(recorder.trajectories(1)[0], 0, focus_of(batch.arena.scenario))

    def towards(self, later: "Scene", time: float) -> "Scene":
        """The scene at a ``time`` before ``later``. The scan stays as it was taken."""
        change = later.states - self.states
        change[:, YAW] = (change[:, YAW] + math.pi) % math.tau - math.pi
        states = self.states + change * (time - self.time) / (later.time - self.time)
        return replace(self, time=time, states=states)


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
