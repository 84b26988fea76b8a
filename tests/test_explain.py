"""explain, the findings that other reports share, and replay --debug."""

import html
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, EXAMPLES, ROOT, cli, read_json, write

import f110_sb3
from f110_sb3.analysis.cases import write_cases
from f110_sb3.analysis.findings import leading_findings_for_seeds
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.explaining import suspects
from f110_sb3.render.page import controller_name

DODGER = """\
def drive(scan, speed):
    near = scan.clip(0, 1.5)
    steer = 0.3 * (near[58:80].mean() - near[28:50].mean())
    ahead = scan[50:58].min()
    if ahead < 1.5:
        label = "</pre><script>/tmp/x/y</script>"
        steer = DODGE
    return steer, 3.0
"""
PARKED = {
    "agents.car_0.algorithm": "parked",
    "agents.car_0.spawn": {"ahead": [3, 4], "lateral": [-0.05, 0.05]},
    "agents.car_1.spawn.lateral": [-0.1, 0.1],
    "environment.max_steps": 300,
    "training.workers": 0,
    "environment.idle.speed_threshold": 0,
}


@pytest.fixture(autouse=True)
def few_variants(monkeypatch):
    monkeypatch.setattr("f110_sb3.explaining.explanation._VARIANT_CALLS", 1500)
    monkeypatch.setattr("f110_sb3.explaining.page._EXAMPLES_SHOWN", 1)


def dodger(dodge, **overrides):
    write("my files/dodger.py", DODGER.replace("DODGE", dodge))
    driver = {"agents.car_1.algorithm": "my files/dodger.py:drive"}
    return load_scenario("gaplock", PARKED | driver | overrides)


def cases_of(scenario, count=8):
    return list(write_cases(scenario, range(count), Path("cases")).values())


@pytest.mark.slow
def test_the_manuals_walk_finds_explains_fixes_and_proves(capsys):
    page = (ROOT / "docs/test-a-controller.md").read_text()
    blocks = [block.splitlines() for block in re.findall(r"(?s)```sh\n(.*?)```", page)]
    _check, grade, _search, explain, prove = blocks
    ((faulty, fixed),) = re.findall(r"```diff\n-(.*)\n\+(.*)\n```", page)

    def run(line):
        words = shlex.split(line)[1:]
        quickly = ["--episodes=20", "--set=training.workers=0"] if words[0] == "stress" else []
        return cli(*words, *quickly)

    shutil.copy(EXAMPLES / "side_guards.py", "mine.py")
    assert [run(line) for line in grade + explain] == [0, 0]
    assert "Suspect: mine.py:15, `steer += 5`" in capsys.readouterr().out
    first = read_json("before/explain.json")["lines"][0]
    assert (first["line"], first["confident"]) == (15, True)
    assert 4.5 < float(first["values"]["steer"]) < 5.5
    assert float(first["values"]["right"]) < 0.6
    assert run(prove[0]) == 1
    write("mine.py", Path("mine.py").read_text().replace(faulty, fixed))
    assert [run(line) for line in prove] == [0, 0]
    assert read_json("after/stress.json")["comparison"]["verdict"] == "better"


@pytest.mark.parametrize(
    ("dodge", "sentence"),
    [
        ("-0.4", "steers right in 8 of 8 failures, and the controller itself favours"),
        ("0.4", "steers left in 8 of 8 failures, and the controller itself favours"),
    ],
)
def test_a_side_that_is_in_the_code_is_named(dodge, sentence):
    scenario = dodger(dodge)
    assert sentence in leading_findings_for_seeds(scenario, range(8))[0]


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        ("/ws/go.launch.xml:launch", "go.launch.xml"),
        ("/ws/go_launch.py:generate_launch_description", "go_launch.py"),
        ("/ws/node.cpp:main", "node.cpp"),
        ("/ws/node.py:main", "node.main"),
        ("/ws/node.py:Node", "Node"),
    ],
)
def test_a_page_is_headed_by_the_controllers_name(algorithm, name):
    scenario = load_scenario("gaplock")
    defender = scenario.agents["car_1"].model_copy(update={"algorithm": algorithm})
    agents = scenario.agents | {"car_1": defender}
    assert controller_name(scenario.model_copy(update={"agents": agents})) == name


def test_a_controller_that_steers_by_its_pose_is_not_said_to_favour_a_side():
    starts = {"environment.spawn_points": [[9, 0, 0], [2, 0.6, 0.9]], "environment.max_steps": 100}
    fast = {"agents.car_0.algorithm": "parked", "agents.car_1.spawn.speed": [4, 4]}
    scenario = load_scenario("gaplock", starts | fast | {"agents.car_1.algorithm": "pure_pursuit"})
    side = leading_findings_for_seeds(scenario, range(8), alone=True)[0]
    assert side.endswith("Mirroring the scan tells nothing more in 8 of them.")


def test_a_side_that_the_track_forces_is_not_blamed_on_the_controller():
    starts = {"environment.spawn_points": [[9, 0, 0], [2, 0.6, 1.0]], "environment.max_steps": 100}
    fast = {"agents.car_0.algorithm": "parked", "agents.car_1.spawn.speed": [4, 4]}
    side, place, _ = leading_findings_for_seeds(
        load_scenario("gaplock", starts | fast), range(8), alone=True
    )
    assert side.startswith("It steers right in 8 of 8")
    assert "may come from the track" in side
    assert re.match(r"It is within 1.5 m of \(2\.\d, 0\.\d\) on line_map in 8 of 8", place)


@pytest.mark.slow
def test_a_line_that_raises_is_the_suspect_and_source_and_values_stay_text():
    cases_of(dodger("int(label)", **{"training.workers": 1}), count=3)
    result = f110_sb3.explain("cases", allow_plugins=True)
    assert result.to_dict() == read_json("cases/explain.json")
    first = result.lines[0]
    assert (Path(first["file"]).name, first["line"], first["errors"]) == ("dodger.py", 7, 3)
    assert first["values"]["label"] == repr("</pre><script>/tmp/x/y</script>")
    page = result.page.read_text()
    assert "<h1>dodger.drive<" in page
    assert "<script>" not in page
    assert 'label = "</pre><script>/tmp/x/y</script>"' in html.unescape(page)
    assert str(Path.cwd()) not in page


@pytest.mark.slow
def test_braking_that_runs_before_every_failure_is_ranked_and_not_blamed():
    write("brakes.py", DODGER.replace("steer = DODGE", "return 0.0, 2.5"))
    cases = cases_of(
        load_scenario("gaplock", PARKED | {"agents.car_1.algorithm": "brakes.py:drive"})
    )
    result = f110_sb3.explain(cases, allow_plugins=True, out="out")
    assert {6, 7} <= {suspect["line"] for suspect in result.lines}
    assert not any(suspect["confident"] for suspect in result.lines)
    assert result.side is None
    assert any(sentence.startswith("No line stands out") for sentence in result.sentences)
    for decision in result.to_dict()["decisions"]:
        assert 0 < decision["seconds"] - decision["decided_at"] < 0.5


@pytest.mark.slow
def test_a_reaction_that_has_no_effect_is_ranked_above_one_that_has():
    lost = DODGER.replace('label = "</pre><script>/tmp/x/y</script>"', "steer *= 0.9")
    write("lost.py", lost.replace("steer = DODGE", "speed = 0.0"))
    scenario = load_scenario("gaplock", PARKED | {"agents.car_1.algorithm": "lost.py:drive"})
    result = f110_sb3.explain(cases_of(scenario), allow_plugins=True, out="out")
    effects = [(one["line"], one["skipping"]["effect"]) for one in result.lines[:2]]
    assert effects == [(7, "nothing"), (6, "little")]
    assert result.sentences[-1].endswith("skipping it changes no command.")


@pytest.mark.slow
def test_cases_that_pass_or_are_of_two_controllers_are_said_to_be(capsys):
    straight = PARKED | {"agents.car_1.algorithm": "pure_pursuit"}
    (case,) = cases_of(load_scenario("gaplock", straight), count=1)
    result = f110_sb3.explain(case, overrides={"agents.car_1.params.speed": 0.3})
    assert (result.sentences, result.lines) == (["It no longer fails in 1 of 1 case."], [])
    (other,) = write_cases(dodger("0.0"), [0], Path("other")).values()
    assert cli("explain", case, other, "--allow-plugins") == 2
    assert "different controllers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "after"), [(3, 4), (5, 2), (7, 8), (8, None), (2, None), (4, None), (9, None)]
)
def test_a_skipped_statement_goes_on_where_python_would(line, after):
    code = (
        "def f(items):\n  for item in items:\n    a = 1\n    if item:\n      b = 2\n"
        "  if a:\n    return 1\n  if b: c = 3\n  return 2\n"
    )
    assert suspects._next_line(str(write("skipped.py", code)), line) == after


@pytest.mark.slow
def test_debug_gives_the_terminal_to_the_controller_and_stops_at_the_deciding_call():
    (case,) = cases_of(dodger("0.0"), count=1)
    (decision,) = f110_sb3.explain(case, allow_plugins=True).to_dict()["decisions"]
    code = Path("my files/dodger.py").read_text()
    counting = "calls = []\n" + code.replace(
        "    near =",
        "    calls.append(1)\n    if len(calls) == 2:\n        breakpoint()\n    near =",
    )
    write("my files/dodger.py", counting)
    command = [*COMMAND, "replay", str(case), "--allow-plugins", "--debug", "--stop"]
    typed = "p f'own {len(calls)}'\nc\np f'deciding {len(calls)} {scan.shape}'\nc\n"
    done = subprocess.run(command, input=typed, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    assert "own 2" in done.stdout
    assert f"deciding {round(decision['decided_at'] * 10)} (108,)" in done.stdout


def test_debug_has_no_time_limit_and_shows_prints(capfd):
    limited = {"agents.car_1.controller.time_limit": 0.05}
    (case,) = cases_of(dodger("0.0", **limited), count=1)
    slow = "import time\nonce = [0.1]\n" + DODGER.replace(
        "steer = DODGE", "print('dodging'); time.sleep(once.pop() if once else 0); steer = 0.0"
    )
    write("my files/dodger.py", slow)
    (result,) = f110_sb3.replay(case, allow_plugins=True, debug=True).results
    assert result.failure in ("contact", "rear_end")
    assert "dodging" in capfd.readouterr().out
