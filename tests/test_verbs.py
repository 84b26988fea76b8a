"""What every verb shares: its flags and its function, the reporter, and printed commands."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, cli, write

import f110_sb3
from f110_sb3 import UserError, deadline, reporter
from f110_sb3.api.options import Whole, option_of
from f110_sb3.cli.parser import argument_help, parse
from f110_sb3.config import trust
from f110_sb3.config.command_line import command_line
from f110_sb3.deadline import Deadline, OutOfTime

VERBS = [name for names in f110_sb3.VERBS.values() for name in names]
TASK = "--scenario s --set a.b=1 --set c.d=2"
POLICY = f"p {TASK} --algo td3 --vecnormalize v --allow-plugins"
# Every flag of release 9d3839f, with as many values as it took.
RELEASED = [
    f"attack c {TASK} --out o --map m --minutes 0.5",
    f"falsify {TASK} --out o --episodes 2 --seed 3 --budget 1e3 --kinds wall stall --kinds rear_end"
    " --method random --moves nudge --near a b --allow-plugins --no-verdicts --seconds 1.5",
    f"replay a b {TASK} --allow-plugins --junit j",
    f"train {TASK} --out o --algo td3 --timesteps 20_000 --episodes 2 --seed 0 --resume r"
    " --checkpoint z --wandb --render --allow-plugins",
    "grid --out o --scenario a b --set a.b=1 --algo td3 sac --seeds 4 5 --timesteps 9 --workers 2"
    " --scheduler s",
    f"harden {TASK} --out o --rounds 2 --attacker p --timesteps 9 --episodes 2 --budget 9"
    " --allow-plugins",
    "convert s --out o --checkout c",
    f"tune {TASK} --out o --algo td3 --objective time --trials 2 --timesteps 9 --space s --seeds 2"
    " --finalists 2 --seed 0 --against p --budget 9 --storage u --allow-plugins --workers 2"
    " --scheduler s",
    f"evaluate {POLICY} --episodes 2 --seed 3 --json j --trajectories t",
    f"record {POLICY} --out o --episodes 2 --seed 3 --outcome timeout --escape",
    f"audit --defender d --defender e --map m --map n {POLICY} --out o --episodes 2 --seed 3"
    " --seconds 9",
    f"export {POLICY} --out o",
    "compare a b --out o --episodes 2 --allow-plugins",
    f"check t {TASK} --algo td3 --json --plot p",
    "tracks --out o --count 2 --seed 3 --width 1 2 --length 40 50 --corners 4 5 --extent 20",
]


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.split()[0])
def test_every_released_flag_is_a_keyword_of_the_verbs_function(line):
    function, keywords = parse(line.split())
    assert function is getattr(f110_sb3, line.split()[0])
    renamed = {"set": "overrides", "no_verdicts": "verdicts"}
    flags = {word[2:].replace("-", "_") for word in line.split() if word.startswith("--")}
    assert {renamed.get(flag, flag) for flag in flags} <= keywords.keys()
    parameters = inspect.signature(function).parameters
    for name, value in keywords.items():
        option_of(parameters[name]).check(name, value)


def test_flags_become_python_values():
    _, keywords = parse(RELEASED[1].split())
    assert keywords["overrides"] == {"a.b": 1, "c.d": 2}
    assert keywords["kinds"] == ["wall", "stall", "rear_end"]
    assert (keywords["budget"], keywords["verdicts"], keywords["seconds"]) == (1000, False, 1.5)
    assert parse(["grid", "--seeds", "5", "--seeds", "0", "1"])[1]["seeds"] == [0, 1]


@pytest.mark.parametrize("name", VERBS)
def test_every_argument_of_a_verb_is_typed_and_documented(name):
    function = getattr(f110_sb3, name)
    signature = inspect.signature(function)
    assert name in f110_sb3.__all__
    assert argument_help(function).keys() == signature.parameters.keys()
    assert all(one.annotation is not one.empty for one in signature.parameters.values())


def test_help_groups_the_verbs_and_loads_nothing_heavy():
    program = (
        "import contextlib, sys; from f110_sb3.cli import main\n"
        "for words in (['--help'], ['train', '--help']):\n"
        "    with contextlib.suppress(SystemExit): main(words)\n"
        "assert not {'torch', 'numba', 'pydantic'} & set(sys.modules)"
    )
    text = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "Test a controller:\n  check " in text
    assert "--timesteps N" in text


@pytest.mark.parametrize(
    ("name", "flags", "keywords", "message"),
    [
        ("tracks", "--count=0", {"count": 0}, "count must be a whole number"),
        ("tracks", "--count=1.5", {"count": 1.5}, "count must be a whole number"),
        ("tracks", "--width 3 2", {"width": (3, 2)}, "width"),
        ("tune", "--objective=fun", {"objective": "fun"}, "objective: 'fun' is unknown"),
        ("grid", "--seeds 1 -1", {"seeds": [1, -1]}, "seeds must be a whole number"),
        ("grid", "--workers=1 --scheduler=s", {"workers": 1, "scheduler": "s"}, "not both"),
        ("audit", "--seconds=nan", {"seconds": float("nan")}, "seconds must be a positive"),
    ],
)
def test_a_bad_argument_is_a_user_error_in_python_and_exit_2_in_the_shell(
    name, flags, keywords, message, capsys
):
    with pytest.raises(UserError, match=message):
        getattr(f110_sb3, name)(**keywords)
    assert cli(name, *flags.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "keywords", [{"allow_plugins": "no"}, {"overrides": ["a.b=1"]}, {"json": 3}, {"say": "loud"}]
)
def test_an_argument_of_the_wrong_type_is_refused_by_name(keywords):
    with pytest.raises(UserError, match=next(iter(keywords))):
        f110_sb3.evaluate("parked", **keywords)


def test_a_count_may_be_a_whole_float_or_a_numpy_integer():
    assert [Whole(1).check("timesteps", value) for value in (2e4, np.int64(3))] == [20_000, 3]


def test_progress_goes_to_say_or_to_the_terminal_or_nowhere(capsys):
    heard = []
    reporter.say("outside any verb")
    with reporter.reporting(heard.append), reporter.step("outer"), reporter.reporting():
        reporter.say("inner")
        reporter.say_occasionally("too soon")
    with reporter.reporting(quiet=True):
        reporter.say("quiet")
    with reporter.reporting():
        reporter.say("printed")
    assert heard == ["outer", "  inner"]
    assert capsys.readouterr().out == "printed\n"


def test_a_deadline_is_shared_out_among_steps():
    hour = Deadline(3600)
    assert hour.share(0.5).seconds == pytest.approx(1800, abs=60)
    assert hour.share(0.5, at_most=7).seconds == 7
    assert not Deadline().share(0.1).passed
    with pytest.raises(OutOfTime):
        hour.minus(3600).check()
    assert not hour.minus(3600).at_least(600).passed


def test_a_printed_command_keeps_awkward_names_and_allows_the_code_that_was_used():
    case = Path("-my cases/it's $HOME.json")
    overrides = {"a.b": [1, 2], "a.c": "x y", "a.d": "1", "a.e": "[x"}
    with trust.command():
        assert "--allow-plugins" not in command_line("record", case)
        trust.require(f"{write('mine.py', '')}:drive")
        line = command_line("record", case, overrides=overrides, escape=True, algo=None)
        assert "--allow-plugins" not in command_line("check", "mine.py")
    _, keywords = parse(shlex.split(line)[1:])
    assert Path(keywords.pop("policy")) == case
    assert keywords == {
        "overrides": overrides,
        "escape": True,
        "allow_plugins": True,
        "quiet": False,
    }


def test_a_deadline_cuts_a_batch_short_and_no_deadline_leaves_it_whole(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: clock.now))
    done = []
    for portion in Deadline(100).portions(range(1000)):
        clock.now += 3 * len(portion)
        done += portion
    assert (done, clock.now) == (list(range(33)), 99)
    assert list(Deadline(0).portions(range(9))) == [range(4)]
    assert list(Deadline().portions(range(9))) == [range(9)]


def test_the_manual_lists_every_verb():
    rows = re.findall(r"(?m)^\| `([a-z]+)", (ROOT / "docs/commands.md").read_text())
    assert sorted(rows) == sorted(VERBS)
