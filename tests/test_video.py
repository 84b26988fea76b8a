from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from support import cli, drive, read_json, room, sets, tiny, world, write_map

import f110_sb3
from f110_sb3.config import algorithms
from f110_sb3.render import painter
from f110_sb3.render.scene import Scene
from f110_sb3.task.roles import EGO

BRIEF = "--set=environment.max_steps=30"


def frames(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return [np.frombuffer(data, np.uint8).reshape(height, width, 3) for data in reader]


def test_up_is_up_and_the_drawn_car_touches_the_drawn_wall():
    free = np.zeros((100, 100), bool)
    free[:40], free[:, :40] = True, True  # an L: along +x, and up +y
    env = f110_sb3.parallel_env(
        overrides={"environment.map": write_map(free)}, render_mode="rgb_array"
    )
    env.reset(options={"poses": [[3, 1, np.pi / 2], [1, 1, np.pi]]})
    assert drive(env, [(0, 0.5), (0, 0)])[4]["car_0"]["outcome"] == "self_crash"
    frame, camera = env.render(), painter.Painter(env.arena.scenario).camera(Scene.of(env.batch))
    (x, y), (_, wall), above, below, upright = (
        camera(np.array([[3, 1.6], [3, 2], [3, 3], [4.5, 1], [1.7, 3.8]])) / 2
    ).astype(int)
    assert wall < y
    assert tuple(frame[above[1], above[0]]) == painter.OUTSIDE
    assert tuple(frame[below[1], below[0]]) == tuple(frame[upright[1], upright[0]]) == painter.ROAD
    assert tuple(frame[y, x]) == painter.COLOURS[EGO]
    assert frame[wall:y, x, 0].min() > 200, "no road shows between the car and the wall"


@pytest.mark.slow
def test_two_episodes_of_a_normalised_model_are_two_playable_files(trained, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("PATH", "")
    folder = trained("ppo", "--set=agents.car_0.params.normalize=true")
    assert cli("record", folder, "--episodes=2", "--seed=5", "--out=clip.mp4", BRIEF) == 0
    first, second = frames("clip_5.mp4"), frames("clip_6.mp4")
    assert len(first) == len(second) == 0.3 * 20 + 1.5 * 20
    assert abs(first[0].astype(int) - second[0]).max() > 100
    assert abs(first[-1].astype(int) - first[-20]).mean() < 0.5


@pytest.mark.slow
def test_a_recurrent_policys_second_video_is_the_same_alone(trained):
    folder = trained("recurrent_ppo")
    assert cli("record", folder, "--episodes=2", "--seed=1", "--out=both.mp4", BRIEF) == 0
    assert cli("record", folder, "--seed=2", "--out=alone.mp4", BRIEF) == 0
    assert np.array_equal(frames("both_2.mp4"), frames("alone.mp4"))


@pytest.mark.slow
def test_two_policies_recorded_into_one_folder_are_both_kept():
    for policy in ("cut_in", "random", "cut_in"):
        assert cli("record", policy, "--out=both", BRIEF) == 0
    names = sorted(path.name for path in Path("both").iterdir())
    assert names == ["seed_1000000_timeout.mp4", "seed_1000000_timeout_random.mp4"]


@pytest.mark.slow
def test_a_case_and_its_escape_are_recorded(capsys):
    starts = {"environment.spawn_points": [[1.2, 0, 0], [0, 0, 0]]}
    overrides = starts | {"agents.car_1.algorithm": "pure_pursuit"}
    (case,) = f110_sb3.falsify(overrides=overrides, episodes=1, kinds=["rear_end"]).cases
    assert cli("record", case, "--out=case.mp4") == 0
    assert cli("record", case, "--escape", "--out=escape.mcap") == 0
    assert capsys.readouterr().out.splitlines() == [
        "case.mp4: seed 1000000, rear_end",
        "escape.mcap: seed 1000000, no failure",
    ]
    seconds = read_json(case)["seconds"] + 1.5
    assert len(frames("case.mp4")) == pytest.approx(20 * seconds, abs=1)
    assert cli("record", case, "--episodes=2") == 2


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", algorithms.names())
def test_every_algorithm_records(algorithm, trained):
    assert (
        cli("record", trained(algorithm), "--out=clip.mp4", "--set=environment.max_steps=10") == 0
    )
    assert imageio_ffmpeg.count_frames_and_secs("clip.mp4")[0] == 32


@pytest.mark.slow
def test_episodes_can_be_picked_by_outcome(capsys):
    assert cli("record", "parked", "--outcome=collision", "--out=clip.gif") == 0
    assert "collision" in capsys.readouterr().out
    assert Image.open("clip.gif").n_frames > 10
    for flags, message in (
        (["--outcome=target_crash"], "none of seeds"),
        (["--out=x.avi"], ".mp4 or .gif"),
    ):
        assert cli("record", "parked", *flags) == 2
        assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_fresh_clone_records_the_shipped_attacker():
    assert cli("record", "--scenario=gaplock", BRIEF) == 0
    assert len(list(Path("videos").rglob("*.mp4"))) == 1


@pytest.mark.slow
def test_human_mode_and_live_training_draw_to_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    env, same = (gymnasium.make("F110Gaplock-v0", render_mode=m) for m in ("human", "rgb_array"))
    env.reset(seed=0)
    same.reset(seed=0)
    assert np.array_equal(
        pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), same.render()
    )
    env.close()
    flips = []
    monkeypatch.setattr(pygame.display, "flip", lambda: flips.append(1))
    assert cli("train", *tiny(timesteps=64), "--render", *sets({"experiment.name": "live"})) == 0
    assert flips


@pytest.mark.parametrize(("steer", "side"), [(0.3, 1), (-0.3, -1)])
def test_a_frame_shows_the_defenders_command_as_an_arc_and_as_a_bar(steer, side):
    env = world(write_map(room(20, 20)), [[9, 10, 0], [10, 10, 0]])
    drive(env, [(0, 0), (steer, 3.0)], steps=1)
    scene = Scene.of(env.batch)
    frame = painter.Painter(env.arena.scenario).paint(scene, scene.states[None, :, :2])
    rows, columns = np.nonzero((frame == painter.COMMAND).all(axis=2))
    in_view = columns > 250
    assert side * (270 - rows[in_view]).mean() > 20, "up is the car's left"
    assert side * (117 - columns[rows == 468]).mean() > 25
