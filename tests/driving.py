"""Putting a controller in car_1 and driving it, for the tests of controllers."""

import textwrap

import numpy as np
from support import write

from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.evaluation.episodes import Player, make_batch
from f110_sb3.evaluation.matchup import Matchup

CENTRE = """
import numpy as np

def centre(scan):
    scan = np.minimum(scan, 3.0)
    quarter = len(scan) // 4
    right, left = scan[quarter : 3 * quarter].reshape(2, -1).mean(axis=1)
    return float(0.3 * (left - right))
"""
"""The steering of a wall follower, for a controller's file to begin with."""


def controller(code, name="mine.py"):
    return write(name, CENTRE + textwrap.dedent(code))


def matchup(algorithm, seconds=1.0, overrides=None, **car):
    settings = {
        "environment.max_steps": round(100 * seconds),
        "training.workers": 0,
        "agents.car_0.algorithm": "absent",
        "agents.car_1": {"algorithm": algorithm} | car,
    }
    return Matchup("test", load_scenario("gaplock", settings | (overrides or {})), [0])


def rows(algorithm, seeds=(0, 1), **settings):
    with Player(matchup(algorithm, **settings)) as player:
        return player.play(seeds)


def progress(played):
    return [row["cars"]["car_1"]["progress"] for row in played]


def batch_of(algorithm, worlds=1, **settings):
    batch = make_batch(matchup(algorithm, **{"seconds": 20} | settings), worlds)
    batch.reset(np.arange(worlds), np.arange(worlds))
    return batch


def commands(batch, ticks=1):
    """(ticks, worlds, 2): what car_1 asks for over the next ticks."""
    asked = []
    for _ in range(ticks):
        batch.tick(on_commands=lambda: asked.append(batch.commands[1].copy()))
    return np.array(asked)
