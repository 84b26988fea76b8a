"""A ROS 2 safety node, to stack on another. It publishes only while it brakes."""

import numpy as np
from ackermann_msgs.msg import AckermannDriveStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan


class BrakeNode(Node):
    """Stops the car when what lies straight ahead is less than ``seconds`` away."""

    def __init__(self) -> None:
        super().__init__("brake_node")
        self.seconds = self.declare_parameter("seconds", 0.5).value
        self.speed = 0.0
        self.drive = self.create_publisher(AckermannDriveStamped, "/drive", 10)
        self.create_subscription(Odometry, "/ego_racecar/odom", self.on_odometry, 10)
        self.create_subscription(LaserScan, "/scan", self.on_scan, 10)

    def on_odometry(self, odometry: Odometry) -> None:
        self.speed = odometry.twist.twist.linear.x

    def on_scan(self, scan: LaserScan) -> None:
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        nearest = np.asarray(scan.ranges)[np.abs(angles) < 0.15].min()
        if nearest < 0.5 + self.speed * self.seconds:
            self.drive.publish(AckermannDriveStamped())
