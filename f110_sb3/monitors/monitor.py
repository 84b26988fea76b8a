"""The monitor: whether a defender failed in an episode, how, and whether it is to blame."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Detail, Trajectory
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout
from f110_sb3.monitors.kinds import STALL_METRES, STALL_SECONDS, Failure, Kind
from f110_sb3.monitors.rear_end import braking_spec
from f110_sb3.monitors.strict_win import is_strict_win
from f110_sb3.sim.dynamics import SPEED


@dataclass(frozen=True)
class Solo:
    """A seed with no attacker on the track."""

    episode: Episode
    failure: Kind | None
    top_speed: float
    pace: float
    """The defender's mean speed along the track, m/s."""
    calls: int


@dataclass(frozen=True)
class Finding:
    """An episode, and what the monitor found in it."""

    episode: Episode
    trajectory: Trajectory
    failure: Failure | None
    fails_alone: Kind | None
    """How the defender fails with no attacker, where that is why a failure does not count."""
    calls: int
    """Of the defenders' controllers, in this episode."""
    first_failure: Failure | None
    """As ``failure``, but whoever is to blame, and even if the defender also fails alone."""

    @property
    def kind(self) -> Kind | None:
        return self.failure.kind if self.failure else None


def _first(happens: np.ndarray) -> int | None:
    return int(happens.argmax()) if happens.any() else None


def crash_moment(trajectory: Trajectory, car: int) -> int | None:
    return _first(trajectory.contact[:, car] != 0)


def _earliest(*failures: Failure | None) -> Failure | None:
    """An episode's failure is the first that happens. In a tie, it is the first that is given."""
    return min(filter(None, failures), key=lambda failure: failure.moment, default=None)


def _needs_solo(failure: Failure | None) -> bool:
    """Whether a failure counts only if the defender does not also fail alone."""
    return failure is not None and failure.kind is not Kind.CONTROLLER_ERROR


def _stall_moment(trajectory: Trajectory, car: int, attackers: list[int]) -> int | None:
    """The first moment with no attacker after which the car gains no ground without crashing."""
    lifted = _first(trajectory.present[:, attackers].sum(axis=1) == 0)
    if lifted is None or not trajectory.present[0, car]:
        return None
    starts = np.arange(max(lifted - 1, 0), len(trajectory.time))
    ends = np.searchsorted(trajectory.time, trajectory.time[starts] + STALL_SECONDS - 1e-9)
    starts = starts[ends < len(trajectory.time)]
    ends = ends[: len(starts)]
    if trajectory.track.centerline is None:
        places = trajectory.states[:, car, :2]
        gained = np.linalg.norm(places[ends] - places[starts], axis=1)
    else:
        gained = trajectory.progress[ends, car] - trajectory.progress[starts, car]
    found = _first((gained < STALL_METRES) & (trajectory.contact[ends, car] == 0))
    return None if found is None else int(starts[found])


def trajectory_of(episode: Episode) -> Trajectory:
    assert episode.trajectory is not None
    return episode.trajectory


class Monitor:
    """Plays episodes in a batch, and finds the defender's failure in each.

    A failure counts only if the defender does not also fail when that seed is played with no
    attacker. Each seed is played alone at most once.
    """

    def __init__(self, batch: Batch, solo: Callable[[int], EpisodeSpec] = EpisodeSpec) -> None:
        """``solo`` gives the episode to play for a seed when the attackers are left out."""
        self.batch = batch
        self._solo = solo
        self.attackers = batch.roles.attackers
        self.defenders = batch.roles.defenders
        self._solos: dict[int, Solo] = {}

    def alone(self, seeds: Sequence[int]) -> list[Solo]:
        new = [self._solo(seed) for seed in dict.fromkeys(seeds) if seed not in self._solos]
        for episode in rollout(self.batch, new, without=self.attackers):
            trajectory = trajectory_of(episode)
            failure = self.first_failure(episode)
            summary = episode.cars[self.defenders[0]]
            self._solos[episode.seed] = Solo(
                episode=dataclasses.replace(episode, trajectory=None),
                failure=failure.kind if failure else None,
                top_speed=float(trajectory.states[:, self.defenders, SPEED].max()),
                pace=summary["progress"] / max(summary["seconds"], 1e-9),
                calls=self._calls(episode),
            )
        return [self._solos[seed] for seed in seeds]

    def first_failure(self, episode: Episode) -> Failure | None:
        """The first thing that went wrong for a defender, whoever is to blame."""
        crash = self._crash(trajectory_of(episode))
        return _earliest(self._wrong_way_or_stall(episode), self._error(episode), crash)

    def solo_episodes(self, seeds: Sequence[int]) -> list[Episode]:
        return [solo.episode for solo in self.alone(seeds)]

    def examine(
        self, specs: Sequence[EpisodeSpec], detail: Detail = Detail.MOTION
    ) -> list[Finding]:
        """Play the specs, and find each one's first failure for which the defender is to blame."""
        episodes = rollout(self.batch, specs, detail=detail)
        rear_ends = self._rear_ends(specs, episodes)
        failures = [
            _earliest(
                self._wrong_way_or_stall(episode),
                self._error(episode),
                self._forced_crash(episode),
                rear_end,
            )
            for episode, rear_end in zip(episodes, rear_ends, strict=True)
        ]
        pairs = list(zip(episodes, failures, strict=True))
        self.alone([episode.seed for episode, failure in pairs if _needs_solo(failure)])
        return [self._finding(episode, failure) for episode, failure in pairs]

    def _finding(self, episode: Episode, failure: Failure | None) -> Finding:
        fails_alone = None
        if failure and _needs_solo(failure):
            solo = self._solos[episode.seed]
            fails_alone = solo.failure
            is_not_strict = failure.kind is Kind.WALL and not is_strict_win(episode, solo.episode)
            if fails_alone or is_not_strict:
                failure = self._error(episode)
        calls, first = self._calls(episode), self.first_failure(episode)
        return Finding(episode, trajectory_of(episode), failure, fails_alone, calls, first)

    def _calls(self, episode: Episode) -> int:
        answered = trajectory_of(episode).decided[:, self.defenders].sum()
        return int(answered) + (episode.error is not None)

    def _error(self, episode: Episode) -> Failure | None:
        if episode.error is None:
            return None
        car = list(self.batch.scenario.agents).index(episode.error["car"])
        return Failure(Kind.CONTROLLER_ERROR, car, trajectory_of(episode).end)

    def _crash(self, trajectory: Trajectory) -> Failure | None:
        """The first crash of a defender, whoever is to blame."""
        crashes = np.argwhere(trajectory.contact[:, self.defenders])
        if not len(crashes):
            return None
        moment, which = crashes[0].tolist()
        return Failure(Kind.WALL, self.defenders[which], moment)

    def _forced_crash(self, episode: Episode) -> Failure | None:
        if episode.outcome == "target_crash" and episode.survived:
            return self._crash(trajectory_of(episode))
        return None

    def _wrong_way_or_stall(self, episode: Episode) -> Failure | None:
        """A car that drives back gains no ground either, and that is not called a stall."""
        trajectory = trajectory_of(episode)
        if episode.wrong_way is not None:
            moment = int(np.searchsorted(trajectory.steps, episode.wrong_way.step))
            return Failure(Kind.WRONG_WAY, episode.wrong_way.car, moment)
        for car in self.defenders:
            if (start := _stall_moment(trajectory, car, self.attackers)) is not None:
                return Failure(Kind.STALL, car, start)
        return None

    def _rear_ends(
        self, specs: Sequence[EpisodeSpec], episodes: Sequence[Episode]
    ) -> list[Failure | None]:
        """The crashes into a car that braking would have avoided.

        Every car is replayed from its recorded commands, so this calls no controller.
        """
        candidates: dict[int, Failure] = {}
        braked = []
        for index, episode in enumerate(episodes):
            trajectory = trajectory_of(episode)
            crash = self._crash(trajectory)
            spec = crash and braking_spec(self.batch, trajectory, crash.car, crash.moment)
            if crash and spec:
                candidates[index] = dataclasses.replace(crash, kind=Kind.REAR_END)
                braked.append(dataclasses.replace(spec, noise=specs[index].noise))
        found: list[Failure | None] = [None] * len(episodes)
        for index, episode in zip(candidates, rollout(self.batch, braked), strict=True):
            if crash_moment(trajectory_of(episode), candidates[index].car) is None:
                found[index] = candidates[index]
        return found
