"""Opening the POLICY that several verbs take, and ``f110_sb3.load_policy``."""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from f110_sb3 import reporter
from f110_sb3.api.options import Model, PathLike
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.matchup import Matchup, model_matchup, open_matchup
from f110_sb3.host import one_torch_thread
from f110_sb3.training.run_folder import newest_run

PRETRAINED = "gaplock_general"
Memory = tuple[NDArray, ...]


def policy_name(policy: PathLike | None) -> str:
    """With no POLICY, the newest run, or else the shipped attacker."""
    if policy is not None:
        return os.fspath(policy)
    if newest := newest_run():
        reporter.say(f"Using the newest run, {newest}")
        return str(newest)
    reporter.say(f"No runs yet: using the shipped {PRETRAINED}")
    return PRETRAINED


def open_policy(
    policy: PathLike | Model | None,
    scenario: PathLike | None,
    overrides: Mapping[str, object] | None,
    algo: str | None,
    allow_plugins: bool,
    vecnormalize: PathLike | None,
) -> Matchup:
    """The matchup for a POLICY argument, or for a live model, and the options that go with it."""
    if policy is None or isinstance(policy, str | os.PathLike):
        name = policy_name(policy)
        return open_matchup(name, scenario, overrides, algo, allow_plugins, vecnormalize)
    if algo is not None or vecnormalize is not None:
        raise UserError("algo and vecnormalize are for a zip. A model brings its own.")
    return model_matchup(policy, scenario, overrides)


class LoadedPolicy:
    """A trained policy with SB3's ``predict``. It takes the environment's raw observations."""

    def __init__(self, matchup: Matchup) -> None:
        if matchup.policy is None:
            raise UserError(f"'{matchup.label}' is a scripted driver, not a trained zip")
        self._label = matchup.label
        self._policy = matchup.policy
        self._calls_without_state = 0
        self.observation_space, self.action_space = policy_spaces(matchup.scenario)

    def _rows(self, observation: NDArray) -> NDArray:
        shape = self.observation_space.shape or ()
        if shape not in (observation.shape, observation.shape[1:]):
            raise UserError(
                f"{self._label} takes observations of shape {shape}, not {observation.shape}. Make "
                "the environment with the scenario that it was trained on, or with its "
                "observation and frame_stack."
            )
        return observation.reshape(-1, *shape)

    def _memory(self, rows: int, state: Memory | None, episode_start: ArrayLike | None) -> NDArray:
        memory = self._policy.new_memory(rows) if state is None else np.array(state)
        if episode_start is not None:
            memory[:, :, np.asarray(episode_start, bool).reshape(rows)] = 0.0
        forgetful = memory.size and state is None and episode_start is None
        self._calls_without_state = self._calls_without_state + 1 if forgetful else 0
        if self._calls_without_state == 2:
            warn(f"{self._label} has memory: pass each call the state that the last one returned")
        return memory

    def predict(
        self,
        observation: ArrayLike,
        state: Memory | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[NDArray, Memory | None]:
        """The action for one observation or a batch, and the state to pass next time.

        Unlike SB3's, it is deterministic by default, as ``evaluate`` is.
        """
        given = np.asarray(observation, self.observation_space.dtype)
        rows = self._rows(given)
        memory = self._memory(len(rows), state, episode_start)
        with one_torch_thread():
            actions, memory = self._policy.act(rows, memory, deterministic)
        is_batch = given.shape != self.observation_space.shape
        return actions if is_batch else actions[0], tuple(memory) if memory.size else None


def load_policy(
    policy: PathLike,
    *,
    scenario: PathLike | None = None,
    overrides: Mapping[str, object] | None = None,
    algo: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: PathLike | None = None,
) -> LoadedPolicy:
    """Open a trained policy, with its normalisation and with no unpickling.

    Args:
        policy: A zip, a run folder or the name of a shipped attacker.
        scenario: The scenario that it will be used in. By default, the one that it trained in.
        overrides: Changes to the scenario, by dotted key.
        algo: The algorithm of a zip that f110-sb3 did not write.
        allow_plugins: Run the code that the zip names.
        vecnormalize: The ``VecNormalize`` statistics of a zip that is not ours.
    """
    arguments = (policy_name(policy), scenario, overrides, algo, allow_plugins, vecnormalize)
    return LoadedPolicy(open_matchup(*arguments, interface_only=True))
