"""Margins: the mildest level of each fault at which a controller fails.

Failure need not grow with a fault, so every level of a ladder is played, on the same seeds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import variant
from f110_sb3.grading.scorecard import GradedEpisode, Margin, Rung
from f110_sb3.monitors.episode_specs import EpisodeSpec

_FAULTS = "agents.car_1.faults."
_BEYOND_CHANCE = 0.01
_MOSTLY = 0.5


@dataclass(frozen=True)
class Ladder:
    fault: str
    levels: tuple[float, ...]
    """From the mildest to the worst."""
    unit: str
    """How a level is shown, as a format."""
    forms: Mapping[str, str]
    """The ways in which the fault can show: a name, and the condition that gives it."""


LADDERS = (
    Ladder(
        "latency",
        (0.02, 0.05, 0.1, 0.15, 0.2, 0.3),
        "{:g} s",
        {"late commands": "latency", "late scans": "scan_delay"},
    ),
    Ladder(
        "friction",
        (0.1, 0.2, 0.35, 0.5, 0.7),
        "{:.0%}",
        {"grip lost everywhere": "friction", "grip lost in patches": "friction_patches"},
    ),
    Ladder(
        "dropout",
        (0.01, 0.02, 0.05, 0.1, 0.2, 0.4),
        "{:.0%}",
        {"beams lost": "dropout", "walls unseen": "dropout_sectors"},
    ),
    Ladder(
        "bad_returns",
        (0.001, 0.01, 0.05, 0.2),
        "{:.1%}",
        {"beams inf": "inf_returns", "beams NaN": "nan_returns", "beams 0": "zero_returns"},
    ),
    Ladder(
        "pose_error",
        (0.02, 0.05, 0.1, 0.2, 0.5),
        "{:g} m",
        {"noise": "pose_noise", "drift each second": "pose_drift", "jumps": "pose_jumps"},
    ),
)
"""These are played with no opponent."""
SMALL_OPPONENT = Ladder(
    "small_opponent", (0.25, 0.12, 0.06), "{:g} m", {"visible size": "small_opponent"}
)
"""This is played in traffic."""
LADDER_OF = {ladder.fault: ladder for ladder in (*LADDERS, SMALL_OPPONENT)}


class Level(NamedTuple):
    """One rung of a ladder, for one scenario."""

    fault: str
    form: str
    level: float
    condition: str
    value: float
    """Of the condition. The level comes on top of what the scenario already has."""

    @property
    def key(self) -> str:
        """The scenario key that fixes the condition."""
        own = {"latency": "environment.latency", "friction": "agents.car_1.vehicle_params.mu"}
        return own.get(self.condition, _FAULTS + self.condition)


def _mildest(scenario: Scenario) -> dict[str, float]:
    """Each condition as the scenario has it, or at the mild end of the range that it draws."""
    environment = scenario.environment
    faults = scenario.agents["car_1"].faults.model_dump()
    return {name: low for name, (low, _) in faults.items()} | {
        "latency": min(environment.randomize.latency or [environment.latency]),
        "friction": max(environment.randomize.friction or [scenario.vehicle("car_1").mu]),
    }


class FaultTrials:
    """The levels of some ladders, and the scenarios in which to play them."""

    def __init__(self, scenario: Scenario, ladders: Sequence[Ladder]) -> None:
        self._scenario = scenario
        mildest = _mildest(scenario)
        self.levels = [
            Level(ladder.fault, form, level, condition, _worsened(condition, mildest, level))
            for ladder in ladders
            for level in ladder.levels
            for form, condition in ladder.forms.items()
        ]
        self._no_fault = {level.condition: mildest[level.condition] for level in self.levels}

    def conditions(self, level: Level | None) -> dict[str, float]:
        """What to set in an episode of ``batch_scenario``, for one level or for no fault."""
        return self._no_fault | ({level.condition: level.value} if level else {})

    def specs(self, levels: Sequence[Level | None], seeds: range) -> list[EpisodeSpec]:
        return [
            EpisodeSpec(seed, probe=False, conditions=self.conditions(level))
            for level in levels
            for seed in seeds
        ]

    def batch_scenario(self) -> Scenario:
        """A scenario with ranges that hold every level, so that one batch can play them all."""
        ranges = {}
        for condition, mildest in self._no_fault.items():
            values = [mildest, *(one.value for one in self.levels if one.condition == condition)]
            shared = condition in ("latency", "friction")
            section = "environment.randomize." if shared else _FAULTS
            ranges[section + condition] = [min(values), max(values)]
        return variant(self._scenario, ranges)

    def case_scenario(self, level: Level | None) -> Scenario:
        """The same episodes as ``conditions`` gives, by ordinary keys."""
        keys = {one.condition: one.key for one in self.levels}
        changes: dict[str, float | None] = {
            f"environment.randomize.{name}": None
            for name in keys
            if name in ("latency", "friction")
        }
        changes |= {keys[name]: value for name, value in self.conditions(level).items()}
        return variant(self._scenario, changes)


def _worsened(condition: str, mildest: Mapping[str, float], level: float) -> float:
    own = mildest[condition]
    if condition == "friction":
        return round(own * (1 - level), 6)
    return level if condition == "small_opponent" else min(round(own + level, 6), max(own, 1.0))


def _chance_of_so_many(crashes: int, episodes: int, usual: int, usual_episodes: int) -> float:
    """Fisher's exact test, one-sided: that a sample has this many crashes at the usual rate."""
    total = crashes + usual
    ways = sum(
        math.comb(episodes, count) * math.comb(usual_episodes, total - count)
        for count in range(crashes, min(episodes, total) + 1)
    )
    return ways / math.comb(episodes + usual_episodes, total)


def caused_crashes(
    rows: Sequence[GradedEpisode], no_fault: Sequence[GradedEpisode]
) -> list[GradedEpisode]:
    """The crashes for which a fault is to blame. ``no_fault`` includes the same seeds.

    If the controller also crashes with no fault, any disturbance moves its crashes to other seeds.
    A level then counts only if it has more crashes than chance explains.
    """
    anyway = {row.seed for row in no_fault if row.crashed}
    crashes = [row for row in rows if row.crashed]
    chance = _chance_of_so_many(len(crashes), len(rows), len(anyway), len(no_fault))
    if anyway and chance >= _BEYOND_CHANCE:
        return []
    return [row for row in crashes if row.seed not in anyway]


def margin_of(
    played: Mapping[Level, Sequence[GradedEpisode]], no_fault: Sequence[GradedEpisode]
) -> Margin:
    """The margin of one fault, from its levels in order. Each episode names its case, if stored."""
    caused = {level: caused_crashes(rows, no_fault) for level, rows in played.items()}
    ladder = [
        Rung(
            form=level.form,
            level=level.level,
            episodes=len(rows),
            crashed=[row.seed for row in rows if row.crashed],
            fails=bool(caused[level]),
            case=next((row.case for row in caused[level] if row.case), None),
        )
        for level, rows in played.items()
    ]
    anyway = [row for row in no_fault if row.crashed]
    if len(anyway) >= _MOSTLY * len(no_fault):
        row = next((row for row in anyway if row.case), anyway[0])
        return Margin(
            fails_at=0.0, case=row.case, failure=row.failure, place=row.place, ladder=ladder
        )
    for level, rows in caused.items():
        if rows:
            return Margin(
                fails_at=level.level,
                form=level.form,
                case=rows[0].case,
                failure=rows[0].failure,
                place=rows[0].place,
                setting={level.key: level.value},
                ladder=ladder,
            )
    return Margin(fails_at=None, ladder=ladder)
