import contextlib
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import SHARED, cli, drive, needs_shared, outcome, ring, room, world, write, write_map

import f110_sb3
from f110_sb3 import UserError, limits
from f110_sb3.config.schema.environment import Generate, MapOptions
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.sim.maps import load
from f110_sb3.sim.maps.generate import generate_track
from f110_sb3.sim.maps.line_files import read_points, read_raceline

MAPS = SHARED / "maps"
CIRCUITS = ["Spielberg/Spielberg", "Monza/Monza", "Mexico City/MexicoCity"]
SHAPE = np.pad(np.tri(30, 40, dtype=bool), 3)
GREY = Image.fromarray(SHAPE[::-1] * np.uint8(254))


def track(name, **options):
    return load.load_track(str(name), MapOptions(**options))


def transparent_walls():
    image = Image.new("RGBA", GREY.size, "white")
    image.putalpha(GREY.point(lambda value: 255 * (value > 0)))
    return image


@pytest.mark.parametrize(
    ("image", "meta"),
    [
        (GREY, {}),
        (GREY, {"image": "map.pgm"}),
        (GREY.point(lambda v: 242 * (v > 0)), {}),
        (GREY.point(lambda v: 255 * (v > 0)).convert("1"), {}),
        (GREY.convert("RGB"), {}),
        (GREY.convert("RGB").quantize(4), {}),
        (GREY.convert("LA"), {}),
        (Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), {}),
        (transparent_walls(), {}),
        (GREY.point(lambda v: 255 - v), {"negate": 1}),
        (GREY.point(lambda v: 254 if v else 205), {"free_thresh": 0.196, "unknown_key": [1]}),
        (GREY.point(lambda v: 0 if v else 100), {"mode": "raw"}),
        (GREY, {"mode": "scale"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*negate")
def test_every_kind_of_image_gives_the_same_pixels(image, meta):
    assert np.array_equal(track(write_map(image, **meta)).free, SHAPE)


def test_ascii_pgm_with_comments():
    name = write_map(GREY, image="map.pgm")
    values = " ".join(map(str, np.asarray(GREY).ravel()))
    write(
        "map.pgm", f"P2\n# CREATOR: map_saver\n{GREY.width} {GREY.height}\n# more\n255\n{values}\n"
    )
    assert np.array_equal(track(name).free, SHAPE)


def test_colour_is_the_plain_mean_and_the_128_rule_is_an_option():
    pixels = np.full((20, 30, 3), 255, np.uint8)
    pixels[:, :10] = (255, 255, 0)  # bright by luminance, 170 by the mean
    name = write_map(Image.fromarray(pixels))
    assert (track(name).free.sum(), track(name, wall_rule="f1tenth").free.sum()) == (400, 600)
    assert track(name, free_thresh=0.4).free.sum() == 600


def test_the_origins_yaw_turns_the_whole_map():
    name = write_map(room(10, 2), origin=[5, 5, np.pi / 2])
    env = world(name, [[4, 7, np.pi / 2], [4, 5.5, 0]], lidar_beams=3, lidar_fov=np.pi)
    assert env.scans[0] == pytest.approx([1, 8, 1], abs=1e-4)
    assert track(name).centerline.points[:, 0] == pytest.approx(4, abs=0.08)


def test_a_missing_image_falls_back_to_the_yamls_stem():
    name = write_map(SHAPE)
    write(name, Path(name).read_text().replace("map.png", "old.pgm"))
    with pytest.warns(Notice, match="using map.png"):
        assert np.array_equal(track(name).free, SHAPE)
    Path("map.png").unlink()
    with pytest.raises(UserError, match=r"old\.pgm"):
        track(name)


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ({"resolution": 0}, "resolution"),
        ({"resolution": None}, "resolution"),
        ({"origin": [0, 0]}, "origin"),
        ({"free_thresh": 0.9}, "above occupied_thresh"),
        ({"free_thresh": 0}, "no pixel is free"),
        ({"Negate": 1}, "'negate'"),
        ({"mode": "binary"}, "mode"),
    ],
)
def test_a_bad_map_file_is_explained(meta, message):
    with pytest.raises(UserError, match=f"map.yaml.*{message}"):
        track(write_map(SHAPE, **meta))


def test_damaged_and_oversized_images_are_refused(monkeypatch):
    name = write_map(ring())
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 1000)
    with pytest.raises(UserError, match="limit"):
        track(name, free_thresh=0.1234)
    monkeypatch.undo()
    image = Path(name).with_suffix(".png")
    image.write_bytes(image.read_bytes()[:200])
    with pytest.raises(UserError, match="not a whole image"):
        track(name)


def test_doubtful_maps_get_a_warning_every_time():
    inverted = write_map(np.pad(room(20, 2), 60), "inverted", negate=1)
    slam = write_map(
        Image.fromarray(np.pad(room(20, 2) * np.uint8(254), 60, constant_values=205)),
        "slam",
        free_thresh=0.25,
    )
    for _ in range(2):
        with pytest.warns(Notice, match="negate=false"):
            assert track(inverted).centerline is None
        with pytest.warns(Notice, match="unmapped grey"):
            assert track(slam).centerline.length > 15
    with warnings.catch_warnings(action="error"):
        assert track(inverted, negate=False).centerline.length > 15


def test_the_cache_follows_content_and_survives_damage(monkeypatch, tmp_path):
    monkeypatch.setattr("f110_sb3.sim.maps.track.cache_dir", lambda: tmp_path / "cache")
    first = track(write_map(ring()))
    assert track(write_map(ring(radius=5))).centerline.length < first.centerline.length - 5
    for cached in tmp_path.glob("cache/**/*.npz"):
        cached.write_bytes(b"PK")
    with pytest.warns(Notice, match="damaged"):
        track(write_map(ring()))
    monkeypatch.setattr(load, "_prepare", None)
    assert np.array_equal(track(write_map(ring(), "renamed")).segments, first.segments)


@pytest.mark.parametrize("wall", [None, 0.1])
def test_a_loop_is_found_between_the_walls_not_in_the_infield(wall):
    name = write_map(ring(wall=wall), origin=[-8.2, -8.2, 0])
    line = track(name).centerline
    assert line.closed
    assert np.hypot(*line.points.T) == pytest.approx(6, abs=0.12)
    turns = [
        np.diff(np.unwrap(np.arctan2(*track(name, reverse=r).centerline.points.T[::-1]))).sum()
        for r in (False, True)
    ]
    assert turns == pytest.approx([2 * np.pi, -2 * np.pi])


@pytest.mark.slow
def test_a_bent_corridor_with_a_pillar_is_followed_to_a_finish():
    free = np.zeros((400, 400), bool)
    free[:50], free[:, 350:] = True, True
    free[42:45, 100:103] = False
    changes = {"environment.map": write_map(free)}
    assert not track(changes["environment.map"]).centerline.closed
    rows = Player(open_matchup("absent", overrides=changes)).play(range(20))
    assert {row["outcome"] for row in rows} == {"target_finish"}


@pytest.mark.slow
def test_a_room_needs_poses():
    overrides = {"environment.map": write_map(room(8, 8))}
    with pytest.raises(UserError, match="spawn_points"):
        f110_sb3.parallel_env(overrides=overrides).reset()
    env = f110_sb3.parallel_env(
        overrides=overrides | {"environment.spawn_points": [[2, 2, 0], [5, 5, 1]]}
    )
    env.reset()
    assert env.car_states[:, [0, 1, 4]].tolist() == [[2, 2, 0], [5, 5, 1]]
    with pytest.raises(UserError, match="overlaps a wall"):
        f110_sb3.parallel_env(
            overrides=overrides | {"environment.spawn_points": [[0, 2, 0], [5, 5, 1]]}
        )


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3,4.25\n5,6",
        "\ufeff# x_m, y_m, w_tr_right_m\r\n1.5, 2, 1\r\n3, 4.25, 1\r\n\r\n5, 6, 1\r\n",
        "x,y,theta,velocity\n1.5,2,0,\n3,4.25,0,\n5,6,0,\n,,,\n",
        "# id\n# s_m; x_m; y_m\n0;1.5;2\n1;3;4.25\n2;5;6",
        'My track\n\n"Y (m)";"X (m)"\n2;1,5\n4,25;3\n6;5',
        "sep=;\n1,5;2\n3;4,25\n5;6",
        "x\ty\n1.5e0\t+2\n3.\t4.25\n5\t6",
        "1.5  2\n3  4.25\n5  6",
    ],
)
def test_centerline_spellings(text):
    assert read_points(write("c.csv", text)).tolist() == [[1.5, 2], [3, 4.25], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,nan", "c.csv:3"),
        ("x,y\n1,2\n3", "c.csv:3"),
        ("x,y\n1,2\n#DIV/0!,3\n4,5", "c.csv:3"),
        ("east,north\n1,2\n3,4", "c.csv:1"),
        ("x,y\n1,5,2,0\n3,0,4,25", "decimal commas"),
        ("x,y\n1,2", "two rows"),
    ],
)
def test_a_bad_centerline_names_its_line(text, message):
    with pytest.raises(UserError, match=message):
        read_points(write("c.csv", text))


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(text=st.text('xy0123.,;-e"# \t\n', max_size=40))
def test_any_centerline_text_gives_points_or_a_plain_error(text):
    with contextlib.suppress(UserError):
        points = read_points(write("c.csv", text))
        assert points.shape[1] == 2
        assert np.isfinite(points).all()


@pytest.mark.filterwarnings("ignore:.*less than half")
@pytest.mark.parametrize(
    "text",
    [
        "0;4;-1;0.5;0.1;2;0\n1;5;-1;0.25;0.2;3;1",
        ",s,x,y,psi,kappa,vx,ax\n0,0,4,-1,0.5,0.1,2,0\n1,1,5,-1,0.25,0.2,3,1",
        ",0,1,2,3,4,5,6\n0,0,4,-1,0.5,0.1,2,0\n1,1,5,-1,0.25,0.2,3,1",
        "Speed (m/s)\tY\tX\tyaw\ts\tax\tkappa\n2\t-1\t4\t0,5\t0\t0\t0,1\n3\t-1\t5\t0,25\t1\t1\t0,2",
        '"","s","x","y","psi","kappa","v","a",\n"pit","0","4","-1",".5",".1","2","0",\n'
        '"bend 1","1","5","-1",".25",".2","3","1",',
    ],
)
def test_a_raceline_is_read_by_its_header(text):
    table = read_raceline(write("line.csv", text))
    assert table.tolist() == [[0, 4, -1, 0.5, 0.1, 2, 0], [1, 5, -1, 0.25, 0.2, 3, 1]]


def test_a_raceline_needs_only_the_columns_that_are_asked_for():
    path = write("line.csv", "x,y,speed_kmh\n0,1,7\n2,3,9")
    assert read_raceline(path, ["y", "x"]).tolist() == [[1, 0], [3, 2]]
    with pytest.raises(UserError, match=r"line.csv:1: the header must name one column speed"):
        read_raceline(path, ["speed"])


def test_a_centerline_is_closed_with_or_without_its_first_point_repeated():
    name = write_map(ring(), "ring_map", origin=[-8.2, -8.2, 0])
    circle = 6 * np.exp(2j * np.pi * np.arange(101) / 100)
    for points, closed in ((circle, True), (circle[:-1], True), (circle[:30], False)):
        np.savetxt("ring_centerline.csv", np.c_[points.real, points.imag], delimiter=",")
        assert track(name).centerline.closed == closed
    np.savetxt("ring_centerline.csv", np.c_[circle.real, circle.imag] * 100, delimiter=",")
    with pytest.raises(UserError, match="does not lie in"):
        track(name)


def test_generated_tracks_are_seeded_and_within_their_ranges():
    spec, means = Generate(seed=5, length=(60, 90)), []
    for index in range(6):
        made = generate_track(spec, index)
        pixels = (made.to_image(made.centerline.points) / made.resolution).astype(int)
        widths = (
            2 * made.resolution * ndimage.distance_transform_edt(made.free)[tuple(pixels.T[::-1])]
        )
        assert 1.3 < widths.min() < widths.max() - 0.1 < 3.05
        assert 59 < made.centerline.length < 91
        means.append(widths.mean())
    assert np.ptp(means) > 0.5
    assert cli("tracks", "--seed", 5, "--count", 2, "--length", 60, 90) == 0
    exported, made = track("tracks/track_5_1.yaml"), generate_track(spec, 1)
    assert np.array_equal(exported.free, made.free)
    assert exported.centerline.length == pytest.approx(made.centerline.length, abs=0.1)


@pytest.mark.slow
def test_held_out_maps_are_evaluated_on_and_never_trained_on():
    changes = {"environment.map": {"pool": ["circuit"], "generate": {"count": 3}, "holdout": 0.5}}
    env = f110_sb3.make_vec_env(n_envs=30, seed=0, overrides=changes)
    env.reset()
    state = env.arena.states[0]
    assert {state.tracks[index].name for index in state.map} == {"circuit", "track_0_0"}
    rows = Player(open_matchup("parked", overrides=changes)).play(range(30))
    assert {row["map"] for row in rows} == {"track_0_1", "track_0_2"}
    replaced = load_scenario("gaplock_general", {"environment.map": ["circuit"], "curriculum": []})
    assert replaced.environment.map.size == 1


@pytest.mark.slow
def test_check_describes_draws_and_warns(capsys):
    assert cli("check", write_map(ring()), "--json", "--plot", "map_plot.png") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["centerline"]["closed"]
    assert "warning" not in printed.err
    assert np.asarray(Image.open("map_plot.png")).std() > 10
    reckless = ["--set=agents.car_1.params.speed=15", "--set=agents.car_0.reward.pressure.bonus=1"]
    assert cli("check", "gaplock", "--set=environment.map=circuit", "--json", *reckless) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["agents"]["car_1"]["params"]["speed"] == 15
    assert "crashes by itself" in printed.err
    assert "outweigh a win" in printed.err


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize("centerline", [None, "derive"])
@pytest.mark.parametrize("circuit", CIRCUITS)
def test_the_default_defender_laps_real_circuits(circuit, centerline):
    name = MAPS / f"racetracks/{circuit}_map.yaml"
    environment = {"map": name, "map_options": {"centerline": centerline}, "max_steps": 25_000}
    rows = Player(open_matchup("absent", overrides={"environment": environment})).play(range(3))
    assert [row["outcome"] for row in rows] == ["target_finish"] * 3
    assert rows[0]["cars"]["car_1"]["progress"] == pytest.approx(
        track(name).centerline.length, rel=0.01
    )


@pytest.mark.slow
@needs_shared
def test_line2_uses_its_annotations_and_either_wall_rule():
    name = MAPS / "f110_marl/line2/line2.yaml"
    for rule, width in (("ros", 2.5), ("f1tenth", 2.6)):
        env = world(
            name,
            [[0, -0.7, 0], [-9, -0.7, 0]],
            lidar_beams=3,
            lidar_fov=np.pi,
            map_options={"wall_rule": rule},
        )
        assert env.scans[0, [0, 2]].sum() == pytest.approx(width, abs=1e-3)
    env = world(name, None, spawn_points=["spawn_2", "spawn_1"], max_steps=5000)
    assert env.car_states[:, 0].tolist() == [-46.769, -48.2499]
    assert outcome(drive(env, [(0, 2), (0, 3)])) == "target_finish"
    assert env.car_states[1, 0] == pytest.approx(45.75, abs=0.05)


@pytest.mark.slow
@needs_shared
def test_the_other_shared_maps():
    with pytest.warns(Notice, match="'negate: 1' looks wrong"):
        track(MAPS / "f110_marl/line_map.yaml")
    with pytest.warns(Notice, match="unmapped grey"):
        assert track(MAPS / "f110_marl/e7_floor3_small.yaml").centerline.length > 100
    circle = track(MAPS / "f110_marl/circle_map.yaml").centerline
    assert circle.points.mean(axis=0) == pytest.approx([155.25, -154.75], abs=1)
    assert track(MAPS / "benchmarks/aut.yaml").centerline.length == pytest.approx(95.3, abs=0.2)
    raceline = track(
        MAPS / f"racetracks/{CIRCUITS[0]}_map.yaml", centerline="Spielberg_raceline.csv"
    )
    assert raceline.centerline.closed
    env = world(
        MAPS / "f110_marl/straight_corridor.yaml",
        [[0.2, 47, np.pi / 2], [0.2, 0, 0]],
        lidar_beams=3,
    )
    assert env.scans[0, 1] == pytest.approx(3, abs=1e-3)
    assert outcome(drive(env, [(0, 4), (0, 0)])) == "self_crash"
