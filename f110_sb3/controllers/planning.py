"""From a car's settings to the plan and the runner of its controller."""

import os
import weakref
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from f110_sb3.config import trust
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.controllers.loading import building, placeholders
from f110_sb3.controllers.loading.inspection import Inspection, in_some_folder
from f110_sb3.controllers.loading.project import Project
from f110_sb3.controllers.ros.stack import unfed
from f110_sb3.controllers.runners.adaptive import Adaptive
from f110_sb3.controllers.runners.journal import Journal
from f110_sb3.controllers.runners.local import Local, takes_state
from f110_sb3.controllers.runners.remote import Remote
from f110_sb3.controllers.sandbox.log import default_path
from f110_sb3.controllers.spec import ControllerSpec, EpisodeState, Runner, SensorSpec
from f110_sb3.errors import warn
from f110_sb3.host import usable_cores
from f110_sb3.task.state import State

_MOST_WORKERS = 8


class _Rehearsal(NamedTuple):
    folder: str
    """The working directory in which the controller could be built."""
    unfed: tuple[str, ...]


_rehearsals: weakref.WeakKeyDictionary[Project, dict[str, _Rehearsal]] = weakref.WeakKeyDictionary()


def _plan(member: PoolMember, state: State, inspection: Inspection | None) -> ControllerSpec:
    controller = inspection.controller if inspection else member.controller
    root = inspection.project.root if inspection else Path(controller.root or ".").absolute()
    lidar = state.lidar
    vehicle = state.vehicle
    rig = SensorSpec(
        beams=lidar.beams,
        fov=lidar.fov,
        range=lidar.range,
        offset=lidar.offset,
        period=state.decision_period,
        low=(vehicle.s_min, vehicle.v_min),
        high=(vehicle.s_max, vehicle.v_max),
    )
    params = building.all_params(member.params, member.algorithm, controller, root)
    params |= {name: bounds[0] for name, bounds in member.randomize.items()}
    used = set(building.placeholders_in([params, controller.model_dump()])) & building.PLACEHOLDERS
    if controller.interface == "ros2":
        used |= {"occupancy_grid", *controller.paths.values()}
    name = member.algorithm if inspection else f"{(controller.command or [''])[-1]}:program"
    return ControllerSpec(
        car=state.name,
        algorithm=member.algorithm,
        controller=controller,
        params=params,
        sensors=rig,
        placeholders=placeholders.values_for(used, state, controller, rig),
        folder=str(root),
        log=os.path.abspath(controller.log or default_path(name)),
    )


def plan_program(member: PoolMember, state: State) -> ControllerSpec:
    trust.require(member.controller.command or [])
    return _plan(member, state, None)


def plan_python(member: PoolMember, state: State, inspection: Inspection) -> ControllerSpec:
    """It is built once here, so that one which cannot be is an error before anything starts."""
    spec = _plan(member, state, inspection)
    known = _rehearsals.setdefault(inspection.project, {})
    key = repr((member, state.tracks[0].digest))

    def attempt(folder: str) -> _Rehearsal:
        built = Local(replace(spec, folder=folder)).rehearse(EpisodeState(seed=0, map=0, drawn={}))
        if spec.controller.interface != "ros2":
            return _Rehearsal(folder, ())
        silent = [f"{one.topic} ({one.msg_type.__name__})" for one in unfed(built[0])]
        return _Rehearsal(folder, tuple(silent))

    if key not in known:
        source = f"{state.name}'s controller '{member.algorithm}' cannot be built: it"
        known[key] = in_some_folder(
            attempt, inspection.working_folders(), inspection.project, source
        )
    return replace(spec, folder=known[key].folder, unfed=known[key].unfed)


def choose_runner(spec: ControllerSpec, state: State, inspection: Inspection) -> Runner:
    project = inspection.project
    wanted = state.scenario.training.workers
    is_bound = takes_state(inspection) or inspection.is_shared
    if is_bound and wanted:
        warn(
            f"training.workers does not apply to {spec.algorithm}: a controller that has "
            "setup(state), or no file of its own, runs in the main process"
        )
    if is_bound or wanted == 0:
        return Local(spec, state if takes_state(inspection) else None)
    count = min(wanted or min(usable_cores(), _MOST_WORKERS), state.n)

    def remote(journal: Journal) -> Remote:
        return Remote(spec, count, project.sources, journal)

    if wanted or project.is_native:
        return remote(Journal())
    return Adaptive(Local(spec), remote) if count > 1 else Local(spec)
