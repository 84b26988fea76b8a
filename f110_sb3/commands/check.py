"""``f110-sb3 check``. The resolved form goes to standard output, and all else to standard error."""

import json
import sys
from argparse import Namespace
from typing import Any, NamedTuple

from f110_sb3.config import paths
from f110_sb3.config.layers import parse_assignments
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import dump_yaml, read_document
from f110_sb3.engine.scenario.load import learners, load_scenario, policy_cars
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation import check
from f110_sb3.evaluation.episodes import seat
from f110_sb3.evaluation.evaluate import threat_model
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.track_plots import plot_tracks
from f110_sb3.models.dry_run import rehearse
from f110_sb3.models.params import check_params
from f110_sb3.models.shared_settings import borrowed_torch
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.sim.maps.ros import read_map_file
from f110_sb3.task.arena import Arena
from f110_sb3.training.run import Run, shared_learner

_WORLDS = 2000
"""Starts sampled, which is enough to put some on each map of a pool."""
_RANGES = 4_000_000


class _Findings(NamedTuple):
    resolved: dict[str, Any]
    lines: list[str]


def _is_map(name: str) -> bool:
    path = paths.find(name, shelf="scenarios")
    if path is None:
        return paths.find(name, shelf="maps") is not None
    image = path.suffix.lower() in (".png", ".pgm")
    return image or bool({"image", "resolution", "origin"} & read_document(path).data.keys())


def _try_out(scenario: Scenario, options: Namespace, can_start: bool) -> list[str]:
    """Returns the lines that say what was found."""
    arena = None
    lines = []
    if can_start:
        beams = max(scenario.lidar(name).beams for name in scenario.agents)
        arena = Arena(scenario, max(min(_WORLDS, _RANGES // beams), 1))
        check.check_shaping(arena)
        threat = threat_model(scenario, policy_cars(scenario)[0])
        lines.append(
            f"threat model: observes {threat['observes']}, drives at up to "
            f"{threat['max_speed']:g} m/s, decides at {threat['decision_rate']:.3g} Hz"
        )
        if (trial := check.check_fairness(scenario, diagnose=True)) is not None:
            lines += trial.lines()
    if options.plot is not None:
        plot_tracks(load_tracks(scenario.environment), arena, options.plot)
    return lines


def _start_training(scenario: Scenario) -> None:
    """Build the env and the model, and take the first steps, as training would."""
    with borrowed_torch(scenario.training.torch_threads):
        run = Run(scenario)
        try:
            rehearse(run.model, shared_learner(scenario)[0])
        finally:
            run.close()


def _check_map(name: str, options: Namespace) -> _Findings:
    path = paths.require(name, "map", shelf="maps")
    overrides = {"environment.map": str(path)} | parse_assignments(options.set)
    scenario = load_scenario(options.scenario or "gaplock", overrides, options.algo, check_params)
    track = load_tracks(scenario.environment)[0]
    can_start = track.centerline is not None or scenario.environment.spawn_points is not None
    if not can_start:
        warn(
            f"{path} is neither a loop nor a corridor, so it has no centerline. To use it, set "
            "environment.spawn_points."
        )
    lines = _try_out(scenario, options, can_start)
    meta = read_map_file(path, scenario.environment.map_options)
    facts = meta.model_dump(exclude={"finish_line", "spawn_points", "start_poses"})
    return _Findings(json.loads(json.dumps(facts | check.describe_track(track))), lines)


def _check_scenario(name: str, options: Namespace) -> _Findings:
    scenario = load_scenario(name, parse_assignments(options.set), options.algo, check_params)
    if learners(scenario):
        _start_training(scenario)
    else:
        seat(Matchup(name, scenario, policy_cars(scenario)), 1).close()
    if scenario.environment.id is None:
        return _Findings(scenario.resolved(), _try_out(scenario, options, can_start=True))
    if options.plot is not None:
        raise UserError("--plot draws maps, and environment.id has none")
    return _Findings(scenario.resolved(), [])


def run(options: Namespace) -> None:
    is_map = options.target is not None and _is_map(options.target)
    if options.target and options.scenario and not is_map:
        raise UserError("give the scenario once: as the argument, or with --scenario")
    name = options.target or options.scenario or "gaplock"
    resolved, lines = (_check_map if is_map else _check_scenario)(name, options)
    print(json.dumps(resolved, indent=2) if options.json else dump_yaml(resolved).rstrip())
    sys.stdout.flush()
    print(f"{name} is valid.", *lines, sep="\n", file=sys.stderr)
