"""Where the classes and functions that stored checkpoints name are now."""

_OLD = "f110_sb3.drivers.ros2"
_NEW = "f110_sb3.controllers.ros"
_POLICIES = ("Reliability", "Durability", "History", "Liveliness")
_RENAMED = {
    ".graph:Launch": ".graph:Process",
    ".runtime": ".executors",
    # Inert stood for QoS profiles, and for objects that a node only holds, such as listeners.
    ".runtime:Inert": ".qos:QoSProfile",
    ".runtime:FilterSubscriber": ".filters:Subscriber",
    ".runtime:Synchronizer": ".filters:ApproximateTimeSynchronizer",
    ".runtime:get_package_share_directory": ".modules:get_package_share_directory",
    **{f".runtime:{policy}Policy": f".qos:{policy}Policy" for policy in _POLICIES},
}
MOVED = {_OLD: _NEW, **{_OLD + old: _NEW + new for old, new in _RENAMED.items()}}
"""Old dotted names, each with its present one. The longest key that begins a name applies.

A key is a package, a module, or ``module:Name`` for something that was moved or renamed by itself.
"""
