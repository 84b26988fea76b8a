import numpy as np
import pytest
import shapely
from support import (
    SHARED,
    drive,
    needs_shared,
    outcome,
    place,
    read_csv,
    ring,
    room,
    world,
    write_map,
)

import f110_sb3
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.sim.maps.load import load_track

AWAY = [0.5, 0.5, 0]


def cast(segments, pose, angles, reach):
    """Every beam against every segment, in float64."""
    start, edge = segments[:, 0] - pose[:2], segments[:, 1] - segments[:, 0]
    dx, dy = np.cos(angles + pose[2])[:, None], np.sin(angles + pose[2])[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        cross = dx * edge[:, 1] - dy * edge[:, 0]
        distance = (start[:, 0] * edge[:, 1] - start[:, 1] * edge[:, 0]) / cross
        share = (start[:, 0] * dy - start[:, 1] * dx) / cross
    return (
        np.where((share >= 0) & (share <= 1) & (distance > 0), distance, reach)
        .min(1)
        .clip(0, reach)
    )


def body(x, y, yaw):
    box = shapely.affinity.rotate(shapely.box(-0.29, -0.155, 0.29, 0.155), yaw, use_radians=True)
    return shapely.affinity.translate(box, x, y)


def sides(polygon):
    points = np.array(polygon.exterior.coords)
    return np.stack([points[:-1], points[1:]], axis=1)


@needs_shared
def test_scans_match_f1tenth_gym():
    rows = np.array(
        [list(row.values()) for row in read_csv(SHARED / "reference/spielberg_scans.csv")], float
    )
    env = world(SHARED / "maps/racetracks/Spielberg/Spielberg_map.yaml", [AWAY, AWAY])
    errors = []
    for row in rows:
        place(env, [row[:3], [-80, -30, 0]])
        errors.append(abs(env.scans[0] - row[3:]))
    assert np.median(errors) < 0.05
    assert np.percentile(errors, 95) < 0.12


@pytest.mark.slow
@pytest.mark.parametrize(("beams", "fov"), [(8, 4.7), (40, 2.0), (108, 4.7), (1081, 6.283)])
def test_walls_and_cars_are_where_exact_geometry_puts_them(beams, fov):
    env = world(write_map(room(16, 6)), [AWAY, AWAY], lidar_beams=beams, lidar_fov=fov)
    for _, poses in enumerate(np.random.default_rng(1).uniform([1, 1, -4], [15, 5, 4], (25, 2, 3))):
        place(env, poses)
        segments = np.concatenate([sides(shapely.box(0, 0, 16, 6)), sides(body(*poses[1]))])
        expected = cast(segments, poses[0], np.linspace(-fov / 2, fov / 2, beams), 12)
        assert env.scans[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
def test_no_wall_is_missed_on_a_ragged_rotated_map():
    rng = np.random.default_rng(2)
    name = write_map(rng.random((500, 500)) > 0.003, origin=[500_000, -3, 0.7])
    track, env = load_track(name, MapOptions()), world(name, [AWAY, AWAY], lidar_beams=360)
    points = track.to_world(rng.uniform(1, 24, (12, 2)))
    errors = []
    for point in points[track.is_free(points)]:
        pose = np.array([*point, rng.uniform(-3, 3)])
        place(env, [pose, AWAY])
        errors.append(
            abs(env.scans[0] - cast(track.walls(), pose, np.linspace(-2.35, 2.35, 360), 12))
        )
    assert np.mean(np.array(errors) < 2e-3) > 0.998  # a beam within 1e-5 rad of a corner may differ


def test_the_offset_moves_the_sensor_ahead():
    env = world(write_map(room(10, 6)), [[8, 3, 0], AWAY], lidar_offset=0.275, lidar_beams=109)
    assert env.scans[0, 54] == pytest.approx(1.725, abs=1e-4)


def test_the_noise_of_neighbouring_beams_averages_out_as_independent_noise_does():
    env = f110_sb3.make_vec_env(
        overrides={
            "environment": {"lidar_beams": 900, "lidar_noise": 0.02, "map": write_map(room(6, 6))},
            "environment.spawn_points": [[3, 3, 0], [1, 1, 0]],
        },
        n_envs=4000,
        seed=0,
    )
    env.reset()
    scans = env.arena.states[0].scan.astype(float)
    noise = (scans - scans.mean(axis=0)) / 0.02
    for beams in (20, 150, 450):
        means = noise.reshape(-1, beams).mean(axis=1)
        assert means.std() * beams**0.5 == pytest.approx(1, abs=0.025)
    assert abs(np.mean(noise[:, 1:] * noise[:, :-1])) < 0.002


def test_noise_and_dropout_have_the_size_asked_for():
    name, poses = write_map(room(6, 6)), [[3, 3, 0], AWAY]
    exact = world(name, poses, lidar_beams=1080).scans[0]
    env, scans = world(name, poses, lidar_beams=1080, lidar_noise=0.02, lidar_dropout=0.1), []
    for _ in range(60):
        drive(env, [(0, 0), (0, 0)], 1)
        scans.append(env.scans[0])
    lost = np.array(scans) == 12
    noise = np.where(lost, 0, scans - exact)
    assert lost.mean() == pytest.approx(0.1, abs=0.01)
    assert noise[~lost].std() == pytest.approx(0.02, rel=0.03)
    assert abs(np.corrcoef(noise[:-1].ravel(), noise[1:].ravel())[0, 1]) < 0.02


@pytest.mark.slow
def test_contact_is_the_overlap_of_rectangles():
    free = room(6, 6)
    free[40:80, 40:80] = False
    env = world(write_map(free), [AWAY, AWAY], action_repeat=1)
    walls = shapely.box(-1, -1, 7, 7) - shapely.box(0, 0, 6, 6) | shapely.box(2, 2, 4, 4)
    rng, kinds = np.random.default_rng(3), set()
    for first in rng.uniform([0, 0, -4], [6, 6, 4], (300, 3)):
        second = first + rng.uniform([-0.7, -0.7, -4], [0.7, 0.7, 4])
        place(env, [first, second])
        found = drive(env, [(0, 0), (0, 0)], 1)[4]["car_0"].get("contact", "none")
        assert ("wall" in found) == body(*first).intersects(walls)
        assert ("car" in found) == body(*first).intersects(body(*second))
        kinds.add(found)
    assert kinds == {"none", "wall", "car", "wall and car"}


FAST = {"agents.car_0.action": {"max_speed": 20, "min_speed": -5}}


def test_passing_a_wall_with_two_centimetres_to_spare_is_no_crash():
    env = world(write_map(room(60, 3)), [[1, 0.155 + 0.02, 0], [0.5, 2.5, 0]], FAST)
    assert outcome(drive(env, [(0, 8), (0, 0)], 50)) is None
    assert env.car_states[0, 3] == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize(
    ("timestep", "yaw", "speed"), [(0.01, 0, 20), (0.1, 0, 20), (0.01, np.pi, -5)]
)
def test_a_one_pixel_wall_stops_a_fast_car_that_cannot_see_it(timestep, yaw, speed):
    free = room(70, 3)
    free[:, 1200] = False
    env = world(write_map(free), [[2, 1.5, yaw], AWAY], FAST, lidar_beams=8, timestep=timestep)
    assert outcome(drive(env, [(0, speed), (0, 0)])) == "self_crash"
    assert 59.7 < env.car_states[0, 0] < 60


def test_a_diagonal_one_pixel_wall_has_no_holes():
    env = world(
        write_map(~np.eye(120, dtype=bool)), [[4, 2, 3 * np.pi / 4], [5.5, 0.5, 0]], lidar_fov=1.0
    )
    assert env.scans[0].max() < np.sqrt(2) / np.cos(0.5) + 0.05


@pytest.mark.parametrize("x", [-1e12, -0.01, 1e30])
def test_outside_the_image_is_wall(x):
    env = world(write_map(room(4, 4)), [[x, 2, 0], AWAY])
    assert outcome(drive(env, [(0, 1), (0, 0)], 1)) == "self_crash"
    assert np.isfinite(env.scans).all()


def test_a_sensor_sees_the_walls_of_its_own_side_of_a_thin_wall():
    name = write_map(ring(wall=0.05), origin=[-8.2, -8.2, 0])
    track = load_track(name, MapOptions())
    env = world(name, [AWAY, AWAY], lidar_beams=360, lidar_range=7)
    rng = np.random.default_rng(4)
    points = rng.uniform(-8, 8, (120, 2))
    clear = shapely.distance(shapely.points(points), shapely.multilinestrings(track.walls())) > 0.05
    errors = []
    for point in points[track.is_free(points) & clear]:
        pose = np.array([*point, rng.uniform(-3, 3)])
        place(env, [pose, [50, 50, 0]])
        errors.append(env.scans[0] - cast(track.walls(), pose, np.linspace(-2.35, 2.35, 360), 7))
    assert len(errors) > 80
    assert np.mean(np.abs(errors) < 2e-3) > 0.999
