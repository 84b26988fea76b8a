"""``explain.html`` and its plots."""

import collections
import linecache
from collections.abc import Sequence

import numpy as np
from markupsafe import escape
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from f110_sb3.analysis.findings import RUN_UP_SECONDS, FailedEpisode, opponent_offset
from f110_sb3.analysis.incidents import in_frame_of, moment_before
from f110_sb3.config.command_line import command_line
from f110_sb3.engine.trajectory import Trajectory
from f110_sb3.evaluation.figures import EGO_COLOUR as ATTACKER
from f110_sb3.evaluation.figures import OPPONENT_COLOUR as DEFENDER
from f110_sb3.evaluation.figures import plain
from f110_sb3.explaining.evidence import WINDOW_SECONDS
from f110_sb3.explaining.explanation import Example, Explanation
from f110_sb3.explaining.suspects import Suspect
from f110_sb3.render.page import render_page
from f110_sb3.sim.dynamics import YAW
from f110_sb3.sim.lidar import beam_angles
from f110_sb3.task.roles import roles_of

_WIDTH = 10.8
"""Inches."""
_EXAMPLES_SHOWN = 3
_EXCERPTS_SHOWN = 3
_CONTEXT_LINES = 3
_SHOWN_SECONDS = 1.5
"""How far back the plots go."""
_VIEW_METRES = 3.0
_MAP_ASPECT = 1.6
_ESCAPE, _ALONE = "#2a9d62", "0.55"


def explanation_page(explanation: Explanation, debug: str | None) -> str:
    """``debug`` is the result of ``debug_command``."""
    failures = [one.decision.failure for one in explanation.examples]
    report = explanation.to_dict()
    shown = _typical(explanation)
    return render_page(
        "explaining/explain.html",
        explanation.scenario,
        [*(one.name for one in failures), *(one.file for one in explanation.suspects)],
        {"source": escape},  # marked safe, so that a path in the code is not shortened
        report=report,
        overview=_overview(failures) if failures else None,
        decisions=[(report["decisions"][at], _decision(explanation.examples[at])) for at in shown],
        excerpts=[(one, _source_around(one)) for one in explanation.suspects[:_EXCERPTS_SHOWN]],
        debug=debug,
        run_up=RUN_UP_SECONDS,
        window=WINDOW_SECONDS,
    )


def debug_command(explanation: Explanation, options: dict[str, object]) -> str | None:
    """The command that stops at the first example's deciding call, if there is Python to stop in.

    ``options`` are the keywords with which `replay` opens the cases as `explain` did.
    """
    if not explanation.windows:
        return None
    case = explanation.examples[_typical(explanation)[0]].decision.failure.name
    return command_line("replay", case, debug=True, stop=True, **options)


def _typical(explanation: Explanation) -> list[int]:
    """The examples to draw: the first suspect's own, and then those of the commonest kind."""
    failures = [one.decision.failure for one in explanation.examples]
    kinds = collections.Counter(one.incident.kind for one in failures)
    named = {suspect.case for suspect in explanation.suspects[:1]}
    order = sorted(
        range(len(failures)),
        key=lambda at: (failures[at].name not in named, -kinds[failures[at].incident.kind]),
    )
    return order[:_EXAMPLES_SHOWN]


def _source_around(suspect: Suspect) -> list[tuple[int, str]]:
    numbered = list(enumerate(linecache.getlines(suspect.file), 1))
    return numbered[max(suspect.line - _CONTEXT_LINES - 1, 0) : suspect.line + _CONTEXT_LINES]


def _overview(failures: Sequence[FailedEpisode]) -> Figure:
    figure = Figure((_WIDTH, 7.4), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]
    places, opponents = above.subplots(1, 2, width_ratios=(_MAP_ASPECT, 1))
    _draw_places(places, failures)

    for failure in failures:
        if (offset := opponent_offset(failure, failure.run_up.start)) is not None:
            opponents.plot(offset[1], offset[0], "o", color=ATTACKER, alpha=0.6)
    _draw_car(opponents, failures[0], failures[0].incident.car, 0, DEFENDER)
    _from_above(opponents, f"the opponent, {RUN_UP_SECONDS:g} s before")

    times = np.linspace(-_SHOWN_SECONDS, -1e-6, 150)
    commands = np.ma.stack([_commands_at(failure, times) for failure in failures])
    labels = ("steering (rad), left is up", "commanded speed (m/s)")
    for axes, values, label in zip(below.subplots(1, 2), commands.T, labels, strict=True):
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.plot(times, values, color=DEFENDER, alpha=0.15, linewidth=1)
        axes.plot(times, values.mean(axis=1), color="0.1", linewidth=2)
        axes.set(xlabel="time to the failure (s)", ylabel=label)
    return figure


def _commands_at(failure: FailedEpisode, times: NDArray) -> np.ma.MaskedArray:
    """(times, 2): the defender's commands. The times count from the failure."""
    trajectory = failure.trajectory
    onset = trajectory.time[failure.incident.onset(trajectory)]
    moments = np.searchsorted(trajectory.time, onset + times, side="right") - 1
    commands = trajectory.commands[moments, failure.incident.car]
    return np.ma.masked_array(commands, np.stack([moments < 0] * 2, axis=1))


def _draw_places(axes: Axes, failures: Sequence[FailedEpisode]) -> None:
    """On the map that has the most failures."""
    names = collections.Counter(one.trajectory.track.name for one in failures)
    name, count = names.most_common(1)[0]
    here = [one for one in failures if one.trajectory.track.name == name]
    track = here[0].trajectory.track
    axes.add_collection(LineCollection(list(track.walls()), colors="0.15", linewidths=0.8))
    for failure in here:
        onset = failure.incident.onset(failure.trajectory)
        moments = slice(moment_before(failure.trajectory, onset, _SHOWN_SECONDS), onset + 1)
        path = failure.trajectory.states[moments, failure.incident.car, :2]
        axes.plot(*path.T, color=DEFENDER, alpha=0.35, linewidth=1)
    points = np.array([one.position for one in here])
    axes.plot(*points.T, "x", color="#c1121f")
    low, high = points.min(axis=0) - _VIEW_METRES, points.max(axis=0) + _VIEW_METRES
    middle, half_height = (low + high) / 2, max((high - low) / (_MAP_ASPECT, 1.0)) / 2
    axes.set_xlim(middle[0] - _MAP_ASPECT * half_height, middle[0] + _MAP_ASPECT * half_height)
    axes.set_ylim(middle[1] - half_height, middle[1] + half_height)
    title = f"{plain(name.rpartition('/')[2])}: {count} of {len(failures)} failures"
    axes.set(title=title, xlabel="x (m)", ylabel="y (m)", aspect="equal")


def _from_above(axes: Axes, title: str) -> None:
    """The defender's own view: ahead is up, and its left is on the left."""
    axes.set(title=title, xlabel="to its left (m)", ylabel="ahead (m)", aspect="equal")
    axes.set(xlim=(0.7 * _VIEW_METRES, -0.7 * _VIEW_METRES), ylim=(-1.0, _VIEW_METRES + 0.2))


def _draw_car(axes: Axes, failure: FailedEpisode, car: int, moment: int, colour: str) -> None:
    states = failure.trajectory.states[moment]
    vehicle = failure.scenario.vehicle(f"car_{car}")
    corners = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]) / 2
    corners = corners.real * vehicle.length + 1j * corners.imag * vehicle.width
    corners = complex(*states[car, :2]) + corners * np.exp(1j * states[car, YAW])
    outline = in_frame_of(states[failure.incident.car], np.stack([corners.real, corners.imag], 1))
    axes.add_patch(Polygon(outline[:, ::-1], color=colour, alpha=0.8, linewidth=0))


def _decision(example: Example) -> Figure:
    """The scan at the deciding call, and the commands around it."""
    decision = example.decision
    failure, moment = decision.failure, decision.moment
    trajectory, car = failure.trajectory, failure.incident.car
    figure = Figure((_WIDTH, 4.4), layout="constrained")
    axes = figure.subplot_mosaic([["scan", "steer"], ["scan", "speed"]], width_ratios=(2, 3))

    assert trajectory.scans is not None
    lidar = trajectory.lidars[car]
    ranges = trajectory.scans[car][moment]
    seen = np.isfinite(ranges)
    returns = lidar.offset + ranges[seen] * np.exp(1j * beam_angles(lidar.beams, lidar.fov)[seen])
    axes["scan"].plot(returns.imag, returns.real, ".", color="0.15", markersize=3)
    _draw_car(axes["scan"], failure, car, moment, DEFENDER)
    for attacker in roles_of(failure.scenario).attackers:
        if trajectory.present[moment, attacker]:
            _draw_car(axes["scan"], failure, attacker, moment, ATTACKER)
    _from_above(axes["scan"], f"the scan at {decision.time:.2f} s")

    fails_at = trajectory.time[failure.incident.moment]
    first, last = max(decision.time - _SHOWN_SECONDS, 0), fails_at + 0.1
    versions: list[tuple[str, Trajectory | None, str, float, float]] = [
        ("with no opponent", example.alone, _ALONE, first, last),
        ("what it did", trajectory, DEFENDER, first, fails_at),
        ("the escape", example.escaped, _ESCAPE, decision.time, last),
    ]
    for label, version, colour, start, end in versions:
        if version is None:
            continue
        shown = (version.time >= start - 1e-9) & (version.time <= end + 1e-9)
        for name, values in zip(("steer", "speed"), version.commands[shown, car].T, strict=True):
            axes[name].step(version.time[shown], values, where="post", color=colour, label=label)
        if version is not example.alone:
            later = version.states[shown & (version.time >= decision.time - 1e-9), car]
            path = in_frame_of(trajectory.states[moment, car], later)
            axes["scan"].plot(path[:, 1], path[:, 0], color=colour, linewidth=2)
    for name in ("steer", "speed"):
        axes[name].axvline(decision.time, color="0.2", linestyle=":")
        axes[name].axvline(fails_at, color="#c1121f", linewidth=1)
        axes[name].set_xlim(first, last)
    axes["steer"].set_ylabel("steering (rad),\nleft is up")
    axes["steer"].legend(ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.0))
    axes["speed"].set(xlabel="time (s)", ylabel="commanded\nspeed (m/s)")
    return figure
