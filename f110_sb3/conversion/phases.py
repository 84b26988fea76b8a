"""F110_MARL's starts, phased curriculum and evaluation, as spawn pools and stages.

It evaluates on other starts, and sometimes another FTG, than it trains on. Here a scenario's own
task is the one evaluated. So that becomes the scenario, and training becomes its curriculum.
"""

from dataclasses import dataclass, field
from typing import Any

from f110_sb3.conversion.key_tracker import Section

Start = dict[str, Any]
"""One entry of ``environment.spawn_pool``."""
_NO_SPEED_LOCK = "a car starts at its speed, and is never held there"


@dataclass
class Conditions:
    """Where episodes start, and the FTG parameters that differ from the car's own."""

    starts: list[Start] = field(default_factory=list)
    ftg: dict[str, Any] = field(default_factory=dict)


@dataclass
class Phase:
    name: str
    conditions: Conditions
    advance: dict[str, Any] = field(default_factory=dict)
    """The keys of a stage that say when it ends."""


class NamedStarts:
    """``environment.spawn_configs``: a pose for each car, under a name."""

    def __init__(self, environment: Section, cars: list[str]) -> None:
        self._configs = environment.section("spawn_configs")
        self._configs.leave("no phase or evaluation starts there")
        self.cars = cars

    def named(self, owner: Section, key: str) -> list[Start]:
        names = [str(name) for name in owner.take_list(key)]
        if names == ["all"]:
            return self.all()
        if unknown := [name for name in names if name not in self._configs]:
            raise owner.error(f"'{unknown[0]}' is not in environment.spawn_configs", key)
        return [self._start(name) for name in names]

    def all(self) -> list[Start]:
        return [self._start(name) for name in self._configs.data]

    def _start(self, name: str) -> Start:
        poses = self._configs.section(name)
        if missing := [car for car in self.cars if car not in poses]:
            raise poses.error(f"it has no pose for {missing[0]}")
        return {"name": name, "points": [poses.take(car) for car in self.cars]}


def _mixed(*shares: tuple[list[Start], float]) -> list[Start]:
    """One pool that draws from each of several, with the given chance."""
    starts: list[Start] = []
    weights: list[float] = []
    for pool, share in shares:
        for start in pool if share > 0 else ():
            if start not in starts:
                starts.append(start)
                weights.append(0.0)
            weights[starts.index(start)] += share / len(pool)
    if len({round(weight, 4) for weight in weights}) < 2:
        return starts
    return [start | {"weight": round(w, 4)} for start, w in zip(starts, weights, strict=True)]


def _own_starts(phase: Section, named: NamedStarts, usual: list[Start]) -> list[Start]:
    spawn = phase.section("spawn")
    starts = named.named(spawn, "points") or usual or [{}]
    if "speed_range" not in spawn:
        return starts
    speeds = [spawn.take("speed_range"), *(0.0 for _ in named.cars[1:])]  # it rolls car_0 alone
    return [start | {"speeds": speeds} for start in starts]


def _advance(criteria: Section) -> dict[str, Any]:
    criteria.leave("a stage ends on its success rate over the last 100 training episodes alone")
    if criteria.data.get("window_size") == 100:
        criteria.take("window_size")
    return {
        "until_success": criteria.number("success_rate", 0.7),
        "min_episodes": max(criteria.number("min_episodes", 50), 1),
    }


def training_phases(curriculum: Section, named: NamedStarts, usual: list[Start]) -> list[Phase]:
    if curriculum.data.get("type", "phased") != "phased":
        curriculum.leave("only a curriculum of type `phased` can be converted")
        return []
    curriculum.take("type")
    first = int(curriculum.number("start_phase", 0))
    phases = []
    own: list[list[Start]] = []
    for index, phase in enumerate(curriculum.sections("phases")):
        phase.leave(_NO_SPEED_LOCK, "lock_speed_steps")
        phase.leave("it is only a description", "description")
        phase.leave("evaluations are the same in every stage", "eval_overrides")
        own.append(_own_starts(phase, named, usual))
        foundation = phase.number("keep_foundation", 0) * (index > 0)
        previous = phase.number("keep_previous", 0) * (index > 1)
        if foundation or previous:
            phase.ledger.note("A stage mixes in the starts of earlier phases, but not their FTG.")
        starts = _mixed(
            (own[index], 1 - foundation - previous),
            (own[0], foundation),
            (own[index - 1], previous),
        )
        ftg = phase.section("ftg")
        conditions = Conditions(starts, ftg.take_those(*ftg.data))
        name = str(phase.take("name", f"phase {index}"))
        phases.append(Phase(name, conditions, _advance(phase.section("criteria"))))
    return phases[first:]


def evaluated_conditions(evaluation: Section, named: NamedStarts) -> Conditions:
    evaluation.leave(_NO_SPEED_LOCK, "lock_speed_steps")
    starts = named.named(evaluation, "spawn_points")
    speeds = [
        {"speeds": [speed] * len(named.cars)} for speed in evaluation.take_list("spawn_speeds")
    ]
    rolling = [start | speed for start in starts for speed in speeds or [{}]]
    ftg = evaluation.section("ftg_override")
    return Conditions(_mixed((rolling, 1.0)), ftg.take_those(*ftg.data))
