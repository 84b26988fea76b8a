"""Every scenario key, with its type, default and meaning.

The JSON Schema and the key reference in the docs are generated from these models.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from f110_sb3.config.fields import Section
from f110_sb3.config.schema.agent import Agent
from f110_sb3.config.schema.controller import GYM_ROS_LIDAR_OFFSET
from f110_sb3.config.schema.environment import FOREIGN_KEYS, Environment, Lidar
from f110_sb3.config.schema.run import (
    AgentGroup,
    CurriculumStage,
    Experiment,
    Rendering,
    Training,
    Wandb,
)
from f110_sb3.config.schema.vehicle import Vehicle


class Scenario(Section):
    version: Literal[2] = 2
    """Format of this file. Version 1 is read too."""
    experiment: Experiment = Experiment()
    environment: Environment = Environment()
    agents: dict[str, Agent]
    """`car_0`, `car_1`, ... Each takes `preset`, such as `td3_gaplock`."""
    agent_groups: dict[Annotated[str, Field(pattern=r"^\w[\w-]{0,39}$")], AgentGroup] = {}
    """Groups of learning cars, by name. Each has its own policy, and they train in turn."""
    training: Training = Training()
    curriculum: Annotated[list[CurriculumStage], Field(max_length=100)] = []
    """Stages to train through before the scenario itself."""
    wandb: Wandb = Wandb()
    rendering: Rendering = Rendering()

    def vehicle(self, agent: str) -> Vehicle:
        own = self.agents[agent].vehicle_params
        return self.environment.vehicle_params.model_copy(update=own)

    def lidar(self, agent: str) -> Lidar:
        usual = self.environment
        is_gym_ros = self.agents[agent].controller.lidar_layout == "f1tenth_gym_ros"
        offset = GYM_ROS_LIDAR_OFFSET if is_gym_ros else usual.lidar_offset
        shared = Lidar(usual.lidar_beams, usual.lidar_range, usual.lidar_fov, offset)
        return shared.changed(self.agents[agent].lidar)

    def resolved(self) -> dict[str, Any]:
        """Plain data that loads back to this scenario, whatever the shipped defaults become."""
        data = self.model_dump(mode="json")
        if self.environment.id is not None:
            data["environment"] = {
                k: v for k, v in data["environment"].items() if k in FOREIGN_KEYS
            }
            data["agents"] = {
                name: {"algorithm": agent.algorithm, "params": agent.params}
                for name, agent in self.agents.items()
            }
        return {"version": self.version, "resolved": True} | data
