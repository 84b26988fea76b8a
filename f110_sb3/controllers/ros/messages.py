"""Message and service classes, from the definitions in ``rosbags`` and in the user's workspace.

Nodes build many markers and fill in little of each. So plain defaults stay on the class, and a
nested message or a list is made when it is first used.
"""

from __future__ import annotations

import array
import collections
import copy
import enum
import functools
import re
import sys
import zlib
from pathlib import Path
from typing import Any, Callable, ClassVar, Mapping

import numpy as np

from f110_sb3.controllers.channel import in_main_process
from f110_sb3.controllers.sandbox.current import CURRENT
from f110_sb3.controllers.state.introspection import Capturable
from f110_sb3.errors import UserError, suggest

Packages = Mapping[str, Path]
"""The folder of each package of the user's workspace, by name."""

_NOT_IN_ROSBAGS = {
    "ackermann_msgs/msg/AckermannDrive": (
        "float32 steering_angle\nfloat32 steering_angle_velocity\n"
        "float32 speed\nfloat32 acceleration\nfloat32 jerk"
    ),
    "ackermann_msgs/msg/AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
    "std_srvs/srv/Empty": "---",
    "std_srvs/srv/SetBool": "bool data\n---\nbool success\nstring message",
    "std_srvs/srv/Trigger": "---\nbool success\nstring message",
    "nav_msgs/srv/GetMap": "---\nOccupancyGrid map",
    "rcl_interfaces/srv/GetParameters": "string[] names\n---\nParameterValue[] values",
    "rcl_interfaces/srv/GetParameterTypes": "string[] names\n---\nuint8[] types",
    "rcl_interfaces/srv/DescribeParameters": (
        "string[] names\n---\nParameterDescriptor[] descriptors"
    ),
    "rcl_interfaces/srv/ListParameters": (
        "uint64 DEPTH_RECURSIVE=0\nstring[] prefixes\nuint64 depth\n"
        "---\nListParametersResult result"
    ),
    "rcl_interfaces/srv/SetParameters": (
        "Parameter[] parameters\n---\nSetParametersResult[] results"
    ),
    "rcl_interfaces/srv/SetParametersAtomically": (
        "Parameter[] parameters\n---\nSetParametersResult result"
    ),
}
_STANDARD_DEFAULTS = {"geometry_msgs/msg/Quaternion": {"w": 1.0}}
_TYPECODES = {
    **{"float32": "f", "float64": "d", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H"},
    **{"int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"},
}
_PYTHON_TYPES: dict[str, type] = {"float32": float, "float64": float, "string": str, "bool": bool}
_FIELD_WITH_DEFAULT = re.compile(
    r"""^[ \t]*[\w/]\S*[ \t]+([a-z]\w*)[ \t]+("[^"]*"|'[^']*'|[^#=\s][^#\n]*)""", re.MULTILINE
)
_set_attribute = object.__setattr__
_classes: dict[str, Any] = {}
"""By qualified name, which is how a snapshot names a class."""


class Shape(enum.IntEnum):
    """What a field holds. It mirrors ``Nodetype`` of ``rosbags``, which a worker may not have."""

    BASE = 1
    NAME = 2
    ARRAY = 3
    SEQUENCE = 4


class _OnFirstUse:
    def __init__(self, name: str, make: Callable[[], object]) -> None:
        self._name = name
        self._make = make

    def __get__(self, message: Message | None, kind: type) -> object:
        if message is None:
            return self
        value = message.__dict__[self._name] = self._make()
        return value


class Message(Capturable):
    """The base of message classes. A field that is not in ``vars(message)`` has its default."""

    TYPE: ClassVar[str]
    """As in ``sensor_msgs/msg/LaserScan``."""
    DEFINITION: ClassVar[Any]
    """The constants and the fields, in the form that ``rosbags`` gives them."""
    DEFAULTS: ClassVar[dict[str, Any]]
    """The default values that its file states."""
    FIELDS: ClassVar[dict[str, str | None]]
    """With the ``array`` type code of each field that is a sequence of numbers."""
    NESTED: ClassVar[dict[str, Any]]
    """The class of each field that holds one message or several."""
    _EXPECTED: ClassVar[dict[str, type]]

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            if type(value) is not self._EXPECTED.get(name):
                value = self._checked(name, value)
            self.__dict__[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if type(value) is not self._EXPECTED.get(name):
            value = self._checked(name, value)
        self.__dict__[name] = value

    def _checked(self, name: str, value: Any) -> Any:
        """``value`` as the field stores it. A wrong type is a warning, as Jazzy accepts it."""
        if name not in self._EXPECTED:
            advice = suggest(name, self.FIELDS)
            raise AttributeError(f"{type(self).__name__} has no field '{name}'. {advice}")
        expected = self._EXPECTED[name]
        if isinstance(value, expected):
            return value
        code = self.FIELDS[name]
        if expected in (array.array, np.ndarray, list):
            fits = not isinstance(value, (np.ndarray, str, int, float))
        else:
            fits = expected is int and isinstance(value, bytes)
        if not fits and CURRENT.graph is not None:
            CURRENT.graph.warn_of_line(
                sys._getframe(2),
                f"{type(self).__name__}.{name} takes {expected.__name__}, not "
                f"{type(value).__name__}. On Foxy and Humble that is an AssertionError",
            )
        return array.array(code, value) if code else value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self.FIELDS
        )

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.FIELDS)
        return f"{self.TYPE.replace('/', '.')}({fields})"

    @classmethod
    def get_fields_and_field_types(cls) -> dict[str, str]:
        return {field: _idl_type(kind) for field, kind in cls.DEFINITION[1]}


def make(kind: Any, /, **fields: Any) -> Any:
    """A message with unchecked fields. ``kind`` is its class, or the name of a standard one."""
    message = object.__new__(standard(kind) if isinstance(kind, str) else kind)
    _set_attribute(message, "__dict__", fields)
    return message


def received(value: Any) -> Any:
    """A message as a subscriber gets it: a copy that shares nothing with the publisher's."""
    if isinstance(value, Message):
        message = object.__new__(type(value))
        fields = message.__dict__
        for name, item in value.__dict__.items():
            fields[name] = item if type(item) is float else received(item)
        return message
    if isinstance(value, (list, tuple)):
        return [received(item) for item in value]
    return copy.copy(value)


def set_message_fields(msg: Any, values: Mapping[str, Any]) -> None:
    """Fill a message from nested mappings, converting numbers to the type of each field."""
    for name, value in values.items():
        inner = msg.NESTED.get(name)
        if inner and isinstance(value, list):
            value = [_from_fields(inner, item) for item in value]
        elif inner:
            value = _from_fields(inner, value)
        elif (expected := msg._EXPECTED.get(name)) in (float, int, str):
            value = expected(value)
        setattr(msg, name, value)


def _from_fields(kind: Any, fields: Any) -> Any:
    if isinstance(fields, Message):
        return fields
    message = kind()
    set_message_fields(message, fields)
    return message


def message_to_ordereddict(msg: Any) -> Any:
    if isinstance(msg, Message):
        fields = ((name, message_to_ordereddict(getattr(msg, name))) for name in msg.FIELDS)
        return collections.OrderedDict(fields)
    if isinstance(msg, (array.array, np.ndarray)):
        return msg.tolist()
    return list(map(message_to_ordereddict, msg)) if isinstance(msg, (list, tuple)) else msg


@functools.lru_cache(maxsize=None)
@in_main_process
def definitions() -> Mapping[str, Any]:
    """The standard messages: those of ROS 2 Humble and of ``ackermann_msgs``."""
    from rosbags.typesys.stores.ros2_humble import FIELDDEFS

    known = {name: with_shapes(definition, Shape) for name, definition in FIELDDEFS.items()}
    own = {name: text for name, text in _NOT_IN_ROSBAGS.items() if "/msg/" in name}
    return {**known, **{name: _parse(name, text)[0] for name, text in own.items()}}


def with_shapes(definition: Any, shape: type[enum.IntEnum]) -> Any:
    """A definition with another enumeration of shapes: ours, or that of ``rosbags``."""
    if isinstance(definition, (list, tuple)):
        return type(definition)(with_shapes(part, shape) for part in definition)
    return shape(definition) if isinstance(definition, enum.IntEnum) else definition


@in_main_process
def _parse(name: str, text: str) -> tuple[Any, dict[str, Any]]:
    """A definition, and the default values that it states."""
    from rosbags.typesys import TypesysError, get_types_from_msg

    from f110_sb3.config.yaml_io import parse_yaml

    package, _, title = name.split("/")
    text = text if re.search(r"(?m)^\s*\w", text) else "uint8 structure_needs_at_least_one_member"
    try:
        (definition,) = get_types_from_msg(text, f"{package}/msg/{title}").values()
    except TypesysError as error:
        raise UserError(f"cannot read the definition of {name}: {error}") from error
    stated = _FIELD_WITH_DEFAULT.findall(text)
    defaults = {field: parse_yaml(value, name).data for field, value in stated}
    return with_shapes(definition, Shape), defaults


def files_in(folder: Path) -> dict[str, Path]:
    """A package's definitions, by names such as ``msg/Pace`` and ``srv/Reset``."""
    found = sorted([*folder.glob("msg*/**/*.msg"), *folder.glob("srv*/**/*.srv")])
    return {f"{file.suffix[1:]}/{file.stem}": file for file in found}


def names(packages: Packages) -> list[str]:
    """The name of every message and service, standard or of the workspace."""
    own = [f"{name}/{title}" for name, folder in packages.items() for title in files_in(folder)]
    return list(dict.fromkeys([*definitions(), *_NOT_IN_ROSBAGS, *own]))


@functools.lru_cache(maxsize=None)
def standard(name: str) -> Any:
    """The class of a standard type, such as ``std_msgs/msg/Header``."""
    return find(name, {})


def find(name: str, packages: Packages) -> Any:
    """The class of ``pkg/msg/X``, ``pkg/srv/X``, ``pkg/srv/X_Request`` or ``..._Response``."""
    if name in definitions():
        return _define(name, "", definitions()[name], _STANDARD_DEFAULTS.get(name, {}), {})
    whole = re.sub(r"(/srv/.*)_(Request|Response)$", r"\1", name)
    package, _, title = whole.partition("/")
    if whole in _NOT_IN_ROSBAGS:
        text, mark = _NOT_IN_ROSBAGS[whole], ""
    elif package in packages and (file := files_in(packages[package]).get(title)):
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        mark = f"_{zlib.crc32(text.encode())}"  # two workspaces may use one name
    else:
        raise UserError(f"{whole} is not a standard type, and no package of the workspace has it")
    if "/srv/" in name:
        request, _, response = re.sub(r"(?m)^\s*---\s*$", "\0", text).partition("\0")
        if name == whole:
            return _service(name, mark, packages)
        text = request if name.endswith("_Request") else response
    if (known := _classes.get(_key(name, mark))) is not None:
        return known
    return _define(name, mark, *_parse(name, text), packages)


def _key(name: str, mark: str) -> str:
    return name.replace("/", "__") + mark


def _register(name: str, mark: str, base: type, body: dict[str, Any]) -> Any:
    key = _key(name, mark)
    body.update(TYPE=name, __qualname__=key, __module__=__name__)
    return _classes.setdefault(key, type(name.rpartition("/")[2], (base,), body))


def _service(name: str, mark: str, packages: Packages) -> Any:
    parts = {part: find(f"{name}_{part}", packages) for part in ("Request", "Response")}
    return _register(name, mark, object, parts)


def _define(
    name: str, mark: str, definition: Any, defaults: dict[str, Any], packages: Packages
) -> Any:
    if (known := _classes.get(_key(name, mark))) is not None:
        return known
    constants, fields = definition
    body: dict[str, Any] = {constant: value for constant, _, value in constants}
    body.update(DEFINITION=definition, DEFAULTS=defaults, FIELDS={}, NESTED={}, _EXPECTED={})
    for field, (shape, detail) in fields:
        is_single = shape.name in ("BASE", "NAME")
        (inner, element), length = ((shape, detail), 0) if is_single else detail
        code = None
        if inner.name == "NAME":
            one = body["NESTED"][field] = find(element, packages)
        else:
            one = _PYTHON_TYPES.get(element[0], int)
            code = _TYPECODES.get(element[0])
        if shape.name == "BASE":
            body[field] = one(defaults[field]) if field in defaults else one()
            expected = one
        else:
            count = length if shape.name == "ARRAY" else 0
            expected, default = (
                (one, one) if is_single else _list(one, code, count, defaults, field)
            )
            body[field] = _OnFirstUse(field, default)
        body["FIELDS"][field] = code if shape.name == "SEQUENCE" else None
        body["_EXPECTED"][field] = expected
    kind = _register(name, mark, Message, body)
    kind.__slots__ = [f"_{field}" for field, _ in fields]  # nodes list a message's fields by this
    return kind


def _list(
    one: Any, code: str | None, count: int, defaults: dict[str, Any], field: str
) -> tuple[type, Callable[[], Any]]:
    """The type of an array field, and what makes its default. ``count`` is 0 unless fixed."""
    given = defaults.get(field)
    if code and count:
        return np.ndarray, lambda: np.array(given, code) if given else np.zeros(count, code)
    if code:
        return array.array, lambda: array.array(code, given or ())
    return list, lambda: list(given) if given else [one() for _ in range(count)]


def _idl_type(kind: Any) -> str:
    shape, detail = kind
    if shape.name == "NAME":
        return detail.replace("/msg/", "/")
    if shape.name == "BASE":
        return {"float32": "float", "float64": "double", "bool": "boolean"}.get(
            detail[0], detail[0]
        )
    element = _idl_type(detail[0])
    return f"{element}[{detail[1]}]" if shape.name == "ARRAY" else f"sequence<{element}>"


def __getattr__(key: str) -> Any:
    """Find a class again by the name that a snapshot holds."""
    name = key.replace("__", "/")
    is_type = "/msg/" in name or "/srv/" in name
    if is_type and key not in _classes and re.sub("_Re(quest|sponse)$", "", name) in names({}):
        return standard(name)
    if key not in _classes:
        raise AttributeError(key)
    return _classes[key]
