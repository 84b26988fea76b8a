"""Train an attacker, evaluate it, and plot one episode: python examples/train_and_plot.py"""

import argparse
from pathlib import Path

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import f110_sb3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--timesteps", type=int, default=100_000)
parser.add_argument("--episodes", type=int, default=200)
parser.add_argument("--out", type=Path, help="the run folder (default: a new one under runs/)")
options = parser.parse_args()

run = f110_sb3.train("gaplock", algo="td3", timesteps=options.timesteps, out=options.out)
report = f110_sb3.evaluate(run.folder, episodes=options.episodes, trajectories=True)
print(f"{report.strict_success_rate:.1%} strict wins in {report.episodes} unseen episodes")

episode = report.trajectories[0]
figure = Figure((10, 3), layout="constrained")
axes = figure.subplots()
for car, (role, colour) in enumerate([("attacker", "tab:orange"), ("defender", "tab:blue")]):
    x, y = episode.states[:, car, :2].T
    axes.plot(x, y, "o-", color=colour, markevery=[-1], label=role)
axes.add_collection(LineCollection(list(episode.track.walls()), colors="black"), autolim=False)
axes.set(xlabel="x (m)", ylabel="y (m)", ylim=(-1.5, 1.5), aspect="equal")
axes.set_title(f"Seed {episode.seed}: {episode.outcome} after {episode.time[-1]:.1f} s")
axes.legend()
figure.savefig(run.folder / "episode.png")
print(f"Wrote {run.folder / 'episode.png'}")
