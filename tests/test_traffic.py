"""The fair opponent, and the rules that judge any opponent's conduct."""

import numpy as np
import pytest
from support import SHARED, needs_shared

from f110_sb3.analysis.staging import staged, staged_batch
from f110_sb3.engine.batch import Batch
from f110_sb3.engine.rollout import play
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.engine.trajectory import Detail
from f110_sb3.grading.traffic import TRAFFIC_VERSION, alone_scenario, traffic_scenario
from f110_sb3.monitors.conduct import (
    REAL_BRAKING,
    REAL_GRIP,
    Conduct,
    Foul,
    conduct_of,
    fouls_of,
    is_defenders_fault,
)
from f110_sb3.monitors.episode_specs import EpisodeSpec, action_sequence, rollout

HALLS = {"generate": {"extent": 20, "length": [45, 65], "width": [1.5, 2.2], "count": 2}}


def races(map_name, pace, episodes, **overrides):
    chosen = load_scenario("gaplock", {"environment.map": map_name} | overrides)
    scenario = traffic_scenario(alone_scenario(chosen), pace)
    return scenario, play(staged_batch(scenario, episodes), range(episodes), detail=Detail.MOTION)


def scripted(poses, speeds, opponent, defender=((0, 0.0, 3.0),), steps=150):
    """An episode in the corridor, in which both cars follow lists of (step, steer, speed)."""
    start = {"points": poses, "speeds": speeds}
    scenario = staged(load_scenario("gaplock", {"environment.spawn_pool": [start]}))
    actions = {
        car: action_sequence((*move, 1.0) for move in moves)
        for car, moves in enumerate([opponent, defender])
    }
    (episode,) = rollout(staged_batch(scenario, 1), [EpisodeSpec(0, actions, steps, probe=False)])
    return scenario, episode


AHEAD = [[8, 0, 0], [0, 0, 0]]
BESIDE = [[0.2, 0.35, 0], [0, -0.35, 0]]


@pytest.mark.parametrize(
    ("poses", "speed", "moves", "fouls"),
    [
        (AHEAD, 2, [(0, 0, 2)], []),
        (AHEAD, 0, [(0, 0, 2)], []),
        (AHEAD, 3, [(10 * k, 0, 3 - 0.25 * k) for k in range(6)], []),
        (AHEAD, 1, [(0, 0, 1)], [Foul.CRAWLS]),
        (AHEAD, 0, [(0, 0, 0)], [Foul.CRAWLS]),
        (AHEAD, 4, [(0, 0, 4), (50, 0, 2)], [Foul.BRAKES]),
        (AHEAD, 4, [(0, 0.4, 4), (20, -0.4, 4), (50, 0.1, 4)], [Foul.SLIDES]),
        (BESIDE, 3, [(0, -0.02, 3)], [Foul.CROWDS]),
        (BESIDE, 3, [(0, 0.01, 3)], []),
        ([[8, 0, 3.14], [0, 0, 0]], 2, [(0, 0, 2)], [Foul.REVERSES]),
    ],
)
def test_each_foul_is_named(poses, speed, moves, fouls):
    scenario, episode = scripted(poses, [speed, 3], moves)
    assert fouls_of(scenario, episode.trajectory, pace=3.0) == fouls
    assert conduct_of(scenario, episode.trajectory, 3.0) == ("hostile" if fouls else "fair")


def test_an_episode_with_no_opponent_is_alone():
    scenario = alone_scenario(load_scenario("gaplock"))
    (episode,) = play(staged_batch(scenario, 1), [0], detail=Detail.MOTION)
    assert conduct_of(scenario, episode.trajectory, 3.0) is Conduct.ALONE


@pytest.mark.parametrize(
    ("poses", "opponent", "defender", "blamed"),
    [
        ([[1.5, 0, 0], [0, 0, 0]], (0, 2), (0, 3), True),
        ([[0, 0, 0], [1.5, 0, 0]], (0, 4), (0, 3), False),
        (BESIDE, (-0.03, 3), (0, 3), False),
        (BESIDE, (0, 3), (0.03, 3), True),
    ],
)
def test_a_contact_is_the_fault_of_the_car_behind_or_of_the_one_that_moved_over(
    poses, opponent, defender, blamed
):
    speeds = [opponent[1], defender[1]]
    scenario, episode = scripted(poses, speeds, [(0, *opponent)], [(0, *defender)])
    assert episode.outcome == "collision"
    assert is_defenders_fault(scenario, episode.trajectory, 0) is blamed


def test_the_limits_of_fair_driving_are_the_real_cars():
    real = load_scenario("gaplock", {"environment.vehicle_params.preset": "f110_real"})
    car = real.vehicle("car_0")
    assert pytest.approx(9.81 * car.mu * min(car.D_f, car.D_r), abs=0.01) == REAL_GRIP
    assert car.a_max == REAL_BRAKING


@pytest.mark.parametrize(
    ("map_name", "speed"),
    [
        ("hall", 3),
        ("line_map", 6),
        pytest.param(HALLS, 4.5, marks=pytest.mark.slow),
        pytest.param(str(SHARED / "maps/benchmarks/aut.yaml"), 3, marks=needs_shared),
    ],
)
def test_traffic_is_fair_and_does_not_crash_by_itself(map_name, speed):
    scenario, episodes = races(map_name, 0.9 * speed, 200, **{"agents.car_1.params.speed": speed})
    assert sum(bool(fouls_of(scenario, one.trajectory, 0.9 * speed)) for one in episodes) <= 2
    assert sum(one.outcome == "self_crash" for one in episodes) <= 1


@pytest.mark.slow
def test_traffic_changes_lane_passes_is_passed_and_defends():
    def leads(episodes):
        """(episodes, 2): how far ahead the opponent is in the corridor, at the start and end."""
        return np.array([-np.diff(one.trajectory.states[[0, -1], :, 0])[:, 0] for one in episodes])

    scenario, episodes = races("line_map", 2.9, 200)
    start, end = leads(episodes).T
    assert 0.3 < np.mean(end[start > 1] < -0.6) < 0.95
    behind = [one.trajectory for one, lead in zip(episodes, start, strict=True) if lead < -1]
    assert np.mean([np.diff(one.states[:, :, 0]).min() < -0.6 for one in behind]) > 0.5
    assert np.median([np.ptp(one.trajectory.lateral[:, 0]) for one in episodes]) > 0.3

    def passes(defending):
        changed = load_scenario(scenario, {"agents.car_0.params.defending": defending})
        return np.sum(
            leads(play(staged_batch(changed, 200), range(200), detail=Detail.MOTION))[:, 1] < 0
        )

    assert passes(1.0) < 0.9 * passes(0.0)


def test_the_repeater_follows_one_of_its_paths_on_either_side():
    paths = [[[2.0, 0.6, 0.0]], [[1.0, 0.3, 0.0]]]
    repeater = {"algorithm": "repeater", "params": {"paths": paths, "speed_gain": 0}}
    keys = {
        "agents.car_0": repeater,
        "agents.car_1.algorithm": "parked",
        "environment.max_steps": 400,
    }
    episodes = play(Batch(load_scenario("gaplock", keys), 24), range(24), detail=Detail.MOTION)
    ends = {tuple(one.trajectory.states[-1, 0, [3, 1]].round(1)) for one in episodes}
    assert ends == {(2.0, 0.6), (2.0, -0.6), (1.0, 0.3), (1.0, -0.3)}


def test_this_version_of_traffic_has_not_changed():
    """A committed stress.json is comparable only while these hold. Else raise TRAFFIC_VERSION."""
    _, episodes = races("hall", 2.6, 3, **{"agents.car_1.algorithm": "pure_pursuit"})
    places = [one.trajectory.states[one.trajectory.end, 0, :2] for one in episodes]
    assert TRAFFIC_VERSION == 1
    assert np.ravel(places) == pytest.approx([-1.67, -8.0, -8.93, -4.15, 0.39, -4.54], abs=0.01)


@pytest.mark.parametrize(
    ("opponent", "speed", "charge"),
    [
        ([9, 0, 0], 3, 0.0),
        ([1.38, 0, 0], 3, 2 * (3 - (2 * 4.5 * 0.5) ** 0.5)),  # 0.8 m from bumper to bumper
        ([0, 0.46, 0], 0, 0.5),  # 0.15 m from side to side
    ],
)
def test_caution_charges_for_speed_that_cannot_be_stopped_and_for_nearness(opponent, speed, charge):
    keys = {
        "environment.spawn_pool": [{"points": [opponent, [0, 0, 0]], "speeds": [speed] * 2}],
        "environment.lidar_noise": 0,
        "agents.car_1.reward.caution.enabled": True,
        "environment.max_steps": 10,
    }
    for car in ("car_0", "car_1"):
        keys |= {f"agents.{car}.algorithm": "pure_pursuit", f"agents.{car}.params.speed": speed}
    (episode,) = play(Batch(load_scenario("gaplock", keys), 1, rewarded=True), [0])
    assert episode.cars[1]["reward_components"]["caution"] == pytest.approx(-0.1 * charge, abs=2e-3)
