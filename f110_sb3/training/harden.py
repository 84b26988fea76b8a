"""Training attackers and defenders in turn, each against a pool of the other's frozen versions."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError
from f110_sb3.evaluation.evaluate import alone_figures, score
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.models.zips import ModelZip
from f110_sb3.scenario.load import learners, load_scenario, variant
from f110_sb3.storage import atomic, check_format, write_json
from f110_sb3.training import run_folder
from f110_sb3.training.train import shared_learner, train_or_continue

HARDEN_FORMAT = 1
ALONE_SHARE = 0.25
"""A defender trains with no attacker in this share of episodes, so that it keeps its pace."""

Member = dict[str, Any]


@dataclass
class Hardening:
    scenario: Scenario
    folder: Path
    allow_plugins: bool

    def __post_init__(self) -> None:
        agents = self.scenario.agents
        self.attackers = [name for name, agent in agents.items() if agent.role == "attacker"]
        self.defenders = [name for name, agent in agents.items() if agent.role == "defender"]
        learning = [f"car_{car}" for car in learners(self.scenario)]
        if learning != self.attackers or len(self.defenders) != 1 or self.scenario.environment.id:
            raise UserError("harden needs learning attackers and one scripted defender")
        scripted = agents[self.defenders[0]]
        self.scripted: Member = scripted.model_dump(include={"algorithm", "params", "randomize"})

    def begin(self, attacker: Path | None) -> None:
        """Claim a new folder, or check that an old one holds the same job."""
        path, job = self.folder / "harden.json", self.scenario.resolved()
        first = self.folder / "attacker_1" / "best_model.zip"
        if not path.is_file():
            run_folder.require_unused(self.folder)
            write_json(path, {"format": HARDEN_FORMAT, "scenario": job})
        stored = json.loads(path.read_text(encoding="utf-8"))
        check_format(stored.get("format"), HARDEN_FORMAT, path)
        same = load_scenario(stored["scenario"]).resolved() == job
        if not same or (
            attacker and first.is_file() and first.read_bytes() != attacker.read_bytes()
        ):
            raise UserError(
                f"{self.folder} holds a hardening with other settings. Choose another --out."
            )
        if attacker is not None:
            with atomic(first) as scratch:
                shutil.copyfile(attacker, scratch)

    def _frozen(self, side: str, rounds: int) -> dict[str, Member]:
        """One side's drivers from the first ``rounds`` rounds."""
        members = (
            {Path(self.scripted["algorithm"]).name: self.scripted} if side == "defender" else {}
        )
        for name in (f"{side}_{number}" for number in range(1, rounds + 1)):
            path = (self.folder / name / "best_model.zip").absolute()
            members[name] = {
                "algorithm": str(path),
                "params": {"allow_plugins": self.allow_plugins},
            }
        return members

    def _seated(self, cars: list[str], members: list[Member]) -> dict[str, Any]:
        return {
            f"agents.{name}": {"algorithm": "pool", "params": {"members": members}} for name in cars
        }

    def _task(self, side: str, number: int) -> Scenario:
        seed = {"experiment.seed": (self.scenario.experiment.seed + number - 1) % 2**32}
        if side == "attacker":
            pool = list(self._frozen("defender", number - 1).values())
            return load_scenario(
                self.scenario, seed | (self._seated(self.defenders, pool) if number > 1 else {})
            )
        alone = {"algorithm": "absent", "weight": number * ALONE_SHARE / (1 - ALONE_SHARE)}
        overrides = self._seated(
            self.attackers, [*self._frozen("attacker", number).values(), alone]
        )
        algorithm, params = shared_learner(self.scenario)
        overrides[f"agents.{self.defenders[0]}"] = {"algorithm": algorithm, "params": params}
        return variant(self.scenario, seed | overrides)

    def train(self, rounds: int, say: Callable[[str], None]) -> None:
        for number in range(1, rounds + 1):
            for side in ("attacker", "defender"):
                folder = self.folder / f"{side}_{number}"
                if (folder / "best_model.zip").is_file() and not (
                    folder / "scenario.yaml"
                ).is_file():
                    continue  # the user's own attacker
                say(f"Training {folder.name}")
                start = None
                if number > 1:
                    earlier = self.folder / f"{side}_{number - 1}" / "best_model.zip"
                    start = ModelZip(earlier, self.allow_plugins)
                train_or_continue(self._task(side, number), folder, start)

    def table(self, rounds: int, seeds: Sequence[int]) -> list[dict[str, Any]]:
        """A row for each defender: how it drives alone, and how often each attacker beats it."""
        rows, cars = [], learners(self.scenario)
        for defender, member in self._frozen("defender", rounds).items():
            seated = {} if member is self.scripted else self._seated(self.defenders, [member])
            defended = variant(self.scenario, seated)
            alone = alone_figures(defended, seeds)
            row = {
                "defender": defender,
                "pace_alone": alone["pace"],
                "crash_rate_alone": alone["crash_rate"],
            }
            for attacker, other in self._frozen("attacker", rounds).items():
                match = variant(defended, self._seated(self.attackers, [other]))
                row[f"{attacker}_success"] = score(Matchup(attacker, match, cars), seeds)[
                    "success_rate"
                ]
            rows.append(row)
        return rows
