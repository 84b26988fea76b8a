"""Measure `stress`, and rewrite its tables in docs/results/grading.md.

bugs          which planted bugs the defaults catch, beside their true effect
false_alarms  how often a driver with other noise is called worse
fairness      whether traffic is fair, on generated halls and on the maps in PATHS
scorecards    the built-in drivers, and the controllers' scenario files in PATHS
"""

import argparse
import dataclasses
import functools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from pages import publish
from planted.bugs import BUGS, sound

import f110_sb3
from f110_sb3 import seeds
from f110_sb3.config import trust
from f110_sb3.evaluation.controller_argument import controller_scenario
from f110_sb3.evaluation.intervals import span
from f110_sb3.grading import episodes
from f110_sb3.grading.comparison import compare
from f110_sb3.grading.grade import Grader, pace_of
from f110_sb3.grading.report import level_in_words
from f110_sb3.grading.traffic import DEFAULT_SCENARIO, alone_scenario
from f110_sb3.monitors.episode_specs import rollout

PAGE = "grading.md"
EPISODES = 1000
MATTERS = 0.05
"""The rise in the crash rate from which a bug must be caught."""
BLOCK = 500
MOST_BLOCKS = 4
IN_PROCESS = {"training.workers": 0}
HALLS = {
    "generate": {
        "extent": 20,
        "length": [45, 75],
        "width": [1.5, 2.2],
        "corners": [7, 14],
        "count": 12,
    }
}
BUILT_IN = (
    "ftg",
    "ftg_braking",
    "ftg_farthest",
    "ftg_ranged",
    "disparity_extender",
    "pure_pursuit",
)


def grader(controller, count=EPISODES, seed=seeds.UNSEEN, overrides=None):
    scenario = controller_scenario(controller, DEFAULT_SCENARIO, None, overrides)
    return Grader(alone_scenario(scenario), count, seed)


def races(one):
    pace, _ = pace_of(one.drive_alone(episodes.EpisodeRunner()))
    return one.race(episodes.EpisodeRunner(), pace)


@functools.cache
def crashes_in_block(controller, block):
    """Whether it crashes, for each seed of one block of the large sample."""
    one = grader(controller, BLOCK, seeds.CONFIRMATION + block * BLOCK, IN_PROCESS)
    return [row.crashed for row in races(one)]


@functools.cache
def default_grade(controller):
    return grader(controller, overrides=IN_PROCESS).grade()


def true_rise(faulty, original):
    """The rise in the crash rate, sampled until it is three standard errors from ``MATTERS``."""
    differences = np.empty(0)
    for block in range(MOST_BLOCKS):
        new, old = (np.array(crashes_in_block(one, block), int) for one in (faulty, original))
        differences = np.append(differences, new - old)
        if abs(differences.mean() - MATTERS) > 3 * differences.std() / len(differences) ** 0.5:
            break
    return differences.mean(), len(differences)


def bugs(_):
    rises = []
    with tempfile.TemporaryDirectory() as folder:
        for bug in BUGS:
            faulty, original = bug.plant(Path(folder)), sound(bug.controller)
            with trust.command([faulty, original]):
                rise, sample = true_rise(faulty, original)
                verdict = "not graded"
                if rise >= MATTERS:
                    verdict = compare(default_grade(faulty), default_grade(original)).verdict
            row = {
                "Bug": f"{bug.controller}, {bug.name}",
                "Rise, points": f"{100 * rise:+.1f}",
                "Sample": f"{sample:,}",
                "Verdict": verdict,
            }
            rises.append((rise, row))
            print(*row.values(), flush=True)
    publish(PAGE, "bugs", [row for _, row in sorted(rises, key=lambda pair: -pair[0])])


def with_noise(variant, batch, specs):
    return rollout(batch, [dataclasses.replace(spec, noise=variant) for spec in specs])


def false_alarms(_):
    """Fifty pairs on seeds of their own, each compared both ways round."""
    verdicts = []
    for number in range(50):
        driver = ("ftg", "disparity_extender")[number % 2]
        noisy = {"agents.car_1.action.noise": 0.03}
        cards = []
        for variant in (1, 2):
            with mock.patch.object(episodes, "rollout", functools.partial(with_noise, variant)):
                cards.append(grader(driver, EPISODES, number * EPISODES, noisy).grade())
        comparisons = compare(*cards), compare(*reversed(cards))
        verdicts += [one.verdict for one in comparisons]
        print(
            driver, len(comparisons[0].new), len(comparisons[0].fixed), *verdicts[-2:], flush=True
        )
    counts = {name: str(verdicts.count(name)) for name in ("worse", "better", "no_difference")}
    publish(PAGE, "false_alarms", [counts])


def fairness(maps):
    defenders = [
        ("ftg", {}),
        ("ftg_braking", {}),
        ("disparity_extender", {}),
        ("ftg", {"agents.car_1.params.speed": 5}),
        ("ftg", {"agents.car_1.params.speed": 2, "environment.vehicle_params": "f110_real"}),
    ]
    table = []
    for name, track in {
        "hall": "hall",
        "12 generated halls": HALLS,
        **{m.stem: str(m) for m in maps},
    }.items():
        rows = [
            row
            for driver, keys in defenders
            for row in races(grader(driver, 400, overrides=keys | {"environment.map": track}))
        ]
        table.append(
            {
                "Map": name,
                "Episodes": f"{len(rows):,}",
                "Fair": f"{sum(not row.fouls for row in rows) / len(rows):.2%}",
                "Crashes by itself": f"{sum(row.opponent_crashed for row in rows) / len(rows):.2%}",
            }
        )
        print(*table[-1].values(), flush=True)
    publish(PAGE, "fairness", table)


def scorecard_row(name, card):
    traffic = card.traffic
    row = {
        "Controller": name,
        "Map": card.map,
        "Pace, m/s": f"{card.pace:.2f}",
        "Crashes alone": f"{card.alone.crash_rate:.0%}",
        "In traffic": f"{traffic.crash_rate:.1%} ({span(traffic.crash_interval)})",
        "Overtakes": f"{traffic.overtake_rate:.0%}",
    }
    for fault, margin in card.margins.items():
        level = margin.fails_at
        row[fault] = "-" if level is None else level_in_words(fault, level) if level else "0"
    return row


def scorecards(files):
    """Finished grades are kept under grades/, so this continues after an interruption."""
    rows = []
    for controller in (*BUILT_IN, *files):
        name = Path(controller).stem
        rows.append(scorecard_row(name, f110_sb3.stress(controller, out=Path("grades") / name)))
    publish(PAGE, "scorecards", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bugs, false_alarms, fairness, scorecards)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATHS")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.paths)
