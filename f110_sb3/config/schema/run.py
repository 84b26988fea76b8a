"""The keys that say how a run is trained and logged."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from f110_sb3 import limits
from f110_sb3.config.fields import (
    Count,
    NonNegative,
    Positive,
    Section,
    Seed,
    Share,
    Whole,
)

Entries = list[str | dict[str, dict[str, Any]]]


def named_entries(entries: Entries) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the arguments of each wrapper or callback. A plug-in's name is its `type`."""
    for entry in entries:
        for name, section in ({entry: {}} if isinstance(entry, str) else entry).items():
            arguments = dict(section)
            yield arguments.pop("type", name), arguments


class Experiment(Section):
    name: Annotated[str, Field(min_length=1)] = "gaplock"
    """Names the run folder."""
    seed: Seed = 0
    """Seeds the learner and the training episodes."""
    timesteps: Count | None = None
    """Train for this many decisions of the learner. The default depends on the algorithm."""
    episodes: Count | None = None
    """Train for this many episodes instead."""


class CaseStarts(Section):
    searches: Annotated[Count, Field(le=10_000)] = 40
    """Starts to search from, before training. Each gives at most one case."""
    budget: Count = 30_000
    """Calls of the defender's controller for each of them."""
    seconds: Positive = 3.0
    """An episode begins at most this long before a case's crash."""
    share: Annotated[Share, Field(gt=0)] = 0.7
    """The share of training episodes that begin on a case."""


class Training(Section):
    n_envs: Annotated[Count, Field(le=limits.ENVS)] = 8
    """Worlds in the batch. The default depends on the algorithm."""
    threads: Annotated[Count, Field(le=256)] | None = None
    """Simulator threads. By default up to 4, for batches large enough to gain."""
    workers: Annotated[Whole, Field(le=256)] | None = None
    """Processes that run Python controllers; 0 for none. By default one, or more for a slow one."""
    torch_threads: Annotated[Count, Field(le=256)] = 1
    """Torch threads. Small networks are fastest on one."""
    eval_every: Whole = 50_000
    """Timesteps between evaluations; 0 for the last one only. Depends on the algorithm."""
    eval_episodes: Annotated[Count, Field(le=limits.EPISODES)] = 200
    """Episodes in each, on fixed seeds that `evaluate` does not use."""
    eval_screen: Annotated[Count, Field(le=limits.EPISODES)] | None = None
    """An evaluation ends after this many episodes if they score below the best, or far short."""
    stop_at_success: Annotated[Share, Field(gt=0)] | None = None
    """Stop once an evaluation reaches this success rate. An attacker counts strict wins alone."""
    steady_success: Annotated[Share, Field(gt=0)] | None = None
    """Stop once `steady_evaluations` in a row reach this rate. 0.99 if no budget is given."""
    steady_evaluations: Count = 2
    """Evaluations in a row that must reach `steady_success`."""
    log_every: Count = 10_000
    """Timesteps between rows of metrics."""
    checkpoint_seconds: NonNegative = 30.0
    """Time between checkpoints."""
    keep_checkpoints: Count = 3
    """Checkpoints kept."""
    central_critic: bool = False
    """The critic sees `state()` too, as in MAPPO. For `ppo` and `a2c`."""
    vec_env: Literal["native", "supersuit"] | None = None
    """`supersuit` trains through PettingZoo and SuperSuit; the default when there are wrappers."""
    wrappers: Entries = []
    """Gymnasium's, then SuperSuit's, innermost first: a name, or `{name: {argument: value}}`."""
    callbacks: Entries = []
    """Your own SB3 callbacks: `file.py:Name`, or `{file.py:Name: {argument: value}}`."""
    case_starts: CaseStarts | None = None
    """Search for crashes, and start training episodes shortly before them. `{}` turns it on."""
    rounds: Annotated[Count, Field(le=1000)] | None = None
    """The turns that each of the `agent_groups` spends its budget in; 2 by default."""


class AgentGroup(Section):
    agents: Annotated[list[str], Field(min_length=1)]
    """The cars that share the group's policy. A group may be written as this list alone."""
    n_envs: Annotated[Count, Field(le=limits.ENVS)] | None = None
    """Worlds in its batch. By default `training.n_envs` if you set that, else the algorithm's."""
    stand_in: str = "ftg"
    """The driver of its cars until its first turn."""


class CurriculumStage(Section):
    name: str | None = None
    """Shown in the log."""
    overrides: dict[str, Any] = {}
    """Dotted keys under `environment` and `agents` that hold during this stage."""
    until_success: Share | None = None
    """Advance at this rolling success rate. Without it the stage lasts to the end."""
    min_episodes: Count = 100
    """Episodes to play before advancing."""


class Wandb(Section):
    enabled: bool = False
    """Log to Weights & Biases."""
    project: str = "f110-sb3"
    """W&B project."""
    entity: str | None = None
    """W&B team or user."""
    name: str | None = None
    """Run name. By default the run folder's."""
    group: str | None = None
    """W&B group."""
    tags: list[str] = []
    """W&B tags."""
    notes: str | None = None
    """W&B notes."""
    mode: Literal["online", "offline"] | None = None
    """By default as `WANDB_MODE` says."""


class Rendering(Section):
    enabled: bool = False
    """Show training in a window. `environment.render` is the same key."""
    record_video: bool = False
    """Record one episode at each evaluation."""
