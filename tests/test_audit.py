"""The audit: its figures, its time limit and its page."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import cli, evaluation, read_json, ring, sets, write, write_map

import f110_sb3
from f110_sb3.auditing import plots, variants
from f110_sb3.auditing.comparisons import ScaledScorer
from f110_sb3.config.schema.environment import MapOptions
from f110_sb3.engine.scenario.load import load_scenario, variant
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.sim.maps.load import load_track, load_tracks

GAPS = """
import numpy as np

def drive(scan, speed):
    right, left = np.array_split(np.minimum(scan, 3.0)[27:-27], 2)
    return 0.3 * (left.mean() - right.mean()), 2.5
"""


@pytest.fixture
def brief(monkeypatch):
    for name in ("_LEAD_IN_SECONDS", "_SEQUEL_SECONDS", "_EPISODE_SECONDS"):
        monkeypatch.setattr(f"f110_sb3.auditing.page.{name}", 0.1)
    monkeypatch.setattr("f110_sb3.render.video.HOLD_SECONDS", 0.05)
    monkeypatch.setattr("f110_sb3.auditing.weaknesses._MOST_STARTS", 2)
    monkeypatch.setattr(variants, "_DEFENDERS", ("pure_pursuit",))
    monkeypatch.setattr(variants, "_MAPS", ())
    monkeypatch.setattr(variants, "_WIDTHS", ())


@pytest.mark.slow
def test_the_audit_is_paired_self_contained_discreet_and_escaped(brief, monkeypatch):
    crawler = write("their files/mine.py", "def crawl(scan, speed):\n    return 0.0, 0.5\n")
    own_map = write_map(ring(), "own")
    home = os.getcwd()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    flags = sets({"experiment.name": "<script>x</script>", "environment.max_steps": 600})
    flags += ["--set=environment.survive_time=1", "--episodes=8"]
    extras = [f"--defender={crawler}:crawl", f"--map={own_map}", "--seconds=1e4"]
    assert cli("audit", "cut_in", "--out=out", *extras, *flags) == 0
    audit = read_json("out/audit.json")
    page = Path("out/audit.html").read_text()

    assert audit["rows"] == evaluation("cut_in", *flags)["rows"]
    assert len(audit["crashes"]) == audit["attribution"]["wins"] > 0
    wins = {row["seed"]: row["seconds"] for row in audit["rows"]}
    for crash in audit["crashes"]:
        assert crash["seconds"] == pytest.approx(wins[crash["seed"]] - 1), "not the time of the win"
        assert abs(crash["position"][1]) > 0.9
        assert np.hypot(*crash["approach"][-1]) < 3.5
    paired = {name: one["paired_difference"] for name, one in audit["baselines"].items()}
    assert paired["cut_in"]["difference"] == 0
    assert paired["parked"]["difference"] == audit["success_rate"]
    assert "success_rate" in audit["transfer"][f"{crawler}:crawl"]["own"]
    usual = {"latency": 0, "defender_speed": 3, "defender_rate": 10, "friction": 1.0489}
    for name, value in (usual | {"rolling_start": 0, "real_car": 0}).items():
        points = audit["robustness"][name]["points"]
        rates = {point["value"]: point["success_rate"] for point in points}
        assert rates[value] == audit["success_rate"]
        assert len(set(rates.values())) > 1 or name not in usual

    walls = [one for one in audit["weaknesses"] if one["failure"] == "wall"]
    assert sum(one["policy_episodes"] for one in walls) == audit["failures"]["wall"]
    assert sum(one["starts"] for one in walls) == audit["search"]["failures"]["wall"] == 2
    assert all(Path("out", one["example"]).is_file() for one in audit["weaknesses"])
    assert page.index(walls[0]["description"]) < page.index("Baselines")
    assert (
        page.count("The last escape") == sum(bool(one["escape"]) for one in audit["weaknesses"]) > 0
    )
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="') == page.count('src="data:') >= 5
    assert "mine.py:crawl" in page
    assert home not in page
    assert "their files" not in page


@pytest.mark.slow
def test_an_audit_that_is_short_of_time_says_what_it_left_out(brief):
    overrides = {"agents.car_1.algorithm": "pure_pursuit", "environment.max_steps": 300}
    earlier = f110_sb3.falsify(overrides=overrides, episodes=1, budget=500, out="run/search")
    result = f110_sb3.audit("parked", overrides=overrides, episodes=24, seconds=1e-3, out="run")
    audit = result.to_dict()
    assert audit == read_json("run/audit.json")
    assert (result.episodes, result.strict_success_rate) == (24, 0)
    assert result.failures["rear_end"] > 0
    assert audit["search"]["rows"] == earlier.rows
    assert "the baseline random" in audit["budget"]["left_out"]
    assert "comparisons were left out" in result.page.read_text()


@pytest.mark.slow
def test_sweeps_centre_on_any_controllers_own_speed_and_rate():
    write("mine.py", GAPS)
    car = {"algorithm": "mine.py:drive", "action": {"decision_rate": 40}}
    overrides = {"agents.car_1": car, "environment.max_steps": 200}
    matchup = open_matchup("absent", overrides=overrides)
    curves = variants.robustness(matchup.scenario, 2.5)
    assert [point.value for point in curves["defender_rate"].points] == [10, 20, 40, 80, 100]
    speeds = curves["defender_speed"].points
    assert [point.value for point in speeds] == [1.5, 2.0, 2.5, 2.875, 3.25]
    with ScaledScorer(matchup, speeds[-1].speed_factor) as scorer:
        (episode,) = scorer.episodes([0])
    assert episode.trajectory.states[-1, 1, 3] == pytest.approx(3.25, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["race", "limo"])
def test_every_variant_of_a_shipped_scenario_is_valid(name):
    scenario = load_scenario(name)
    curves = variants.robustness(scenario, 0.9)
    for curve in curves.values():
        variant(scenario, curve.points[-1].overrides)
    swaps = variants.defenders(scenario, []).values()
    drivers = [variant(scenario, swap).agents["car_1"].algorithm for swap in swaps]
    assert drivers == ["ftg", "disparity_extender", "pure_pursuit", "ftg_braking"]
    moved = [variant(scenario, one).environment for one in variants.maps(scenario, []).values()]
    assert [len(load_tracks(environment, True)) for environment in moved[1:]] == [1, 1, 4, 4]
    real = variant(scenario, curves["real_car"].points[-1].overrides)
    assert (real.vehicle("car_1").tyre, real.vehicle("car_0").a_max) == ("pacejka", 3)


def test_the_map_is_cropped_to_the_track():
    free = np.pad(ring(), ((0, 600), (900, 0)))
    free[-40:, :40] = True  # a scrap of floor, far from the track
    track = load_track(write_map(free), MapOptions())
    crash = {"map": 0, "position": track.centerline.points[0].tolist()}
    (axes,) = plots.places([track], [crash]).axes
    assert 14.2 < np.ptp(axes.get_xlim()) < 17
    assert 14.2 < np.ptp(axes.get_ylim()) < 17
