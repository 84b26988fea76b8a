"""Recording a policy's episodes, as videos or bags."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from numpy.typing import NDArray

from f110_sb3.engine.trajectory import Detail
from f110_sb3.envs.choice import fits_batch, outcome_names
from f110_sb3.errors import UserError, suggest, warn
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.summary import Row, row_of
from f110_sb3.evaluation.wrapped import play_wrapped
from f110_sb3.monitors.monitor import trajectory_of
from f110_sb3.render.video import (
    BAG_SUFFIX,
    FPS,
    Footage,
    add_to_folder,
    names_a_file,
    write_footage,
    write_video,
)

SEARCH_LIMIT = 2000
"""Seeds tried when looking for episodes with a given outcome."""
_SEARCHED_AT_ONCE = 250
_FOREIGN_FPS = 30


def footage_of(player: Player, seed: int) -> tuple[Row, Footage]:
    (episode,) = player.episodes([seed], detail=Detail.SENSORS)
    matchup = player.matchup
    return row_of(episode, matchup.cars), Footage(matchup.scenario, trajectory_of(episode))


def film(player: Player, seed: int) -> tuple[Row, Iterable[NDArray], float]:
    """Play one episode. Returns its row, its frames and their rate."""
    environment = player.matchup.scenario.environment
    if fits_batch(player.matchup.scenario):
        row, footage = footage_of(player, seed)
        return row, footage.frames(), FPS
    rendered: list[NDArray] = []
    (row,) = play_wrapped(player.matchup, [seed], rendered.append)
    return row, rendered, _FOREIGN_FPS if environment.id else 1 / environment.period


def pick_seeds(player: Player, first: int, count: int, outcome: str | None) -> Sequence[int]:
    """The first ``count`` seeds from ``first`` on whose episodes end in ``outcome``."""
    if outcome is None:
        return range(first, first + count)
    if outcome not in (names := outcome_names(player.matchup.scenario)):
        raise UserError(f"--outcome: unknown outcome '{outcome}'. {suggest(outcome, names)}")
    found: list[int] = []
    end = first + max(SEARCH_LIMIT, count)
    for start in range(first, end, _SEARCHED_AT_ONCE):
        rows = player.play(range(start, min(start + _SEARCHED_AT_ONCE, end)))
        found += [row["seed"] for row in rows if row["outcome"] == outcome]
        if len(found) >= count:
            return found[:count]
    tried = f"of seeds {first} to {end - 1} end in {outcome}"
    if not found:
        raise UserError(f"--outcome: none {tried}")
    warn(f"only {len(found)} {tried}")
    return found


def _play(player: Player, seed: int, as_bag: bool) -> tuple[Row, Callable[[Path], None]]:
    """An episode's row, and the function that writes its recording."""
    if as_bag:
        row, footage = footage_of(player, seed)
        return row, functools.partial(write_footage, footage=footage)
    row, frames, fps = film(player, seed)
    return row, functools.partial(write_video, frames=frames, fps=fps)


def record(
    player: Player, seeds: Sequence[int], out: Path, label: str
) -> Iterator[tuple[Path, Row]]:
    """Write a file for each seed. ``out`` is a folder, or a file name that gains the seeds."""
    is_file = names_a_file(out)
    for seed in seeds:
        row, write = _play(player, seed, is_file and out.suffix.lower() == BAG_SUFFIX)
        if is_file:
            path = out if len(seeds) == 1 else out.with_stem(f"{out.stem}_{seed}")
            write(path)
        else:
            path = add_to_folder(out / f"seed_{seed}_{row['outcome']}.mp4", label, write)
        yield path, row
