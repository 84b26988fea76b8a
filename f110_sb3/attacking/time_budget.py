"""Sharing an attack's minutes among its steps.

Each step has a fixed amount of work, so a seed gives the same result each time unless the minutes
run out. Each step's share of them is a fixed fraction, so enough minutes let every step finish.
"""

from f110_sb3.config.schema import Scenario
from f110_sb3.deadline import FIRST_PORTION, Deadline
from f110_sb3.evaluation.solo import SoloTrial
from f110_sb3.host import usable_cores

SOLO_EPISODES = 16
"""For a user's controller. A built-in driver is quick enough for the usual number."""
AUDIT_EPISODES = 200
_SOLO_SHARE = 0.03
_SEARCH_SHARE = 0.05
_MAIN_FIGURES_SHARE = 0.25
_EXTRAS_SHARE = 0.1
"""For the audit's search, baselines, transfer and robustness."""
_PAGE_SECONDS = 20.0
_SIMULATOR_SECONDS = 50e-6
"""What the simulator adds to each call of a controller."""
_WORKER_GAIN = 1.5
"""How many times faster two or more workers play than one, as a cautious estimate."""
_PLAYS = 1.6
"""A strict win is played for about 0.6 of an episode's length, and again in full alone."""


class TimeBudget(Deadline):
    """The deadline of the whole attack, and each step's share of it.

    The methods' ``episode`` is the real time that an episode takes, from ``episode_seconds``.
    """

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.cut_short: list[str] = []
        """The steps that had too little time for all their work."""

    @property
    def solo(self) -> float:
        return _SOLO_SHARE * self.seconds

    @property
    def search(self) -> float:
        return _SEARCH_SHARE * self.seconds

    def audit(self, episode: float) -> float:
        """Time for the main figures, which need a few episodes at least, and for the rest."""
        at_most = max(_MAIN_FIGURES_SHARE * self.seconds, _PLAYS * episode * FIRST_PORTION)
        main = min(_PLAYS * episode * AUDIT_EPISODES, at_most)
        # The audit stops its main figures at about half of its time.
        return main + max(main, _EXTRAS_SHARE * self.seconds) + _PAGE_SECONDS

    def training(self, episode: float, eval_episodes: int) -> float:
        """The time until training must stop for its last evaluation, before the audit."""
        available = max(self.left - self.audit(episode), 0.0)
        return available - min(episode * eval_episodes, available / 2)


def episode_seconds(scenario: Scenario, solo: SoloTrial) -> float:
    """The real time that an episode of full length takes in a batch."""
    environment = scenario.environment
    calls = environment.max_steps * environment.timestep * solo.rate
    seconds = calls * ((solo.call_seconds or 0.0) + _SIMULATOR_SECONDS)
    has_workers = scenario.training.workers not in (0, 1) and usable_cores() > 1
    if has_workers and solo.call_seconds is not None:
        return seconds / _WORKER_GAIN
    return seconds
