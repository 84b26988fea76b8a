"""From a pool's member to its driver."""

import os
from pathlib import Path

from f110_sb3.config.lookup import arguments, blame, is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.agent import PoolMember
from f110_sb3.controllers.factory import program_driver, python_driver
from f110_sb3.controllers.inspection import files_used, inspect_controller
from f110_sb3.controllers.loading.building import find_params
from f110_sb3.drivers.table import PROCESS, find_driver, is_zip
from f110_sb3.task.driver import BatchedDriver, Driver
from f110_sb3.task.parts import construct
from f110_sb3.task.state import State

_MOST_PROGRAMS = 32
_MOST_CONTROLLERS = 256


def make_driver(member: PoolMember, state: State) -> Driver:
    if member.algorithm == PROCESS:
        return program_driver(member, state)
    if is_plugin(member.algorithm):
        inspection = inspect_controller(member.algorithm, member.controller)
        if inspection.controller.interface != "batched":
            return python_driver(member, state, inspection)
    source = f"{state.name}'s driver '{member.algorithm}'"
    driver = find_driver(member.algorithm)
    with blame(source):
        if is_zip(member.algorithm):
            instance = driver(member.algorithm, **arguments(driver, member.params, skip=1))
        else:
            instance = construct(driver, member.params)
    return BatchedDriver(member, state, instance, source)


def users_drivers(scenario: Scenario) -> list[PoolMember]:
    """The drivers that are someone's own code. A plug-in that learns may be among them."""
    members = [member for agent in scenario.agents.values() for member in agent.members()]
    return [m for m in members if is_plugin(m.algorithm) or m.algorithm == PROCESS]


def most_worlds(scenario: Scenario) -> int | None:
    """A limit for playing episodes at once, where each has its own program or copy of a module."""
    own = users_drivers(scenario)
    if any(member.algorithm == PROCESS for member in own):
        return _MOST_PROGRAMS
    return _MOST_CONTROLLERS if own else None


def source_files(member: PoolMember, libraries: bool = False) -> list[Path]:
    """The files that a driver's results depend on, as far as it has run in this process.

    The list grows, since a controller can import a module or open a file late. It includes files
    that it looked for and did not find, and leaves out those that it has written.

    Args:
        member: The driver's settings.
        libraries: Whether to add files that change when an installed library that it imports does.
    """
    controller = member.controller
    root = Path(controller.root or ".").absolute()
    files = {root / word for word in controller.command or () if os.path.isfile(root / word)}
    if is_plugin(member.algorithm):
        inspection = inspect_controller(member.algorithm, controller)
        root = inspection.root
        files = files_used(inspection, libraries)
    named = [(controller.params_file, member.algorithm)]
    named += [(node.params_file, node.algorithm) for node in controller.nodes]
    files.update(filter(None, (find_params(file, owner, root) for file, owner in named if file)))
    return sorted(files)
