"""The cost of running one-car controllers: our overhead, forking, and the gain from workers."""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

import f110_sb3
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice
from f110_sb3.evaluation.episodes import make_batch
from f110_sb3.evaluation.matchup import Matchup

ROUNDS = 5
CONTROLLERS = """
import time
from ackermann_msgs.msg import AckermannDriveStamped
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

calls = 0

def scan(scan, speed):
    global calls
    calls += 1
    return 0.0, 1.0

def obs(obs):
    return 0.0, obs["vehicle_speed"] * 0 + 1

def gym(obs, ego_index):
    return 1.0, 0.0

class riders:
    def process_observation(self, ranges, ego_odom):
        return 1.0, 0.0

def pose(x, y, theta):
    steer, speed = 0.0, 1.0
    return steer, speed

class ros2(Node):
    def __init__(self):
        super().__init__("idle")
        self.out = self.create_publisher(AckermannDriveStamped, "drive", 1)
        self.create_subscription(LaserScan, "scan", self.on_scan, 1)

    def on_scan(self, scan):
        command = AckermannDriveStamped()
        command.drive.speed = 1.0
        self.out.publish(command)

def slow(scan, speed):
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass
    return 0.0, 1.0
"""
INTERFACES = ("scan", "obs", "gym", "riders", "pose", "ros2")


def _settings(algorithm: str, workers: int) -> dict[str, object]:
    car = {"algorithm": algorithm, "lidar": {"beams": 1080}, "action": {"decision_rate": 10}}
    return {"agents.car_1": car, "training.workers": workers}


def _batch(algorithm: str, worlds: int) -> Batch:
    settings = _settings(algorithm, 1) | {"agents.car_0.algorithm": "pure_pursuit"}
    batch = make_batch(Matchup("benchmark", load_scenario("gaplock", settings), [0]), worlds)
    batch.reset(np.arange(worlds), np.arange(worlds))
    batch.tick()
    return batch


def _cpu_seconds() -> float:
    """Of this process and its workers. The system counts the workers' in steps of 10 ms."""
    workers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(worker.cpu_times()[:4]) for worker in workers)


def _microseconds(work: Callable[[], object], repeats: int) -> float:
    """The median over the rounds, in CPU time."""
    rounds = []
    for _ in range(ROUNDS):
        began = _cpu_seconds()
        for _ in range(repeats):
            work()
        rounds.append((_cpu_seconds() - began) / repeats)
    return 1e6 * statistics.median(rounds)


def overhead(algorithm: str, worlds: int) -> float:
    """All that a call of an idle controller costs, from the batch's arrays and back."""
    driver = _batch(algorithm, worlds).drivers(1)[0]
    asked = np.ones(worlds, bool)
    commands = np.zeros((worlds, 2))
    return _microseconds(lambda: driver.act(asked, commands), max(1024 // worlds, 128)) / worlds


def forking(algorithm: str) -> tuple[float, float]:
    """A step of 256 worlds, and a fork of one world into all of them with the step after it."""
    batch = _batch(algorithm, 256)
    everyone = np.arange(256)

    def fork_and_step() -> None:
        batch.fork(0, everyone)
        batch.tick()

    return _microseconds(batch.tick, 8), _microseconds(fork_and_step, 4)


def collection_rate(algorithm: str, workers: int, seconds: float) -> float:
    """World steps in a second of real time, with random actions in 64 worlds."""
    env = f110_sb3.make_vec_env(n_envs=64, seed=0, overrides=_settings(algorithm, workers))
    env.reset()
    generator = np.random.default_rng(0)
    rates = []
    for _ in range(1 + ROUNDS):  # the first starts the workers
        began = time.perf_counter()
        steps = 0
        while time.perf_counter() - began < seconds / ROUNDS:
            env.step(generator.uniform(-1, 1, (64, 2)))
            steps += 64
        rates.append(steps / (time.perf_counter() - began))
    env.close()
    return statistics.median(rates[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5.0, help="for each number of workers")
    options = parser.parse_args()
    warnings.simplefilter("ignore", Notice)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "idle.py"
        file.write_text(CONTROLLERS)
        print("| Interface | µs a call, 64 worlds | µs a call, one world |\n| --- | --- | --- |")
        for name in INTERFACES:
            many = overhead(f"{file}:{name}", 64)
            print(f"| `{name}` | {many:.0f} | {overhead(f'{file}:{name}', 1):.0f} |")
        step, fork = forking(f"{file}:scan")
        print(f"\nA step of 256 worlds takes {step:,.0f} µs, and {fork:,.0f} µs with a fork.\n")
        print("| Workers | Steps a second against a 1 ms controller | Against one worker |")
        print("| --- | --- | --- |")
        rates = [collection_rate(f"{file}:slow", workers, options.seconds) for workers in range(3)]
        for workers, rate in enumerate(rates):
            print(f"| {workers} | {rate:,.0f} | {rate / rates[1]:.2f} |")


if __name__ == "__main__":
    main()
