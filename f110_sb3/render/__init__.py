"""Showing episodes: frames, videos, a live window, ROS 2 bags, and the base of HTML reports."""
