"""How a verb is declared: one function, whose signature and docstring also give its flags.

::

    @verb(show=_show)
    def tracks(*, count: Annotated[int, Whole(1, 1000)] = 1) -> list[Path]:
        '''Write generated tracks.          (the summary in ``--help``)

        Args:
            count: How many.                (the help of ``--count``)
        '''

An argument annotated with an ``Option`` is a flag, and is checked alike from Python and from the
shell. A ``bool`` is a switch. Any other argument exists in Python only.
"""

import functools
import inspect
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ParamSpec, Protocol, TypeVar, get_args, get_origin

from f110_sb3 import limits, reporter, seeds
from f110_sb3.config import trust
from f110_sb3.errors import UserError, suggest

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

PathLike = str | os.PathLike[str]


class Model(Protocol):
    """A Stable-Baselines3 model. Naming its class here would make ``--help`` load torch."""

    def predict(self, observation: Any) -> Any: ...


@dataclass(frozen=True)
class Option:
    """The kind of value that an argument takes."""

    _: KW_ONLY
    positional: bool = False
    """On the command line it has no flag."""

    def argparse_settings(self) -> dict[str, Any]:
        """The keywords for ``add_argument``."""
        raise NotImplementedError

    def parse(self, words: Any) -> object:
        """The value for what argparse collected. A bad word is passed on, for ``check`` to name."""
        return words

    def check(self, name: str, value: Any) -> object:
        """Return the value for the verb to use, or raise ``UserError``."""
        raise NotImplementedError


@dataclass(frozen=True)
class Text(Option):
    """A name or a path."""

    metavar: str
    or_has: tuple[str, ...] = ()
    """From Python, an object with one of these attributes is taken too."""

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": self.metavar}

    def check(self, name: str, value: Any) -> object:
        if isinstance(value, str | os.PathLike) or any(hasattr(value, one) for one in self.or_has):
            return value
        raise UserError(f"{name} must be a name or a path, not {value!r}")


@dataclass(frozen=True)
class FileOrTrue(Text):
    """A file to write. From Python, True asks for the contents without the file."""

    def check(self, name: str, value: Any) -> object:
        return value if value in (True, False, None) else super().check(name, value)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Whole(Option):
    """A whole number in a range. It may be written ``1e6`` or ``20_000``."""

    low: int
    high: int = 10**12
    metavar: str = "N"

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": self.metavar}

    def parse(self, words: Any) -> object:
        is_number = re.fullmatch(r"-?\d+(_\d+)*(\.\d*)?([eE]\+?\d{1,2})?", words)
        return int(float(words)) if is_number and float(words).is_integer() else words

    def check(self, name: str, value: Any) -> object:
        if not (_is_number(value) and self.low <= value <= self.high and value == int(value)):
            raise UserError(
                f"{name} must be a whole number from {self.low} to {self.high:,}, not {value!r}"
            )
        return int(value)


@dataclass(frozen=True)
class Positive(Option):
    """A number above zero."""

    metavar: str = "N"
    finite: bool = True

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": self.metavar, "type": float}

    def check(self, name: str, value: Any) -> object:
        if not (_is_number(value) and value > 0) or (self.finite and math.isinf(value)):
            raise UserError(f"{name} must be a positive number, not {value!r}")
        return value


@dataclass(frozen=True)
class Range(Option):
    """Two positive numbers: the least and the greatest."""

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": ("MIN", "MAX"), "nargs": 2, "type": float}

    def check(self, name: str, value: Any) -> object:
        if len(ends := as_list(value)) != 2:
            raise UserError(f"{name} must be two numbers, the least and the greatest: {value!r}")
        return tuple(Positive().check(name, end) for end in ends)


@dataclass(frozen=True)
class Choice(Option):
    names: tuple[str, ...]

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": f"{{{','.join(self.names)}}}"}

    def check(self, name: str, value: Any) -> object:
        if value not in self.names:
            raise UserError(f"{name}: '{value}' is unknown. {suggest(value, self.names)}")
        return value


@dataclass(frozen=True)
class Several(Option):
    """A list. From Python, one item may stand for a list of one."""

    item: Option
    repeat_flag: bool = False
    """Each item has its own flag, as in ``--map a --map b``, and there may be none."""
    last_wins: bool = False
    """A second use of the flag replaces the list, in place of adding to it."""

    def argparse_settings(self) -> dict[str, Any]:
        settings = self.item.argparse_settings()
        if self.repeat_flag:
            return settings | {"action": "append"}
        return settings | {"action": "store" if self.last_wins else "extend", "nargs": "+"}

    def parse(self, words: Any) -> object:
        return [self.item.parse(word) for word in words]

    def check(self, name: str, value: Any) -> object:
        items = as_list(value)
        if not items and not self.repeat_flag:
            raise UserError(f"{name}: name at least one")
        return [self.item.check(name, item) for item in items]


@dataclass(frozen=True)
class Assignments(Option):
    """Scenario keys: a mapping in Python, and ``--set KEY=VALUE`` in the shell."""

    def argparse_settings(self) -> dict[str, Any]:
        return {"metavar": "KEY=VALUE", "action": "append"}

    def parse(self, words: Any) -> object:
        from f110_sb3.config.layers import parse_assignments

        return parse_assignments(words)

    def check(self, name: str, value: Any) -> object:
        if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
            raise UserError(f"{name} must map dotted keys to values, not {value!r}")
        return value


@dataclass(frozen=True)
class Switch(Option):
    """What a plain ``bool`` annotation stands for."""

    def argparse_settings(self) -> dict[str, Any]:
        return {"action": "store_true"}

    def check(self, name: str, value: Any) -> object:
        if value not in (True, False, None):
            raise UserError(f"{name} must be True or False, not {value!r}")
        return bool(value)


# The options that several verbs take.
SCENARIO = Text("NAME_OR_FILE", or_has=("resolved", "keys"))  # a Scenario, or a mapping
SEED = Whole(0, seeds.LAST, "S")
TRAINING_SEED = Whole(0, limits.SEED, "S")
EPISODES = Whole(1, limits.EPISODES)
CALLS = Whole(1, metavar="CALLS")
ControllerArgument = Annotated[PathLike, Text("CONTROLLER", positional=True)]
PolicyArgument = Annotated[PathLike | None, Text("POLICY", positional=True)]
PolicyOrModelArgument = Annotated[
    PathLike | Model | None, Text("POLICY", or_has=("predict",), positional=True)
]
CasesArgument = Annotated[PathLike | Sequence[PathLike], Several(Text("CASES"), positional=True)]
ScenarioOption = Annotated[PathLike | None, SCENARIO]
OverridesOption = Annotated[Mapping[str, object] | None, Assignments()]
MapOption = Annotated[PathLike | None, Text("MAP")]
AlgoOption = Annotated[str | None, Text("ALGO")]
OutOption = Annotated[PathLike | None, Text("PATH")]
FileOption = Annotated[PathLike | None, Text("FILE")]
SeedOption = Annotated[int, SEED]
EpisodesOption = Annotated[int, EPISODES]
CountOption = Annotated[int | None, Whole(1)]
SecondsOption = Annotated[float | None, Positive(finite=False)]
WorkersOption = Annotated[int | None, Whole(1, 1024)]
SchedulerOption = Annotated[str | None, Text("ADDRESS")]


def as_list(given: object) -> list[Any]:
    """The items of a ``Several``, which may have been given as one item."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [given]


def at_most_one(**arguments: object) -> None:
    """Refuse arguments that exclude each other."""
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) > 1:
        raise UserError(f"give {' or '.join(given)}, not both")


def option_of(parameter: inspect.Parameter) -> Option | None:
    """None for an argument that exists in Python only."""
    if parameter.annotation is bool:
        return Switch()
    if get_origin(parameter.annotation) is Annotated:
        return get_args(parameter.annotation)[1]
    return None


def _checked(parameter: inspect.Parameter, value: object) -> object:
    option = option_of(parameter)
    if parameter.name == "say" and not (value is None or callable(value)):
        raise UserError(f"say must be a function that takes a line of text, not {value!r}")
    if option is None:
        return value
    declared_type = getattr(parameter.annotation, "__origin__", None)  # inside the Annotated
    if value is None and (parameter.default is None or type(None) in get_args(declared_type)):
        return None
    return option.check(parameter.name, value)


@dataclass(frozen=True)
class Verb:
    """What the command line needs to know of a verb, beyond its signature."""

    show: Callable[[Any], int | None] | None
    uses_torch: bool
    progress: reporter.Say


def verb(
    show: Callable[[_Result], int | None] | None,
    *,
    uses_torch: bool = False,
    progress: reporter.Say = reporter.to_stdout,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Make a function a verb.

    Each call checks its arguments, allows the code that they name, and sends progress where its
    ``say`` and ``quiet`` arguments ask. After Ctrl-C, a verb that has saved its work adds a note to
    the ``KeyboardInterrupt``, and the command prints the note and exits 0.

    Args:
        show: Prints the result for the command line. It may return an exit status.
        uses_torch: The verb always loads torch, so the command line loads it the quick way.
        progress: Where the command line prints progress.
    """

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            bound = signature.bind(*arguments, **keywords)
            given = bound.arguments
            for name, value in given.items():
                given[name] = _checked(signature.parameters[name], value)
            own_words = list(given.values())
            bound.apply_defaults()
            say, quiet = bound.arguments.get("say"), bound.arguments.get("quiet", False)
            with trust.command(own_words), reporter.reporting(say, quiet):
                return function(*bound.args, **bound.kwargs)

        call.verb = Verb(show, uses_torch, progress)  # type: ignore[attr-defined]
        return call

    return decorate
