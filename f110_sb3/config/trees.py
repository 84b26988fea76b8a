"""Nested mappings and lists, as YAML gives them."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from f110_sb3.config.yaml_io import Key


def merge(base: Any, top: Any) -> Any:
    """Mappings merge; anything else is replaced."""
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: merge(base.get(key), value) for key, value in top.items()}
    return copy.deepcopy(top)


def nest(key: Key, value: Any) -> Any:
    for part in reversed(key):
        value = {part: value}
    return value


def dig(data: Any, key: Key, default: Any = None) -> Any:
    for part in key:
        if not isinstance(data, dict) or part not in data:
            return default
        data = data[part]
    return data


def leaves(data: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every value that is not a mapping or a list, with its path."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from leaves(value, (*key, name))
    elif isinstance(data, list):
        for index, value in enumerate(data):
            yield from leaves(value, (*key, index))
    else:
        yield key, data


def flatten(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
