"""A stand-in for ``rclpy`` and its companions. It runs on simulated time and opens no socket.

Only a controller's own ``import`` statements lead here, so a real ROS installation is left alone.
"""

import importlib
import types
from collections.abc import Mapping
from pathlib import Path


def stand_in(name: str, packages: Mapping[str, Path]) -> types.ModuleType | None:
    """The module ``name``, if it belongs to ROS. ``packages`` are those of the user's workspace."""
    return importlib.import_module(f"{__name__}.modules").find(name, packages)
