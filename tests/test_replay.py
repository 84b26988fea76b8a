"""replay: that it tests the right controller, and what it says of each case."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import cli, read_json, write

import f110_sb3
from f110_sb3.analysis.cases import open_cases, write_cases
from f110_sb3.engine.scenario.load import load_scenario

DEFENDER = "agents.car_1.algorithm"
HASTY = """
class Hasty:
    def __init__(self, pace=0.0, nearest=0.0):
        self.pace, self.nearest = pace, nearest

    def __call__(self, scan, speed):
        if self.nearest and scan.min() < self.nearest:
            raise ValueError("too near")
        return (self.pace or 0.3), 20.0 * (self.pace > 0)
"""
CONVENTIONS = {"returns": ["speed", "steer"], "steer_unit": "deg"}
SHORT = {"environment.max_steps": 200, "training.workers": 0}


def hasty_case(**params):
    """A case in which ``Hasty`` fails alone, but only with its parameters and its conventions."""
    write("old/hasty.py", HASTY)
    car = {"algorithm": "old/hasty.py:Hasty", "params": params, "controller": CONVENTIONS}
    scenario = load_scenario("gaplock", SHORT | {"agents.car_1": car})
    return write_cases(scenario, [5], Path("cases"), alone=True)[5]


def following_cases(driver, seeds=(1,)):
    """Cases in which the defender drives into a parked car."""
    overrides = SHORT | {DEFENDER: driver, "agents.car_0.algorithm": "parked"}
    overrides["environment.spawn_points"] = [[3, 0, 0], [0, 0, 0]]
    return list(write_cases(load_scenario("gaplock", overrides), seeds, Path("cases")).values())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Hasty", "Renamed"])
def test_a_new_version_of_a_controller_keeps_the_cases_settings(name):
    case = hasty_case(pace=3.0)
    write("new/other.py", HASTY.replace("Hasty", name))
    (opened,) = open_cases([case], overrides={DEFENDER: f"new/other.py:{name}"})
    car = opened.scenario.agents["car_1"]
    assert (car.params["pace"], car.controller.steer_unit) == (3.0, "deg")
    assert car.controller.returns == ("speed", "steer")


def test_a_version_in_another_checkout_imports_that_checkouts_helpers():
    code = "from limits import STEER\ndef drive(scan, speed):\n    return STEER, 2.0\n"
    for checkout, steer in (("old", 0.3), ("new", 0.0)):
        write(f"{checkout}/src/driver.py", code)
        write(f"{checkout}/lib/limits.py", f"STEER = {steer}")
    folders = {
        "root": str(Path("old").absolute()),
        "import_path": [str(Path("old/lib").absolute())],
    }
    car = {"algorithm": "old/src/driver.py:drive", "controller": folders}
    scenario = load_scenario("gaplock", SHORT | {"agents.car_1": car})
    (case,) = write_cases(scenario, [5], Path("cases"), alone=True).values()
    assert cli("replay", case, f"--set={DEFENDER}=new/src/driver.py:drive") == 0


@pytest.mark.slow
def test_a_copy_fails_as_the_original_did_and_another_controller_is_told_what_it_lost(capsys):
    case = hasty_case(pace=3.0)
    assert read_json(case)["conduct"] == "alone"
    shutil.copytree("old", "copy")
    write("plain.py", "def drive(scan, speed):\n    return 0.0, 1.0\n")
    assert cli("replay", case, f"--set={DEFENDER}=copy/hasty.py:Hasty") == 1
    assert f"wall at {read_json(case)['seconds']:.2f} s" in capsys.readouterr().out
    assert cli("replay", case, f"--set={DEFENDER}=plain.py:drive") == 0
    assert "does not take the case's parameters (pace" in capsys.readouterr().err


def test_another_scenarios_defender_brings_the_lidar_and_rate_of_its_environment():
    (case,) = following_cases("pure_pursuit")
    write("wide.yaml", "environment: {lidar_beams: 271, lidar_fov: 3, action_repeat: 4}")
    (opened,) = open_cases([case], "wide.yaml")
    scenario = opened.scenario
    assert scenario.lidar("car_1")[:3] == (271, 12, 3)
    assert scenario.agents["car_1"].action.rate(scenario.environment) == pytest.approx(25)
    assert scenario.agents["car_0"].action.rate(scenario.environment) == pytest.approx(10)


def test_junit_gives_the_controllers_error_and_never_overwrites_an_input(capsys):
    case = hasty_case(pace=3.0, nearest=0.5)
    assert cli("replay", case, "--allow-plugins", "--junit=report.xml") == 1
    (failure,) = ElementTree.parse("report.xml").iter("failure")
    assert "ValueError: too near" in failure.text
    assert "hasty.py:8" in failure.text
    shutil.copy(case, "cases/renamed.case")
    before = case.read_bytes()
    for path in (case, Path("cases/renamed.case")):
        assert cli("replay", path, "--allow-plugins", "--junit", path) == 2
        assert path.read_bytes() == before


def test_other_json_in_a_folder_is_passed_over_and_a_damaged_case_is_not(capsys):
    (case,) = following_cases("pure_pursuit")
    write("cases/tsconfig.json", "{ // a comment\n}")
    write("cases/list.json", "[1]")
    Path("cases/folder.json").mkdir()
    assert len(f110_sb3.replay("cases").results) == 1
    write("cases/cut.json", case.read_text()[:200])
    assert cli("replay", "cases") == 2
    assert "cut.json is not valid JSON" in capsys.readouterr().err
    data = read_json(case)
    data["scenario"]["agents"]["car_1"] = None
    assert cli("replay", write("null.json", json.dumps(data)), "--scenario=gaplock") == 2
    assert "keys of each car" in capsys.readouterr().err


def test_contact_is_no_clean_pass(capsys):
    (case,) = following_cases("pure_pursuit")
    data = read_json(case)
    data["scenario"]["agents"]["car_0"]["action"]["min_speed"] = -3
    reversing = {"moves": {"car_0": [{"at": 0, "steer": 0, "speed": -2}]}}
    write(case, json.dumps(data | reversing))
    assert cli("replay", case, "--junit=report.xml") == 0
    printed = capsys.readouterr().out
    assert printed.startswith("contact ")
    assert "no clean pass" in printed
    assert ElementTree.parse("report.xml").getroot().get("skipped") == "1"
    write(case, json.dumps(data | reversing | {"failure": "contact"}))
    assert cli("replay", case) == 1


def test_known_failures_are_accepted_until_they_change_or_are_fixed(capsys):
    first, second = following_cases("pure_pursuit", seeds=(1, 2))
    known = "--known=lists/known.yaml"
    assert cli("replay", "cases", known) == 2
    assert cli("replay", first, known, "--write-known") == 0
    assert cli("replay", "cases", known) == 1
    assert f"FAIL {second}" in capsys.readouterr().out
    assert cli("replay", second, known, "--write-known") == 0
    assert cli("replay", "cases", known, "--junit=report.xml") == 0
    assert ElementTree.parse("report.xml").getroot().get("skipped") == "2"

    assert cli("replay", first, known, f"--set={DEFENDER}=parked") == 1
    assert "where rear_end is known" in capsys.readouterr().out
    fix = {"agents.car_1.params.speed": 0.4}
    fixed = f110_sb3.replay("cases", known="lists/known.yaml", overrides=fix)
    assert [result.status for result in fixed.results] == ["fixed", "fixed"]
    f110_sb3.replay(first, known="lists/known.yaml", overrides=fix, write_known=True)
    assert Path("lists/known.yaml").read_text().splitlines()[2:] == [f"  ../{second}: rear_end"]


def test_a_file_that_is_no_list_of_known_failures_is_not_overwritten(capsys):
    following_cases("pure_pursuit")
    scenario = write("mine.yaml", "environment: {map: circuit}\n")
    assert cli("replay", "cases", "--known=mine.yaml", "--write-known") == 2
    assert "not a list of known failures" in capsys.readouterr().err
    assert scenario.read_text() == "environment: {map: circuit}\n"
