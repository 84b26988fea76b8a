"""Learners that train in turn, each against frozen copies of the others.

`agent_groups` and ``harden`` both work this way. A turn is an ordinary run in a folder of its own.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from f110_sb3 import reporter
from f110_sb3.callbacks.stopping import Status
from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.engine.scenario.load import learners, load_scenario
from f110_sb3.errors import UserError
from f110_sb3.models.torch_setup import borrowed_torch
from f110_sb3.models.zips import ModelZip
from f110_sb3.store.folders import OutputFolder
from f110_sb3.training import run_folder
from f110_sb3.training.run import Run, dry_run
from f110_sb3.training.run_folder import Interrupted, TrainedRun
from f110_sb3.training.train import Session, train

_ROUNDS = 2
_RESERVED_NAMES = ("model", "best_model")

Member = dict[str, Any]
"""One driver of a pool, as a scenario writes it."""


def pool_overrides(cars: Iterable[str], members: Iterable[Member]) -> dict[str, Any]:
    """The overrides under which each of ``cars`` draws one of ``members`` for every episode."""
    pool = {"algorithm": "pool", "params": {"members": list(members)}}
    return {f"agents.{name}": pool for name in cars}


class Turns:
    """The turns in one folder. Turn 2 of the side ``attacker`` is the run ``attacker_2``.

    Args:
        folder: Holds a run for each turn.
        allow_plugins: Whether the frozen models may run the code that their zips name.
    """

    def __init__(self, folder: Path, allow_plugins: bool) -> None:
        self._folder = folder
        self._allow_plugins = allow_plugins

    def best_model(self, side: str, turn: int) -> Path:
        return (self._folder / f"{side}_{turn}" / "best_model.zip").absolute()

    def frozen(self, side: str, turns: int) -> dict[str, Member]:
        """The best model of each of a side's first ``turns`` turns, by the turn's name."""
        return {
            f"{side}_{turn}": {
                "algorithm": str(self.best_model(side, turn)),
                "params": {"allow_plugins": self._allow_plugins},
            }
            for turn in range(1, turns + 1)
        }

    def train(
        self, side: str, turn: int, task: Callable[[], Scenario], session: Session | None = None
    ) -> TrainedRun:
        """Bring a turn to its end, starting from the best model of the side's turn before.

        Args:
            side: The name of those who learn in this turn.
            turn: Counted from 1.
            task: Gives the scenario of a new turn. One that has begun keeps its own.
            session: As for ``train``, apart from the weights to start from.
        """
        folder = self._folder / f"{side}_{turn}"
        if (ended := run_folder.ended_run(folder)) is not None:
            return ended
        session = session or Session()
        if turn > 1:
            start = ModelZip(self.best_model(side, turn - 1), self._allow_plugins)
            session = replace(session, start=start)
        scenario = run_folder.scenario_as_stored(folder) if run_folder.is_begun(folder) else task()
        with reporter.step(f"Training {folder.name}"):
            return train(scenario, folder, session)


def _check_groups(scenario: Scenario) -> None:
    groups = scenario.agent_groups
    listed = sorted(car for group in groups.values() for car in group.agents)
    learning = sorted(f"car_{car}" for car in learners(scenario))
    if listed != learning:
        raise UserError(
            f"agent_groups lists {', '.join(listed)}, and the cars with a learning algorithm are "
            f"{', '.join(learning) or 'none'}. Put each of those in exactly one group."
        )
    if scenario.training.wrappers or scenario.environment.id:
        raise UserError("agent_groups cannot be used with training.wrappers or environment.id")
    for name in groups.keys() & _RESERVED_NAMES:
        raise UserError(f"agent_groups: {name}.zip is the name of another file. Rename the group.")


def _task_of(scenario: Scenario, name: str, overrides: dict[str, Any]) -> Scenario:
    """The scenario in which one group learns. ``overrides`` give the other groups their drivers."""
    n_envs = scenario.agent_groups[name].n_envs or scenario.training.n_envs
    ungrouped = scenario.model_copy(update={"agent_groups": {}})
    return load_scenario(
        ungrouped, {"training.rounds": None, "training.n_envs": n_envs} | overrides
    )


def _stand_ins(scenario: Scenario, name: str) -> dict[str, Any]:
    others = (group for other, group in scenario.agent_groups.items() if other != name)
    return {f"agents.{car}.algorithm": group.stand_in for group in others for car in group.agents}


def dry_run_groups(scenario: Scenario) -> None:
    """Raise what any group's first turn would raise, before the first group trains."""
    _check_groups(scenario)
    for name in scenario.agent_groups:
        try:
            dry_run(_task_of(scenario, name, _stand_ins(scenario, name)))
        except UserError as error:
            raise UserError(f"agent_groups.{name}: {error}") from error


class _GroupTraining:
    """Gives each group turns until it has had the scenario's whole budget."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self._scenario = scenario
        self._folder = folder
        self._turns = Turns(folder / "turns", trust.has_used_code())
        self._unit = "episodes" if scenario.experiment.episodes else "timesteps"
        self._budget: int = getattr(scenario.experiment, self._unit)
        self._left = dict.fromkeys(scenario.agent_groups, self._budget)
        self.runs: dict[str, list[TrainedRun]] = {name: [] for name in scenario.agent_groups}

    def _opponents(self, name: str, latest_only: bool = False) -> dict[str, Any]:
        """The other groups' frozen models, and the stand-ins of those that have none yet."""
        overrides = _stand_ins(self._scenario, name)
        for other, group in self._scenario.agent_groups.items():
            if other != name and self.runs[other]:
                members = list(self._turns.frozen(other, len(self.runs[other])).values())
                for car in group.agents:
                    del overrides[f"agents.{car}.algorithm"]
                if latest_only:
                    overrides |= {f"agents.{car}": members[-1] for car in group.agents}
                else:
                    overrides |= pool_overrides(group.agents, members)
        return overrides

    def _take_turn(self, name: str, session: Session) -> None:
        scenario = self._scenario
        turn = len(self.runs[name]) + 1
        share = math.ceil(self._budget / (scenario.training.rounds or _ROUNDS))
        overrides = self._opponents(name) | {
            f"experiment.{self._unit}": min(share, self._left[name]),
            "experiment.seed": (scenario.experiment.seed + turn - 1) % 2**32,
            "training.steady_success": scenario.training.steady_success,
        }
        run = self._turns.train(name, turn, lambda: _task_of(scenario, name, overrides), session)
        self.runs[name].append(run)
        # A turn counts as planned, whether it stopped early or ran past the end of its budget.
        planned = run_folder.stored_scenario(run.folder).data["experiment"][self._unit]
        self._left[name] -= planned or getattr(run, self._unit)

    def train(self, session: Session) -> None:
        while waiting := [name for name, left in self._left.items() if left > 0]:
            for name in waiting:
                self._take_turn(name, session)

    def save_models(self) -> None:
        """Write each group's zip. Its scenario has the other groups' last models in their cars."""
        for index, (name, runs) in enumerate(self.runs.items()):
            task = _task_of(self._scenario, name, self._opponents(name, latest_only=True))
            best = ModelZip(runs[-1].best_model, allow_plugins=True)  # the run's own code
            assert best.manifest is not None
            with borrowed_torch(1), closing(Run(task)) as run:
                run.start_from(best)
                run.model.num_timesteps = sum(turn.timesteps for turn in runs)
                for stem in [name] if index else [name, "best_model"]:
                    run.writer.save(
                        run.model, self._folder / f"{stem}.zip", best.manifest.selection
                    )

    def record(self, status: Status, unfinished: Iterable[TrainedRun] = ()) -> TrainedRun:
        runs = [*(run for runs in self.runs.values() for run in runs), *unfinished]
        first_groups_last = (next(iter(self.runs.values())) or runs)[-1]
        totals = ("timesteps", "episodes", "seconds", "controller_errors")
        results = ("evaluations", "strict_evaluations", "best_rate")
        record = run_folder.update_record(
            self._folder,
            status=status,
            groups=list(self.runs),
            **{name: sum(getattr(run, name) for run in runs) for name in totals},
            **{name: getattr(first_groups_last, name) for name in results},
        )
        return TrainedRun.of(self._folder, record)


def train_groups(scenario: Scenario, folder: Path | None, session: Session) -> TrainedRun:
    """As ``train``, for a scenario that has `agent_groups`."""
    dry_run_groups(scenario)
    cars = [group.agents[0] for group in scenario.agent_groups.values()]
    algorithms = "+".join(scenario.agents[car].algorithm.rpartition(":")[2] for car in cars)
    folder = folder or run_folder.new_run_folder(scenario, algorithms)
    with OutputFolder(folder, "run"):
        if not run_folder.is_begun(folder):
            run_folder.require_unused(folder)
        run_folder.mark_running(folder, scenario, algorithms, {})
        reporter.say(f"Training {', '.join(scenario.agent_groups)} in turn, in {folder}")
        training = _GroupTraining(scenario, folder)
        try:
            training.train(replace(session, check_defender=False))
            training.save_models()
        except Interrupted as interruption:
            raise Interrupted(training.record(Status.INTERRUPTED, [interruption.run])) from None
        except BaseException:
            run_folder.update_record(folder, status=Status.FAILED)
            raise
        return training.record(Status.FINISHED)
