"""Measure `falsify`, and rewrite the tables of docs/results/search.md.

CHECKOUTS is the folder that benchmarks/controllers.py takes, with f1tenth_planning in it too.
Finished searches are kept, so the command continues after an interruption.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from controllers import CONTROLLERS, SPIELBERG, Published, locate, scenario
from pages import publish
from timing import Timing, timed

from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.evaluation.tables import markdown
from f110_sb3.store.files import write_json, write_text

Row = dict[str, str]
Written = dict[str, Any]
POSE_FOLLOWERS = {
    "planning_pursuit": Published(
        "f1tenth/f1tenth_planning, PurePursuitPlanner",
        "f1tenth_planning/f1tenth_planning/control/pure_pursuit/pure_pursuit.py:PurePursuitPlanner",
        SPIELBERG,
        {
            "params": {"waypoints": "$waypoints"},
            "controller": {"arguments": {"lookahead_distance": 0.8}},
        },
    ),
    "benchmarks_pursuit": Published(
        "BDEvan5/f1tenth_benchmarks, GlobalPurePursuit",
        "f1tenth_benchmarks/f1tenth_benchmarks/classic_racing/GlobalPurePursuit.py"
        ":GlobalPurePursuit",
        CONTROLLERS["benchmarks_ftg"].map,
        {
            "params": {"test_id": "attack", "use_centre_line": True},
            "controller": {"calls": [{"set_map": "$map_name"}], "ignore_imports": ["quadprog"]},
        },
    ),
}
BUILT_IN = {
    "ftg": "wall",
    "disparity_extender": "wall",
    "ftg_farthest": "wall",
    "ftg_smoothed": "wall",
    "ftg_ranged": "wall",
    "wall_follower": "wall",
    "ftg_braking": "stall",
    "pure_pursuit": "rear_end",
}
"""The kind that each is searched for."""


class Job(NamedTuple):
    name: str
    written: Written
    kind: str
    starts: int
    budget: int | None = None
    method: str = "tree"


class Outcome(NamedTuple):
    folder: Path
    report: dict[str, Any]
    timing: Timing

    @property
    def broken(self) -> str:
        alone = sum(row["fails_alone"] is not None for row in self.report["rows"])
        note = f" ({alone} fail alone)" if alone else ""
        return f"{self.report['broken']} of {self.report['episodes']}{note}"

    @property
    def calls(self) -> str:
        (median,) = self.report["median_calls"].values()
        return f"over {self.report['budget']:,}" if median is None else f"{median:,.0f}"


def search(job: Job, out: Path) -> Outcome:
    folder = out / f"{job.name}_{job.method}_{job.starts}"
    timing_file = folder / "timing.json"
    if not timing_file.is_file():
        source = out / f"{job.name}.yaml"
        write_text(source, dump_yaml(job.written))
        flags = [f"--kinds={job.kind}", f"--episodes={job.starts}", f"--method={job.method}"]
        if job.budget is not None:
            flags.append(f"--budget={job.budget}")
        command = ["falsify", f"--scenario={source}", *flags, "--no-verdicts", f"--out={folder}"]
        write_json(timing_file, timed(command))
    report = json.loads((folder / "falsify.json").read_bytes())
    return Outcome(folder, report, Timing(*json.loads(timing_file.read_bytes())))


def built_in(driver: str, environment: Written | None = None) -> Written:
    return {"environment": environment or {}, "agents": {"car_1": {"algorithm": driver}}}


def defaults(options: argparse.Namespace) -> Iterator[Row]:
    """With the default budget."""
    drivers = ("ftg", "disparity_extender", "ftg_braking", "pure_pursuit")
    jobs = {name: Job(name, built_in(name), BUILT_IN[name], 100) for name in drivers}
    public = CONTROLLERS["benchmarks_ftg"]
    jobs[public.title] = Job("benchmarks_ftg", scenario(public, options), "wall", 50)
    for title, job in jobs.items():
        outcome = search(job, options.out)
        yield {
            "Defender": title,
            "Failure": job.kind,
            "Starts broken": outcome.broken,
            "Median calls": outcome.calls,
            "Most calls": f"{max(row['calls'] for row in outcome.report['rows'] if row['case']):,}",
            "CPU seconds": f"{outcome.timing.cpu_seconds:.0f}",
        }


def methods(options: argparse.Namespace) -> Iterator[Row]:
    jobs = {name: Job(name, built_in(name), kind, 20, 10_000) for name, kind in BUILT_IN.items()}
    for name, public in (CONTROLLERS | POSE_FOLLOWERS).items():
        kind = "rear_end" if name in POSE_FOLLOWERS else "wall"
        jobs[public.title] = Job(name, scenario(public, options), kind, 10, 5_000)
    for title, job in jobs.items():
        row = {"Defender": title, "Failure": job.kind, "Budget": f"{job.budget:,}"}
        for method in ("tree", "random"):
            outcome = search(job._replace(method=method), options.out)
            row[f"{method.title()}: starts broken"] = outcome.broken
            row[f"{method.title()}: median calls"] = outcome.calls
        yield row


def braking(options: argparse.Namespace) -> Iterator[Row]:
    narrow = {"count": 16, "width": [1.2, 1.4], "extent": 20, "length": [45, 70]}
    tracks: dict[str, tuple[str, Written]] = {
        "corridor": ("The corridor", {}),
        "aut": ("aut", {"map": locate(CONTROLLERS["benchmarks_ftg"].map, options)}),
        "narrow": ("Generated, 1.2 to 1.4 m wide", {"map": {"generate": narrow}}),
        "real": ("The corridor, on f110_real", {"vehicle_params": {"preset": "f110_real"}}),
    }
    for name, (title, environment) in tracks.items():
        written = built_in("ftg_braking", environment)
        job = Job(f"braking_{name}_{options.depth}", written, "wall", 16, options.depth)
        outcome = search(job, options.out)
        misses = [row["nearest_miss"] for row in outcome.report["rows"] if row["nearest_miss"]]
        yield {
            "Track": title,
            "Budget": f"{job.budget:,}",
            "Starts broken": outcome.broken,
            "Calls in all": f"{sum(row['spent'] for row in outcome.report['rows']):,}",
            "Nearest miss": f"{min(misses):.3f} m" if misses else "",
        }


TABLES = {table.__name__: table for table in (defaults, methods, braking)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", metavar="CHECKOUTS", type=Path)
    parser.add_argument("--racetracks", type=Path, help="f1tenth_racetracks, if it is elsewhere")
    parser.add_argument("--out", type=Path, default=Path("runs/search"))
    parser.add_argument("--depth", type=int, default=100_000, help="budget against ftg_braking")
    parser.add_argument("--only", nargs="+", choices=TABLES, help="tables to measure")
    options = parser.parse_args()
    for name in options.only or TABLES:
        rows = list(TABLES[name](options))
        print(markdown(rows))
        publish("search.md", name, rows)


if __name__ == "__main__":
    main()
