"""Looking for trouble in a scenario before it costs a training run."""

import json
from pathlib import Path
from typing import Any, Literal

from f110_sb3.config import algorithms, paths
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import read_document
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.scenario.load import learners, policy_cars
from f110_sb3.engine.threat_model import ThreatModel
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation import solo
from f110_sb3.evaluation.episodes import make_batch
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.sim.maps.ros import read_map_file
from f110_sb3.task.arena import Arena

FAIR_CRASH_RATE = 0.01
_WORLDS = 2000
"""Starts sampled, which is enough to put some on each map of a pool."""
_RANGES = 4_000_000


def kind_of_target(name: str) -> Literal["controller", "scenario", "map"]:
    """What the argument of `check` is. An unknown name is taken for a scenario's."""
    if is_plugin(paths.with_entry_point(name)) or name.endswith((".py", ".zip")):
        return "controller"
    path = paths.find(name, zoo_folder="scenarios")
    if path is None:
        if paths.find(name, zoo_folder="maps") is not None:
            return "map"
        is_driver = algorithms.canonical(name) in DRIVERS or Path(name).is_dir()
        return "controller" if is_driver else "scenario"
    if path.suffix.lower() in (".png", ".pgm"):
        return "map"
    keys = read_document(path).data.keys()
    if keys & {"image", "resolution", "origin"}:
        return "map"
    return "controller" if "algorithm" in keys else "scenario"


def describe_map(path: Path, scenario: Scenario) -> dict[str, Any]:
    """The facts of a map file, as the scenario reads it."""
    track = load_tracks(scenario.environment)[0]
    line = track.centerline
    if line is None and scenario.environment.spawn_points is None:
        warn(
            f"{path} is neither a loop nor a corridor, so it has no centerline. To use it, set "
            "environment.spawn_points."
        )
    meta = read_map_file(path, scenario.environment.map_options)
    facts = meta.model_dump(exclude={"finish_line", "spawn_points", "start_poses"}) | {
        "name": track.name,
        "hash": track.digest,
        "size_m": [round(pixels * track.resolution, 2) for pixels in track.shape[::-1]],
        "wall_segments": len(track.segments),
        "centerline": line and {"closed": line.closed, "length_m": round(line.length, 2)},
        "finish_line": None if track.finish is None else track.finish.round(4).tolist(),
        "spawn_points": track.spawns,
    }
    return dict(json.loads(json.dumps(facts)))  # tuples become lists, which YAML can write


def try_out(
    scenario: Scenario, plot: Path | None, can_start: bool = True
) -> tuple[list[str], solo.SoloTrial | None]:
    """Place the cars and drive the defender alone. Returns the findings in words, and the trial."""
    if scenario.environment.id is not None:
        if plot is not None:
            raise UserError("--plot draws maps, and environment.id has none")
        return [], None
    arena = trial = None
    lines = []
    if can_start:
        if not learners(scenario):
            make_batch(Matchup("check", scenario, policy_cars(scenario)), 1).close()
        beams = max(scenario.lidar(name).beams for name in scenario.agents)
        arena = Arena(scenario, max(min(_WORLDS, _RANGES // beams), 1))
        check_shaping(arena)
        lines.append(f"threat model: {ThreatModel(scenario, policy_cars(scenario)[0])}")
        if (trial := check_fairness(scenario, diagnose=True)) is not None:
            lines += trial.lines()
    if plot is not None:
        from f110_sb3.evaluation.figures import plot_tracks  # training must not load Matplotlib

        plot_tracks(load_tracks(scenario.environment), arena, plot)
    return lines, trial


def check_fairness(
    scenario: Scenario, episodes: int = solo.EPISODES, diagnose: bool = False
) -> solo.SoloTrial | None:
    """Drive the scripted defender alone, if there is one, and warn if it does badly."""
    if solo.car_to_try(scenario) is None:
        return None
    seconds = solo.SECONDS * episodes / solo.EPISODES
    trial = solo.solo_trial(scenario, episodes, seconds, diagnose, check_repeats=True)
    if scenario.environment.task != "gaplock":
        return trial
    if trial.crash_share > FAIR_CRASH_RATE:
        advice = "Slow it down, or report strict_success_rate."
        warn(
            f"the defender crashes by itself on this map ({trial.crashes} of {trial.episodes} "
            "episodes), so a win may not be the attacker's doing. "
            + ("The last lines say more." if diagnose else advice)
        )
    if not diagnose and trial.call_seconds is not None and (trial.errors or not trial.moves):
        symptom = f"fails ({trial.errors[0]})" if trial.errors else "makes no progress"
        warn(f"alone, the defender {symptom}. The verb `check` looks for the reason.")
    return trial


def check_shaping(arena: Arena) -> None:
    """Warn if an attacker could earn more from its dense rewards than from a win."""
    for state in arena.states:
        if state.agent.role == "attacker":
            shaping, win, unbounded = arena.rewards[state.car].shaping_against_win("target_crash")
            if shaping >= win:
                warn(
                    f"{state.name}'s shaping can outweigh a win: it can pay {shaping:.1f} in an "
                    f"episode, and a win pays {win:g}. Raise terminal.target_crash, or lower the "
                    "dense terms or max_steps."
                )
            for name in unbounded:
                warn(
                    f"reward term '{name}' has no best(seconds), so it is not weighed against a win"
                )
