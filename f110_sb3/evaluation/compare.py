"""Comparing run folders: seeds grouped, curves with intervals, and a table on unseen episodes."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from f110_sb3.config.layers import flatten
from f110_sb3.config.yaml_io import read_yaml
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation import figures, tables
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.intervals import mean_interval, wilson
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.storage import write_text

MILESTONE = 0.9
_INCIDENTAL = ("experiment.seed", "wandb.", "rendering.", "training.threads", "training.log_every")
_INCIDENTAL += ("training.checkpoint_seconds", "training.keep_checkpoints")  # type: ignore[assignment]


@dataclass
class Result:
    settings: dict[str, Any]
    """The scenario, flattened."""
    algorithm: str
    curve: NDArray
    """(evaluations, 3): timesteps, seconds, success rate."""
    report: dict[str, Any]

    @property
    def identity(self) -> dict[str, Any]:
        return {k: v for k, v in self.settings.items() if not k.startswith(_INCIDENTAL)}


def find_runs(folders: Sequence[Path]) -> list[Path]:
    runs = []
    for folder in folders:
        found = [path.parent for path in sorted(folder.rglob("metrics.jsonl"))]
        if not found:
            raise UserError(f"{folder} is not a run folder and holds none")
        runs += found
    return list({run.resolve(): run for run in runs}.values())


def _curve(folder: Path) -> NDArray:
    path, points = folder / "metrics.jsonl", []
    # What follows the last newline is a row that a running or killed process has not finished.
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n")[:-1], 1):
        try:
            row = json.loads(line)
        except ValueError as error:
            raise UserError(f"{path}:{number}: not a row of metrics") from error
        if "eval/success_rate" in row:
            points.append((row["timesteps"], row["time/seconds"], row["eval/success_rate"]))
    return np.array(points).reshape(-1, 3)


def measure(folder: Path, seeds: Sequence[int], allow_plugins: bool) -> Result | None:
    curve = _curve(folder)
    if not len(curve):
        warn(f"{folder} has no evaluation yet, and is left out")
        return None
    matchup = open_matchup(str(folder), allow_plugins=allow_plugins)
    algorithm = matchup.scenario.agents[f"car_{matchup.cars[0]}"].algorithm.rpartition(":")[2]
    return Result(
        flatten(read_yaml(folder / "scenario.yaml")), algorithm, curve, score(matchup, seeds)
    )


def group(results: list[Result]) -> dict[str, list[Result]]:
    """Runs that differ only in seed, under labels that tell the groups apart."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(json.dumps(result.identity, sort_keys=True), []).append(result)
    by_label: dict[str, list[list[Result]]] = {}
    for runs in groups.values():
        by_label.setdefault(
            f"{runs[0].settings['experiment.name']} {runs[0].algorithm}", []
        ).append(runs)
    labelled: dict[str, list[Result]] = {}
    for label, alike in by_label.items():
        firsts = [runs[0].identity for runs in alike]
        keys = dict.fromkeys(key for first in firsts for key in first)
        differing = [key for key in keys if len({str(first.get(key)) for first in firsts}) > 1]
        for runs, first in zip(alike, firsts, strict=True):
            notes = [
                f" {key.rpartition('.')[2]}={str(first.get(key))[-24:]}" for key in differing[:3]
            ]
            name = label + "".join(notes)
            name += f" ({len(labelled) + 1})" if name in labelled else ""
            labelled[name] = sorted(runs, key=lambda run: run.settings["experiment.seed"])
    return labelled


def _row(label: str, runs: list[Result]) -> dict[str, Any]:
    rates = [run.report["success_rate"] for run in runs]
    mean, half = mean_interval(np.array(rates))
    interval = [max(float(mean - half), 0.0), min(float(mean + half), 1.0)]
    strict: list[Any] = [run.report.get("strict_success_rate") for run in runs]
    reached = [next((t for _, t, rate in run.curve if rate >= MILESTONE), np.inf) for run in runs]
    soon = float(statistics.median(reached))
    return {
        "group": label,
        "seeds": [run.settings["experiment.seed"] for run in runs],
        "success_by_seed": rates,
        "median_success": statistics.median(rates),
        "success_interval": interval if len(runs) > 1 else runs[0].report["success_interval"],
        "median_strict_success": None if None in strict else statistics.median(strict),
        "timesteps": int(statistics.median(run.curve[-1, 0] for run in runs)),
        "seconds": round(statistics.median(run.curve[-1, 1] for run in runs)),
        "seconds_to_90": round(soon) if np.isfinite(soon) else None,
    }


def _car_rows(label: str, runs: list[Result]) -> list[dict[str, Any]]:
    rows = []
    for name, first in runs[0].report.get("cars", {}).items():
        row = {"group": label, "car": name, "role": first["role"]}
        for key in ("success_rate", "crash_rate", "pace", "mean_lap_time"):
            values = [v for run in runs if (v := run.report["cars"][name][key]) is not None]
            row[key] = statistics.mean(values) if values else None
        rows.append(row)
    return rows


def _plot_curves(groups: dict[str, list[Result]], path: Path) -> None:
    figure, axes = figures.panels(1, 2, 5.6, 4.4)
    for column, (one, unit) in enumerate(zip(axes, ("timesteps", "seconds"), strict=True)):
        for index, (label, runs) in enumerate(groups.items()):
            # Only where every seed has data, at the points where the shortest run was evaluated.
            x = min((run.curve[:, column] for run in runs), key=lambda values: values[-1])
            rates = np.array([np.interp(x, run.curve[:, column], run.curve[:, 2]) for run in runs])
            mean, half = mean_interval(rates)
            low, high = mean - half, mean + half
            if len(runs) == 1:
                count = runs[0].settings["training.eval_episodes"]
                low, high = np.array([wilson(round(rate * count), count) for rate in mean]).T
            name = figures.plain(f"{label} (n={len(runs)})") if column == 0 else None
            one.plot(
                x,
                mean,
                marker=".",
                color=f"C{index}",
                linestyle=("-", "--", ":")[index // 10 % 3],
                label=name,
            )
            one.fill_between(
                x, low.clip(0, 1), high.clip(0, 1), color=f"C{index}", alpha=0.12, linewidth=0
            )
        one.set(
            xlabel=unit, ylabel="success rate in evaluation", ylim=(-0.02, 1.02), xlim=(0, None)
        )
    axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(loc="outside lower center", ncols=min(len(groups), 3), frameon=False)
    figures.save(figure, path)


def _plot_outcomes(groups: dict[str, list[Result]], path: Path) -> None:
    figure, (axes,) = figures.panels(1, 1, 10, 1.6 + 0.4 * len(groups))
    names = dict.fromkeys(name for runs in groups.values() for name in runs[0].report["outcomes"])
    left = np.zeros(len(groups))
    for name in names:
        shares = [
            np.mean([run.report["outcomes"].get(name, 0) / run.report["episodes"] for run in runs])
            for runs in groups.values()
        ]
        axes.barh([figures.plain(label) for label in groups], shares, left=left, label=name)
        left += shares
    axes.set(xlabel="share of unseen episodes", xlim=(0, 1))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    figures.save(figure, path)


def compare(
    folders: Sequence[Path], seeds: Sequence[int], out: Path, allow_plugins: bool = False
) -> str:
    """Write the plots and tables into ``out``. Returns the Markdown."""
    results = [measure(folder, seeds, allow_plugins) for folder in find_runs(folders)]
    groups = group([result for result in results if result is not None])
    if not groups:
        raise UserError("none of these runs has been evaluated yet")
    rows = [_row(label, runs) for label, runs in groups.items()]
    cars = [row for label, runs in groups.items() for row in _car_rows(label, runs)]
    text = f"Each run's best model on {len(seeds)} unseen episodes.\n\n{tables.markdown(rows)}"
    if cars:
        text += f"\n{tables.markdown(cars)}"
        write_text(out / "cars.csv", tables.as_csv(cars))
    write_text(out / "table.md", text)
    write_text(out / "table.csv", tables.as_csv(rows))
    _plot_curves(groups, out / "curves.png")
    _plot_outcomes(groups, out / "outcomes.png")
    return text
