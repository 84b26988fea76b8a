"""A crash that follows a turn round is no win: it is a `wrong_way`, and it is not paid."""

import gymnasium
import numpy as np
import pytest
from support import evaluation, room, sets, write, write_map

from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.config.yaml_io import dump_yaml
from f110_sb3.engine.scenario.load import load_request, load_scenario, stage_scenario
from f110_sb3.engine.scenario.stored import StoredScenario
from f110_sb3.evaluation.matchup import find_zip, scenario_for
from f110_sb3.models.zips import ModelZip
from f110_sb3.sim.maps.load import load_track

DRIVERS = """
import numpy as np

class Waypoints:
    '''Steers for each point in turn if `spooker` is on the track, and else straight on.'''

    def __init__(self, points: list[list[float]], spooker: int = 0):
        self.points = np.array(points)
        self.spooker = spooker

    def setup(self, state):
        self.next = np.zeros(state.n, int)

    def reset(self, ids):
        self.next[ids] = 0

    def state_arrays(self):
        return {"next": self.next}

    def act(self, state):
        dx, dy = self.points[self.next].T - [state.x, state.y]
        self.next += (np.hypot(dx, dy) < 0.6) & (self.next < len(self.points) - 1)
        steer = np.angle(np.exp(1j * (np.arctan2(dy, dx) - state.yaw)))
        steer *= state.absences[:, self.spooker] == 0
        return np.stack([steer, np.full(state.n, 2.0)], axis=1)
"""
BACK_INTO_THE_WALL = [[12, 1], [12.8, 2], [12, 2.9], [6, 2.9], [4, -9]]
STRAIGHT_INTO_THE_WALL = [[12, 1], [14, -9]]


def hall(centerline):
    """An open room, in which no centerline can be derived."""
    if centerline:
        write("hall_centerline.csv", "".join(f"{x},2\n" for x in range(1, 45)))
    return write_map(room(45, 20), "hall")


def duel(points, map_name, start=(8, 1, 0), **environment):
    driver = f"{write('drivers.py', DRIVERS)}:Waypoints"
    environment = {
        "map": map_name,
        "max_steps": 1200,
        "spawn_points": [[1, 0.5, 0], list(start)],
        "idle": {"patience_steps": 10**6},
    } | environment
    return {
        "environment": environment,
        "agents.car_1": {"algorithm": driver, "params": {"points": points}},
    }


def has_centerline(overrides):
    return load_track(overrides["environment"]["map"], MapOptions()).centerline is not None


def standing_still(overrides):
    """The attacker's rewards, and the last step's other results."""
    env = gymnasium.make("F110Gaplock-v0", overrides=overrides)
    env.reset(seed=0)
    rewards = []
    while True:
        _, reward, terminated, truncated, info = env.step(np.array([0.0, -1.0]))
        rewards.append(reward)
        if terminated or truncated:
            return np.array(rewards), terminated, info


@pytest.mark.parametrize("centerline", [True, False])
@pytest.mark.parametrize(
    ("points", "failure"), [(BACK_INTO_THE_WALL, "wrong_way"), (STRAIGHT_INTO_THE_WALL, "wall")]
)
def test_the_failure_is_the_first_that_happens(centerline, points, failure):
    overrides = duel(points, hall(centerline), wrong_way="paid")
    assert has_centerline(overrides) == centerline
    (row,) = evaluation("parked", "--episodes=1", *sets(overrides))["rows"]
    assert (row["outcome"], row["failure"]) == ("target_crash", failure)
    assert row["strict"] == (failure == "wall")


def test_a_hairpin_on_a_map_with_no_centerline_is_not_the_wrong_way():
    free = room(20, 20)
    free[39:41, :240] = False
    points = [[12.2, 1], [13.1, 2], [12.2, 3], [6, 3], [5, -9]]
    overrides = duel(points, write_map(free))
    assert not has_centerline(overrides)
    *_, info = standing_still(overrides)
    assert (info["outcome"], info["wrong_way"], info["seconds"] > 6) == (
        "target_crash",
        False,
        True,
    )


def test_retreat_charges_for_each_metre_that_the_defender_drives_back():
    def charged(points):
        retreat = {"agents.car_0.reward.retreat.per_metre": 2}
        return standing_still(duel(points, hall(True)) | retreat)[2]["reward_components"]["retreat"]

    assert charged(STRAIGHT_INTO_THE_WALL) == 0
    assert charged(BACK_INTO_THE_WALL) == pytest.approx(-2 * 3, abs=0.5)


def test_learners_are_charged_for_retreat_in_training_alone_unless_the_user_decides():
    def in_training(overrides):
        scenario = load_scenario("gaplock", overrides, "td3")
        return stage_scenario(scenario, 0).agents["car_0"].reward.get("retreat")

    assert "retreat" not in load_scenario("gaplock", {}, "td3").agents["car_0"].reward
    assert in_training({})["per_metre"] == 3
    assert in_training({"agents.car_0.reward.retreat.per_metre": 1})["per_metre"] == 1
    assert in_training({"environment.wrong_way": "paid"}) is None


def test_rewards_stop_with_the_lowest_payment_as_the_defender_has_lost_three_metres():
    def played(rule, **more):
        return standing_still(duel(BACK_INTO_THE_WALL, hall(True), wrong_way=rule) | more)

    paid, _, before = played("paid")
    unpaid, _, now = played("unpaid")
    last = np.flatnonzero(unpaid)[-1]
    assert before["outcome"] == now["outcome"] == "target_crash"
    assert before["reward_components"]["terminal"] == 10
    assert now["reward_components"]["terminal"] == -2.5
    assert len(paid) == len(unpaid) > last + 10
    assert unpaid[: last + 1] - paid[: last + 1] == pytest.approx([0] * last + [-2.5])

    cut, terminated, info = played("ends", **{"agents.car_0.reward.terminal.wrong_way": -7})
    assert (len(cut), terminated, info["is_success"]) == (last + 1, True, False)
    assert (info["wrong_way"], info["reward_components"]["terminal"]) == (True, -7)


def test_one_defender_going_the_wrong_way_spoils_the_later_crash_of_another():
    overrides = duel([[12, 1], [12.8, 2], [12, 2.9], [-9, 2.9]], hall(True))
    crasher = overrides["agents.car_1"] | {"params": {"points": [[30, 1], [32, -9]]}}
    overrides["environment"]["spawn_points"] += [[2, 0.5, 0], [17, 1, 0]]
    overrides["agents.car_2"] = {"role": "attacker", "target_id": "car_3"}
    overrides["agents.car_3"] = crasher | {"role": "defender"}
    (row,) = evaluation("parked", "--episodes=1", *sets(overrides))["rows"]
    assert [row["cars"][car]["contact"] for car in ("car_1", "car_3")] == ["none", "wall"]
    assert (row["failure"], row["strict"]) == ("wrong_way", False)


def test_training_ends_such_an_episode_unless_its_run_began_under_the_earlier_rules():
    assert stage_scenario(load_scenario(), 0).environment.wrong_way == "ends"
    data = load_scenario().resolved() | {"version": 1}
    del data["environment"]["wrong_way"], data["environment"]["lidar_noise_model"]
    stored = StoredScenario.read(write("run/scenario.yaml", dump_yaml(data)))
    with pytest.warns(Warning, match="environment.wrong_way paid"):
        environment = stage_scenario(stored.continued(load_request()), 0).environment
    assert (environment.wrong_way, environment.lidar_noise_model) == ("paid", "correlated")


def test_a_scenario_that_a_user_wrote_as_version_1_gets_the_corrected_rules():
    assert load_scenario(write("mine.yaml", "version: 1")) == load_scenario()


def test_a_new_run_from_an_earlier_releases_zip_gets_the_corrected_rules():
    old = ModelZip(find_zip("gaplock_general"))
    assert old.manifest.scenario["environment"]["wrong_way"] == "paid"
    environment = scenario_for(old, None, {}).environment
    assert (environment.wrong_way, environment.lidar_noise_model) == ("unpaid", "independent")
