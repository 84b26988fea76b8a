"""Refusing, by name, the parts of ROS that the stand-in does not cover."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from f110_sb3.controllers.call_errors import Unsupported
from f110_sb3.controllers.sandbox.current import CURRENT

_Class = TypeVar("_Class", bound=type)


class NotCovered(Unsupported):
    """A gap in the stand-in. It stops the command, and is never a failure of the controller."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"uses {what}, which the stand-in for ROS 2 does not cover{advice}")
        # Nodes catch every Exception and drive on, so the graph raises it again afterwards.
        graph = CURRENT.graph
        if graph is not None and (graph.is_running or not isinstance(self, ImportError)):
            graph.refusal = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Unsupported, self.args


class ImportNotCovered(NotCovered, ImportError):
    """While it starts, a node may catch this one and do without the import."""


class _Refused:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> _Refused:
        if instance is None:
            return self
        raise NotCovered(self._name)


def refusing(members: str) -> Callable[[_Class], _Class]:
    """Make a class refuse these members, which ROS's class has and ours lacks.

    Any other missing attribute is missing in ROS too, and so is the node's own mistake.
    """

    def decorate(owner: _Class) -> _Class:
        for member in members.split():
            setattr(owner, member, _Refused(f"{owner.__name__}.{member}"))
        return owner

    return decorate
