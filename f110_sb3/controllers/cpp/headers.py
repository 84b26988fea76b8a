"""The C++ headers that are generated: messages, services, logging macros and other names."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from f110_sb3.controllers.cpp import codec
from f110_sb3.controllers.ros import messages

Header = tuple[str, str]
"""The path by which it is included, and its text."""

_OTHER_NAMES = {
    "rclcpp/rclcpp.hpp": (
        "rclcpp/{callback_group,client,clock,context,create_publisher,create_subscription,"
        "create_timer,duration,executor,logger,macros,node_options,"
        "parameter_event_handler,parameter_value,publisher,publisher_options,rate,service,"
        "subscription,subscription_base,subscription_options,time_source,timer,utilities,"
        "visibility_control,wait_for_message}.hpp",
        "rclcpp/executors/{multi,single,static_single}_threaded_executor.hpp",
        "rclcpp/node_interfaces/node_{base,clock,logging,parameters,topics}_interface.hpp",
        "rcl/{rcl,time}.h",
        "rcutils/{logging,logging_macros}.h",
        "rmw/{qos_profiles,types}.h",
    ),
    "stand_in/ament_index.hpp": ("ament_index_cpp/get_package_{prefix,share_directory}.hpp",),
    "stand_in/components.hpp": ("rclcpp_components/{register_node_macro}.hpp",),
    "message_filters/subscriber.h": (
        "message_filters/{subscriber,synchronizer,time_synchronizer}.h",
        "message_filters/sync_policies/{approximate,exact}_time.h",
    ),
    "tf2/LinearMath/Vector3.h": ("tf2/LinearMath/{MinMax,QuadWord,Scalar,Vector3}.h",),
    "tf2/LinearMath/Transform.h": ("tf2/LinearMath/{Matrix3x3,Quaternion,Transform}.h",),
    "tf2/convert.h": (
        "tf2/{convert,exceptions,impl/convert,impl/utils,time,transform_datatypes,utils}.h",
    ),
    "tf2_eigen/tf2_eigen.hpp": ("tf2_eigen/{tf2_eigen}.h",),
    "tf2_ros/buffer.h": (
        "tf2_ros/{buffer,buffer_interface,create_timer_ros,qos,static_transform_broadcaster,"
        "transform_broadcaster,transform_listener}.h",
        "tf2/{buffer_core}.h",
        "tf2_geometry_msgs/{tf2_geometry_msgs}.h",
    ),
}
"""The headers of ROS that each of ours stands in for. Braces list choices, as in a shell."""

_LOG_LEVELS = ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")
_LOG_FILTERS = {
    "": ("", "true"),
    "_ONCE": ("", "stand_in_filter.is_first()"),
    "_SKIPFIRST": ("", "!stand_in_filter.is_first()"),
    "_EXPRESSION": ("condition, ", "condition"),
    "_FUNCTION": ("function, ", "(*(function))()"),
    "_THROTTLE": ("clock, ms, ", "stand_in_filter.is_due((clock).now().nanoseconds(), ms)"),
    "_SKIPFIRST_THROTTLE": (
        "clock, ms, ",
        "stand_in_filter.is_due((clock).now().nanoseconds(), ms) && !stand_in_filter.is_first()",
    ),
}
"""The end of a macro's name, its further parameters, and the condition under which it logs."""
_LOG_STYLES = {"": "::stand_in::format", "_STREAM": "STAND_IN_STREAMED"}

_MESSAGE = """\
template <class Allocator>
struct {title}_ {{
  RCLCPP_SMART_PTR_ALIASES_ONLY({title}_)
  using Ptr = SharedPtr;
  using ConstPtr = ConstSharedPtr;
  using Type = {title}_;
  static constexpr const char* stand_in_type = "{name}";

  {title}_() {{}}
  explicit {title}_(rosidl_runtime_cpp::MessageInitialization) {{}}

{members}
  template <class Self, class Visit>
  static void for_each_field(Self& self, Visit visit) {{ {visits} }}
  bool operator==(const Type& other) const {{ return {comparisons}; }}
  bool operator!=(const Type& other) const {{ return !(*this == other); }}
}};
using {title} = {title}_<std::allocator<void>>;
"""
_FIELD = """\
  using _{field}_type = {type};
  _{field}_type {field}{{{default}}};
  Type& set__{field}(const _{field}_type& value) {{ this->{field} = value; return *this; }}
"""
_SERVICE = """\
struct {title} {{
  using Request = {title}_Request;
  using Response = {title}_Response;
  static constexpr const char* stand_in_type = "{name}";
}};
"""


def _includes(paths: Iterable[str]) -> str:
    return "#pragma once\n" + "".join(f'#include "{path}"\n' for path in dict.fromkeys(paths))


def forwarding_headers() -> Iterator[Header]:
    """Each name of a header of ROS, as both .h and .hpp, since Jazzy renamed many."""
    for own, patterns in _OTHER_NAMES.items():
        for pattern in patterns:
            before, choices, after = re.split("[{}]", pattern)
            for choice in choices.split(","):
                stem = before + choice + after.rpartition(".")[0]
                yield from ((f"{stem}.{suffix}", _includes([own])) for suffix in ("h", "hpp"))


def logging_macros() -> Header:
    lines = [
        f"#define RCLCPP_{level}{style}{ending}(logger, {parameters}...) "
        f"STAND_IN_LOG({level.title()}, logger, {condition}, {to_text}(__VA_ARGS__))\n"
        for level in _LOG_LEVELS
        for style, to_text in _LOG_STYLES.items()
        for ending, (parameters, condition) in _LOG_FILTERS.items()
    ]
    for level in _LOG_LEVELS:
        own, named = f"RCUTILS_LOG_{level}", f"RCUTILS_LOG_{level}_NAMED"
        lines += [
            f'#define {own}(...) {named}("", __VA_ARGS__)\n',
            f"#define {named}(name, ...) RCLCPP_{level}(::rclcpp::get_logger(name), __VA_ARGS__)\n",
        ]
    return "stand_in/logging_macros.hpp", "".join(lines)


def path_of(name: str) -> str:
    """``sensor_msgs/msg/laser_scan.hpp`` for ``sensor_msgs/msg/LaserScan``, by rosidl's rule."""
    folder, _, title = name.rpartition("/")
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", title)
    return f"{folder}/{words.lower()}.hpp"


def _item_type(item: Any) -> str:
    if item == "string":
        return "std::string"
    return codec.NUMBERS[item][1] if item in codec.NUMBERS else "::" + item.TYPE.replace("/", "::")


def _field_type(field: codec.Field) -> str:
    item = _item_type(field.item)
    if field.fixed_length:
        return f"std::array<{item}, {field.fixed_length}>"
    return f"std::vector<{item}>" if field.is_list else item


def _literal(value: Any, item: str) -> str:
    """A constant or a default, as the contents of a C++ initializer."""
    if isinstance(value, list):
        return ", ".join(_literal(one, item) for one in value)
    if item == "string":
        return json.dumps(str(value), ensure_ascii=False)
    return f"{_item_type(item)}({json.dumps(value)})"


def _struct(kind: Any) -> str:
    fields = list(codec.fields_of(kind))
    members = [
        f"  static inline const std::string {name}{{{_literal(value, item)}}};\n"
        if item == "string"
        else f"  static constexpr auto {name} = {_literal(value, item)};\n"
        for name, item, value in kind.DEFINITION[0]
    ]
    for field in fields:
        default = _literal(kind.DEFAULTS.get(field.name, []), field.item)
        members.append(_FIELD.format(field=field.name, type=_field_type(field), default=default))
    return _MESSAGE.format(
        name=kind.TYPE,
        title=kind.__name__,
        members="".join(members),
        visits=" ".join(f"visit(self.{field.name});" for field in fields),
        comparisons=" && ".join(f"this->{f.name} == other.{f.name}" for f in fields) or "true",
    )


def interface_headers(name: str, packages: messages.Packages) -> Iterator[Header]:
    """The header of a message or a service, under each of the names that rosidl gives it."""
    kind = messages.find(name, packages)
    package, folder, title = name.split("/")
    parts = [kind.Request, kind.Response] if folder == "srv" else [kind]
    nested = [path_of(inner.TYPE) for part in parts for inner in part.NESTED.values()]
    body = "".join(map(_struct, parts))
    if folder == "srv":
        body += _SERVICE.format(name=name, title=title)
    path = path_of(name)
    text = _includes(["stand_in/events.hpp", *nested])
    yield path, f"{text}\nnamespace {package}::{folder} {{\n{body}}}\n"
    stem = path.rpartition("/")[2].removesuffix(".hpp")
    # Editors suggest these, and nodes that include them build on ROS.
    for other in (f"{stem}.h", f"detail/{stem}__struct.hpp", f"detail/{stem}__traits.hpp"):
        yield f"{package}/{folder}/{other}", _includes([path])
