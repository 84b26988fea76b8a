"""Who the attackers and the defenders of a scenario are. Everything else asks here."""

from collections.abc import Mapping
from dataclasses import dataclass

from f110_sb3.config.schema import Scenario
from f110_sb3.task.rules import TASKS, Task

BYSTANDER, EGO, OPPONENT = range(3)
"""The side that a car is on."""


@dataclass(frozen=True)
class Roles:
    """The cars of each side, by number. Car ``n`` is ``car_n`` in the scenario.

    In the blocking task the blocker counts as the attacker, and the challenger as the defender.
    Racing has neither.
    """

    cars: int
    egos: list[int]
    """The cars that the task is about: attackers, blockers or racers."""
    defenders: list[int]
    """The cars that an attacker targets, the first attacker's first.

    A car with the role `defender` that nobody targets is only traffic.
    """

    @property
    def attackers(self) -> list[int]:
        return self.egos if self.defenders else []

    @property
    def defender(self) -> int | None:
        """The car that figures about "the defender" describe: the first attacker's target."""
        return self.defenders[0] if self.defenders else None

    @property
    def sides(self) -> list[int]:
        """EGO, OPPONENT or BYSTANDER for each car."""
        sides = dict.fromkeys(self.egos, EGO) | dict.fromkeys(self.defenders, OPPONENT)
        return [sides.get(car, BYSTANDER) for car in range(self.cars)]


def roles_among(task: Task, cars: Mapping[str, tuple[object, object]]) -> Roles:
    """The roles among ``cars``, which maps each name to its `role` and its `target_id`."""
    names = list(cars)
    egos = [name for name in names if cars[name][0] == task.ego]
    opponents = [name for name in names if cars[name][0] == task.opponent]
    targets = dict.fromkeys(name for ego in egos for name in opponents if name == cars[ego][1])
    return Roles(len(names), [*map(names.index, egos)], [*map(names.index, targets)])


def roles_of(scenario: Scenario) -> Roles:
    """The roles in a scenario. Another package's environment has no attacker or defender."""
    cars = {name: (agent.role, agent.target_id) for name, agent in scenario.agents.items()}
    return roles_among(TASKS[scenario.environment.task], cars)
