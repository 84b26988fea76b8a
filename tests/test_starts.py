import numpy as np
import pytest
import shapely
from support import drive, outcome, room, world, write_map

import f110_sb3
from f110_sb3.config.schema.environment import Generate
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.generate import generate_track
from f110_sb3.task.arena import Arena

HALL = {"extent": 20, "length": [45, 65], "width": [1.5, 2.2], "corners": [7, 14]}
APART = [[4, 0, 0], [2, 0, 0]]


def started(overrides, seeds=range(300)):
    """An arena, and the starts of these seeds."""
    arena = Arena(load_scenario("gaplock", overrides), len(seeds), [])
    ids = np.arange(len(seeds))
    arena.reset(ids, np.array(seeds))
    return arena, arena.spawner.draw(ids)


def rectangle(x, y, yaw, half_length, half_width):
    shape = shapely.box(x - half_length, y - half_width, x + half_length, y + half_width)
    return shapely.affinity.rotate(shape, yaw, use_radians=True)


def test_a_rolling_start_draws_speeds_and_leaves_the_poses_as_they_were():
    arena, starts = started({"agents.car_1.spawn.speed": [2, 3]})
    speeds = arena.states[1].speed
    assert [speeds.min(), speeds.max()] == pytest.approx([2, 3], abs=0.03)
    assert not arena.states[0].speed.any()
    assert (starts.poses == started({})[1].poses).all()


def test_latency_does_not_brake_a_rolling_start():
    env = world("line_map", APART, {"agents.car_0.spawn.speed": [3, 3]}, latency=0.2)
    drive(env, [(0, 3), (0, 0)], 2)
    assert env.car_states[0, [0, 3]] == pytest.approx([4.6, 3])


def test_a_pool_draws_each_set_by_its_weight_with_its_own_speeds():
    pool = [
        {"points": APART, "speeds": [1, [2, 3]], "weight": 2},
        ["spawn_2", "spawn_1"],
        {"speeds": [4, 4]},
    ]
    arena, starts = started({"environment.spawn_pool": pool, "agents.car_0.spawn.speed": [0.5] * 2})
    exact, named, drawn = (starts.speeds[:, 0] == speed for speed in (1, 0.5, 4))
    assert [exact.mean(), named.mean(), drawn.mean()] == pytest.approx([0.5, 0.25, 0.25], abs=0.08)
    assert (starts.poses[exact] == APART).all()
    assert np.ptp(starts.speeds[exact, 1]) == pytest.approx(1, abs=0.05)
    assert (starts.poses[named, 1] == arena.simulator.tracks[0].spawns["spawn_1"]).all()
    assert (starts.poses[drawn] == started({})[1].poses[drawn]).all()


def test_a_spawn_set_has_its_own_places():
    pool = [{"ahead": [[-3, -2], 0]}, {"ahead": [0, 0], "lateral": [0.5, [-0.5, -0.4]]}]
    poses = started({"environment.spawn_pool": pool})[1].poses
    behind = poses[:, 0, 0] < -1
    assert behind.mean() == pytest.approx(0.5, abs=0.08)
    assert np.ptp(poses[behind, 0, :2], axis=0) == pytest.approx([1, 1.2], abs=0.1)
    assert poses[~behind, :, 1].mean(axis=0) == pytest.approx([0.5, -0.45], abs=0.01)


def test_drawn_boxes_keep_clear_of_the_cars_and_leave_a_way_round_the_track():
    overrides = {
        "environment.map": {"generate": HALL | {"count": 2}},
        "environment.obstacles": {"count": [2, 5], "gap": 0.8},
    }
    arena, starts = started(overrides, range(40))
    used = starts.boxes[:, :, 3] > 0
    assert set(used.sum(axis=1)) == {2, 3, 4, 5}
    floors = [
        shapely.build_area(shapely.multilinestrings(track.walls().round(4)))
        for track in arena.simulator.tracks
    ]
    for index, poses in enumerate(starts.poses):
        floor = floors[arena.states[0].map[index]]
        boxes = shapely.union_all([rectangle(*box) for box in starts.boxes[index, used[index]]])
        assert floor.buffer(1e-3).contains(boxes)
        assert min(boxes.distance(shapely.Point(pose[:2])) for pose in poses) >= 2
        lanes = shapely.get_parts(floor.difference(boxes).buffer(-0.39))
        infield = shapely.Polygon(floor.interiors[0])
        assert any(shapely.Polygon(lane.exterior).contains(infield) for lane in lanes)
    assert (started(overrides, [7])[1].boxes[0] == starts.boxes[7]).all()


def test_a_fixed_box_is_seen_and_hit():
    box = {"pose": [8, 0, 0], "size": [1, 0.4]}
    env = world("line_map", APART, obstacles={"fixed": [box]}, lidar_beams=109)
    assert env.scans[0, 54] == pytest.approx(3.5, abs=1e-4)
    assert outcome(drive(env, [(0, 2), (0, 0)])) == "self_crash"
    assert env.car_states[0, 0] == pytest.approx(7.5 - 0.29, abs=0.03)


def test_drawn_starts_avoid_a_fixed_box():
    x, y, _ = started({}, [0])[1].poses[0, 0]
    _, starts = started({"environment.obstacles.fixed": [{"pose": [x, y, 0]}]})
    cars = [rectangle(*pose, 0.29, 0.155) for pose in starts.poses[:, 0]]
    assert min(shapely.distance(rectangle(x, y, 0, 0.2, 0.2), cars)) >= 0.099


@pytest.mark.parametrize(
    ("defender", "what"),
    [
        ([2, 1.6, 0], "a wall"),
        ([2, 90, 0], "a wall"),
        ([4.2, 0, 0], "another car"),
        ([8, 0, 0], "a box"),
    ],
)
def test_poses_that_start_a_car_crashed_are_refused(defender, what):
    env = f110_sb3.parallel_env(overrides={"environment.obstacles.fixed": [{"pose": [8, 0, 0]}]})
    with pytest.raises(UserError, match=f"poses.*car_1 overlaps {what}"):
        env.reset(options={"poses": [[4, 0, 0], defender]})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"agents.car_0.spawn.speed": [0, 30]}, "spawn.speed: must be within the car's -5 to 20"),
        ({"environment.spawn_pool": [{"speeds": [1, 25]}]}, "speeds.1: must be within"),
        ({"environment.spawn_pool": [["spawn_1"]]}, "one for each of the 2 cars"),
        ({"environment.spawn_pool": [["spawn_1", "spawn_9"]]}, "pool.0: .* no spawn 'spawn_9'"),
        ({"environment.spawn_pool": [{"name": "a", "points": [APART[0]] * 2}]}, r"\(a\).*another"),
        ({"environment": {"spawn_pool": [APART], "spawn_points": APART}}, "not both"),
        ({"environment.obstacles.fixed": [{"pose": [5, 9, 0]}]}, "fixed.0: its centre is in"),
        ({"environment.obstacles": {"count": 1, "gap": 2.4}}, "no room for 1 boxes"),
        ({"environment.obstacles": {"count": 1, "gap": 0.2}}, "no way through"),
        ({"environment.obstacles.size": [1, 1]}, "no effect without a count"),
        ({"agents.car_1.action.decision_rate": 1e-30}, "from 0.05 Hz.* to 100 Hz"),
        (
            {
                "agents.car_1.algorithm": "pool",
                "agents.car_1.params.members": [{"algorithm": "ftg", "decision_rate": 101}],
            },
            "members.0.decision_rate: must be from",
        ),
    ],
)
def test_starts_and_rates_that_cannot_work_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        started(overrides, [0])


def test_boxes_cannot_be_drawn_without_a_centerline():
    with pytest.raises(UserError, match="no centerline to draw boxes"):
        world(write_map(room(8, 8)), [[2, 2, 0], [4, 4, 0]], obstacles={"count": 1})


def test_tracks_fit_their_extent():
    for index in range(2):
        track = generate_track(Generate(**HALL), index)
        assert np.ptp(track.walls().reshape(-1, 2), axis=0).max() <= 20.05
        assert 44.5 < track.centerline.length < 65.5
