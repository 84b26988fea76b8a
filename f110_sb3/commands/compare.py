"""``f110-sb3 compare``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import seeds_of
from f110_sb3.evaluation.compare.report import compare


def run(options: Namespace) -> None:
    out = options.out or Path("comparison")
    print(compare(options.runs, seeds_of(options), out, options.allow_plugins))
    print(f"Wrote curves.png, outcomes.png, table.md and table.csv in {out}")
