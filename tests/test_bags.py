"""ROS 2 bags, read back with a library that did not write them."""

import collections
import math
import runpy

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from ros_nodes import node, package
from support import cli, read_json, ring, sets, write, write_map

import f110_sb3

SMOOTH = """
import numpy as np

class Smooth:
    steer = 0.0

    def __call__(self, scan, speed):
        right, left = np.array_split(np.minimum(scan, 3.0)[27:-27], 2)
        self.steer = 0.5 * self.steer + 0.2 * (left.mean() - right.mean())
        return self.steer, min(speed + 1.0, 2.5)
"""


def read_bag(path):
    topics = collections.defaultdict(list)
    with open(path, "rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        for _, channel, _, message in reader.iter_decoded_messages():
            topics[channel.topic].append(message)
    return topics


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


@pytest.mark.slow
def test_the_scans_of_a_cases_bag_give_the_recorded_commands():
    overrides = {
        "agents.car_1": {
            "algorithm": f"{write('mine.py', SMOOTH)}:Smooth",
            "action": {"decision_rate": 25},
            "lidar": {"offset": 0.2},
        },
        "environment": {"map": write_map(ring(), origin=[-3, 2, 0.5]), "max_steps": 400},
    }
    found = f110_sb3.falsify(overrides=overrides, episodes=1, budget=3000, verdicts=False)
    assert cli("record", found.cases[0], "--allow-plugins", "--out=case.mcap") == 0
    bag = read_bag("case.mcap")

    controller = runpy.run_path("mine.py")["Smooth"]()
    together = zip(bag["/scan"], bag["/ego_racecar/odom"], bag["/drive"], strict=True)
    for scan, odometry, drive in together:
        assert seconds(scan) == seconds(odometry) == seconds(drive)
        command = controller(np.array(scan.ranges), odometry.twist.twist.linear.x)
        assert (drive.drive.steering_angle, drive.drive.speed) == pytest.approx(command, abs=1e-6)
    assert np.diff([seconds(scan) for scan in bag["/scan"]]) == pytest.approx(0.04)
    assert len(bag["/scan"]) == math.ceil(read_json(found.cases[0])["seconds"] * 25 - 1e-6)

    (grid,) = bag["/map"]
    cells = np.reshape(grid.data, (grid.info.height, grid.info.width))
    assert np.array_equal(cells == 0, ring())
    body = bag["/tf"][0].transforms[0]
    mount = bag["/tf_static"][0].transforms[0]
    scan = bag["/scan"][0]
    assert (body.child_frame_id, mount.child_frame_id) == (
        mount.header.frame_id,
        scan.header.frame_id,
    )
    yaw = 2 * math.atan2(body.transform.rotation.z, body.transform.rotation.w)
    place = body.transform.translation
    sensor = complex(place.x, place.y) + mount.transform.translation.x * np.exp(1j * yaw)
    angles = yaw + scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    origin = grid.info.origin
    turn = np.exp(-2j * math.atan2(origin.orientation.z, origin.orientation.w))

    def occupied(beyond):
        hits = sensor + (np.array(scan.ranges) + beyond) * np.exp(1j * angles)
        pixels = (
            (hits - complex(origin.position.x, origin.position.y)) * turn / grid.info.resolution
        )
        return np.mean(cells[pixels.imag.astype(int), pixels.real.astype(int)] == 100)

    assert occupied(-0.15) < 0.1 < 0.8 < occupied(0.15), "the scan lies on the map's walls"


@pytest.mark.slow
def test_a_policys_episodes_are_bags_too():
    flags = sets(
        {"environment.max_steps": 50, "environment.obstacles.fixed": [{"pose": [9, 0, 0]}]}
    )
    assert cli("record", "cut_in", "--episodes=2", "--seed=4", "--out=ride.mcap", *flags) == 0
    bag = read_bag("ride_5.mcap")
    assert len(bag["/opp_scan"]) == len(bag["/opp_drive"]) == len(bag["/tf"]) - 1 == 5
    assert bag["/bodies"][0].markers[-1].pose.position.x == 9


@pytest.mark.slow
def test_a_bag_holds_the_nodes_own_topics_and_the_scan_that_it_failed_on():
    package("src/team")
    write("src/team/msg/Gap.msg", "float32 width 1.5\nint32[] beams\ngeometry_msgs/Pose middle\n")
    code = """
    from team.msg import Gap
    from visualization_msgs.msg import Marker
    class Marking(Base):
        scans = 0
        def begin(self):
            rclpy.spin_once(self, timeout_sec=0.3)
            super().begin()
            self.aims = self.create_publisher(Marker, "aim", 1)
            self.gaps = self.create_publisher(Gap, "~/gap", 1)
        def on_scan(self, scan):
            self.scans += 1
            self.aims.publish(Marker(header=scan.header, id=self.scans))
            self.gaps.publish(Gap(beams=[self.scans, 7]))
            if self.scans == 4:
                raise ValueError(scan.ranges[540])
            self.send(0.0, 2.0)
    """
    node(code, "src/team/nodes.py")
    flags = sets({"agents.car_1.algorithm": "src/team/nodes.py:Marking"})
    assert cli("record", "cut_in", "--out=ride.mcap", *flags) == 0
    bag = read_bag("ride.mcap")
    assert [marker.id for marker in bag["/aim"]] == [1, 2, 3, 4]
    assert list(map(seconds, bag["/aim"])) == pytest.approx(list(map(seconds, bag["/scan"])))
    assert len(bag["/drive"]) == 3
    gap = bag["/mine/gap"][-1]
    assert (gap.width, list(gap.beams), gap.middle.orientation.w) == (1.5, [4, 7], 1)
