"""What release 9d3839f stored still opens, evaluates, replays and continues as it did there.

``tests/stored/project_9d3839f`` was made in a folder that no longer exists, so each test here also
moves it. Its runs were interrupted halfway, and ``expected_9d3839f`` holds what that release did
next. The attack's ``audit.html`` is left out for its size.
"""

import io
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from playback import assert_holds
from support import ROOT, cli, evaluation, read_csv, read_json

PROJECT = ROOT / "tests/stored/project_9d3839f"
EXPECTED = ROOT / "tests/stored/expected_9d3839f"
COMMANDS = {name: line.split() for name, line in read_json(EXPECTED / "commands.json").items()}
RUNS = ["node", "plugin", "td3"]
CASES = sorted(str(path.relative_to(PROJECT)) for path in PROJECT.glob("searches/*/cases/*.json"))
CRASH_AFTER_TURNING_ROUND = "searches/ftg/cases/wall_1000000.json"
"""That release called such a crash a ``wall``, although a ``wrong_way`` comes first."""
TRAINED_ROUNDING = 2e-3
"""Rounding that differs from one CPU to another grows over the updates."""

pytestmark = pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")


@pytest.fixture(autouse=True)
def _in_a_moved_project(_outside_the_checkout):
    shutil.copytree(PROJECT, ".", dirs_exist_ok=True)


def episodes(path):
    words = ("outcome", "seed")
    return [{k: v if k in words else float(v) for k, v in row.items()} for row in read_csv(path)]


def assert_trained_as_released(folder, name):
    expected = episodes(EXPECTED / f"{name}_episodes.csv")
    assert_holds(episodes(f"{folder}/episodes.csv"), expected, "", TRAINED_ROUNDING)
    with zipfile.ZipFile(f"{folder}/model.zip") as archive:
        tensors = torch.load(io.BytesIO(archive.read("policy.pth")), weights_only=True)
    weights = {key: tensor.numpy() for key, tensor in tensors.items()}
    assert_holds(weights, dict(np.load(EXPECTED / f"{name}_weights.npz")), "", TRAINED_ROUNDING)


def search_rows(folder):
    return read_json(Path(folder, "falsify.json"))["rows"]


def assert_cases_kept(name, rows):
    for case in (entry["case"] for row in rows for entry in row["found"]):
        stored = read_json(PROJECT / "searches" / name / case)
        assert read_json(Path("searches", name, case))["moves"] == stored["moves"]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_as_released(name):
    """In ``td3``, ftg turns round and crashes alone five times, and each is still paid as a win."""
    assert cli("train", "--resume", f"runs/{name}") == 0
    assert_trained_as_released(f"runs/{name}", name)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_evaluates_as_released(name):
    flags = ["--allow-plugins", "--episodes=3", "--trajectories=paths.npz"]
    found = evaluation(f"runs/{name}", *flags)
    rows = read_json(f"reports/{name}.json")["rows"]
    if name == "td3":  # its defender turns round, which that release took for a strict win
        verdicts = ("failure", "strict", "survived", "crashes_alone")
        rows = [{key: row[key] for key in row if key not in verdicts} for row in rows]
    assert_holds(found["rows"], rows, "", TRAINED_ROUNDING)

    paths = dict(np.load("paths.npz"))
    for key, stored in np.load(f"reports/{name}.npz").items():
        if stored.dtype.kind == "f":
            assert_holds(paths[key], stored, key, TRAINED_ROUNDING)
        else:
            assert np.array_equal(paths[key], stored), key


@pytest.mark.slow
@pytest.mark.parametrize("path", CASES)
def test_a_case_fails_as_released(path):
    assert cli("replay", path, "--allow-plugins", "--junit=report.xml") == 1
    (failure,) = ElementTree.parse("report.xml").iter("failure")
    case = read_json(path)
    if path == CRASH_AFTER_TURNING_ROUND:
        assert failure.get("type") in ("wall", "wrong_way")
    else:
        assert failure.get("type") == case["failure"]
        assert f"at {case['seconds']:.2f} s" in failure.get("message")


def test_cases_take_their_map_with_them():
    shutil.move("searches/own_map/cases", "regressions")
    shutil.rmtree("maps")
    assert cli("replay", "regressions") == 1


@pytest.mark.parametrize("name", ["ftg", "plugin", "node", "own_map"])
def test_a_finished_search_has_nothing_left_to_do(name):
    before = search_rows(f"searches/{name}")
    assert cli(*COMMANDS[name]) == 0
    assert_holds(search_rows(f"searches/{name}"), before)
    assert_cases_kept(name, before)


@pytest.mark.slow
def test_an_unfinished_search_goes_on_and_keeps_its_finished_starts(capsys):
    (finished,) = (row for row in search_rows("searches/unfinished") if row["finished"])
    assert cli(*COMMANDS["unfinished"]) == 0
    assert "1 of 3 starts are done" in "".join(capsys.readouterr())
    rows = search_rows("searches/unfinished")
    assert_holds(rows[-1], finished)
    assert_cases_kept("unfinished", [finished])
    for row, expected in zip(rows, read_json(EXPECTED / "unfinished_search.json"), strict=True):
        assert_holds(row, {key: expected[key] for key in ("seed", "failure", "case", "finished")})


@pytest.mark.slow
def test_an_attack_trains_on_as_released():
    assert cli("train", "--resume=attack", "--timesteps=512") == 0
    assert_trained_as_released("attack", "attack")


@pytest.mark.slow
def test_an_attack_continues_with_its_original_command():
    assert cli(*COMMANDS["attack"], "--minutes=0.02") == 0
    assert not Path("attack/earlier").exists()
    assert Path("attack/audit.html").is_file()
    assert_holds(episodes("attack/episodes.csv"), episodes(PROJECT / "attack/episodes.csv"))
    for case in PROJECT.glob("attack/search/cases/*.json"):
        assert read_json(case.relative_to(PROJECT))["failure"] == read_json(case)["failure"]
