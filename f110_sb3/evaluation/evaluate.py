"""Scoring a policy on a fixed set of seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from f110_sb3.config.schema import Scenario
from f110_sb3.envs.choice import fits_batch, outcome_names
from f110_sb3.errors import warn
from f110_sb3.evaluation.episodes import Player, Row, Watcher
from f110_sb3.evaluation.intervals import wilson
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.scenario.load import variant
from f110_sb3.task.arena import Arena

REPORT_FORMAT = 1


def is_attack(matchup: Matchup) -> bool:
    roles = {matchup.scenario.agents[f"car_{car}"].role for car in matchup.cars}
    return fits_batch(matchup.scenario) and roles == {"attacker"}


def without_attackers(scenario: Scenario) -> Matchup:
    names = [name for name, agent in scenario.agents.items() if agent.role == "attacker"]
    alone = variant(scenario, {f"agents.{name}.algorithm": "absent" for name in names})
    return Matchup("absent", alone, [list(scenario.agents).index(names[0])])


def alone_figures(scenario: Scenario, seeds: Sequence[int]) -> dict[str, Any]:
    """The first defender's figures with no attacker on the track."""
    cars = summarise(scenario, Player(without_attackers(scenario)).play(seeds))["cars"]
    return next(car for car in cars.values() if car["role"] == "defender")


def attribute(matchup: Matchup, rows: list[Row]) -> None:
    """Mark each row ``strict`` or not, by replaying the wins with the attackers removed."""
    wins = [row for row in rows if row["is_success"]]
    replays = Player(without_attackers(matchup.scenario)).play([row["seed"] for row in wins])
    for row, alone in zip(wins, replays, strict=True):
        row["crashes_alone"] = alone["outcome"] == "target_crash"
    for row in rows:
        # Any touch is a crash of both cars, so a whole attacker has touched nothing.
        row["strict"] = row["is_success"] and row["survived"] and not row["crashes_alone"]


def _rate(name: str, flags: Sequence[bool]) -> dict[str, Any]:
    return {
        f"{name}_rate": sum(flags) / len(flags),
        f"{name}_interval": wilson(sum(flags), len(flags)),
    }


def _car_figures(scenario: Scenario, name: str, rows: list[Row]) -> dict[str, Any]:
    own = [row["cars"][name] for row in rows]
    laps = [time for car in own for time in car["lap_times"]]
    return {
        "role": scenario.agents[name].role,
        "success_rate": float(np.mean([car["is_success"] for car in own])),
        "crash_rate": float(np.mean([car["contact"] != "none" for car in own])),
        "mean_return": float(np.mean([car["return"] for car in own])),
        "pace": sum(car["progress"] for car in own) / sum(row["seconds"] for row in rows),
        "laps": len(laps),
        "mean_lap_time": float(np.mean(laps)) if laps else None,
        "best_lap_time": min(laps, default=None),
    }


def summarise(scenario: Scenario, rows: list[Row]) -> dict[str, Any]:
    returns, outcomes = [row["return"] for row in rows], [row["outcome"] for row in rows]
    report = {"format": REPORT_FORMAT, "episodes": len(rows), "seed": rows[0]["seed"]}
    report |= _rate("success", [row["is_success"] for row in rows])
    if "strict" in rows[0]:
        report |= _rate("strict_success", [row["strict"] for row in rows])
    names = dict.fromkeys([*outcome_names(scenario), *outcomes])
    report["outcomes"] = {name: outcomes.count(name) for name in names}
    report |= {"mean_return": float(np.mean(returns)), "std_return": float(np.std(returns))}
    report["mean_steps"] = float(np.mean([row["steps"] for row in rows]))
    if "cars" in rows[0]:
        report["cars"] = {name: _car_figures(scenario, name, rows) for name in scenario.agents}
    return report | {"rows": rows}


def threat_model(scenario: Scenario, car: int) -> dict[str, Any]:
    """What a car knows, how fast it may go, and how often it decides."""
    arena, environment = Arena(scenario, 1, [car], held_out=True), scenario.environment
    return {
        "observes": "target_pose" if arena.observers[car].sees_target else "lidar_only",
        "max_speed": float(arena.decoders[car].high[1]),
        "decision_rate": 1 / (environment.period * arena.states[car].interval),
    }


def _warn_of_weak_evidence(matchup: Matchup, rows: list[Row]) -> None:
    distinct = {(row["outcome"], row["steps"], row["return"]) for row in rows}
    if len(rows) > len(distinct) == 1 and matchup.policy and not matchup.scenario.environment.id:
        warn(
            f"all {len(rows)} episodes are identical, so they count as one. Remove spawn_points, "
            "or add lidar_noise."
        )
    chosen = matchup.manifest and matchup.manifest.selection
    if chosen and any(0 <= row["seed"] - chosen.first_seed < chosen.episodes for row in rows):
        warn("these seeds chose this model during training, so its score on them is optimistic")


def score(matchup: Matchup, seeds: Sequence[int], watch: Watcher | None = None) -> dict[str, Any]:
    """Outcomes, and for an attack also strict wins."""
    attack = is_attack(matchup)
    rows = Player(matchup).play(seeds, watch, aftermath=attack)
    if attack:
        attribute(matchup, rows)
    return summarise(matchup.scenario, rows)


def evaluate(
    matchup: Matchup, seeds: Sequence[int], watch: Watcher | None = None
) -> dict[str, Any]:
    """The report that ``evaluate --json`` writes."""
    report: dict[str, Any] = {"policy": matchup.label} | score(matchup, seeds, watch)
    _warn_of_weak_evidence(matchup, report["rows"])
    if matchup.policy is not None and fits_batch(matchup.scenario):
        report["threat_model"] = threat_model(matchup.scenario, matchup.cars[0])
    return report
