"""A scenario and a batch in which the attackers can be told what to do."""

from f110_sb3.config import algorithms
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import variant
from f110_sb3.errors import UserError
from f110_sb3.task.arena import Arena
from f110_sb3.task.roles import roles_of


def attacker_names(scenario: Scenario) -> list[str]:
    if not (attackers := roles_of(scenario).attackers):
        raise UserError("a search needs an attacker and a defender: the task gaplock or blocking")
    return [f"car_{car}" for car in attackers]


def staged(scenario: Scenario, driver: str | None = "parked") -> Scenario:
    """The task with ``driver`` in the attackers' seats, and nothing that only serves learning."""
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


def seated(scenario: Scenario, worlds: int) -> Batch:
    """A batch of a ``staged`` scenario."""
    arena = Arena(scenario, worlds, watched=[], held_out=True)
    return Batch(arena, dict.fromkeys(range(len(arena.states))))
