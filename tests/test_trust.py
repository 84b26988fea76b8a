"""Code that a zip names runs only with permission. Code that the user names needs none."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import cli, write
from zips import with_keys

import f110_sb3
from f110_sb3.config import trust
from f110_sb3.config.lookup import load_object
from f110_sb3.errors import Notice
from f110_sb3.evaluation.matchup import open_matchup

DEFENDER = "scenario.agents.car_1"
OWN_DEFENDER = {f"{DEFENDER}.algorithm": "mine.py:drive", f"{DEFENDER}.params": {}}
ONE = "--episodes=1"


@pytest.fixture
def model(trained, tmp_path):
    """A zip, beside a plug-in that leaves a mark when it is imported."""
    plugin = f"open({str(tmp_path / 'mark')!r}, 'w').close()\n"
    write("mine.py", plugin + "def drive(scan, speed):\n    return 0.0, 1.0\n")
    write("nested.yaml", "agents: {car_1: {algorithm: 'mine.py:drive'}}")
    write("side.yaml", "extra: {type: 'mine.py:drive'}")
    return trained() / "model.zip"


def ran():
    return Path("mark").exists()


def in_another_env(name, **kwargs):
    learner = {"algorithm": "ppo"}
    return {
        "scenario.environment": {"id": name, "kwargs": kwargs},
        "maps": {},
        "scenario.agents": {"car_0": learner | {"params": {}}},
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": "mine.py:drive"},
        OWN_DEFENDER,
        {"scenario.agents.car_0.reward.heading.type": "mine.py:drive"},
        {"scenario.agents.car_0.observation.lidar.type": "mine.py:drive"},
        {"scenario.agents.car_0.params.policy_kwargs.activation_fn": "mine.py:drive"},
        {f"{DEFENDER}.reward": "side.yaml"},
        in_another_env("mine.py:drive"),
        in_another_env("mine:Env-v0"),
        in_another_env("mine.module_v0"),
        in_another_env("F110Gaplock-v0", scenario="nested.yaml"),
        in_another_env("F110Gaplock-v0", overrides={"agents.car_1.algorithm": "mine.py:drive"}),
    ],
)
def test_code_that_a_zip_names_runs_only_with_permission(changes, model, capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    path = with_keys(model, changes)
    for verb in ("evaluate", "record", "audit") if changes is OWN_DEFENDER else ("evaluate",):
        assert cli(verb, path) == 2
        assert "--allow-plugins" in capsys.readouterr().err
    assert not ran()
    cli("evaluate", path, "--allow-plugins", ONE)
    assert "names code" not in capsys.readouterr().err
    assert ran()


@pytest.mark.parametrize(
    ("algorithm", "controller"),
    [
        ("mine.py:drive", {"interface": "obs"}),
        ("mine.py:drive", {"interface": "ros2"}),
        ("process", {"interface": "process", "command": [sys.executable, "mine.py"]}),
    ],
)
def test_another_persons_controller_in_a_zip_needs_permission(algorithm, controller, model, capsys):
    changes = OWN_DEFENDER | {
        f"{DEFENDER}.algorithm": algorithm,
        f"{DEFENDER}.controller": controller,
    }
    path = with_keys(model, changes)
    assert cli("evaluate", path, ONE) == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert cli("export", path) == 0
    assert not ran()


def test_a_zip_cannot_give_permission_to_another(model, capsys):
    with_keys(model, {"scenario.agents.car_0.observation.lidar.type": "mine.py:drive"}, "b.zip")
    changes = {f"{DEFENDER}.algorithm": "b.zip", f"{DEFENDER}.params": {"allow_plugins": True}}
    assert cli("evaluate", with_keys(model, changes), ONE) == 2
    assert "names code to run" in capsys.readouterr().err
    assert not ran()
    own = ["--set=agents.car_1.algorithm=b.zip", "--set=agents.car_1.params.allow_plugins=true"]
    cli("evaluate", model, ONE, *own)
    assert ran()


def test_a_word_on_the_command_line_is_no_permission_for_a_module_of_that_name(model, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    assert cli("evaluate", with_keys(model, in_another_env("mine.zip"), "mine.zip")) == 2
    assert not ran()


def test_a_curriculum_stage_is_refused_before_training_starts(model, capsys):
    stage = {"overrides": {"agents.car_1.algorithm": "mine.py:drive"}}
    path = with_keys(model, {"scenario.curriculum": [stage]})
    assert cli("train", "--checkpoint", path, "--out=run") == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert not ran()


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ["--set=agents.car_1.algorithm=mine.py:drive"],
        ["--scenario=nested.yaml"],
        ["--scenario=outer.yaml"],
        ["--scenario=program.yaml"],
    ],
)
def test_code_that_the_user_names_needs_no_flag(flags, model):
    write("outer.yaml", "environment: {id: F110Gaplock-v0, kwargs: {scenario: nested.yaml}}")
    answer = 'for _ in sys.stdin: print(\'{"steer": 0, "speed": 1}\', flush=True)'
    write("program.py", f"import sys\nopen({str(Path('mark').absolute())!r}, 'w')\n{answer}")
    controller = f"{{interface: process, command: {sys.executable} program.py}}"
    write("program.yaml", f"agents: {{car_1: {{algorithm: process, controller: {controller}}}}}")
    assert cli("evaluate", model, ONE, *flags) == 0
    assert ran()


def test_export_needs_no_code_but_the_policys_own(model, capsys):
    unused = OWN_DEFENDER | {"scenario.agents.car_0.reward.heading.type": "mine.py:drive"}
    assert cli("export", with_keys(model, unused)) == 0
    used = {"scenario.agents.car_0.observation.lidar.type": "mine.py:drive"}
    assert cli("export", with_keys(model, used)) == 2
    assert "--allow-plugins" in capsys.readouterr().err
    assert not ran()


def test_the_restriction_lasts_for_the_command_and_its_workers_and_no_longer(model):
    with trust.command():
        open_matchup(str(model))
        with pytest.raises(trust.CodeRefused):
            load_object("mine.py:drive")
        with pytest.raises(trust.CodeRefused, match=r"node driver\.js"):
            trust.require(["node", "driver.js"])
        job = pickle.loads(pickle.dumps(trust.bound(load_object)))  # noqa: S301
    with ThreadPoolExecutor(1) as workers, pytest.raises(trust.CodeRefused):
        workers.submit(job, "mine.py:drive").result()
    assert not ran()
    f110_sb3.make_vec_env("nested.yaml").close()
    assert ran()


def test_a_folders_code_is_named_before_it_runs(model):
    with trust.command(), pytest.warns(Notice, match=r"runs/a runs .* mine\.py:drive"):
        trust.announce("runs/a")
        trust.require("mine.py:drive")
    assert not ran()


def test_a_command_that_the_user_wrote_as_one_line_passes_as_words():
    with trust.command({"command": "node 'my driver.js'", "note": "it's mine"}):
        trust.restrict("a.zip")
        trust.require(["node", "my driver.js"])
        with pytest.raises(trust.CodeRefused):
            trust.require(["node", "my", "driver.js"])


def test_plugins_in_two_folders_each_get_their_own_neighbours():
    for folder, speed in {"slow": 1, "fast": 3}.items():
        write(f"{folder}/pace_settings.py", f"SPEED = {speed}")
        write(f"{folder}/term.py", "import pace_settings\ndef f(): return pace_settings.SPEED")
    slow, fast = load_object("slow/term.py:f"), load_object("fast/term.py:f")
    assert (slow(), fast()) == (1, 3)
