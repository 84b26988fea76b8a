"""``check``: find what is wrong with a controller, a scenario or a map before it costs a run."""

import json as json_format
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from f110_sb3.api.options import (
    AlgoOption,
    FileOption,
    MapOption,
    OverridesOption,
    PathLike,
    ScenarioOption,
    Text,
    at_most_one,
    verb,
)
from f110_sb3.errors import UserError

if TYPE_CHECKING:
    from f110_sb3.config.schema import Scenario
    from f110_sb3.evaluation.solo import SoloTrial


@dataclass(frozen=True)
class Check:
    """What was found. Input that is not valid raises ``UserError`` instead."""

    name: str
    lines: list[str]
    """The findings, in words."""
    solo: "SoloTrial | None"
    """How the scripted defender drives with no attacker, if there is one."""
    resolved: dict[str, Any] = field(repr=False)
    """The scenario with every default filled in, or the facts of the map."""
    document: str | None = field(repr=False)
    """``resolved`` as text, if JSON or YAML was asked for."""


def _show(result: Check) -> None:
    """The findings go to standard error, so that ``check NAME > FILE`` writes a scenario."""
    from f110_sb3.config.yaml_io import dump_yaml

    print(f"{result.name} is valid.", *result.lines, sep="\n", file=sys.stderr, flush=True)
    if result.document is not None:
        print(result.document.rstrip())
    elif sys.stdout.isatty():
        print("To see every setting, add --yaml.", file=sys.stderr)
    else:
        print(dump_yaml(result.resolved).rstrip())


def _start_training(scenario: "Scenario") -> None:
    """Build the env and the model, and take the first steps, as training would."""
    from f110_sb3.training.run import dry_run
    from f110_sb3.training.turns import dry_run_groups

    (dry_run_groups if scenario.agent_groups else dry_run)(scenario)


@verb(_show, uses_torch=True)
def check(
    target: Annotated[PathLike | None, Text("TARGET", positional=True)] = None,
    *,
    scenario: ScenarioOption = None,
    map: MapOption = None,
    overrides: OverridesOption = None,
    algo: AlgoOption = None,
    json: bool = False,
    yaml: bool = False,
    plot: FileOption = None,
) -> Check:
    """Validate a controller, a scenario or a map, and drive the defender alone.

    Args:
        target: A controller as for ``attack``, a scenario or a map. By default, ``gaplock``.
        scenario: The scenario to try a controller or a map in: a file or a built-in name.
        map: The map to try a controller or a scenario on: a file or a built-in name.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of the learning cars, as for ``train``.
        json: Print the resolved form as JSON.
        yaml: Print the resolved form as YAML. A pipe or a file gets this without asking.
        plot: Draw the map and some starts in this image file.
    """
    from f110_sb3.config import paths
    from f110_sb3.config.yaml_io import dump_yaml
    from f110_sb3.engine.scenario.load import learners, load_scenario
    from f110_sb3.evaluation import check as checking
    from f110_sb3.evaluation.controller_argument import controller_scenario, with_map
    from f110_sb3.models.params import check_params

    at_most_one(json=json or None, yaml=yaml or None)
    name = None if target is None else os.fspath(target)
    kind = "scenario" if name is None else checking.kind_of_target(name)
    if kind == "scenario" and name and scenario:
        raise UserError("give the scenario once: as the argument, or with --scenario")
    if kind == "map" and map:
        raise UserError("give the map once: as the argument, or with --map")

    source: Any = scenario or "gaplock"
    changes = with_map(overrides, map)
    if kind == "controller":
        source, changes = controller_scenario(name, scenario, map, overrides), {}
    elif kind == "map":
        map_file = paths.require(str(name), "map", zoo_folder="maps")
        changes = {"environment.map": str(map_file)} | changes
    elif name:
        source = name
    task = load_scenario(source, changes, algo, check_params)

    can_start = True
    if kind == "map":
        resolved = checking.describe_map(map_file, task)
        can_start = bool(resolved["centerline"] or task.environment.spawn_points)
    else:
        resolved = task.resolved()
        if learners(task):
            _start_training(task)
    lines, solo = checking.try_out(task, None if plot is None else Path(plot), can_start)
    document = None
    if json or yaml:
        document = json_format.dumps(resolved, indent=2) if json else dump_yaml(resolved)
    return Check(name or str(scenario or "gaplock"), lines, solo, resolved, document)
