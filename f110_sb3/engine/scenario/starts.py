"""Checking that a scenario's starts and obstacles suit its cars."""

from f110_sb3.config.problems import Problems
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.starts import Obstacles
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.yaml_io import Key


def _check_speed(
    problems: Problems, key: Key, speeds: tuple[float, float], vehicle: Vehicle
) -> None:
    if speeds[0] < vehicle.v_min or speeds[1] > vehicle.v_max:
        problems.add(key, f"must be within the car's {vehicle.v_min:g} to {vehicle.v_max:g} m/s")


def _check_obstacles(problems: Problems, obstacles: Obstacles, vehicles: list[Vehicle]) -> None:
    key = ("environment", "obstacles")
    drawn = obstacles.count[1] > 0
    for name in ("size", "ahead"):
        if not drawn and getattr(obstacles, name) != getattr(Obstacles(), name):
            problems.add((*key, name), "has no effect without a count of boxes to draw")
    widest = max(vehicle.width for vehicle in vehicles)
    if drawn and obstacles.gap <= widest:
        problems.add((*key, "gap"), f"leaves no way through for a car {widest:g} m wide. Raise it.")


def check_starts(problems: Problems, scenario: Scenario, vehicles: list[Vehicle]) -> None:
    environment = scenario.environment
    by_car: dict[Key, list | None] = {("environment", "spawn_points"): environment.spawn_points}
    for (name, agent), vehicle in zip(scenario.agents.items(), vehicles, strict=True):
        _check_speed(problems, ("agents", name, "spawn", "speed"), agent.spawn.speed, vehicle)
    for index, entry in enumerate(environment.spawn_pool or ()):
        key = ("environment", "spawn_pool", index)
        for name in ("points", "speeds", "ahead", "lateral"):
            by_car[*key, name] = getattr(entry, name)
        if entry.points and (entry.ahead or entry.lateral):
            problems.add(key, "ahead and lateral have no effect with points. Keep one way.")
        for car, (speeds, vehicle) in enumerate(zip(entry.speeds or (), vehicles, strict=False)):
            _check_speed(problems, (*key, "speeds", car), speeds, vehicle)
    for place, values in by_car.items():
        if values is not None and len(values) != len(vehicles):
            problems.add(place, f"give one for each of the {len(vehicles)} cars")
    if environment.spawn_points is not None and environment.spawn_pool is not None:
        problems.add(("environment", "spawn_pool"), "give this or spawn_points, not both")
    _check_obstacles(problems, environment.obstacles, vehicles)
