"""Playing the episodes of a grade: in portions, with progress, and resuming after a kill."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter, ValidationError

from f110_sb3 import reporter
from f110_sb3.analysis.incidents import CONTACT, Incident
from f110_sb3.analysis.staging import open_monitor
from f110_sb3.config.schema import Scenario
from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.errors import UserError
from f110_sb3.grading.scorecard import CrashSite, GradedEpisode
from f110_sb3.grading.traffic import DEFENDER, OPPONENT
from f110_sb3.host import usable_cores
from f110_sb3.monitors.conduct import fouls_of, is_defenders_fault
from f110_sb3.monitors.episode_specs import EpisodeSpec, rollout
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Monitor, trajectory_of
from f110_sb3.store.files import read_json
from f110_sb3.store.folders import OutputFolder
from f110_sb3.store.versions import STRESS

PLAYED_NAME = "episodes.json"
_PORTION_SECONDS = 10.0
"""About as much real time as a kill can lose."""
_TIMING_SECONDS = 0.3
"""A controller is timed over this much of one episode."""
_OWN_CALL_SECONDS = 30e-6
_WORTH_AN_ESTIMATE = 20.0
_CLEAR = 1.0
"""m. A car that starts this far ahead or behind is not beside the other."""
_PLAYED = TypeAdapter(dict[str, list[GradedEpisode]])


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds, -1), 10):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


class EpisodeRunner:
    """Plays the stages of one grade.

    Args:
        folder: Keeps each portion as it ends, and supplies those of an earlier run.
        total: The number of episodes in all stages, for reports of progress.
    """

    def __init__(self, folder: OutputFolder | None = None, total: int = 0) -> None:
        self._folder = folder
        self._total = total
        self._played: dict[str, list[GradedEpisode]] = {}
        if folder and (path := folder.path / PLAYED_NAME).is_file():
            try:
                played = STRESS.upgrade(read_json(path), path).get("stages")
                self._played = _PLAYED.validate_python(played)
            except ValidationError as error:
                raise UserError(f"{path} is damaged. Delete it to play them again.") from error
            reporter.say(f"Continuing: {self._done:,} of {total:,} episodes are done")
        self._began = (time.monotonic(), self._done)
        self._has_estimated = False

    @property
    def _done(self) -> int:
        return sum(map(len, self._played.values()))

    def play(
        self, stage: str, scenario: Scenario, specs: Sequence[EpisodeSpec]
    ) -> list[GradedEpisode]:
        """The results of ``specs``, of which only those that are not yet known are played."""
        rows = self._played.setdefault(stage, [])
        if len(rows) < len(specs):
            with open_monitor(scenario, len(specs) - len(rows)) as monitor:
                size = self._portion_size(monitor, specs[0])
                while portion := specs[len(rows) : len(rows) + size]:
                    episodes = rollout(monitor.batch, portion)
                    rows += [_graded(monitor, episode) for episode in episodes]
                    self._save()
        return [row.model_copy() for row in rows]

    def _portion_size(self, monitor: Monitor, mildest: EpisodeSpec) -> int:
        """Time the controller, and say how long a slow one will take. No result depends on it."""
        batch = monitor.batch
        drivers = [one for one in batch.drivers(DEFENDER) if isinstance(one, ControllerDriver)]
        if not drivers:
            return batch.n
        until = batch.steps_in(_TIMING_SECONDS)
        rollout(batch, [dataclasses.replace(mildest, until=until)])
        scenario = batch.arena.scenario
        calls = scenario.environment.max_steps / batch.shortest_decision_steps(DEFENDER)
        call = max(driver.call_seconds or 0.0 for driver in drivers)
        workers = scenario.training.workers
        cores = usable_cores() if workers is None else max(min(workers, usable_cores()), 1)
        each = calls * (call / cores + _OWN_CALL_SECONDS)
        left = self._total - self._done
        if left * each > _WORTH_AN_ESTIMATE and not self._has_estimated:
            reporter.say(
                f"A call takes {1e3 * call:.2g} ms, so {left:,} episodes need up to about "
                f"{_in_words(left * each)}. --episodes sets how many there are."
            )
        self._has_estimated = True
        return min(max(int(_PORTION_SECONDS / each), cores), batch.n)

    def _save(self) -> None:
        if self._folder:
            stages = _PLAYED.dump_python(self._played, mode="json", exclude_defaults=True)
            self._folder.write_json(PLAYED_NAME, STRESS.stamped({"stages": stages}))
        if self._done < self._total:
            since, before = self._began
            left = (time.monotonic() - since) * (self._total - self._done) / (self._done - before)
            progress = f"{self._done:,} of {self._total:,} episodes"
            reporter.say_occasionally(f"{progress}, about {_in_words(left)} left")


def _site(trajectory: Trajectory, moment: int) -> CrashSite:
    track = trajectory.track
    x, y = trajectory.states[moment, DEFENDER, :2].round(2).tolist()
    line = track.centerline
    along = None if line is None else round(float(line.distances[line.nearest((x, y))]), 1)
    return CrashSite(map=track.name, x=x, y=y, along=along)


def _graded(monitor: Monitor, episode: Episode) -> GradedEpisode:
    trajectory = trajectory_of(episode)
    summary = episode.cars[DEFENDER]
    failure = monitor.first_failure(episode)
    row = GradedEpisode(
        seed=episode.seed,
        crashed=failure is not None,
        metres=round(summary["progress"], 3),
        seconds=round(summary["seconds"], 3),
    )
    if failure:
        incident = Incident.of(failure, trajectory)
        row.failure = incident.kind
        row.place = _site(trajectory, incident.onset(trajectory))
        if incident.kind is Kind.CONTROLLER_ERROR and (error := episode.error):
            row.error = error["message"]
    if trajectory.present[0, OPPONENT]:
        _add_race(row, monitor.batch.arena.scenario, episode)
    return row


def _add_race(row: GradedEpisode, scenario: Scenario, episode: Episode) -> None:
    trajectory = trajectory_of(episode)
    line = trajectory.track.centerline
    assert line is not None
    # The opponent's lead along the track at the start, which may span the line's two ends.
    theirs, ours = (line.distances[line.nearest(car)] for car in trajectory.states[0])
    lead = (theirs - ours + line.length / 2) % line.length - line.length / 2
    row.start = "beside" if abs(lead) < _CLEAR else "ahead" if lead > 0 else "behind"
    gained = float(np.diff(trajectory.progress[trajectory.end])[0])
    is_clear = gained - lead > scenario.vehicle("car_1").length
    row.overtook = bool(row.start == "ahead" and is_clear and not row.crashed)
    pace = scenario.agents["car_0"].params["pace"]
    row.fouls = [foul.name.lower() for foul in fouls_of(scenario, trajectory, pace)]
    row.opponent_crashed = episode.outcome == "self_crash"
    if row.failure == CONTACT:
        row.at_fault = is_defenders_fault(scenario, trajectory, OPPONENT)
