"""The stream, sent to Weights & Biases."""

import os
from pathlib import Path
from typing import Any

from f110_sb3.config.schema import Scenario
from f110_sb3.config.trees import flatten
from f110_sb3.errors import import_extra
from f110_sb3.tracking.stream import Sink


class WandbRun(Sink):
    def __init__(self, scenario: Scenario, folder: Path, run_id: str) -> None:
        self._wandb = import_extra("wandb", "wandb")
        self._exit_code = 0
        options = scenario.wandb.model_dump(exclude={"enabled"}, exclude_none=True)
        config = flatten(scenario.resolved())
        if "WANDB_SWEEP_ID" in os.environ:  # the sweep's agent has chosen these
            options = {key: options[key] for key in options.keys() - {"project", "entity"}}
        else:
            options["id"] = run_id
            if options.get("mode", os.environ.get("WANDB_MODE")) != "offline":
                options["resume"] = "allow"
        self._run = self._wandb.init(**{"name": folder.name} | options, dir=folder, config=config)
        # An offline run cannot resume, and starts its own step count again. Timesteps carry on.
        self._run.define_metric("*", step_metric="timesteps")

    def metrics(self, row: dict[str, float]) -> None:
        self._run.log(row)

    def episodes(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            named = {f"episode/{key}": value for key, value in row.items() if key != "timesteps"}
            self._run.log(named | {"timesteps": row["timesteps"]})

    def video(self, path: Path, timesteps: int) -> None:
        self._run.log(
            {"eval/video": self._wandb.Video(str(path), format="mp4"), "timesteps": timesteps}
        )

    def fail(self) -> None:
        self._exit_code = 1

    def close(self) -> None:
        self._run.finish(exit_code=self._exit_code)
