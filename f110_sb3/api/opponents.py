"""``OpponentWrapper``: from the PettingZoo environment of every car to a Gymnasium one of one."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3.config import algorithms, paths
from f110_sb3.config.lookup import blame
from f110_sb3.config.schema import Scenario
from f110_sb3.controllers.call_errors import command_from
from f110_sb3.engine.scenario.load import load_scenario, policy_cars
from f110_sb3.envs.gymnasium_envs import ArenaEnv
from f110_sb3.envs.parallel import ArenaParallelEnv, LearnersParallelEnv
from f110_sb3.errors import UserError, suggest
from f110_sb3.evaluation.controller_argument import algorithm_named
from f110_sb3.evaluation.matchup import DRIVEN_BY_AN_OBJECT
from f110_sb3.models.driver import ObservingDriver, PolicyDriver
from f110_sb3.models.policy import live_policy
from f110_sb3.task.actions import Decoder
from f110_sb3.task.parts import Part
from f110_sb3.task.state import State

_SCAN_NAMES = ("scan", "ranges")


def _new(given: Any) -> Any:
    """A new instance of a class, or a copy of an object. A function is its own copy."""
    return given() if inspect.isclass(given) else copy.deepcopy(given)


class _ControllerObject:
    """Calls ``method(scan, speed)`` on a new copy of a controller for each episode."""

    def __init__(self, controller: object, method: str) -> None:
        self._controller = controller
        self._method = method
        self._copies: dict[int, Any] = {}

    def reset(self, ids: NDArray) -> None:
        for world in ids.tolist():
            self._copies.pop(world, None)

    def act(self, state: State) -> NDArray:
        commands = np.zeros((state.n, 2))
        with blame(f"{state.name}'s controller"):
            for world in state.due.nonzero()[0].tolist():
                if world not in self._copies:
                    self._copies[world] = getattr(_new(self._controller), self._method)
                result = self._copies[world](state.scan[world].astype(float), state.speed[world])
                commands[world] = command_from(result)
        return commands


class _BatchedObject:
    """A copy of a batched driver, called with its results checked."""

    def __init__(self, driver: object) -> None:
        self._driver = _new(driver)

    def setup(self, state: State) -> None:
        self._part = Part(self._driver, f"{state.name}'s driver", False, state)
        self.reset = self._part.reset
        self.state_arrays = self._part.state_arrays

    def act(self, state: State) -> NDArray:
        return self._part.call(self._driver.act, (state.n, 2), state)


class _PolicyObject(ObservingDriver):
    """Gets each action from ``given(observation)``, or from ``given.predict`` with its state."""

    def __init__(self, given: Any) -> None:
        self._given = given
        self._states: dict[int, Any] = {}

    def reset(self, ids: NDArray) -> None:
        super().reset(ids)
        for world in ids.tolist():
            self._states.pop(world, None)

    def actions(self, ids: NDArray, observations: NDArray) -> object:
        with blame(self.source):
            return [self._action(*pair) for pair in zip(ids.tolist(), observations, strict=True)]

    def _action(self, world: int, observation: NDArray) -> object:
        if not hasattr(self._given, "predict"):
            return self._given(observation)
        action, self._states[world] = self._given.predict(
            observation, state=self._states.get(world), deterministic=True
        )
        return action


class _Opponents(dict[int, Callable[[], object]]):
    """Is pickled with its lambdas and local classes, so that ``SubprocVecEnv`` can send it back."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (cloudpickle.dumps(dict(self)),)


def _unpickled(data: bytes) -> _Opponents:
    return _Opponents(cloudpickle.loads(data))


def _inputs(given: Any, method: str) -> list[str]:
    """The parameters of a method that we would fill: the required ones, or a scan and a speed."""
    is_class = inspect.isclass(given)
    if method == "__call__" and not is_class:
        function = given if callable(given) else None
    else:
        function = getattr(given, method) if method in dir(given) else None
    if function is None:
        return []
    parameters = list(inspect.signature(function).parameters.values())[is_class:]
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if positional and positional[0].name in _SCAN_NAMES:
        return [p.name for p in positional[:2]]
    return [p.name for p in positional if p.default is p.empty]


def _driver_for(given: Any) -> Callable[[], object] | None:
    """What makes a driver of an object that is no SB3 model. None if it must go by its name."""
    if hasattr(given, "predict"):
        return functools.partial(_PolicyObject, given)
    for method in ("act", "__call__"):
        if len(_inputs(given, method)) == 2:
            return functools.partial(_ControllerObject, given, method)
    if _inputs(given, "act") == ["state"]:
        return functools.partial(_BatchedObject, given)
    takes = _inputs(given, "__call__")
    if len(takes) == 1 and takes[0] not in _SCAN_NAMES and not inspect.isclass(given):
        return functools.partial(_PolicyObject, given)
    return None


def _keys_for(car: str, given: Any) -> dict[str, Any]:
    """The scenario keys of a car whose driver has a name."""
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given)
        shipped = paths.find(f"{paths.ZOO_PREFIX}pretrained/{name}.zip")
        return {"algorithm": str(shipped) if shipped else algorithm_named(name)}
    module = inspect.getmodule(given)
    name = getattr(given, "__qualname__", "")
    # The user's script cannot be imported again: it would run.
    if getattr(module, name, None) is given and module and module.__name__ != "__main__":
        return {"algorithm": f"{module.__file__}:{name}"}
    raise UserError(
        f"opponents: {car}: cannot tell how to call {given!r:.60}. Give a model, a function of "
        "(observation) or of (scan, speed), or for any other controller, its class, from a file "
        "other than your script."
    )


def _learning_car(scenario: Scenario, opponents: Mapping[str, object]) -> str:
    for name in opponents.keys() - scenario.agents.keys():
        raise UserError(f"opponents: there is no '{name}'. {suggest(name, scenario.agents)}")
    free = [name for name in scenario.agents if name not in opponents]
    if len(free) > 1:
        free = [name for name in free if int(name.removeprefix("car_")) in policy_cars(scenario)]
    if len(free) != 1:
        raise UserError("opponents must name a driver for every car but the one that learns")
    return free[0]


class OpponentWrapper(ArenaEnv):
    """Cuts ``f110_sb3.parallel_env`` down to a Gymnasium environment of one learning car.

    The learner is the one car that ``opponents`` leaves out, and a step is one of its decisions.
    If several are left out, the scenario's own drivers take those that do not learn. Every car
    runs inside one batch, so this is as fast as ``gymnasium.make("F110Gaplock-v0")``.

    Args:
        env: From ``parallel_env``, with no wrapper around it. Only its settings are used.
        opponents: What drives each of the other cars, by its name. That is one of:

            - A name, as for ``attack``: ``"ftg"``, ``"file.py:Name"``, a zip or a run folder.
            - The car's scenario keys, such as ``{"algorithm": "ftg", "params": {"speed": 2}}``.
            - A model: anything with SB3's ``predict``. It acts deterministically.
            - A function from the car's observation to its action.
            - A controller: a function, class or object from ``(scan, speed)`` to
              ``(steer, speed)``. Each episode has a new copy.
    """

    def __init__(self, env: ParallelEnv, opponents: Mapping[str, object] | None = None) -> None:
        if not isinstance(env, ArenaParallelEnv):
            raise UserError(
                f"OpponentWrapper takes f110_sb3.parallel_env(...), not a {type(env).__name__}. "
                "Put Gymnasium wrappers around the result instead."
            )
        if not isinstance(opponents, Mapping | None):
            raise UserError("opponents must map cars to drivers, as in {'car_1': 'ftg'}")
        opponents = opponents or {}
        scenario = env.scenario
        learner = _learning_car(scenario, opponents)

        # The kind of action is written out, since by default it follows a car's algorithm.
        changes: dict[str, Any] = {}
        if not algorithms.is_learner(scenario.agents[learner].algorithm):
            changes[learner] = {"algorithm": "ppo", "action": _kind(env.action_space(learner))}
        drivers = _Opponents()
        for name, given in opponents.items():
            action = getattr(given, "action_space", None) or env.action_space(name)
            driver = _model_driver(env, name, given) or _driver_for(given)
            if driver is None:
                changes[name] = _keys_for(name, given)
            else:
                changes[name] = {"algorithm": DRIVEN_BY_AN_OBJECT, "action": _kind(action)}
                drivers[env.cars[name]] = driver
        task = load_scenario(scenario.model_copy(update={"agent_groups": {}}), {"agents": changes})
        super().__init__(LearnersParallelEnv(task, env.render_mode, opponents=drivers), drivers)


def _kind(action: spaces.Space[Any]) -> dict[str, bool]:
    return {"discrete": isinstance(action, spaces.Discrete)}


def _model_driver(env: ArenaParallelEnv, name: str, given: object) -> Callable[[], object] | None:
    """What makes a driver of an SB3 model, with its normalisation, frame stack and memory."""
    if not isinstance(given, BaseAlgorithm):
        return None
    agent = env.scenario.agents[name]
    action = agent.action.model_copy(update=_kind(given.action_space))
    decoder = Decoder(agent.model_copy(update={"action": action}), env.scenario.vehicle(name))
    policy = live_policy(given, env.observation_space(name), decoder.space)
    return functools.partial(PolicyDriver, policy)
