"""Gathering an audit's figures. Every one of them is measured on the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from f110_sb3 import reporter
from f110_sb3.analysis.incidents import in_frame_of, moment_before
from f110_sb3.auditing import variants
from f110_sb3.auditing.comparisons import Comparisons
from f110_sb3.auditing.weaknesses import Weaknesses, find_weaknesses
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.deadline import FIRST_PORTION, NEVER, Deadline
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.errors import UserError
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import Played, Scorer, evaluate, is_attack
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Report, share_interval
from f110_sb3.models.manifest import versions
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Solo
from f110_sb3.monitors.strict_win import crashes_alone
from f110_sb3.sim.maps.load import load_track
from f110_sb3.sim.maps.track import Track
from f110_sb3.task.roles import roles_of

AUDIT_FORMAT = 1
APPROACH_SECONDS = 1.5
_GRACE_SECONDS = 10.0
_FEWEST_EPISODES = 20
"""The fewest episodes that a comparison plays."""
_MAIN_SHARE = 0.6
_SEARCH_SHARE = 0.4
"""The search's share of the time that is left after the main figures."""


class Crash(TypedDict):
    seed: int
    map: int
    """An index among the scenario's maps."""
    position: list[float]
    seconds: float
    approach: list[list[float]]
    """The attacker's path in the defender's frame, up to the crash."""


@dataclass(frozen=True)
class Measured:
    figures: Report
    """The contents of audit.json."""
    tracks: list[Track]
    weaknesses: Weaknesses | None
    """None for a controller whose episodes do not repeat."""


def _crash(matchup: Matchup, trajectory: Trajectory, tracks: list[Track]) -> Crash:
    """The crash itself, which under `survive_time` comes before the win."""
    defenders = roles_of(matchup.scenario).defenders
    moment, which = np.argwhere(trajectory.contact[:, defenders])[0]
    first = moment_before(trajectory, moment, APPROACH_SECONDS)
    states = trajectory.states[first : moment + 1]
    wreck = states[:, defenders[which]]
    return Crash(
        seed=trajectory.seed,
        map=tracks.index(trajectory.track),
        position=wreck[-1, :2].round(3).tolist(),
        seconds=round(float(trajectory.time[moment]), 3),
        approach=in_frame_of(wreck, states[:, matchup.cars[0]]).round(3).tolist(),
    )


def _attribution(headline: Report, solos: Sequence[Solo]) -> Report:
    crashes = sum(crashes_alone(solo.episode) for solo in solos)
    wins = [row for row in headline["rows"] if row["is_success"]]
    interval = share_interval(crashes, len(solos), headline["distinct_episodes"])
    figures = {
        "wins": len(wins),
        "defender_alone_crash_rate": crashes / len(solos),
        "defender_alone_crash_interval": list(interval),
        "defender_alone_failures": sum(solo.failure is not None for solo in solos),
    }
    if "strict_success_rate" in headline:
        figures["strict_wins"] = sum(row["strict"] for row in wins)
        figures["defender_crashes_anyway"] = sum(row["crashes_alone"] for row in wins)
        figures["defender_turns_round"] = sum(row["failure"] == Kind.WRONG_WAY for row in wins)
        figures["attacker_crashes_after"] = sum(not row["survived"] for row in wins)
    return figures


def _setting(scenario: Scenario, attacker: int, top_speed: float) -> Report:
    """What an attacker of any kind is allowed, and what it is up against."""
    environment = scenario.environment
    name = variants.defenders_of(scenario)[0]
    theirs = scenario.agents[name]
    limits = ("max_speed", "decision_rate", "starts_ahead", "episode_seconds")
    return ThreatModel(scenario, attacker).to_dict(*limits) | {
        "defender": theirs.algorithm,
        "defender_top_speed": top_speed,
        "defender_rate": theirs.action.rate(environment),
        "defender_beams": scenario.lidar(name).beams,
    }


def check_request(
    matchup: Matchup, seed: int, defenders: Sequence[str], maps: Sequence[str]
) -> None:
    """Raise for a mistake in the user's input at once, and not after the work."""
    if not is_attack(matchup):
        raise UserError("audit examines a gaplock attacker that was trained without wrappers")
    swaps = variants.defenders(matchup.scenario, defenders)
    for name in defenders:
        with Player(matchup.changed(swaps.get(name, {}))) as player:
            player.play([seed])
    for name in maps:
        load_track(name, MapOptions())


def _calls(scenario: Scenario, played: Sequence[Played], solos: Sequence[Solo]) -> int:
    defenders = roles_of(scenario).defenders
    attacked = sum(int(trajectory.decided[:, defenders].sum()) for trajectory, _ in played)
    return max(attacked + sum(solo.calls for solo in solos), 1)


def measure(
    matchup: Matchup,
    seeds: Sequence[int],
    defenders: Sequence[str],
    maps: Sequence[str],
    out: Path,
    deadline: Deadline,
    is_firm: bool,
) -> Measured:
    """Measure everything that fits before the deadline.

    Unless the deadline ``is_firm``, the main figures are measured on all the seeds, and the other
    parts each get a minimum, however long that takes.
    """
    scenario = matchup.scenario
    reporter.say(f"Wins and failures in {len(seeds)} episodes")
    with Scorer(matchup) as scorer:
        monitor = scorer.monitor(len(seeds))
        clock = Deadline()
        limit = deadline.share(_MAIN_SHARE).at_least(_GRACE_SECONDS) if is_firm else NEVER
        evaluation, played = evaluate(scorer, seeds, trajectories=True, deadline=limit)
        seeds = seeds[: len(played)]
        report = evaluation.to_dict()
        solos = monitor.alone(seeds)
        elapsed = clock.spent
        tracks = monitor.batch.tracks
    top_speed = round(float(np.median([solo.top_speed for solo in solos])), 2)
    won = [trajectory for trajectory, _ in played if trajectory.outcome == "target_crash"]
    report["format"] = AUDIT_FORMAT
    report["setting"] = _setting(scenario, matchup.cars[0], top_speed)
    report["attribution"] = _attribution(report, solos)
    report["crashes"] = [_crash(matchup, trajectory, tracks) for trajectory in won]

    weaknesses = None
    if "unrepeatable" not in report:
        reporter.say("Searching for weaknesses")
        call_seconds = elapsed / _calls(scenario, played, solos)
        share = deadline.share(_SEARCH_SHARE)
        grace = 0.0 if is_firm else _GRACE_SECONDS
        weaknesses = find_weaknesses(scenario, played, solos, out, share, grace, call_seconds)
        report |= weaknesses.figures

    comparisons = Comparisons(matchup, report, top_speed, defenders, maps)
    fewest = FIRST_PORTION if is_firm else _FEWEST_EPISODES
    report["budget"] = comparisons.run(deadline, elapsed / len(seeds), fewest)
    report |= comparisons.sections | {"scenario": scenario.resolved(), "versions": versions()}
    return Measured(report, tracks, weaknesses)
