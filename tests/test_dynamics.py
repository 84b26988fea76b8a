import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHARED, drive, needs_shared, read_csv, room, world, write_map
from vehiclemodels.parameters_vehicle2 import parameters_vehicle2
from vehiclemodels.vehicle_dynamics_st import vehicle_dynamics_st

from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.sim import dynamics

STATE = ("x", "y", "steer", "speed", "yaw", "yaw_rate", "slip")
START = [[20, 20, 0], [1, 1, 0]]


def record(**changes):
    return dynamics.vehicle_record(Vehicle(**changes))[()]


@pytest.fixture
def field():
    return write_map(room(10, 10), resolution=0.25)


@needs_shared
def test_derivatives_match_f1tenth_gym():
    for row in read_csv(SHARED / "reference/derivatives.csv"):
        row = {key: float(value) for key, value in row.items()}
        state = tuple(row[name] for name in STATE)
        ours = dynamics.derivative(state, row["steer_rate"], row["accel"], record())
        assert ours == pytest.approx([row[f"d_{name}"] for name in STATE], rel=1e-6, abs=1e-9)


@needs_shared
@pytest.mark.parametrize("case", ["straight", "left_turn", "slalom", "brake_in_turn", "crawl"])
def test_trajectories_match_f1tenth_gym(case, field):
    env = world(field, START, {"agents.car_0.action.max_speed": 20})
    rows = [row for row in read_csv(SHARED / "reference/trajectories.csv") if row["case"] == case]
    assert len(rows) == 30
    for row in rows:
        drive(env, [(float(row["steer_command"]), float(row["speed_command"])), (0, 0)], 1)
        assert np.hypot(*(env.car_states[0, :2] - 20 - (float(row["x"]), float(row["y"])))) < 0.08


def test_derivatives_match_commonroad():
    p = parameters_vehicle2()
    grip = -p.tire.p_ky1 / p.tire.p_dy1
    ours = record(mu=p.tire.p_dy1, C_Sf=grip, C_Sr=grip, lf=p.a, lr=p.b, h=p.h_s, m=p.m, I=p.I_z)
    for state in np.random.default_rng(0).uniform(
        [-5, -5, -0.4, 1, -3, -1, -0.2], [5, 5, 0.4, 7, 3, 1, 0.2], (50, 7)
    ):
        theirs = vehicle_dynamics_st(list(state), [0.2, -1.5], p)
        assert dynamics.derivative(tuple(state), 0.2, -1.5, ours) == pytest.approx(theirs, rel=1e-9)


def test_steering_waits_then_moves_at_its_rate_limit_without_overshoot(field):
    env, angles = world(field, START, action_repeat=1), []
    for _ in range(8):
        drive(env, [(0.1, 0), (0, 0)], 1)
        angles.append(env.car_states[0, 2])
    assert angles == pytest.approx([0, 0, 0.032, 0.064, 0.096, 0.1, 0.1, 0.1])


@pytest.mark.slow
def test_latency_delays_the_throttle_even_by_part_of_a_step(field):
    speeds = []
    for latency in (0.0, 0.05, 0.054, 0.1):
        env = world(field, START, latency=latency)
        drive(env, [(0, 1), (0, 0)], 1)
        speeds.append(env.car_states[0, 3])
    assert speeds[0] > speeds[1] > speeds[2] > speeds[3] == 0


def test_reversing_on_full_lock_keeps_a_physical_yaw_rate(field):
    env = world(field, START)
    drive(env, [(0.4189, -5), (0, 0)], 1)
    assert env.car_states[0, 3] == 0, "the attacker's own lower limit is 0"
    env = world(field, START, {"agents.car_0.action.min_speed": -5})
    drive(env, [(0.4189, -5), (0, 0)], 50)
    assert env.car_states[0, 5] == pytest.approx(-5 * np.tan(0.4189) / 0.3302, rel=1e-3)


def test_the_timestep_does_not_change_the_path(field):
    ends = []
    for timestep, repeat in ((0.01, 10), (0.02, 5)):
        env = world(field, START, timestep=timestep, action_repeat=repeat)
        drive(env, [(0.1, 3), (0, 0)], 30)
        ends.append(env.car_states[0])
    assert ends[0][0] != 20
    assert ends[0] == pytest.approx(ends[1], abs=1e-9)


def test_each_car_can_have_its_own_vehicle(field):
    env = world(field, [[5, 5, 0], [5, 9, 0]], {"agents.car_1.vehicle_params.preset": "limo"})
    drive(env, [(0, 4), (0, 4)], 30)
    assert env.car_states[:, 3] == pytest.approx([4, 1], abs=0.01)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    commands=st.lists(
        st.tuples(st.floats(-1, 1), st.floats(-6, 21), st.integers(1, 200)), min_size=1, max_size=8
    ),
    mu=st.floats(0.1, 10),
    dt=st.sampled_from([0.001, 0.01]),
)
def test_state_stays_bounded_for_any_command(commands, mu, dt):
    state, vehicle = np.zeros(7), record(mu=mu)
    for steer, speed, steps in commands:
        for _ in range(steps):
            dynamics.drive(state, steer, speed, vehicle, dt)
        assert (abs(state) <= [400, 400, 0.41891, 20.001, np.pi, 15, np.pi / 2]).all()
