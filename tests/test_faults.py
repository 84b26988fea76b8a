"""The faults of real cars, under `agents.car_N.faults`."""

import contextlib
import sys

import numpy as np
import pytest
from driving import controller
from support import write

import f110_sb3
from f110_sb3.config.schema.agent import Faults
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.rollout import play
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.engine.trajectory import Detail
from f110_sb3.errors import UserError

LEVELS = dict.fromkeys(Faults.model_fields, 0.15)
RANGES = {name: [0, level] for name, level in LEVELS.items()}


def scenario_with(faults, driver="ftg", **more):
    overrides = {
        "environment": {"map": "circuit", "max_steps": 400},
        "training.workers": 0,
        "agents.car_0": {"algorithm": "pure_pursuit"},
        "agents.car_1": {"algorithm": driver, "faults": faults},
    }
    return load_scenario("gaplock", overrides | more)


def trajectories(scenario, seeds=(0, 1, 2), **options):
    with contextlib.closing(Batch(scenario, len(seeds))) as batch:
        return [one.trajectory for one in play(batch, seeds, detail=Detail.SENSORS, **options)]


def motion(scenario, **options):
    return [one.states.tobytes() for one in trajectories(scenario, **options)]


def started(scenario, worlds):
    batch = Batch(scenario, worlds)
    batch.reset(np.arange(worlds), np.arange(worlds))
    return batch


def first_scans(faults, worlds=200, **more):
    batch = started(scenario_with(faults, **more), worlds)
    return np.array([batch.scan(world, 1) for world in range(worlds)])


@pytest.mark.slow
@pytest.mark.parametrize("name", LEVELS)
def test_a_fault_changes_the_driving_and_is_the_same_when_it_is_set_for_one_episode(name):
    driver = "pure_pursuit" if name.startswith("pose") else "ftg"
    seeds = {"seeds": range(6)}
    fixed = motion(scenario_with({name: LEVELS[name]}, driver), **seeds)
    assert fixed != motion(scenario_with({}, driver), **seeds)
    levels = {key: np.full(6, LEVELS[key] * (key == name)) for key in LEVELS}
    assert motion(scenario_with(RANGES, driver), conditions=levels, **seeds) == fixed


def test_no_fault_adds_no_stage_and_no_state():
    sound, faulty = (started(scenario_with(faults), 1) for faults in ({}, LEVELS))
    assert len(sound.arena.tick_steps()) < len(faulty.arena.tick_steps())
    assert not [name for name in sound.snapshot(np.arange(1)) if name.startswith("arena/faults")]


def test_levels_are_drawn_from_the_seed_alone():
    scenario = scenario_with(RANGES, "cut_in")
    assert motion(scenario, seeds=[5, 6, 7])[1] == motion(scenario, seeds=[6])[0]
    lost = np.isnan(first_scans({"nan_returns": [0, 0.5]})).mean(axis=1)
    assert (lost.min() < 0.05, lost.max() > 0.45) == (True, True)


@pytest.mark.parametrize("driver", ["ftg", "cut_in"])
def test_a_restored_or_loaded_world_goes_on_with_its_faults(driver):
    scenario = scenario_with(RANGES, driver)
    batch, restored, loaded = (started(scenario, 4) for _ in range(3))
    ids = np.arange(4)
    for _ in range(7):
        batch.tick()
    restored.restore(ids[::-1], batch.snapshot(ids))
    loaded.reset(ids, ids + 50)
    loaded.load(batch.save())
    for _ in range(15):
        for each in (batch, restored, loaded):
            each.tick()
    states = batch.states[1].car_states
    assert np.array_equal(restored.states[1].car_states[::-1], states)
    assert np.array_equal(loaded.states[1].car_states, states)


def test_a_late_scan_is_the_scan_of_that_long_ago():
    quiet = {"environment.lidar_noise": 0}
    (late,), (prompt,) = (
        trajectories(scenario_with(faults, "pure_pursuit", **quiet), [3])
        for faults in ({"scan_delay": 0.2}, {})
    )
    assert late.scans[1][2:] == pytest.approx(prompt.scans[1][:-2], abs=1e-3)
    assert np.array_equal(late.scans[0], prompt.scans[0])


def test_the_time_to_compute_is_a_latency_of_that_car_alone():
    own = trajectories(scenario_with({"compute_time": 0.07}, "pure_pursuit"))[0]
    shared = trajectories(scenario_with({}, "pure_pursuit", **{"environment.latency": 0.07}))[0]
    prompt = trajectories(scenario_with({}, "pure_pursuit"))[0]
    assert own.states[:, 1] == pytest.approx(shared.states[:, 1], abs=1e-9)
    assert np.array_equal(own.states[:, 0], prompt.states[:, 0])


def test_patches_take_grip_from_about_a_quarter_of_the_places():
    def yaw_rates(faults, **more):
        rolling = {"agents.car_1.spawn.speed": [3, 3], "environment.action_repeat": 4}
        batch = started(scenario_with(faults, "pure_pursuit", **rolling | more), 600)
        batch.tick()
        return batch.states[1].yaw_rate

    patchy, sound = yaw_rates({"friction_patches": 0.5}), yaw_rates({})
    slippery = yaw_rates({}, **{"agents.car_1.vehicle_params.mu": 1.0489 / 2})
    assert np.mean(patchy == slippery) == pytest.approx(0.23, abs=0.05)
    assert np.mean(patchy == sound) == pytest.approx(0.73, abs=0.05)


@pytest.mark.parametrize(
    ("name", "reading"),
    [("dropout", 12), ("zero_returns", 0), ("inf_returns", np.inf), ("nan_returns", np.nan)],
)
def test_bad_returns_have_their_share_and_their_reading(name, reading):
    spoiled, sound = first_scans({name: 0.2}), first_scans({})
    changed = spoiled != sound
    assert changed[sound < 12].mean() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_array_equal(spoiled[changed], reading)


def test_sectors_are_runs_of_beams_that_stay_on_the_same_piece_of_wall():
    fine = {"agents.car_1.lidar.beams": 1080}
    batch = started(scenario_with({"dropout_sectors": 0.2}, "parked", **fine), 200)
    before = batch.states[1].scan == 12
    hits = first_scans({}, **fine) < 12
    assert before[hits].mean() == pytest.approx(0.2, abs=0.03)
    assert (before[:, 1:] != before[:, :-1]).mean() < 0.03
    batch.tick()
    assert (before != (batch.states[1].scan == 12)).mean() < 0.02


def test_a_small_opponent_shows_only_its_box_and_is_still_hit_at_its_full_size():
    behind = {
        "environment.map": "line_map",
        "environment.spawn_points": [[5, 0, 0], [3, 0, 0]],
        "environment.lidar_noise": 0,
        "agents.car_1.lidar.beams": 1081,
    }
    (scan,) = first_scans({"small_opponent": 0.12}, 1, **behind)
    assert scan[540] == pytest.approx(2 - 0.06, abs=1e-3)
    assert (scan[500:580] < 2.2).sum() * 4.7 / 1080 * 1.94 == pytest.approx(0.12, abs=0.01)
    parked = behind | {"agents.car_0.algorithm": "parked"}
    (hit,) = trajectories(scenario_with({"small_opponent": 0.12}, "pure_pursuit", **parked), [0])
    assert hit.states[-1, 1, 0] == pytest.approx(5 - 0.58, abs=0.04)


def pose_errors(faults, ticks):
    batch = started(scenario_with(faults, "parked"), 2000)
    for _ in range(ticks):
        batch.tick()
    true, sensed = batch.states[1], batch.arena.sensed[1]
    assert np.array_equal(sensed.car_states[:, 0], true.car_states[:, 0])
    return (sensed.x - true.x + 1j * (sensed.y - true.y))[batch.active]


@pytest.mark.slow
def test_pose_errors_have_the_sizes_asked_for():
    assert pose_errors({"pose_noise": 0.1}, 1).real.std() == pytest.approx(0.1, rel=0.05)
    assert abs(pose_errors({"pose_drift": 0.2}, 15)) == pytest.approx(0.3)
    jumps = abs(pose_errors({"pose_jumps": 0.5}, 12))
    assert set(jumps.round(6)) == {0, 0.5}
    assert (jumps > 0).mean() == pytest.approx(0.2, abs=0.03)


def test_a_policy_observes_the_faults_in_finite_numbers_and_is_paid_for_the_truth():
    def step(faults):
        env = f110_sb3.make_vec_env("gaplock", 8, 0, {"agents.car_0.faults": faults})
        env.reset()
        return env.step(np.zeros((8, 2)))[:2]

    sound, paid = step({})
    for faults in ({"inf_returns": 0.4, "nan_returns": 0.4}, {"pose_noise": 0.3}):
        observations, rewards = step(faults)
        assert np.isfinite(observations).all()
        assert not np.array_equal(observations, sound)
        assert np.array_equal(rewards, paid)


PYTHON = """
def drive(obs):
    return np.isnan(obs["scans"][0]).mean(), obs["poses_x"][0]
"""
NODE = """
from ackermann_msgs.msg import AckermannDriveStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

class Echo(Node):
    def __init__(self):
        super().__init__("echo")
        self.command = AckermannDriveStamped()
        self.out = self.create_publisher(AckermannDriveStamped, "/drive", 1)
        self.create_subscription(LaserScan, "/scan", self.on_scan, 1)
        self.create_subscription(Odometry, "/ego_racecar/odom", self.on_odometry, 1)

    def on_scan(self, scan):
        self.command.drive.steering_angle = float(np.isnan(scan.ranges).mean())
        self.out.publish(self.command)

    def on_odometry(self, odometry):
        self.command.drive.speed = odometry.pose.pose.position.x
        self.out.publish(self.command)
"""
PROGRAM = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    if "scan" in message:
        lost = sum(value != value for value in message["scan"]) / len(message["scan"])
        print(json.dumps([lost, message["x"]]), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["python", "ros", "program"])
def test_faults_reach_a_users_controller(kind):
    if kind == "program":
        name, settings = "process", {"command": [sys.executable, str(write("echo.py", PROGRAM))]}
    elif kind == "ros":
        name, settings = f"{controller(NODE)}:Echo", {"interface": "ros2"}
    else:
        name = f"{controller(PYTHON)}:drive"
        settings = {"interface": "gym", "returns": ["steer", "speed"]}
    faults = {"nan_returns": 0.3, "pose_noise": 0.5}
    scenario = scenario_with(faults, name, **{"agents.car_1.controller": settings})
    with contextlib.closing(started(scenario, 2)) as batch:
        batch.ask_drivers()
        lost, x = batch.commands[1].T
        assert lost == pytest.approx([0.3, 0.3], abs=0.05)
        assert x == pytest.approx(batch.arena.sensed[1].x, abs=1e-5)
        assert x != pytest.approx(batch.states[1].x, abs=1e-3)


def test_a_level_out_of_range_is_refused_by_its_key():
    with pytest.raises(UserError, match=r"agents\.car_1\.faults\.nan_returns"):
        scenario_with({"nan_returns": 20})
