"""A ROS 2 node whose commands depend on much that it remembers."""

import collections
import math

import numpy as np
import rclpy
from ackermann_msgs.msg import AckermannDriveStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import LaserScan
from tf2_ros import Buffer, TransformException, TransformListener


class LaneNode(Node):
    def __init__(self):
        super().__init__("lane_node")
        self.cruise = self.declare_parameter("cruise", 2.5)
        self.declare_parameter("weave", 0.04)
        self.qos = QoSProfile(
            reliability=ReliabilityPolicy.BEST_EFFORT, history=HistoryPolicy.KEEP_LAST, depth=1
        )
        self.drive = self.create_publisher(AckermannDriveStamped, "/drive", 10)
        self.scans = self.create_subscription(LaserScan, "/scan", self.on_scan, self.qos)
        self.create_subscription(Odometry, "/ego_racecar/odom", self.on_odom, self.qos)
        self.timer = self.create_timer(0.2, self.on_timer)
        self.buffer = Buffer()
        self.listener = TransformListener(self.buffer, self)
        self.logger = self.get_logger()
        self.clock = self.get_clock()
        self.warm_up = Duration(seconds=0.5)
        self.command = AckermannDriveStamped()
        self.odometry = collections.deque(maxlen=3)
        self.began = None
        self.scan = None
        self.transform = None
        self.ticks = 0

    def on_odom(self, message):
        self.odometry.append(message)

    def on_timer(self):
        self.ticks += 1
        if self.ticks == 3:
            self.cruise = self.get_parameter("cruise")
            self.logger.info("under way")
        try:
            self.transform = self.buffer.lookup_transform("map", "ego_racecar/base_link", Time())
        except TransformException:
            self.logger.warning("no transform yet", once=True)

    def on_scan(self, scan):
        stamp = Time.from_msg(scan.header.stamp)
        if self.began is None:
            self.began = stamp
        before = scan if self.scan is None else self.scan
        self.scan = scan
        ranges = (np.array(scan.ranges, float) + np.array(before.ranges, float)) / 2
        angles = np.linspace(scan.angle_min, scan.angle_max, len(ranges))
        ahead = np.abs(angles) < 1.4
        steer = np.average(angles[ahead], weights=np.minimum(ranges[ahead], 4.0) ** 2 + 1e-6)
        steer += self.get_parameter("weave").value * math.sin(self.ticks)
        if self.odometry:
            steer -= 0.01 * self.odometry[0].twist.twist.angular.z
        if self.transform is not None:
            steer -= 0.1 * self.transform.transform.rotation.z
        warm = stamp - self.began > self.warm_up
        self.command.header.stamp = scan.header.stamp
        self.command.drive.steering_angle = float(
            0.25 * self.command.drive.steering_angle + 0.75 * steer
        )
        self.command.drive.speed = self.cruise.value * (1.0 if warm else 0.75)
        self.drive.publish(self.command)


def main():
    rclpy.init()
    rclpy.spin(LaneNode())
    rclpy.shutdown()
