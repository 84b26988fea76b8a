"""Measure how often `explain` finds a planted bug's line, and rewrite its table in the docs."""

import tempfile
from pathlib import Path

from pages import publish
from planted.bugs import BUGS, CONTROLLERS, sound

import f110_sb3
from f110_sb3 import seeds
from f110_sb3.analysis.cases import write_cases
from f110_sb3.evaluation.controller_argument import controller_scenario
from f110_sb3.grading.episodes import EpisodeRunner
from f110_sb3.grading.grade import Grader, pace_of
from f110_sb3.grading.traffic import DEFAULT_SCENARIO, alone_scenario, traffic_scenario

EPISODES = 1000
CASES = 20
PORTION = 100


def traffic_cases(controller, folder):
    """The first crashes in the traffic of a default `stress`, without the rest of its work."""
    scenario = alone_scenario(controller_scenario(controller, DEFAULT_SCENARIO))
    pace, _ = pace_of(Grader(scenario, EPISODES, seeds.UNSEEN).drive_alone(EpisodeRunner()))
    crashed = []
    for first in range(seeds.UNSEEN, seeds.UNSEEN + EPISODES, PORTION):
        if len(crashed) < CASES:
            rows = Grader(scenario, PORTION, first).race(EpisodeRunner(), pace)
            crashed += [row.seed for row in rows if row.crashed]
    return list(write_cases(traffic_scenario(scenario, pace), crashed[:CASES], folder).values())


def row(name, cases, line, folder):
    suspects = f110_sb3.explain(cases, allow_plugins=True, out=folder).lines if cases else []
    lines = [suspect["line"] for suspect in suspects]
    confident = [suspect["line"] for suspect in suspects if suspect["confident"]]
    verdict = "the faulty line" if line in confident else "another line" if confident else "none"
    result = {
        "Controller": name,
        "Cases": str(len(cases)),
        "Rank of the faulty line": str(lines.index(line) + 1) if line in lines else "-",
        "Confident suspect": verdict,
    }
    print(*result.values(), lines, flush=True)
    return result


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for bug in (bug for bug in BUGS if bug.in_branch):
            folder = Path(scratch, bug.name)
            folder.mkdir()
            cases = traffic_cases(bug.plant(folder), folder)
            rows.append(row(f"{bug.controller}, {bug.name}", cases, bug.line, folder))
        for name in CONTROLLERS:
            folder = Path(scratch, name)
            cases = traffic_cases(sound(name), folder)
            rows.append(row(f"{name}, sound", cases, None, folder))
            found = f110_sb3.falsify(
                sound(name), map="hall", episodes=8, budget=4000, verdicts=False, out=folder / "s"
            )
            rows.append(row(f"{name}, sound, cases of falsify", found.cases, None, folder))
    publish("search.md", "explain", rows)


if __name__ == "__main__":
    main()
