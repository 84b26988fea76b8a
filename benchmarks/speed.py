"""``make bench``: simulator, training and start-up speed. See docs/speed.md for the method."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from matplotlib.figure import Figure
from peer import peer_timer
from timing import COMMAND, timed

import f110_sb3
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.envs.choice import policy_spaces
from f110_sb3.envs.vec_env import BatchVecEnv
from f110_sb3.errors import Notice
from f110_sb3.models.build import build_model
from f110_sb3.models.params import check_params
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.tracking.stream import Stream
from f110_sb3.training.run import shared_learner

Timer = Callable[[float], float]
BEAMS = (108, 1080)
BATCHES = (1, 4, 16, 64, 256, 1024, 4096)
ROUNDS = 5


def _overrides(map_name: object, beams: int, threads: int | None = None) -> dict[str, Any]:
    environment = {"map": map_name, "lidar_beams": beams, "action_repeat": 1}
    return {"environment": environment, "training.threads": threads}


def _timer(step: Callable[[Any], object], worlds: int, shape: tuple[int, ...]) -> Timer:
    """Steps with random actions. Three simulated seconds pass first, so that resets are steady."""
    actions = np.random.default_rng(0).uniform(-1, 1, (97, *shape)).astype(np.float32)
    for count in range(300):
        step(actions[count % 97])

    def rate(seconds: float) -> float:
        count, start = 0, time.perf_counter()
        while (spent := time.perf_counter() - start) < seconds:
            step(actions[count % 97])
            count += 1
        return count * worlds / spent

    return rate


def batch_timer(
    map_name: object, beams: int, worlds: int = 256, threads: int | None = None
) -> Timer:
    env = f110_sb3.make_vec_env("gaplock", worlds, 0, _overrides(map_name, beams, threads))
    env.reset()
    return _timer(env.step, worlds, (worlds, 2))


def vector_timer(map_name: object, beams: int) -> Timer:
    env = gymnasium.make_vec("F110Gaplock-v0", 256, overrides=_overrides(map_name, beams, 2))
    env.reset(seed=0)
    return _timer(env.step, 256, (256, 2))


def single_timer(map_name: object, beams: int) -> Timer:
    env = gymnasium.make("F110Gaplock-v0", overrides=_overrides(map_name, beams))
    env.reset(seed=0)
    return _timer(lambda action: any(env.step(action)[2:4]) and env.reset(), 1, (2,))


def race(timers: dict[Any, Timer], seconds: float) -> dict[Any, float]:
    """Median rates over interleaved rounds, so that a slow spell hits every entry alike."""
    for timer in timers.values():
        timer(seconds / 4)
    rounds = [{name: timer(seconds) for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(rates[name] for rates in rounds) for name in timers}


def simulators(track: Path, options: argparse.Namespace) -> None:
    print(
        "\n| World steps a second | beams | rate | times f1tenth_gym |\n| --- | --- | --- | --- |"
    )
    for beams in BEAMS:
        timers = {"f1tenth_gym": peer_timer(options.peer, track, beams)} if options.peer else {}
        timers["Gymnasium env"] = single_timer(track, beams)
        timers["256 worlds, 1 thread"] = batch_timer(track, beams, threads=1)
        timers["256 worlds, 2 threads"] = batch_timer(track, beams, threads=2)
        timers["The same, from make_vec"] = vector_timer(track, beams)
        rates = race(timers, options.seconds)
        for name, rate in rates.items():
            ratio = f"{rate / rates['f1tenth_gym']:.1f}" if options.peer else "-"
            print(f"| {name} | {beams} | {rate:,.0f} | {ratio} |", flush=True)


def maps(track: Path, options: argparse.Namespace) -> None:
    choices = {"the benchmark map": track}
    if (ragged := options.maps / "f110_marl" / "e7_floor3_small.yaml").is_file():
        choices["e7_floor3_small"] = ragged
    for length in (100, 1000):
        spec = {
            "count": 1,
            "length": [length] * 2,
            "corners": [length // 17] * 2,
            "width": [2.2] * 2,
        }
        choices[f"generated, {length} m lap"] = {"generate": spec}
    print("\n| Map, 256 worlds | beams | µs a world step | relative |\n| --- | --- | --- | --- |")
    for beams in BEAMS:
        rates = race({k: batch_timer(v, beams) for k, v in choices.items()}, options.seconds / 2)
        for name, rate in rates.items():
            relative = rates["the benchmark map"] / rate
            print(f"| {name} | {beams} | {1e6 / rate:.2f} | {relative:.2f} |", flush=True)


def batches(track: Path, options: argparse.Namespace) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    print(
        f"\n| µs a world step | {' | '.join(map(str, BATCHES))} |\n|{' --- |' * (len(BATCHES) + 1)}"
    )
    for beams in BEAMS:
        rates = race({n: batch_timer(track, beams, n) for n in BATCHES}, options.seconds / 2)
        print(
            f"| {beams} beams | {' | '.join(f'{1e6 / r:.2f}' for r in rates.values())} |",
            flush=True,
        )
        axes.loglog(BATCHES, list(rates.values()), "o-", label=f"{beams} beams")
    axes.set_xticks(BATCHES, map(str, BATCHES), minor=False)
    axes.set(xlabel="worlds in the batch", ylabel="world steps a second")
    axes.grid(alpha=0.3)
    axes.legend()
    if options.plot:
        figure.savefig(options.plot, dpi=110)


def tyres(track: Path, options: argparse.Namespace) -> None:
    print("\n| Tyres, 256 worlds | physics steps a step | Pacejka's rate, of linear's |")
    print("| --- | --- | --- |")
    for repeat in (1, 10):
        timers = {}
        for tyre in ("linear", "pacejka"):
            own = {"environment.action_repeat": repeat, "environment.vehicle_params.tyre": tyre}
            env = f110_sb3.make_vec_env("gaplock", 256, 0, _overrides(track, 108) | own)
            env.reset()
            timers[tyre] = _timer(env.step, 256, (256, 2))
        rates = race(timers, options.seconds / 2)
        print(f"| 108 beams | {repeat} | {rates['pacejka'] / rates['linear']:.0%} |", flush=True)


def forks(track: Path, options: argparse.Namespace) -> None:
    print("\n| µs, 256 worlds | one step | forking one world into all |\n| --- | --- | --- |")
    batches = {"The reference task": {}}
    batches |= {f"The map above, {beams} beams": _overrides(track, beams) for beams in BEAMS}
    for name, overrides in batches.items():
        stepped, forked = (f110_sb3.make_vec_env("gaplock", 256, 0, overrides) for _ in range(2))
        stepped.reset()
        forked.reset()
        fork = functools.partial(forked.batch.fork, 0, np.arange(256))
        timers = {
            "step": _timer(stepped.step, 1, (256, 2)),
            "fork": _timer(lambda _, fork=fork: fork(), 1, ()),
        }
        rates = race(timers, options.seconds / 2)
        print(f"| {name} | {1e6 / rates['step']:.0f} | {1e6 / rates['fork']:.0f} |", flush=True)


class NullVecEnv(BatchVecEnv):
    """Gives the same random observations for ever, at no cost."""

    render_mode = None

    def reset(self) -> Any:
        shape = (self.num_envs, *(self.observation_space.shape or ()))
        self._seen = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
        return self._seen.copy()

    def step_wait(self) -> Any:
        count = self.num_envs
        return self._seen.copy(), self._seen[:, 0].copy(), np.zeros(count, bool), [{}] * count

    def close(self) -> None:
        """There is nothing to release."""


def training(track: Path, options: argparse.Namespace) -> None:
    print(
        "\n| Steps a second | null VecEnv | default training | ratio |\n| --- | --- | --- | --- |"
    )
    for algorithm in ("ppo", "td3"):
        steps = 2 * load_scenario(algorithm=algorithm).training.eval_every
        scenario = load_scenario(
            "gaplock", {"experiment.timesteps": steps}, algorithm, check_params
        )
        worlds = scenario.training.n_envs
        ours = []
        null = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                run = f110_sb3.train(algo=algorithm, timesteps=steps, out=folder, quiet=True)
            ours.append(run.timesteps / run.seconds)
            with borrowed_torch(1):
                env = NullVecEnv(worlds, *policy_spaces(scenario))
                model = build_model(*shared_learner(scenario), env, 0)
                model.set_logger(Stream())
                start = time.perf_counter()
                model.learn(steps)
                null.append(model.num_timesteps / (time.perf_counter() - start))
        real = statistics.median(ours)
        best = statistics.median(null)
        print(f"| {algorithm} | {best:,.0f} | {real:,.0f} | {real / best:.0%} |", flush=True)


def _seconds_to_first_step() -> float:
    """From starting `train` until it writes its first row of metrics."""
    with tempfile.TemporaryDirectory() as folder:
        metrics = Path(folder, "metrics.jsonl")
        command = [*COMMAND, "train", "--algo=td3", "--set=training.log_every=1", f"--out={folder}"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while not (metrics.is_file() and metrics.stat().st_size):
                if process.poll() is not None:
                    raise SystemExit("train ended before its first step")
                time.sleep(0.01)
            seconds = time.perf_counter() - start
            process.kill()
    return seconds


def startup(track: Path, options: argparse.Namespace) -> None:
    helps = [timed(["--help"]).seconds for _ in range(ROUNDS)]
    firsts = [_seconds_to_first_step() for _ in range(ROUNDS)]
    print(f"\n`--help`: {statistics.median(helps):.2f} s.", end=" ")
    print(f"First training step: {statistics.median(firsts):.1f} s.")


def time_to_win(track: Path, options: argparse.Namespace) -> None:
    if options.release is not None:
        script = Path(__file__).with_name("time_to_win.py")
        subprocess.run([sys.executable, script, "--release", options.release], check=True)


def main() -> None:
    every = (simulators, maps, batches, tyres, forks, training, startup, time_to_win)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a checkout of f1tenth_gym to time as well")
    parser.add_argument(
        "--maps", type=Path, default=Path("../shared/maps"), help="third-party maps"
    )
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release to race")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=0.6, help="length of one timing")
    parser.add_argument("--plot", type=Path, help="where to draw speed against batch size")
    options = parser.parse_args()
    track = options.maps / "racetracks" / "Spielberg" / "Spielberg_map.yaml"
    if not track.is_file():
        print(f"{track} is absent, so the built-in circuit is used.")
        track = Path(str(f110_sb3.__path__[0]), "zoo_configs", "maps", "circuit.yaml")
    warnings.simplefilter("ignore", Notice)
    for name in options.only:
        parts[name](track.resolve(), options)


if __name__ == "__main__":
    main()
