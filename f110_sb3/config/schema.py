"""Every scenario key, with its type, default and meaning.

The JSON Schema and the key reference in the docs are generated from these models.
"""

import math
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from f110_sb3 import limits
from f110_sb3.config.fields import (
    NUMERIC,
    ORDERED,
    Count,
    NonNegative,
    Number,
    Pose,
    Positive,
    Range,
    Section,
    Share,
    Whole,
)

SCENARIO_FORMAT = 1

Seed = Annotated[int, Field(ge=0, le=limits.SEED), NUMERIC]
Delay = Annotated[float, Field(ge=0, le=1), NUMERIC]
Friction = Annotated[float, Field(gt=0, le=10), NUMERIC]
Negative = Annotated[float, Field(lt=0), NUMERIC]
Size = Annotated[float, Field(ge=0.01, le=20), NUMERIC]
Width = Annotated[float, Field(ge=1, le=6), NUMERIC]
Length = Annotated[float, Field(ge=50, le=1000), NUMERIC]
Terms = dict[str, dict[str, Any]]


class Experiment(Section):
    name: Annotated[str, Field(min_length=1)] = "gaplock"
    """Names the run folder."""
    seed: Seed = 0
    """Seeds the learner and the training episodes."""
    timesteps: Count | None = None
    """Train for this many decisions of the learner. The default depends on the algorithm."""
    episodes: Count | None = None
    """Train for this many episodes instead."""


class Vehicle(Section):
    mu: Friction = 1.0489
    """Tyre friction coefficient."""
    C_Sf: Annotated[Positive, Field(le=100)] = 4.718
    """Front cornering stiffness, 1/rad."""
    C_Sr: Annotated[Positive, Field(le=100)] = 5.4562
    """Rear cornering stiffness, 1/rad."""
    lf: Size = 0.15875
    """Centre of gravity to front axle, m."""
    lr: Size = 0.17145
    """Centre of gravity to rear axle, m."""
    h: Annotated[NonNegative, Field(le=5)] = 0.074
    """Height of the centre of gravity, m."""
    m: Positive = 3.74
    """Mass, kg."""
    I: Positive = 0.04712  # noqa: E741 - the name that F1TENTH files use
    """Yaw inertia, kg m²."""
    s_min: Annotated[Negative, Field(ge=-1.2)] = -0.4189
    """Full right lock, rad."""
    s_max: Annotated[Positive, Field(le=1.2)] = 0.4189
    """Full left lock, rad."""
    sv_min: Negative = -3.2
    """Fastest steering to the right, rad/s."""
    sv_max: Positive = 3.2
    """Fastest steering to the left, rad/s."""
    a_max: Annotated[Positive, Field(le=100)] = 9.51
    """Greatest acceleration and braking, m/s²."""
    v_switch: Positive = 7.319
    """Speed above which power limits acceleration, m/s."""
    v_min: Annotated[Negative, Field(ge=-100)] = -5.0
    """Fastest reverse, m/s. Also sets the braking gain."""
    v_max: Annotated[Positive, Field(le=100)] = 20.0
    """Top speed, m/s. Also sets the throttle gain."""
    length: Size = 0.58
    """Body length, m."""
    width: Size = 0.31
    """Body width, m."""
    steering_delay: Delay = 0.02
    """Time before a steering command takes effect, s."""

    @model_validator(mode="after")
    def _plausible_inertia(self) -> "Vehicle":
        if 0.01 * self.m * self.lf * self.lr > self.I:
            raise ValueError("I is too small for this mass and wheelbase. Its unit is kg m²")
        return self


class MapOptions(Section):
    negate: bool | None = None
    """Replaces the map file's `negate`."""
    occupied_thresh: Share | None = None
    """Replaces the map file's `occupied_thresh`."""
    free_thresh: Share | None = None
    """Replaces the map file's `free_thresh`."""
    wall_rule: Literal["ros", "f1tenth"] = "ros"
    """`f1tenth` ignores the three keys above and calls a pixel of 128 or less a wall."""
    centerline: str | None = None
    """A CSV file, or `derive`. By default the one beside the map, else derived."""
    reverse: bool = False
    """Drive the centerline the other way."""


class Generate(Section):
    count: Annotated[Count, Field(le=limits.MAPS)] = 64
    """Number of tracks."""
    seed: Seed = 0
    """Track i depends on this seed and i alone."""
    width: Annotated[tuple[Width, Width], ORDERED] = (1.4, 3.0)
    """Range of the track's width, m."""
    width_variation: Share = 0.15
    """How far the width swings along one track, as a share of its mean."""
    length: Annotated[tuple[Length, Length], ORDERED] = (80.0, 160.0)
    """Range of lap lengths, m."""
    corners: Annotated[
        tuple[Annotated[Count, Field(ge=3)], Annotated[Count, Field(le=60)]], ORDERED
    ] = (4, 14)
    """Range of the number of corners drawn. Rounding may merge some."""


class MapPool(Section):
    pool: Annotated[list[str], Field(max_length=limits.MAPS)] = []
    """Map files."""
    generate: Generate | None = None
    """Generated tracks, which follow the files."""
    holdout: Annotated[Share, Field(lt=1)] = 0.0
    """This share of the maps, taken from the end, is evaluated on and never trained on."""

    @property
    def size(self) -> int:
        return len(self.pool) + (self.generate.count if self.generate else 0)

    @property
    def held_out(self) -> int:
        return math.ceil(round(self.holdout * self.size, 9))

    @model_validator(mode="after")
    def _something_to_train_on(self) -> "MapPool":
        if self.size <= self.held_out:
            raise ValueError("no map is left to train on. Add maps or lower holdout")
        return self


class Idle(Section):
    speed_threshold: NonNegative = 0.12
    """A car below this speed is idle, m/s."""
    patience_steps: Count = 120
    """Physics steps of idling that end the episode."""


class Randomize(Section):
    friction: Annotated[tuple[Friction, Friction], ORDERED] | None = None
    """Range for every car's `mu`."""
    latency: Annotated[tuple[Delay, Delay], ORDERED] | None = None
    """Range for `latency`."""
    lidar_noise: Annotated[tuple[NonNegative, NonNegative], ORDERED] | None = None
    """Range for `lidar_noise`."""
    lidar_dropout: Annotated[tuple[Share, Share], ORDERED] | None = None
    """Range for `lidar_dropout`."""


def _shape(value: Any) -> str:
    return "mapping" if isinstance(value, dict | Section) else "name"


def _name_or_pose(value: Any) -> str:
    return "name" if isinstance(value, str) else "pose"


MapChoice = Annotated[
    Annotated[str, Tag("name")] | Annotated[MapPool, Tag("mapping")], Discriminator(_shape)
]
SpawnPoint = Annotated[
    Annotated[str, Tag("name")] | Annotated[Pose, Tag("pose")], Discriminator(_name_or_pose)
]


class Environment(Section):
    task: Literal["gaplock", "racing", "blocking"] = "gaplock"
    """The rules."""
    map: MapChoice = "zoo:maps/line_map.yaml"
    """A ROS map file, a built-in map, a list of them, or a pool with the keys below."""
    map_options: MapOptions = MapOptions()
    num_agents: Annotated[Count, Field(le=limits.CARS)] | None = None
    """Number of cars. By default as many as `agents` lists or the task needs."""
    timestep: Annotated[Positive, Field(ge=1e-4, le=0.5)] = 0.01
    """One physics step, s."""
    action_repeat: Annotated[Count, Field(le=1000)] = 10
    """Physics steps in a control period."""
    max_steps: Count = 2000
    """Physics steps before a timeout."""
    laps: Annotated[Count, Field(le=1000)] = 1
    """Laps to the finish on a closed track."""
    survive_time: Annotated[NonNegative, Field(le=60)] = 0.0
    """An attacker wins only if it stays whole this long after its target's crash, s."""
    idle: Idle = Idle()
    spawn_points: list[SpawnPoint] | None = None
    """Exact starts in car order: names from the map, or [x, y, yaw]. Replaces the spawn rule."""
    lidar_beams: Annotated[Count, Field(ge=2, le=limits.BEAMS)] = 108
    """Beams in a scan, from right to left."""
    lidar_range: Annotated[Positive, Field(le=200)] = 12.0
    """Longest reading, m."""
    lidar_fov: Annotated[Positive, Field(ge=0.01, le=6.2832)] = 4.7
    """Field of view, rad."""
    lidar_noise: NonNegative = 0.01
    """Standard deviation of a reading, m."""
    lidar_dropout: Share = 0.0
    """Chance that a beam is lost and reads `lidar_range`."""
    lidar_offset: Annotated[Number, Field(ge=-10, le=10)] = 0.0
    """The sensor's place ahead of the car's centre, m."""
    latency: Delay = 0.0
    """Delay on both commands of every car, added to `steering_delay`, s."""
    vehicle_params: Vehicle = Vehicle()
    """All cars. Takes `preset`: `f110` or `limo`."""
    randomize: Randomize = Randomize()
    """Ranges drawn for each episode, in place of the fixed values."""
    id: str | None = None
    """A Gymnasium or PettingZoo environment to use in place of the simulator."""
    kwargs: dict[str, Any] = {}
    """Arguments for the environment named by `id`."""
    success_return: Number | None = None
    """With `id`: the return that counts as success. By default the environment's own threshold."""

    @property
    def period(self) -> float:
        """Seconds in a control period."""
        return self.timestep * self.action_repeat


FOREIGN_KEYS = {"id", "kwargs", "success_return"}
"""The keys of `environment` that concern another package's environment."""


class Action(Section):
    min_speed: Number = 0.0
    """Speed at action -1, m/s."""
    max_speed: Number | None = None
    """Speed at action +1, m/s. 4 by default, which only a scripted opponent may exceed."""
    decision_rate: Positive | None = None
    """Decisions a second, at most one each control period. The command is held in between."""
    discrete: bool | None = None
    """Choose from a table of commands. By default, as the algorithm needs."""
    steer_bins: Annotated[Count, Field(ge=2, le=100)] = 5
    """Steering angles in the discrete grid. They are closer together near straight ahead."""
    speed_bins: Annotated[Count, Field(le=100)] = 4
    """Speeds in the discrete grid, evenly spaced above `min_speed` up to `max_speed`."""
    action_set: Annotated[list[tuple[Number, Number]], Field(min_length=2)] | None = None
    """Rows of [steer rad, speed m/s], in place of the grid."""
    noise: NonNegative = 0.0
    """Standard deviation added to each command, where the whole range is -1 to 1."""

    def interval(self, environment: Environment) -> int:
        """Control periods from one decision to the next."""
        return round(1 / (self.decision_rate * environment.period)) if self.decision_rate else 1


class Spawn(Section):
    ahead: Range | None = None
    """Distance along the track from the start point, m. The default depends on the role."""
    lateral: Range | None = None
    """Distance left of the centerline, m. The default depends on the role."""
    yaw: Range = (-0.1, 0.1)
    """Angle from the track's direction, rad."""


class Agent(Section):
    role: Literal["attacker", "defender", "racer", "blocker", "challenger", "bystander"]
    """What the car is for. By default car_0 leads the task and car_1 opposes it."""
    target_id: str | None = None
    """The car that this one's observations and rewards refer to."""
    algorithm: str
    """A learning algorithm, a driver, a model zip, or `file.py:Name`."""
    params: dict[str, Any] = {}
    """Parameters of the algorithm or driver."""
    randomize: dict[str, Range] = {}
    """Ranges for a driver's parameters, drawn for each episode."""
    observation: Terms = {}
    """Observation terms by name. Takes `preset`."""
    frame_stack: Annotated[Count, Field(le=64)] = 1
    """Observations joined into one, oldest first."""
    reward: Terms = {}
    """Reward terms by name. Takes `preset`."""
    action: Action = Action()
    spawn: Spawn = Spawn()
    vehicle_params: dict[str, Number] = {}
    """This car's differences from `environment.vehicle_params`. Takes `preset`."""


class Training(Section):
    n_envs: Annotated[Count, Field(le=limits.ENVS)] = 8
    """Worlds in the batch. The default depends on the algorithm."""
    threads: Annotated[Count, Field(le=256)] | None = None
    """Simulator threads. By default up to 4, for batches large enough to gain."""
    torch_threads: Annotated[Count, Field(le=256)] = 1
    """Torch threads. Small networks are fastest on one."""
    eval_every: Whole = 50_000
    """Timesteps between evaluations; 0 for the last one only. Depends on the algorithm."""
    eval_episodes: Annotated[Count, Field(le=limits.EPISODES)] = 200
    """Episodes in each, on fixed seeds that `evaluate` does not use."""
    stop_at_success: Annotated[Share, Field(gt=0)] | None = None
    """Stop once an evaluation reaches this success rate."""
    log_every: Count = 10_000
    """Timesteps between rows of metrics."""
    checkpoint_seconds: NonNegative = 30.0
    """Time between checkpoints."""
    keep_checkpoints: Count = 3
    """Checkpoints kept."""
    central_critic: bool = False
    """The critic sees `state()` too, as in MAPPO. For `ppo` and `a2c`."""
    vec_env: Literal["native", "supersuit"] | None = None
    """`supersuit` trains through PettingZoo and SuperSuit; the default when there are wrappers."""
    wrappers: list[str | dict[str, dict[str, Any]]] = []
    """SuperSuit wrappers, innermost first: a name, or `{name: {argument: value}}`."""


class Stage(Section):
    name: str | None = None
    """Shown in the log."""
    overrides: dict[str, Any] = {}
    """Dotted keys under `environment` and `agents` that hold during this stage."""
    until_success: Share | None = None
    """Advance at this rolling success rate. Without it the stage lasts to the end."""
    min_episodes: Count = 100
    """Episodes to play before advancing."""


class Wandb(Section):
    enabled: bool = False
    """Log to Weights & Biases."""
    project: str = "f110-sb3"
    """W&B project."""
    entity: str | None = None
    """W&B team or user."""
    name: str | None = None
    """Run name. By default the run folder's."""
    group: str | None = None
    """W&B group."""
    tags: list[str] = []
    """W&B tags."""
    notes: str | None = None
    """W&B notes."""
    mode: Literal["online", "offline"] | None = None
    """By default as `WANDB_MODE` says."""


class Rendering(Section):
    enabled: bool = False
    """Show training in a window. `environment.render` is the same key."""
    record_video: bool = False
    """Record one episode at each evaluation."""


class Scenario(Section):
    version: Literal[1] = 1
    """Format of this file."""
    experiment: Experiment = Experiment()
    environment: Environment = Environment()
    agents: dict[str, Agent]
    """`car_0`, `car_1`, ... Each takes `preset`, such as `td3_gaplock`."""
    training: Training = Training()
    curriculum: Annotated[list[Stage], Field(max_length=100)] = []
    """Stages to train through before the scenario itself."""
    wandb: Wandb = Wandb()
    rendering: Rendering = Rendering()

    def vehicle(self, agent: str) -> Vehicle:
        own = self.agents[agent].vehicle_params
        return self.environment.vehicle_params.model_copy(update=own)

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
        return {"version": SCENARIO_FORMAT, "resolved": True} | data
