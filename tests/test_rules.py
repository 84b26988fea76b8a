import numpy as np
import pytest
from support import drive, evaluation, outcome, ring, room, world, write, write_map

import f110_sb3
from f110_sb3.evaluation.episodes import Player
from f110_sb3.evaluation.matchup import open_matchup

START = [[3, 0.7, 0], [0, -0.5, 0]]
GO, STOP, LEFT, RIGHT = (0, 3), (0, 0), (0.3, 2), (-0.3, 2)


def corridor(poses=START, overrides=None, **environment):
    return world("line_map", poses, overrides, **{"idle": {"patience_steps": 120}} | environment)


@pytest.mark.parametrize(
    ("expected", "poses", "commands", "truncated", "wins"),
    [
        ("target_finish", START, [GO, GO], False, [False, True]),
        ("collision", [[2, 0, 0], [0, 0, 0]], [(0, 0.5), GO], False, [False, False]),
        ("target_crash", START, [GO, RIGHT], False, [True, False]),
        ("self_crash", START, [LEFT, GO], False, [False, True]),
        ("idle_stop", START, [STOP, (0, 1)], True, [False, True]),
        ("timeout", START, [(0, 1), (0, 1)], True, [False, False]),
    ],
)
def test_each_outcome_is_reached_by_driving(expected, poses, commands, truncated, wins):
    _, _, terminations, truncations, infos = drive(corridor(poses), commands)
    assert [info["outcome"] for info in infos.values()] == [expected] * 2
    assert [info["is_success"] for info in infos.values()] == wins
    assert set(truncations.values()) == {truncated}
    assert set(terminations.values()) == {not truncated}


def test_limits_count_physics_steps_whatever_the_control_period():
    assert drive(corridor(max_steps=35), [GO, GO])[4]["car_0"]["seconds"] == pytest.approx(0.35)
    idle = drive(corridor(idle={"patience_steps": 25}), [STOP, GO])[4]["car_0"]
    assert (idle["outcome"], idle["steps"], idle["seconds"]) == ("idle_stop", 3, 0.25)


@pytest.mark.slow
def test_a_crash_on_the_last_allowed_step_terminates():
    steps = round(drive(corridor(), [LEFT, GO])[4]["car_0"]["seconds"] * 100)
    result = drive(corridor(max_steps=steps), [LEFT, GO])
    assert (outcome(result), result[2]["car_0"], result[3]["car_0"]) == ("self_crash", True, False)
    assert outcome(drive(corridor(max_steps=steps - 1), [LEFT, GO])) == "timeout"


def test_survive_time_turns_a_win_into_a_collision_if_the_attacker_crashes_soon_after():
    commands = [(0.05, 2), RIGHT]
    plain = drive(corridor(), commands)[4]["car_0"]
    assert plain["outcome"] == "target_crash"
    assert outcome(drive(corridor(survive_time=2), commands)) == "collision"
    held = drive(corridor(survive_time=0.55), [(0, 2), RIGHT])[4]["car_0"]
    assert (held["outcome"], held["seconds"]) == (
        "target_crash",
        pytest.approx(plain["seconds"] + 0.55),
    )


def test_roles_can_be_swapped():
    env = corridor(overrides={"agents.car_0.role": "defender", "agents.car_1.role": "attacker"})
    infos = drive(env, [LEFT, GO])[4]
    assert (infos["car_1"]["outcome"], infos["car_1"]["is_success"]) == ("target_crash", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("role", "commands", "expected"),
    [
        ("attacker", [GO, GO, LEFT], "self_crash"),
        ("attacker", [STOP, (0, 1), (0, 1)], "timeout"),
        ("attacker", [STOP, (0, 1), STOP], "idle_stop"),
        ("attacker", [GO, RIGHT, GO], "target_crash"),
        ("bystander", [(0, 0.2), GO, LEFT], None),
        ("defender", [(0, 0.2), GO, LEFT], None),
    ],
)
def test_outcomes_with_a_third_car(role, commands, expected):
    """Nobody targets the third car, so as a defender it is only traffic."""
    env = corridor([*START, [8, 0.7, 0]], {"agents.car_2.role": role})
    assert outcome(drive(env, commands)) == (expected or "target_finish")


def test_hitting_a_bystander_is_the_defenders_crash():
    env = corridor([*START, [5, -0.5, 0]], num_agents=3)
    info = drive(env, [GO, GO, STOP])[4]["car_1"]
    assert (info["outcome"], info["contact"]) == ("target_crash", "car")


@pytest.mark.parametrize(
    ("poses", "commands", "expected"),
    [
        (START, [(0, 1), (0, 1)], "held"),
        (START, [(0, 1), GO], "overtaken"),
        ([[2, 0, 0], [0, 0, 0]], [(0, 1), GO], "collision"),
        (START, [GO, RIGHT], "target_crash"),
        (START, [LEFT, STOP], "self_crash"),
        (START, [STOP, STOP], "idle_stop"),
    ],
)
def test_blocking_outcomes(poses, commands, expected):
    info = drive(corridor(poses, task="blocking"), commands)[4]["car_0"]
    assert (info["outcome"], info["is_success"]) == (expected, expected == "held")


def test_laps_come_from_progress_and_each_has_a_time():
    changes = {"environment": {"map": write_map(ring()), "laps": 3}}
    (row,) = Player(open_matchup("pure_pursuit", "racing", changes)).play([0])
    first, second, third = row["cars"]["car_0"]["lap_times"]
    assert row["outcome"] == "finish"
    assert first > second == pytest.approx(third, abs=0.03)
    assert second == pytest.approx(2 * np.pi * 6 / 3, rel=0.02)


def test_a_hairpin_beside_the_start_and_rocking_over_the_line_give_no_lap():
    free = room(24, 2.1)
    free[20:22, 30:450] = False
    name = write_map(free, finish_line={"start": [5, 0], "end": [5, 2.1]})
    write("map_centerline.csv", "x,y\n1,0.5\n23,0.5\n23,1.6\n1,1.6\n1,0.5\n")
    env = world(name, [[12, 1.6, np.pi], [4.5, 0.5, 0]], {"agents.car_0.action.min_speed": -1})
    for _ in range(4):
        for speed in (1, -1):
            assert outcome(drive(env, [(0, 0.5 + speed / 4), (0, speed)], 15)) is None
    assert env.car_states[0, 0] < 7
    progress = [state.progress[0] for state in env.arena.states]
    assert progress == pytest.approx(
        [12 - env.car_states[0, 0], env.car_states[1, 0] - 4.5], abs=0.01
    )
    assert not env.arena.simulator.worlds.car["laps"].any()


def test_the_reference_starts_cover_their_ranges():
    env = f110_sb3.make_vec_env(n_envs=2000, seed=0)
    env.reset()
    states = env.arena.simulator.worlds.state
    assert not states[..., [2, 3, 5, 6]].any()
    poses = states[..., [0, 1, 4]].reshape(-1, 6)
    assert poses.min(0) == pytest.approx([1.2, -0.6, -0.1, 0, -0.3, -0.1], abs=0.01)
    assert poses.max(0) == pytest.approx([2.5, 0.6, 0.1, 0, 0.3, 0.1], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "most"), [("absent", 0.01), ("random", 0.02), ("parked", 0.02)]
)
def test_the_reference_task_is_fair(baseline, most):
    assert evaluation(baseline)["success_rate"] <= most


def components(commands, steps, poses=START, reward=None, **environment):
    env = corridor(
        poses,
        {"agents.car_0.reward": reward or {}, "agents.car_0.action.min_speed": -2},
        **environment,
    )
    total = sum(drive(env, commands, 1)[1]["car_0"] for _ in range(steps))
    parts = env.arena.rewards[0].components(0)
    assert total == pytest.approx(sum(parts.values()))
    return parts


def test_dense_rewards_are_rates_per_second():
    slow, fast = components([GO, GO], 30), components([GO, GO], 150, action_repeat=2)
    assert fast == pytest.approx(slow, rel=0.04, abs=1e-4)
    assert slow["heading"] == pytest.approx(0.01 * 3)


@pytest.mark.slow
def test_each_term_pays_for_what_it_says():
    pocket = [[1.05, 0.1, 0], [0, -0.5, 0]]
    near, far = components([GO, GO], 20, pocket), components([GO, GO], 20, [[6, 0.7, 0], [0, 0, 0]])
    assert near["forcing"] == pytest.approx(0.15 * 2, rel=0.01)
    assert far["forcing"] == pytest.approx(0, abs=1e-3)
    assert (near["distance"], far["distance"]) == pytest.approx((0.02 * 2, -0.5 * 2))
    assert near["pressure"] > 0.02 * 2 > far["pressure"] == 0
    assert 0 < components([(0, 1), GO], 10)["speed"] < components([GO, GO], 10)["speed"]
    assert components([STOP, GO], 10)["penalties"] == pytest.approx(-0.5)
    assert components([(0, -1), STOP], 10, [[3, 0.7, 0], [0, -0.5, 0]])[
        "penalties"
    ] == pytest.approx(-0.5)
    only_clearance = {"forcing": {"pinch_pockets": {"weight": 0}, "turn": {"enabled": False}}}
    veering = [[9, 0.7, 0], [0, 0, -0.1]]
    assert components([GO, (0, 1)], 30, veering, only_clearance)["forcing"] == pytest.approx(
        3 * 0.28, abs=0.02
    )
    assert components([GO, GO], 5, reward={"heading": {"scale": 4}})["heading"] == pytest.approx(
        0.02
    )


def test_the_terminal_term_pays_once():
    env = corridor(overrides={"agents.car_0.reward.terminal.target_crash": 77})
    assert drive(env, [GO, RIGHT])[4]["car_0"]["reward_components"]["terminal"] == 77


@pytest.mark.parametrize("preset", ["gaplock_simple", "gaplock_medium", "gaplock_full"])
def test_no_presets_shaping_outweighs_a_win(preset):
    env = corridor(overrides={"agents.car_0.reward.preset": preset})
    shaping, win, unbounded = env.arena.rewards[0].shaping_against_win("target_crash")
    assert 0 < shaping < win
    assert not unbounded
    assert ("forcing" in env.arena.rewards[0].terms) == (preset != "gaplock_simple")
