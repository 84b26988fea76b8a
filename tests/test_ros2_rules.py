"""The rules that the stand-in takes from rclpy, rcl and f1tenth_gym_ros."""

import numpy as np
import pytest
from driving import batch_of, commands, rows
from ros_nodes import AT_25_HZ, beside, node, package, sent, speeds
from support import write

from f110_sb3 import UserError
from f110_sb3.controllers import verification
from f110_sb3.controllers.ros import arguments
from f110_sb3.controllers.ros.parameter_files import parse_sections, parse_value
from f110_sb3.errors import Notice

pytestmark = pytest.mark.filterwarnings("ignore:.*(recognised as|prints goes to)")
PACED = """
class Paced(Base):
    options = {"namespace": "red"}
    topic = "/drive"
    def begin(self):
        super().begin()
        self.declare_parameter("pace", 1.0)
    def on_scan(self, scan):
        self.send(0.0, self.get_parameter("pace").value)
"""


@pytest.fixture(autouse=True)
def _without_the_comparison_with_a_fresh_process(monkeypatch):
    """It starts interpreters for each node, and has tests of its own."""
    monkeypatch.setattr(verification, "verify", lambda *given: verification.Verification(0, True))


def parameter_file(*sections):
    text = "".join(f"{name}:\n  ros__parameters:\n    pace: {pace}\n" for name, pace in sections)
    return {"params_file": str(write("ros.yaml", text))}


@pytest.mark.parametrize(
    ("sections", "pace"),
    [
        ([("/blue/mine", 0.5), ("/red/mine", 2.5)], 2.5),
        ([("/*/mine", 2.5), ("/*", 0.5)], 2.5),
        ([("red/mine", 0.5), ("/**", 2.5)], 2.5),
        ([("/**", 0.5), ("/other", 0.1), ("/**", 2.5)], 2.5),
    ],
)
def test_a_node_gets_the_sections_that_match_its_full_name(sections, pace):
    node(PACED)
    assert speeds("nodes.py:Paced", controller=parameter_file(*sections)) == [pace]


def test_a_file_with_no_section_for_the_node_is_reported():
    node(PACED)
    with pytest.warns(Notice, match="/red/mine, so it keeps its defaults. They are for: a, b"):
        assert speeds("nodes.py:Paced", controller=parameter_file(("a", 2.0), ("b", 3.0))) == [1]
    with pytest.warns(Notice, match="It is given 'a', as if a launch file had renamed it"):
        assert speeds("nodes.py:Paced", controller=parameter_file(("a", 2.0))) == [2]


@pytest.mark.parametrize("value", ["1,5", "'2.0'", "2", "[2.0]"])
def test_a_value_of_another_type_than_the_declared_one_is_refused(value):
    node(PACED)
    with pytest.raises(UserError, match="'pace' is declared as DOUBLE"):
        sent("nodes.py:Paced", controller=parameter_file(("/**", value)))


def test_scalars_have_the_types_that_rcl_gives_them():
    typed = {"y": True, "Off": False, "'true'": "true", "010": 8, "0x1F": 31, "1e-3": 0.001}
    typed |= {"09": 9.0, "1_000": "1_000", "-.inf": -np.inf, "null": "null", "[1, 2]": [1, 2]}
    found = {text: parse_value(text, "here") for text in typed}
    assert [(v, type(v)) for v in found.values()] == [(v, type(v)) for v in typed.values()]
    for text, reason in [("a: [1, 2.5]", "one type"), ("a:", "a number"), ("a: *b", "alias")]:
        with pytest.raises(UserError, match=f"f.yaml:3: .*{reason}"):
            parse_sections(f"n:\n ros__parameters:\n  {text}", "f.yaml")


def test_names_expand_and_the_first_fitting_rule_remaps():
    rules = arguments.Arguments([("other:a", "x"), ("a", "~/b"), ("/ns/a", "y"), ("__ns", "/z")])
    names = ["a", "/a", "~/a", "{node}/a"]
    resolved = [arguments.resolve(name, "/ns/n", [rules]) for name in names]
    assert resolved == ["/ns/n/b", "/a", "/ns/n/a", "/ns/n/a"]
    assert arguments.node_name("n", "ns", [rules]) == "/z/n"
    with pytest.raises(arguments.InvalidTopicNameException):
        arguments.expand("front-scan", "/n")


def test_parameters_behave_as_in_rclpy():
    node("""
    import numpy, pytest
    from rcl_interfaces.msg import IntegerRange, ParameterDescriptor, SetParametersResult
    from rclpy import Parameter, exceptions
    class Declaring(Base):
        options = {"cli_args": ["--ros-args", "-p", "laps:=6", "-r", "__node:=renamed"]}
        def begin(self):
            super().begin()
            self.seen = []
            self.add_on_set_parameters_callback(self.watch)
            even = ParameterDescriptor(integer_range=[IntegerRange(to_value=8, step=2)])
            self.declare_parameters("", [("laps", 2, even), ("late", Parameter.Type.DOUBLE)])
            assert (self.get_name(), self.seen) == ("renamed", [6, None])
            assert self.get_parameter("use_sim_time").value is False
            tried = [Parameter("laps", value=value) for value in (3, 10, 4.0, 4)]
            assert [r.successful for r in self.set_parameters(tried)] == [False, False, False, True]
            assert self.describe_parameter("laps").integer_range[0].step == 2
            with pytest.raises(exceptions.ParameterUninitializedException):
                self.get_parameter("late")
            self.undeclare_parameter("laps")
            assert not self.has_parameter("laps")
            angle = self.declare_parameter("angle", numpy.deg2rad(180))
            assert (angle.type_, angle.value) == (Parameter.Type.DOUBLE, numpy.pi)
        def watch(self, parameters):
            self.seen += [parameter.value for parameter in parameters]
            return SetParametersResult(successful=True)
        def on_scan(self, scan):
            self.send(0.0, self.get_parameter_or("late", Parameter("x", value=1.5)).value)
    """)
    assert speeds("nodes.py:Declaring") == [1.5]


def test_only_the_cars_own_topic_drives_it():
    node("""
    class Main(Base):
        def on_scan(self, scan): self.send(0.0, 2.0)
    class Shadow(Base):
        topic = "~/drive"
        def on_scan(self, scan): self.send(0.0, 0.25)
    """)
    with pytest.warns(Notice, match="the car follows /drive, and not .* on /mine/drive"):
        assert speeds("nodes.py:Main", controller=beside("Shadow")) == [2]
    assert speeds("nodes.py:Shadow") == [0.25]


def test_each_opponent_has_its_own_odometry_scan_and_frame():
    node("""
    from functools import partial
    import tf2_ros
    class Watching(Base):
        def begin(self):
            self.seen = {}
            for topic in ("/ego_racecar/opp_odom", "/opp_racecar2/odom", "/opp_racecar/opp_odom"):
                self.create_subscription(Odometry, topic, partial(self.seen.__setitem__, topic), 1)
            self.create_subscription(LaserScan, "/opp_scan", self.on_scan, 1)
        def on_scan(self, scan):
            assert [seen.pose.pose.position.x for seen in self.seen.values()] == [3, 6, 1]
            gap = tf2_ros.Buffer().lookup_transform("base_link", "opp_racecar2/base_link", None)
            self.send(float(len(scan.ranges)), gap.transform.translation.x)
    """)
    cars = {
        "agents.car_0": {"algorithm": "parked", "lidar": {"beams": 54}},
        "agents.car_2": {"algorithm": "parked"},
        "environment.spawn_points": [[3, 0, 0], [1, 0, 0], [6, 0, 0]],
    }
    assert sent("nodes.py:Watching", overrides=cars)[0] == pytest.approx([54, 5])


def test_qos_decides_who_is_connected_and_what_a_late_subscription_gets():
    node("""
    from nav_msgs.msg import OccupancyGrid
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    class Source(Node):
        def __init__(self):
            super().__init__("source")
            self.create_publisher(Float64, "kept", LATCHED).publish(Float64(data=1.0))
            self.create_publisher(Float64, "gone", 1).publish(Float64(data=10.0))
            lossy = self.create_publisher(Float64, "lossy", qos_profile_sensor_data)
            self.create_timer(0.01, lambda: lossy.publish(Float64(data=100.0)))
    class Late(Base):
        total, is_new = 0.0, True
        def add(self, message): self.total += message.data if type(message) is Float64 else 0.5
        def on_scan(self, scan):
            if self.is_new:
                for topic, qos in (("kept", LATCHED), ("gone", 1), ("lossy", 1)):
                    self.create_subscription(Float64, topic, self.add, qos)
                self.create_subscription(OccupancyGrid, "map", self.add, LATCHED)
            self.is_new = False
            self.send(0.0, self.total)
    """)
    with pytest.warns(Notice, match="/lossy: /source publishes best effort, and /mine subscribes"):
        assert speeds("nodes.py:Late", 3, controller=beside("Source")) == [0, 1.5, 1.5]


@pytest.mark.parametrize(
    "spin", ["executor.spin()", "while rclpy.ok(): rclpy.spin_once(node, timeout_sec=0.1)"]
)
def test_nothing_after_spin_runs(spin):
    node(f"""
    class Steady(Base):
        pace = 2.0
        def on_scan(self, scan): self.send(0.0, self.pace)
    def main():
        rclpy.init()
        try:
            node = Steady()
            executor = rclpy.executors.MultiThreadedExecutor()
            executor.add_node(node)
            try:
                {spin}
            except:
                node.pace = 0.5
            finally:
                node.pace = 0.25
        finally:
            node.destroy_node()
    """)
    assert speeds("nodes.py:main", 2) == [2, 2]


SLEEPER = """
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
class Sleeper(Base):
    ticks = scans = 0.0
    def begin(self):
        self.create_subscription(LaserScan, "scan", self.on_scan, 1)
        self.create_timer(0.04, self.tick, MutuallyExclusiveCallbackGroup())
    def on_scan(self, scan):
        self.scans += 1
        if self.scans == 2:
            time.sleep(0.13)
    def tick(self):
        self.ticks += 1
        self.send(self.scans, self.ticks)
def threaded():
    rclpy.init()
    rclpy.spin(Sleeper(), rclpy.executors.MultiThreadedExecutor())
"""


def test_a_sleep_blocks_its_thread_which_skips_ticks_and_drops_old_scans():
    node(SLEEPER)
    scans, ticks = sent("nodes.py:Sleeper", 7).T.tolist()
    assert ticks == [1, 1, 1, 1, 2, 3, 4]
    assert scans[-1] == 5, "of the three scans that came during the sleep, one was kept"
    assert speeds("nodes.py:threaded", 7) == [1, 2, 3, 4, 5, 6, 7]


def test_a_graph_rewinds_in_the_middle_of_a_sleep():
    node(SLEEPER)
    batch = batch_of("nodes.py:Sleeper", overrides=AT_25_HZ)
    commands(batch, 3)
    saved = batch.snapshot(np.arange(1))
    first = commands(batch, 4)
    batch.restore(np.arange(1), saved)
    assert np.array_equal(commands(batch, 4), first)


def test_messages_check_their_fields():
    node("""
    class Misspelt(Base):
        def on_scan(self, scan): self.message.drive.velocity = 1.0
    class Whole(Base):
        def on_scan(self, scan): self.send(0, 2.0)
    """)
    with pytest.raises(UserError, match="AttributeError: AckermannDrive has no field 'velocity'"):
        sent("nodes.py:Misspelt")
    with pytest.warns(Notice, match=r"nodes.py:22: .*steering_angle takes float, not int"):
        assert speeds("nodes.py:Whole") == [2]


def test_messages_and_services_are_found_anywhere_in_the_workspace_with_their_defaults():
    package("src/common/interfaces/team_types")
    fields = 'float64 top 2.5  # m/s\nstring mode "a # b"\nint32[] gears [1, 2]\nint8 FAST=3\n'
    write("src/common/interfaces/team_types/msg/Limit.msg", fields)
    write("src/common/interfaces/team_types/srv/Ask.srv", "float64 share 0.5\n---\nLimit limit\n")
    package("src/control/follow")
    code = """
    from team_types.srv import Ask
    class Server(Node):
        def __init__(self):
            super().__init__("server")
            self.create_service(Ask, "~/ask", self.answer)
        def answer(self, request, response):
            assert (response.limit.mode, list(response.limit.gears)) == ("a # b", [1, 2])
            response.limit.top *= request.share
            return response
    class Asking(Base):
        def begin(self):
            super().begin()
            self.client = self.create_client(Ask, "server/ask")
        def on_scan(self, scan):
            future = self.client.call_async(Ask.Request())
            future.add_done_callback(lambda done: self.send(0.0, done.result().limit.top))
    class Awaiting(Asking):
        async def on_scan(self, scan):
            self.send(0.0, (await self.client.call_async(Ask.Request(share=2.0))).limit.top)
    """
    file = "src/control/follow/nodes.py"
    node(code, file)
    stack = {"nodes": [{"algorithm": f"{file}:Server"}]}
    assert speeds(f"{file}:Asking", controller=stack) == [1.25]
    assert speeds(f"{file}:Awaiting", controller=stack) == [5]


WAITING = """
from rcl_interfaces.srv import GetParameters
class Planner(Node):
    def __init__(self):
        super().__init__("planner")
        self.declare_parameter("scale", 2.0)
        arrived, odometry = rclpy.wait_for_message.wait_for_message(Odometry, self, "odom")
        out = self.create_publisher(Float64, "plan", 1)
        self.create_timer(0.5, lambda: out.publish(Float64(data=odometry.pose.pose.position.x)))
class Follower(Base):
    plan = None
    def begin(self):
        client = self.create_client(GetParameters, "planner/get_parameters")
        assert client.wait_for_service(timeout_sec=1.0)
        future = client.call_async(GetParameters.Request(names=["scale"]))
        rclpy.spin_until_future_complete(self, future)
        self.scale = future.result().values[0].double_value
        self.create_subscription(Float64, "plan", lambda plan: setattr(self, "plan", plan), 1)
        while self.plan is None:
            rclpy.spin_once(self)
        super().begin()
    def on_scan(self, scan):
        late = self.get_clock().now() - rclpy.time.Time.from_msg(scan.header.stamp)
        self.send(late.nanoseconds / 1e9, self.scale * self.plan.data)
"""


def test_constructors_may_wait_for_sensors_messages_and_services_in_any_order():
    node(WAITING)
    start = {"environment.spawn_points": [[5, 0, 0], [1.5, 0, 0]]}
    asked = sent("nodes.py:Follower", 3, overrides=start, controller=beside("Planner"))
    assert asked == pytest.approx(np.array([[0, 3]] * 3), abs=1e-3)


def test_a_wait_that_never_ends_names_what_is_lacking():
    node(WAITING.replace('publisher(Float64, "plan"', 'publisher(Float64, "plans"'))
    with pytest.raises(UserError, match="Follower waits for a message, and nothing offers /plan"):
        sent("nodes.py:Follower", controller=beside("Planner"))


@pytest.mark.parametrize("member", ["self.handle", "self.out.handle", "self.get_clock().handle"])
def test_a_gap_stops_the_command_even_late_and_when_the_node_catches_it(member):
    node(f"""
    class Catching(Base):
        scans = 0
        def on_scan(self, scan):
            self.scans += 1
            self._logger.log(f"{{self.executor}} {{self.context.ok()}}", 10)
            self.send(0.0, 1.0)
            try:
                self.scans > 5 and {member}
            except Exception:
                pass
    """)
    with pytest.raises(UserError, match=r"\.handle, which the stand-in for ROS 2 does not cover"):
        rows("nodes.py:Catching")


def test_the_layout_of_f1tenth_gym_ros_has_its_angles_and_its_mount():
    node("""
    import numpy as np, tf2_ros
    class Counting(Base):
        def on_scan(self, scan):
            angles = np.arange(scan.angle_min, scan.angle_max, scan.angle_increment)
            mount = tf2_ros.Buffer().lookup_transform("base_link", scan.header.frame_id, None)
            self.send(mount.transform.translation.x, float(len(angles)))
    """)
    layout = {"lidar_layout": "f1tenth_gym_ros"}
    assert sent("nodes.py:Counting", controller=layout)[0] == pytest.approx([0.275, 1080])
    assert sent("nodes.py:Counting")[0] == pytest.approx([0, 1079])


def test_a_nodes_own_static_transform_counts():
    node("""
    import tf2_ros
    from geometry_msgs.msg import TransformStamped
    class Mounted(Base):
        def begin(self):
            super().begin()
            mount = TransformStamped(child_frame_id="laser")
            mount.header.frame_id = "base_link"
            mount.transform.translation.x = 0.125
            tf2_ros.StaticTransformBroadcaster(self).sendTransform(mount)
        def on_scan(self, scan):
            found = tf2_ros.Buffer().lookup_transform("base_link", "laser", None)
            self.send(0.0, found.transform.translation.x)
    """)
    with pytest.warns(Notice, match="set the car's lidar.offset: 0.125"):
        assert speeds("nodes.py:Mounted") == pytest.approx([0.125])


def test_a_path_follows_the_line_that_was_asked_for():
    node("""
    from nav_msgs.msg import Path
    class Tracking(Base):
        def begin(self): self.create_subscription(Path, "route", self.on_path, 1)
        def on_path(self, path):
            first, last = path.poses[0].pose, path.poses[-1].pose
            self.send(float(last.position.x > first.position.x + 10), first.position.z)
    """)
    keys = {"paths": {"route": "waypoints"}, "waypoints": {"speed": 1.75}}
    assert sent("nodes.py:Tracking", controller=keys)[0].tolist() == [1, 1.75]
    assert sent("nodes.py:Tracking", controller={"paths": {"/route": "centerline"}})[0, 1] == 0
    with pytest.raises(UserError, match=r"no node subscribes to /rout. Did you mean '/route'"):
        sent("nodes.py:Tracking", controller={"paths": {"rout": "centerline"}})


@pytest.mark.slow
def test_a_synchronizer_matches_stamps():
    node("""
    import message_filters as filters
    class Delayed(Node):
        def __init__(self):
            super().__init__("delayed")
            self.out, self.held = self.create_publisher(Odometry, "slow", 1), []
            self.create_subscription(Odometry, "odom", self.on_odom, 1)
        def on_odom(self, odometry):
            self.held.append(odometry)
            if len(self.held) > 1:
                self.out.publish(self.held.pop(0))
    class Paired(Base):
        def begin(self):
            pairs = ((LaserScan, "scan"), (Odometry, "slow"))
            inputs = [filters.Subscriber(self, *pair) for pair in pairs]
            filters.TimeSynchronizer(inputs, 5).registerCallback(self.on_pair)
        def on_pair(self, scan, odometry):
            self.send(0.0, float(scan.header.stamp == odometry.header.stamp))
    """)
    assert speeds("nodes.py:Paired", 3, controller=beside("Delayed")) == [0, 1, 1]


def test_every_missing_import_is_listed_at_once():
    write("helper.py", "import casadi_nowhere\nfrom rclpy.qos import QoSProfile, Imagined\n")
    node("from rclpy.action import ActionClient\nimport helper\nfrom lost_msgs.msg import Lap")
    with pytest.raises(UserError) as refusal:
        sent("nodes.py:Base")
    for name in ("rclpy.action", "lost_msgs.msg", "casadi_nowhere", "rclpy.qos.Imagined"):
        assert f"\n    {name} (" in str(refusal.value)


def test_a_warm_up_runs_the_nodes_before_the_episode():
    node(SLEEPER.replace("0.13", "0.0"))
    assert speeds("nodes.py:Sleeper", 2, controller={"warm_up": 0.4}) == [11, 12]


def test_a_node_that_drives_the_other_car_is_stopped():
    node("""
    class Main(Base):
        def on_scan(self, scan): self.send(0.0, 2.0)
    class Rival(Base):
        topic = "/opp_drive"
        def on_scan(self, scan): raise IndexError
    """)
    with pytest.warns(Notice, match="is stopped: it drives /opp_drive"):
        assert speeds("nodes.py:Main", controller=beside("Rival")) == [2]


def test_a_path_in_a_parameter_file_is_redirected():
    node("""
    class Reading(Base):
        def on_scan(self, scan):
            self.send(0.0, float(open(self.declare_parameter("pace", "").value).read()))
    """)
    write("lines/speed.txt", "1.75")
    keys = parameter_file(("mine", "/sim_ws/speed.txt")) | {"replace_paths": {"/sim_ws": "lines"}}
    assert speeds("nodes.py:Reading", controller=keys) == [1.75]
