"""What training reports: its files, TensorBoard, W&B and the live display."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    COMMAND,
    ROOT,
    cli,
    read_csv,
    read_json,
    read_metrics,
    sets,
    tiny,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from f110_sb3.config import algorithms
from f110_sb3.tracking.sinks import MetricsFile


def test_the_run_folder_and_its_logs_agree(trained):
    folder = trained()
    record, episodes, metrics = (
        read_json(folder / "run.json"),
        read_csv(folder / "episodes.csv"),
        read_metrics(folder),
    )
    assert (record["format_version"], record["status"], record["episodes"]) == (
        1,
        "finished",
        len(episodes),
    )
    assert all(record[key] for key in ("command", "versions", "map_hash"))
    for row in episodes:
        parts = sum(float(value) for key, value in row.items() if key.startswith("reward/"))
        assert parts == pytest.approx(float(row["return"]), abs=1e-4)
    last = metrics[-1]
    assert last["outcomes/self_crash"] == sum(row["outcome"] == "self_crash" for row in episodes)
    assert last["rollout/ep_len_mean"] == pytest.approx(
        np.mean([int(row["steps"]) for row in episodes])
    )
    board = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("time/episodes")] == [
        row["timesteps"] for row in metrics
    ]
    assert board.Scalars("rollout/defender_success_rate")[-1].value == pytest.approx(
        last["rollout/defender_success_rate"]
    )


@pytest.mark.parametrize(("algorithm", "action"), [("ppo", "action_steer"), ("dqn", "action")])
def test_tensorboard_gets_histograms_of_lengths_returns_and_actions(algorithm, action, trained):
    episodes = read_csv(trained(algorithm) / "episodes.csv")
    board = EventAccumulator(str(trained(algorithm) / "tensorboard"), {"histograms": 0}).Reload()
    for name, column in (("episode_length", "steps"), ("episode_return", "return")):
        last = board.Histograms(f"histograms/{name}")[-1].histogram_value
        assert last.sum == pytest.approx(sum(float(row[column]) for row in episodes))
        assert sum(last.bucket) == len(episodes)
    actions = board.Histograms(f"histograms/{action}")[-1].histogram_value
    assert actions.num == 512
    assert -1 <= actions.min < actions.max <= (19 if algorithm == "dqn" else 1)


@pytest.mark.parametrize("algorithm", algorithms.names())
def test_every_logged_metric_is_in_the_glossary(algorithm, trained):
    glossary = (ROOT / "docs/metrics.md").read_text()
    for name in {name for row in read_metrics(trained(algorithm)) for name in row}:
        assert f"`{name}`" in glossary or f"`{name.rpartition('/')[0]}/<" in glossary


@pytest.mark.slow
@pytest.mark.parametrize("name", ["../x", "[/red]", "/etc/x"])
def test_a_name_stays_text_in_paths_and_in_the_live_display(name, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert cli("train", *tiny(timesteps=128), *sets({"experiment.name": name})) == 0
    printed = capsys.readouterr()
    assert name in printed.out
    assert "self_crash" in printed.out
    assert "warning" not in printed.err
    assert os.listdir() == ["runs"]
    assert len(list(Path("runs").glob("*/model.zip"))) == 1


@pytest.mark.slow
def test_a_failing_logger_warns_and_training_goes_on(capsys, monkeypatch):
    monkeypatch.setattr(MetricsFile, "metrics", lambda self, row: 1 / 0)
    assert cli("train", *tiny(), "--out", "run") == 0
    assert "without the metrics log" in capsys.readouterr().err
    assert read_json("run/run.json")["timesteps"] == 512


@pytest.mark.slow
def test_wandb_gets_config_metrics_episodes_and_video_and_sweep_arguments_are_taken():
    short = {"wandb.tags": ["my-tag"], "rendering.record_video": True, "environment.max_steps": 20}
    arguments = [*tiny(timesteps=64), *sets(short), "--agents.car_0.params.gamma=0.875"]
    done = subprocess.run(
        [*COMMAND, "train", "--wandb", "--out=run", *map(str, arguments)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "warning: " not in done.stderr
    (log,) = Path("run/wandb").glob("offline-run-*/*.wandb")
    for text in (
        "my-tag",
        "agents.car_0.params.gamma",
        "0.875",
        "episode/reward/forcing",
        "rollout/success_rate",
        "eval/video",
        "histograms/action_speed",
    ):
        assert text.encode() in log.read_bytes()
    assert list(log.parent.glob("files/media/videos/**/*.mp4"))
