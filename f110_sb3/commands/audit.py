"""``f110-sb3 audit``."""

import shlex
from argparse import Namespace
from pathlib import Path

from f110_sb3.auditing.measure import measure
from f110_sb3.auditing.page import render_page
from f110_sb3.commands.common import matchup_of, seeds_of
from f110_sb3.evaluation.intervals import span
from f110_sb3.storage import write_json, write_text
from f110_sb3.training.run_folder import new_folder


def _replay_command(options: Namespace, policy: str) -> str:
    words = ["f110-sb3", "record", policy, *(f"--set={assignment}" for assignment in options.set)]
    words += [
        f"--{flag}={value}" for flag in ("scenario", "algo") if (value := getattr(options, flag))
    ]
    return shlex.join(words + ["--allow-plugins"] * options.allow_plugins) + " --seed SEED"


def run(options: Namespace) -> None:
    matchup = matchup_of(options)
    if options.out is not None:
        options.out.mkdir(parents=True, exist_ok=True)  # fail now, not after the work

    def say(step: str) -> None:
        print(f"{step}...", flush=True)

    audit = measure(matchup, seeds_of(options), options.defender, options.map, say)
    audit["replay"] = _replay_command(options, matchup.label)
    folder = options.out or new_folder(Path("audits"), matchup.scenario.experiment.name)
    write_json(folder / "audit.json", audit)
    say("Plots and clips")
    write_text(folder / "audit.html", render_page(matchup, audit))
    for name in ("success", "strict_success"):
        print(f"{name}_rate {audit[f'{name}_rate']:.1%} ({span(audit[f'{name}_interval'])})")
    print(f"Wrote {folder / 'audit.html'} and audit.json")
