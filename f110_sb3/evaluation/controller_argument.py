"""What a CONTROLLER argument stands for: a scenario with that controller as its defender.

Importing this loads no learning library.
"""

import copy
import os
from collections.abc import Mapping
from pathlib import Path

from f110_sb3.config import algorithms, paths, trust
from f110_sb3.config.layers import Draft
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.controller import Controller
from f110_sb3.config.trees import dig
from f110_sb3.config.yaml_io import Document, read_document
from f110_sb3.controllers.inspection import controller_in
from f110_sb3.drivers.table import DRIVERS
from f110_sb3.engine.scenario import defaults
from f110_sb3.engine.scenario.load import Source, resolve, start_draft
from f110_sb3.errors import UserError, suggest
from f110_sb3.store.files import slug

PathLike = str | os.PathLike[str]


def controller_scenario(
    controller: PathLike | None,
    scenario: Source | None = None,
    map: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
) -> Scenario:
    """The scenario for ``CONTROLLER [--scenario S] [--map M] [--set ...]``.

    Args:
        controller: ``file.py``, ``file.py:Name``, a YAML file, a zip or a built-in driver. None
            keeps the scenario's own defender.
        scenario: By default ``gaplock``.
        map: Replaces the scenario's map.
        overrides: Dotted keys, applied last.
    """
    return resolve(*controller_draft(controller, scenario, with_map(overrides, map)))


def with_map(overrides: Mapping[str, object] | None, map: PathLike | None) -> dict[str, object]:
    """The overrides, with ``--map`` as the key that it stands for."""
    return dict(overrides or {}) | ({} if map is None else {"environment.map": os.fspath(map)})


def controller_draft(
    controller: PathLike | None, scenario: Source | None, overrides: Mapping[str, object]
) -> tuple[Draft, int]:
    """The layers of that scenario, and how many of them come from its own files."""
    draft = start_draft(scenario or "gaplock")
    trust.allow(draft.merged())
    own_layers = len(draft.layers)
    if controller is not None:
        _add_controller(draft, os.fspath(controller), overrides)
    draft.add_overrides(overrides)
    trust.allow(*(layer.data for layer in draft.layers))
    return draft, own_layers


def folder_name(controller: PathLike) -> str:
    """The argument, shortened to name a folder."""
    return slug(Path(os.fspath(controller).rpartition(":")[2]).stem)


def _add_controller(draft: Draft, controller: str, overrides: Mapping[str, object]) -> None:
    defender = defaults.draft_roles(draft).defender
    if defender is None or dig(draft.merged(), ("environment", "task"), "gaplock") != "gaplock":
        raise UserError("CONTROLLER needs a gaplock scenario, and this one has no defender")
    car = f"car_{defender}"
    if controller.lower().endswith((".yaml", ".yml")):
        _add_yaml(draft, paths.require(controller, "controller file"), car)
    else:
        # Finding the one controller in a file means importing it, which these keys may affect.
        overridden = copy.deepcopy(draft)
        overridden.add_overrides(overrides)
        section = dig(overridden.merged(), ("agents", car, "controller"), {})
        keys = Problems(lambda key: "").validate(Controller, section)  # resolving reports mistakes
        algorithm = algorithm_named(controller, keys)
        draft.add_overrides({f"agents.{car}.algorithm": algorithm}, "CONTROLLER")


def algorithm_named(controller: str, keys: Controller | None = None) -> str:
    """The value of the ``algorithm`` key for a CONTROLLER argument that is no YAML file."""
    controller = paths.with_entry_point(controller)
    if is_plugin(controller) or algorithms.canonical(controller) in DRIVERS:
        return controller
    if controller.endswith(".py"):
        trust.allow(controller)
        return controller_in(Path(controller), keys)
    if controller.endswith(".zip") or Path(controller).is_dir():
        return str(find_zip(controller))
    raise UserError(
        f"CONTROLLER '{controller}' is not file.py, file.py:Name, node.cpp, a launch file, a YAML "
        f"file, a zip or a built-in driver. {suggest(controller, DRIVERS)}"
    )


def _add_yaml(draft: Draft, path: Path, car: str) -> None:
    """The file holds the keys of the defender's car, or else a whole scenario."""
    document = read_document(path)
    if "algorithm" in document.data:
        lines = {("agents", car, *key): line for key, line in document.lines.items()}
        draft.problems.messages += document.problems
        draft.add(Document(document.name, {"agents": {car: document.data}}, lines), path.parent)
    elif {"agents", "includes"} & document.data.keys():
        draft.add_file(path)
    else:
        raise UserError(f"{path} names no controller. Add a line: algorithm: file.py:Name")


def find_zip(name: str) -> Path:
    """A zip, a run folder's best model, or a shipped model by name."""
    tried = (name, f"{name}/best_model.zip", f"{name}/model.zip", f"{name}.zip")
    for candidate in (*tried, f"{paths.ZOO_PREFIX}pretrained/{name}.zip"):
        if (path := paths.find(candidate)) is not None:
            return path
    if Path(name).is_dir():
        zips = sorted(Path(name).glob("*.zip"))
        if len(zips) == 1:  # as in a folder of RL Zoo's, where it is named for the env
            return zips[0].absolute()
        others = f". Name one of its zips, such as {zips[0]}" if zips else " yet"
        raise UserError(f"{name} holds no best_model.zip or model.zip{others}")
    shipped = [path.stem for path in (paths.ZOO / "pretrained").glob("*.zip")]
    raise UserError(
        f"'{name}' is not a zip, a run folder or a baseline. {suggest(name, [*DRIVERS, *shipped])}"
    )
