"""``f110-sb3 record``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import matchup_of
from f110_sb3.config.paths import slug
from f110_sb3.evaluation.record import pick_seeds, record


def run(options: Namespace) -> None:
    matchup = matchup_of(options)
    seeds = pick_seeds(matchup, options.seed, options.episodes, options.outcome)
    out = options.out or Path("videos") / slug("_".join(Path(matchup.label).parts[-2:]))
    for path, row in record(matchup, seeds, out):
        print(
            f"{path}: seed {row['seed']}, {row['outcome']} after {row['steps']} steps", flush=True
        )
