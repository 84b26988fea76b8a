"""What the environment adapters share: a batch in which the caller drives some of the cars."""

import functools
import secrets
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from f110_sb3 import limits
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch, SavedBatch
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.render.painter import Painter
from f110_sb3.render.scene import Scene, Trail
from f110_sb3.render.window import Window
from f110_sb3.seeds import TRAINING
from f110_sb3.sim import streams
from f110_sb3.task.arena import Arena
from f110_sb3.task.parts import checked

RENDER_MODES = ["rgb_array", "human"]

Options = dict[str, Any] | None
Opponents = Mapping[int, Callable[[], object]]
"""For each car that an object of the caller's drives, a function that makes its batched driver."""


class Command(NamedTuple):
    """An action in physical units, which any car of a single world accepts: radians and m/s."""

    steer: float
    speed: float


def world_count(value: object, name: str) -> int:
    if not hasattr(value, "__index__") or not 1 <= value.__index__() <= limits.ENVS:
        raise UserError(f"{name} must be from 1 to the limit of {limits.ENVS:,}, not {value!r}")
    return int(value.__index__())


def first_seed(seed: int | None) -> int:
    """The given seed, checked, or else a random one among the training seeds."""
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
    """Refuse cars that one policy could not drive."""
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
    """A batch in which the caller drives ``cars``, and drivers take the others.

    Args:
        scenario: The task, and the other cars' drivers.
        worlds: How many there are.
        cars: The cars that the caller gives actions to.
        ego: A step lasts until this car decides again. With None, it is one control period.
        held_out: Whether to use the maps that are kept for evaluation.
        opponents: Drivers to use in place of the scenario's.
    """

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        cars: list[int],
        ego: int | None,
        held_out: bool = False,
        opponents: Opponents | None = None,
    ) -> None:
        drivers = {car: make() for car, make in (opponents or {}).items()}
        self.batch = Batch(scenario, worlds, external=cars, policies=drivers, held_out=held_out)
        self.arena = self.batch.arena
        self._ego = ego
        self._commands = list(self.batch.commands)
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
        """Set a car's next actions. Their leading shape, ``batch``, is (N,), or () for one."""
        if isinstance(actions, Command):
            self._commands[car][:] = checked(actions, (2,), self._sources[car])
        else:
            self.arena.decoders[car].decode(actions, batch, self._commands[car], self._sources[car])

    def step(self) -> None:
        for earned in self.rewards.values():
            earned.fill(0.0)
        self.batch.step(self._ego)

    def last_info(self, world: int, car: int) -> dict[str, Any]:
        info: dict[str, Any] = dict(self.arena.summary(world, car))
        if (error := self.batch.errors[world]) is not None:
            info["controller_error"] = dict(error)
        return info


def render_metadata(scenario: Scenario) -> dict[str, Any]:
    return {
        "render_modes": RENDER_MODES,
        "render_fps": max(round(1 / scenario.environment.period), 1),
    }


class View:
    """An environment's ``render``: frames of its first world, as arrays or in a window."""

    def __init__(self, batch: Batch, mode: str | None) -> None:
        if mode is not None and mode not in RENDER_MODES:
            raise UserError(f"unknown render_mode '{mode}'. {suggest(mode, RENDER_MODES)}")
        self._batch = batch
        self._mode = mode
        self._trail = Trail()
        self._window = None
        if mode == "human":
            self._window = Window(render_metadata(batch.scenario)["render_fps"])

    @functools.cached_property
    def _painter(self) -> Painter:
        return Painter(self._batch.scenario)

    def frame(self) -> NDArray:
        scene = Scene.of(self._batch)
        return self._painter.paint(scene, self._trail.extend(scene))

    def show_if_human(self) -> None:
        if self._window is not None and not self._window.closed:
            self._window.show(self.frame())

    def render(self) -> NDArray | None:
        if self._mode is None:
            warn("render() does nothing unless the environment is made with a render_mode")
        self.show_if_human()
        return self.frame() if self._mode == "rgb_array" else None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()


class BatchEnv:
    """The base of the adapters that own a batch.

    A copy or a pickle builds a new environment and loads the batch into it. An ordinary copy would
    turn the batch's views into separate arrays that never change again.
    """

    _arguments: tuple[object, ...]
    """The constructor's arguments after the scenario."""
    _copied: ClassVar[tuple[str, ...]]
    """The attributes that change, outside the batch."""

    def _own(self, driven: DrivenBatch, render_mode: str | None) -> None:
        self.driven = driven
        self.batch = driven.batch
        self.arena = driven.arena
        self.task = driven.batch.scenario
        # These adapters apply no `training.wrappers`, so neither must an evaluation of them.
        training = self.task.training.model_copy(update={"wrappers": []})
        self.scenario = self.task.model_copy(update={"training": training})
        self.view = View(self.batch, render_mode)
        self.render_mode = render_mode

    def _release(self) -> None:
        self.view.close()
        self.batch.close()

    def __reduce__(self) -> tuple[Any, ...]:
        own = {name: getattr(self, name) for name in ("scenario", *self._copied)}
        return type(self), (self.task, *self._arguments), (self.batch.save(), own)

    def __setstate__(self, state: tuple[SavedBatch, dict[str, object]]) -> None:
        batch, own = state
        self.batch.load(batch)
        vars(self).update(own)


def rebuild(env: Any, new: Any) -> None:
    """Make ``env`` play the task of ``new``, another environment of its class.

    A curriculum needs this in place, because SB3 and any wrappers hold on to ``env``. It keeps its
    ``scenario``, which is what evaluations play. ``reset`` must follow.
    """
    if (new.observation_space, new.action_space) != (env.observation_space, env.action_space):
        new.close()
        raise UserError("a curriculum stage cannot change the learner's observation or action")
    env.close()
    vars(env).update(vars(new), scenario=env.scenario)
