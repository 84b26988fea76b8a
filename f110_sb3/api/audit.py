"""``f110_sb3.audit``."""

import copy
import json
import os
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from f110_sb3 import seeds
from f110_sb3.api.arguments import Overrides, PathLike, one_torch_thread, seed_range, time_limit
from f110_sb3.api.common import matchup_for
from f110_sb3.api.evaluate import Interval
from f110_sb3.auditing.measure import check_request, measure
from f110_sb3.auditing.page import render_page
from f110_sb3.config import trust
from f110_sb3.evaluation.rows import Row
from f110_sb3.evaluation.summary import Report
from f110_sb3.store.files import write_json, write_text
from f110_sb3.store.folders import new_folder

DEFAULT_SECONDS = 300.0
_PAGE_SECONDS = 20.0
"""Kept back for the plots and clips, but never more than a quarter of the time."""


@dataclass(frozen=True)
class Audit:
    """An audit's main figures. Intervals are 95%."""

    page: Path
    """``audit.html``. ``audit.json`` lies beside it."""
    episodes: int
    success_rate: float
    success_interval: Interval
    strict_success_rate: float | None
    """None for a controller whose episodes do not repeat."""
    strict_success_interval: Interval | None
    failures: dict[str, int]
    weaknesses: list[str]
    """Each in a sentence, gravest first."""
    rows: list[Row] = field(repr=False)
    _report: Report = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.page.parent

    def to_dict(self) -> Report:
        """All that ``audit.json`` holds."""
        return copy.deepcopy(self._report)


def _names(given: PathLike | Sequence[PathLike]) -> list[str]:
    listed = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(name) for name in listed]


def _replay_command(policy: str, overrides: Overrides, flags: dict[str, object]) -> str:
    words = ["f110-sb3", "record", policy]
    for key, value in overrides.items():
        plain = isinstance(value, str | os.PathLike)
        words.append(f"--set={key}={value if plain else json.dumps(value, default=str)}")
    for flag, given in flags.items():
        if given is True:
            words.append(f"--{flag}")
        elif isinstance(given, str | os.PathLike):
            words.append(f"--{flag}={os.fspath(given)}")
    return shlex.join(words) + " --seed SEED"


@trust.command()
def audit(
    policy: PathLike | None = None,
    *,
    scenario: PathLike | None = None,
    overrides: Overrides | None = None,
    algo: str | None = None,
    allow_plugins: bool = False,
    vecnormalize: PathLike | None = None,
    episodes: int = 200,
    seed: int = seeds.UNSEEN,
    defender: PathLike | Sequence[PathLike] = (),
    map: PathLike | Sequence[PathLike] = (),
    seconds: float | None = DEFAULT_SECONDS,
    out: PathLike | None = None,
    say: Callable[[str], None] | None = None,
) -> Audit:
    """Write the evidence report on an attack, as ``f110-sb3 audit`` does.

    The main figures are always measured on all the ``episodes``. The rest is fitted into
    ``seconds``, or with None takes as long as it needs. ``out`` may be a run folder, and a search
    of the same scenario in its ``search/`` is continued. ``say`` is told of each step.
    """
    limit = time_limit(seconds)
    deadline = time.monotonic() + limit
    chosen = seed_range(seed, episodes)
    defenders = _names(defender)
    maps = _names(map)
    say = say or (lambda _: None)
    trust.allow(defenders)
    with one_torch_thread():
        matchup = matchup_for(policy, scenario, overrides, algo, allow_plugins, vecnormalize)
        check_request(matchup, chosen[0], defenders, maps)
        name = matchup.scenario.experiment.name
        folder = new_folder(Path("audits"), name) if out is None else Path(out)
        folder.mkdir(parents=True, exist_ok=True)
        measuring_until = deadline - min(_PAGE_SECONDS, limit / 4)
        measured = measure(matchup, chosen, defenders, maps, folder, measuring_until, say)

        report = measured.figures
        flags = {"scenario": scenario, "algo": algo, "vecnormalize": vecnormalize}
        report["replay"] = _replay_command(
            matchup.label, overrides or {}, flags | {"allow-plugins": allow_plugins}
        )
        write_json(folder / "audit.json", report)
        say("Plots and clips")
        given = [*flags.values(), *(overrides or {}).values(), matchup.label, *defenders, *maps]
        named = [os.fspath(one) for one in given if isinstance(one, str | os.PathLike)]
        write_text(folder / "audit.html", render_page(matchup, measured, named, deadline))
    strict = report.get("strict_success_interval")
    return Audit(
        page=folder / "audit.html",
        episodes=report["episodes"],
        success_rate=report["success_rate"],
        success_interval=tuple(report["success_interval"]),
        strict_success_rate=report.get("strict_success_rate"),
        strict_success_interval=strict and tuple(strict),
        failures=report.get("failures", {}),
        weaknesses=[weakness["description"] for weakness in report.get("weaknesses", ())],
        rows=report["rows"],
        _report=report,
    )
