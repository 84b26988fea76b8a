"""An ordinary ROS 2 node. In a scenario: ``algorithm: gap_node.py:GapNode``."""

import numpy as np
import rclpy
from ackermann_msgs.msg import AckermannDriveStamped
from rclpy.node import Node
from sensor_msgs.msg import LaserScan


class GapNode(Node):
    """Steers towards the open space ahead, weighting each beam by how far it reaches."""

    def __init__(self) -> None:
        super().__init__("gap_node")
        self.speed = self.declare_parameter("speed", 2.5).value
        self.drive = self.create_publisher(AckermannDriveStamped, "/drive", 10)
        self.create_subscription(LaserScan, "/scan", self.on_scan, 10)

    def on_scan(self, scan: LaserScan) -> None:
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        ahead = np.abs(angles) < 1.4
        weights = np.minimum(scan.ranges, 4.0)[ahead] ** 2
        command = AckermannDriveStamped()
        command.drive.steering_angle = float(np.average(angles[ahead], weights=weights))
        command.drive.speed = self.speed
        self.drive.publish(command)


def main() -> None:
    rclpy.init()
    rclpy.spin(GapNode())
    rclpy.shutdown()


if __name__ == "__main__":
    main()
