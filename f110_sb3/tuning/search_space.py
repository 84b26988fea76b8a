"""A search space: which scenario keys a study varies, and over what."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any

import optuna
from pydantic import Field, model_validator

from f110_sb3.config import paths
from f110_sb3.config.algorithms import PARAM_ALIASES
from f110_sb3.config.fields import Count, Number, Section
from f110_sb3.config.problems import Problems
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import dig
from f110_sb3.config.yaml_io import read_document
from f110_sb3.errors import UserError

TUNED = "tuned."
"""A key with this prefix applies to each car being tuned, in place of ``agents.car_N.``."""


class Dimension(Section):
    """The values that one key may take: some choices, or a range."""

    choices: Annotated[list[Any], Field(min_length=1)] | None = None
    low: Number | None = None
    high: Number | None = None
    log: bool = False
    integer: bool = False
    falling: bool = False
    """The value starts a linear schedule, as ``lin_3e-4`` does."""

    @model_validator(mode="after")
    def _one_kind(self) -> "Dimension":
        if self.choices is not None:
            if self.model_dump(exclude_defaults=True).keys() != {"choices"}:
                raise ValueError("give choices alone, or low and high")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give choices, or low and a greater high")
        elif self.log and self.low <= 0:
            raise ValueError("log needs a positive low")
        return self

    def _options(self) -> dict[Any, Any]:
        """Optuna stores only scalars, so other choices go by their JSON."""
        return {json.dumps(c) if isinstance(c, list | dict) else c: c for c in self.choices or ()}

    def suggest(self, trial: optuna.Trial, key: str) -> Any:
        if self.low is None or self.high is None:
            return trial.suggest_categorical(key, list(self._options()))
        if self.integer:
            return trial.suggest_int(key, int(self.low), int(self.high), log=self.log)
        return trial.suggest_float(key, self.low, self.high, log=self.log)

    def value(self, stored: Any) -> Any:
        """What the scenario gets for a value that Optuna stored."""
        if self.choices is not None:
            return self._options()[stored]
        return f"lin_{stored!r}" if self.falling else int(stored) if self.integer else stored

    def extremes(self) -> list[Any]:
        return list(self._options()) or [self.low, self.high]


class SearchSpace(Section):
    trials: Count = 20
    timesteps: Count | None = None
    """For each trial. By default the scenario's own budget."""
    parameters: Annotated[dict[str, Dimension], Field(min_length=1)]

    def overrides(self, stored: dict[str, Any], cars: list[int]) -> dict[str, Any]:
        overrides = {}
        for key, value in stored.items():
            own = [f"agents.car_{car}.{key.removeprefix(TUNED)}" for car in cars]
            for full in own if key.startswith(TUNED) else [key]:
                overrides[full] = self.parameters[key].value(value)
        return overrides

    def values_in(self, scenario: Scenario, car: int) -> dict[str, Any]:
        """The value that ``scenario`` has for each key, as a trial's parameters would show it."""
        data = scenario.resolved()
        values = {}
        for key, dimension in self.parameters.items():
            *section, name = key.replace(TUNED, f"agents.car_{car}.", 1).split(".")
            spelled = PARAM_ALIASES.get(name, (name,)) if section[-1:] == ["params"] else (name,)
            value = dig(data, (*section, *spelled))
            if dimension.falling and str(value).startswith("lin_"):
                value = float(value.removeprefix("lin_"))
            values[key] = json.dumps(value) if isinstance(value, list | dict) else value
        return values


def load_space(name: str) -> SearchSpace:
    path = paths.require(name, "search space", zoo_folder="search_spaces")
    document = read_document(path)
    problems = Problems(lambda key: f"{path}:{document.lines.get(key[:2], 1)}")
    problems.messages += document.problems
    space = problems.validate(SearchSpace, document.data)
    problems.raise_any()
    assert space is not None
    return space


def space_around(params: Mapping[str, Any], owner: str) -> SearchSpace:
    """From half to twice each of a controller's numbers, for when no space is given."""
    parameters = {}
    for name, value in params.items():
        if isinstance(value, int | float) and not isinstance(value, bool) and value:
            low, high = sorted((value / 2, value * 2))
            whole = isinstance(value, int)
            if whole:
                low, high = math.ceil(low), math.floor(high)
            dimension = Dimension(low=low, high=high, log=value > 0, integer=whole)
            parameters[f"{TUNED}params.{name}"] = dimension
    if not parameters:
        raise UserError(
            f"{owner} has no numbers under `params` to tune. List them there, or give --space."
        )
    return SearchSpace(trials=40, parameters=parameters)
