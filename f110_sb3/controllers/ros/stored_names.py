"""Where the classes and functions that stored checkpoints name are now."""

MOVED = {"f110_sb3.drivers.ros2": "f110_sb3.controllers.ros"}
"""Old dotted names, each with its present one. The longest key that begins a name applies.

A key is a package, a module, or ``module:Name`` for something that was moved or renamed by itself.
"""
