"""``f110-sb3 train``."""

from argparse import Namespace

from f110_sb3.api.train import train
from f110_sb3.callbacks.base import Status
from f110_sb3.config.layers import parse_assignments
from f110_sb3.training.result import Interrupted, TrainedRun


def _work_done(trained: TrainedRun) -> str:
    return (
        f"{trained.timesteps:,} steps and {trained.episodes:,} episodes in {trained.seconds:.0f} s"
    )


def run(options: Namespace) -> None:
    try:
        trained = train(
            options.scenario,
            algo=options.algo,
            timesteps=options.timesteps,
            episodes=options.episodes,
            seed=options.seed,
            out=options.out,
            overrides=parse_assignments(options.set),
            resume=options.resume,
            checkpoint=options.checkpoint,
            wandb=options.wandb,
            render=options.render,
            allow_plugins=options.allow_plugins,
        )
    except Interrupted as interruption:
        saved = interruption.run
        again = f"f110-sb3 train --resume {saved.folder}"
        print(f"Saved after {_work_done(saved)}. Continue with: {again}")
        return
    ending = "Stopped early" if trained.status == Status.STOPPED_EARLY else "Finished"
    print(f"{ending}: {_work_done(trained)}.")
    won = f"won {trained.best_rate:.1%}"
    if trained.strict_evaluations:
        won += " strictly"
    print(f"best_model.zip {won} on the seeds that chose it. For a figure to report:")
    print(f"  f110-sb3 evaluate {trained.folder}")
