"""From a car's settings to its ``ControllerDriver``: the spec, and the ways that it can be run."""

import functools
from dataclasses import replace
from pathlib import Path

from f110_sb3.config import trust
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.config.schema.controller import Controller
from f110_sb3.controllers import placeholders, verification
from f110_sb3.controllers.debugging import debug_options
from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.controllers.inspection import Inspection, log_path, with_workers
from f110_sb3.controllers.loading import building, dry_run
from f110_sb3.controllers.runners.local import LocalRunner
from f110_sb3.controllers.runners.programs import ProgramRunner
from f110_sb3.controllers.runners.remote import FreshProcessRunner, WorkerRunner
from f110_sb3.controllers.spec import ControllerSpec, EpisodeState, Observations, SensorSpec
from f110_sb3.controllers.verification import RunMode, Verification
from f110_sb3.errors import warn
from f110_sb3.host import usable_cores
from f110_sb3.task.state import State

_MOST_WORKERS = 8
_DIFFERS = "did not behave as it does in a fresh process"
_REPLAYING = (
    f"{_DIFFERS} when it was copied. So it is built afresh for each episode, and rewound by "
    "replaying its inputs, which is exact but slower."
)
_IN_WORKERS = f"{_DIFFERS} when it ran in this one. So it runs in workers, not with workers: 0."
_IN_FRESH_PROCESSES = (
    f"{_DIFFERS} when its episodes shared one, so it keeps state in a library or the environment. "
    "Each episode now has a process of its own, which is exact but much slower."
)


def _spec(
    member: PoolMember, state: State, controller: Controller, root: Path, name: str
) -> ControllerSpec:
    """``name`` is for its log."""
    lidar = state.lidar
    vehicle = state.vehicle
    sensors = SensorSpec(
        beams=lidar.beams,
        fov=lidar.fov,
        range=lidar.range,
        offset=lidar.offset,
        period=state.decision_period,
        low=(vehicle.s_min, vehicle.v_min),
        high=(vehicle.s_max, vehicle.v_max),
    )
    params = building.all_params(member.params, member.algorithm, controller, root)
    params |= {key: bounds[0] for key, bounds in member.randomize.items()}
    used = set(building.placeholders_in([params, controller])) & building.PLACEHOLDERS
    if controller.interface == "ros2":
        used |= {"occupancy_grid", *controller.paths.values()}
    return ControllerSpec(
        car=state.name,
        algorithm=member.algorithm,
        controller=controller,
        params=params,
        sensors=sensors,
        placeholders=placeholders.values_for(used, state, controller, sensors),
        folder=str(root),
        log=log_path(name, controller),
    )


def program_driver(member: PoolMember, state: State) -> ControllerDriver:
    """A program starts anew for each episode, so it has no shortcut to verify."""
    controller = member.controller
    command = controller.command or [""]
    trust.require(command)
    root = Path(controller.root or ".").absolute()
    spec = _spec(member, state, controller, root, f"{command[-1]}:program")
    return ControllerDriver(member, state, spec, [RunMode(ProgramRunner, copies=False)])


def python_driver(member: PoolMember, state: State, inspection: Inspection) -> ControllerDriver:
    """The controller is built once here, so that one which cannot be is an error at the start."""
    controller = inspection.controller
    spec = _spec(member, state, controller, inspection.root, member.algorithm)
    settings = member.model_dump_json(include={"algorithm", "params", "randomize", "controller"})
    maps = [track.digest for track in state.tracks] if spec.placeholders[0] else []
    if not inspection.in_process:
        inspection = replace(inspection, pool=inspection.pool.for_settings((settings, *maps)))
    cache = {} if inspection.in_process else inspection.pool.cache
    if "folder" not in cache:
        what = f"{state.name}'s controller '{member.algorithm}' cannot be built: it"
        with with_workers(state.scenario.training.workers):
            cache["folder"] = inspection.ask(what, dry_run.find_working_folder, spec)
    options = debug_options()
    spec = replace(
        spec, folder=cache["folder"], foreground=options.foreground, observer=options.observer
    )
    modes = _modes(spec, state, inspection, state.n)
    if len(modes) == 1:
        return ControllerDriver(member, state, spec, modes)

    def verify(states: list[EpisodeState], starts: Observations) -> Verification | None:
        key = ("verdict", len(modes))
        if cache.get(key) is None:
            in_one_worker = _modes(spec, state, inspection, 1)
            cache[key] = verification.verify(spec, in_one_worker, states, starts)
        return cache[key]

    return ControllerDriver(member, state, spec, modes, verify)


def _modes(spec: ControllerSpec, state: State, inspection: Inspection, limit: int) -> list[RunMode]:
    """The ways to run a controller in up to ``limit`` workers, from the fastest to the surest."""
    pool = inspection.pool
    wanted = state.scenario.training.workers
    takes_state = inspection.description.takes_state
    if wanted and (takes_state or inspection.in_process):
        warn(
            f"training.workers does not apply to {spec.algorithm}: a controller that has "
            "setup(state), or no file of its own, runs in the main process"
        )
    here = functools.partial(LocalRunner, pool.local_project, state=state if takes_state else None)
    most = min(wanted or min(usable_cores(), _MOST_WORKERS), limit)
    # Moving to more workers replays some calls, which an observer would see twice.
    count = most if wanted or spec.observer else 1
    shared = functools.partial(WorkerRunner, pool, count=count, most=most)
    fresh = RunMode(functools.partial(FreshProcessRunner, pool), False, _IN_FRESH_PROCESSES)
    if takes_state:
        return [RunMode(here, copies=True)]
    if spec.foreground:
        return [fresh if pool.python else RunMode(here, copies=False)]
    in_this_process = [RunMode(here, True), RunMode(here, False, _REPLAYING)]
    if inspection.in_process:
        return in_this_process
    if wanted == 0 and not pool.python:
        in_workers = [RunMode(shared, True, _IN_WORKERS), RunMode(shared, False, _IN_WORKERS)]
        return [*in_this_process, *in_workers, fresh]
    return [RunMode(shared, True), RunMode(shared, False, _REPLAYING), fresh]
