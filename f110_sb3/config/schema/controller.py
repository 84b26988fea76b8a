"""The keys of `controller`: how to call a controller that someone else wrote."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from f110_sb3.config.fields import Count, Positive, Section

Interface = Literal["scan", "batched", "obs", "gym", "riders", "pose", "ros2", "process"]
FOREIGN_INTERFACES = ("obs", "gym", "riders", "pose", "ros2", "process")
"""The conventions of other simulators and of real cars."""
USUAL_BEAMS = 1080
USUAL_RATE = 25.0
"""Hz. With the beams, what controllers written for those expect."""
GYM_ROS_LIDAR_OFFSET = 0.275
"""m. How far ahead of the car's origin f1tenth_gym_ros mounts its lidar."""
STEER_FIRST = ("steer", "speed")
SPEED_FIRST = ("speed", "steer")


def _pair_of_words(value: Any) -> Any:
    return re.findall("[a-z]+", value) if isinstance(value, str) else value


def _one_of_each(pair: tuple[str, ...]) -> tuple[str, ...]:
    if pair not in (STEER_FIRST, SPEED_FIRST):
        raise ValueError("write [steer, speed] or [speed, steer]")
    return pair


def _shell_words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _call(value: Any) -> Any:
    return {value: []} if isinstance(value, str) else value


def _node(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("write {algorithm: file.py:Name}")
    return value


Order = Annotated[tuple[str, ...], BeforeValidator(_pair_of_words), AfterValidator(_one_of_each)]
Words = Annotated[list[str], Field(min_length=1), BeforeValidator(_shell_words)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Call = Annotated[dict[str, Any], BeforeValidator(_call)]
Column = Literal["x", "y", "speed", "heading", "curvature", "s"]


class Waypoints(Section):
    line: Literal["centerline", "raceline"] = "centerline"
    """Which of the map's lines `$waypoints` follows."""
    speed: Positive | None = None
    """The speed at every waypoint, m/s. By default the raceline's own, or 3 on the centerline."""
    columns: Annotated[list[Column], Field(min_length=1)] = ["x", "y", "speed"]
    """The columns of the array, in order."""


class StackedNode(Section):
    algorithm: str
    """The node, as `file.py:Name`."""
    params: dict[str, Any] = {}
    """Its ROS parameters."""
    params_file: str | None = None
    """A ROS parameter file for it."""
    remap: dict[str, str] = {}
    """Topics to rename for this node."""


class Stage(Section):
    algorithm: str
    """The class or function, as `file.py:Name`."""
    gives: Annotated[str, Field(pattern="^[a-z_]+$")]
    """The name of its result: `pose` or `scan` to replace that input, or else a new placeholder."""
    params: dict[str, Any] = {}
    """Its constructor's arguments."""
    params_file: str | None = None
    """A YAML file of more of them."""
    factory: str | None = None
    """A class method, or a function beside the class, that builds it from `params`."""
    calls: Annotated[list[Call], BeforeValidator(_listed)] = []
    """Methods to call after construction. One that takes an input waits for the first decision."""
    method: str | None = None
    """The method to call for its result. By default it is called itself."""
    arguments: dict[str, Any] = {}
    """That method's arguments, by name, such as `{observation: $obs}`."""
    every: Count = 1
    """It is called at every so many decisions, and its last result stands in between."""


class Controller(Section):
    interface: Interface | None = None
    """The convention that the controller follows. By default it is recognised, where certain."""
    method: str | None = None
    """The method to call for each decision. By default the usual one of the interface."""
    returns: Order | None = None
    """`[steer, speed]` or `[speed, steer]`. By default as its code or its interface says."""
    steer_unit: Literal["rad", "deg"] = "rad"
    """The unit of the steering angle that it returns."""
    arguments: dict[str, Any] = {}
    """More arguments of each call, by name: constants, or inputs such as `$speed`."""
    stages: list[Annotated[Stage, BeforeValidator(_node)]] = []
    """Classes to call before it at each decision, in order, such as a localiser and a planner."""
    factory: str | None = None
    """A class method, or a function beside the class, that builds it from `params`."""
    calls: Annotated[list[Call], BeforeValidator(_listed)] = []
    """Methods to call after construction, with their arguments: `[{set_map: $map_name}]`."""
    params_file: str | None = None
    """A YAML file of parameters. Those under `params` take precedence."""
    params_key: str | None = None
    """The dotted key of the section of `params_file` that holds them."""
    waypoints: Waypoints = Waypoints()
    root: str | None = None
    """Its working directory, which is also on its import path. By default its project's folder."""
    python: str | None = None
    """The team's own interpreter to run it in, or that environment's folder. It needs NumPy."""
    import_path: Names = []
    """More folders to import from."""
    ignore_imports: Names = []
    """Packages that it imports and does not need for driving. They need not be installed."""
    replace_paths: dict[str, str] = {}
    """Paths written in its code, and the paths from `root` to read in their place."""
    nodes: list[Annotated[StackedNode, BeforeValidator(_node)]] = []
    """`ros2`: more nodes to run beside it. A later node's command overrides an earlier one's."""
    remap: dict[str, str] = {}
    """`ros2`: topics to rename for the first node."""
    messages: dict[str, dict[str, Any]] = {}
    """`ros2`: the fields of a message to send on a topic at every step, such as a held button."""
    leave_out: Names = []
    """`ros2`: packages, executables or nodes of a launch file that are not to be started."""
    paths: dict[str, Literal["centerline", "raceline", "waypoints"]] = {}
    """`ros2`: topics on which to send a line of the map once, as a `Path`."""
    warm_up: Annotated[Positive, Field(le=60)] | None = None
    """`ros2`: seconds for which the nodes run before each episode, with the car held in place."""
    lidar_layout: Literal["standard", "f1tenth_gym_ros"] = "standard"
    """`ros2`: `f1tenth_gym_ros` mounts the lidar 0.275 m ahead, and gives that bridge's angles."""
    command: Words | None = None
    """`process`: the program to run and its arguments."""
    time_limit: Annotated[Positive, Field(le=3600)] | None = None
    """Seconds of real time after which a call counts as hung. 2 by default."""
    on_error: Literal["truncate", "raise"] = "truncate"
    """When the controller fails: end that episode alone, or stop the command."""
    log: str | None = None
    """The file that takes what it prints. By default one in the cache folder."""
