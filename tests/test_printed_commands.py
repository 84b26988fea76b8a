"""Every command that the product prints for the user runs as printed.

The verbs are given a controller of the user's and a folder with an awkward name, since a printed
command most easily lacks `--allow-plugins` or its quotes.
"""

import contextlib
import html
import re
import signal
import subprocess
from pathlib import Path

import pytest
from stable_baselines3.common.callbacks import ConvertCallback
from support import ROOT, cli, sets, tiny, tiny_settings, write

import f110_sb3
from f110_sb3.api.convert import ConvertedScenario
from f110_sb3.api.tune import Tuning
from f110_sb3.cli.parser import parse
from f110_sb3.engine.batch import Batch
from f110_sb3.tuning.launcher import Launcher

pytestmark = pytest.mark.filterwarnings("ignore::f110_sb3.errors.Notice")

OUT = "team's $HOME/out (1)"
VERBS = "|".join(name for names in f110_sb3.VERBS.values() for name in names)
SOURCES = [*ROOT.glob("f110_sb3/**/*.py"), *ROOT.glob("f110_sb3/**/*.html")]
CONTROLLER = """
def drive(scan, speed):
    if scan[len(scan) // 2] < 1.0:
        raise ValueError("too near")
    return 0.0, 2.0
"""
SHORT = {"environment.max_steps": 150, "training.workers": 0}
DEFENDER = {"agents.car_1.algorithm": "my code/mine.py:drive"}
FALSIFY = ["falsify", "my code/mine.py", "--episodes=1", "--budget=500", "--no-verdicts"]
PRINTERS = {
    "attack": ["attack", "my code/mine.py", "--minutes=0.05", *sets(tiny_settings("td3") | SHORT)],
    "falsify": [*FALSIFY, *sets(SHORT)],
    "stress": ["stress", "my code/mine.py", "--episodes=2", "--set=training.workers=0"],
    "train": ["train", *tiny(timesteps=64), *sets(DEFENDER | SHORT)],
    "grid": ["grid", "--seeds=0", *tiny(timesteps=64), *sets(DEFENDER | SHORT)],
}


class Started(BaseException):
    """A command has opened all that it was given, and begins to drive."""


def commands_in(text):
    """Split into words by a real shell."""
    lines = re.findall(rf"(?m)f110-sb3 ((?:{VERBS}) .*?)(?:</pre>|$)", text)
    scripts = [f"printf '%s\\0' {line}" for line in lines]
    return [subprocess.check_output(["sh", "-c", s], text=True).split("\0")[:-1] for s in scripts]


def run_until_it_drives(words, monkeypatch):
    """Each verb's own tests cover the rest, which can take minutes at the default sizes."""

    def stop(*arguments, **keywords):
        real(*arguments, **keywords)
        raise Started

    real = Batch.tick
    with monkeypatch.context() as patch, contextlib.suppress(Started):
        patch.setattr(Batch, "tick", stop)
        assert cli(*words) == 0, words


@pytest.fixture
def run_printed(capsys, monkeypatch):
    """A function that runs the commands in a text, by default in what has been printed."""
    write("my code/mine.py", CONTROLLER)

    def run(text=None):
        commands = commands_in("".join(capsys.readouterr()) if text is None else text)
        assert commands
        for words in commands:
            run_until_it_drives(words, monkeypatch)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("verb", PRINTERS)
def test_the_commands_that_a_verb_prints_run_as_printed(verb, run_printed, monkeypatch):
    def in_this_process(launcher, work, jobs):
        return ((index, work(*job)) for index, job in enumerate(jobs))

    monkeypatch.setattr(Launcher, "run", in_this_process)
    assert cli(*PRINTERS[verb], "--out", OUT) == 0
    run_printed()
    if verb == "falsify":
        assert cli("explain", OUT, "--allow-plugins") == 0
        run_printed()
    if verb == "attack":
        page = html.unescape(Path(OUT, "audit.html").read_text())
        of_the_policy, _, of_the_cases = page.partition("From its folder")
        run_printed(of_the_policy)
        monkeypatch.chdir(OUT)
        run_printed(of_the_cases)


@pytest.mark.slow
def test_the_command_that_continues_an_interrupted_run_runs_as_printed(run_printed):
    def press_ctrl_c(*arguments):
        if callback.n_calls == 1:
            signal.raise_signal(signal.SIGINT)
        return True

    settings = tiny_settings("ppo") | DEFENDER | SHORT
    callback = ConvertCallback(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt) as stop:
        f110_sb3.train(algo="ppo", timesteps=256, out=OUT, overrides=settings, callback=callback)
    run_printed(stop.value.__notes__[0])


@pytest.mark.slow
def test_the_commands_after_a_conversion_or_a_study_run_as_printed(run_printed):
    best = write(f"{OUT}/best.yaml", "agents: {car_1: {algorithm: '../../my code/mine.py:drive'}}")
    f110_sb3.convert.verb.show(ConvertedScenario(best, []))
    finalists = [{"trial": 1, "fresh_success_rate": 1.0}]
    for searches in ([], [{"defender": "as given"}]):
        f110_sb3.tune.verb.show(Tuning(Path(OUT), finalists, searches))
    run_printed()


def test_no_other_module_prints_a_command():
    printers = {path.stem for path in SOURCES if "command_line(" in path.read_text()}
    tested = {*PRINTERS, "audit", "page", "convert", "tune"}
    assert printers - tested == {"command_line"}, "run its commands in a test of this file"


def test_a_command_that_is_quoted_in_a_message_is_complete():
    quoted = {
        command
        for path in SOURCES
        for command in re.findall(rf"[`>]f110-sb3 ((?:{VERBS})\b[^`<]*)", path.read_text())
    }
    assert quoted
    for command in quoted:
        assert not re.search(r"[A-Z]{3}|\{", command), f"{command}: use command_line()"
        try:
            parse(command.split())
        except SystemExit as stop:
            assert stop.code == 0, command
