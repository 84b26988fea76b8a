"""Stopping once evaluations reach a target: of strict wins, for an attacker."""

from f110_sb3.callbacks.base import Callback, Status, Stop
from f110_sb3.callbacks.evaluation import EvaluationCallback


class EarlyStopCallback(Callback):
    """Stops training when ``evaluations`` evaluations in a row each reach ``target``.

    A defender that crashes by itself can put the target out of reach, so winning every other
    episode also counts.
    """

    def __init__(self, target: float, evaluation: EvaluationCallback, evaluations: int = 1) -> None:
        super().__init__(stopped_at=0)
        self._target = target
        self._evaluation = evaluation
        self._needed = evaluations

    def _on_rollout_start(self) -> None:
        for timesteps, rate in self._evaluation.scores[-1:]:
            if timesteps <= self.state.get("judged_at", self.state["stopped_at"]):
                return
            reached = rate >= self._target or self._evaluation.won_all_it_could
            streak = self.state.get("streak", 0) + 1 if reached else 0
            self.state |= {"judged_at": timesteps, "streak": streak}
            if streak >= self._needed:
                self.state["stopped_at"] = timesteps
                raise Stop(Status.STOPPED_EARLY, self._reason(rate))

    def _reason(self, rate: float) -> str:
        who = "an evaluation" if self._needed == 1 else f"{self._needed} evaluations in a row"
        if rate < self._target:
            return f"{who} won all but the episodes in which the defender crashes by itself"
        return f"{who} won {100 * self._target:g}% or more"
