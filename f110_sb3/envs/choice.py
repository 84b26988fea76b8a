"""Which adapter a scenario trains and is evaluated through."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import policy_cars
from f110_sb3.envs.driven import require_alike
from f110_sb3.envs.shared import SharedVecEnv, learners_env
from f110_sb3.envs.vec_env import ArenaVecEnv
from f110_sb3.errors import UserError
from f110_sb3.task.arena import Arena
from f110_sb3.task.rules import TASKS


def fits_batch(scenario: Scenario) -> bool:
    """Whether the arena alone gives the policy's observations and takes its actions."""
    return scenario.environment.id is None and not scenario.training.wrappers


def outcome_names(scenario: Scenario) -> tuple[str, ...]:
    foreign = scenario.environment.id is not None
    return ("terminated", "truncated") if foreign else TASKS[scenario.environment.task].outcomes


def policy_spaces(scenario: Scenario) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """What an actor observes and does."""
    if fits_batch(scenario):
        cars = policy_cars(scenario)
        arena = Arena(scenario, 1, cars, held_out=True)
        require_alike(arena, cars)
        return arena.observers[cars[0]].space, arena.decoders[cars[0]].space
    env = learners_env(scenario)
    env.close()
    return env.observation_space(env.possible_agents[0]), env.action_space(env.possible_agents[0])


def _adapter(scenario: Scenario) -> ArenaVecEnv | SharedVecEnv:
    training = scenario.training
    if training.vec_env == "native" and not fits_batch(scenario):
        raise UserError("training.vec_env: native cannot take wrappers or environment.id")
    if training.vec_env != "supersuit" and fits_batch(scenario):
        return ArenaVecEnv(scenario, training.n_envs)
    return SharedVecEnv(
        scenario, training.n_envs, "rgb_array" if scenario.rendering.enabled else None
    )


class TrainingEnv(VecEnvWrapper):
    """The VecEnv that a learner trains on. A curriculum can change the task underneath it."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(_adapter(scenario))
        self.rows_per_world = self.num_envs // scenario.training.n_envs

    @property
    def state_size(self) -> int:
        """Values in ``state()``."""
        env: Any = self.venv
        native = isinstance(env, ArenaVecEnv)
        return int((env.arena.global_space if native else env.first.unwrapped.state_space).shape[0])

    def switch(self, scenario: Scenario, seed: int) -> None:
        """``reset`` must follow."""
        new = _adapter(scenario)
        if (new.observation_space, new.action_space) != (self.observation_space, self.action_space):
            raise UserError("a curriculum stage cannot change the learner's observation or action")
        self.venv.close()
        self.venv = new
        self.seed(seed)

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.venv.step_wait()
