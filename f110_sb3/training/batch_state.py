"""Saving the training env's worlds in a checkpoint, and carrying on with them."""

import fnmatch
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch, SavedBatch
from f110_sb3.envs.vec_env import ArenaVecEnv, BatchVecEnv
from f110_sb3.errors import UserError, warn
from f110_sb3.store.chain import Data
from f110_sb3.task.snapshots import Snapshot

_FROM_THE_SEED = (
    "arena/boxes",
    "arena/timetables",
    "faults/errors",
    "*/randomize/*",
    "*/gap",
    "*/observation/frames",
    "*/observation/decided",
)
"""State that release 64756e8 did not store, and that is right as the episode's seed makes it.

A driver's gap and an unstacked observation are among it, as they are made anew before any use.
"""


def _batch(env: BatchVecEnv) -> Batch | None:
    """Only our own batch can be saved."""
    return env.batch if isinstance(env, ArenaVecEnv) else None


def capture(env: BatchVecEnv) -> Data | None:
    batch = _batch(env)
    if batch is None:
        return None
    saved = batch.save()
    return {"arrays": saved.arrays, "plugins": saved.plugins, "tracks": batch.track_sizes()}


def restore(env: BatchVecEnv, saved: Data | None, source: Path) -> bool:
    """Returns whether the episodes carry on. If not, new ones must be started."""
    batch = _batch(env)
    if batch is None:
        return False
    if saved is None:
        raise UserError(f"{source} holds no saved batch")
    if saved["tracks"] != batch.track_sizes():
        warn(f"the track is not as it was in {source}, so the episodes under way start again")
        return False
    try:
        if "released" in saved:
            batch.load(_completed(batch, saved))
        else:
            batch.load(SavedBatch(saved["arrays"], saved["plugins"]))
    except UserError as error:
        raise UserError(
            f"{source}: {error}. Start a new run from its weights with --checkpoint."
        ) from error
    return True


def _with_new_fields(old: NDArray, fresh: NDArray) -> NDArray:
    """A record whose fields are ``old``'s where it has them."""
    if old.dtype.names is None or old.shape != fresh.shape:
        return old
    merged = fresh.copy()
    for name in old.dtype.names:
        merged[name] = old[name]
    return merged


def _completed(batch: Batch, saved: Data) -> SavedBatch:
    """A batch of release 64756e8, with what has been declared since."""
    ids = np.arange(batch.arena.n)
    old: Snapshot = saved["arrays"]
    if len(old["arena/world"]) != len(ids):
        raise UserError(f"the saved batch has {len(old['arena/world'])} worlds, not {len(ids)}")
    batch.reset(ids, old["arena/world"]["seed"].copy())
    fresh = batch.snapshot(ids)
    arrays = {
        name: fresh[name] for wanted in _FROM_THE_SEED for name in fnmatch.filter(fresh, wanted)
    }
    arrays |= {name: _with_new_fields(array, fresh.get(name, array)) for name, array in old.items()}

    # Every car then decided once in a whole number of control periods.
    action_repeat = batch.arena.scenario.environment.action_repeat
    timetables = arrays["arena/timetables"]
    intervals = np.rint(timetables["decision_steps"] / action_repeat).astype(np.int64)
    periods = old["arena/episodes"]["periods"]
    timetables["decisions"] = -(-periods[:, None] // intervals)
    arrays["arena/clock"] = periods * action_repeat
    arrays["arena/due"] = periods[:, None] % intervals == 0
    for place, newest in saved["released"]["newest_frames"].items():
        on_a_decision = newest["periods"] % intervals[:, newest["car"]] == 0
        arrays[f"{place}/decided"] = on_a_decision & (newest["periods"] >= 0)
    return SavedBatch(arrays, saved["plugins"], decided=False)
