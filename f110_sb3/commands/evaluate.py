"""``f110-sb3 evaluate``."""

from argparse import Namespace

from f110_sb3.commands.common import matchup_of, print_table, seeds_of
from f110_sb3.evaluation.evaluate import evaluate
from f110_sb3.evaluation.intervals import span, wilson
from f110_sb3.storage import write_json


def run(options: Namespace) -> None:
    seeds = seeds_of(options)
    report = evaluate(matchup_of(options), seeds)
    count = report["episodes"]
    print(f"{report['policy']}: {count} episodes, seeds {seeds[0]} to {seeds[-1]}")
    print_table(
        ["outcome", "count", "share", "95% interval"],
        [(k, n, f"{n / count:.1%}", span(wilson(n, count))) for k, n in report["outcomes"].items()],
    )
    rows = [
        (
            f"{name} ({car['role']})",
            f"{car['success_rate']:.1%}",
            f"{car['crash_rate']:.1%}",
            f"{car['pace']:.2f}",
            car["laps"],
            f"{car['mean_lap_time']:.2f}" if car["laps"] else "-",
        )
        for name, car in report.get("cars", {}).items()
    ]
    if rows:
        print_table(["car", "success", "crashed", "pace m/s", "laps", "mean lap s"], rows)
    for name in ("success", "strict_success"):
        if f"{name}_rate" in report:
            rate, interval = report[f"{name}_rate"], span(report[f"{name}_interval"])
            print(f"{name.replace('_', ' ')} rate {rate:.1%} ({interval})")
    mean, deviation = report["mean_return"], report["std_return"]
    print(f"return {mean:.2f} (sd {deviation:.2f}), {report['mean_steps']:.1f} steps an episode")
    if options.json is not None:
        write_json(options.json, report)
