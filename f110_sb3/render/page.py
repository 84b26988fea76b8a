"""A report as one HTML file that needs no other, and that can be sent to anybody.

A template extends ``render/page.html``. All that it prints is escaped, and loses its absolute
folders, which would tell a reader about the user's machine.
"""

import base64
import io
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.paths import with_entry_point
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import leaves
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.task.roles import roles_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOLDERS = re.compile(r"""(?<![\w.:/~)\]-])(?:/|[A-Za-z]:\\)(?:[^\s/\\'"()]+[/\\])+""")
"""What comes before the file's name in an absolute path."""


def controller_name(scenario: Scenario) -> str:
    """What to call the defender's controller: its class, or its file and function. No folders."""
    agent = scenario.agents[f"car_{roles_of(scenario).defender or 0}"]
    if words := agent.controller.command:
        root = Path(agent.controller.root or ".")
        files = [word for word in words if os.path.isfile(root / word)]
        return Path(files[-1] if files else words[0]).name
    file, colon, name = agent.algorithm.rpartition(":")
    if not (colon and is_plugin(agent.algorithm)):
        return Path(agent.algorithm).name
    if with_entry_point(file) == agent.algorithm:  # the user need name only the file
        return Path(file).name
    return name if name[:1].isupper() else f"{Path(file).name.removesuffix('.py')}.{name}"


class _PathShortener:
    """Removes the folders of absolute paths from text."""

    def __init__(self, named: Iterable[object]) -> None:
        """The folders of the paths in ``named`` are removed even if they contain spaces."""
        absolute = [name for name in named if isinstance(name, str) and os.path.isabs(name)]
        parents = {os.path.dirname(name) for name in absolute} | {str(Path.home())}
        outside = [parent for parent in parents if not Path(parent).is_relative_to(Path.cwd())]
        folders = sorted([os.getcwd(), *outside], key=len, reverse=True)
        self._prefixes = [folder + os.sep for folder in folders if len(Path(folder).parts) > 1]

    def __call__(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, str) or isinstance(value, Markup):
            return value
        if value == os.getcwd():
            return "."
        for prefix in self._prefixes:
            value = value.replace(prefix, "")
        return _FOLDERS.sub("", value)


def _data_url(data: bytes, kind: str) -> Markup:
    return Markup("data:{};base64,{}").format(kind, base64.b64encode(data).decode())


def _png(figure: "Figure") -> Markup:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=110)
    return _data_url(data.getvalue(), "image/png")


def render_page(
    template: str,
    scenario: Scenario,
    named: Iterable[object] = (),
    filters: dict[str, Callable[..., Any]] | None = None,
    **context: object,
) -> str:
    """Fill a template in.

    Args:
        template: Its path in the package, such as ``auditing/report.html``.
        scenario: Its defender heads the page. The template gets it as ``scenario_yaml``.
        named: Other paths that the user gave, whose folders the page must not show.
        filters: Jinja filters besides `percent`, `number`, `data_url`, and `png` for a figure.
        context: The template's variables.
    """
    resolved = scenario.resolved()
    shorten = _PathShortener([*named, *(value for _, value in leaves(resolved))])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("f110_sb3", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=shorten,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "number": "{:,.4g}".format,
        "data_url": _data_url,
        "png": _png,
    } | (filters or {})
    return environment.get_template(template).render(
        controller=controller_name(scenario), scenario_yaml=dump_yaml(shorten(resolved)), **context
    )
