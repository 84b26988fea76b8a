"""Training attackers and defenders in turn, each against a pool of the other's frozen versions."""

import functools
import itertools
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import Request, learners, load_scenario, variant
from f110_sb3.engine.scenario.stored import OtherSettings, StoredScenario, store
from f110_sb3.errors import UserError
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.solo import alone_figures
from f110_sb3.evaluation.tables import Share
from f110_sb3.search import DEFAULT_BUDGET
from f110_sb3.search.breakage import breakage
from f110_sb3.store.files import atomic, write_json
from f110_sb3.store.versions import HARDENING
from f110_sb3.training import run_folder
from f110_sb3.training.run import shared_learner
from f110_sb3.training.turns import Member, Turns, pool_overrides

ALONE_SHARE = 0.25
"""A defender trains with no attacker in this share of episodes, so that it keeps its pace."""
SEARCHED_STARTS = 20
_DRIVER_KEYS = {"algorithm", "params", "randomize", "controller", "lidar"}


def _cars(scenario: Scenario, role: str) -> list[str]:
    return [name for name, agent in scenario.agents.items() if agent.role == role]


def require_hardenable(scenario: Scenario) -> None:
    learning = [f"car_{car}" for car in learners(scenario)]
    cast_fits = learning == _cars(scenario, "attacker") and len(_cars(scenario, "defender")) == 1
    if not cast_fits or scenario.environment.id:
        raise UserError("harden needs learning attackers and one scripted defender")


def _read_job(path: Path) -> StoredScenario:
    try:
        job = HARDENING.upgrade(json.loads(path.read_text(encoding="utf-8")), path)
        return StoredScenario.of(job["scenario"], path)
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Choose another --out.") from error


def claim(folder: Path, request: Request, attacker: Path | None) -> Scenario:
    """Begin a hardening in a folder that the caller holds, or check that it holds the same one.

    Returns the scenario to go on with. ``attacker`` takes the place of the first training.
    """
    path = folder / "harden.json"
    first = folder / "attacker_1" / "best_model.zip"
    if not path.is_file():
        run_folder.require_unused(folder)
        write_json(path, HARDENING.stamped({"scenario": store(request.scenario, folder)}))
    stored = _read_job(path)
    trust.allow(request.scenario.resolved())
    trust.announce(folder)
    try:
        if attacker and first.is_file() and first.read_bytes() != attacker.read_bytes():
            raise OtherSettings("--attacker", first, attacker)
        scenario = stored.continued(request)
    except OtherSettings as other:
        raise UserError(
            f"{folder} holds a hardening with other settings: {other}. Choose another --out."
        ) from other
    stored.warn_of_changes()
    write_json(path, HARDENING.stamped({"scenario": store(scenario, folder, stored)}))
    if attacker is not None:
        with atomic(first) as scratch:
            shutil.copyfile(attacker, scratch)
    return scenario


class Hardening:
    def __init__(self, scenario: Scenario, folder: Path, allow_plugins: bool) -> None:
        self.scenario = scenario
        self.turns = Turns(folder, allow_plugins)
        self.attackers = _cars(scenario, "attacker")
        (self.defender,) = _cars(scenario, "defender")
        scripted = scenario.agents[self.defender]
        self.scripted: Member = scripted.model_dump(include=_DRIVER_KEYS)
        self.scripted["decision_rate"] = scripted.action.decision_rate

    def _frozen(self, side: str, rounds: int) -> dict[str, Member]:
        """One side's drivers from the first ``rounds`` rounds."""
        scripted = {Path(self.scripted["algorithm"]).name: self.scripted}
        return (scripted if side == "defender" else {}) | self.turns.frozen(side, rounds)

    def _task(self, side: str, number: int) -> Scenario:
        seed = (self.scenario.experiment.seed + number - 1) % 2**32
        overrides: dict[str, Any] = {"experiment.seed": seed}
        if side == "attacker":
            if number > 1:
                defenders = self._frozen("defender", number - 1)
                overrides |= pool_overrides([self.defender], list(defenders.values()))
            return load_scenario(self.scenario, overrides)
        alone = {"algorithm": "absent", "weight": number * ALONE_SHARE / (1 - ALONE_SHARE)}
        overrides |= pool_overrides(
            self.attackers, [*self._frozen("attacker", number).values(), alone]
        )
        algorithm, params = shared_learner(self.scenario)
        overrides[f"agents.{self.defender}"] = {"algorithm": algorithm, "params": params}
        task = variant(self.scenario, overrides)
        # Exactly the attacker's params: today's shipped ones may differ from those it stored.
        learner = task.agents[self.defender].model_copy(update={"params": params})
        return task.model_copy(update={"agents": task.agents | {self.defender: learner}})

    def train(self, rounds: int) -> None:
        for number, side in itertools.product(range(1, rounds + 1), ("attacker", "defender")):
            best = self.turns.best_model(side, number)
            is_the_users_own = best.is_file() and not run_folder.is_begun(best.parent)
            if not is_the_users_own:
                self.turns.train(side, number, functools.partial(self._task, side, number))

    def table(self, rounds: int, seeds: Sequence[int], budget: int | None) -> list[dict[str, Any]]:
        """A row for each defender: alone, against each attacker, and against a fresh search."""
        rows = []
        cars = learners(self.scenario)
        for defender, member in self._frozen("defender", rounds).items():
            seated = {} if member is self.scripted else pool_overrides([self.defender], [member])
            defended = variant(self.scenario, seated)
            alone = alone_figures(defended, seeds)
            row = {
                "defender": defender,
                "pace_alone": alone["pace"],
                "crash_rate_alone": Share(alone["crash_rate"]),
            }
            for attacker, other in self._frozen("attacker", rounds).items():
                match = variant(defended, pool_overrides(self.attackers, [other]))
                report = score(Matchup(attacker, match, cars), seeds)
                row[f"{attacker}_success"] = Share(report.success_rate)
            found = breakage(defended, seeds[:SEARCHED_STARTS], budget or DEFAULT_BUDGET)
            row["starts_searched"] = found.starts
            row["starts_broken"] = found.broken
            row["starts_failed_alone"] = found.fails_alone
            row["median_calls"] = None if found.median_calls is None else round(found.median_calls)
            rows.append(row)
        return rows
