"""The stand-in for rclpy, with nodes of our own."""

import sys

import numpy as np
import pytest
from driving import matchup, progress, rows
from ros_nodes import node, sent
from scipy.spatial.transform import Rotation
from support import EXAMPLES, write

from f110_sb3 import UserError
from f110_sb3.controllers.ros import rotations
from f110_sb3.evaluation.solo import solo_trial

pytestmark = pytest.mark.filterwarnings("ignore:.*(recognised as|prints goes to)")
GAP = f"{EXAMPLES}/gap_node.py"


def test_a_node_drives_from_its_class_or_its_main_and_leaves_no_trace():
    played = rows(f"{GAP}:GapNode", seconds=2)
    assert min(progress(played)) > 4
    assert rows(f"{GAP}:main", seconds=2) == played
    assert "rclpy" not in sys.modules


@pytest.mark.slow
def test_parameters_come_from_the_scenario_and_from_a_file():
    write("ros.yaml", "/**:\n  ros__parameters:\n    speed: 1.25\n    unused: 3\n")
    assert sent(f"{GAP}:GapNode", params={"speed": 2})[0, 1] == 2
    assert sent(f"{GAP}:GapNode", controller={"params_file": "ros.yaml"})[0, 1] == 1.25
    with pytest.raises(UserError, match=r"no parameter 'sped'. Did you mean 'speed'"):
        sent(f"{GAP}:GapNode", params={"sped": 2})


@pytest.mark.slow
def test_a_stacked_safety_node_overrides_only_while_it_brakes():
    node("class Blind(Base):\n    def on_scan(self, scan): self.send(0.0, 2.0)")
    blocked = {
        "agents.car_0.algorithm": "parked",
        "environment.spawn_points": [[4, 0, 0], [0, 0, 0]],
    }
    settings = {"overrides": blocked | {"environment.idle.patience_steps": 1000}, "seconds": 3}
    assert rows("nodes.py:Blind", **settings)[0]["cars"]["car_1"]["contact"] == "car"
    stack = {"nodes": [{"algorithm": f"{EXAMPLES}/brake_node.py:BrakeNode"}]}
    car = rows("nodes.py:Blind", controller=stack, **settings)[0]["cars"]["car_1"]
    assert car["contact"] == "none"
    assert car["progress"] > 2


def test_nodes_talk_through_topics():
    node("""
    class Filter(Node):
        def __init__(self):
            super().__init__("filter")
            self.out = self.create_publisher(LaserScan, "clean", 1)
            self.create_subscription(LaserScan, "scan", self.on_scan, 1)
        def on_scan(self, scan):
            scan.ranges[0] = 0.0
            scan.ranges = [3.0, 4.0]
            self.out.publish(scan)
    class Planner(Base):
        topic = "wish"
        def on_scan(self, scan):
            assert scan.ranges.typecode == "f"
            self.send(0.0, sum(scan.ranges))
    class Governor(Base):
        def begin(self):
            self.create_subscription(AckermannDriveStamped, "wish", self.on_wish, 1)
        def on_wish(self, wish):
            self.send(0.0, wish.drive.speed / 2)
    """)
    stack = [
        {"algorithm": "nodes.py:Planner", "remap": {"scan": "clean"}},
        {"algorithm": "nodes.py:Filter"},
    ]
    assert sent("nodes.py:Governor", controller={"nodes": stack})[0, 1] == 3.5


def test_time_is_simulated_and_a_silent_node_holds_its_command():
    node("""
    import time
    class Stamps(Base):
        def begin(self):
            super().begin()
            self.built = self.get_clock().now()
            self.calls = 0
        def on_scan(self, scan):
            assert type(scan.ranges) is array.array and len(scan.ranges) == 1080
            stamp = rclpy.time.Time.from_msg(scan.header.stamp)
            assert scan.header.stamp.nanosec and abs(time.time() - stamp.nanoseconds / 1e9) < 1e-3
            self.calls += 1
            if self.calls != 2:
                self.send(0.0, (stamp - self.built).nanoseconds / 1e9)
    class Ticking(Base):
        def begin(self):
            self.times = [self.get_clock().now()]
            self.create_timer(0.01, self.tick)
        def tick(self):
            self.times.append(self.get_clock().now())
            self.send((self.times[-1] - self.times[-2]).nanoseconds / 1e9, len(self.times) - 1.0)
    """)
    assert sent("nodes.py:Stamps", 3)[:, 1] == pytest.approx([0.04, 0.04, 0.12], abs=1e-4)
    assert sent("nodes.py:Ticking", 2) == pytest.approx(np.array([[0.01, 4], [0.01, 8]]))


def test_poses_transforms_and_the_map_agree_with_the_simulator():
    node("""
    from functools import partial
    import tf2_geometry_msgs, tf2_ros
    from geometry_msgs.msg import PointStamped, PoseStamped
    from nav_msgs.msg import OccupancyGrid
    from tf_transformations import euler_from_quaternion
    class Located(Base):
        def begin(self):
            super().begin()
            self.buffer = tf2_ros.Buffer()
            tf2_ros.TransformListener(self.buffer, self)
            self.seen = {}
            kinds = {"/map": OccupancyGrid, "/pf/pose": PoseStamped, "/goal_pose": PoseStamped}
            for topic, kind in (kinds | {"/opp_racecar/odom": Odometry}).items():
                self.create_subscription(kind, topic, partial(self.seen.__setitem__, topic), 1)
        def on_scan(self, scan):
            assert "/goal_pose" not in self.seen
            own, grid = self.seen["/pf/pose"].pose, self.seen["/map"]
            q = own.orientation
            assert math.isclose(euler_from_quaternion([q.x, q.y, q.z, q.w])[2], 0.5)
            row = int((own.position.y - grid.info.origin.position.y) / grid.info.resolution)
            column = int((own.position.x - grid.info.origin.position.x) / grid.info.resolution)
            assert grid.data[row * grid.info.width + column] == 0 and 100 in grid.data
            other = PointStamped(point=self.seen["/opp_racecar/odom"].pose.pose.position)
            change = self.buffer.lookup_transform("ego_racecar/base_link", "map", rclpy.time.Time())
            point = tf2_geometry_msgs.do_transform_point(other, change).point
            self.send(point.y, point.x)
    """)
    start = {
        "agents.car_0.algorithm": "parked",
        "environment.spawn_points": [[3, 0, 0], [1, 0, 0.5]],
    }
    assert sent("nodes.py:Located", overrides=start)[0] == pytest.approx(
        [-2 * np.sin(0.5), 2 * np.cos(0.5)]
    )


def test_a_workspaces_own_packages_and_messages_are_found():
    write("src/interfaces/package.xml", "<package><name>team_msgs</name></package>")
    write("src/interfaces/msg/Pace.msg", "std_msgs/Header header\nfloat64 speed\n")
    write("src/follow/package.xml", "<package><name>follow</name></package>")
    write("src/follow/config/speed.txt", "1.75")
    write("src/follow/follow/__init__.py", "")
    write(
        "src/follow/follow/tools.py",
        "def read(top): return float(open(top + '/config/speed.txt').read())",
    )
    code = """
    from ament_index_python.packages import get_package_share_directory
    from follow.tools import read
    from team_msgs.msg import Pace
    from visualization_msgs.msg import Marker
    class Follow(Base):
        def on_scan(self, scan):
            first = Marker(type=Marker.SPHERE)
            first.pose.position.x = 1.0
            assert (Marker().pose.position.x, first.pose.orientation.w) == (0, 1)
            self.send(0.0, Pace(speed=read(get_package_share_directory("follow"))).speed)
    """
    node(code, "src/follow/follow/follow.py")
    assert sent("src/follow/follow/follow.py:Follow")[0, 1] == 1.75


@pytest.mark.slow
def test_check_names_the_topic_that_a_node_waits_for():
    node("""
    from sensor_msgs.msg import Joy
    class Deadman(Base):
        def begin(self):
            self.create_subscription(Joy, "joy", self.on_joy, 1)
        def on_joy(self, joy):
            self.send(0.0, float(joy.buttons[1]))
    """)
    lines = solo_trial(matchup("nodes.py:Deadman", seconds=0.5).scenario, 2).mistakes
    assert lines[0] == "It never moves."
    assert "/joy (Joy)" in lines[1]
    assert (
        sent("nodes.py:Deadman", controller={"messages": {"/joy": {"buttons": [0, 1]}}})[0, 1] == 1
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("from rclpy.action import ActionClient", r"uses rclpy.action, which .* \(.*nodes.py:\d+"),
        ("Base.on_scan = lambda self, scan: self.out._lock", "a private member of rclpy"),
        (
            "def begin(self):\n while rclpy.ok(): time.sleep(1)\nBase.begin = begin",
            "a loop of its own",
        ),
        ("import rospy", "rospy, of ROS 1"),
        ("from sensor_msgs.msg import Lidar", "sensor_msgs.msg.Lidar"),
        ("Base.begin = lambda self: self.create_guard_condition(id)", "Node.create_guard"),
        ("Base.__init__ = lambda self: Node.__init__(self, 'x')", "no node publishes"),
        ("Base.on_scan = lambda self, scan: self.send(math.nan, 1.0)", r"NaN.*nodes.py:24"),
        ("Base.on_scan = lambda self, scan: rclpy.shutdown()", "exited with 'rclpy.shutdown"),
    ],
)
def test_what_cannot_run_is_refused_by_name(code, message):
    node(code)
    with pytest.raises(UserError, match=message):
        rows("nodes.py:Base")


def test_rotations_agree_with_scipy():
    for angles in np.random.default_rng(0).uniform(-1.5, 1.5, (20, 3)):
        turn = Rotation.from_euler("xyz", angles)
        quaternion = rotations.quaternion_from_euler(*angles)
        assert quaternion == pytest.approx(turn.as_quat())
        assert rotations.euler_from_quaternion(quaternion) == pytest.approx(angles)
        assert rotations.quaternion_matrix(quaternion)[:3, :3] == pytest.approx(turn.as_matrix())
        other = Rotation.from_euler("xyz", angles[::-1])
        product = rotations.quaternion_multiply(quaternion, other.as_quat())
        assert product == pytest.approx((turn * other).as_quat())


@pytest.mark.slow
def test_check_shows_the_graph_and_each_nodes_parameters():
    write("ros.yaml", "/**:\n  ros__parameters:\n    speed: 1.25\n    sped: 3\n")
    keys = {
        "params_file": "ros.yaml",
        "nodes": [{"algorithm": f"{EXAMPLES}/brake_node.py:BrakeNode"}],
    }
    trial = solo_trial(matchup(f"{GAP}:GapNode", seconds=0.5, controller=keys).scenario, 2)
    text = "\n".join(trial.lines())
    for line in (
        "gets /scan from the car (LaserScan)",
        "sends /drive to the car",
        "parameters given: speed=1.25",
        "parameters given and never declared: sped",
        "parameters at their defaults: seconds=",
        "set controller.lidar_layout: f1tenth_gym_ros",
    ):
        assert line in text


@pytest.mark.slow
def test_check_says_when_a_controller_is_too_slow_for_its_rate():
    write("slow.py", "import time\ndef drive(scan, speed):\n    time.sleep(0.03)\n    return 0, 1")
    fast = {"action": {"decision_rate": 100}}
    trial = solo_trial(matchup("slow.py:drive", seconds=0.03, **fast).scenario, 1, seconds=0.1)
    assert any(line.startswith("It is too slow for 100 Hz") for line in trial.mistakes)


def test_a_node_that_counts_angles_as_in_f1tenth_gym_ros_is_told_the_key():
    node("""
    import numpy as np
    class Counting(Base):
        def on_scan(self, scan):
            np.arange(scan.angle_min, scan.angle_max, scan.angle_increment) * scan.ranges
    """)
    with pytest.raises(UserError, match="lidar_layout: f1tenth_gym_ros"):
        sent("nodes.py:Counting")
