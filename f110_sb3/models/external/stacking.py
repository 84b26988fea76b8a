"""Policies that were trained inside SB3's ``VecFrameStack``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f110_sb3.errors import UserError
from f110_sb3.models.external.saved import Bounds
from f110_sb3.models.policy import Policy


def stacked_frames(path: object, trained: Bounds, scenario: Bounds, stated: int) -> int:
    """How many of the scenario's observations ``VecFrameStack`` joined into one input.

    Its bounds tell it from the scenario's own `frame_stack`, which starts an episode differently.
    ``stated`` is the number in RL Zoo's settings.
    """
    count, rest = divmod(trained.size, scenario.size)
    if rest or not count:
        return 1
    if count == 1:
        _require_no_double_stack(path, trained, scenario)
        return 1
    if count == stated:
        return count
    by_wrapper = trained.matches(scenario.repeated(count))
    by_scenario = trained.matches(scenario.tiled(count))
    if by_wrapper and not by_scenario:
        return count
    if by_scenario:
        doubt = ", or in VecFrameStack, which its bounds cannot show" if by_wrapper else ""
        raise UserError(
            f"{path} does not fit the scenario: it was trained on {count} frames, stacked by the "
            f"scenario{doubt}. For the scenario's stack, set agents.car_0.frame_stack={count}."
        )
    return 1


def _require_no_double_stack(path: object, trained: Bounds, scenario: Bounds) -> None:
    if trained.matches(scenario):
        return
    for count in range(2, scenario.size + 1):
        size = scenario.size // count
        frame = Bounds(scenario.low[:size], scenario.high[:size])
        if scenario.matches(frame.tiled(count)) and trained.matches(frame.repeated(count)):
            raise UserError(
                f"{path} was trained in VecFrameStack, which pads with zeros and is applied for "
                "you. Remove frame_stack from the scenario."
            )


@dataclass(frozen=True)
class StackedPolicy(Policy):
    """Takes one frame at a time. Its memory holds the earlier ones, after any LSTM's units."""

    frames: int = 1
    padding: tuple[float, ...] = ()
    """The raw frame that stands for the time before an episode."""

    @property
    def on_stacks(self) -> Policy:
        """The same network, for a caller that stacks the frames itself."""
        return Policy(self.network, self.normalization)

    def new_memory(self, rows: int) -> NDArray:
        _, layers, _, units = self.on_stacks.new_memory(rows).shape
        width = units + self.frames * len(self.padding)
        return np.zeros((2, max(layers, 1), rows, width), np.float32)

    def act(
        self, observations: NDArray, memory: NDArray, deterministic: bool = True
    ) -> tuple[NDArray, NDArray]:
        _, layers, _, units = self.on_stacks.new_memory(1).shape
        size = len(self.padding)
        after = memory.copy()
        values, filled = after[:, 0, :, units:]
        values[:] = np.hstack([values[:, size:], observations])
        filled[:] = np.hstack([filled[:, size:], np.ones_like(observations)])
        stacks = np.where(filled, values, np.tile(self.padding, self.frames))
        actions, state = self.on_stacks.act(stacks, memory[:, :layers, :, :units], deterministic)
        after[:, :layers, :, :units] = state
        return actions, after


def stacked(policy: Policy, frames: int, frame_size: int) -> StackedPolicy:
    """The zeros that pad a stack of normalised frames are, in raw terms, the mean."""
    statistics: Any = policy.normalization
    padding = [0.0] * frame_size
    if statistics and len(statistics["mean"]) == frame_size:
        padding = statistics["mean"]
        statistics = statistics | {key: statistics[key] * frames for key in ("mean", "var")}
    return StackedPolicy(policy.network, statistics, frames=frames, padding=tuple(padding))
