"""Preparing a scenario and a batch in which the attackers' moves can be scripted."""

import contextlib
from collections.abc import Iterator

from f110_sb3.config import algorithms
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.make_driver import most_worlds
from f110_sb3.engine.scenario.load import variant
from f110_sb3.errors import UserError
from f110_sb3.monitors.monitor import Monitor
from f110_sb3.task.roles import roles_of

_MOST_WORLDS = 512


def attacker_names(scenario: Scenario) -> list[str]:
    attackers = roles_of(scenario).attackers
    if not attackers:
        raise UserError("a search needs an attacker and a defender: the task gaplock or blocking")
    return [f"car_{car}" for car in attackers]


def staged(scenario: Scenario, driver: str | None = "parked") -> Scenario:
    """The scenario that a case stores: the task, without anything that only serves learning.

    Args:
        scenario: The user's scenario.
        driver: Drives the attackers wherever no move is scripted. None keeps their own drivers.
    """
    attackers = attacker_names(scenario)
    agents = {}
    for name, agent in scenario.agents.items():
        if name not in attackers and algorithms.is_learner(agent.algorithm):
            raise UserError(
                f"{name} has the learning algorithm {agent.algorithm}, and a search needs a "
                f"driver there. Name a trained one: --set agents.{name}.algorithm=FILE.zip"
            )
        agents[name] = agent.model_copy(update={"reward": {}, "observation": {"lidar": {}}})
    training = scenario.training.model_copy(update={"wrappers": [], "central_critic": False})
    bare = scenario.model_copy(update={"agents": agents, "training": training})
    return variant(bare, {f"agents.{name}.algorithm": driver for name in attackers if driver})


def world_limit(scenario: Scenario) -> int:
    """The most worlds that one batch of this scenario should have."""
    return most_worlds(scenario) or _MOST_WORLDS


def staged_batch(scenario: Scenario, worlds: int, held_out: bool = True) -> Batch:
    """A batch of a ``staged`` scenario, with at most this many worlds."""
    return Batch(scenario, min(worlds, world_limit(scenario)), held_out=held_out)


@contextlib.contextmanager
def open_monitor(scenario: Scenario, worlds: int, held_out: bool = True) -> Iterator[Monitor]:
    """A monitor on a new ``staged_batch``, which is closed afterwards."""
    with contextlib.closing(staged_batch(scenario, worlds, held_out)) as batch:
        yield Monitor(batch)
