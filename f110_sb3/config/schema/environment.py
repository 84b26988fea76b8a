"""The keys of `environment`, and those of a car's own `lidar`."""

import math
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from f110_sb3 import limits
from f110_sb3.config.fields import (
    NUMERIC,
    ONE_OR_TWO,
    ORDERED,
    Count,
    Delay,
    NonNegative,
    Number,
    Pose,
    Positive,
    Range,
    Section,
    Seed,
    Share,
    Whole,
)
from f110_sb3.config.schema.vehicle import (
    Acceleration,
    Friction,
    Tyre,
    TyreCurvature,
    TyrePeak,
    TyreShape,
    TyreStiffness,
    Vehicle,
)

Beams = Annotated[Count, Field(ge=2, le=limits.BEAMS)]
Reach = Annotated[Positive, Field(le=200)]
FieldOfView = Annotated[Positive, Field(ge=0.01, le=6.2832)]
Offset = Annotated[Number, Field(ge=-10, le=10)]


class OwnLidar(Section):
    beams: Beams | None = None
    """In place of `environment.lidar_beams`."""
    range: Reach | None = None
    """In place of `environment.lidar_range`, m."""
    fov: FieldOfView | None = None
    """In place of `environment.lidar_fov`, rad."""
    noise: NonNegative | None = None
    """In place of `environment.lidar_noise` and its range under `randomize`, m."""
    offset: Offset | None = None
    """In place of `environment.lidar_offset`, m."""


class Lidar(NamedTuple):
    """One car's lidar, with what it leaves out taken from the environment."""

    beams: int
    range: float
    fov: float
    offset: float
    noise: float | None = None
    """None where the environment's applies, which may be drawn for each episode."""

    def changed(self, own: OwnLidar) -> "Lidar":
        return self._replace(**own.model_dump(exclude_none=True))


MOST_BOXES = 32


def _name_or_pose(value: object) -> str:
    return "name" if isinstance(value, str) else "pose"


SpawnPoint = Annotated[
    Annotated[str, Tag("name")] | Annotated[Pose, Tag("pose")], Discriminator(_name_or_pose)
]
Side = Annotated[Number, Field(ge=0.02, le=20)]
BoxCount = Annotated[Whole, Field(le=MOST_BOXES)]


class SpawnSet(Section):
    name: str | None = None
    """Shown in errors."""
    points: list[SpawnPoint] | None = None
    """Starts in car order: names from the map, or [x, y, yaw]. By default the spawn rule."""
    speeds: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """A speed or a range for each car, m/s. By default each car's `spawn.speed`."""
    ahead: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """In place of each car's `spawn.ahead`, m."""
    lateral: list[Annotated[Range, ONE_OR_TWO]] | None = None
    """In place of each car's `spawn.lateral`, m."""
    weight: Annotated[Positive, Field(le=1e9)] = 1.0
    """How often this set is drawn, relative to the others."""


def _as_set(value: object) -> object:
    return {"points": value} if isinstance(value, list | tuple) else value


SpawnChoice = Annotated[
    SpawnSet, BeforeValidator(_as_set, json_schema_input_type=SpawnSet | list[SpawnPoint])
]
"""A set, or its `points` alone."""


class Box(Section):
    pose: Pose
    """[x, y, yaw] of its centre."""
    size: tuple[Side, Side] = (0.4, 0.4)
    """Length and width, m."""


class Obstacles(Section):
    fixed: Annotated[list[Box], Field(max_length=MOST_BOXES)] = []
    """Boxes that stand in every episode."""
    count: Annotated[tuple[BoxCount, BoxCount], ORDERED, ONE_OR_TWO] = (0, 0)
    """Further boxes to draw for each episode: a number, or a range."""
    size: Annotated[tuple[Side, Side], ORDERED, ONE_OR_TWO] = (0.3, 0.5)
    """Range of a drawn box's sides, m."""
    ahead: Range = (4.0, 40.0)
    """Range of a drawn box's distance along the track from car_0's start, m."""
    gap: Positive = 0.8
    """Width that stays free on at least one side of a drawn box, m."""


Width = Annotated[float, Field(ge=1, le=6), NUMERIC]
Length = Annotated[float, Field(ge=30, le=1000), NUMERIC]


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
    extent: Annotated[Positive, Field(ge=10, le=1000)] | None = None
    """Side of a square that each track must fit in, walls included, m. Race halls allow 20."""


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


class Handling(Section):
    tyre: Tyre
    """Every car's `tyre`."""
    a_max: Acceleration
    """Every car's `a_max`."""
    steering_lag: Delay
    """Every car's `steering_lag`."""
    weight: Annotated[Positive, Field(le=1e9)] = 1.0
    """How often this set is drawn, relative to the others."""


class Randomize(Section):
    friction: Annotated[tuple[Friction, Friction], ORDERED] | None = None
    """Range for every car's `mu`."""
    latency: Annotated[tuple[Delay, Delay], ORDERED] | None = None
    """Range for `latency`."""
    lidar_noise: Annotated[tuple[NonNegative, NonNegative], ORDERED] | None = None
    """Range for `lidar_noise`."""
    lidar_dropout: Annotated[tuple[Share, Share], ORDERED] | None = None
    """Range for `lidar_dropout`."""
    a_max: Annotated[tuple[Acceleration, Acceleration], ORDERED] | None = None
    """Range for every car's `a_max`."""
    steering_lag: Annotated[tuple[Delay, Delay], ORDERED] | None = None
    """Range for every car's `steering_lag`."""
    tyre: Annotated[list[Tyre], Field(min_length=1, max_length=100)] | None = None
    """Tyre models, of which one is drawn for every car. Repeat one to make it likelier."""
    B_f: Annotated[tuple[TyreStiffness, TyreStiffness], ORDERED] | None = None
    """Range for every car's `B_f`."""
    C_f: Annotated[tuple[TyreShape, TyreShape], ORDERED] | None = None
    """Range for every car's `C_f`."""
    D_f: Annotated[tuple[TyrePeak, TyrePeak], ORDERED] | None = None
    """Range for every car's `D_f`."""
    E_f: Annotated[tuple[TyreCurvature, TyreCurvature], ORDERED] | None = None
    """Range for every car's `E_f`."""
    B_r: Annotated[tuple[TyreStiffness, TyreStiffness], ORDERED] | None = None
    """Range for every car's `B_r`."""
    C_r: Annotated[tuple[TyreShape, TyreShape], ORDERED] | None = None
    """Range for every car's `C_r`."""
    D_r: Annotated[tuple[TyrePeak, TyrePeak], ORDERED] | None = None
    """Range for every car's `D_r`."""
    E_r: Annotated[tuple[TyreCurvature, TyreCurvature], ORDERED] | None = None
    """Range for every car's `E_r`."""
    handling: Annotated[list[Handling], Field(min_length=1, max_length=100)] | None = None
    """Sets of values that belong together, such as a real car's, of which one is drawn."""

    @model_validator(mode="after")
    def _drawn_once(self) -> "Randomize":
        if self.handling and (self.tyre or self.a_max or self.steering_lag):
            raise ValueError("handling already draws tyre, a_max and steering_lag. Keep one way")
        return self

    @property
    def tyres(self) -> list[Tyre]:
        """The tyre models that may be drawn."""
        return self.tyre or [entry.tyre for entry in self.handling or ()]


def _shape(value: Any) -> str:
    return "mapping" if isinstance(value, dict | Section) else "name"


MapChoice = Annotated[
    Annotated[str, Tag("name")] | Annotated[MapPool, Tag("mapping")], Discriminator(_shape)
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
    """An attacker wins only if it does not crash for this long after its target's crash, s."""
    wrong_way: Literal["unpaid", "ends", "paid"] = "unpaid"
    """Once the defender has lost 3 m: rewards stop, or the episode too, or neither (`paid`)."""
    idle: Idle = Idle()
    spawn_points: list[SpawnPoint] | None = None
    """Exact starts in car order: names from the map, or [x, y, yaw]. Replaces the spawn rule."""
    spawn_pool: Annotated[list[SpawnChoice], Field(min_length=1, max_length=1000)] | None = None
    """Sets of starts, of which one is drawn for each episode. A bare list is a set's `points`."""
    obstacles: Obstacles = Obstacles()
    """Boxes on the track. They show on the lidar, and hitting one is hitting a wall."""
    lidar_beams: Beams = 108
    """Beams in a scan, from right to left."""
    lidar_range: Reach = 12.0
    """Longest reading, m."""
    lidar_fov: FieldOfView = 4.7
    """Field of view, rad."""
    lidar_noise: NonNegative = 0.01
    """Standard deviation of a reading, m."""
    lidar_noise_model: Literal["independent", "correlated"] = "independent"
    """`correlated` is the flawed noise of earlier releases, with which their runs continue."""
    lidar_dropout: Share = 0.0
    """Chance that a beam is lost and reads `lidar_range`."""
    lidar_offset: Offset = 0.0
    """The sensor's place ahead of the car's centre, m."""
    latency: Delay = 0.0
    """Delay on both commands of every car, added to `steering_delay`, s."""
    vehicle_params: Vehicle = Vehicle()
    """All cars. Takes `preset`: `f110`, `f110_real` or `limo`."""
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
