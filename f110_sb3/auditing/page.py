"""An audit as one HTML file that needs nothing else."""

import base64
import io
import os
import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from f110_sb3.auditing import clips, plots
from f110_sb3.auditing.measure import APPROACH_SECONDS, Measured
from f110_sb3.auditing.trials import NO_TIME
from f110_sb3.auditing.variants import defenders_of
from f110_sb3.config.trees import leaves
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.search.report import nearest_miss, verdict_in_words

_FOLDERS = re.compile(r"""(?<![\w.:/~)-])(?:/|[A-Za-z]:\\)(?:[^\s/\\'"()]+[/\\])+""")
"""What comes before the file's name in an absolute path."""


class _Discreet:
    """Shortens absolute paths, which tell a reader of the page about the user's machine."""

    def __init__(self, named: Iterable[object]) -> None:
        """The folders of the paths in ``named`` are known by heart, spaces and all."""
        absolute = [name for name in named if isinstance(name, str) and os.path.isabs(name)]
        parents = {os.path.dirname(name) for name in absolute} | {str(Path.home())}
        outside = [parent for parent in parents if not Path(parent).is_relative_to(Path.cwd())]
        folders = sorted([os.getcwd(), *outside], key=len, reverse=True)
        self._prefixes = [folder + os.sep for folder in folders if len(Path(folder).parts) > 1]

    def __call__(self, value: object) -> object:
        if not isinstance(value, str) or isinstance(value, Markup):
            return value
        if value == os.getcwd():
            return "."
        for prefix in self._prefixes:
            value = value.replace(prefix, "")
        return _FOLDERS.sub("", value)

    def everywhere(self, data: object) -> object:
        if isinstance(data, dict):
            return {key: self.everywhere(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.everywhere(value) for value in data]
        return self(data)


def _data_url(data: bytes, kind: str) -> Markup:
    return Markup("data:{};base64,{}").format(kind, base64.b64encode(data).decode())


def _png(figure: Figure) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=110)
    return data.getvalue()


def render_page(
    matchup: Matchup, measured: Measured, named: Iterable[object], deadline: float
) -> str:
    """``named`` is what the user gave the command. Past ``deadline``, fewer clips are made."""
    audit = measured.figures
    scenario = matchup.scenario
    discreet = _Discreet([*named, *(value for _, value in leaves(audit["scenario"]))])
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=discreet
    )
    environment.filters |= {
        "span": span,
        "percent": "{:.1%}".format,
        "number": "{:,.4g}".format,
        "data_url": _data_url,
        "verdict": verdict_in_words,
        "nearest_miss": nearest_miss,
    }
    images = {"robustness": _png(plots.robustness(audit["robustness"]))}
    if crashes := audit["crashes"]:
        defender = scenario.vehicle(defenders_of(scenario)[0])
        images["places"] = _png(plots.places(measured.tracks, crashes))
        images["manoeuvre"] = _png(plots.manoeuvre(defender, crashes))
    found = measured.weaknesses
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        audit=audit,
        images=images,
        weakness_clips={} if found is None else clips.weakness_clips(found, deadline),
        episode_clips=clips.episode_clips(matchup, audit["rows"]),
        scenario=dump_yaml(discreet.everywhere(audit["scenario"])),
        no_time=NO_TIME,
        approach_seconds=APPROACH_SECONDS,
    )
