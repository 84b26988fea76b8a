"""The learning curves and the outcomes of groups of runs."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from f110_sb3.evaluation import figures
from f110_sb3.evaluation.compare.runs import Groups, Result
from f110_sb3.evaluation.intervals import Median, median_over_seeds, wilson

_LINE_STYLES = ("-", "--", ":")
_COLOURS = 10


def median_curve(runs: list[Result], unit: str) -> tuple[NDArray, Median]:
    """Only where every seed has data, at the points where the shortest run was evaluated."""
    times = [getattr(run.curve, unit) for run in runs]
    x = min(times, key=lambda own: own[-1])
    x = np.union1d(x[x >= max(own[0] for own in times)], x[-1:])
    rates = []
    intervals = []
    for run, own in zip(runs, times, strict=True):
        episodes = run.settings["training.eval_episodes"]
        rates.append(np.interp(x, own, run.curve.success_rate))
        intervals.append([wilson(rate * episodes, episodes) for rate in rates[-1]])
    return x, median_over_seeds(rates, intervals)


def plot_curves(groups: Groups, path: Path) -> None:
    figure, axes = figures.panels(1, 2, 5.6, 4.4)
    for one, unit in zip(axes, ("timesteps", "seconds"), strict=True):
        for index, (label, runs) in enumerate(groups.items()):
            x, median = median_curve(runs, unit)
            colour = f"C{index}"
            style = _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
            name = figures.plain(f"{label} (n={len(runs)})") if one is axes[0] else None
            one.plot(x, median.value, marker=".", color=colour, linestyle=style, label=name)
            one.fill_between(x, median.low, median.high, color=colour, alpha=0.12, linewidth=0)
        one.set(xlabel=unit, xlim=(0, None))
        one.set(ylabel="median success rate in evaluation", ylim=(-0.02, 1.02))
    axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend(loc="outside lower center", ncols=min(len(groups), 3), frameon=False)
    figures.save(figure, path)


def plot_outcomes(groups: Groups, path: Path) -> None:
    figure, (axes,) = figures.panels(1, 1, 10, 1.6 + 0.4 * len(groups))
    names = dict.fromkeys(name for runs in groups.values() for name in runs[0].report.outcomes)
    left = np.zeros(len(groups))
    for name in names:
        shares = [
            np.mean([run.report.outcomes.get(name, 0) / run.report.episodes for run in runs])
            for runs in groups.values()
        ]
        axes.barh([figures.plain(label) for label in groups], shares, left=left, label=name)
        left += shares
    axes.set(xlabel="share of unseen episodes", xlim=(0, 1))
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    figures.save(figure, path)
