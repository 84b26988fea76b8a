"""``f110-sb3 harden``."""

from argparse import Namespace
from pathlib import Path

from f110_sb3.commands.common import print_rows, seeds_of
from f110_sb3.config import trust
from f110_sb3.config.layers import parse_assignments
from f110_sb3.engine.scenario.load import load_request
from f110_sb3.evaluation import tables
from f110_sb3.evaluation.matchup import find_zip
from f110_sb3.models.params import check_params
from f110_sb3.store.files import write_text
from f110_sb3.store.folders import holding
from f110_sb3.tuning import harden


@trust.command()
def run(options: Namespace) -> None:
    overrides = parse_assignments(options.set)
    if options.timesteps:
        overrides["experiment.timesteps"] = options.timesteps
    request = load_request(options.scenario, overrides, check_params=check_params)
    harden.require_hardenable(request.scenario)
    folder = options.out or Path("runs/harden")
    attacker = find_zip(options.attacker) if options.attacker else None
    with holding(folder):
        scenario = harden.claim(folder, request, attacker)
        print(f"Hardening in {folder}. The same command continues it.", flush=True)
        hardening = harden.Hardening(scenario, folder, options.allow_plugins)
        hardening.train(options.rounds, lambda text: print(text, flush=True))
        print("Scoring each defender, and searching it for failures", flush=True)
        rows = hardening.table(options.rounds, seeds_of(options), options.budget)
        write_text(folder / "table.md", tables.markdown(rows))
        write_text(folder / "table.csv", tables.as_csv(rows))
    print_rows(rows)
