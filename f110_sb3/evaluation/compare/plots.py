"""The learning curves and the outcomes of groups of runs."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from numpy.typing import NDArray

from f110_sb3.evaluation import figures
from f110_sb3.evaluation.compare.runs import Groups, ScoredRun
from f110_sb3.evaluation.intervals import Median, median_over_seeds, wilson

UNITS = ("timesteps", "seconds")
SUFFIXES = (".png", ".svg", ".pdf")
_LINE_STYLES = ("-", "--", ":")
_COLOURS = 10


def median_curve(runs: list[ScoredRun], unit: str) -> tuple[NDArray, Median]:
    """The median rate of wins against ``unit``, wherever every seed has a value.

    A run that stopped early keeps its last value. Else the quickest seed would end the curve, and
    hide the slow ones.
    """
    times = [getattr(run.curve, unit) for run in runs]
    ends = [own[-1] for run, own in zip(runs, times, strict=True) if not run.stopped_early]
    end = min(ends, default=max(own[-1] for own in times))
    x = np.unique(np.concatenate(times))
    x = np.union1d(x[(x >= max(own[0] for own in times)) & (x <= end)], [end])
    rates = []
    intervals = []
    for run, own in zip(runs, times, strict=True):
        rates.append(np.interp(x, own, run.curve.win_rate))
        episodes = np.interp(x, own, run.curve.episodes)
        intervals.append([wilson(rate * n, n) for rate, n in zip(rates[-1], episodes, strict=True)])
    return x, median_over_seeds(rates, intervals)


def _save(figure: Figure, stem: Path) -> None:
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        for suffix in SUFFIXES:
            figures.save(figure, stem.with_suffix(suffix))


def plot_curves(groups: Groups, threshold: float, stem: Path) -> None:
    figure, axes = figures.panels(1, 2, 5.6, 4.4)
    handles: list[Any] = []
    labels = []
    for index, (label, runs) in enumerate(groups.items()):
        colour = f"C{index}"
        style = _LINE_STYLES[index // _COLOURS % len(_LINE_STYLES)]
        for one, unit in zip(axes, UNITS, strict=True):
            x, median = median_curve(runs, unit)
            marker = "o" if len(x) == 1 else None
            (line,) = one.plot(x, median.value, color=colour, linestyle=style, marker=marker)
            band = one.fill_between(x, median.low, median.high, color=colour, alpha=0.15, lw=0)
        handles.append((band, line))
        seeds = "1 seed" if len(runs) == 1 else f"{len(runs)} seeds"
        labels.append(figures.plain(f"{label} ({seeds}; {median.confidence:.0%} for new seeds)"))

    strict = all(run.report.strict_success_rate is not None for rs in groups.values() for run in rs)
    for one, name in zip(axes, ("training steps", "training time (s)"), strict=True):
        one.axhline(threshold, color="0.4", linestyle=":", linewidth=1)
        one.set(xlabel=name, xlim=(0, None), ylim=(-0.02, 1.02))
        one.set_ylabel("strict wins in evaluation" if strict else "wins in evaluation")
        one.yaxis.set_major_formatter(PercentFormatter(1))
    axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    key = (
        "Line: the median seed. Band: a 95% interval for the median of these models, with its "
        f"confidence for new seeds below. Dotted: {100 * threshold:g}%."
    )
    columns = min(len(groups), 2)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False, title=key
    )
    _save(figure, stem)


def plot_outcomes(groups: Groups, stem: Path) -> None:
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
    _save(figure, stem)
