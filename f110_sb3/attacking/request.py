"""From the arguments of `attack` to a scenario: the controller, and a learner against it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from f110_sb3.config import algorithms, paths
from f110_sb3.config.fields import Section
from f110_sb3.config.layers import Draft, Layer
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import dig, flatten
from f110_sb3.config.yaml_io import read_yaml
from f110_sb3.engine.scenario import defaults
from f110_sb3.engine.scenario.load import resolve, stage_scenario
from f110_sb3.errors import warn
from f110_sb3.evaluation.controller_argument import controller_draft, folder_name
from f110_sb3.models.params import check_params

_OURS_TO_CHOOSE = ("experiment", "training", "curriculum")
"""A built-in scenario says how to train against its own defender, which is not the one here."""


class _FromCases(Section):
    after_timesteps: int
    below_success: float
    training: dict[str, Any]
    algorithm: str
    params: dict[str, Any]


class AttackSettings(Section):
    """``zoo_configs/attack.yaml``."""

    training: dict[str, Any]
    algorithm: str
    timesteps: int
    n_envs: int
    params: dict[str, Any]
    from_cases: _FromCases


def attack_settings() -> AttackSettings:
    return AttackSettings.model_validate(read_yaml(paths.ZOO / "attack.yaml"))


@dataclass(frozen=True)
class AttackRequest:
    controller: str
    scenario: str | None
    overrides: Mapping[str, object]

    @property
    def name(self) -> str:
        """A short name for the controller."""
        return folder_name(self.controller)

    def written(self) -> dict[str, Any]:
        """All that the user chose, by dotted key."""
        draft, _ = self._draft()
        written = flatten(_merged(_users_layers(draft)))
        written["presets"] = [layer.source for layer in _users_presets(draft)]
        written["--scenario"] = self._built_in_scenario()
        return {key: value for key, value in written.items() if value not in (None, {}, [])}

    def resolve(self, sizing: Mapping[str, Any] | None = None) -> Scenario:
        """``sizing`` has dotted keys, which hold wherever the user chose no value."""
        draft, own_layers = self._draft()
        chosen = _merged(_users_layers(draft))
        ours = {"experiment.name": f"attack_{self.name}"}
        ours |= _learner(draft, chosen) | dict(sizing or {})
        ours = {key: value for key, value in ours.items() if not _is_set(chosen, key)}
        draft.add_overrides(ours, "attack")
        scenario = resolve(draft, own_layers, check_params)
        for index in range(len(scenario.curriculum)):
            stage_scenario(scenario, index)
        return scenario

    def _built_in_scenario(self) -> str | None:
        path = paths.find(self.scenario, zoo_folder="scenarios") if self.scenario else None
        return path.stem if path and paths.is_shipped(path.parent) else None

    def _draft(self) -> tuple[Draft, int]:
        return controller_draft(self.controller, self.scenario, self.overrides)


def _users_presets(draft: Draft) -> list[Layer]:
    """The layers of the presets that the user named. A preset lies just below what names it."""
    presets = []
    theirs = False
    for layer in reversed(draft.layers):
        if not layer.source.startswith("preset "):
            theirs = not layer.shipped
        elif theirs:
            presets.append(layer)
    return presets


def _users_layers(draft: Draft) -> list[Layer]:
    """The layers that the user wrote, and those of any learner's preset that they name."""
    learners = [layer for layer in _users_presets(draft) if layer.source.endswith("_gaplock")]
    return [layer for layer in draft.layers if not layer.shipped or layer in learners]


def _merged(layers: list[Layer]) -> dict[str, Any]:
    draft = Draft()
    draft.layers = layers
    return draft.merged()


def _is_set(data: dict[str, Any], key: str) -> bool:
    if key == "experiment.timesteps" and _is_set(data, "experiment.episodes"):
        return True
    return dig(data, tuple(key.split("."))) is not None


def _learner(draft: Draft, chosen: dict[str, Any]) -> dict[str, Any]:
    """The keys that say how to train. A learner that the user chose keeps its own settings."""
    settings = attack_settings()
    keys = flatten({"training": settings.training})
    attackers = [f"car_{car}" for car in defaults.draft_roles(draft).attackers]
    theirs = dig(chosen, ("agents", attackers[0], "algorithm"))
    if algorithms.is_learner(theirs):
        return keys
    if theirs is not None:
        warn(f"attack trains its own attacker in place of {attackers[0]}'s {theirs}")
    for layer in draft.layers:
        if layer.shipped:
            for section in _OURS_TO_CHOOSE:
                layer.data.pop(section, None)
        if layer.shipped or theirs is not None:
            _remove_drivers(layer.data, attackers)
    if theirs is not None:
        _remove_drivers(chosen, attackers)
    keys |= {"experiment.timesteps": settings.timesteps, "training.n_envs": settings.n_envs}
    params = dict(settings.params)
    if _is_set(chosen, f"agents.{attackers[0]}.params.gradient_steps"):
        del params["updates_per_transition"]
    for name in attackers:
        keys |= flatten({"algorithm": settings.algorithm, "params": params}, f"agents.{name}.")
    return keys


def _remove_drivers(data: dict[str, Any], cars: list[str]) -> None:
    for name in cars:
        for key in ("algorithm", "params", "randomize"):
            (dig(data, ("agents", name)) or {}).pop(key, None)
