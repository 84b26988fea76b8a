"""``f110-sb3 falsify``."""

import shlex
import sys
from argparse import Namespace

from f110_sb3.api.falsify import Falsification, falsify
from f110_sb3.commands.printing import print_table
from f110_sb3.config.layers import parse_assignments
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.trees import leaves
from f110_sb3.drivers.table import PROCESS
from f110_sb3.search.campaign import REPORT_NAME
from f110_sb3.search.report import SearchReport, nearest_miss, verdict_in_words
from f110_sb3.search.search import DEFAULT_BUDGET


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _print_figures(report: SearchReport) -> None:
    threat = report["threat_model"]
    print(
        f"{report['broken']} of {report['episodes']} starts broken by {report['method']} search, "
        f"with {report['moves']} moves and at most {report['budget']:,} calls each.\n"
        f"The attacker drives at {threat['min_speed']:g} to {threat['max_speed']:g} m/s and "
        f"decides at {threat['decision_rate']:g} Hz."
    )
    rows = []
    for kind, count in report["failures"].items():
        median = report["median_calls"][kind]
        rows.append((kind, count, "-" if median is None else f"{median:,.0f}"))
    print_table(["failure", "starts", "median calls"], rows)
    if alone := [row for row in report["rows"] if row["fails_alone"]]:
        print(
            f"From {len(alone)} of the starts, which were not searched, it fails with no attacker "
            f"(seed {alone[0]['seed']}: {alone[0]['fails_alone']})."
        )
    if miss := nearest_miss(report):
        print(miss)


def _print_weaknesses(result: Falsification) -> None:
    for number, weakness in enumerate(result.groups, 1):
        print(f"{number}. {weakness['description']}: {weakness['starts']} of the starts")
        print(f"   {result.folder / weakness['example']}")
        if words := verdict_in_words(weakness):
            print(f"   {words}")


def _print_next_steps(result: Falsification, folder: str) -> None:
    values = (value for _, value in leaves(result.to_dict()["scenario"]["agents"]))
    has_code = any(is_plugin(value) or value == PROCESS for value in values)
    permission = " --allow-plugins" if has_code else ""
    print("A search sees the future: a case shows that a failure exists, not that it is likely.")
    print(f"Watch a case: f110-sb3 record CASE{permission}")
    print(f"Test a fix:   f110-sb3 replay {folder}{permission}")


def run(options: Namespace) -> None:
    result = falsify(
        options.scenario,
        overrides=parse_assignments(options.set),
        episodes=options.episodes,
        seed=options.seed,
        budget=options.budget or DEFAULT_BUDGET,
        kinds=options.kinds,
        method=options.method,
        moves=options.moves,
        near=options.near,
        allow_plugins=options.allow_plugins,
        verdicts=options.verdicts,
        seconds=options.seconds,
        out=options.out,
        say=_say,
    )
    _print_figures(result.to_dict())
    _print_weaknesses(result)
    folder = shlex.quote(str(result.folder))
    if not result.finished:
        print(f"The time ran out. To go on, repeat the command with --out {folder}")
    if result.broken:
        _print_next_steps(result, folder)
    elif all(row["fails_alone"] for row in result.rows):
        print("The defender must first drive by itself. `f110-sb3 check` may say why it does not.")
    else:
        print("No failure was found within this budget. That does not show that there is none.")
    print(f"Wrote {result.folder / REPORT_NAME}")
