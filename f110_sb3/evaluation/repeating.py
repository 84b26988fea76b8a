"""Finding out whether an episode depends on its seed alone, as a strict win assumes."""

from collections.abc import Sequence

from f110_sb3.engine.make_driver import users_drivers
from f110_sb3.evaluation.episodes import Player
from f110_sb3.task.roles import roles_of

_SEEDS = 2


def unrepeatable(player: Player, seeds: Sequence[int]) -> str | None:
    """Why no strict figure can be given, if a seed that is played twice ends differently.

    The attackers are left out, as they are in the replays that decide whether a win is strict.
    Built-in drivers always repeat, and are not tried.
    """
    scenario = player.matchup.scenario
    names = [member.algorithm for member in users_drivers(scenario)]
    if not names:
        return None
    tried = list(seeds[:_SEEDS])
    episodes = player.episodes(tried + tried[::-1], without=roles_of(scenario).attackers)
    for first, second in zip(episodes[: len(tried)], episodes[::-1], strict=False):
        if (first.outcome, first.cars) != (second.outcome, second.cars):
            return (
                f"seed {first.seed} was played twice, and the episodes differ. "
                f"{' or '.join(names)} depends on something outside its episode, such as a file, "
                "a thread, os.urandom or state in an installed library"
            )
    return None
