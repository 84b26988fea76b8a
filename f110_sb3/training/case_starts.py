"""Starting training episodes shortly before the crashes that a search has found.

A learner that never wins by luck has nothing to learn from. From the last moment before a crash it
cannot help winning, and from a little earlier it sometimes does. So it practises the moments from
which it often loses, although it sometimes wins from there or from the next moment. Practice thus
moves back from the crashes as the learner improves, much as in Florensa et al. (2017).
"""

from contextlib import closing
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from f110_sb3 import reporter, seeds
from f110_sb3.callbacks.base import Callback
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.run import CaseStarts
from f110_sb3.deadline import Deadline
from f110_sb3.envs.driven import DrivenBatch
from f110_sb3.envs.vec_env import ArenaVecEnv
from f110_sb3.errors import UserError, warn
from f110_sb3.monitors.episode_specs import ActionLookup, action_sequence
from f110_sb3.monitors.kinds import Kind
from f110_sb3.search.search import Search, SearchSettings
from f110_sb3.sim import streams
from f110_sb3.task.roles import roles_of
from f110_sb3.task.snapshots import Snapshot, rows_of

_ORDINARY = -1
"""In place of a moment's number, for an episode that began at the scenario's own start."""
_RATE_STEP = 0.2
"""How far one episode moves its moment's rate of wins towards 0 or 1."""
_LEAST_WEIGHT = 0.005
"""Keeps a moment in use when it is always won or always lost, since either may change."""
_GRACE_SECONDS = 1.5
"""An episode on a case ends this long after the case's crash. By then its chance has gone."""
_SEARCH_SHARE = 0.4
"""The search's share of a time limit on training."""


class _Crash(TypedDict):
    """A case, as plain data for checkpoints."""

    seed: int
    step: int
    moves: list[list[Any]]


def _search(task: Scenario, settings: CaseStarts, deadline: Deadline) -> list[_Crash]:
    """Search on seeds and maps that no evaluation uses."""
    starts = range(seeds.CASE_STARTS, seeds.CASE_STARTS + settings.searches)
    crashes = []
    wanted = SearchSettings(settings.budget, (Kind.WALL,))
    with Search(task, wanted, len(starts), held_out=False) as search:
        for results in search.rounds(starts):
            for found in (result.found[Kind.WALL] for result in results if result.found):
                assert found.finding.failure is not None
                step = int(found.finding.trajectory.steps[found.finding.failure.moment])
                (actions,) = found.spec.actions.values()
                moves = [list(move) for move in actions.tolist()]
                crashes.append(_Crash(seed=found.spec.seed, step=step, moves=moves))
            reporter.say_occasionally(f"Searching for cases to start from: {len(crashes)} so far")
            if deadline.passed:
                break
    return crashes


def _moments(task: Scenario, crashes: list[_Crash], seconds: float) -> tuple[Snapshot, NDArray]:
    """Replay the crashes, and take the state at each decision of their last ``seconds``.

    Returns those moments, case after case, and which of them are the last of their case.
    """
    (attacker,) = roles_of(task).attackers
    driven = DrivenBatch(task, len(crashes), [attacker], attacker)
    actions = [action_sequence((*move,) for move in crash["moves"]) for crash in crashes]
    lookup = ActionLookup(len(crashes), dict(enumerate(actions)))
    crash_steps = np.array([crash["step"] for crash in crashes])
    snapshots = []
    cases = []
    with closing(driven.batch) as batch:
        driven.reset(np.arange(batch.n), np.array([crash["seed"] for crash in crashes]))
        deadlines = batch.arena.episodes["deadline"]
        deadlines[:] = np.minimum(deadlines, crash_steps + batch.steps_in(_GRACE_SECONDS))
        state = batch.states[attacker]
        while (before_crash := batch.active & (state.step < crash_steps)).any():
            is_near = crash_steps - state.step <= batch.steps_in(seconds)
            cases.append(np.flatnonzero(before_crash & is_near))
            snapshots.append(batch.snapshot(cases[-1]))
            move = lookup.moves_at(state.step)
            batch.commands[attacker] = np.stack([move["steer"], move["speed"]], axis=1)
            driven.step()
    joined = {name: np.concatenate([one[name] for one in snapshots]) for name in snapshots[0]}
    case_of = np.concatenate(cases)
    order = np.argsort(case_of, kind="stable")
    is_last = np.diff(case_of[order], append=len(crashes)) > 0
    return rows_of(joined, order), is_last


def practice_weights(rates: NDArray, is_last: NDArray) -> NDArray:
    """How often to start from each moment, given the learner's recent rate of wins from there."""
    from_next = np.where(is_last, 1.0, np.roll(rates, -1))
    return np.maximum(rates, from_next) * (1 - rates) + _LEAST_WEIGHT


def require_case_starts(scenario: Scenario, env: object) -> None:
    """Refuse `training.case_starts` where it could have no effect."""
    key = "training.case_starts"
    if not isinstance(env, ArenaVecEnv):
        raise UserError(f"{key} needs our own batch, so it cannot take wrappers or environment.id")
    if scenario.environment.task != "gaplock" or [*roles_of(scenario).attackers] != env.cars:
        raise UserError(f"{key} needs the gaplock task, with an attacker that learns")
    if env.rows_per_world > 1 or not env.batch.forkable:
        raise UserError(f"{key} needs one attacker, and plug-ins that have state_arrays()")
    if len(scenario.curriculum) > 1 or any(stage.until_success for stage in scenario.curriculum):
        raise UserError(f"{key} needs one task throughout, so it cannot take a curriculum")


class CaseStartsCallback(Callback):
    """Searches for cases when training begins, and from then on starts the env's new episodes.

    Args:
        settings: The scenario's `training.case_starts`.
        env: The training env, without any normalisation around it.
        deadline: The time limit on training. The search takes a share of it.
    """

    def __init__(self, settings: CaseStarts, env: ArenaVecEnv, deadline: Deadline) -> None:
        worlds = env.batch.n
        # `moment` and `displaced` have an entry for each world, and `rates` for each moment.
        super().__init__(
            crashes=None,
            rates=None,
            moment=np.full(worlds, _ORDINARY),
            displaced=np.zeros(worlds, np.int64),
        )
        self._settings = settings
        self._env = env
        self._deadline = deadline

    def _on_training_start(self) -> None:
        state = self.state
        task = self._env.task
        if state["crashes"] is None:
            crashes = _search(task, self._settings, self._deadline.share(_SEARCH_SHARE))
            reporter.say(f"The search found {len(crashes)} cases to start episodes from")
            state["crashes"] = crashes
        if not state["crashes"]:
            warn("the search found no crash, so every episode has an ordinary start")
            return
        self._snapshot, self._is_last = _moments(task, state["crashes"], self._settings.seconds)
        count = len(self._is_last)
        if state["rates"] is None or len(state["rates"]) != count:  # or the controller was edited
            state["rates"] = np.zeros(count)
            state["moment"] = np.full(self._env.batch.n, _ORDINARY)
        self._env.restarter = self._restart

    def _restart(self, ids: NDArray, infos: list[dict[str, Any]]) -> None:
        """Note how the episodes of these worlds went, and begin their next ones."""
        batch = self._env.batch
        moment, rates, displaced = (self.state[key] for key in ("moment", "rates", "displaced"))
        for world in ids[moment[ids] != _ORDINARY].tolist():
            infos[world]["from_case"] = True
            rates[moment[world]] += _RATE_STEP * (infos[world]["is_success"] - rates[moment[world]])

        # A restored world has its case's seed. Following that would repeat the same few episodes.
        last_seeds = np.where(moment[ids] == _ORDINARY, batch.states[0].seed[ids], displaced[ids])
        displaced[ids] = streams.following(last_seeds)
        self._env.driven.reset(ids, displaced[ids])

        moment[ids] = _ORDINARY
        chosen = ids[streams.uniforms(displaced[ids], "from a case") < self._settings.share]
        if len(chosen):
            moment[chosen] = self._draw_moments(displaced[chosen])
            batch.restore(chosen, rows_of(self._snapshot, moment[chosen]))
            # Fresh noise keeps the learner from relying on what the search foresaw.
            batch.refresh_noise(chosen, displaced[chosen])

    def _draw_moments(self, episode_seeds: NDArray) -> NDArray:
        bounds = np.cumsum(practice_weights(self.state["rates"], self._is_last))
        return np.searchsorted(bounds, bounds[-1] * streams.uniforms(episode_seeds, "moment"))

    def _on_rollout_end(self) -> None:
        if self.state["rates"] is not None:
            self.logger.record("rollout/case_success_rate", float(self.state["rates"].mean()))
