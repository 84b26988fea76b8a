"""The cost of a C++ node, in CPU time over all processes: its builds, its start and each call."""

import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from f110_sb3.controllers.cpp import sdk
from f110_sb3.controllers.cpp.build import build
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice

ROUNDS = 9
IDLE_NODE = """
#include "ackermann_msgs/msg/ackermann_drive_stamped.hpp"
#include "rclcpp/rclcpp.hpp"
#include "sensor_msgs/msg/laser_scan.hpp"

using ackermann_msgs::msg::AckermannDriveStamped;
using sensor_msgs::msg::LaserScan;

int main(int argc, char** argv) {
  rclcpp::init(argc, argv);
  auto node = rclcpp::Node::make_shared("idle");
  auto drive = node->create_publisher<AckermannDriveStamped>("drive", 1);
  auto scans = node->create_subscription<LaserScan>(
      "scan", 1, [&](LaserScan::SharedPtr) { drive->publish(AckermannDriveStamped()); });
  rclcpp::spin(node);
}
"""


def _cpu_seconds() -> float:
    """Of this process and of its children, whether they have ended or not."""
    running = [Path(f"/proc/{child.pid}/schedstat") for child in psutil.Process().children()]
    nanoseconds = sum(int(file.read_text().split()[0]) for file in running)
    times = os.times()
    return time.process_time() + times.children_user + times.children_system + nanoseconds / 1e9


def _cost(work: Callable[[], object], repeats: int = 1) -> float:
    began = _cpu_seconds()
    for _ in range(repeats):
        work()
    return (_cpu_seconds() - began) / repeats


def _usual_cost(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(_cost(work, repeats) for _ in range(ROUNDS))


def _call_and_start(source: Path, worlds: int) -> tuple[float, float]:
    """The cost of a call with 1080 beams, from the batch's arrays and back, and of a start."""
    settings = {
        "agents.car_0.algorithm": "absent",
        "agents.car_1": {"algorithm": str(source), "lidar": {"beams": 1080}},
        "training.workers": 0,
    }
    batch = Batch(load_scenario("gaplock", settings), worlds)
    everyone = np.arange(worlds)
    batch.reset(everyone, everyone)
    batch.tick()
    (driver,) = batch.drivers(1)

    def call() -> None:
        driver.act(np.ones(worlds, bool), np.zeros((worlds, 2)))

    def start() -> None:
        driver.reset(everyone)
        call()

    costs = _usual_cost(call, 1280 // worlds) / worlds, _cost(start, 128 // worlds) / worlds
    batch.close()
    return costs


def main() -> None:
    warnings.simplefilter("ignore", Notice)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "idle.cpp")
        source.write_text(IDLE_NODE)
        sdk.cache_dir = lambda: Path(folder)  # empty, while the simulator's kernels stay cached
        print(f"The first build ever: {_cost(lambda: build(source, 'main', {})):.1f} s")
        source.write_text(IDLE_NODE + "// edited\n")
        print(f"A build after an edit: {_cost(lambda: build(source, 'main', {})):.1f} s")
        for worlds in (64, 1):
            call, start = _call_and_start(source, worlds)
            print(
                f"In a batch of {worlds}: {1e6 * call:.0f} µs a call, {1e3 * start:.1f} ms a start"
            )


if __name__ == "__main__":
    main()
