"""The argument parser, generated from the signatures and docstrings of the verbs."""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import f110_sb3
from f110_sb3.api.options import Assignments, Switch, option_of
from f110_sb3.config.command_line import PROGRAM


def _plain(text: str) -> str:
    return " ".join(text.replace("``", "").split())


def _description(function: Callable[..., object]) -> str:
    """The docstring up to its first section."""
    return re.split(r"^\w+:$", inspect.getdoc(function) or "", flags=re.M)[0]


def argument_help(function: Callable[..., object]) -> dict[str, str]:
    """The entries of the docstring's ``Args:`` section."""
    section = (inspect.getdoc(function) or "").partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, flags=re.M)
    return {name: _plain(text) for name, text in entries}


def _add_argument(parser: argparse.ArgumentParser, parameter: inspect.Parameter, text: str) -> None:
    option = option_of(parameter)
    if option is None:
        return
    name, default = parameter.name, parameter.default
    is_required = default is parameter.empty
    if not is_required and not isinstance(option, Switch) and default not in (None, False, ()):
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        text += f" Default: {shown}."
    # An argument that is left out stays out of the namespace, so the function's default holds.
    settings: dict[str, Any] = option.argparse_settings() | {"default": argparse.SUPPRESS}
    settings["help"] = text.replace("%", "%%")
    if option.positional:
        if not is_required:
            settings["nargs"] = "?"
        parser.add_argument(name, **settings)
        return
    flag = name.replace("_", "-")
    if isinstance(option, Assignments):
        flag = "set"
    elif default is True and name != "quiet":  # the command line is never quiet by default
        flag = f"no-{flag}"
        settings |= {"action": "store_false", "help": f"Turn this off: {settings['help']}"}
    parser.add_argument(f"--{flag}", dest=name, required=is_required, **settings)


def _verb_list() -> str:
    lines = []
    for job, names in f110_sb3.VERBS.items():
        lines += ["", f"{job}:"]
        for name in names:
            summary = _description(getattr(f110_sb3, name)).partition("\n")[0]
            lines.append(f"  {name:<10}{_plain(summary)}")
    return "\n".join([*lines, "", f"For a verb's options: {PROGRAM} VERB --help"])


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        PROGRAM,
        usage="%(prog)s VERB [OPTIONS]",
        description=f"Find out how an F1TENTH controller can be made to fail.\n{_verb_list()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {f110_sb3.__version__}")
    verbs = parser.add_subparsers(
        dest="verb", metavar="VERB", prog=PROGRAM, required=True, help=argparse.SUPPRESS
    )
    for name in (name for names in f110_sb3.VERBS.values() for name in names):
        function = getattr(f110_sb3, name)
        description = _plain(_description(function))
        own = verbs.add_parser(name, description=description, allow_abbrev=False)
        texts = argument_help(function)
        for parameter in inspect.signature(function).parameters.values():
            _add_argument(own, parameter, texts.get(parameter.name, ""))
    return parser


def _sweep_flag_as_set(word: str) -> str:
    """A W&B sweep passes ``--dotted.key=value``, with Python's spelling of None."""
    if re.match(r"--\w+\.[\w.]+=", word):
        return "--set=" + re.sub(r"=None$", "=null", word[2:])
    return word


def parse(words: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The function of the verb that a command line names, and the keywords to call it with."""
    given = vars(build_parser().parse_args([_sweep_flag_as_set(word) for word in words]))
    function = getattr(f110_sb3, given.pop("verb"))
    parameters = inspect.signature(function).parameters
    keywords: dict[str, Any] = {"quiet": False} if "quiet" in parameters else {}
    for name, value in given.items():
        option = option_of(parameters[name])
        assert option is not None
        keywords[name] = option.parse(value)
    return function, keywords
