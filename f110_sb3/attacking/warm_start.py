"""Starting an attack from the shipped ``gaplock_universal``.

An attacker that learns afresh wins more often, under tighter limits. But a slow controller cannot
be called often enough for that.
"""

from dataclasses import replace
from typing import Any

from f110_sb3.attacking.request import AttackRequest
from f110_sb3.attacking.sizing import DECISIONS
from f110_sb3.attacking.time_budget import TimeBudget, episode_seconds
from f110_sb3.config import paths
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import flatten
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.evaluation.solo import SoloTrial
from f110_sb3.models.zips import ModelZip

_CAR = "car_0"
_STEPS_TO_LEARN = 40_000
"""About the fewest in which a new attacker has beaten a published controller."""
_LONG_WAIT = 300.0
"""s. Learning afresh is kept if it takes less, even when the minutes given are fewer."""
_SLOWEST_PACE = 1.2
_FASTEST_PACE = 7.0
"""m/s. Roughly the defenders that the shipped attacker has met."""
_SECTIONS = ("algorithm", "params", "observation", "frame_stack", "action", "lidar", "reward")
_FINE_TUNING = {
    "curriculum": [],
    "training.n_envs": 8,
    "training.eval_every": 1024,
    "training.eval_episodes": 16,
    f"agents.{_CAR}.params.batch_size": 256,
    f"agents.{_CAR}.params.learning_rate": 5e-5,
}


def _archive() -> ModelZip:
    return ModelZip(paths.ZOO / "pretrained" / "gaplock_universal.zip")


def _shipped_attacker() -> dict[str, Any]:
    manifest = _archive().manifest
    assert manifest is not None
    return dict(manifest.scenario["agents"][_CAR])


def _is_ours_to_choose(request: AttackRequest, sized: Scenario) -> bool:
    """Whether neither the user nor the scenario has said what kind of attacker it is to be."""
    written = request.written()
    sections = tuple(f"agents.{_CAR}.{section}" for section in _SECTIONS)
    if any(key.startswith(sections) for key in written):
        return False
    vehicles = {f"preset {name}" for name in paths.shipped("vehicles")}
    if not vehicles.issuperset(written.get("presets", ())):
        return False
    return sized.agents[_CAR].observation == load_scenario().agents[_CAR].observation


def pays(request: AttackRequest, sized: Scenario, solo: SoloTrial, budget: TimeBudget) -> bool:
    """Whether there is no time to learn afresh, in a task that the shipped attacker knows."""
    episode = episode_seconds(sized, solo)
    needed = episode * _STEPS_TO_LEARN / DECISIONS
    if needed < max(budget.training(episode, sized.training.eval_episodes), _LONG_WAIT):
        return False
    if not _is_ours_to_choose(request, sized):
        return False
    is_duel = len(sized.agents) == 2 and sized.agents[_CAR].role == "attacker"
    is_full_size = sized.vehicle(_CAR).length == Vehicle().length
    return is_duel and is_full_size and _SLOWEST_PACE <= solo.pace <= _FASTEST_PACE


def seated(request: AttackRequest) -> AttackRequest:
    """The request, with the shipped attacker's senses, limits and network."""
    attacker = _shipped_attacker()
    keys = flatten({section: attacker[section] for section in _SECTIONS}, f"agents.{_CAR}.")
    written = request.written()
    keys |= {key: value for key, value in _FINE_TUNING.items() if key not in written}
    return replace(request, overrides=keys | dict(request.overrides))


def weights_for(scenario: Scenario) -> ModelZip | None:
    """The shipped zip, if the scenario's attacker sees, acts and is built as that one is."""

    def build(agent: Agent) -> list[object]:
        network = agent.params.get("policy_kwargs"), agent.params.get("normalize")
        return [agent.algorithm, network, agent.observation, agent.frame_stack, agent.action]

    fits = build(scenario.agents[_CAR]) == build(Agent.model_validate(_shipped_attacker()))
    return _archive() if fits else None
