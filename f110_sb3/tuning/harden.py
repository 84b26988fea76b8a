"""Training attackers and defenders in turn, and measuring what the defender gained.

An attacker learns against the defenders so far. A defender learns against the attackers so far,
fair traffic, brake checks, and the failures that a fresh search finds in the defender before it.
"""

import functools
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from f110_sb3 import reporter, seeds
from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import merge
from f110_sb3.drivers.scripted import Repeater
from f110_sb3.engine.scenario.load import Request, learners, load_scenario, variant
from f110_sb3.engine.scenario.stored import OtherSettings, StoredScenario, fingerprint_of, store
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.solo import alone_figures
from f110_sb3.evaluation.tables import Share
from f110_sb3.grading.grade import Grader
from f110_sb3.grading.report import comparison_lines
from f110_sb3.grading.scorecard import REPORT_NAME, Change, Scorecard
from f110_sb3.grading.traffic import alone_scenario, traffic_starts
from f110_sb3.search.breakage import breakage, first_failures
from f110_sb3.search.search import Counterexample
from f110_sb3.sim.dynamics import SPEED
from f110_sb3.sim.maps.load import load_tracks
from f110_sb3.store.files import atomic, read_json
from f110_sb3.store.folders import OutputFolder
from f110_sb3.store.versions import HARDENING
from f110_sb3.task.roles import roles_of
from f110_sb3.training import run_folder
from f110_sb3.training.run import shared_learner
from f110_sb3.training.turns import Member, Turns, pool_overrides

SEARCHED_STARTS = 20
_JOB = "harden.json"
_RESULTS = ("attacker_*", "defender_*", "table.*", REPORT_NAME)
_DRIVER_KEYS = {"algorithm", "params", "randomize", "controller", "lidar"}
_SHARES = {"traffic": 0.2, "cases": 0.2, "brake checks": 0.4, "attackers": 0.1, "alone": 0.1}
"""The shares of a defender's episodes. It drives alone in some, so that it keeps its pace."""
_ALONE_SHARE_WITH_ATTACKERS_ONLY = 0.25
_CASE_BUDGET = 5000
_PACE_EPISODES = 16
_BRAKE_CHECK_PATHS = 32
_STOPS_IN_A_PATH = 4
_DEFENDER_PPO = {
    "normalize": True,
    "learning_rate": "lin_2e-3",
    "gamma": 0.95,
    "gae_lambda": 0.85,
    "ent_coef": 0.0,
    "vf_coef": 0.5,
    "policy_kwargs": {"log_std_init": -1.0, "net_arch": [128, 64], "activation_fn": "relu"},
}
"""What differs from an attacker's PPO. A defender is paid at once for driving safely, and so
learns best with a short horizon and little exploration."""
_HARDER = 2.0
"""A search must need this many times the calls to count as a gain. Less is within its scatter."""


def require_hardenable(scenario: Scenario) -> None:
    roles = roles_of(scenario)
    if learners(scenario) != roles.attackers or len(roles.defenders) != 1:
        raise UserError("harden needs learning attackers and one scripted defender")


def _path_of(example: Counterexample, attacker: int, defender: int) -> list[list[float]]:
    """What the attacker did in a failure, as the driver `repeater` takes it."""
    assert example.finding.failure is not None
    trajectory = example.finding.trajectory.until(example.finding.failure.moment)
    own, other = trajectory.states[0, [attacker, defender], :2]
    assert trajectory.track.centerline is not None
    line = trajectory.track.centerline
    lead_at_start = (own - other) @ line.tangents[line.nearest(other)]
    columns = (
        trajectory.states[:, attacker, SPEED],
        trajectory.lateral[:, attacker],
        lead_at_start + trajectory.progress[:, attacker] - trajectory.progress[:, defender],
    )
    times = np.arange(0.0, trajectory.time[-1] + Repeater.period, Repeater.period)
    rows = np.stack([np.interp(times, trajectory.time, column) for column in columns], axis=1)
    return rows.round(2).tolist()


def _brake_checks(pace: float, rng: np.random.Generator) -> list[list[float]]:
    """A path for `repeater` that keeps moving to another line and stopping dead there."""
    rows: list[list[float]] = []
    for _ in range(_STOPS_IN_A_PATH):
        speed = round(rng.uniform(0.3, 1.3) * pace, 2)
        lateral = round(rng.uniform(-0.6, 0.6), 2)
        rows += [[speed, lateral, 1.0]] * rng.integers(2, 7)
        rows += [[0.0, lateral, 0.0]] * rng.integers(2, 9)
    return rows


class Hardening:
    """Begins a hardening in a folder, or checks that the folder holds the same one.

    Args:
        folder: The caller holds its lock.
        request: The scenario that is asked for.
        attacker: A zip that takes the place of the first training.
        budget: The most calls of a defender in a search from one start.
        allow_plugins: Whether that zip may run the code that it names.
    """

    def __init__(
        self,
        folder: OutputFolder,
        request: Request,
        attacker: Path | None,
        budget: int,
        allow_plugins: bool,
    ) -> None:
        self._turns = Turns(folder.path, allow_plugins)
        self._budget = budget
        self._scenario, self._attackers_only = self._claim(folder, request, attacker)
        if attacker is not None:
            with atomic(self._turns.best_model("attacker", 1)) as scratch:
                shutil.copyfile(attacker, scratch)
        self._roles = roles_of(self._scenario)
        self._attackers = [f"car_{car}" for car in self._roles.attackers]
        self._defender = f"car_{self._roles.defender}"
        scripted = self._scenario.agents[self._defender]
        self._scripted: Member = scripted.model_dump(include=_DRIVER_KEYS)
        self._scripted["decision_rate"] = scripted.action.decision_rate
        environment = self._scenario.environment
        tracks = [*load_tracks(environment, False), *load_tracks(environment, True)]
        self._has_traffic = all(track.centerline is not None for track in tracks)
        if not self._has_traffic:
            warn("a map has no centerline, so the defender meets no traffic and no cases")

    def _claim(
        self, folder: OutputFolder, request: Request, attacker: Path | None
    ) -> tuple[Scenario, bool]:
        """The scenario to go on with, and whether its defenders learn against attackers only."""
        path = folder.path / _JOB
        if not path.is_file():
            run_folder.require_unused(folder.path)
            new = {"attackers_only": False, "scenario": store(request.scenario, folder.path)}
            folder.write_json(_JOB, HARDENING.stamped(new))
        job = HARDENING.upgrade(read_json(path), path)
        if not (isinstance(job.get("scenario"), dict) and "attackers_only" in job):
            raise UserError(f"{path} is damaged. Choose another --out.")
        stored = StoredScenario.of(job["scenario"], path)
        trust.allow(request.scenario.resolved())
        trust.announce(folder.path)
        first = self._turns.best_model("attacker", 1)
        try:
            if attacker and first.is_file() and first.read_bytes() != attacker.read_bytes():
                raise OtherSettings("--attacker", first, attacker)
            scenario = stored.continued(request)
        except OtherSettings as other:
            raise UserError(
                f"{folder.path} holds a hardening with other settings: {other}. "
                "Choose another --out."
            ) from other
        stored.warn_of_changes()
        results = [found for pattern in _RESULTS for found in folder.path.glob(pattern)]
        earlier = functools.partial(stored.fingerprint, {})
        if notice := folder.resume(fingerprint_of(scenario, {}), results, unrecorded=earlier):
            reporter.say(notice)
        folder.write_json(_JOB, job | {"scenario": store(scenario, folder.path, stored)})
        return scenario, bool(job["attackers_only"])

    def _frozen(self, side: str, rounds: int) -> dict[str, Member]:
        """One side's drivers from the first ``rounds`` rounds."""
        scripted = {Path(self._scripted["algorithm"]).name: self._scripted}
        return (scripted if side == "defender" else {}) | self._turns.frozen(side, rounds)

    def _defended_by(self, member: Member) -> Scenario:
        if member is self._scripted:
            return variant(self._scenario, {})
        return variant(self._scenario, {f"agents.{self._defender}": member})

    def _seed(self, number: int) -> dict[str, Any]:
        return {"experiment.seed": (self._scenario.experiment.seed + number - 1) % 2**32}

    def _attackers_task(self, number: int) -> Scenario:
        overrides = self._seed(number)
        if number > 1:
            defenders = self._frozen("defender", number - 1).values()
            overrides |= pool_overrides([self._defender], defenders)
        return load_scenario(self._scenario, overrides)

    def _defenders_task(self, number: int) -> Scenario:
        algorithm, params = shared_learner(self._scenario)
        attackers = list(self._frozen("attacker", number).values())
        overrides = self._seed(number)
        if self._attackers_only or not self._has_traffic:
            share = _ALONE_SHARE_WITH_ATTACKERS_ONLY
            members = [*attackers, {"algorithm": "absent", "weight": number * share / (1 - share)}]
        else:
            first = range(seeds.SIZING, seeds.SIZING + _PACE_EPISODES)
            pace = max(round(alone_figures(self._scenario, first)["pace"], 2), 0.5)
            members = self._opponents(number, attackers, pace)
            overrides |= self._training_in_traffic(pace)
            params = merge(params, _DEFENDER_PPO) if algorithm == "ppo" else params
        overrides |= pool_overrides(self._attackers, members)
        overrides[f"agents.{self._defender}.algorithm"] = algorithm
        overrides[f"agents.{self._defender}.params"] = params
        task = variant(self._scenario, overrides)
        # Exactly these params: today's shipped ones may differ from those that the folder stored.
        learner = task.agents[self._defender].model_copy(update={"params": params})
        return task.model_copy(update={"agents": task.agents | {self._defender: learner}})

    def _opponents(self, number: int, attackers: list[Member], pace: float) -> list[Member]:
        """The pool that a round's defender learns against."""
        members = [one | {"weight": _SHARES["attackers"] / number} for one in attackers]
        members.append({"algorithm": "absent", "weight": _SHARES["alone"]})
        traffic = {"algorithm": "traffic", "params": {"pace": pace}}
        members.append(traffic | {"weight": _SHARES["traffic"]})
        rng = np.random.default_rng([self._scenario.experiment.seed, number])
        paths = [_brake_checks(pace, rng) for _ in range(_BRAKE_CHECK_PATHS)]
        brake_checker = {"algorithm": "repeater", "params": {"paths": paths}}
        members.append(brake_checker | {"weight": _SHARES["brake checks"]})
        name, latest = list(self._frozen("defender", number - 1).items())[-1]
        reporter.say(f"Searching {name} for failures to learn from")
        first = seeds.SELECTION + number * SEARCHED_STARTS
        starts = first_failures(
            self._defended_by(latest),
            range(first, first + SEARCHED_STARTS),
            min(self._budget, _CASE_BUDGET),
        )
        cars = (self._roles.attackers[0], self._roles.defenders[0])
        starts.sort(key=lambda start: start.seed)
        if found := [_path_of(one, *cars) for start in starts for one in start.found.values()]:
            repeater = {"algorithm": "repeater", "params": {"paths": found}}
            members.append(repeater | {"weight": _SHARES["cases"]})
        return members

    def _training_in_traffic(self, pace: float) -> dict[str, Any]:
        """The starts, the reward and the choice of model for a defender of this pace."""
        # Most episodes end in a timeout, which is no success. So the last model is the one kept.
        overrides: dict[str, Any] = {
            "training.eval_every": 0,
            "training.stop_at_success": None,
            "training.steady_success": None,
        }
        environment = self._scenario.environment
        has_own_starts = environment.spawn_points or environment.spawn_pool
        if self._attackers == ["car_0"] and self._roles.cars == 2 and not has_own_starts:
            starts = traffic_starts(pace)
            usual = {"weight": sum(start["weight"] for start in starts)}
            overrides["environment.spawn_pool"] = [usual, *starts]
        usual_reward = load_scenario().agents["car_1"].reward
        if self._scenario.agents[self._defender].reward == usual_reward:
            progress = {"per_metre": round(1 / pace, 3), "max_speed": pace}
            reward = {"preset": "cautious", "overrides": {"progress": progress}}
            overrides[f"agents.{self._defender}.reward"] = reward
        return overrides

    def train(self, rounds: int) -> None:
        tasks = {"attacker": self._attackers_task, "defender": self._defenders_task}
        for number, side in itertools.product(range(1, rounds + 1), tasks):
            best = self._turns.best_model(side, number)
            is_the_users_own = best.is_file() and not run_folder.is_begun(best.parent)
            if not is_the_users_own:
                self._turns.train(side, number, functools.partial(tasks[side], number))

    def measure(self, rounds: int, episodes: int) -> tuple[list[dict[str, Any]], Scorecard | None]:
        """A row for each defender, and the last one's grade with the scripted one as baseline."""
        rows = []
        baseline = card = None
        for name, member in self._frozen("defender", rounds).items():
            defended = self._defended_by(member)
            rows.append({"defender": name} | self._figures(defended, rounds, episodes))
            if self._has_traffic:
                grader = Grader(alone_scenario(defended), episodes, seeds.UNSEEN)
                card = grader.grade(baseline=baseline)
                baseline = baseline or card
                rows[-1]["crash_rate_in_traffic"] = Share(card.traffic.crash_rate)
                rows[-1]["verdict"] = card.comparison and card.comparison.verdict.value
        return rows, card

    def _figures(self, defended: Scenario, rounds: int, episodes: int) -> dict[str, Any]:
        """One defender alone, against each attacker, and against a fresh search."""
        unseen = range(seeds.UNSEEN, seeds.UNSEEN + episodes)
        alone = alone_figures(defended, unseen)
        row = {"pace_alone": alone["pace"], "crash_rate_alone": Share(alone["crash_rate"])}
        for attacker, member in self._frozen("attacker", rounds).items():
            match = variant(defended, pool_overrides(self._attackers, [member]))
            report = score(Matchup(attacker, match, self._roles.attackers), unseen)
            row[f"{attacker}_success"] = Share(report.success_rate)
        found = breakage(defended, unseen[:SEARCHED_STARTS], self._budget)
        return row | {
            "starts_searched": found.starts,
            "starts_broken": found.broken,
            "starts_failed_alone": found.fails_alone,
            "median_calls": None if found.median_calls is None else round(found.median_calls),
        }


def conclusion(rows: Sequence[dict[str, Any]], card: Scorecard | None, budget: int) -> list[str]:
    """What the last defender has gained over the scripted one, in sentences."""
    first, last = rows[0], rows[-1]
    lines = []
    verdict = None
    if card and card.comparison:
        verdict = card.comparison.verdict
        summary, *figures = comparison_lines(card.comparison)
        lines += [f"{last['defender']}: {summary}", *figures]
    calls = [row["median_calls"] for row in (first, last)]
    before, after = (f"over {budget:,}" if count is None else f"{count:,}" for count in calls)
    lines.append(
        f"A fresh search needs {after} calls to break it, and {before} for {first['defender']}."
    )
    is_harder = (calls[1] or budget) >= _HARDER * (calls[0] or budget)
    is_sound = last["starts_failed_alone"] <= first["starts_failed_alone"]
    if verdict is Change.WORSE or not (verdict is Change.BETTER or (is_harder and is_sound)):
        lines.append(f"Hardening gained nothing. Keep {first['defender']}, or train for longer.")
    return lines
