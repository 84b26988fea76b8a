"""Refusing, by name, the parts of ROS that the stand-in does not cover."""

from f110_sb3.errors import UserError


class NotCovered(UserError, ImportError):
    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"uses {what}, which the stand-in for ROS 2 does not cover{advice}")
