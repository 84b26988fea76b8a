"""Centerlines as people record them give the clean file's loop, and say what was done."""

import warnings

import numpy as np
import pytest
from scipy.spatial import KDTree
from support import room, write, write_map

from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.errors import UserError
from f110_sb3.sim.maps.load import load_track

AXIS = np.arange(-12, 12, 0.1) + 0.05
X, Y = np.meshgrid(AXIS, AXIS)


class Circuit:
    """A wavy loop, 2.2 m wide."""

    def __init__(self, rng):
        self._waves = rng.uniform(0, [1.2, 0.6]), rng.uniform(0, 6.3, 2)
        self.clean = self.points(0, 1, step=0.02)
        self.length = np.hypot(*np.diff(self.clean, axis=0).T).sum()
        places = np.c_[X.ravel(), Y.ravel()]
        apart = KDTree(self.clean[::5]).query(places, distance_upper_bound=1.5)[0].reshape(X.shape)
        self.free = apart < 1.1
        if rng.random() < 0.5:  # thin walls, with free space on both sides
            self.free |= apart > 1.35

    def points(self, start, laps, step=0.2):
        (two, three), phases = self._waves
        angle = 2 * np.pi * (start + np.linspace(0, laps, round(abs(laps) * 50 / step)))
        radius = 8 + two * np.sin(2 * angle + phases[0]) + three * np.sin(3 * angle + phases[1])
        return np.c_[radius * np.cos(angle), radius * np.sin(angle)]

    def add_box(self, at, side):
        x, y = self.points(at, 0.1)[0]
        self.free &= np.maximum(abs(X - x), abs(Y - y)) > side / 2


def loaded(free, points, header="x,y", **meta):
    """The centerline, and all that was said about it."""
    name = write_map(free, **{"resolution": 0.1, "origin": [-12, -12, 0]} | meta)
    np.savetxt("map_centerline.csv", points, "%.3f", ",", header=header, comments="")
    with warnings.catch_warnings(record=True, action="always") as said:
        line = load_track(name, MapOptions()).centerline
    return line, " ".join(str(warning.message) for warning in said)


def assert_is_the_loop(line, circuit, turn=1, within=0.1):
    assert line.closed
    assert line.length == pytest.approx(circuit.length, rel=0.02)
    assert KDTree(circuit.clean).query(line.points)[0].max() < within
    angles = np.unwrap(np.arctan2(*line.points.T[::-1]))
    assert (np.diff(angles) * turn > 0).all()


@pytest.mark.parametrize("seed", range(40))
def test_any_start_direction_lap_count_and_obstacles_give_the_clean_loop(seed):
    rng = np.random.default_rng(seed)
    circuit = Circuit(rng)
    start, turn = rng.random(), rng.choice([-1, 1])
    laps = rng.uniform(*[(0.6, 0.95), (0.95, 1.05), (1.05, 2), (2, 5)][seed % 4])
    boxes = [start, start + turn * laps, rng.random()][: rng.integers(4)]
    for at in boxes:
        circuit.add_box(at, rng.uniform(0.4, 0.7))
    points = circuit.points(start, turn * laps, rng.uniform(0.05, 0.5))
    line, said = loaded(circuit.free, points)
    detour = 0.9 if boxes else 0.25  # the part that was not recorded is found from the walls
    assert_is_the_loop(line, circuit, turn, within=0.1 if laps > 1 else detour)
    assert np.hypot(*(line.points[0] - points[0])) < 0.8
    assert laps > 0.95 or "short of its start" in said
    assert laps < 1.02 or "One lap" in said
    assert laps < 1 or ("obstacles" in said) == bool(boxes)


@pytest.fixture
def circuit():
    return Circuit(np.random.default_rng(0))


def test_a_clean_file_is_used_as_it_is_and_in_silence(circuit):
    points = circuit.points(0.3, 1)
    line, said = loaded(circuit.free, points)
    assert not said
    assert line.points == pytest.approx(loaded(circuit.free, points[:-1])[0].points)
    assert_is_the_loop(line, circuit, within=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_a_drive_that_stands_wanders_and_loses_its_place(seed, circuit):
    rng = np.random.default_rng(seed)
    points = circuit.points(rng.random(), rng.uniform(1.1, 3), step=0.04)
    points *= 1 + 0.04 * np.sin(np.linspace(0, 5, len(points)))[:, None]
    points = np.vstack([np.repeat(points[:1], 300, axis=0), points])
    points += rng.normal(0, 0.015, points.shape)
    points[[0, 700]] = 0
    line, said = loaded(circuit.free, points)
    assert line.closed
    assert line.length == pytest.approx(circuit.length, rel=0.06)
    assert "2 left out" in said
    assert "stood still" in said


def test_the_numbered_header_of_pandas(circuit):
    points = circuit.points(0, 1)
    clean, _ = loaded(circuit.free, points)
    indexed = np.c_[np.arange(len(points)), points]
    for header, rows in {"0,1": points, ",0,1": indexed}.items():
        line, said = loaded(circuit.free, rows, header)
        assert np.array_equal(line.points, clean.points)
        assert not said


def test_a_loop_that_a_wall_cuts_is_a_corridor(circuit):
    circuit.free &= (abs(Y) > 0.15) | (X < 0)
    line, said = loaded(circuit.free, circuit.points(0.008, 0.984))
    assert not line.closed
    assert not said


def test_a_short_sector_stays_open_and_says_so(circuit):
    line, said = loaded(circuit.free, circuit.points(0, 0.3))
    assert not line.closed
    assert "less than half" in said


def test_a_corridor_keeps_its_length_past_a_box_and_is_not_closed_round_the_outside():
    free = (abs(abs(Y) - 1.2) > 0.15) | (abs(X) > 8)
    free &= np.hypot(X - 4, Y) > 0.4
    line, said = loaded(free, np.c_[np.linspace(-8, 8, 50), np.zeros(50)])
    assert (line.closed, line.length) == (False, pytest.approx(16))
    assert "obstacles at (4.0, 0.0)" in said
    assert "loop" not in said


def test_a_line_beside_the_track_is_refused():
    ring = abs(np.hypot(X, Y) - 8) < 1.1
    angle = np.linspace(0, 2 * np.pi, 200)
    with pytest.raises(UserError, match="does not lie in"):
        loaded(ring, np.c_[8 * np.cos(angle) + 1.25, 8 * np.sin(angle)])


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("annotations: {finishline: {start: [9, 0], end: [9, 2]}}", "finish_line"),
        ("annotations: {SpawnPoints: []}", "spawn_points"),
        ("annotation: {}", "annotations"),
        ("free_threshold: 0.2", "free_thresh"),
    ],
)
def test_a_key_that_is_nearly_ours_gets_a_message(text, meant):
    name = write_map(room(20, 2), author="someone")
    with open(name) as file:
        write(name, file.read() + text)
    with pytest.warns(UserWarning, match=f"map.yaml:\\d+: .* Did you mean '{meant}'") as said:
        load_track(name, MapOptions())
    assert not any("author" in str(warning.message) for warning in said)
