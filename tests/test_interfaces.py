"""Each convention, with a controller of our own written in it."""

from pathlib import Path

import numpy as np
import pytest
from driving import batch_of, commands, controller, matchup, progress, rows
from support import EXAMPLES, room, write, write_map

from f110_sb3 import UserError
from f110_sb3.config import trust
from f110_sb3.controllers.inspection import controller_in
from f110_sb3.engine.scenario.load import load_scenario, variant
from f110_sb3.errors import Notice

pytestmark = pytest.mark.filterwarnings("ignore:.*recognised as")
LIKE_A_REAL_CAR = {"lidar": {"beams": 1080, "range": 30}, "action": {"decision_rate": 25}}

CONVENTIONS = """
def plain(scan, speed):
    return centre(scan), min(speed + 0.5, 2.0)

class Benchmarks:
    def plan(self, obs):
        return np.array(plain(obs["scan"], obs["vehicle_speed"]))

class Marl:
    def act(self, obs, deterministic=False):
        return plain(obs["scans"], np.hypot(*obs.get("velocity")))

class OneArgument:
    def act(self, obs):
        return dict(zip(["steering_angle", "speed"], plain(obs["scan"], obs["speed"])))

class WithSpace:
    def get_action(self, action_space, obs):
        return np.clip(plain(obs["scans"], obs["speed"]), action_space.low, action_space.high)

class Gym:
    def plan(self, obs, ego_index):
        assert len(obs["scans"]) == len(obs["poses_x"]) == 2
        return plain(obs["scans"][ego_index], obs["linear_vels_x"][ego_index])[::-1]

class GymSteerFirst:
    def plan(self, obs):
        steer, speed = plain(obs["scans"][0], obs["linear_vels_x"][0])
        return np.array([[steer, speed]])

class Riders:
    def process_lidar(self, ranges):
        raise NotImplementedError
    def process_observation(self, ranges=None, ego_odom=None):
        return plain(ranges, ego_odom["linear_vel_x"])[::-1]

class Acts:
    def act(self, scan, speed=0.0):
        return plain(scan, speed)

class Vague:
    def plan(self, data):
        return plain(*[data[key] for key in ("scan", "speed")])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "interface"),
    [
        ("Benchmarks", "obs"),
        ("Marl", "obs"),
        ("OneArgument", "obs"),
        ("WithSpace", "obs"),
        ("Gym", "gym"),
        ("GymSteerFirst", "gym"),
        ("Riders", "riders"),
    ],
)
def test_a_convention_is_recognised_and_drives_as_the_same_rule_does_in_ours(name, interface):
    controller(CONVENTIONS)
    with pytest.warns(Notice, match=f"recognised as {interface}: "):
        played = rows(f"mine.py:{name}")
    assert min(progress(played)) > 1
    assert progress(played) == pytest.approx(progress(rows("mine.py:plain", **LIKE_A_REAL_CAR)))


@pytest.mark.slow
def test_the_released_contracts_are_not_misread():
    batched = """
    class Debugging:
        def act(self, state, debug=False):
            return np.tile([0.0, 1.5], (state.n, 1))
    class OddName:
        def act(self, obs):
            return np.tile([0.0, 1.5], (obs.n, 1))
    class WithSetup:
        def __init__(self, pace: float = 1.0):
            self.pace = pace
        def setup(self, state):
            self.beams = len(state.angles)
        def __call__(self, scan, speed):
            return 0.0, self.pace * self.beams / len(scan)
    """
    controller(batched)
    for name in ("Debugging", "OddName"):
        assert (commands(batch_of(f"mine.py:{name}", 3)) == [0, 1.5]).all()
    drawn = commands(batch_of("mine.py:WithSetup", 20, randomize={"pace": [1, 2]}))[0, :, 1]
    assert len(set(drawn)) == 20
    assert 1 <= drawn.min() < drawn.max() <= 2
    controller(CONVENTIONS, "other.py")
    assert rows("other.py:Acts") == rows("other.py:plain")


@pytest.mark.slow
def test_what_is_not_certain_is_asked_for():
    controller(CONVENTIONS)
    with pytest.raises(UserError, match=r"plan\(data\)(.|\n)*controller: \{interface: obs\}"):
        matchup("mine.py:Vague")
    assert rows("mine.py:Vague", controller={"interface": "obs"}) == rows("mine.py:Benchmarks")
    with pytest.raises(UserError, match="Benchmarks, Marl"):
        controller_in("mine.py")
    one = controller("class Only:\n    def process_lidar(self, ranges): ...", "one.py")
    assert controller_in("one.py") == f"{one}:Only"


@pytest.mark.slow
def test_a_foreign_controller_gets_a_real_lidar_unless_the_scenario_says_otherwise():
    controller(CONVENTIONS)

    def equipment(scenario):
        lidar = scenario.lidar("car_1")
        return lidar.beams, lidar.range, scenario.agents["car_1"].action.rate(scenario.environment)

    scenario = matchup("mine.py:Gym").scenario
    assert equipment(scenario) == (1080, 30, 25)
    assert scenario.lidar("car_0").beams == 108
    assert load_scenario(scenario) == scenario
    assert equipment(variant(scenario, {"agents.car_1.algorithm": "ftg"})) == (108, 12, 10)
    built_in = load_scenario("gaplock")
    assert equipment(variant(built_in, {"agents.car_1.algorithm": "mine.py:Gym"})) == (1080, 30, 25)
    chosen = {"environment": {"lidar_beams": 108, "action_repeat": 2}}
    own = matchup("mine.py:Gym", overrides=chosen, lidar={"range": 8})
    assert equipment(own.scenario) == (108, 8, 50)
    pool = matchup("pool", params={"members": [{"algorithm": "mine.py:Gym"}, {"algorithm": "ftg"}]})
    members = pool.scenario.agents["car_1"].members()
    assert [(m.lidar.beams, m.decision_rate) for m in members] == [(1080, 25), (None, None)]


PURSUIT = """
import math

class Pursuit:
    def __init__(self, waypoints):
        self.waypoints = waypoints
    def plan(self, pose_x, pose_y, pose_theta, lookahead):
        nearest = np.hypot(*(self.waypoints[:, :2] - [pose_x, pose_y]).T).argmin()
        x, y, speed = self.waypoints[(nearest + int(4 * lookahead)) % len(self.waypoints)]
        steer = 0.6 * math.sin(math.atan2(y - pose_y, x - pose_x) - pose_theta)
        return speed, steer

class ByState(Pursuit):
    def plan(self, states):
        return super().plan(states[0], states[1], states[4], 1.0)
"""


@pytest.mark.slow
def test_a_pose_follower_is_given_the_maps_waypoints():
    controller(PURSUIT)
    settings = {"params": {"waypoints": "$waypoints"}, "seconds": 6}
    settings["overrides"] = {"environment.map": "circuit"}
    waypoints = {"waypoints": {"speed": 2}}
    with pytest.raises(UserError, match=r"controller: \{arguments: \{lookahead: "):
        matchup("mine.py:Pursuit", **settings)
    played = rows(
        "mine.py:Pursuit", controller=waypoints | {"arguments": {"lookahead": 1}}, **settings
    )
    assert progress(played) == pytest.approx([11.5, 11.5], abs=0.6)
    with pytest.raises(UserError, match=r"returns: \[steer, speed\]"):
        matchup("mine.py:ByState", **settings)
    assert (
        rows("mine.py:ByState", controller=waypoints | {"returns": "speed, steer"}, **settings)
        == played
    )


def test_a_project_is_built_as_its_own_programs_build_it():
    write("team/setup.py", "")
    write("team/params/car.yaml", "tuning:\n  fast: {speed: 3.0, gain: 2.0}\n")
    write("team/data/circuit.txt", "0.25")
    write("team/stack/base.py", "def load(name): return float(open(f'data/{name}.txt').read())")
    write("team/stack/plan/units.py", "DEGREES = 57.29577951308232")
    planner = """
    import plotting.live
    from stack.base import load
    from .units import DEGREES

    class Planner:
        @classmethod
        def from_config(cls, conf, path):
            planner = cls()
            planner.speed = conf.speed * conf.gain
            assert path.endswith("circuit.yaml") and open("/ws/src/car.yaml").read()
            return planner
        def set_map(self, name):
            plotting.live.show(name)
            self.angle = load(name)
        def choose(self, obs):
            return self.angle * DEGREES, self.speed
    """
    controller(planner, "team/stack/plan/planner.py")
    keys = {
        "interface": "obs",
        "method": "choose",
        "factory": "from_config",
        "calls": [{"set_map": "$map_name"}],
        "params_file": "params/car.yaml",
        "params_key": "tuning.fast",
        "steer_unit": "deg",
        "ignore_imports": ["plotting"],
        "replace_paths": {"/ws/src": "params"},
    }
    batch = batch_of(
        "team/stack/plan/planner.py:Planner",
        params={"gain": 0.5, "path": "$map_path"},
        controller=keys,
        overrides={"environment.map": "circuit"},
    )
    assert commands(batch)[0, 0] == pytest.approx([0.25, 1.5])


@pytest.mark.parametrize(
    ("car", "message"),
    [
        ({"controller": {"method": "plann"}}, "no method 'plann'. Did you mean 'plan'"),
        (
            {"controller": {"nodes": [{"algorithm": "mine.py:Gym"}]}},
            "nodes: has no effect with the obs",
        ),
        ({"controller": {"calls": ["start"]}}, "has no 'start'"),
        ({"controller": {"arguments": {"gain": 1}}}, "takes no constant 'gain'"),
        ({"controller": {"returns": ["speed", "speed"]}}, r"\[steer, speed\] or"),
        ({"controller": {"root": "nowhere"}}, "no folder"),
        ({"params": {"gain": 1}}, "takes no parameter 'gain'"),
        ({"params": {"gain": "$mapname"}}, r"Did you mean '\$map_name'"),
    ],
)
def test_a_setting_without_effect_is_refused(car, message):
    controller(CONVENTIONS)
    with pytest.raises(UserError, match=message):
        matchup("mine.py:Benchmarks", **car)


@pytest.mark.slow
def test_a_raceline_is_read_from_beside_the_map():
    track = write_map(room(30, 2.4), "hall_map")
    controller("def drive(scan, speed, file): return tuple(np.loadtxt(file, delimiter=',')[1])")
    waypoints = {"line": "raceline", "columns": ["heading", "speed"]}
    settings = {"params": {"file": "$waypoints_path"}, "controller": {"waypoints": waypoints}}
    settings["overrides"] = {"environment.map": track}
    write("hall_raceline.csv", "# s; x; y; psi; kappa; vx; ax\n0;1;1;0;0;1;0\n1;2;1;0.25;0;1.5;0\n")
    assert commands(batch_of("mine.py:drive", **settings))[0, 0].tolist() == [0.25, 1.5]
    write("hall_raceline.csv", "0;1;1;0;0;1;0\n1;2;1;0,25;0;1,5;0\n")
    assert commands(batch_of("mine.py:drive", **settings))[0, 0].tolist() == [0.25, 1.5]

    write("hall_raceline.csv", "".join(f"{s};{25 - s};1;3.1;0;2;0\n" for s in range(20)))
    with pytest.raises(UserError, match=r"runs against .* environment.map_options.reverse"):
        batch_of("mine.py:drive", **settings)
    settings["overrides"]["environment.map_options.reverse"] = True
    assert commands(batch_of("mine.py:drive", **settings))[0, 0].tolist() == [3.1, 2]


def test_no_code_of_an_untrusted_zip_runs():
    write("marks.py", "open('ran', 'w').close()\ndef drive(scan, speed): return 0.0, 1.0")
    node = f"{EXAMPLES}/gap_node.py:GapNode"
    stacked = {"algorithm": node, "controller": {"nodes": [{"algorithm": "marks.py:drive"}]}}
    with trust.command(node), trust.reading("theirs.zip"):
        for car in ({"algorithm": "marks.py:drive"}, stacked, program("touch", "ran")):
            with pytest.raises(UserError, match=r"theirs.zip names code to run: .*(marks|touch)"):
                rows(**car)
    assert not Path("ran").exists()


def program(*command, **keys):
    return {"algorithm": "process", "controller": {"command": list(command)} | keys}


def test_a_program_in_another_language_drives_as_the_same_rule_does_in_python():
    controller("def drive(scan, speed): return centre(scan), 2.5")
    theirs = rows(**program("perl", str(EXAMPLES / "wall_follower.pl")))
    assert min(progress(theirs)) > 1
    assert progress(theirs) == pytest.approx(progress(rows("mine.py:drive", **LIKE_A_REAL_CAR)))


COUNTER = """
echo "[INFO] starting"
count=0
while read line; do
  count=$((count + 1))
  case "$F110_SEED $count" in
    "1 3") exit 7 ;;
    "2 3") sleep 60 ;;
    "3 3") echo '{"steer": "left", "speed": 1}'; continue ;;
  esac
  echo "[0, 0.$count]"
done
"""


@pytest.mark.slow
def test_each_episode_has_its_own_program_and_a_failure_ends_only_that():
    write("counter.sh", COUNTER)
    settings = program("sh", "counter.sh", time_limit=0.5, log="said.log")
    with pytest.warns(Notice, match="said.log"):
        played = rows(seeds=range(5), seconds=0.3, **settings)
    errors = [row.get("error", {}).get("message", "") for row in played]
    assert [text[:20] for text in errors] == [
        "",
        "exited with status 7",
        "hung: no answer with",
        "gave {'steer': 'left",
        "",
    ]
    assert played[1]["error"]["seconds"] == 0.08
    batch = batch_of(**settings)
    with pytest.warns(Notice, match="said.log"):
        assert sorted(set(commands(batch, 3)[:, 0, 1]))[:2] == [0.1, 0.2]
    saved = batch.save()
    expected = commands(batch, 4)
    batch.load(saved)
    assert (commands(batch, 4) == expected).all()
    batch.close()
    with pytest.raises(UserError, match="cannot start 'no-such-program'"):
        rows(**program("no-such-program"))


CHAIN = """
class Localiser:
    def start(self, pose):
        self.first = pose
    def update(self, last, seen):
        self.first[0] += last[1]
        return [self.first[0], seen["pose"][1], 0.25]

def plan(x, others, pace):
    return {"x": x, "speed": pace + len(others)}

class Tracker:
    def plan(self, x, y, theta, v, route):
        steer, speed = theta + (x - route["x"]) / 100, route["speed"]
        return steer, speed
"""
LOCALISER = {
    "algorithm": "mine.py:Localiser",
    "calls": [{"start": "$pose"}],
    "method": "update",
    "arguments": {"last": "$command", "seen": "$obs"},
    "gives": "pose",
}
PLANNER = {
    "algorithm": "mine.py:plan",
    "params": {"pace": 1.0},
    "arguments": {"x": "$x", "others": "$opponent_poses"},
    "gives": "route",
    "every": 2,
}


def chained(*stages):
    keys = {"stages": list(stages), "arguments": {"route": "$route"}}
    return batch_of("mine.py:Tracker", 2, controller=keys, action={"decision_rate": 10})


def test_a_localiser_a_planner_and_a_tracker_are_chained_without_glue():
    controller(CHAIN)
    batch = chained(LOCALISER, PLANNER)
    # The estimate gains 2 m a call, and the route is one call old at every other call.
    assert commands(batch, 3)[:, 0].ravel() == pytest.approx([0.25, 2, 0.27, 2, 0.25, 2])
    batch.fork(0, np.array([1]))
    assert commands(batch, 2)[:, 1, 0] == pytest.approx([0.27, 0.25])


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([LOCALISER], r"arguments.route: unknown placeholder"),
        (
            [PLANNER, PLANNER | {"gives": "spare"}],
            r"no effect unless later `arguments` use \$spare",
        ),
        ([PLANNER, PLANNER | {"gives": "speed"}], r"\$speed already has a meaning"),
        ([LOCALISER | {"method": "updat"}, PLANNER], "Did you mean 'update'"),
        ([PLANNER | {"arguments": {"x": "$x"}}], "the arguments of plan: missing .* 'others'"),
        ([PLANNER, PLANNER | {"gives": "pose"}], "not a pose of 3 numbers"),
    ],
)
def test_a_chain_that_does_not_fit_is_refused(stages, message):
    controller(CHAIN)
    with pytest.raises(UserError, match=message):
        commands(chained(*stages))
