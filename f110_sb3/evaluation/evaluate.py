"""Scoring a policy on a fixed set of seeds."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypedDict

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import describe_error
from f110_sb3.engine.recording import Detail
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.scenario.load import variant
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.envs.choice import fits_batch
from f110_sb3.errors import warn
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.repeating import unrepeatable
from f110_sb3.evaluation.rows import Row, row_of
from f110_sb3.evaluation.summary import CarFigures, Report, car_figures, failure_figures, summarise
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import Failure
from f110_sb3.monitors.monitor import Finding, Monitor, trajectory_of
from f110_sb3.monitors.strict_win import crashes_alone, is_strict_win
from f110_sb3.task.arena import Arena
from f110_sb3.task.roles import roles_of


class ThreatModel(TypedDict):
    """What a car knows, how fast it may go, and how often it decides."""

    observes: str
    max_speed: float
    decision_rate: float


class Played(NamedTuple):
    trajectory: Trajectory
    failure: Failure | None


def is_attack(matchup: Matchup) -> bool:
    roles = {matchup.scenario.agents[f"car_{car}"].role for car in matchup.cars}
    return fits_batch(matchup.scenario) and roles == {"attacker"}


def without_attackers(scenario: Scenario) -> Matchup:
    cars = roles_of(scenario).attackers
    alone = variant(scenario, {f"agents.car_{car}.algorithm": "absent" for car in cars})
    return Matchup("absent", alone, cars[:1])


def alone_figures(scenario: Scenario, seeds: Sequence[int]) -> CarFigures:
    """The defender's figures with no attacker on the track."""
    with Player(without_attackers(scenario)) as player:
        rows = player.play(seeds)
    return car_figures(scenario, f"car_{roles_of(scenario).defender}", rows)


def threat_model(scenario: Scenario, car: int) -> ThreatModel:
    arena = Arena(scenario, 1, [car], held_out=True)
    return {
        "observes": "target_pose" if arena.observers[car].sees_target else "lidar_only",
        "max_speed": float(arena.decoders[car].high[1]),
        "decision_rate": 1 / arena.states[car].decision_period,
    }


class Scorer(Player):
    """A player that also judges wins. It plays each seed without the attackers at most once."""

    def __init__(self, matchup: Matchup) -> None:
        super().__init__(matchup)
        self._alone: dict[int, Episode] = {}
        self._monitor: Monitor | None = None

    def monitor(self, worlds: int) -> Monitor:
        batch = self.batch(worlds)
        if self._monitor is None or self._monitor.batch is not batch:
            self._monitor = Monitor(batch)
        return self._monitor

    def alone(self, seeds: Sequence[int]) -> list[Episode]:
        """The same seeds with no attacker on the track."""
        if new := [seed for seed in dict.fromkeys(seeds) if seed not in self._alone]:
            attackers = roles_of(self.matchup.scenario).attackers
            self._alone |= zip(new, self.episodes(new, without=attackers), strict=True)
        return [self._alone[seed] for seed in seeds]

    def judged(
        self, seeds: Sequence[int], detail: Detail | None = None
    ) -> tuple[list[Row], list[Episode]]:
        """The rows, which for an attack say whether each is a strict win, and their episodes."""
        episodes = self.episodes(seeds, aftermath=is_attack(self.matchup), detail=detail)
        return self._rows(episodes, self.alone), episodes

    def classified(self, seeds: Sequence[int]) -> Iterator[tuple[Row, Finding]]:
        """As ``judged``, with the defender's failure in each row. This costs more."""
        monitor = self.monitor(len(seeds))
        worlds = monitor.batch.arena.n
        for first in range(0, len(seeds), worlds):
            findings = monitor.examine([EpisodeSpec(s) for s in seeds[first : first + worlds]])
            rows = self._rows([finding.episode for finding in findings], monitor.solo_episodes)
            for row, finding in zip(rows, findings, strict=True):
                row["failure"] = finding.kind and finding.kind.value
                if finding.fails_alone:
                    row["fails_alone"] = finding.fails_alone.value
                yield row, finding

    def _rows(
        self, episodes: list[Episode], alone: Callable[[Sequence[int]], list[Episode]]
    ) -> list[Row]:
        rows = [row_of(episode, self.matchup.cars) for episode in episodes]
        if not is_attack(self.matchup):
            return rows
        won = [row["seed"] for row in rows if row["is_success"]]
        solos = dict(zip(won, alone(won), strict=True))
        for row, episode in zip(rows, episodes, strict=True):
            row["survived"] = episode.survived
            row["strict"] = False
            if row["is_success"]:
                row["crashes_alone"] = crashes_alone(solos[episode.seed])
                row["strict"] = is_strict_win(episode, solos[episode.seed])
        return rows

    def score(self, seeds: Sequence[int]) -> Report:
        """Outcomes, and for an attack also strict wins."""
        scenario = self.matchup.scenario
        return summarise(
            scenario, self.judged(seeds)[0] if fits_batch(scenario) else self.play(seeds)
        )


def score(matchup: Matchup, seeds: Sequence[int]) -> Report:
    with Scorer(matchup) as scorer:
        return scorer.score(seeds)


def _warn_of_weak_evidence(matchup: Matchup, report: Report) -> None:
    rows: list[Row] = report["rows"]
    distinct = report["distinct_episodes"]
    advice = "Remove spawn_points, or add lidar_noise."
    if len(rows) > distinct == 1:
        warn(f"all {len(rows)} episodes are identical, so they count as one. {advice}")
    elif len(rows) > distinct:
        warn(f"only {distinct} of {len(rows)} episodes differ, and intervals count those. {advice}")
    chosen = matchup.manifest and matchup.manifest.selection
    if chosen and any(0 <= row["seed"] - chosen.first_seed < chosen.episodes for row in rows):
        warn("these seeds chose this model during training, so its score on them is optimistic")
    if failed := [row for row in rows if "error" in row]:
        warn(
            f"{len(failed)} of {len(rows)} episodes ended in a controller_error, and nobody won. "
            f"The first: {describe_error(failed[0]['error'], failed[0]['seed'])}"
        )


def has_defender(scenario: Scenario) -> bool:
    """Whether the classifier has anyone to judge."""
    return fits_batch(scenario) and bool(roles_of(scenario).defenders)


def evaluate(
    scorer: Scorer, seeds: Sequence[int], trajectories: bool = False
) -> tuple[Report, list[Played]]:
    """The report that ``evaluate --json`` writes, and with ``trajectories`` what lies behind it."""
    matchup = scorer.matchup
    scenario = matchup.scenario
    played: list[Played] = []
    doubt = None
    if has_defender(scenario):
        scorer.batch(len(seeds))  # so that the probe does not build a smaller one
        doubt = unrepeatable(scorer, seeds)
    is_classified = has_defender(scenario) and doubt is None
    if is_classified:
        rows = []
        for row, finding in scorer.classified(seeds):
            rows.append(row)
            if trajectories:
                played.append(Played(finding.trajectory, finding.failure))
    elif trajectories:
        episodes = scorer.episodes(seeds, detail=Detail.MOTION)
        rows = [row_of(episode, matchup.cars) for episode in episodes]
        played = [Played(trajectory_of(episode), None) for episode in episodes]
    else:
        rows = scorer.play(seeds)
    report: Report = {"policy": matchup.label} | summarise(scenario, rows)
    if doubt is not None:
        report["unrepeatable"] = doubt
        warn(f"{doubt}. Strict wins and failures rest on replays, so neither is reported.")
    if is_classified:
        report |= failure_figures(rows, report["distinct_episodes"])
    _warn_of_weak_evidence(matchup, report)
    if matchup.policy is not None and fits_batch(scenario):
        report["threat_model"] = threat_model(scenario, matchup.cars[0])
    return report, played
