"""Counting the training episodes that a controller's failure cut short."""

from f110_sb3.callbacks.base import Callback
from f110_sb3.engine.batch import describe_error
from f110_sb3.errors import warn


class ControllerErrorsCallback(Callback):
    """Warns at the first such episode, and with their number when the run is over."""

    def __init__(self, rows_per_world: int) -> None:
        super().__init__(count=0, first_seed=None)
        self._rows_per_world = rows_per_world

    def _on_step(self) -> bool:
        width = self._rows_per_world
        for world in self.locals["dones"][::width].nonzero()[0].tolist():
            info = self.locals["infos"][world * width]
            if "controller_error" not in info:
                continue
            self.state["count"] += 1
            if self.state["first_seed"] is None:
                seed = self.state["first_seed"] = info["episode_seed"]
                failure = describe_error(info["controller_error"], seed)
                warn(f"an episode ended in a controller_error, and training goes on: {failure}")
        return True

    def close(self) -> None:
        if self.state["count"]:
            warn(
                f"{self.state['count']:,} training episodes ended in a controller_error, the first "
                f"with seed {self.state['first_seed']}. To stop at one, set the car's "
                "controller.on_error to raise."
            )
