"""Collecting every mistake in some input, so that one message can list them all."""

import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from f110_sb3.config.yaml_io import Key
from f110_sb3.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)

_CONVERT = "`f110-sb3 convert --help` says how to translate such a file."
_MARL_KEYS = """
    evaluation spawn_configs spawn_curriculum spawn_policy map_bundles visualization
    action_constraints action_stack action_noise_sigma per her step_reward job_type
"""
_MARL_FTG_KEYS = """
    max_distance window_size max_steer steer_smooth gap_min_range target_mode wall_avoid_kick
    use_disparity_extender disparity_threshold no_cutback_enabled
"""
_OTHER_FTG = f"F110_MARL's ftg is a different controller from ours. {_CONVERT}"
HINTS = {
    **dict.fromkeys(_MARL_KEYS.split(), f"It is F110_MARL's. {_CONVERT}"),
    **dict.fromkeys(_MARL_FTG_KEYS.split(), _OTHER_FTG),
    "bubble_radius": f"It counts in beams, where our 'safety_radius' is in metres: {_OTHER_FTG}",
}
"""What to say of an unknown key, in place of suggesting the nearest."""


def dotted(key: Key) -> str:
    return ".".join(str(part) for part in key)


class Problems:
    """Messages, each with the file, the line and the key that it is about."""

    def __init__(self, place: Callable[[Key], str]) -> None:
        """``place`` names the file and line that set a key."""
        self.place = place
        self.messages: list[str] = []
        self.found: list[tuple[Key, str]] = []
        """What was given to ``add``, for a worker to pass on."""

    def add(self, key: Key, message: str) -> None:
        self.found.append((key, message))
        self.messages.append(": ".join(filter(None, [self.place(key), dotted(key), message])))

    def unknown(self, key: Key, choices: typing.Iterable[str]) -> None:
        self.add(key, f"unknown key. {HINTS.get(key[-1]) or suggest(key[-1], choices)}")

    @contextmanager
    def at(self, *key: Any) -> Iterator[None]:
        """Record a ``UserError`` against ``key`` and carry on."""
        try:
            yield
        except UserError as error:
            self.add(key, str(error))

    def validate(self, model: type[Model], data: Any, key: Key = ()) -> Model | None:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            for detail in error.errors():
                self._describe(model, data, detail, key)
        return None

    def validate_parameters(
        self, model: type[Model], params: Any, ranges: Any, key: Key
    ) -> Model | None:
        """Validate a driver's `params`, and each bound under its `randomize`."""
        valid = self.validate(model, params, (*key, "params"))
        for name, bounds in ranges.items() if valid and isinstance(ranges, dict) else ():
            if name not in model.model_fields:
                self.unknown((*key, "randomize", name), model.model_fields)
            elif isinstance(bounds, list):
                for bound in bounds:
                    self.validate(model, params | {name: bound}, (*key, "randomize"))
        return valid

    def _describe(self, model: type[BaseModel], data: Any, detail: Any, prefix: Key) -> None:
        kind = detail["type"]
        given = detail["input"]
        inner = _data_path(data, detail["loc"], keep_last=kind == "missing")
        key = (*prefix, *inner)
        if kind == "extra_forbidden":
            self.unknown(key, _field_names(model, inner[:-1]))
        elif kind == "missing":
            self.add(key, "a value is required here")
        elif key == ("curriculum",) and isinstance(given, dict) and "phases" in given:
            self.add(key, f"expected a list of stages, and not F110_MARL's phases. {_CONVERT}")
        elif kind in ("model_type", "dict_type"):
            self.add(key, f"expected 'key: value' lines, got {given!r:.60}")
        else:
            message = detail["msg"].removeprefix("Value error, ")
            shown = "" if isinstance(given, dict) else f" (got {given!r:.60})"
            comma = kind == "float_parsing" and "," in given
            self.add(key, message + shown + (". Use a decimal point." if comma else ""))

    def raise_any(self) -> None:
        messages = list(dict.fromkeys(self.messages))
        if len(messages) > 1:
            raise UserError("\n  ".join([f"{len(messages)} problems:", *messages]))
        if messages:
            raise UserError(messages[0])


def _data_path(data: Any, location: Key, keep_last: bool) -> Key:
    """Pydantic's error location without the names that it gives to union members."""
    path = []
    for index, part in enumerate(location):
        in_list = isinstance(data, list | tuple) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, Mapping) and part in data):
            data = data[part]
            path.append(part)
        elif keep_last and index == len(location) - 1:
            path.append(part)
    return tuple(path)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def _field_names(model: type[BaseModel], path: Key) -> list[str]:
    for part in path:
        if part in model.model_fields:
            model = next(models_in(model.model_fields[part].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]
