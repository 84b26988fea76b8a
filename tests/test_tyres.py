import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import f110_sb3
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError
from f110_sb3.sim import dynamics, trigonometry
from f110_sb3.sim.dynamics import SLIP, SPEED, STEER, YAW, YAW_RATE
from f110_sb3.task.arena import Arena

FRONT = (4.7985, 2.1640, 0.6502, 0.3732)
REAR = (20.0, 1.5, 0.6184, 0.0)
G = 9.81


def published(slip, b, c, d, e):
    return d * np.sin(c * np.arctan(b * slip - e * (b * slip - np.arctan(b * slip))))


def car(preset="f110_real", **changes):
    overrides = {"environment.vehicle_params": {"preset": preset} | changes}
    return dynamics.vehicle_record(load_scenario("gaplock", overrides).vehicle("car_0"))[()]


def rolled(vehicle, start_speed, commands, dt=0.01):
    """The states after each of some (steer, speed) commands."""
    state = np.zeros(7)
    state[SPEED] = start_speed
    states = []
    for steer, speed in commands:
        dynamics.drive(state, steer, speed, vehicle, dt)
        states.append(state.copy())
    return np.array(states)


def test_the_polynomials_are_as_exact_as_they_say():
    angles = np.linspace(-7, 7, 2001)
    ours = np.array([trigonometry.sine_and_cosine(angle) for angle in angles])
    assert abs(ours - np.stack([np.sin(angles), np.cos(angles)], axis=1)).max() < 1e-14
    for x in np.tan(np.linspace(-1.57, 1.57, 2001)):
        assert abs(trigonometry.arctangent(x) - math.atan(x)) < 1e-7


@pytest.mark.parametrize("axle", [FRONT, REAR])
def test_side_force_is_the_published_formula(axle):
    slips = np.linspace(-np.pi / 2, np.pi / 2, 1001)
    ours = [dynamics.magic_formula(slip, *axle) for slip in slips]
    assert ours == pytest.approx(published(slips, *axle), abs=2e-7)


def test_a_drift_follows_an_independent_integration_of_the_published_car():
    lf, lr, h, m, inertia, lag = 0.162, 0.145, 0.014, 3.54, 0.05797, 0.158

    def rates(_, state):
        _, _, steer, vx, vy, yaw, r = state
        accel = 3.0
        load_front = (G * lr - accel * h) / (lf + lr)
        load_rear = (G * lf + accel * h) / (lf + lr)
        front = load_front * published(steer - np.arctan2(vy + lf * r, vx), *FRONT)
        rear = load_rear * published(-np.arctan2(vy - lr * r, vx), *REAR)
        return [
            vx * np.cos(yaw) - vy * np.sin(yaw),
            vx * np.sin(yaw) + vy * np.cos(yaw),
            (0.3 - steer) / lag,
            accel - front * np.sin(steer) + vy * r,
            rear + front * np.cos(steer) - vx * r,
            r,
            m / inertia * (lf * front * np.cos(steer) - lr * rear),
        ]

    x, y, steer, vx, vy, yaw, r = solve_ivp(rates, (0, 1), [0, 0, 0, 3, 0, 0, 0], rtol=1e-9).y[
        :, -1
    ]
    expected = [x, y, steer, np.hypot(vx, vy), yaw, r, np.arctan2(vy, vx)]
    assert rolled(car(), 3.0, [(0.3, 20.0)] * 100)[-1] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("changes", "grip"), [({}, 0.6184), ({"mu": 0.5}, 0.3092), ({"D_f": 0.4}, 0.4)]
)
def test_steady_cornering_peaks_at_the_grip_of_the_weaker_axle(changes, grip):
    slow_sweep = [(steer, 6.0) for steer in np.linspace(0, 0.4, 6000)]
    states = rolled(car(**changes), 6.0, slow_sweep)
    course = np.unwrap(states[:, YAW] + states[:, SLIP])
    sideways = states[1:, SPEED] * np.diff(course) / 0.01
    steady = sideways[np.logical_and.accumulate(abs(states[1:, SLIP]) < 0.1)]
    assert 0.96 * grip * G < steady.max() < 1.02 * grip * G


def test_linear_tyres_corner_far_beyond_any_grip():
    last = rolled(car(tyre="linear"), 6.0, [(0.4, 6.0)] * 300)[-1]
    assert last[SPEED] * last[YAW_RATE] > 2 * G


def test_the_models_agree_at_small_slip_when_their_stiffness_is_matched():
    slalom = [(0.01 * math.sin(step / 30), 3.0) for step in range(300)]
    matched = car(tyre="linear", C_Sf=math.prod(FRONT[:3]), C_Sr=math.prod(REAR[:3]))
    linear = rolled(matched, 3.0, slalom)
    assert abs(rolled(car(), 3.0, slalom) - linear).max() < 1e-3
    assert abs(rolled(car(tyre="linear"), 3.0, slalom) - linear).max() > 1e-2


@pytest.mark.parametrize("dt", [0.01, 0.002])
def test_steering_covers_63_percent_of_a_step_in_one_time_constant(dt):
    states = rolled(car(steering_lag=0.16), 0.0, [(0.2, 0.0)] * round(0.16 / dt), dt)
    assert states[-1, STEER] == pytest.approx(0.2 * (1 - math.exp(-1)))


def test_a_spin_ends_and_never_turns_the_path_harder_than_the_tyres_can():
    states = rolled(car(D_r=0.3), 10.0, [(0.4, 10.0)] * 150 + [(0.0, 2.0)] * 800)
    assert abs(states[:, SLIP]).max() > 2
    assert states[-1, [SPEED, YAW_RATE, SLIP]] == pytest.approx([2, 0, 0], abs=0.05)
    fast = states[np.logical_and.accumulate(states[:, SPEED] > 1)]
    accel = np.hypot(*np.diff(fast[:, :2], n=2, axis=0).T) / 0.01**2
    assert accel.max() < 0.6502 * G + 3


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    commands=st.lists(
        st.tuples(st.floats(-1, 1), st.floats(-6, 21), st.integers(1, 200)), min_size=1, max_size=6
    ),
    start=st.floats(0, 20),
    mu=st.floats(0.05, 10),
    rear=st.tuples(st.floats(1, 100), st.floats(0.5, 4), st.floats(0.1, 2), st.floats(-3, 1)),
)
def test_state_stays_bounded_through_slides_and_spins(commands, start, mu, rear):
    keys = dict(zip(("B_r", "C_r", "D_r", "E_r"), rear, strict=True))
    vehicle = dynamics.vehicle_record(dynamics.Vehicle(tyre="pacejka", mu=mu, **keys))[()]
    held = [(steer, speed) for steer, speed, steps in commands for _ in range(steps)]
    bounds = [300, 300, 0.41891, 20.001, np.pi, 15, np.pi]
    assert (abs(rolled(vehicle, start, held)) <= bounds).all()


def test_the_limo_turns_in_the_radius_that_its_manual_gives():
    last = rolled(car("limo"), 0.0, [(1.0, 0.3)] * 300)[-1]
    assert last[SPEED] / last[YAW_RATE] == pytest.approx(0.4, abs=0.005)


def test_a_cars_own_preset_undoes_the_environments():
    overrides = {
        "environment.vehicle_params": {"preset": "f110_real", "mu": 1.0489},
        "agents.car_1.vehicle_params.preset": "f110",
    }
    scenario = load_scenario("gaplock", overrides)
    assert scenario.vehicle("car_0").tyre == "pacejka"
    assert scenario.vehicle("car_1") == dynamics.Vehicle()


def drawn_vehicles(randomize):
    arena = Arena(load_scenario("gaplock", {"environment.randomize": randomize}), 400, [])
    arena.reset(np.arange(400), np.arange(400))
    vehicles = arena.simulator.worlds.vehicle
    assert (vehicles[:, 0] == vehicles[:, 1]).all()
    return vehicles[:, 0]


def test_randomize_draws_the_tyre_model_its_coefficients_and_the_lag():
    ranges = {"D_r": [0.5, 0.7], "steering_lag": [0.1, 0.2], "a_max": [2, 4]}
    vehicles = drawn_vehicles(ranges | {"tyre": ["linear", "pacejka"]})
    assert (vehicles["tyre"] == dynamics.PACEJKA).mean() == pytest.approx(0.5, abs=0.08)
    for name, bounds in ranges.items():
        assert [vehicles[name].min(), vehicles[name].max()] == pytest.approx(bounds, rel=0.02)


def test_handling_is_drawn_as_a_whole():
    ideal = {"tyre": "linear", "a_max": 9, "steering_lag": 0, "weight": 3}
    real = {"tyre": "pacejka", "a_max": 3, "steering_lag": 0.15}
    vehicles = drawn_vehicles({"handling": [ideal, real]})
    assert set(vehicles[["tyre", "a_max", "steering_lag"]].tolist()) == {(0, 9, 0), (1, 3, 0.15)}
    assert (vehicles["a_max"] == 3).mean() == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"environment.vehicle_params.D_f": 0.5}, "D_f: has no effect.*tyre: pacejka"),
        ({"environment.randomize.B_r": [5, 9]}, "B_r: has no effect"),
        ({"environment.vehicle_params": {"tyre": "pacejka", "C_Sf": 3}}, "C_Sf: has no effect"),
        ({"agents.car_1.vehicle_params.tyre": "slick"}, "car_1.vehicle_params.tyre.*'pacejka'"),
        ({"agents.car_1.vehicle_params.mu": "high"}, "car_1.vehicle_params.mu.*number"),
    ],
)
def test_tyre_keys_that_cannot_work_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        f110_sb3.parallel_env(overrides=overrides)
