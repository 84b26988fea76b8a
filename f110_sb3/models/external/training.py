"""How a model was trained elsewhere, pieced together from its zip and the files beside it."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from f110_sb3.errors import UserError, warn
from f110_sb3.models.external import statistics
from f110_sb3.models.external.saved import Bounds, SavedModel
from f110_sb3.models.external.stacking import stacked_frames
from f110_sb3.models.external.zoo import find_zoo_run


class OutsideTraining:
    def __init__(self, saved: SavedModel, vecnormalize: Path | None) -> None:
        self._saved = saved
        self._vecnormalize = vecnormalize
        self.zoo = find_zoo_run(saved.path)
        if self.zoo is not None:
            self.zoo.require_no_wrappers()

    def frames(self, observation: spaces.Space[Any]) -> int:
        """How many observations ``VecFrameStack`` joined."""
        trained = self._saved.bounds("observation_space")
        if trained is None or not isinstance(observation, spaces.Box):
            return 1
        if len(observation.shape) > 1:
            return 1
        stated = self.zoo.frame_stack if self.zoo else 1
        return stacked_frames(self._saved.path, trained, Bounds.of(observation), stated)

    def check_bounds(self, observation: spaces.Space[Any], action: spaces.Space[Any]) -> None:
        """Bounds that differ are the trace of a wrapper, or of other settings."""
        path = self._saved.path
        trained = self._saved.bounds("action_space")
        if trained and isinstance(action, spaces.Box) and not trained.matches(Bounds.of(action)):
            raise UserError(
                f"{path} does not fit the scenario: it was trained with actions from {trained.low} "
                f"to {trained.high}, as a wrapper such as RescaleAction gives. Train without it."
            )
        trained = self._saved.bounds("observation_space")
        if trained is None or not isinstance(observation, spaces.Box):
            return
        ours = Bounds.of(observation).repeated(self.frames(observation))
        if trained.size != ours.size or trained.matches(ours):
            return
        if np.isinf(trained.low).all():
            raise UserError(
                f"{path} was trained on unbounded observations, as a wrapper such as Gymnasium's "
                "NormalizeObservation gives. That cannot be applied here: use VecNormalize."
            )
        warn(f"{path} was trained on observations with other bounds. Is this its scenario?")

    def normalization(self, observation: spaces.Space[Any]) -> dict[str, Any] | None:
        """Statistics for one frame, or for a whole stack if it was normalised after stacking."""
        frames = self.frames(observation)
        bounds = (
            Bounds.of(observation).tiled(frames) if isinstance(observation, spaces.Box) else None
        )
        inputs = statistics.trained_on(self._saved, bounds)
        found = statistics.statistics_for(self._saved.path, inputs, self.zoo, self._vecnormalize)
        if found is None:
            return None
        size = spaces.flatdim(observation)
        if len(found["mean"]) not in (size, size * frames):
            raise UserError(
                f"the VecNormalize statistics are for {len(found['mean'])} observations, and the "
                f"scenario has {size}. Give those of {self._saved.path} with --vecnormalize."
            )
        if isinstance(observation, spaces.Box) and len(observation.shape) > 1:
            found |= {k: np.reshape(found[k], observation.shape).tolist() for k in ("mean", "var")}
        return found
