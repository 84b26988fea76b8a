"""From the checkpoints of release 64756e8 to version 2.

That release walked the attributes of a running batch, and stored all that it met as a tree. The
tables here say which of those are state and what they are called today. The rest were settings or
scratch space. Anything in neither list is an error.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.errors import UserError
from f110_sb3.store.chain import Data

_WORLDS = ("world", "car", "state", "vehicle", "history", "lap_ends", "scans")
"""The simulator's arrays, which were stored by position."""
_REWARD_MEMORY = {
    "streak": "streak",
    "room": "room",
    "speed": "last_speed",
    "gained": "gained",
}
"""An attribute of a built-in reward term, and today's name for it."""
_NOT_STATE = {
    "batch": "",
    "arena": "scenario n task spawner rules commands states decoders global_space _step _deadline",
    "simulator": "settings tracks atlas lidar angles until _work _team _ranges",
    "observer": "state _low _high _ends stack space",
    "reward": "state _paid _scales _timed",
    "seat": "state _thresholds _absent",
}
_TRACK_OUTLINE = ("rows", "columns", "nodes")


def _attributes(tree: Any) -> Data:
    return tree["object"]


def _state_of(tree: Any, part: str, names: Iterable[str]) -> Data:
    """The attributes of one of the batch's parts, which must be those that the tables list."""
    found = _attributes(tree)
    if missing := [name for name in names if name not in found]:
        raise UserError(f"the saved {part} lacks {', '.join(missing)}")
    if unknown := sorted(found.keys() - {*names, *_NOT_STATE[part].split()}):
        raise UserError(f"the saved {part} has unknown state: {', '.join(unknown)}")
    return found


@dataclass
class _Batch:
    arrays: dict[str, NDArray] = field(default_factory=dict)
    plugins: Data = field(default_factory=dict)
    newest_frames: Data = field(default_factory=dict)
    """For each stack of frames: its car, and the control period of its newest frame."""

    def add_terms(self, terms: Any, owner: str) -> dict[str, Data]:
        """Keep the plug-ins among ``terms``, and return the attributes of the others."""
        built_in = {}
        for name, tree in terms["dict"]:
            part = _attributes(tree)
            if part["trusted"]:
                built_in[name] = _attributes(part["instance"])
            else:
                self.plugins[f"{owner}/{name}"] = part["instance"]
        return built_in

    def add_observer(self, tree: Any, car: int, owner: str, place: str) -> None:
        """``owner`` names its plug-ins, and ``place`` its arrays."""
        observer = _state_of(tree, "observer", ("terms", "_frames", "_seen"))
        self.add_terms(observer["terms"], owner)
        if observer["stack"] > 1:
            frames = observer["_frames"]
            self.arrays[f"{place}/frames"] = frames.reshape(len(frames), -1)
            self.newest_frames[place] = {"car": car, "periods": observer["_seen"]}

    def add_reward(self, tree: Any, owner: str) -> None:
        reward = _state_of(tree, "reward", ("terms", "totals"))
        self.arrays[f"arena/{owner}/totals"] = reward["totals"].T
        for name, term in self.add_terms(reward["terms"], owner).items():
            for attribute in term.keys() & _REWARD_MEMORY.keys():
                memory = term[attribute]
                if isinstance(memory, dict):  # a rate of change, which remembers its last value
                    memory = _attributes(memory)["last"]
                self.arrays[f"arena/{owner}/{name}/{_REWARD_MEMORY[attribute]}"] = memory

    def add_driver(self, tree: Any, car: int, name: str) -> None:
        driver = _attributes(tree)
        if "controllers" in driver:
            rows = [{"released": controller} for controller in driver["controllers"]["list"]]
            self.arrays[f"{name}/controller"] = np.fromiter(rows, object)
            return
        part = _attributes(driver["part"])
        if not part["trusted"]:
            self.plugins[name] = part["instance"]
        elif "observer" in (policy := _attributes(part["instance"])):
            observation = f"{name}/observation"
            self.add_observer(policy["observer"], car, observation, observation)
            self.arrays[f"{name}/memory"] = np.moveaxis(policy["memory"], 2, 0)


def _batch(tree: Any) -> Data:
    saved = _state_of(tree, "batch", ("arena", "seats"))
    arena_state = ("simulator", "episodes", "relative", "observers", "rewards", "_judged")
    arena = _state_of(saved["arena"], "arena", arena_state)
    simulator = _state_of(arena["simulator"], "simulator", ("worlds", "commands"))

    batch = _Batch()
    for name, array in zip(_WORLDS, simulator["worlds"]["tuple"], strict=True):
        batch.arrays[f"arena/{name}"] = array
    batch.arrays["arena/commands"] = simulator["commands"]
    batch.arrays["arena/wanted"] = simulator["commands"]
    batch.arrays["arena/episodes"] = arena["episodes"]
    batch.arrays["arena/relative"] = arena["relative"]
    for car, observer in arena["observers"]["dict"]:
        owner = f"car_{car}/observation"
        batch.add_observer(observer, car, owner, f"arena/{owner}")
    for car, reward in arena["rewards"]["dict"]:
        batch.add_reward(reward, f"car_{car}/reward")
    for car, seat_tree in saved["seats"]["dict"]:
        seat = _state_of(seat_tree, "seat", ("drivers", "chosen"))
        batch.arrays[f"car_{car}/seat/chosen"] = seat["chosen"]
        for index, driver in enumerate(seat["drivers"]["list"]):
            batch.add_driver(driver, car, f"car_{car}/driver_{index}")

    maps = arena["_judged"]["tuple"][1]
    return {
        "arrays": batch.arrays,
        "plugins": batch.plugins,
        "tracks": [[int(track[name]) for name in _TRACK_OUTLINE] for track in maps],
        "released": {"newest_frames": batch.newest_frames},
    }


def upgrade(state: Data) -> Data:
    """A batch that is marked ``released`` still lacks what only its scenario can give."""
    try:
        run = dict(state["run"])
        env = run.pop("env")
        run["batch"] = None if env is None else _batch(env)
        learner = dict(state["learner"])
        learner["statistics"] = {
            name: dict(moments["dict"]) for name, moments in learner["statistics"].items()
        }
        random = state["random"] | {"noise": learner.pop("noise"), "exploration": {}}
    except UserError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise UserError(f"its saved state is incomplete ({error!r})") from error
    return {"learner": learner, "random": random, "run": run}
