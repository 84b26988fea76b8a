import contextlib
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import cli, ring, write, write_map

from f110_sb3 import UserError
from f110_sb3.config.layers import flatten, parse_assignments
from f110_sb3.config.yaml_io import dump_yaml, parse_yaml
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import Notice
from f110_sb3.models.params import check_params

PLAIN = """\
experiment:
  name: café  # 20°
  timesteps: 1e6
environment:
  max_steps: 1_500
  map: maps\\circuit.yaml
agents:
  car_0:
    params: {lr: 3e-4}
  car_1:
wandb:
"""
PROPERTY = settings(
    max_examples=80,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def load(text, overrides=None, algorithm=None):
    return load_scenario(write("s.yaml", text), overrides, algorithm, check_params)


def test_the_defaults_are_the_reference_task():
    scenario = load("experiment: {name: x}")
    assert scenario.environment == load_scenario("gaplock").environment
    fixed = {"timestep": 0.01, "action_repeat": 10, "max_steps": 2000, "lidar_beams": 108}
    fixed |= {"lidar_fov": 4.7, "lidar_range": 12, "lidar_noise": 0.01, "survive_time": 0}
    assert fixed.items() <= scenario.environment.model_dump().items()
    attacker, defender = scenario.agents.values()
    assert (attacker.role, attacker.action.min_speed, attacker.action.max_speed) == (
        "attacker",
        0,
        4,
    )
    ftg = {"speed": 3, "corner_factor": 0.6, "corner_steer": 0.17, "steering_gain": 0.5}
    assert (ftg | {"safety_radius": 0.4, "min_range": 1.5}).items() <= defender.params.items()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_saved_in_ordinary_ways_load_alike(encoding, newline):
    Path("saved.yaml").write_bytes(PLAIN.replace("\n", newline).encode(encoding))
    scenario = load_scenario("saved.yaml")
    assert (scenario.experiment.name, scenario.experiment.timesteps) == ("café", 10**6)
    assert (scenario.environment.max_steps, scenario.environment.map) == (
        1500,
        "zoo:maps/circuit.yaml",
    )
    assert scenario.agents["car_0"].params["learning_rate"] == 3e-4


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [("20°", "cp1252"), ("скорость", "cp1251"), ("速度の設定", "shift_jis")],
)
def test_a_comment_in_a_legacy_code_page_is_harmless(comment, encoding):
    Path("s.yaml").write_bytes(f"experiment: {{seed: 010}}  # {comment}\n".encode(encoding))
    assert load_scenario("s.yaml").experiment.seed == 10


@pytest.mark.parametrize("name", ["Zürich", "Łódź", "трасса", "试验", "🚗", "a→b", "ÄÖÜ"])
def test_utf8_is_read_as_utf8(name):
    write("s.yaml", f"experiment: {{name: {name}}}")
    assert load_scenario("s.yaml").experiment.name == name


def test_a_value_in_a_legacy_code_page_is_refused_by_its_line():
    Path("s.yaml").write_bytes("experiment:\n  name: Zürich\n".encode("cp1252"))
    with pytest.raises(UserError, match=r"s\.yaml:2: .*UTF-8"):
        load_scenario("s.yaml")


def test_a_binary_file_is_refused():
    Path("s.yaml").write_bytes(bytes(range(256)) * 4 + bytes(9))
    with pytest.raises(UserError, match=r"s\.yaml"):
        load_scenario("s.yaml")


def test_layers_apply_in_order():
    write(
        "base/deep.yaml", "experiment: {seed: 1, name: deep, timesteps: 5}\nwandb: {tags: [a, b]}"
    )
    write(
        "base/mid.yaml",
        "includes: [deep.yaml]\nexperiment: {seed: 2}\n"
        "agents: {car_0: {reward: {heading: {coefficient: 9}}}}",
    )
    text = """
includes: [base/mid.yaml]
experiment: {episodes: 7}
wandb: {tags: [c]}
agents:
  car_0:
    overrides: {params: {gamma: 0.6}}
    params: {gamma: 0.5, lr: 0.1}
    reward: {preset: gaplock_simple, speed: {bonus_coef: 3}}
"""
    scenario = load(text, {"agents.car_0.params.learning_rate": 0.2})
    assert scenario.experiment.model_dump() == {
        "name": "deep",
        "seed": 2,
        "timesteps": None,
        "episodes": 7,
    }
    assert scenario.wandb.tags == ["c"]
    agent = scenario.agents["car_0"]
    assert (agent.params["gamma"], agent.params["learning_rate"]) == (0.6, 0.2)
    assert (agent.reward["heading"]["coefficient"], agent.reward["speed"]["bonus_coef"]) == (
        0.01,
        3,
    )


def test_paths_are_tried_beside_the_file_then_here_then_in_the_zoo():
    Path("maps").mkdir()
    Path("sub/maps").mkdir(parents=True)
    write("sub/s.yaml", "environment: {map: maps/line_map.yaml}")
    assert load_scenario("sub/s.yaml").environment.map == "zoo:maps/line_map.yaml"
    for place in ("maps/line_map", "sub/maps/line_map"):
        expected = write_map(ring(), place)
        assert load_scenario("sub/s.yaml").environment.map == expected
    assert load_scenario("gaplock").environment.map == "zoo:maps/line_map.yaml"


@pytest.mark.slow
def test_a_resolved_scenario_loads_back_unchanged_and_takes_no_new_defaults():
    data = load_scenario("gaplock_general").resolved()
    assert load(dump_yaml(data)).resolved() == data
    del data["agents"]["car_0"]["params"]["gamma"], data["agents"]["car_0"]["reward"]["forcing"]
    assert load(dump_yaml(data)).resolved() == data


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experiment:\n  seed: 1\n  seed: 2", r"s.yaml:3: duplicate key 'seed', first on line 2"),
        ("experiment:\n\tseed: 1", r"s.yaml:2: .*tab"),
        ("environment:\n  lidar_beam: 9", r"s.yaml:2: environment.lidar_beam: .*'lidar_beams'"),
        ("environment: {timestep: .nan}", "timestep: .*finite"),
        ("environment: {timestep: '0,01'}", "decimal point"),
        ("environment: {max_steps: true}", "not true or false"),
        ("environment: {max_steps: 2.5}", "max_steps"),
        ("environment: {randomize: {friction: [2, 1]}}", "reversed"),
        ("environment: {lidar_beams: 1e6}", "16384"),
        ("environment: {num_agents: 1}", "racing"),
        ("environment: {num_agents: 900}", "32"),
        ("environment: {map: nowhere.yaml}", "environment.map: map 'nowhere.yaml' not found"),
        ("environment: {spawn_points: [spawn_1]}", "each of the 2 cars"),
        ("environment: {kwargs: {a: 1}}", "no effect"),
        ("environment: {id: CartPole-v1, lidar_beams: 9}", "no effect"),
        ("environment: {render: true}\nrendering: {enabled: false}", "contradicts"),
        ("experiment: {episodes: 5, timesteps: 5}", "not both"),
        ("includes: [s.yaml]", "include cycle"),
        ("includes: [gone.yaml]", "s.yaml:1: includes: file 'gone.yaml' not found"),
        ("meta: {}\nscenario: {}", "oldest format"),
        ("version: 3", "Upgrade"),
        ("", "empty"),
        ("- a", "top level"),
        ("a: !!python/object/apply:os.getcwd []", "not supported"),
        ("agents: {ego: {}}", "car_0 to car_1"),
        ("agents: {car_0: {algorithm: pop}}", "'ppo'"),
        ("agents: {car_0: {preset: pp_gaplock}}", "'ppo_gaplock'"),
        ("agents: {car_0: {target_id: car_0}}", "target_id"),
        ("agents: {car_0: {params: {gama: 1}}}", "'gamma'"),
        ("agents: {car_0: {params: {gamma: 2}}}", "less than or equal to 1"),
        ("agents: {car_0: {params: {lr: 1, learning_rate: 1}}}", "Keep one"),
        ("agents: {car_0: {params: {lr: __import__('os')}}}", "positive number"),
        ("agents: {car_0: {params: {policy_kwargs: dict(net_arch=1)}}}", "policy_kwargs"),
        ("agents: {car_0: {params: {activation: rulu}}}", "'relu'"),
        ("agents: {car_0: {params: {lr_actor: 1e-3}}}", "ppo has no such parameter"),
        ("agents: {car_0: {algorithm: td3, action: {discrete: true}}}", "needs continuous"),
        ("agents: {car_0: {action: {max_speed: 99}}}", "vehicle's"),
        ("agents: {car_0: {action: {decision_rate: 300}}}", "decision_rate"),
        ("agents: {car_0: {action: {steer_bins: 9}}}", "need discrete"),
        ("agents: {car_0: {action: {action_set: [[0, 1], [2, 1]]}}}", "action_set.1"),
        ("agents: {car_0: {reward: {terminal: {win: 1}}}}", "terminal.win: unknown key"),
        ("agents: {car_0: {reward: {distance: {far_distance: 1}}}}", "above near_distance"),
        ("agents: {car_0: {reward: {presure: {}}}}", "'pressure'"),
        ("agents: {car_1: {params: {bubble_radius: 3}}}", "in beams.*safety_radius"),
        ("agents: {car_1: {randomize: {sped: [1, 2]}}}", "'speed'"),
        ("agents: {car_1: {randomize: {speed: [-1, 2]}}}", "greater than or equal to 0"),
        ("curriculum: [{overrides: {environment.lasp: 1}}]", "curriculum.0.*'laps'"),
        (
            "curriculum: [{overrides: {agents.car_0.params.gamma: 0.5}}]",
            "not the task, the learner",
        ),
        ("curriculum: [{}, {}]", "never reached"),
        pytest.param("a: " + "[" * 5000, "limit of 32", id="deep"),
        pytest.param("#" * 1_000_001, "over the limit", id="large"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "aliases expanded",
            id="aliases",
        ),
        ("a: &a [*a]", "aliases expanded"),
    ],
)
def test_a_bad_scenario_names_the_place_and_the_fix(text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_all_of_a_files_errors_are_reported_at_once(capsys):
    write(
        "s.yaml",
        "experiment: {sed: 1}\nenvironment: {timestep: -1}\n"
        "agents:\n  car_0: {params: {gama: 1}}\n  car_1: {params: {speed: x}}",
    )
    assert cli("train", "--scenario", "s.yaml") == 2
    error = capsys.readouterr().err
    assert all(f"s.yaml:{line}: " in error for line in (1, 2, 4, 5))
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["recurrent_ppo", "ppo_lstm", "rec_ppo", "SB3_Recurrent-PPO"])
def test_algorithm_names_have_several_spellings(name):
    assert load_scenario(algorithm=name).agents["car_0"].algorithm == "recurrent_ppo"


def test_another_algorithm_gets_its_own_settings_and_says_so():
    text = "agents: {car_0: {algorithm: ppo, params: {clip_epsilon: 0.1}, frame_stack: 2}}"
    with pytest.warns(Notice, match="written for ppo.*clip_epsilon"):
        agent = load(text, {"agents.car_0.params.tau": 0.5}, "td3").agents["car_0"]
    assert agent.params == load_scenario(algorithm="td3").agents["car_0"].params | {"tau": 0.5}
    assert agent.frame_stack == 2


def test_command_line_values_are_yaml():
    given = ["a.b=1e3", "c=[1, 2]", "d=my #1: map.yaml", "e=null", "f=x=y", "a.b=2"]
    assert parse_assignments(given) == {
        "a.b": 2,
        "c": [1, 2],
        "d": "my #1: map.yaml",
        "e": None,
        "f": "x=y",
    }
    assert parse_assignments(["experiment.name=[/red]"]) == {"experiment.name": "[/red]"}
    with pytest.raises(UserError, match="key=value"):
        parse_assignments(["seed"])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)
KEYS = sorted(
    {
        ".".join(key.split(".")[:n])
        for key in flatten(load_scenario().resolved())
        for n in (1, 2, 3, 4, 9)
    }
    | {"includes", "overrides", "agents.car_0.preset", "agents.car_0.reward.preset"}
)


@pytest.mark.slow
@PROPERTY
@given(key=st.sampled_from(KEYS), value=VALUES)
@pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")
def test_any_value_under_any_key_loads_or_is_refused_plainly(key, value):
    for part in reversed(key.split(".")):
        value = {part: value}
    with contextlib.suppress(UserError):
        scenario = load(yaml.safe_dump(value))
        assert load(dump_yaml(scenario.resolved())) == scenario


@PROPERTY
@given(value=VALUES)
def test_what_we_write_is_read_back_the_same(value):
    data = {"value": value, "texts": ["1e3", "010", "no", "1:30"]}
    assert json.dumps(parse_yaml(dump_yaml(data), "x").data) == json.dumps(data)


@PROPERTY
@given(
    data=st.binary(max_size=40) | st.text("ab:-[]{}&*!|>'\"# \n\t1e.", max_size=30).map(str.encode)
)
def test_any_bytes_are_refused_plainly(data):
    Path("s.yaml").write_bytes(b"unknown: 1\n" + data)
    with pytest.raises(UserError, match=r"s\.yaml"):
        load_scenario("s.yaml")
