"""Finding run folders, scoring them, and grouping those that differ only in seed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from f110_sb3.engine.scenario.stored import StoredScenario
from f110_sb3.errors import UserError, warn
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.evaluation.summary import Evaluation
from f110_sb3.store.files import read_json
from f110_sb3.store.folders import EARLIER

_INCIDENTAL = (
    *("experiment.seed", "wandb.", "rendering."),
    *("training.threads", "training.workers", "training.log_every"),
    *("training.checkpoint_seconds", "training.keep_checkpoints"),
)
"""Settings that do not change what a run learns."""
_KEYS_IN_A_LABEL = 3


class LearningCurve(NamedTuple):
    """A run's evaluations during training."""

    timesteps: NDArray
    seconds: NDArray
    episodes: NDArray
    success_rate: NDArray
    win_rate: NDArray
    """Of strict wins for an attacker, and else the success rate."""

    def first_reaching(self, threshold: float, unit: str) -> float:
        """The timesteps or seconds until the rate of wins reached ``threshold``, or infinity."""
        reached = getattr(self, unit)[self.win_rate >= threshold]
        return float(reached[0]) if len(reached) else np.inf


@dataclass
class ScoredRun:
    """A run, with its best model's figures on unseen episodes."""

    settings: dict[str, Any]
    """The scenario, flattened."""
    algorithm: str
    curve: LearningCurve
    report: Evaluation
    stopped_early: bool = False

    @property
    def seed(self) -> int:
        return int(self.settings["experiment.seed"])

    @property
    def identity(self) -> dict[str, Any]:
        return {k: v for k, v in self.settings.items() if not k.startswith(_INCIDENTAL)}


Groups = dict[str, list[ScoredRun]]


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """The run folders in and under ``folders``, apart from those set aside as out of date."""
    runs = []
    for folder in folders:
        logs = sorted(folder.rglob("metrics.jsonl"))
        found = [log.parent for log in logs if EARLIER not in log.relative_to(folder).parts[:-2]]
        if not found:
            raise UserError(f"{folder} is not a run folder and holds none")
        runs += found
    return list({run.resolve(): run for run in runs}.values())


def _read_curve(folder: Path, usual_episodes: int) -> LearningCurve:
    path = folder / "metrics.jsonl"
    points = []
    # What follows the last newline is a row that a running or killed process has not finished.
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n")[:-1], 1):
        try:
            row = json.loads(line)
        except ValueError as error:
            raise UserError(f"{path}:{number}: not a row of metrics") from error
        if "eval/best_success_rate" in row:  # a user's callback may log eval/success_rate too
            success = row["eval/success_rate"]
            wins = row.get("eval/strict_success_rate", success)
            episodes = row.get("eval/episodes", usual_episodes)
            points.append((row["timesteps"], row["time/seconds"], episodes, success, wins))
    return LearningCurve(*np.array(points).reshape(-1, len(LearningCurve._fields)).T)


def measure(folder: Path, seeds: Sequence[int], allow_plugins: bool) -> ScoredRun | None:
    settings = StoredScenario.read(folder / "scenario.yaml").settings()
    curve = _read_curve(folder, settings["training.eval_episodes"])
    if not len(curve.timesteps):
        warn(f"{folder} has no evaluation yet, and is left out")
        return None
    # By its whole path, so that a folder named like a baseline is not taken for it.
    matchup = open_matchup(str(folder.absolute()), allow_plugins=allow_plugins)
    algorithm = matchup.scenario.agents[f"car_{matchup.cars[0]}"].algorithm.rpartition(":")[2]
    record = folder / "run.json"
    stopped_early = record.is_file() and read_json(record).get("status") == "stopped_early"
    return ScoredRun(settings, algorithm, curve, score(matchup, seeds), stopped_early)


def _what_differs(identities: list[dict[str, Any]]) -> list[str]:
    """For each, the first few of its settings that are not the same in all."""
    keys = dict.fromkeys(key for identity in identities for key in identity)
    differing = [key for key in keys if len({str(one.get(key)) for one in identities}) > 1]
    return [
        "".join(
            f" {key.rpartition('.')[2]}={str(identity.get(key))[-24:]}"
            for key in differing[:_KEYS_IN_A_LABEL]
        )
        for identity in identities
    ]


def group(results: list[ScoredRun]) -> Groups:
    """Runs that differ only in seed, under labels that tell the groups apart."""
    by_identity: Groups = {}
    for result in results:
        by_identity.setdefault(json.dumps(result.identity, sort_keys=True), []).append(result)
    by_name: dict[str, list[list[ScoredRun]]] = {}
    for runs in by_identity.values():
        name = f"{runs[0].settings['experiment.name']} {runs[0].algorithm}"
        by_name.setdefault(name, []).append(runs)
    groups: Groups = {}
    for name, alike in by_name.items():
        notes = _what_differs([runs[0].identity for runs in alike])
        for runs, note in zip(alike, notes, strict=True):
            label = name + note
            if label in groups:
                label += f" ({len(groups) + 1})"
            groups[label] = _one_of_each_seed(label, runs)
    return groups


def _one_of_each_seed(label: str, runs: list[ScoredRun]) -> list[ScoredRun]:
    """The runs by seed, without copies, which are no further evidence."""
    kept: list[ScoredRun] = []
    for run in sorted(runs, key=lambda run: run.seed):
        if any(run.seed == other.seed and run.report.rows == other.report.rows for other in kept):
            warn(f"{label}: two runs of seed {run.seed} are the same, and count as one")
        else:
            kept.append(run)
    return kept
