"""A scenario and a batch in which the attackers can be told what to do."""

from f110_sb3.config import algorithms
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import variant
from f110_sb3.errors import UserError
from f110_sb3.task.arena import Arena, sides_of
from f110_sb3.task.referee import EGO, OPPONENT


def attacker_names(scenario: Scenario) -> list[str]:
    if scenario.environment.id is not None or OPPONENT not in sides_of(scenario):
        raise UserError("a search needs an attacker and a defender: the task gaplock or blocking")
    pairs = zip(scenario.agents, sides_of(scenario), strict=True)
    return [name for name, side in pairs if side == EGO]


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
