"""The package as it is installed, and the docs as they are written."""

import os
import re
import runpy
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
import yaml
from support import EXAMPLES, ROOT, SHARED, cli, evaluation, read_csv, read_json, tiny

from f110_sb3.config import paths
from f110_sb3.engine.scenario.load import load_scenario

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    found = [
        (page.name, code)
        for page in PAGES
        for code in re.findall(f"(?s)```{language}\n(.*?)```", page.read_text())
    ]
    return [pytest.param(code, id=name) for name, code in found]


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"))
def test_the_docs_python_runs(code):
    assert cli("export", "gaplock_general", "--scenario=gaplock", "--out=policy.onnx") == 0
    Path("example.py").write_text(code)
    assert any(not name.startswith("__") for name in runpy.run_path("example.py"))


@pytest.mark.parametrize(
    "text", [block for block in blocks("yaml") if "parameters:" not in block.values[0]]
)
def test_the_docs_scenarios_load(text):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("example.yaml").write_text(text)
    assert load_scenario("example.yaml").agents


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_generated_reference_is_current():
    for path, contents in runpy.run_path(str(ROOT / "docs/generate_reference.py"))[
        "files"
    ]().items():
        assert path.read_text(encoding="utf-8") == contents, "run `make reference`"


def test_the_json_schema_takes_real_scenarios_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(read_json(paths.ZOO / "scenario.schema.json"))
    for path in [
        *(paths.ZOO / "scenarios").rglob("*.yaml"),
        *SHARED.glob("scenarios/*.yaml"),
        EXAMPLES / "plugins.yaml",
    ]:
        validator.validate(yaml.safe_load(path.read_text()))
    validator.validate(load_scenario("gaplock_general").resolved())
    assert not validator.is_valid({"environment": {"lidar_beam": 9}})
    assert not validator.is_valid({"environment": {"lidar_beams": "many"}})


@pytest.mark.slow
def test_the_shipped_attacker_still_opens_and_wins():
    """It is a zip of format 1, so this also guards that format and the meaning of observations."""
    assert (
        evaluation("gaplock_general", "--scenario=gaplock", "--episodes=100")["strict_success_rate"]
        > 0.8
    )


@pytest.mark.slow
def test_a_stored_run_of_format_1_evaluates_compares_and_resumes():
    shutil.copytree(ROOT / "tests/stored/run_v1", "run")
    before = read_csv("run/episodes.csv")
    assert evaluation("run", "--episodes=2")["episodes"] == 2
    assert cli("compare", "run", "--episodes=2") == 0
    assert cli("train", "--resume=run", "--timesteps=192") == 0
    after = read_csv("run/episodes.csv")
    assert (after[: len(before)], read_json("run/run.json")["timesteps"]) == (before, 192)
    assert len(after) > len(before)


@pytest.mark.slow
def test_the_example_script_trains_evaluates_and_plots(monkeypatch, capsys):
    flags = ["--timesteps=64", "--episodes=2", "--out=run"]
    monkeypatch.setattr(sys, "argv", ["train_and_plot.py", *flags])
    runpy.run_path(str(EXAMPLES / "train_and_plot.py"))
    assert "strict wins in 2 unseen episodes" in capsys.readouterr().out
    assert Path("run/episode.png").stat().st_size > 5000


@pytest.mark.slow
def test_the_wheel_trains_and_evaluates_outside_the_checkout():
    skipped = shutil.ignore_patterns(".*", "build", "runs", "studies", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, "source", symlinks=True, ignore=skipped)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source"],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("installed")
    assert [p.name for p in Path("installed").iterdir() if "dist-info" not in p.name] == [
        "f110_sb3"
    ]
    package = Path("source/f110_sb3")
    wanted = {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
    }
    assert [path for path in wanted if not Path("installed/f110_sb3", path).is_file()] == []

    # -S leaves out the editable install.
    search = os.pathsep.join([str(Path("installed").absolute()), *site.getsitepackages()])
    train = [str(argument) for argument in ("train", *tiny(timesteps=64), "--out=run")]
    script = (
        "import f110_sb3.cli as cli\n"
        "assert 'installed' in cli.__file__\n"
        f"assert cli.main({train}) == cli.main(['evaluate', 'run', '--episodes=2']) == 0"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", script],
        env=os.environ | {"PYTHONPATH": search},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "success rate" in done.stdout
