"""An attack's second try, if the first learner hardly ever wins: learning from searched cases."""

from f110_sb3.attacking.request import AttackRequest, attack_settings
from f110_sb3.callbacks import EvaluationCallback, OutcomeCallback
from f110_sb3.callbacks.base import DependentCallback
from f110_sb3.callbacks.stopping import Status, Stop
from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import flatten
from f110_sb3.engine.scenario.load import variant

NO_LUCK = "the attacker hardly ever wins"
_CAR = "car_0"


class NoLuckCallback(DependentCallback):
    """Stops a learner that still wins too seldom after `from_cases.after_timesteps`.

    Wins in training count too, since they begin well before those in evaluations.
    """

    def _on_training_start(self) -> None:
        self._evaluation = self.require(EvaluationCallback)
        self._outcomes = self.require(OutcomeCallback)
        self._settings = attack_settings().from_cases

    def _on_rollout_start(self) -> None:
        is_late = self.model.num_timesteps >= self._settings.after_timesteps
        rate = max(self._evaluation.best_rate, self._outcomes.success_rate())
        if is_late and rate < self._settings.below_success:
            raise Stop(Status.STOPPED_EARLY, NO_LUCK)


def may_try_cases(request: AttackRequest, task: Scenario) -> bool:
    """Whether the task is a duel that trains with the learner that ``attack`` chose."""
    how_to_learn = (f"agents.{_CAR}.algorithm", f"agents.{_CAR}.params", "training.wrappers")
    if any(key.startswith(how_to_learn) for key in request.written()):
        return False
    is_first_try = task.agents[_CAR].algorithm == attack_settings().algorithm
    is_duel = len(task.agents) == 2 and task.agents[_CAR].role == "attacker"
    return is_first_try and is_duel and not task.curriculum and task.training.case_starts is None


def with_cases(request: AttackRequest, task: Scenario) -> Scenario:
    """The same task, with the learner that starts its episodes on the search's cases."""
    settings = attack_settings().from_cases
    learner = {"algorithm": settings.algorithm, "params": settings.params}
    keys = flatten({"training": settings.training}) | flatten(learner, f"agents.{_CAR}.")
    written = request.written()
    return variant(task, {key: value for key, value in keys.items() if key not in written})
