"""Starting an attack from a trained attacker: the folder's earlier one, or ``gaplock_universal``.

An attacker that learns afresh wins more often than the shipped one, under tighter limits. But a
slow controller cannot be called often enough for that.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.attacking.request import AttackRequest
from f110_sb3.attacking.sizing import DECISIONS, sized
from f110_sb3.attacking.time_budget import TimeBudget, episode_seconds
from f110_sb3.config import paths
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.trees import flatten
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError
from f110_sb3.evaluation.solo import SoloTrial
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.training.run import Run

_CAR = "car_0"
_STEPS_TO_LEARN = 40_000
"""About what a new attacker needs against a published controller. It varies widely."""
_LONG_WAIT = 300.0
"""s. If learning from scratch takes less than this, it is chosen whatever the time limit."""
_SLOWEST_PACE = 1.2
_FASTEST_PACE = 7.0
"""m/s. Roughly the range of the defenders' paces that the shipped attacker was trained on."""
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


def _is_ours_to_choose(request: AttackRequest, scenario: Scenario) -> bool:
    """Whether neither the user nor the scenario has said what kind of attacker it is to be."""
    written = request.written()
    sections = tuple(f"agents.{_CAR}.{section}" for section in _SECTIONS)
    if any(key.startswith(sections) for key in written):
        return False
    vehicles = {f"preset {name}" for name in paths.shipped("vehicles")}
    if not vehicles.issuperset(written.get("presets", ())):
        return False
    return scenario.agents[_CAR].observation == load_scenario().agents[_CAR].observation


def _pays(request: AttackRequest, scenario: Scenario, solo: SoloTrial, budget: TimeBudget) -> bool:
    """Whether there is no time to learn afresh, in a task that the shipped attacker knows."""
    episode = episode_seconds(scenario, solo)
    needed = episode * _STEPS_TO_LEARN / DECISIONS
    if needed < max(budget.training(episode, scenario.training.eval_episodes), _LONG_WAIT):
        return False
    if not _is_ours_to_choose(request, scenario):
        return False
    is_duel = len(scenario.agents) == 2 and scenario.agents[_CAR].role == "attacker"
    is_full_size = scenario.vehicle(_CAR).length == Vehicle().length
    return is_duel and is_full_size and _SLOWEST_PACE <= solo.sizing_pace <= _FASTEST_PACE


def _with_shipped_attacker(request: AttackRequest) -> AttackRequest:
    """The request, with the shipped attacker's observations, limits and network."""
    attacker = _shipped_attacker()
    keys = flatten({section: attacker[section] for section in _SECTIONS}, f"agents.{_CAR}.")
    written = request.written()
    keys |= {key: value for key, value in _FINE_TUNING.items() if key not in written}
    return replace(request, overrides=keys | dict(request.overrides))


def new_task(
    request: AttackRequest, unsized: Scenario, solo: SoloTrial, budget: TimeBudget
) -> Scenario:
    """The task, sized to the defender's pace, with the shipped attacker if that pays."""
    sizes = sized(unsized, solo.car, solo.sizing_pace)
    scenario = request.resolve(sizes)
    if _pays(request, scenario, solo, budget):
        return _with_shipped_attacker(request).resolve(sizes)
    return scenario


def weights_for(scenario: Scenario) -> ModelZip | None:
    """The shipped zip, if the scenario's attacker sees, acts and is built as that one is."""

    def build(agent: Agent) -> list[object]:
        network = agent.params.get("policy_kwargs"), agent.params.get("normalize")
        return [agent.algorithm, network, agent.observation, agent.frame_stack, agent.action]

    fits = build(scenario.agents[_CAR]) == build(Agent.model_validate(_shipped_attacker()))
    return _archive() if fits else None


def _fits(archive: ModelZip, scenario: Scenario) -> bool:
    with borrowed_torch(1), closing(Run(scenario)) as run:
        try:
            run.start_from(archive)
        except UserError as error:
            reporter.say(f"Training starts afresh: {error}")
            return False
    return True


def starting_model(scenario: Scenario, earlier: Path | None) -> ModelZip | None:
    """The weights for a new run. ``earlier`` holds the results from before an edit, if any."""
    best = earlier and earlier / "best_model.zip"
    if best and best.is_file() and _fits(archive := ModelZip(best), scenario):
        reporter.say("Training starts from the earlier attacker")
        return archive
    if shipped := weights_for(scenario):
        reporter.say("Training starts from gaplock_universal, as there is no time to learn afresh")
    return shipped
