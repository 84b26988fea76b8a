"""``f110-sb3 evaluate``."""

from argparse import Namespace

from f110_sb3.api.evaluate import Evaluation, evaluate
from f110_sb3.commands.common import policy_arguments, policy_name
from f110_sb3.commands.printing import print_table
from f110_sb3.evaluation.intervals import span
from f110_sb3.evaluation.summary import CarFigures, Report, share_interval


def _print_counts(title: str, counts: dict[str, int], report: Report) -> None:
    total = report["episodes"]
    rows = []
    for name, count in counts.items():
        interval = share_interval(count, total, report["distinct_episodes"])
        rows.append((name, count, f"{count / total:.1%}", span(interval)))
    print_table([title, "count", "share", "95% interval"], rows)


def _car_row(name: str, car: CarFigures) -> list[object]:
    lap = "-" if car["mean_lap_time"] is None else f"{car['mean_lap_time']:.2f}"
    rates = [f"{car['success_rate']:.1%}", f"{car['crash_rate']:.1%}"]
    return [f"{name} ({car['role']})", *rates, f"{car['pace']:.2f}", car["laps"], lap]


def _print(result: Evaluation) -> None:
    report = result.to_dict()
    last = result.seed + result.episodes - 1
    print(f"{result.policy}: {result.episodes} episodes, seeds {result.seed} to {last}")
    _print_counts("outcome", result.outcomes, report)
    if result.failures:
        _print_counts("failure of the defender", result.failures, report)
    if result.cars:
        header = ["car", "success", "crashed", "pace m/s", "laps", "mean lap s"]
        print_table(header, [_car_row(name, car) for name, car in result.cars.items()])
    print(f"success rate {result.success_rate:.1%} ({span(result.success_interval)})")
    if result.strict_success_interval is not None:
        interval = span(result.strict_success_interval)
        print(f"strict success rate {result.strict_success_rate:.1%} ({interval})")
    if result.failures:
        print(f"failure rate {report['failure_rate']:.1%} ({span(report['failure_interval'])})")
    spread = f"{result.mean_return:.2f} (sd {report['std_return']:.2f})"
    print(f"return {spread}, {report['mean_steps']:.1f} steps an episode")


def run(options: Namespace) -> None:
    result = evaluate(
        policy_name(options),
        **policy_arguments(options),
        episodes=options.episodes,
        seed=options.seed,
        json=options.json,
        trajectories=options.trajectories or False,
    )
    _print(result)
