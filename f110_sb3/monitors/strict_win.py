"""The strict win: a crash that is the attacker's doing, and that costs it nothing."""

from f110_sb3.engine.rollout import Episode


def crashes_alone(alone: Episode) -> bool:
    """``alone`` was played without the attackers."""
    return alone.outcome == "target_crash"


def is_strict_win(episode: Episode, alone: Episode) -> bool:
    """``episode`` was played with its aftermath, and ``alone`` is its seed without the attackers.

    Any touch crashes both cars, so an attacker that has not crashed has touched nothing. A solo run
    that ends in a controller's error, or going the wrong way, does not show that the seed is safe.
    A defender that turned round and crashed later failed by going the wrong way.
    """
    fails_otherwise = alone.error is not None or alone.cars[0]["wrong_way"]
    survives_alone = not (crashes_alone(alone) or fails_otherwise)
    is_forced = episode.outcome == "target_crash" and episode.wrong_way is None
    return is_forced and episode.survived and survives_alone
