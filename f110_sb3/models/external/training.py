"""How a model was trained elsewhere: its normalisation and its frame stack.

Both are worked out from the zip and the files beside it.
"""

import enum
import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from f110_sb3 import limits
from f110_sb3.config.text import read_bytes
from f110_sb3.errors import UserError, warn
from f110_sb3.models.external import safe_unpickle
from f110_sb3.models.external.saved import Bounds, SavedModel
from f110_sb3.models.external.zoo import ZooRun, find_zoo_run

_TELLING_VALUES = 16
"""With this many values that cannot be negative, a normalised observation leaves its bounds."""


class Inputs(enum.Enum):
    """What the network was fed in training."""

    RAW = enum.auto()
    NORMALIZED = enum.auto()
    UNTRAINED = enum.auto()
    UNKNOWN = enum.auto()


def trained_on(saved: SavedModel, bounds: Bounds | None) -> Inputs:
    """A zip keeps the last observation that the network saw, and one as the env gave it."""
    seen = saved.value("_last_obs")
    original = saved.value("_last_original_obs")
    if seen is None:
        return Inputs.UNTRAINED
    if original is None:
        return Inputs.RAW
    if bounds is not None and seen.size == len(seen) * bounds.size:
        # The zeros with which VecFrameStack pads are within bounds.
        bounds = Bounds(np.minimum(bounds.low, 0), np.maximum(bounds.high, 0))
        seen = seen.reshape(len(seen), -1)
        original = original.reshape(len(original), -1)
        original = np.tile(original, bounds.size // original.shape[1])
        if bounds.contains(seen):
            if np.count_nonzero(bounds.low == 0) >= _TELLING_VALUES:
                return Inputs.RAW
        elif bounds.contains(original):
            return Inputs.NORMALIZED
    # Off-policy learners keep both observations whatever the env. Others do under VecNormalize.
    return Inputs.UNKNOWN if saved.value("buffer_size") else Inputs.NORMALIZED


def read_statistics(path: Path) -> dict[str, Any] | None:
    """A file of ``VecNormalize.save`` as a manifest holds it. None if it scales only rewards."""
    wrapper = safe_unpickle.load(read_bytes(path, limits.ZIP_MEMBER_BYTES), path)
    if not isinstance(wrapper, safe_unpickle.Record) or wrapper.attribute("norm_obs") is None:
        raise UserError(f"{path} was not written by VecNormalize.save")
    if not wrapper.attribute("norm_obs"):
        return None
    moments = wrapper.attribute("obs_rms")
    if not isinstance(moments, safe_unpickle.Record):
        raise UserError(f"{path}: statistics for a Dict observation are not supported")
    mean = np.ravel(moments.attribute("mean")).astype(float)
    variance = np.ravel(moments.attribute("var")).astype(float)
    if not (np.isfinite(mean).all() and np.isfinite(variance).all()):
        raise UserError(f"{path}: the statistics hold NaN or infinity")
    return {
        "mean": mean.tolist(),
        "var": variance.tolist(),
        "count": float(moments.attribute("count")),
        "epsilon": float(wrapper.attribute("epsilon")),
        "clip": float(wrapper.attribute("clip_obs")),
    }


def _find_file(zip_path: Path, zoo: ZooRun | None) -> Path | None:
    """By the names that SB3's CheckpointCallback, RL Zoo and users' scripts give it."""
    stem = zip_path.stem
    checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", stem)
    names = (checkpoint, f"{stem}_vecnormalize", f"{stem}_vec_normalize", f"vecnormalize_{stem}")
    its_own = [zip_path.with_name(f"{name}.pkl") for name in names]
    if zoo is not None:
        its_own += [zoo.folder / "vecnormalize.pkl", zoo.folder / "vec_normalize.pkl"]
    for path in its_own:
        if path.is_file():
            return path
    beside = sorted(zip_path.parent.glob("*.pkl"))
    likely = [path for path in beside if re.search(r"vec_?norm", path.name, re.IGNORECASE)]
    if len(likely) > 1:
        raise UserError(
            f"{zip_path} was trained under VecNormalize, and several files beside it may hold its "
            f"statistics: {', '.join(path.name for path in likely)}. Choose with --vecnormalize."
        )
    if likely:
        warn(f"{zip_path} is normalised with {likely[0]}. For another file, give --vecnormalize.")
        return likely[0]
    return None


def statistics_for(
    zip_path: Path, inputs: Inputs, zoo: ZooRun | None, given: Path | None
) -> dict[str, Any] | None:
    """The statistics that the network needs, or None if it takes raw observations."""
    if zoo is not None and inputs in (Inputs.UNTRAINED, Inputs.UNKNOWN):
        inputs = Inputs.NORMALIZED if zoo.normalizes else Inputs.RAW
    if given is not None:
        statistics = read_statistics(given)
        if statistics and inputs is Inputs.RAW:
            raise UserError(
                f"{zip_path} was trained on raw observations. Leave out --vecnormalize."
            )
        return statistics
    if inputs in (Inputs.RAW, Inputs.UNTRAINED):
        return None
    if found := _find_file(zip_path, zoo):
        return read_statistics(found)
    if inputs is Inputs.NORMALIZED:
        raise UserError(
            f"{zip_path} was trained under VecNormalize, and without its statistics the score "
            "would be wrong. Give --vecnormalize FILE, the file that VecNormalize.save wrote."
        )
    warn(
        f"{zip_path} does not show whether it was trained under VecNormalize, and is taken not to "
        "have been. If it was, this score is wrong: give --vecnormalize FILE."
    )
    return None


def stacked_frames(path: object, trained: Bounds, scenario: Bounds, stated: int) -> int:
    """How many of the scenario's observations ``VecFrameStack`` joined into one input.

    Its bounds tell it from the scenario's own `frame_stack`, which starts an episode differently.
    ``stated`` is the number in RL Zoo's settings.
    """
    count, rest = divmod(trained.size, scenario.size)
    if rest or not count:
        return 1
    if count == 1:
        _require_no_double_stack(path, trained, scenario)
        return 1
    if count == stated:
        return count
    by_wrapper = trained.matches(scenario.repeated(count))
    by_scenario = trained.matches(scenario.tiled(count))
    if by_wrapper and not by_scenario:
        return count
    if by_scenario:
        doubt = ", or in VecFrameStack, which its bounds cannot show" if by_wrapper else ""
        raise UserError(
            f"{path} does not fit the scenario: it was trained on {count} frames, stacked by the "
            f"scenario{doubt}. For the scenario's stack, set agents.car_0.frame_stack={count}."
        )
    return 1


def _require_no_double_stack(path: object, trained: Bounds, scenario: Bounds) -> None:
    if trained.matches(scenario):
        return
    for count in range(2, scenario.size + 1):
        size = scenario.size // count
        frame = Bounds(scenario.low[:size], scenario.high[:size])
        if scenario.matches(frame.tiled(count)) and trained.matches(frame.repeated(count)):
            raise UserError(
                f"{path} was trained in VecFrameStack, which pads with zeros and is applied for "
                "you. Remove frame_stack from the scenario."
            )


class ExternalTraining:
    """The wrappers that a zip from elsewhere needs in order to act as it did in training."""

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
        inputs = trained_on(self._saved, bounds)
        found = statistics_for(self._saved.path, inputs, self.zoo, self._vecnormalize)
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
