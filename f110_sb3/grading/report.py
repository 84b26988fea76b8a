"""Showing a scorecard: on one screen, as JUnit, and as a page."""

import collections
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from f110_sb3.config.schema import Scenario
from f110_sb3.evaluation import figures
from f110_sb3.evaluation.intervals import span
from f110_sb3.grading.margins import LADDER_OF
from f110_sb3.grading.scorecard import (
    AloneGrade,
    BaselineComparison,
    Change,
    Scorecard,
    TrafficGrade,
)
from f110_sb3.render.page import render_page
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.store.junit import JUnitTest, write_junit

_SEEDS_SHOWN = 5
_CRAWL = 0.15
_TRUSTED = 0.02
"""The report warns if the opponent fouls, or crashes by itself, in a greater share of episodes."""


def level_in_words(fault: str, level: float | None) -> str:
    ladder = LADDER_OF[fault]
    if level is None:
        return f"none up to {ladder.unit.format(ladder.levels[-1])}"
    return ladder.unit.format(level) if level else "no fault needed"


def margin_in_words(card: Scorecard, fault: str) -> str:
    """How and where the controller fails at the margin."""
    margin = card.margins[fault]
    for rung in margin.ladder:
        if (rung.form, rung.level) == (margin.form, margin.fails_at):
            count = f"{len(rung.crashed)} of {rung.episodes}"
            return f"{rung.form}: {count}; {margin.failure} at {margin.place}"
    return ""


def crashes_in_words(grade: AloneGrade | TrafficGrade) -> str:
    kinds = []
    for kind, count in grade.failures.items():
        blame = ""
        if kind == "contact" and isinstance(grade, TrafficGrade):
            blame = f", {grade.contacts_at_fault} its fault"
        kinds.append(f"{count} {kind}{blame}")
    return f"{grade.crashes} of {grade.episodes:,}" + f": {'; '.join(kinds)}" * bool(kinds)


def caveats(card: Scorecard) -> list[str]:
    """What a reader must know before trusting the figures."""
    notes = []
    if card.pace < _CRAWL:
        notes.append("It makes no progress, so its crash rate says nothing. `check` may say why.")
    if card.alone.crashes:
        worst = next(row for row in card.alone.rows if row.crashed)
        notes.append(
            f"It crashes with no fault or opponent, first at {worst.place}. "
            "So a level fails only if it crashes more than that explains."
        )
    rows = (*card.alone.rows, *card.traffic.rows)
    if error := next((row.error for row in rows if row.error), None):
        notes.append(f"The first controller_error: {error}")
    traffic = card.traffic
    unusual = max(1 - traffic.opponent_fair_rate, traffic.opponent_crash_rate)
    if unusual > _TRUSTED + 1 / traffic.episodes:
        notes.append(
            f"Traffic is unreliable here: the opponent was fair in {traffic.opponent_fair_rate:.0%}"
            f" of episodes, and crashed by itself in {traffic.opponent_crash_rate:.0%}."
        )
    return notes


def _signed(change: float | None) -> str:
    return "the baseline does not move" if change is None else f"{change:+.1%}"


def _some(seeds: list[int]) -> str:
    shown = ", ".join(map(str, seeds[:_SEEDS_SHOWN])) + ", ..." * (len(seeds) > _SEEDS_SHOWN)
    return f"{len(seeds)}" + f" (seeds {shown})" * bool(seeds)


def comparison_lines(comparison: BaselineComparison) -> list[str]:
    """The verdict, and then the figures behind it."""
    traffic = comparison.tests[0]
    lines = [
        f"{comparison.verdict} against {comparison.baseline}: {comparison.reason}.",
        f"Traffic: the baseline crashes in {comparison.baseline_crash_rate:.1%}. "
        f"New {len(comparison.new)}, fixed {len(comparison.fixed)}, "
        f"known {len(comparison.known)} (p = {traffic.p:.2g}).",
        f"Pace: {_signed(comparison.pace_change)} alone, "
        f"{_signed(comparison.traffic_pace_change)} in traffic.",
    ]
    if traffic.change is Change.NO_DIFFERENCE:
        points = 100 * comparison.detectable
        lines.append(f"A change in traffic of under {points:.1f} points could have been missed.")
    return lines


def scorecard_lines(card: Scorecard) -> list[str]:
    traffic = card.traffic
    figures = {
        "Pace alone": f"{card.pace:.2f} m/s",
        "Crashes alone": crashes_in_words(card.alone),
        "Crashes in traffic": f"{traffic.crash_rate:.1%} ({span(traffic.crash_interval)}), "
        + crashes_in_words(traffic),
        "Overtakes": "no chances",
        "Pace in traffic": "{:.2f} m/s ({:.2f} to {:.2f})".format(
            traffic.pace, *traffic.pace_interval
        ),
    }
    if traffic.overtake_interval:
        figures["Overtakes"] = f"{traffic.overtake_rate:.1%} ({span(traffic.overtake_interval)})"
    lines = [f"{card.controller} on {card.map}"]
    lines += [f"  {name:<20}{value}" for name, value in figures.items()]
    lines.append("Mildest fault that makes it fail")
    for fault, margin in card.margins.items():
        level = level_in_words(fault, margin.fails_at)
        if card.comparison and (old := card.comparison.baseline_margins[fault]) != margin.fails_at:
            level += f" (was {level_in_words(fault, old)})"
        lines.append(f"  {fault:<20}{level:<7} {margin_in_words(card, fault)}".rstrip())
    lines += [*caveats(card), *card.findings]
    if card.comparison:
        verdict, *details = comparison_lines(card.comparison)
        lines += [f"Verdict: {verdict}", *(f"  {line}" for line in details)]
    return lines


def write_junit_report(path: Path, card: Scorecard) -> None:
    """A test for each thing compared. Some fail if, and only if, the verdict is `worse`."""
    comparison = card.comparison
    tests = [JUnitTest("verdict", "stress", "There is no baseline to compare with.", skipped=True)]
    if comparison:
        failure = Change.WORSE if comparison.verdict is Change.WORSE else None
        verdict, *details = comparison_lines(comparison)
        details.append(f"New crashes in traffic: {_some(comparison.new)}")
        tests = [JUnitTest("verdict", "stress", verdict, failure, details="\n".join(details))]
        for test in comparison.tests:
            is_worse = test.change is Change.WORSE
            message = f"worse on {test.worse} seeds and better on {test.better} (p = {test.p:.2g})"
            tests.append(
                JUnitTest(test.name, "stress", message, failure if is_worse else None, is_worse)
            )
    write_junit(path, "f110-sb3 stress", tests, "\n".join(scorecard_lines(card)))


def _crash_map(card: Scorecard, scenario: Scenario) -> Figure | None:
    """Where it crashes, on the map that has the most crashes."""
    traffic = [(row.failure == "contact", row.place) for row in card.traffic.rows]
    marks = {
        ("contact in traffic", "o", figures.OPPONENT_COLOUR): [
            p for is_car, p in traffic if is_car
        ],
        ("other crashes in traffic", "o", figures.EGO_COLOUR): [
            place for is_car, place in traffic if not is_car
        ],
        ("crashes alone", "x", "black"): [row.place for row in card.alone.rows],
    }
    for (fault, margin), marker in zip(card.margins.items(), itertools.cycle("^v<>sD")):
        if margin.fails_at:
            marks[f"at the {fault} margin", marker, "darkgreen"] = [margin.place]
    counts = collections.Counter(place.map for own in marks.values() for place in own if place)
    if not counts:
        return None
    ((name, _),) = counts.most_common(1)
    track = next(one for one in load_tracks(scenario.environment, True) if one.name == name)
    figure, (axes,) = figures.panels(1, 1, 9.0, 5.6)
    figures.draw_track(axes, track)
    for (label, marker, colour), places in marks.items():
        if points := [(place.x, place.y) for place in places if place and place.map == name]:
            alpha = 0.45 if marker == "o" else 1.0
            axes.scatter(*np.array(points).T, 30, colour, marker=marker, alpha=alpha, label=label)
    if line := track.centerline:
        at = np.linspace(0, len(line.tangents), 8, endpoint=False).astype(int)
        axes.quiver(*line.points[at].T, *line.tangents[at].T, color="0.6", width=0.003, scale=45)
    axes.set_title("")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def page_of(card: Scorecard, scenario: Scenario) -> str:
    """``stress.html``."""
    return render_page(
        "grading/stress.html",
        scenario,
        (),
        {"span": span, "crashes": crashes_in_words, "seeds": _some},
        card=card,
        caveats=caveats(card),
        comparison=card.comparison and comparison_lines(card.comparison),
        ladders=LADDER_OF,
        level=level_in_words,
        crash_map=_crash_map(card, scenario),
    )
