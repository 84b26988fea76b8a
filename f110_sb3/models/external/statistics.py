"""Whether a model was trained under ``VecNormalize``, and the statistics if it was."""

import enum
import re
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3 import limits
from f110_sb3.config.text import read_bytes
from f110_sb3.errors import UserError, warn
from f110_sb3.models.external import safe_unpickle
from f110_sb3.models.external.saved import Bounds, SavedModel
from f110_sb3.models.external.zoo import ZooRun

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
