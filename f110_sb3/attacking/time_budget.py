"""Sharing an attack's minutes among its steps, by what the defender's calls cost."""

import time
from dataclasses import dataclass, field

from f110_sb3.config.schema import Scenario
from f110_sb3.evaluation.solo import SoloTrial
from f110_sb3.host import usable_cores

AUDIT_EPISODES = 200
_FEWEST_EPISODES = 20
_SOLO_SHARE = 0.01
_LONGEST_SOLO = 5.0
_SEARCH_SHARE = 0.05
_LONGEST_SEARCH = 30.0
_HEADLINE_SHARE = 0.3
"""The most that the audit's main figure may take. A slower controller gets fewer episodes."""
_EXTRAS_SHARE = 0.1
_LONGEST_EXTRAS = 60.0
_PAGE_SECONDS = 20.0
_OWN_CALL_SECONDS = 50e-6
"""What the simulator adds to each call of a controller."""
_WORKER_GAIN = 1.5
"""A cautious figure for two workers or more."""
_PLAYS = 1.6
"""A strict win is played for about 0.6 of an episode's length, and again in full alone."""


@dataclass(frozen=True)
class TimeBudget:
    seconds: float
    began: float = field(default_factory=time.monotonic)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.began

    @property
    def solo(self) -> float:
        return min(_SOLO_SHARE * self.seconds, _LONGEST_SOLO)

    @property
    def search(self) -> float:
        return min(_SEARCH_SHARE * self.seconds, _LONGEST_SEARCH)

    def audit_episodes(self, episode: float) -> int:
        """``episode`` is what ``episode_seconds`` gives, here and below."""
        affordable = int(_HEADLINE_SHARE * self.seconds / (_PLAYS * episode))
        return min(max(affordable, _FEWEST_EPISODES), AUDIT_EPISODES)

    def _audit_needs(self, episode: float) -> float:
        headline = _PLAYS * episode * self.audit_episodes(episode)
        return headline + min(_EXTRAS_SHARE * self.seconds, _LONGEST_EXTRAS) + _PAGE_SECONDS

    def training(self, episode: float, eval_episodes: int) -> float:
        """Training ends with one more evaluation, and then comes the audit."""
        after = episode * eval_episodes + self._audit_needs(episode)
        return max(self.seconds - self.spent - after, 0.0)

    def audit(self, episode: float) -> float:
        return max(min(self.seconds - self.spent, self._audit_needs(episode)), 1.0)


def episode_seconds(scenario: Scenario, solo: SoloTrial) -> float:
    """The real time that an episode of full length takes in a batch."""
    environment = scenario.environment
    calls = environment.max_steps * environment.timestep * solo.rate
    seconds = calls * ((solo.call_seconds or 0.0) + _OWN_CALL_SECONDS)
    has_workers = scenario.training.workers not in (0, 1) and usable_cores() > 1
    if has_workers and solo.call_seconds is not None:
        return seconds / _WORKER_GAIN
    return seconds
