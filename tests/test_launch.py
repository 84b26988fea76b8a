"""Launch files in Python and XML, over a small workspace of our own."""

import textwrap
from pathlib import Path

import numpy as np
import pytest
from driving import batch_of, commands
from ros_nodes import AT_25_HZ, node, package, sent, speeds
from support import cli, read_json, write

from f110_sb3 import UserError
from f110_sb3.controllers.ros.launch.context import LaunchContext
from f110_sb3.controllers.ros.launch.substitutions import perform_substitutions
from f110_sb3.controllers.ros.launch.xml import substitutions_in
from f110_sb3.errors import Notice

pytestmark = pytest.mark.filterwarnings("ignore:.*(recognised as|prints goes to|left out)")
PYTHON = "src/bringup/launch/race_launch.py"
XML = "src/bringup/launch/race.launch.xml"


@pytest.fixture(autouse=True)
def _workspace(_outside_the_checkout):
    """A planner publishes its `pace`. A tracker drives at that times its `gain`, and counts."""
    for folder in ("src/bringup", "src/planning/planner", "src/tracker"):
        package(folder)
    setup = "name = 'planner'\nsetup(entry_points={'console_scripts': [f'plan = {name}.run:main']})"
    write("src/planning/planner/setup.py", setup)
    write("src/planning/planner/planner/__init__.py", "")
    planner = """
    def main():
        rclpy.init()
        node = rclpy.create_node("planner")
        pace = node.declare_parameter("pace", 1.0).value
        out = node.create_publisher(Float64, "~/pace", 1)
        node.create_timer(0.04, lambda: out.publish(Float64(data=pace)))
        rclpy.spin(node)
    """
    node(planner, "src/planning/planner/planner/run.py")
    write(
        "src/tracker/CMakeLists.txt", "install(PROGRAMS scripts/track.py DESTINATION lib/tracker)"
    )
    write("src/tracker/scripts/track_tools.py", "STEP = 0.001")
    tracker = """
    import track_tools
    class Tracker(Base):
        topic, calls = "/drive", 0
        def begin(self):
            self.gain = self.declare_parameter("gains.speed", 1.0).value
            self.create_subscription(Float64, "wanted", self.on_pace, 1)
        def on_pace(self, pace):
            self.calls += 1
            self.send(track_tools.STEP * self.calls, self.gain * pace.data)
    if __name__ == "__main__":
        rclpy.init()
        rclpy.spin(Tracker())
    """
    node(tracker, "src/tracker/scripts/track.py")
    write(
        "src/bringup/config/car.yaml", "/car/follow:\n  ros__parameters:\n    gains: {speed: 0.5}"
    )
    included = """<launch>
      <arg name="pace" default="1.0"/>
      <node pkg="planner" exec="plan" name="route"><param name="pace" value="$(var pace)"/></node>
    </launch>"""
    write("src/planning/planner/launch/plan.launch.xml", included)
    python = """
    import os
    from ament_index_python.packages import get_package_share_directory as share
    from launch import LaunchDescription
    from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
    from launch.conditions import IfCondition
    from launch.launch_description_sources import AnyLaunchDescriptionSource as Source
    from launch.substitutions import Command, LaunchConfiguration, PathJoinSubstitution
    from launch_ros.actions import Node, PushRosNamespace
    from launch_ros.substitutions import FindPackageShare

    def generate_launch_description():
        plan = PathJoinSubstitution([FindPackageShare("planner"), "plan.launch.xml"])
        given = {"pace": LaunchConfiguration("top")}
        return LaunchDescription([
            DeclareLaunchArgument("top", default_value="4.0"),
            IncludeLaunchDescription(Source([share("f1tenth_gym_ros"), "/launch/sim_launch.py"])),
            Node(package="rviz2", executable="rviz2", parameters=[{"a": Command("xacro x")}]),
            Node(package="camera", executable="film",
                 condition=IfCondition(LaunchConfiguration("film", default="false"))),
            GroupAction([
                PushRosNamespace("car"),
                IncludeLaunchDescription(Source(plan), launch_arguments=given.items()),
                Node(package="tracker", executable="track.py", name="follow",
                     parameters=[{"gains": {"speed": 9.0}},
                                 os.path.join(share("bringup"), "config", "car.yaml")],
                     remappings=[("wanted", "route/pace")]),
            ]),
        ])
    """
    write(PYTHON, textwrap.dedent(python))
    xml = """<launch>
      <arg name="top" default="4.0"/> <arg name="film" default="false"/>
      <let name="config" value="$(find-pkg-share bringup)/config"/>
      <include file="$(find-pkg-share f1tenth_gym_ros)/launch/sim_launch.py"/>
      <node pkg="rviz2" exec="rviz2" args="-d $(var config)/view.rviz"/>
      <node pkg="camera" exec="film" if="$(var film)"/>
      <group unless="$(eval '$(var top) > 10')">
        <push-ros-namespace namespace="car"/>
        <include file="$(find-pkg-share planner)/launch/plan.launch.xml">
          <arg name="pace" value="$(var top)"/>
        </include>
        <node pkg="tracker" exec="track.py" name="follow">
          <param name="gains"><param name="speed" value="9.0"/></param>
          <param from="$(var config)/car.yaml"/>
          <remap from="wanted" to="route/pace"/>
        </node>
      </group>
    </launch>"""
    write(XML, xml)


@pytest.mark.slow
@pytest.mark.parametrize("file", [PYTHON, XML])
def test_a_stack_runs_as_it_is_launched(file):
    with pytest.warns(Notice, match="left out.*f1tenth_gym_ros/sim_launch.py, rviz2/rviz2"):
        assert speeds(file, 2) == [2, 2]
    assert speeds(file, params={"top": 3.0}) == [1.5]
    assert speeds(file, params={"follow.gains.speed": 0.25}) == [1]
    with pytest.raises(UserError, match=r"declares no parameter 'pase'. Did you mean 'pace'"):
        sent(file, params={"pase": 1})


@pytest.mark.slow
@pytest.mark.parametrize("file", [PYTHON, XML])
def test_a_launched_stack_is_restored_in_another_batch(file):
    batch = batch_of(file, overrides=AT_25_HZ)
    commands(batch, 3)
    saved = batch.snapshot(np.arange(1))
    other = batch_of(file, overrides=AT_25_HZ | {"training.workers": 1})
    other.restore(np.arange(1), saved)
    assert commands(other, 2)[:, 0, 0] == pytest.approx([0.004, 0.005])
    other.close()


def test_one_message_lists_all_that_a_launch_lacks():
    node("import solver_nowhere", "src/planning/planner/planner/run.py")
    write(
        "src/bringup/launch/more.launch.xml",
        """<launch>
          <arg name="track"/>
          <include file="$(dirname)/race.launch.xml"><arg name="film" value="true"/></include>
          <include file="$(find-pkg-share telemetry)/launch/all.launch.py"/>
          <node pkg="planner" exec="plans"/> <executable cmd="pit_radio --loud"/>
        </launch>""",
    )
    with pytest.raises(UserError) as refusal:
        sent("src/bringup/launch/more.launch.xml")
    lacking = ["argument 'track'", "package 'camera'", "package 'telemetry'", "mean 'plan'"]
    for what in (*lacking, "pit_radio --loud", "solver_nowhere"):
        assert what in str(refusal.value)


@pytest.mark.slow
def test_the_user_can_leave_a_node_out():
    assert speeds(XML, params={"film": True}, controller={"leave_out": ["camera"]}) == [2]
    with pytest.raises(UserError, match="leave_out has 'radar', and no launch file starts that"):
        sent(XML, controller={"leave_out": ["radar"]})


def test_the_setup_py_of_a_cmake_package_names_no_executable():
    folder = Path("src/planning/planner")
    write(folder / "CMakeLists.txt", "add_executable(plan src/plan.cpp)")
    context = LaunchContext({"planner": folder}, (), print)
    assert context.reference("planner", "plan") == "planner.run:main"
    write(folder / "package.xml", "<export><build_type>ament_cmake</build_type></export>")
    assert context.reference("planner", "plan") == f"{folder}/CMakeLists.txt:plan"


def test_xml_substitutions_nest_and_quote():
    context = LaunchContext({}, (), print)
    context.launch_configurations |= {"n": "2", "name_2": "two words"}
    expected = {
        "a $(var name_$(var n))!": "a two words!",
        "$(var unset 'x y')": "x y",
        "$(env NOT_SET_ANYWHERE 7)": "7",
        "$(eval \"'$(var n)' == '2' and not 1 > 2\")": "True",
        r"$(eval '\'$(var name_2)\'.upper()')": "TWO WORDS",
    }
    for written, text in expected.items():
        assert perform_substitutions(context, substitutions_in(written)) == text
    with pytest.raises(UserError, match="uses the expression `__import__"):
        perform_substitutions(context, substitutions_in("$(eval \"__import__('os')\")"))


@pytest.mark.slow
def test_a_launch_files_cases_replay_only_with_permission(capsys):
    assert cli("falsify", XML, "--episodes=1", "--budget=1500", "--out=found") == 0
    case = "found/" + read_json("found/falsify.json")["rows"][0]["case"]
    assert cli("replay", case) == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert cli("replay", case, "--allow-plugins") == 1


def test_a_static_transform_publisher_places_its_frame():
    code = """
    import tf2_ros
    class Sighting(Base):
        def on_scan(self, scan):
            found = tf2_ros.Buffer().lookup_transform("base_link", "camera", None).transform
            self.send(found.rotation.z, found.translation.x)
    if __name__ == "__main__":
        rclpy.spin(Sighting())
    """
    node(code, "src/tracker/scripts/sight.py")
    nodes = """<launch>
      <node pkg="tf2_ros" exec="static_transform_publisher" args="0.5 0 0 0 0 0 base_link mast"/>
      <node pkg="tf2_ros" exec="static_transform_publisher"
            args="--x $(var ahead 0.25) --yaw 1.0 --frame-id mast --child-frame-id camera"/>
      <node pkg="tracker" exec="sight.py"/>
    </launch>"""
    write(XML, nodes)
    assert sent(XML)[0] == pytest.approx([np.sin(0.5), 0.75])
