"""Playing any number of a matchup's seeds, in batches that fit the memory."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.controllers.verification import WHY_IT_DIFFERS
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.make_driver import most_worlds, users_drivers
from f110_sb3.engine.rollout import Episode, play
from f110_sb3.engine.scenario.load import learners
from f110_sb3.engine.trajectory import Detail
from f110_sb3.envs.choice import fits_batch
from f110_sb3.errors import UserError
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import Row, row_of
from f110_sb3.evaluation.wrapped import play_wrapped
from f110_sb3.models.driver import PolicyDriver
from f110_sb3.models.policy import Policy

_MOST_WORLDS = 1024
_MOST_RANGES = 20_000_000
_REPEATED_SEEDS = 3
_MOST_COPIES = 16
"""The most copies of an environment that is played through PettingZoo."""


def make_batch(matchup: Matchup, worlds: int, policies: list[PolicyDriver] | None = None) -> Batch:
    """A batch with a driver in every car. The policy's drivers are added to ``policies``."""
    scenario = matchup.scenario
    if idle := set(learners(scenario)) - set(matchup.cars):
        raise UserError(f"car_{min(idle)} has a learning algorithm and no policy to drive it")
    drivers = {car: PolicyDriver(matchup.policy) for car in matchup.cars if matchup.policy}
    if policies is not None:
        policies += drivers.values()
    opponents = {car: make() for car, make in matchup.opponents.items()}
    return Batch(scenario, worlds, policies={**opponents, **drivers}, rewarded=True)


class Player:
    """Plays a matchup's seeds. Until it is closed, it keeps its batch and the batch's workers."""

    def __init__(self, matchup: Matchup) -> None:
        self.matchup = matchup
        self._batch: Batch | None = None
        self._policies: list[PolicyDriver] = []

    def use(self, policy: Policy) -> None:
        """Change to a policy with the same spaces, such as a later one of the same run."""
        self.matchup = dataclasses.replace(self.matchup, policy=policy)
        for driver in self._policies:
            driver.policy = policy

    def batch(self, worlds: int) -> Batch:
        """A batch of at least this many worlds, or of as many as are played at once."""
        scenario = self.matchup.scenario
        ranges = len(scenario.agents) * max(scenario.lidar(name).beams for name in scenario.agents)
        most = most_worlds(scenario) or _MOST_WORLDS
        worlds = max(min(worlds, most, _MOST_RANGES // ranges), 1)
        if self._batch is None or self._batch.n < worlds:
            self.close()
            self._batch = make_batch(self.matchup, worlds, self._policies)
        return self._batch

    def episodes(
        self,
        seeds: Sequence[int],
        *,
        aftermath: bool = False,
        without: Iterable[int] = (),
        detail: Detail | None = None,
    ) -> list[Episode]:
        """As ``engine.rollout.play``, for any number of seeds."""
        if not fits_batch(self.matchup.scenario):
            raise UserError("this needs our simulator, and a policy trained without wrappers")
        batch = self.batch(len(seeds))
        episodes = []
        for first in range(0, len(seeds), batch.n):
            chunk = seeds[first : first + batch.n]
            episodes += play(batch, chunk, aftermath=aftermath, without=without, detail=detail)
        return episodes

    def play(self, seeds: Sequence[int]) -> list[Row]:
        """A row for each seed, with or without wrappers."""
        if fits_batch(self.matchup.scenario):
            return [row_of(episode, self.matchup.cars) for episode in self.episodes(seeds)]
        chunks = (seeds[i : i + _MOST_COPIES] for i in range(0, len(seeds), _MOST_COPIES))
        return [row for chunk in chunks for row in play_wrapped(self.matchup, chunk)]

    def close(self) -> None:
        if self._batch is not None:
            self._batch.close()
        self._batch = None
        self._policies = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


def unrepeatable(player: Player, seeds: Sequence[int]) -> str | None:
    """Why no strict figure can be given, if users' code can drive one episode in two ways.

    A few seeds are played twice, with every car present. That also makes
    each Python controller's driver compare it with a fresh process, with an opponent very near.
    Built-in drivers always repeat, and are not tried.
    """
    names = [member.algorithm for member in users_drivers(player.matchup.scenario)]
    if not names:
        return None
    # Each seed keeps its world, since a network can round differently in another row.
    rounds = [player.episodes(seeds[:_REPEATED_SEEDS]) for _ in range(2)]
    for first, second in zip(*rounds, strict=True):
        if (first.outcome, first.cars) != (second.outcome, second.cars):
            return (
                f"seed {first.seed} was played twice, and the episodes differ. "
                f"{' or '.join(names)} does not repeat: {WHY_IT_DIFFERS}"
            )
    batch = player.batch(1)
    for driver in (one for state in batch.states for one in batch.drivers(state.car)):
        if isinstance(driver, ControllerDriver) and not driver.repeats:
            return (
                "two fresh processes answered the same inputs differently. "
                f"{driver.spec.algorithm} does not repeat: {WHY_IT_DIFFERS}"
            )
    return None
