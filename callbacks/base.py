"""The base classes of our callbacks."""

from collections.abc import Iterator
from typing import Any, TypeVar

from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from f110_sb3.config.schema import Scenario
from f110_sb3.errors import UserError

_Needed = TypeVar("_Needed", bound=BaseCallback)


class Callback(BaseCallback):
    """A callback that keeps all it must remember in ``state``, as plain data for checkpoints."""

    def __init__(self, **state: Any) -> None:
        super().__init__()
        self.state = state

    def _on_step(self) -> bool:
        return True

    def is_due(self, every: int) -> bool:
        """Whether a multiple of ``every`` timesteps has passed since the last call."""
        before = self.state.get("checked_at", 0)
        now = self.state["checked_at"] = self.model.num_timesteps
        return every > 0 and now // every > before // every

    def env_attribute(self, name: str, default: Any = None) -> Any:
        """An attribute of the first training environment, which may be in another process."""
        env = self.training_env
        return env.get_attr(name, [0])[0] if env.has_attr(name) else default

    def env_scenario(self) -> Scenario:
        """The scenario that the training environment was made from."""
        scenario = self.env_attribute("scenario")
        if not isinstance(scenario, Scenario):
            raise UserError(
                f"{type(self).__name__} needs an environment from f110_sb3.make_vec_env, "
                "f110_sb3.OpponentWrapper or gymnasium.make('F110Gaplock-v0')"
            )
        return scenario

    def close(self) -> None:
        """Release what the callback holds. ``train`` calls this however the run ends."""


def _flattened(callback: BaseCallback) -> Iterator[BaseCallback]:
    yield callback
    for inner in callback.callbacks if isinstance(callback, CallbackList) else ():
        yield from _flattened(inner)


class DependentCallback(CallbackList, Callback):
    """A callback that reads the results of another one."""

    def __init__(self, **state: Any) -> None:
        super().__init__([])
        self.state = state

    def require(self, kind: type[_Needed]) -> _Needed:
        """The callback of this class that ``learn`` was given, or else one that this one runs."""
        for callback in _flattened(self.locals["callback"]):
            if isinstance(callback, kind):
                return callback
        own = kind()
        own.init_callback(self.model)
        own.on_training_start(self.locals, self.globals)
        self.callbacks.append(own)
        return own
