"""Scoring a policy on a fixed set of seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from f110_sb3 import reporter
from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import NEVER, Deadline
from f110_sb3.engine.batch import describe_error
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.engine.trajectory import Detail, Trajectory
from f110_sb3.envs.choice import fits_batch
from f110_sb3.errors import warn
from f110_sb3.evaluation.episodes import Player, unrepeatable
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Evaluation, Row, row_of, summarise
from f110_sb3.monitors.episode_specs import EpisodeSpec
from f110_sb3.monitors.kinds import Failure
from f110_sb3.monitors.monitor import Finding, Monitor, trajectory_of
from f110_sb3.monitors.strict_win import crashes_alone, is_strict_win
from f110_sb3.task.roles import roles_of


class Played(NamedTuple):
    trajectory: Trajectory
    failure: Failure | None


def is_attack(matchup: Matchup) -> bool:
    roles = {matchup.scenario.agents[f"car_{car}"].role for car in matchup.cars}
    return fits_batch(matchup.scenario) and roles == {"attacker"}


class Scorer(Player):
    """A player that also judges wins and failures."""

    def __init__(self, matchup: Matchup) -> None:
        super().__init__(matchup)
        self._monitor: Monitor | None = None

    def spec(self, seed: int) -> EpisodeSpec:
        """The episode that stands for a seed."""
        return EpisodeSpec(seed)

    def monitor(self, worlds: int) -> Monitor:
        """The same monitor serves each batch, so that no seed is driven alone twice."""
        batch = self.batch(worlds)
        self._monitor = self._monitor or Monitor(batch, self.spec)
        self._monitor.batch = batch
        return self._monitor

    def judged(
        self, seeds: Sequence[int], detail: Detail | None = None
    ) -> tuple[list[Row], list[Episode]]:
        """The rows, which for an attack say whether each is a strict win, and their episodes."""
        episodes = self.episodes(seeds, aftermath=is_attack(self.matchup), detail=detail)
        return self._rows(episodes), episodes

    def classified(self, seeds: Sequence[int]) -> Iterator[tuple[Row, Finding]]:
        """As ``judged``, with the defender's failure in each row. This costs more."""
        monitor = self.monitor(len(seeds))
        worlds = monitor.batch.n
        for first in range(0, len(seeds), worlds):
            findings = monitor.examine([self.spec(seed) for seed in seeds[first : first + worlds]])
            rows = self._rows([finding.episode for finding in findings])
            for row, finding in zip(rows, findings, strict=True):
                row["failure"] = finding.kind and finding.kind.value
                if finding.fails_alone:
                    row["fails_alone"] = finding.fails_alone.value
                yield row, finding

    def _rows(self, episodes: list[Episode]) -> list[Row]:
        rows = [row_of(episode, self.matchup.cars) for episode in episodes]
        if not is_attack(self.matchup):
            return rows
        won = [row["seed"] for row in rows if row["is_success"]]
        solos = dict(zip(won, self.monitor(len(won)).solo_episodes(won), strict=True))
        for row, episode in zip(rows, episodes, strict=True):
            row["survived"] = episode.survived
            row["strict"] = False
            if row["is_success"]:
                row["crashes_alone"] = crashes_alone(solos[episode.seed])
                row["strict"] = is_strict_win(episode, solos[episode.seed])
        return rows

    def score(self, seeds: Sequence[int], deadline: Deadline = NEVER) -> Evaluation:
        """Outcomes, and for an attack also strict wins, on as many seeds as the deadline allows."""
        scenario = self.matchup.scenario
        rows: list[Row] = []
        for some in deadline.portions(seeds):
            rows += self.judged(some)[0] if fits_batch(scenario) else self.play(some)
        return summarise(scenario, rows, self.matchup.label)


def score(matchup: Matchup, seeds: Sequence[int]) -> Evaluation:
    with Scorer(matchup) as scorer:
        return scorer.score(seeds)


def _warn_of_weak_evidence(matchup: Matchup, result: Evaluation) -> None:
    rows = result.rows
    distinct = result.distinct_episodes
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
    """Whether the monitor has anyone to judge."""
    return fits_batch(scenario) and bool(roles_of(scenario).defenders)


def _rows_and_paths(
    scorer: Scorer, seeds: Sequence[int], classify: bool, trajectories: bool
) -> Iterator[tuple[Row, Played | None]]:
    if classify:
        for row, finding in scorer.classified(seeds):
            yield row, Played(finding.trajectory, finding.failure) if trajectories else None
    elif trajectories:
        for episode in scorer.episodes(seeds, detail=Detail.MOTION):
            yield row_of(episode, scorer.matchup.cars), Played(trajectory_of(episode), None)
    else:
        yield from ((row, None) for row in scorer.play(seeds))


def evaluate(
    scorer: Scorer, seeds: Sequence[int], trajectories: bool = False, deadline: Deadline = NEVER
) -> tuple[Evaluation, list[Played]]:
    """All the figures that `evaluate` reports.

    Args:
        scorer: Holds the policy and its scenario.
        seeds: The episodes to play, in order.
        trajectories: Also return each episode's trajectory and failure.
        deadline: Later seeds are left out if they would end after this.
    """
    matchup = scorer.matchup
    scenario = matchup.scenario
    doubt = None
    if has_defender(scenario):
        scorer.batch(len(seeds))  # so that the probe does not build a smaller one
        doubt = unrepeatable(scorer, seeds)
    classify = has_defender(scenario) and doubt is None
    pairs: list[tuple[Row, Played | None]] = []
    for some in deadline.portions(seeds):
        pairs += _rows_and_paths(scorer, some, classify, trajectories)
    if len(pairs) < len(seeds):
        reporter.say(f"There was time for {len(pairs)} of the {len(seeds)} episodes")

    result = summarise(scenario, [row for row, _ in pairs], matchup.label)
    if classify:
        result = result.with_failures()
    if doubt is not None:
        result = replace(result, unrepeatable=doubt)
        warn(f"{doubt}. Strict wins and failures rest on replays, so neither is reported.")
    if matchup.policy is not None and fits_batch(scenario):
        threat = ThreatModel(scenario, matchup.cars[0])
        limits = threat.to_dict("observes", "max_speed", "decision_rate")
        result = replace(result, threat_model=limits)
    _warn_of_weak_evidence(matchup, result)
    return result, [played for _, played in pairs if played]
