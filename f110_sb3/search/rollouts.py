"""One round of a search: many worlds, each restored to a node and played on with new moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import MOVE, Batch
from f110_sb3.monitors.episode_specs import ActionLookup, EpisodeSpec
from f110_sb3.monitors.kinds import SEQUEL_SECONDS, Kind
from f110_sb3.monitors.rear_end import half_sizes, touches_with_front
from f110_sb3.search import heuristics
from f110_sb3.search.archive import CAPACITY, Archive, History, Node, actions_of
from f110_sb3.search.samplers import Sampler
from f110_sb3.task.snapshots import Snapshot, rows_of

ALL_MOVES = 2**20
"""More moves than one episode has."""


class Candidate(NamedTuple):
    """What looks like a failure. It counts only once the monitor has replayed it."""

    history: History | None
    until: int
    """The physics step to which the replay must run."""
    step: int
    positions: NDArray
    """(cars, 2): where the cars were at ``step``, to check that the replay went the same way."""


@dataclass
class Rollout:
    """One world's part in a round: what it is to do, and then what it found."""

    seed: int
    archive: Archive
    snapshot_offset: int
    """The row of the snapshots at which this archive's nodes begin."""
    node: int
    """The index of the node to go on from."""
    goal: int
    """The kind of failure to work towards, as an index into ``heuristics.GOALS``."""
    number: int
    """Counts the start's rollouts, and so gives each its own random numbers."""
    pace: float
    """The defender's speed when alone, m/s."""
    call_limit: int
    move_limit: int
    seed_case: EpisodeSpec | None = None
    """A stored case whose moves to follow."""
    mutation_rate: float = 0.0
    """How much of each move is random and not the seed case's, from 0 to 1."""

    calls: int = 0
    nearest_wall: float = heuristics.FARTHEST
    candidates: dict[Kind, Candidate] = field(default_factory=dict)


class Rollouts:
    """Plays rollouts in a batch, rollout i in world i, and keeps the archives' snapshots."""

    def __init__(self, batch: Batch, samplers: Sequence[Sampler], archives: int) -> None:
        """``samplers`` has one for each attacker. ``archives`` is how many are in use at once."""
        self._batch = batch
        self._samplers = samplers
        self._attackers = batch.roles.attackers
        self._defenders = batch.roles.defenders
        self._attacker = self._attackers[0]
        self._defender = self._defenders[0]
        self._half_sizes = half_sizes(batch)
        self._trusts_snapshots = True
        self._snapshots: Snapshot = {}
        self._snapshot_rows = archives * CAPACITY

        # The present round, by world.
        self._rollouts: Sequence[Rollout] = []
        self._histories: list[History | None] = []
        self._live = np.zeros(batch.n, bool)
        self._calls = np.zeros(batch.n, np.int64)
        self._call_limits = np.zeros(batch.n, np.int64)
        self._nearest_wall = np.zeros(batch.n)

    @property
    def forks(self) -> bool:
        """Whether a node is reached by restoring its snapshot, and not by replaying its moves."""
        return self._trusts_snapshots and self._batch.forkable

    def stop_forking(self) -> None:
        self._trusts_snapshots = False

    def add_roots(self, seeds: Sequence[int], snapshot_offsets: Sequence[int]) -> None:
        """Snapshot the start of each seed, as node 0 of its archive."""
        ids = np.arange(len(seeds))
        if self.forks:
            # These worlds have been driven, so saving them shows any state that cannot be saved.
            self._batch.snapshot(ids)
        if self.forks:
            self._batch.reset(ids, np.array(seeds))
            self._save(ids, np.array(snapshot_offsets))

    def _save(self, ids: NDArray, rows: NDArray) -> None:
        for name, values in self._batch.snapshot(ids).items():
            if name not in self._snapshots:
                shape = (self._snapshot_rows, *values.shape[1:])
                self._snapshots[name] = np.zeros(shape, values.dtype)
            self._snapshots[name][rows] = values

    def run(self, rollouts: Sequence[Rollout], fill_archives: bool) -> None:
        """Play the rollouts, and fill in their ``calls``, ``nearest_wall`` and ``candidates``."""
        count = len(rollouts)
        nodes = [rollout.archive.nodes[rollout.node] for rollout in rollouts]
        self._rollouts = rollouts
        self._histories = [node.history for node in nodes]
        self._live[:] = np.arange(self._batch.n) < count
        self._calls[:] = 0
        self._call_limits[:count] = [rollout.call_limit for rollout in rollouts]
        self._nearest_wall[:count] = [rollout.nearest_wall for rollout in rollouts]
        if self.forks:
            rows = np.array([rollout.snapshot_offset + rollout.node for rollout in rollouts])
            self._batch.restore(np.arange(count), rows_of(self._snapshots, rows))
        else:
            self._replay_to(nodes)

        counters = np.array([rollout.number * ALL_MOVES for rollout in rollouts])
        paces = np.array([rollout.pace for rollout in rollouts])
        move_limits = np.array([rollout.move_limit for rollout in rollouts])
        for move in range(ALL_MOVES):
            self._live[:count] &= move < move_limits
            ids = np.flatnonzero(self._live)
            if not len(ids):
                break
            self._play_move(ids, counters[ids] + move, paces[ids])
            for world in ids[~self._live[ids]].tolist():
                if move == 0:
                    rollouts[world].archive.mark_dead_end(rollouts[world].node)
                self._note_ending(world)
            self._note_states(ids[self._live[ids]], fill_archives)
        for world, rollout in enumerate(rollouts):
            rollout.calls = int(self._calls[world])
            rollout.nearest_wall = float(self._nearest_wall[world])

    def _replay_to(self, nodes: Sequence[Node]) -> None:
        batch = self._batch
        ids = np.arange(len(nodes))
        self._batch.reset(ids, np.array([rollout.seed for rollout in self._rollouts]))
        actions = [actions_of(node.history, self._attackers) for node in nodes]
        lookups = [
            ActionLookup(batch.n, {world: own[car] for world, own in enumerate(actions)})
            for car in self._attackers
        ]
        ends = np.zeros(batch.n, np.int64)
        ends[ids] = [node.step for node in nodes]
        steps = batch.states[0].step
        while self._tick(steps < ends, [lookup.moves_at(steps) for lookup in lookups]):
            pass

    def _play_move(self, ids: NDArray, counters: NDArray, paces: NDArray) -> None:
        """Draw a move for each attacker in the worlds ``ids``, and hold it for its duration."""
        batch = self._batch
        moves = np.zeros((batch.n, len(self._samplers)), MOVE)
        for column, sampler in enumerate(self._samplers):
            moves[ids, column] = sampler.draw(ids, counters, paces)
        for world in ids.tolist():
            if self._rollouts[world].seed_case:
                self._follow_seed_case(world, moves[world])
            self._histories[world] = History(self._histories[world], moves[world].copy())
        made, due = batch.states[self._attacker].decisions, batch.states[self._attacker].due
        ends = made + self._samplers[0].decisions
        while self._tick((made < ends) | ~due, list(moves.T)):
            pass

    def _follow_seed_case(self, world: int, drawn: NDArray) -> None:
        """Pull one world's drawn moves towards those that its seed case made at this time."""
        rollout = self._rollouts[world]
        assert rollout.seed_case is not None
        for car, sampler, move in zip(self._attackers, self._samplers, drawn, strict=True):
            stored = rollout.seed_case.actions.get(car, drawn[:0])
            made = stored[stored["step"] <= move["step"]]
            if len(made):
                sampler.mutate(move, made[-1], rollout.mutation_rate, world, rollout.pace)

    def _tick(self, mask: NDArray, moves: Sequence[NDArray]) -> bool:
        """Advance the live worlds in ``mask``. Returns whether there were any.

        A world stops being live when its episode ends, a defender crashes, or its calls run out.
        """
        batch = self._batch
        defenders = [batch.states[car] for car in self._defenders]
        calls = self._calls + sum(state.due & (state.absent == 0) for state in defenders)
        self._live &= ~mask | (calls <= self._call_limits)
        mask = mask & self._live
        ids = np.flatnonzero(mask)
        if not len(ids):
            return False
        self._calls[ids] = calls[ids]
        batch.tick(mask, dict(zip(self._attackers, moves, strict=True)))
        self._live &= batch.active & ~defenders[0].contacts[:, self._defenders].any(axis=1)
        ids = ids[self._live[ids]]
        nearest = self._nearest_wall
        nearest[ids] = batch.wall_margin(ids, self._defender, nearest[ids])
        return True

    def _note_states(self, ids: NDArray, fill_archives: bool) -> None:
        """After a move, look at the worlds that are still live."""
        scores = heuristics.score(self._batch, ids, self._attacker, self._defender)
        for world in ids[scores.stuck].tolist():
            self._add_candidate(world, Kind.STALL)
        for world in ids[self._batch.states[0].wrong_way[ids] > 0].tolist():
            self._add_candidate(world, Kind.WRONG_WAY)
        if fill_archives:
            self._offer_to_archives(ids, scores)
            self._live[ids[scores.overtaken]] = False

    def _offer_to_archives(self, ids: NDArray, scores: heuristics.Scores) -> None:
        steps = self._batch.states[0].step.tolist()
        worlds_by_row = {}
        for row, world in enumerate(ids.tolist()):
            rollout = self._rollouts[world]
            node = Node(self._histories[world], steps[world])
            index = rollout.archive.offer(
                node, scores.cells[row], scores.stretches[row], scores.costs[row], rollout.goal
            )
            if index is not None:
                worlds_by_row[rollout.snapshot_offset + index] = world
        if worlds_by_row and self.forks:
            self._save(np.array(list(worlds_by_row.values())), np.array(list(worlds_by_row)))

    def _note_ending(self, world: int) -> None:
        """Add a candidate if the way in which a world stopped may be the defender's failure."""
        batch = self._batch
        contacts = batch.states[0].contacts[world]
        defenders = [car for car in self._defenders if contacts[car]]
        attackers = [car for car in self._attackers if contacts[car]]
        sequel = batch.steps_in(SEQUEL_SECONDS)
        if self._batch.errors[world] is not None:
            self._add_candidate(world, Kind.CONTROLLER_ERROR, sequel)
        elif defenders and not attackers:
            retreats = [sampler.retreat(np.array([world])) for sampler in self._samplers]
            if moves := [move for move in retreats if move is not None]:
                self._histories[world] = History(self._histories[world], np.concatenate(moves))
            self._add_candidate(world, Kind.WALL, sequel)
        elif defenders and touches_with_front(
            batch.states[0].car_states[world].copy(), self._half_sizes, defenders[0], attackers[0]
        ):
            self._add_candidate(world, Kind.REAR_END, sequel)

    def _add_candidate(self, world: int, kind: Kind, further_steps: int = 0) -> None:
        state = self._batch.states[0]
        step = int(state.step[world])
        positions = state.car_states[world, :, :2].copy()
        candidate = Candidate(self._histories[world], step + further_steps, step, positions)
        self._rollouts[world].candidates[kind] = candidate
