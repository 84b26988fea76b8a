"""The batch as a Gymnasium ``VectorEnv``, which is what ``gymnasium.make_vec`` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from f110_sb3.config.schema import Scenario
from f110_sb3.envs.copying import Rebuildable
from f110_sb3.envs.driven import DrivenBatch, Options, first_seed, world_seeds
from f110_sb3.envs.opponents import only_learner
from f110_sb3.envs.view import View, render_metadata
from f110_sb3.errors import UserError, suggest

Infos = dict[str, Any]


def _autoreset_mode(mode: str | AutoresetMode) -> AutoresetMode:
    names = [known.value for known in AutoresetMode]
    if not isinstance(mode, AutoresetMode) and mode not in names:
        raise UserError(f"unknown autoreset_mode '{mode}'. {suggest(mode, names)}")
    return AutoresetMode(mode)


def _columns(rows: list[Infos], ids: NDArray, worlds: int) -> Infos:
    """Some worlds' infos in Gymnasium's layout: an array for each key, with a mask at ``_key``."""
    infos: Infos = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row[key] for row in rows if key in row]
        having = ids if len(values) == len(rows) else ids[[key in row for row in rows]]
        if isinstance(values[0], dict):
            infos[key] = _columns(values, having, worlds)
        else:
            numeric = isinstance(values[0], int | float)
            infos[key] = np.zeros(worlds, type(values[0])) if numeric else np.empty(worlds, object)
            for world, value in zip(having.tolist(), values, strict=True):
                infos[key][world] = value
        infos[f"_{key}"] = np.zeros(worlds, bool)
        infos[f"_{key}"][having] = True
    return infos


class ArenaVectorEnv(Rebuildable, VectorEnv[NDArray, NDArray, NDArray]):
    _copied = ("_started",)

    def __init__(
        self,
        scenario: Scenario,
        worlds: int,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._arguments = (scenario, worlds, render_mode, autoreset_mode)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self._car = only_learner(scenario)
        self.driven = DrivenBatch(scenario, worlds, [self._car], self._car)
        self.arena = self.driven.arena
        self.batch = self.driven.batch
        self.view = View(self.batch, render_mode)
        self.render_mode = render_mode
        self.metadata = render_metadata(scenario) | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = worlds
        self.single_observation_space = self.arena.observers[self._car].space
        self.single_action_space = self.arena.decoders[self._car].space
        self.observation_space = batch_space(self.single_observation_space, worlds)
        self.action_space = batch_space(self.single_action_space, worlds)
        self._started = False

    def _seeds(self, seed: int | Sequence[int | None] | None) -> NDArray | None:
        if seed is None and self._started:
            return None
        if not isinstance(seed, Sequence | np.ndarray):
            return np.array(world_seeds(seed, self.num_envs))
        if len(seed) != self.num_envs:
            raise UserError(f"give one seed, or one for each of the {self.num_envs} environments")
        return np.array([first_seed(one) for one in seed])

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Options = None
    ) -> tuple[NDArray, Infos]:
        """``options`` may hold ``poses``, and ``reset_mask`` to reset only some of the worlds."""
        ids = np.arange(self.num_envs)
        if options and "reset_mask" in options:
            mask = np.asarray(options["reset_mask"])
            if mask.shape != ids.shape or mask.dtype != bool or not self._started:
                raise UserError(f"reset_mask takes {len(ids)} booleans, after one whole reset()")
            ids = ids[mask]
        seeds = self._seeds(seed)
        if isinstance(seed, int):
            super().reset(seed=seed)
        self.driven.reset(ids, None if seeds is None else seeds[ids], options)
        self._started = True
        self.view.show_if_human()
        return self.driven.observations[self._car].copy(), {}

    def step(self, actions: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray, Infos]:
        waiting = (~self.arena.active).nonzero()[0]
        if not self._started or (len(waiting) and self.autoreset_mode is AutoresetMode.DISABLED):
            raise UserError("some environments have no episode to step. Call reset() first.")
        self.driven.give(self._car, actions, (self.num_envs,))
        self.driven.step()
        observations = self.driven.observations[self._car]
        if len(waiting):
            self.driven.reset(waiting, None)
        terminated = ~self.arena.active
        truncated = np.zeros(self.num_envs, bool)
        infos: Infos = {}
        if len(ids := terminated.nonzero()[0]):
            rows = [self.driven.last_info(world, self._car) for world in ids.tolist()]
            for world in ids.tolist():
                truncated[world] = self.arena.is_truncated(world)
            terminated ^= truncated
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                pairs = zip(observations[ids], rows, strict=True)
                rows = [{"final_obs": seen, "final_info": row} for seen, row in pairs]
                self.driven.reset(ids, None)
            infos = _columns(rows, ids, self.num_envs)
        self.view.show_if_human()
        rewards = self.driven.rewards[self._car].copy()
        return observations.copy(), rewards, terminated, truncated, infos

    def render(self) -> tuple[Any, ...] | None:
        """World 0 alone: a tiling of hundreds would show nothing."""
        frame = self.view.render()
        return None if frame is None else (frame,)

    def close_extras(self, **kwargs: object) -> None:
        self.view.close()
        self.batch.close()
