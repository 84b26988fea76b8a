"""Message classes, from the definitions that ``rosbags`` holds and from a workspace's own.

Nodes build many markers and fill in little of each. So plain defaults stay on the class, and a
nested message or a list is made when it is first used.
"""

import array
import copy
import functools
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from f110_sb3.controllers.state.introspection import Capturable

_F1TENTH = {
    "ackermann_msgs/msg/AckermannDrive": (
        "float32 steering_angle\nfloat32 steering_angle_velocity\n"
        "float32 speed\nfloat32 acceleration\nfloat32 jerk"
    ),
    "ackermann_msgs/msg/AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}
_TYPECODES = {
    **{"float32": "f", "float64": "d", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H"},
    **{"int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"},
}
_DEFAULTS: dict[str, object] = {"float32": 0.0, "float64": 0.0, "string": "", "bool": False}
_classes: dict[str, type["Message"]] = {}


class _OnFirstUse:
    def __init__(self, name: str, make: Callable[[], object]) -> None:
        self._name = name
        self._make = make

    def __get__(self, message: "Message | None", kind: type) -> object:
        if message is None:
            return self
        value = message.__dict__[self._name] = self._make()
        return value


class Message(Capturable):
    TYPE: ClassVar[str]
    """As in ``sensor_msgs/msg/LaserScan``."""
    FIELDS: ClassVar[dict[str, str | None]]
    """With the ``array`` type code of each that is a sequence of numbers."""

    def __init__(self, **fields: Any) -> None:
        if fields:
            if not fields.keys() <= self.FIELDS.keys():
                unknown = ", ".join(fields.keys() - self.FIELDS.keys())
                raise TypeError(f"{type(self).__name__} has no field {unknown}")
            self.__dict__ = fields

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self.FIELDS
        )

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.FIELDS)
        return f"{self.TYPE.replace('/', '.')}({fields})"


def received(value: Any) -> Any:
    """A message as a subscriber gets it: a copy, with sequences of numbers as ``array``."""
    if isinstance(value, Message):
        message = object.__new__(type(value))
        for name, item in vars(value).items():
            code = value.FIELDS.get(name)
            vars(message)[name] = array.array(code, item) if code else received(item)
        return message
    if isinstance(value, list | tuple):
        return [received(item) for item in value]
    return copy.copy(value)


@functools.cache
def definitions() -> Mapping[str, Any]:
    """Those of ROS 2 Humble and of ``ackermann_msgs``. Loading them takes a while."""
    from rosbags.typesys import get_types_from_msg
    from rosbags.typesys.stores.ros2_humble import FIELDDEFS

    known = dict(FIELDDEFS)
    for name, text in _F1TENTH.items():
        known |= get_types_from_msg(text, name)
    return known


@functools.cache
def standard(name: str) -> Any:
    """The class of a message such as ``std_msgs/msg/Header``."""
    return _define(name, definitions()[name], standard, "")


def custom(name: str, packages: Mapping[str, Path]) -> Any:
    """The class of a message that a package of the workspace may define."""
    from rosbags.typesys import get_types_from_msg

    package, _, title = name.split("/")
    if package not in packages:
        return standard(name)
    text = (packages[package] / "msg" / f"{title}.msg").read_text(encoding="utf-8")
    definition = get_types_from_msg(text, name)[name]
    mark = f"_{zlib.crc32(text.encode())}"  # two workspaces may use one name
    return _define(name, definition, lambda inner: custom(inner, packages), mark)


def _define(name: str, definition: Any, find: Callable[[str], Any], mark: str) -> type[Message]:
    key = name.replace("/", "__") + mark
    if key not in _classes:
        constants, fields = definition
        body: dict[str, Any] = {constant: value for constant, _, value in constants}
        body |= {field: _default(field, kind, find) for field, kind in fields}
        body["FIELDS"] = {field: _typecode(kind) for field, kind in fields}
        if name == "geometry_msgs/msg/Quaternion":
            body["w"] = 1.0
        body |= {"TYPE": name, "__qualname__": key, "__module__": __name__}
        _classes[key] = type(name.rpartition("/")[2], (Message,), body)
    return _classes[key]


def _typecode(kind: Any) -> str | None:
    shape, detail = kind
    if shape.name == "SEQUENCE" and detail[0][0].name == "BASE":
        return _TYPECODES.get(detail[0][1][0])
    return None


def _default(field: str, kind: Any, find: Callable[[str], Any]) -> object:
    shape, detail = kind
    if shape.name == "BASE":
        return _DEFAULTS.get(detail[0], 0)
    if shape.name == "NAME":
        return _OnFirstUse(field, find(detail))
    if code := _typecode(kind):
        return _OnFirstUse(field, functools.partial(array.array, code))
    if shape.name == "SEQUENCE":
        return _OnFirstUse(field, list)
    (inner, element), length = detail
    if inner.name == "NAME":
        return _OnFirstUse(field, lambda: [find(element)() for _ in range(length)])
    return _OnFirstUse(field, functools.partial(np.zeros, length, _TYPECODES.get(element[0], "B")))


def __getattr__(key: str) -> type[Message]:
    """Finds a class again by the name that a snapshot holds."""
    name = key.replace("__", "/")
    if "/msg/" in name and name in definitions():
        return standard(name)
    if key not in _classes:
        raise AttributeError(key)
    return _classes[key]
