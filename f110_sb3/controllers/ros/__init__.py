"""A stand-in for ROS 2. It runs on simulated time and opens no socket.

Only a controller's own ``import`` statements lead here, so a real ROS installation is left alone.

``stack`` starts a car's processes, from the scenario or from a ``launch`` file. Their nodes
(``node``) make publishers, subscriptions and timers in a ``graph``, which schedules the callbacks.
``bridge`` is the simulator's side of that graph. ``modules`` says what each import gives.
"""

from __future__ import annotations

import ast
import importlib
import types
from collections.abc import Mapping
from pathlib import Path

_IS_LEAVING = "(__import__('rclpy')._is_leaving() is True)"
"""Under `controller.ignore_imports` the call gives a stub, which is true but not True."""


def stand_in(name: str, packages: Mapping[str, Path]) -> types.ModuleType | None:
    """The module ``name``, if it belongs to ROS. ``packages`` are those of the user's workspace."""
    return importlib.import_module(f"{__name__}.modules").find(name, packages)


def prepare(tree: ast.Module) -> None:
    """Edit a file that imports ``rclpy``, so that its ``main`` can be left at ``spin``.

    In ROS, ``spin`` returns only at shutdown. Here it raises an exception to get back to the
    simulator, and that must not run the clean-up in a ``finally`` or a bare ``except``.
    """
    nodes = list(ast.walk(tree))
    imported = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [node.name for node in nodes if isinstance(node, ast.alias)]
    if not any(name.partition(".")[0] == "rclpy" for name in imported):
        return
    for node in nodes:
        if isinstance(node, ast.Try) and node.finalbody:
            guard = _statement(f"if not {_IS_LEAVING}: pass", node.finalbody[0])
            guard.body, node.finalbody = node.finalbody, [guard]
        elif isinstance(node, ast.ExceptHandler):
            if node.type is None or "BaseException" in ast.dump(node.type):
                node.body.insert(0, _statement(f"if {_IS_LEAVING}: raise", node))
        elif isinstance(node, ast.While) and (call := _only_spins(node)):
            call.attr = "spin"


def _statement(source: str, beside: ast.AST) -> ast.If:
    (statement,) = ast.parse(source).body
    assert isinstance(statement, ast.If)
    for node in ast.walk(statement):
        ast.copy_location(node, beside)
    return statement


def _only_spins(loop: ast.While) -> ast.Attribute | None:
    """The function of ``while rclpy.ok(): rclpy.spin_once(node)``, which is ``spin`` by hand."""
    test = loop.test
    is_endless = isinstance(test, ast.Constant) or (
        isinstance(test, ast.Call) and getattr(test.func, "attr", None) == "ok"
    )
    function = getattr(getattr(loop.body[0], "value", None), "func", None)
    if is_endless and len(loop.body) == 1 and getattr(function, "attr", None) == "spin_once":
        return function
    return None
