"""From the scenarios that releases 64756e8 and 9d3839f stored to version 2."""

from f110_sb3.store.chain import Data

RULES = {"wrong_way": "paid", "lidar_noise_model": "correlated"}
"""The keys of `environment` that give the episodes and the rewards of those releases."""


def upgrade(scenario: Data) -> Data:
    """A stored scenario keeps its rules. One that a user wrote gets today's, like any default."""
    environment = scenario.get("environment", {})
    is_ours = isinstance(environment, dict) and environment.get("id") is None
    if scenario.get("resolved") is not True or not is_ours:
        return scenario
    rules = dict(RULES)
    if environment.get("task", "gaplock") != "gaplock":
        del rules["wrong_way"]
    return scenario | {"environment": rules | environment}
