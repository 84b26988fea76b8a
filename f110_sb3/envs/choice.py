"""Which adapter a scenario trains and is evaluated through."""

from typing import Any

from gymnasium import spaces

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import require_alike
from f110_sb3.envs.vec_env import ArenaVecEnv, BatchVecEnv
from f110_sb3.envs.wrapped import WrappedVecEnv, learners_env
from f110_sb3.errors import UserError
from f110_sb3.task.arena import Arena
from f110_sb3.task.rules import TASKS


def fits_batch(scenario: Scenario) -> bool:
    """Whether the batch alone gives the policy's observations and takes its actions."""
    return scenario.environment.id is None and not scenario.training.wrappers


def outcome_names(scenario: Scenario) -> tuple[str, ...]:
    foreign = scenario.environment.id is not None
    return ("terminated", "truncated") if foreign else TASKS[scenario.environment.task].outcomes


def policy_spaces(scenario: Scenario) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """The observation and action spaces of the scenario's policy."""
    if fits_batch(scenario):
        cars = policy_cars(scenario)
        arena = Arena(scenario, 1, cars, held_out=True)
        require_alike(arena, cars)
        return arena.observers[cars[0]].space, arena.decoders[cars[0]].space
    env = learners_env(scenario)
    env.close()
    return env.observation_space(env.possible_agents[0]), env.action_space(env.possible_agents[0])


def training_env(scenario: Scenario, stage: Scenario) -> BatchVecEnv:
    """The VecEnv that ``scenario`` trains on, which begins by playing ``stage``."""
    training = scenario.training
    if training.vec_env == "native" and not fits_batch(scenario):
        raise UserError("training.vec_env: native cannot take wrappers or environment.id")
    env: BatchVecEnv
    if training.vec_env != "supersuit" and fits_batch(scenario):
        env = ArenaVecEnv(stage, training.n_envs)
    else:
        render_mode = "rgb_array" if scenario.rendering.enabled else None
        env = WrappedVecEnv(stage, training.n_envs, render_mode)
    env.scenario = scenario
    return env
