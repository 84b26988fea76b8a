"""What the user is told when a controller raises, exits, hangs or prints."""

import json
from pathlib import Path

import pytest
from driving import batch_of, controller, progress, rows
from support import cli, sets

from f110_sb3 import UserError
from f110_sb3.errors import Notice

pytestmark = pytest.mark.filterwarnings("ignore:.*recognised as")

FAILING = """import ctypes, os, re, sys, threading, time
def faulty(action):
    def drive(scan, speed, seed=0):
        return action() if seed == 1 and speed > 1 else (centre(scan), 2.5)
    return drive
raises = faulty(lambda: np.zeros(3)[540])
exits = faulty(lambda: sys.exit())
vanishes = faulty(lambda: os._exit(3))
blocks = faulty(lambda: threading.Event().wait())
gives_none = faulty(lambda: None)
gives_nan = faulty(lambda: (np.nan, 1))
crashes = faulty(lambda: ctypes.string_at(0))
spins_in_c = faulty(lambda: sum(range(10**13)))
def persist():
    while True:
        try:
            time.sleep(0.01)
        except:
            pass
persists = faulty(persist)
"""


def failing(name, **settings):
    path = controller(FAILING)
    keys = {"time_limit": 0.3} | settings.pop("controller", {})
    played = rows(
        f"mine.py:{name}", range(4), params={"seed": "$seed"}, controller=keys, **settings
    )
    assert [row["failure"] for row in played] == [None, "controller_error", None, None]
    assert played[1]["outcome"] == "timeout"
    assert 0 < played[1]["error"]["seconds"] < 0.5
    file, number = played[1]["error"]["line"].split(":")
    assert file == str(path)
    return played, played[1]["error"]["message"], path.read_text().splitlines()[int(number) - 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message", "line"),
    [
        ("raises", "raised IndexError", "raises ="),
        ("exits", "exited", "exits ="),
        ("vanishes", "exited with 3", "vanishes ="),
        ("blocks", "hung: no answer within 0.3 s", "blocks ="),
        ("persists", "hung", ""),
        ("gives_none", "gave None", "def drive"),
        ("gives_nan", "gave NaN", "def drive"),
    ],
)
def test_a_failure_ends_one_episode_and_names_its_line(name, message, line):
    _, said, source = failing(name)
    assert said.startswith(message)
    assert line in source


def test_on_error_raise_stops_at_once():
    with pytest.raises(UserError, match=r"seed 1 at 0.\d+ s: exited"):
        failing("exits", controller={"on_error": "raise"})


@pytest.mark.slow
def test_a_controller_that_can_never_drive_is_an_error_at_the_start(capsys):
    path = controller("def drive(scan, speed):\n    return np.argmax(scan[400:700]), 1.0")
    assert cli("check", "gaplock", *sets({"agents.car_1.algorithm": "mine.py:drive"})) == 2
    error = capsys.readouterr().err
    assert f"{path}:{len(path.read_text().splitlines())}" in error
    assert "108 beams" in error
    controller(
        "class Unbuilt:\n    def __init__(self): open('gone.csv')\n    def act(self, a, b): ..."
    )
    with pytest.raises(UserError, match=r"cannot be built.*gone.csv.*controller.root"):
        batch_of("mine.py:Unbuilt")


def test_what_it_prints_goes_to_a_log(capfd):
    controller("""
    import os
    print("imported")
    def drive(scan, speed):
        print("speed", speed)
        os.write(1, b"from C\\n")
        return centre(scan), 2.5
    """)
    car = {"algorithm": "mine.py:drive", "controller": {"log": "said.log"}}
    short = {"agents.car_0.algorithm": "cut_in", "environment.max_steps": 20}
    assert cli("check", "gaplock", "--json", *sets({"agents.car_1": car} | short)) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["agents"]["car_1"]["algorithm"].endswith("mine.py:drive")
    assert "said.log" in err
    assert "a call takes" in err.splitlines()[-2]
    assert all(
        text in Path("said.log").read_text() for text in ("0.10 s] speed", "from C", "imported")
    )


@pytest.mark.slow
def test_a_dead_worker_costs_one_episode():
    survivors = progress(failing("exits")[0])
    for name, message in (("crashes", "was ended by SIGSEGV"), ("spins_in_c", "hung")):
        played, said, source = failing(name, overrides={"training.workers": 1})
        assert said.startswith(message)
        assert source.startswith(name)
        assert progress(played) == survivors


@pytest.mark.parametrize("workers", [0, 1])
def test_closing_standard_output_and_a_lone_surrogate_do_no_harm(workers, capfd):
    controller(r"""
    import io, os, sys
    sys.stdout = io.TextIOWrapper(sys.stdout.detach())
    def drive(scan, speed, seed):
        print("calm", seed, "\udc80".encode(errors="replace"))
        if seed == 0 and speed > 1:
            sys.stdout.close(), sys.stderr.close(), os.close(1)
            raise OSError("bad name \udcff")
        return centre(scan), 2.5
    """)
    car = {"params": {"seed": "$seed"}, "controller": {"log": "said.log"}}
    with pytest.warns(Notice, match="said.log"):
        failed, sound = rows("mine.py:drive", overrides={"training.workers": workers}, **car)
    assert failed["error"]["message"] == r"raised OSError: bad name \udcff"
    assert sound["failure"] is None
    assert "[seed 1, 0.90 s] calm" in Path("said.log").read_text()
    print("still here")
    assert capfd.readouterr().out == "still here\n"


@pytest.mark.slow
def test_a_crash_in_machine_code_while_it_is_imported_is_an_error_with_its_line():
    path = controller("import ctypes\nctypes.string_at(0)\ndef drive(scan, speed): ...")
    line = len(path.read_text().splitlines()) - 1
    with pytest.raises(UserError, match=f"importing .* was ended by SIGSEGV .*mine.py:{line}"):
        batch_of("mine.py:drive")
