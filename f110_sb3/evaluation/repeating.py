"""Finding out whether an episode depends on its seed alone, as a strict win assumes."""

from collections.abc import Sequence

from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.controllers.verification import WHY_IT_DIFFERS
from f110_sb3.engine.make_driver import users_drivers
from f110_sb3.evaluation.episodes import Player

_SEEDS = 3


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
    rounds = [player.episodes(seeds[:_SEEDS]) for _ in range(2)]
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
