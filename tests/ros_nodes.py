"""Writing ROS 2 nodes and workspaces for the tests, and reading what the nodes command."""

import textwrap

from driving import batch_of, commands
from support import write

BASE = """
import array, math, time
import rclpy
from ackermann_msgs.msg import AckermannDriveStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Float64

class Base(Node):
    topic = "drive"
    options = {}
    def __init__(self):
        super().__init__("mine", **self.options)
        profile = rclpy.qos.QoSProfile(depth=1)
        self.out = self.create_publisher(AckermannDriveStamped, self.topic, profile)
        self.message = AckermannDriveStamped()
        self.begin()
    def begin(self):
        self.create_subscription(LaserScan, topic="/scan", callback=self.on_scan, qos_profile=10)
    def send(self, steer, speed):
        self.message.drive.steering_angle = steer
        self.message.drive.speed = speed
        self.out.publish(self.message)
        self.message.drive.speed = -1.0
"""
AT_25_HZ = {"environment.action_repeat": 4}


def node(code, name="nodes.py"):
    write(name, BASE + textwrap.dedent(code))


def package(folder, name=None):
    name = name or folder.rpartition("/")[2]
    write(f"{folder}/package.xml", f"<package><name>{name}</name></package>")


def sent(algorithm, ticks=1, overrides=None, **car):
    """(ticks, 2): the steering angle and the speed at each decision."""
    return commands(batch_of(algorithm, overrides=AT_25_HZ | (overrides or {}), **car), ticks)[:, 0]


def speeds(algorithm, ticks=1, **settings):
    return sent(algorithm, ticks, **settings)[:, 1].tolist()


def beside(*names):
    """The `controller` keys that run more of the classes in nodes.py."""
    return {"nodes": [{"algorithm": f"nodes.py:{name}"} for name in names]}
