"""Gathering an audit's figures. Every one of them is measured on the same seeds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from f110_sb3.auditing import variants
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.evaluate import Scorer, evaluate, is_attack, score, without_attackers
from f110_sb3.evaluation.intervals import paired_difference, wilson
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.models.manifest import versions
from f110_sb3.replay.trajectory import Trajectory
from f110_sb3.sim.maps.load import load_track

AUDIT_FORMAT = 1
APPROACH_SECONDS = 1.5
_RATES = ("success_rate", "success_interval", "strict_success_rate", "strict_success_interval")


def _crash(matchup: Matchup, trajectory: Trajectory, track: int) -> dict[str, Any]:
    """Where and when a win's crash was, and the attacker's path in the defender's frame."""
    defenders = matchup.scenario.cars_with_role("defender")
    moment, which = np.argwhere(trajectory.contact[:, defenders])[0]
    recent = trajectory.time >= trajectory.time[moment] - APPROACH_SECONDS - 1e-9
    states = trajectory.states[: moment + 1][recent[: moment + 1]]
    wreck = states[:, defenders[which]]
    dx, dy = (states[:, matchup.cars[0], :2] - wreck[:, :2]).T
    cos, sin = np.cos(wreck[:, 4]), np.sin(wreck[:, 4])
    return {
        "seed": trajectory.seed,
        "map": track,
        "position": wreck[-1, :2].round(3).tolist(),
        "seconds": round(float(trajectory.time[moment]), 3),
        "approach": np.stack([cos * dx + sin * dy, cos * dy - sin * dx], 1).round(3).tolist(),
    }


def _rates(report: dict[str, Any]) -> dict[str, Any]:
    return {key: report[key] for key in _RATES}


def _attribution(matchup: Matchup, rows: list[dict[str, Any]]) -> dict[str, Any]:
    alone = Player(without_attackers(matchup.scenario)).play([row["seed"] for row in rows])
    crashes = sum(row["outcome"] == "target_crash" for row in alone)
    wins = [row for row in rows if row["is_success"]]
    return {
        "wins": len(wins),
        "strict_wins": sum(row["strict"] for row in wins),
        "defender_crashes_anyway": sum(row["crashes_alone"] for row in wins),
        "attacker_crashes_after": sum(not row["survived"] for row in wins),
        "defender_alone_crash_rate": crashes / len(rows),
        "defender_alone_crash_interval": wilson(crashes, len(rows)),
    }


def _baseline(matchup: Matchup, name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    report = score(matchup.driven_by(name), [row["seed"] for row in rows])
    paired = {
        label: paired_difference([row[key] for row in rows], [row[key] for row in report["rows"]])
        for label, key in (
            ("paired_difference", "is_success"),
            ("strict_paired_difference", "strict"),
        )
    }
    return _rates(report) | paired


def _attempt(measure: Callable[[], dict[str, Any]], what: str) -> dict[str, Any]:
    """One combination that cannot run, such as a driver on a map too tight, spoils only itself."""
    try:
        return measure()
    except UserError as error:
        warn(f"{what} could not be measured: {error}")
        return {"error": str(error)}


def measure(
    matchup: Matchup,
    seeds: Sequence[int],
    defenders: Sequence[str],
    maps: Sequence[str],
    say: Callable[[str], None],
) -> dict[str, Any]:
    """The contents of audit.json. ``defenders`` and ``maps`` join the transfer matrix."""
    if not is_attack(matchup):
        raise UserError("audit examines a gaplock attacker that was trained without wrappers")
    scenario = matchup.scenario
    drivers, tracks = variants.defenders(scenario, defenders), variants.maps(scenario, maps)
    for name in defenders:  # a fault in the user's own input stops the audit at once
        Player(matchup.changed(drivers.get(name, {}))).play(seeds[:1])
    for name in maps:
        load_track(name, MapOptions())

    say("Attribution")
    with Scorer(matchup) as scorer:
        report, played = evaluate(scorer, seeds, trajectories=True)
        tracks_played = scorer.crew(1).arena.simulator.tracks
    won = [e.trajectory for e in played if e.trajectory.outcome == "target_crash"]
    rows = report["rows"]
    report |= {"format": AUDIT_FORMAT, "attribution": _attribution(matchup, rows)}

    def under(overrides: dict[str, Any], what: str) -> dict[str, Any]:
        if not overrides:
            return _rates(report)
        return _attempt(lambda: _rates(score(matchup.changed(overrides), seeds)), what)

    say("Baselines")
    report["baselines"] = {
        name: _attempt(lambda name=name: _baseline(matchup, name, rows), name)  # type: ignore[misc]
        for name in variants.BASELINES
    }
    say("Transfer")
    report["transfer"] = {
        driver: {track: under(a | b, f"{driver} on {track}") for track, b in tracks.items()}
        for driver, a in drivers.items()
    }
    say("Robustness")
    report["robustness"] = {
        name: {
            "label": label,
            "points": [{"value": v} | under(o, label) for v, o in points.items()],
        }
        for name, (label, points) in variants.robustness(scenario).items()
    }
    report["crashes"] = [_crash(matchup, one, tracks_played.index(one.track)) for one in won]
    return report | {"scenario": scenario.resolved(), "versions": versions()}
