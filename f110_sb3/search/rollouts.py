"""One round of a search: many worlds, each put at a node and played on with new moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.batch import Batch
from f110_sb3.monitors.episode_specs import (
    MOVE,
    ActionLookup,
    EpisodeSpec,
    override_commands,
)
from f110_sb3.monitors.kinds import SEQUEL_SECONDS, Kind
from f110_sb3.monitors.rear_end import half_sizes, touches_with_front
from f110_sb3.search import heuristics
from f110_sb3.search.archive import CAPACITY, Archive, Node, Path, tapes_of
from f110_sb3.search.samplers import Mover
from f110_sb3.task.snapshots import Snapshot, rows_of
from f110_sb3.task.wrong_way import WRONG_WAY_METRES

ALL_MOVES = 2**20
"""More than one episode has."""


class Candidate(NamedTuple):
    """What looks like a failure, for the classifier to judge."""

    path: Path | None
    until: int
    step: int
    places: NDArray
    """(cars, 2): where the cars were at that physics step."""


@dataclass
class Rollout:
    """One world's part in a round."""

    seed: int
    tree: Archive
    shelf: int
    """Where that tree's snapshots begin."""
    place: int
    aim: int
    number: int
    """Counts the start's rollouts."""
    pace: float
    allowance: int
    """The calls that it may spend."""
    moves: int
    guide: EpisodeSpec | None = None
    """A stored case whose moves it follows, each changed by up to ``stray``, from 0 to 1."""
    stray: float = 0.0
    calls: int = 0
    nearest: float = heuristics.FARTHEST
    suspects: dict[Kind, Candidate] = field(default_factory=dict)


class Rollouts:
    def __init__(self, batch: Batch, movers: Sequence[Mover], trees: int) -> None:
        self._batch = batch
        self._arena = arena = batch.arena
        self._movers = movers
        self._attackers = arena.roles.attackers
        self._defenders = arena.roles.defenders
        self._attacker = self._attackers[0]
        self._defender = arena.states[self._attacker].target.car
        self._halves = half_sizes(arena)
        self._trusts_forks = True
        self._shelves: Snapshot = {}
        self._shelf_size = trees * CAPACITY

        self._lanes: Sequence[Rollout] = []
        self._paths: list[Path | None] = []
        self._live = np.zeros(arena.n, bool)
        self._calls = np.zeros(arena.n, np.int64)
        self._allowances = np.zeros(arena.n, np.int64)
        self._nearest = np.zeros(arena.n)
        self._farthest = np.zeros(arena.n)

    @property
    def forks(self) -> bool:
        """Whether worlds are forked, as opposed to replayed from their starts."""
        return self._trusts_forks and self._batch.forkable

    def stop_forking(self) -> None:
        self._trusts_forks = False

    def plant(self, seeds: Sequence[int], shelves: Sequence[int]) -> None:
        """Keep the starts of new trees."""
        ids = np.arange(len(seeds))
        if self.forks:
            self._batch.snapshot(
                ids
            )  # of worlds that have been driven: it shows what cannot be saved
        if self.forks:
            self._batch.reset(ids, np.array(seeds))
            self._keep(ids, np.array(shelves))

    def _keep(self, ids: NDArray, slots: NDArray) -> None:
        for name, rows in self._batch.snapshot(ids).items():
            if name not in self._shelves:
                self._shelves[name] = np.zeros((self._shelf_size, *rows.shape[1:]), rows.dtype)
            self._shelves[name][slots] = rows

    def run(self, lanes: Sequence[Rollout], growing: bool) -> None:
        """Play each lane's moves. With ``growing``, the states reached are offered to its tree."""
        count = len(lanes)
        nodes = [lane.tree.nodes[lane.place] for lane in lanes]
        self._lanes = lanes
        self._paths = [node.path for node in nodes]
        self._live[:] = np.arange(self._arena.n) < count
        self._calls[:] = 0
        self._allowances[:count] = [lane.allowance for lane in lanes]
        self._nearest[:count] = [lane.nearest for lane in lanes]
        self._farthest[:count] = [node.farthest for node in nodes]
        self._go_to(nodes)

        counters = np.array([lane.number * ALL_MOVES for lane in lanes])
        paces = np.array([lane.pace for lane in lanes])
        lengths = np.array([lane.moves for lane in lanes])
        for move in range(ALL_MOVES):
            self._live[:count] &= move < lengths
            ids = np.flatnonzero(self._live)
            if not len(ids):
                break
            self._move(ids, counters[ids] + move, paces[ids])
            if move == 0:
                for world in ids[~self._live[ids]].tolist():
                    lanes[world].tree.condemn(lanes[world].place)
            self._review(ids, growing)
        self._arena.step_mask.fill(True)
        for world, lane in enumerate(lanes):
            lane.calls = int(self._calls[world])
            lane.nearest = float(self._nearest[world])

    def _go_to(self, nodes: Sequence[Node]) -> None:
        ids = np.arange(len(nodes))
        if self.forks:
            slots = np.array([lane.shelf + lane.place for lane in self._lanes])
            self._batch.restore(ids, rows_of(self._shelves, slots))
            return
        arena = self._arena
        self._batch.reset(ids, np.array([lane.seed for lane in self._lanes]))
        tapes = [tapes_of(node.path, self._attackers) for node in nodes]
        prompters = [
            ActionLookup(arena.n, {world: own[car] for world, own in enumerate(tapes)})
            for car in self._attackers
        ]
        goals = np.zeros(arena.n, np.int64)
        goals[ids] = [node.step for node in nodes]
        steps = arena.states[0].step
        while self._tick(steps < goals, [prompter.moves_at(steps) for prompter in prompters]):
            pass

    def _move(self, ids: NDArray, counters: NDArray, paces: NDArray) -> None:
        arena = self._arena
        moves = np.zeros((arena.n, len(self._movers)), MOVE)
        for column, mover in enumerate(self._movers):
            moves[ids, column] = mover.draw(ids, counters, paces)
        for world in ids.tolist():
            if self._lanes[world].guide:
                self._follow(self._lanes[world], moves[world])
            self._paths[world] = Path(self._paths[world], moves[world].copy())
        made = arena.schedule.timetables["decisions"][:, self._attacker]
        due = arena.schedule.due[:, self._attacker]
        goals = made + self._movers[0].decisions
        while self._tick((made < goals) | ~due, list(moves.T)):
            pass

    def _follow(self, lane: Rollout, drawn: NDArray) -> None:
        """Pull one world's drawn moves towards those of its guide."""
        assert lane.guide is not None
        for car, mover, move in zip(self._attackers, self._movers, drawn, strict=True):
            tape = lane.guide.tapes.get(car, drawn[:0])
            made = tape[tape["step"] <= move["step"]]
            if len(made):
                mover.blend(move, made[-1], lane.stray)

    def _tick(self, wanted: NDArray, moves: Sequence[NDArray]) -> bool:
        """Advance the live worlds that are ``wanted``. Returns whether there were any."""
        arena = self._arena
        cars = arena.simulator.worlds.car
        asked = arena.schedule.due[:, self._defenders] & (cars["absent"][:, self._defenders] == 0)
        calls = self._calls + asked.sum(axis=1)
        self._live &= ~wanted | (calls <= self._allowances)
        np.logical_and(self._live, wanted, out=arena.step_mask)
        ids = np.flatnonzero(arena.step_mask)
        if not len(ids):
            return False
        self._calls[ids] = calls[ids]
        self._batch.drive()
        with override_commands(self._batch, dict(zip(self._attackers, moves, strict=True))):
            self._batch.advance()
        self._live &= arena.active & ~cars["contact"][:, self._defenders].any(axis=1)
        ids = ids[self._live[ids]]
        self._nearest[ids] = heuristics.clearance(arena, ids, self._defender, self._nearest[ids])
        return True

    def _review(self, moved: NDArray, growing: bool) -> None:
        arena = self._arena
        for world in moved[~self._live[moved]].tolist():
            self._review_ending(world)
        ids = moved[self._live[moved]]
        reading = heuristics.read(arena, ids, self._attacker, self._defender)
        progress = arena.states[self._defender].progress
        np.maximum(self._farthest, progress, out=self._farthest)
        for world in ids[reading.stuck].tolist():
            self._suspect(world, Kind.STALL)
        for world in ids[self._farthest[ids] - progress[ids] >= WRONG_WAY_METRES].tolist():
            self._suspect(world, Kind.WRONG_WAY)
        if growing:
            self._grow(ids, reading)
            self._live[ids[reading.lost]] = False

    def _grow(self, ids: NDArray, reading: heuristics.Reading) -> None:
        steps = self._arena.states[0].step.tolist()
        farthest = self._farthest.tolist()
        kept = {}
        for row, world in enumerate(ids.tolist()):
            lane = self._lanes[world]
            node = Node(self._paths[world], steps[world], farthest[world])
            place = lane.tree.offer(
                node, reading.cells[row], reading.stretches[row], reading.costs[row], lane.aim
            )
            if place is not None:
                kept[lane.shelf + place] = world
        if kept and self.forks:
            self._keep(np.array(list(kept.values())), np.array(list(kept)))

    def _review_ending(self, world: int) -> None:
        arena = self._arena
        worlds = arena.simulator.worlds
        contacts = worlds.car["contact"][world]
        wrecked = [car for car in self._defenders if contacts[car]]
        struck = [car for car in self._attackers if contacts[car]]
        sequel = arena.steps_in(SEQUEL_SECONDS)
        if self._batch.faults[world] is not None:
            self._suspect(world, Kind.CONTROLLER_ERROR, sequel)
        elif wrecked and not struck:
            retreats = [mover.retreat(np.array([world])) for mover in self._movers]
            if moves := [move for move in retreats if move is not None]:
                self._paths[world] = Path(self._paths[world], np.concatenate(moves))
            self._suspect(world, Kind.WALL, sequel)
        elif wrecked and touches_with_front(
            worlds.state[world], self._halves, wrecked[0], struck[0]
        ):
            self._suspect(world, Kind.REAR_END, sequel)

    def _suspect(self, world: int, kind: Kind, sequel: int = 0) -> None:
        lane = self._lanes[world]
        state = self._arena.states[0]
        step = int(state.step[world])
        places = state.car_states[world, :, :2].copy()
        lane.suspects[kind] = Candidate(self._paths[world], step + sequel, step, places)
