"""Loading a scenario: layers, defaults, then one validation."""

import copy
import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from f110_sb3.config import algorithms, paths
from f110_sb3.config.layers import Draft, Layer
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.environment import MapPool
from f110_sb3.config.trees import dig, leaves
from f110_sb3.config.yaml_io import Document, Key
from f110_sb3.controllers.inspection import with_workers
from f110_sb3.engine.scenario import defaults, validation
from f110_sb3.engine.scenario.drivers import check_driver
from f110_sb3.errors import UserError, warn
from f110_sb3.store.versions import SCENARIO
from f110_sb3.task.actions import top_speed
from f110_sb3.task.roles import roles_of
from f110_sb3.task.rules import TASKS

Source = str | os.PathLike[str] | Mapping[str, Any] | Document | Scenario
ParamsCheck = Callable[[Problems, Key, str, dict[str, Any]], None]
"""Validates a learner's parameters. It needs SB3, so the caller brings it."""
_UNSET = object()


def learners(scenario: Scenario) -> list[int]:
    """The cars that have a learning algorithm."""
    agents = scenario.agents.values()
    return [car for car, agent in enumerate(agents) if algorithms.is_learner(agent.algorithm)]


def policy_cars(scenario: Scenario) -> list[int]:
    """The cars that a policy drives and figures are about: the learners, or else the egos."""
    return learners(scenario) or roles_of(scenario).egos


def start_draft(source: Source) -> Draft:
    draft = Draft()
    if isinstance(source, Scenario):
        draft.add(Document("the scenario", source.resolved()))
    elif isinstance(source, Document):
        draft.add(source)
    elif isinstance(source, Mapping):
        draft.add_overrides(source, "the scenario")
    else:
        draft.add_file(paths.require(os.fspath(source), "scenario", zoo_folder="scenarios"))
    return draft


@dataclass(frozen=True)
class Request:
    """A scenario, and the layers that say which of its values the user chose."""

    scenario: Scenario
    layers: list[Layer] | None = None
    """None if the user chose every value."""

    def is_shipped_default(self, key: Key) -> bool:
        """Whether the value of ``key`` is a shipped one, and not the user's."""
        if self.layers is None:
            return False
        named = tuple(itertools.takewhile(lambda part: isinstance(part, str), key))
        for layer in reversed(self.layers):
            if dig(layer.data, named, _UNSET) is not _UNSET:
                return layer.shipped
        return named[0] in ("agents", "training") or named == ("experiment", "episodes")


def load_scenario(
    source: Source = "gaplock",
    overrides: Mapping[str, Any] | None = None,
    algorithm: str | None = None,
    check_params: ParamsCheck | None = None,
) -> Scenario:
    """``overrides`` has dotted keys. ``algorithm`` replaces that of the learning cars."""
    return load_request(source, overrides, algorithm, check_params).scenario


def load_request(
    source: Source = "gaplock",
    overrides: Mapping[str, Any] | None = None,
    algorithm: str | None = None,
    check_params: ParamsCheck | None = None,
) -> Request:
    """As ``load_scenario``, for a command that may find its folder already begun."""
    draft = start_draft(source)
    own_layers = len(draft.layers)
    draft.add_overrides(overrides or {})
    if algorithm is not None:
        cars = defaults.learners_or_egos(draft)
        draft.add_overrides({f"agents.{name}.algorithm": algorithm for name in cars}, "--algo")
    scenario = resolve(draft, own_layers, check_params)
    for index in range(len(scenario.curriculum)):
        stage_scenario(scenario, index)
    return Request(scenario, draft.layers)


def resolve(draft: Draft, own_layers: int, check_params: ParamsCheck | None = None) -> Scenario:
    """Finish a draft whose first ``own_layers`` layers come from the scenario's own files."""
    problems = draft.problems
    data = _with_defaults(draft, own_layers)
    task = TASKS.get(str(dig(data, ("environment", "task"))), TASKS["gaplock"])
    for name, agent in data["agents"].items() if isinstance(data["agents"], dict) else ():
        if not isinstance(agent, dict):
            continue
        key = ("agents", name)
        for section in ("observation", "reward"):
            validation.check_terms(problems, (*key, section), agent.get(section), task)
        if not defaults.learns(draft, name, agent.get("algorithm")):
            with with_workers(dig(data, ("training", "workers"))):
                check_driver(problems, key, agent)
        elif check_params is not None and isinstance(agent.get("params", {}), dict):
            check_params(problems, (*key, "params"), agent["algorithm"], agent.get("params", {}))
    defaults.equip_controllers(draft, data)
    _check_maps(problems, dig(data, ("environment", "map")))
    scenario = problems.validate(Scenario, data)
    if scenario is not None and not any(".algorithm: " in text for text in problems.messages):
        validation.check_agreement(problems, scenario)
    problems.raise_any()
    assert scenario is not None
    return _with_speed_limits(scenario)


def _with_defaults(draft: Draft, own_layers: int) -> dict[str, Any]:
    SCENARIO.upgrade(SCENARIO.stamped(draft.merged()), draft.place(()))  # refuses a later one
    replaced = defaults.forget_replaced_algorithms(draft, own_layers)
    written = draft.merged()
    if not written.get("resolved"):
        _warn_of_unused_spawns(written)
    cars = {"agents": defaults.default_cars(draft, written)}
    draft.layers.insert(0, Layer(draft.place(()), cars, shipped=True))
    data = draft.merged()
    for name, agent in data["agents"].items() if isinstance(data["agents"], dict) else ():
        if isinstance(agent, dict) and defaults.learns(draft, name, agent.get("algorithm")):
            with_params = name in replaced or not written.get("resolved")
            settings = defaults.learner_settings(data, name, with_params)
            draft.layers.insert(1, replace(settings, shipped=True))
            defaults.spell_params_one_way(draft, name)
    data = SCENARIO.upgrade(SCENARIO.stamped(draft.merged()), draft.place(()))
    if not isinstance(data.pop("resolved", False), bool):
        draft.problems.add(("resolved",), "expected true or false")
    return data


def _warn_of_unused_spawns(written: dict[str, Any]) -> None:
    pool = dig(written, ("environment", "spawn_pool"))
    if dig(written, ("environment", "spawn_points")):
        exact = "spawn_points"
    elif pool and isinstance(pool, list) and all(dig(entry, ("points",)) for entry in pool):
        exact = "spawn_pool"
    else:
        return
    for key, _ in leaves(written.get("agents")):
        if key[1:2] == ("spawn",) and key[2:3] != ("speed",):
            warn(f"agents.{key[0]}.spawn has no effect with environment.{exact}")


def _check_maps(problems: Problems, choice: Any) -> None:
    pool = choice.get("pool") if isinstance(choice, dict) else [choice]
    for name in pool if isinstance(pool, list) else ():
        if isinstance(name, str):
            with problems.at("environment", "map"):
                paths.require(name, "map", zoo_folder="maps")


def _with_speed_limits(scenario: Scenario) -> Scenario:
    """Write out the default limit of the learners and the egos, scripted or not."""
    agents, ego = dict(scenario.agents), TASKS[scenario.environment.task].ego
    for name, agent in agents.items():
        if agent.role == ego or algorithms.is_learner(agent.algorithm):
            limit = {"max_speed": top_speed(agent, scenario.vehicle(name))}
            agents[name] = agent.model_copy(
                update={"action": agent.action.model_copy(update=limit)}
            )
    return scenario.model_copy(update={"agents": agents})


def variant(scenario: Scenario, overrides: Mapping[str, Any], source: str = "override") -> Scenario:
    """The scenario's final task with some keys changed."""
    draft = start_draft(scenario.model_copy(update={"curriculum": []}))
    own_layers = len(draft.layers)
    draft.add_overrides(copy.deepcopy(dict(overrides)), source)
    return resolve(draft, own_layers)


def stage_scenario(scenario: Scenario, index: int) -> Scenario:
    """The task as it is trained during a stage of the curriculum, or after the last stage.

    An episode that can pay nothing more teaches nothing more, so in training it ends.
    """
    task = scenario if index >= len(scenario.curriculum) else _overridden_by_stage(scenario, index)
    environment = task.environment
    if (environment.id, environment.task, environment.wrong_way) != (None, "gaplock", "unpaid"):
        return task
    ending = environment.model_copy(update={"wrong_way": "ends"})
    return task.model_copy(update={"environment": ending})


def _overridden_by_stage(scenario: Scenario, index: int) -> Scenario:
    stage, source = scenario.curriculum[index], f"curriculum.{index}"
    if stage.until_success is None and index + 1 < len(scenario.curriculum):
        raise UserError(f"{source}: without until_success, the stages after it are never reached")
    staged = variant(scenario, stage.overrides, f"{source}.overrides")

    def fixed(version: Scenario) -> list[Any]:
        agents = [version.agents[f"car_{car}"] for car in learners(version)]
        model = [(a.algorithm, a.params, a.observation, a.frame_stack, a.role) for a in agents]
        sections = (version.experiment, version.training, version.wandb, version.rendering)
        return [*sections, version.environment.task, learners(version), model]

    if fixed(staged) != fixed(scenario):
        raise UserError(
            f"{source}.overrides: a stage can change the environment, the other cars and the "
            "rewards, but not the task, the learner, what it observes or how it is trained"
        )
    return staged


def map_names(scenario: Scenario) -> list[str]:
    """The map files that a scenario names."""
    choice = scenario.environment.map
    return list(choice.pool) if isinstance(choice, MapPool) else [choice]
