import numpy as np
import pytest

from f110_sb3.engine.batch import Batch
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError

VARIANTS = ["ftg_farthest", "ftg_smoothed", "ftg_ranged", "ftg_weighted", "wall_follower"]


def alone(driver, params=None, overrides=None, worlds=1):
    """A batch whose car_1 has the track to itself, reset to the first seeds."""
    agents = {
        "car_0": {"algorithm": "absent"},
        "car_1": {"algorithm": driver, "params": params or {}},
    }
    scenario = load_scenario("gaplock", {"agents": agents} | (overrides or {}))
    batch = Batch(scenario, worlds)
    batch.reset(np.arange(worlds), np.arange(worlds))
    return batch


def play(batch, ticks=10_000):
    for _ in range(ticks):
        if batch.arena.active.any():
            batch.tick()
    return batch.arena.states[1]


def first_command(driver, params, pose, **environment):
    environment |= {"lidar_noise": 0, "spawn_points": [[20, 0, 0], pose]}
    return play(alone(driver, params, {"environment": environment}), 1).command[0]


@pytest.mark.parametrize("driver", VARIANTS)
def test_a_variant_laps_the_circuit_alone(driver):
    overrides = {"environment": {"map": "circuit", "max_steps": 9000}}
    batch = alone(driver, overrides=overrides, worlds=8)
    play(batch)
    assert {batch.arena.outcome(world) for world in range(8)} == {"target_finish"}


@pytest.mark.parametrize("driver", VARIANTS)
def test_a_variant_steers_alike_on_any_number_of_beams(driver):
    coarse = first_command(driver, {}, [5, 0.4, 0.3], lidar_beams=270)
    fine = first_command(driver, {}, [5, 0.4, 0.3], lidar_beams=1081)
    assert fine[0] < -0.05
    assert coarse == pytest.approx(fine, abs=0.02)


def test_the_farthest_point_lies_down_the_corridor_where_the_gaps_middle_does_not():
    params = {"steering_gain": 1, "horizon": 12, "aim_window": 0.1, "min_range": 1}
    pose = [5, 0.7, 0.2]
    assert first_command("ftg_farthest", params, pose)[0] == pytest.approx(-0.25, abs=0.05)
    assert first_command("ftg_farthest", params | {"depth_weight": 0}, pose)[0] < -0.4


def test_a_tie_for_the_farthest_point_goes_right_or_left_as_asked():
    params = {"steering_gain": 1, "horizon": 4, "aim_window": 0}
    edge = np.arcsin(1.25 / 4)
    for tie_break, angle in ((0, -edge), (0.5, 0), (1, edge)):
        command = first_command("ftg_farthest", params | {"tie_break": tie_break}, [5, 0, 0])
        assert command[0] == pytest.approx(angle, abs=0.045)


def test_smoothing_steadies_the_steering_under_noise():
    def jitter(smoothing):
        environment = {
            "lidar_noise": 0.3,
            "lidar_beams": 540,
            "spawn_points": [[9, 0, 0], [5, 0, 0]],
        }
        batch = alone("ftg_smoothed", {"smoothing": smoothing}, {"environment": environment}, 50)
        return play(batch, 1).command[:, 0].std()

    assert jitter(0.2) < jitter(0) / 2


def test_speed_is_the_range_ahead_divided_by_the_headway():
    params = {"headway": 0.5, "min_speed": 0.2}
    assert first_command("ftg_ranged", params, [5, 0, 0])[1] == 5
    facing_the_wall = first_command("ftg_ranged", params, [5, 0, np.pi / 2])
    assert facing_the_wall[1] == pytest.approx(1.25 / 0.5, abs=0.01)


@pytest.mark.parametrize(("side", "y"), [("left", 0.65), ("right", -0.65)])
def test_the_wall_follower_settles_at_its_distance(side, y):
    state = play(alone("wall_follower", {"side": side, "distance": 0.6}), 150)
    assert state.y[0] == pytest.approx(y, abs=0.02)


def test_the_wall_followers_memory_goes_with_a_fork_and_ends_with_its_episode():
    batch = alone("wall_follower", {"ki": 0.5, "kd": 0.1}, worlds=3)
    early = play(batch, 8).command[0].copy()
    batch.fork(0, np.array([1]))
    batch.reset(np.array([2]), np.array([0]))
    state = play(batch, 8)
    assert (state.car_states[0] == state.car_states[1]).all()
    assert (state.command[2] == early).all()


def test_the_wall_follower_needs_to_see_sideways():
    with pytest.raises(UserError, match="looks straight sideways"):
        alone("wall_follower", overrides={"environment.lidar_fov": 2})


def challenged(blocker, params):
    scenario = load_scenario("blocking", {"agents.car_0": {"algorithm": blocker, "params": params}})
    batch = Batch(scenario, 40)
    batch.reset(np.arange(40), np.arange(40))
    play(batch)
    return [batch.arena.outcome(world) for world in range(40)]


@pytest.mark.filterwarnings("ignore:car_0 was written for ppo")
@pytest.mark.parametrize("offset", [-0.8, 0, 0.3, 0.8])
def test_the_overtaker_finds_the_open_side_of_a_car_that_keeps_its_lane(offset):
    assert challenged("pure_pursuit", {"offset": offset}).count("overtaken") >= 32


def test_the_overtaker_drives_on_from_where_a_braking_gap_follower_is_stalled():
    def gained(driver):
        facing_the_wall = {"spawn_points": [[20, 0, 0], [5, 0.6, 1.0]]}
        return play(alone(driver, overrides={"environment": facing_the_wall}), 30).progress[0]

    assert gained("ftg_braking") < 0.2
    assert gained("overtaker") > 5


@pytest.mark.slow
def test_a_preference_chooses_among_the_gaps_beside_a_box():
    def steer(**params):
        box = {"fixed": [{"pose": [6.3, 0.15, 0], "size": [0.3, 0.3]}]}
        params |= {"safety_radius": 0, "min_range": 1.6}
        return first_command("ftg_smoothed", params, [5, 0, 0], obstacles=box)[0]

    assert steer() < 0 < steer(prefer_left=5)
    assert steer(prefer_left=1e-6) == steer(prefer_ahead=5) == steer()
    assert steer(prefer_deep=-50) != steer(prefer_deep=50)
