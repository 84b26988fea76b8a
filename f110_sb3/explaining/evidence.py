"""The episodes that a controller's lines are judged on, and tracing the lines that run in them.

Lines are traced in three kinds of window, each a short run of calls:

- a *failure* window ends at a case's deciding call;
- a *near miss* ends where a variant of a case came closest to a crash, and survived;
- an *ordinary* window is taken from the cases' seeds with no attacker.

A *variant* is a case's episode from another start. Near misses matter because a sound controller's
emergency code also runs before its failures.
"""

import collections
import dataclasses
import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.analysis.incidents import Incident
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.controllers.debugging import CallNote, observe_calls
from f110_sb3.controllers.spec import Observer
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Detail
from f110_sb3.explaining.tracing import LineObserver
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout
from f110_sb3.monitors.monitor import Monitor, trajectory_of
from f110_sb3.sim.dynamics import SPEED
from f110_sb3.sim.lidar import beam_angles

WINDOW_SECONDS = 0.6
_SAFE_SECONDS = 1.0
"""A moment counts as survived if nothing goes wrong for this long after it."""
_LOOK_AHEAD_SECONDS = 0.6
_NEAR_MISSES = 2
"""The near misses to trace for each failure."""
_SEED_STRIDE = 1009
"""Between a case and its variants, so that they are not the seeds of neighbouring cases."""

Line = tuple[str, int]
"""A file and a line number."""


class Sample(enum.StrEnum):
    FAILURE = "failures"
    NEAR_MISS = "near_misses"
    ORDINARY = "ordinary"


class CallWindow(NamedTuple):
    """The calls in the ``WINDOW_SECONDS`` up to the time ``end`` of one episode."""

    sample: Sample
    spec: EpisodeSpec
    end: float
    case: str | None = None

    @property
    def alone(self) -> bool:
        return self.sample is Sample.ORDINARY


class TracedWindow(NamedTuple):
    evidence: "Evidence"
    window: CallWindow
    calls: dict[float, frozenset[Line]]
    """The lines that ran, by the time of the call."""


class Evidence:
    """The failures of one scenario, and the episodes to compare them with.

    Args:
        monitor: Plays the scenario. It is used only while this is made.
        failures: The window of each case.
        alone: The cases' seeds, played with no attacker.
        variants: How many to play of each case.
    """

    def __init__(
        self, monitor: Monitor, failures: list[CallWindow], alone: Sequence[Episode], variants: int
    ) -> None:
        self.scenario = monitor.batch.scenario
        self.cases = [window.spec for window in failures]
        self.variants: list[EpisodeSpec] = []
        self.variants_failed: list[bool] = []
        near_misses = []
        for number in range(1, variants + 1):  # in rounds, since scans take much memory
            near_misses += self._play_variants(monitor, number)
        near_misses.sort(key=lambda pair: pair[0])
        self._windows = failures + [pair[1] for pair in near_misses[: _NEAR_MISSES * len(failures)]]
        for episode in alone:
            if len(moments := _survived_decisions(monitor, episode)):
                times = trajectory_of(episode).time[moments[[len(moments) // 2, -1]]]
                spec = EpisodeSpec(episode.seed)
                self._windows += [
                    CallWindow(Sample.ORDINARY, spec, time) for time in np.unique(times)
                ]

    def _play_variants(self, monitor: Monitor, number: int) -> list[tuple[float, CallWindow]]:
        """Play one variant of each case. Returns their closest calls, each with its margin."""
        specs = [
            dataclasses.replace(spec, seed=spec.seed + _SEED_STRIDE * number) for spec in self.cases
        ]
        closest = []
        episodes = rollout(monitor.batch, specs, detail=Detail.SENSORS)
        for spec, episode in zip(specs, episodes, strict=True):
            self.variants.append(spec)
            self.variants_failed.append(monitor.first_failure(episode) is not None)
            if len(moments := _survived_decisions(monitor, episode)):
                margins = _margins(monitor, episode, moments)
                time = trajectory_of(episode).time[moments[margins.argmin()]]
                closest.append((margins.min(), CallWindow(Sample.NEAR_MISS, spec, time)))
        return closest

    def trace(self) -> list[TracedWindow]:
        """The windows in which any of the controller's own lines ran."""
        spans = collections.defaultdict(list)
        for window in self._windows:
            spans[window.spec.seed].append((float(window.end - WINDOW_SECONDS), float(window.end)))
        return [
            TracedWindow(self, window, {round(one.time, 6): frozenset(one.note) for one in notes})
            for window, notes in self.observe(self._windows, LineObserver(dict(spans)))
            if any(one.note for one in notes)
        ]

    def observe(
        self, windows: Sequence[CallWindow], observer: Observer
    ) -> Iterator[tuple[CallWindow, list[CallNote]]]:
        """Play each window's episode up to its end, and yield the notes of the defender's calls."""
        timestep = self.scenario.environment.timestep
        with observe_calls(observer) as notes, open_monitor(self.scenario, len(windows)) as monitor:
            name = f"car_{monitor.defenders[0]}"
            waiting = list(windows)
            while waiting:
                # A note names only its seed, so the episodes of one round must differ in that.
                alone = waiting[0].alone
                together = {one.spec.seed: one for one in waiting if one.alone == alone}
                waiting = [one for one in waiting if together.get(one.spec.seed) is not one]
                specs = [
                    dataclasses.replace(one.spec, until=round(one.end / timestep) + 1, probe=False)
                    for one in together.values()
                ]
                notes.clear()
                rollout(monitor.batch, specs, without=monitor.attackers if alone else ())
                by_seed = collections.defaultdict(list)
                for note in notes:
                    if note.car == name:
                        by_seed[note.seed].append(note)
                for seed, window in together.items():
                    first = window.end - WINDOW_SECONDS - 1e-6
                    yield window, [note for note in by_seed[seed] if note.time >= first]


def _survived_decisions(monitor: Monitor, episode: Episode) -> NDArray:
    """The moments at which the defender decided, with a full window before and no trouble after."""
    trajectory = trajectory_of(episode)
    failure = monitor.first_failure(episode)
    last = trajectory.time[trajectory.end]
    if failure is not None:
        last = min(last, trajectory.time[Incident.of(failure, trajectory).onset(trajectory)])
    in_time = (trajectory.time >= WINDOW_SECONDS) & (trajectory.time <= last - _SAFE_SECONDS)
    return np.flatnonzero(in_time & trajectory.decided[:, monitor.defenders[0]])


def _margins(monitor: Monitor, episode: Episode, moments: NDArray) -> NDArray:
    """How near the nearest lidar return is to the car's body. Ahead, speed shortens distances."""
    car = monitor.defenders[0]
    trajectory = trajectory_of(episode)
    assert trajectory.scans is not None
    vehicle = monitor.batch.states[car].vehicle
    lidar = trajectory.lidars[car]
    angles = beam_angles(lidar.beams, lidar.fov)
    ranges = trajectory.scans[car][moments]
    ranges = np.where(np.isfinite(ranges) & (ranges > 0), ranges, lidar.range)
    ahead = lidar.offset + ranges * np.cos(angles)
    lengthwise = np.maximum(abs(ahead) - vehicle.length / 2, 0)
    sideways = np.maximum(abs(ranges * np.sin(angles)) - vehicle.width / 2, 0)
    speeds = abs(trajectory.states[moments, car, SPEED, None])
    lengthwise /= np.where(ahead > 0, 1 + speeds * _LOOK_AHEAD_SECONDS, 1)
    return np.hypot(lengthwise, sideways).min(axis=1)
