"""What every environment adapter shares: a batch in which the caller drives some of the cars."""

import secrets
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3 import limits
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.errors import UserError
from f110_sb3.seeds import TRAINING
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.parts import checked

Options = dict[str, Any] | None


class Command(NamedTuple):
    """An action in physical units, which any car of a single world accepts: radians and m/s."""

    steer: float
    speed: float


def world_count(value: object, name: str) -> int:
    if not hasattr(value, "__index__") or not 1 <= value.__index__() <= limits.ENVS:
        raise UserError(f"{name} must be from 1 to the limit of {limits.ENVS:,}, not {value!r}")
    return int(value.__index__())


def first_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(52) + TRAINING
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise UserError(f"a seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


def world_seeds(seed: int | None, worlds: int) -> list[int]:
    """The first episode of each world. World 0 plays ``seed``; seeds 0 and 1 share no other."""
    seed = first_seed(seed)
    derived = np.random.SeedSequence(seed).generate_state(worlds, np.uint64) >> np.uint64(12)
    return [seed, *(derived[1:].astype(np.int64) + TRAINING).tolist()]


def with_state(observation: spaces.Box, state: spaces.Box) -> spaces.Box:
    """The space of an observation followed by ``state()``, for a central critic."""
    low = np.append(observation.low, state.low).astype(np.float32)
    high = np.append(observation.high, state.high).astype(np.float32)
    return spaces.Box(low, high)


def require_alike(arena: Arena, cars: list[int]) -> None:
    kinds = [
        (arena.observers[car].space, arena.decoders[car].space, arena.states[car].decision_steps)
        for car in cars
    ]
    if any(kind != kinds[0] for kind in kinds):
        raise UserError(
            "the learning cars share one policy, so their observation, kind of action and "
            "decision_rate must be the same"
        )


class DrivenBatch:
    """The scenario's own drivers take every car but ``cars``."""

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        cars: list[int],
        ego: int | None,
        held_out: bool = False,
    ) -> None:
        """A step lasts until the car ``pacer`` decides again, or else for a control period."""
        self.batch = Batch(scenario, worlds, external=cars, held_out=held_out)
        self.arena = self.batch.arena
        self._pacer = ego
        self._wanted = list(self.batch.commands)
        self._sources = [f"the action of {name}" for name in scenario.agents]
        self.observations = {car: self.arena.observers[car].frames for car in cars}
        """Each car's live (N, size) array."""
        self.rewards = {car: self.arena.rewards[car].earned for car in cars}
        """Each car's live (N,) array, for the last step."""

    def reset(self, ids: NDArray, seeds: NDArray | None, options: Options = None) -> None:
        """Without ``seeds``, each world plays the episode that follows its last.

        ``options`` may hold ``poses``: [x, y, yaw] for each car.
        """
        if seeds is None:
            seeds = streams.following(self.arena.states[0].seed[ids])
        poses = None
        if options and options.get("poses") is not None:
            one = checked(options["poses"], (len(self.arena.states), 3), "options['poses']")
            poses = np.tile(one, (len(ids), 1, 1))
        self.batch.reset(ids, seeds, poses)

    def give(self, car: int, actions: object, batch: tuple[int, ...]) -> None:
        """``batch`` is the shape of the actions' leading axes: (N,), or () in a single world."""
        if isinstance(actions, Command):
            self._wanted[car][:] = checked(actions, (2,), self._sources[car])
        else:
            self.arena.decoders[car].decode(actions, batch, self._wanted[car], self._sources[car])

    def step(self) -> None:
        for earned in self.rewards.values():
            earned.fill(0.0)
        self.batch.step(self._pacer)

    def last_info(self, world: int, car: int) -> dict[str, Any]:
        info: dict[str, Any] = dict(self.arena.summary(world, car))
        if (error := self.batch.errors[world]) is not None:
            info["controller_error"] = dict(error)
        return info
