"""From one F110_MARL scenario to one of ours, with a list of the differences.

F110_MARL evaluates on other starts, and sometimes another FTG, than it trains on. Here a scenario's
own task is the one evaluated. So that becomes the scenario, and training becomes its curriculum.
"""

import copy
import math
import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from f110_sb3.config.problems import Problems
from f110_sb3.config.schema.environment import Environment
from f110_sb3.config.schema.vehicle import Vehicle
from f110_sb3.config.yaml_io import Document, dump_yaml
from f110_sb3.conversion.cars import FTG_FILE, CarContext, convert_car, is_ftg, is_racing
from f110_sb3.conversion.key_tracker import KeyTracker, TrackedSection
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.errors import UserError
from f110_sb3.models.params import check_params

Start = dict[str, Any]
"""One entry of ``environment.spawn_pool``."""
_NO_SPEED_LOCK = "a car starts at its speed, and is never held there"


@dataclass
class PhaseSetup:
    """Where episodes start, and the FTG parameters that differ from the car's own."""

    starts: list[Start] = field(default_factory=list)
    ftg: dict[str, Any] = field(default_factory=dict)


@dataclass
class Phase:
    name: str
    conditions: PhaseSetup
    advance: dict[str, Any] = field(default_factory=dict)
    """The keys of a stage that say when it ends."""


class NamedStarts:
    """``environment.spawn_configs``: a pose for each car, under a name."""

    def __init__(self, environment: TrackedSection, cars: list[str]) -> None:
        self._configs = environment.section("spawn_configs")
        self._configs.leave("no phase or evaluation starts there")
        self.cars = cars

    def named(self, owner: TrackedSection, key: str) -> list[Start]:
        names = [str(name) for name in owner.take_list(key)]
        if names == ["all"]:
            return self.all()
        if unknown := [name for name in names if name not in self._configs]:
            raise owner.error(f"'{unknown[0]}' is not in environment.spawn_configs", key)
        return [self._start(name) for name in names]

    def all(self) -> list[Start]:
        return [self._start(name) for name in self._configs.data]

    def _start(self, name: str) -> Start:
        poses = self._configs.section(name)
        if missing := [car for car in self.cars if car not in poses]:
            raise poses.error(f"it has no pose for {missing[0]}")
        return {"name": name, "points": [poses.take(car) for car in self.cars]}


def _mixed(*shares: tuple[list[Start], float]) -> list[Start]:
    """One pool that draws from each of several, with the given chance."""
    starts: list[Start] = []
    weights: list[float] = []
    for pool, share in shares:
        for start in pool if share > 0 else ():
            if start not in starts:
                starts.append(start)
                weights.append(0.0)
            weights[starts.index(start)] += share / len(pool)
    if len({round(weight, 4) for weight in weights}) < 2:
        return starts
    return [start | {"weight": round(w, 4)} for start, w in zip(starts, weights, strict=True)]


def _own_starts(phase: TrackedSection, named: NamedStarts, usual: list[Start]) -> list[Start]:
    spawn = phase.section("spawn")
    starts = named.named(spawn, "points") or usual or [{}]
    if "speed_range" not in spawn:
        return starts
    speeds = [spawn.take("speed_range"), *(0.0 for _ in named.cars[1:])]  # it rolls car_0 alone
    return [start | {"speeds": speeds} for start in starts]


def _advance(criteria: TrackedSection) -> dict[str, Any]:
    criteria.leave("a stage ends on its success rate over the last 100 training episodes alone")
    if criteria.data.get("window_size") == 100:
        criteria.take("window_size")
    return {
        "until_success": criteria.number("success_rate", 0.7),
        "min_episodes": max(criteria.number("min_episodes", 50), 1),
    }


def training_phases(
    curriculum: TrackedSection, named: NamedStarts, usual: list[Start]
) -> list[Phase]:
    if curriculum.data.get("type", "phased") != "phased":
        curriculum.leave("only a curriculum of type `phased` can be converted")
        return []
    curriculum.take("type")
    first = int(curriculum.number("start_phase", 0))
    phases = []
    own: list[list[Start]] = []
    for index, phase in enumerate(curriculum.sections("phases")):
        phase.leave(_NO_SPEED_LOCK, "lock_speed_steps")
        phase.leave("it is only a description", "description")
        phase.leave("evaluations are the same in every stage", "eval_overrides")
        own.append(_own_starts(phase, named, usual))
        foundation = phase.number("keep_foundation", 0) * (index > 0)
        previous = phase.number("keep_previous", 0) * (index > 1)
        if foundation or previous:
            phase.tracker.note("A stage mixes in the starts of earlier phases, but not their FTG.")
        starts = _mixed(
            (own[index], 1 - foundation - previous),
            (own[0], foundation),
            (own[index - 1], previous),
        )
        ftg = phase.section("ftg")
        conditions = PhaseSetup(starts, ftg.take_those(*ftg.data))
        name = str(phase.take("name", f"phase {index}"))
        phases.append(Phase(name, conditions, _advance(phase.section("criteria"))))
    return phases[first:]


def evaluated_conditions(evaluation: TrackedSection, named: NamedStarts) -> PhaseSetup:
    evaluation.leave(_NO_SPEED_LOCK, "lock_speed_steps")
    starts = named.named(evaluation, "spawn_points")
    speeds = [
        {"speeds": [speed] * len(named.cars)} for speed in evaluation.take_list("spawn_speeds")
    ]
    rolling = [start | speed for start in starts for speed in speeds or [{}]]
    ftg = evaluation.section("ftg_override")
    return PhaseSetup(_mixed((rolling, 1.0)), ftg.take_those(*ftg.data))


_ENVIRONMENT_DEFAULTS = {
    "timestep": 0.01,
    "action_repeat": 1,
    "max_steps": 5000,
    "lidar_beams": 1080,
    "lidar_range": 12.0,
}
"""F110_MARL's, which are written out because ours differ."""
_WIDTH = 98


@dataclass(frozen=True)
class Conversion:
    data: dict[str, Any]
    notes: list[str]
    not_carried: dict[str, list[str]]
    """The keys left behind, under each reason."""

    def account(self) -> list[str]:
        """The notes and the keys left behind, as lines of text."""
        lines = ["What is different:"]
        for note in self.notes:
            lines += textwrap.wrap(note, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
        lines += ["", "Not carried over:" if self.not_carried else "Every key was carried over."]
        for reason, keys in self.not_carried.items():
            lines += textwrap.wrap(
                f"Because {reason}:", _WIDTH, initial_indent="  ", subsequent_indent="  "
            )
            lines += [f"    {' '.join(key.splitlines())}" for key in keys]
        return lines

    def text(self) -> str:
        lines = ["Converted from F110_MARL by f110-sb3's `convert`.", "", *self.account()]
        lines += ["", "`resolved: true` keeps our shipped parameters and reward terms out of it."]
        return "".join(f"# {line}".rstrip() + "\n" for line in lines) + dump_yaml(self.data)


@dataclass(frozen=True)
class _Checkout:
    """F110_MARL's paths are relative to its root."""

    root: Path
    out: Path

    @classmethod
    def find(cls, source: Path, given: Path | None, out: Path) -> "_Checkout":
        tried = (*Path(os.path.abspath(source)).parents, Path.cwd())
        found = next((folder for folder in tried if (folder / FTG_FILE).is_file()), Path.cwd())
        return cls(Path(os.path.abspath(given or found)), Path(os.path.abspath(out)))

    def written(self, path: Path) -> str:
        """Relative if the new file is in the checkout, so that the two can move together."""
        if self.out.is_relative_to(self.root):
            return Path(os.path.relpath(path, self.out.parent)).as_posix()
        return str(path)


def convert(source: Path, out: Path, checkout: Path | None = None) -> Conversion:
    """Runs none of the checkout's code, and writes nothing. ``out`` is where the result will go."""
    tracker = KeyTracker(source)
    top = TrackedSection(tracker)
    if {"meta", "scenario"} & top.data.keys():
        raise UserError(f"{source}: this is F110_MARL's oldest format, which cannot be converted")
    if "agents" not in top or "environment" not in top:
        raise UserError(f"{source} is not an F110_MARL scenario: it needs agents and environment")
    home = _Checkout.find(source, checkout, out)
    wandb = _wandb(top.section("wandb"))
    environment, physics = _environment(top.section("environment"), home)

    ftg = home.root / FTG_FILE
    context = CarContext(physics, home.written(ftg) if ftg.is_file() else None, home.root)
    agents = {
        name: top.section("agents").section(name) for name in sorted(top.section("agents").data)
    }
    cars = {name: convert_car(agent, context) for name, agent in agents.items()}
    if any(is_racing(agent.section("reward")) for agent in agents.values()):
        environment["task"] = "racing"
        for car in cars.values():
            car.pop("role", None)

    evaluation = top.section("evaluation")
    data = {
        "resolved": True,
        "experiment": top.section("experiment").take_those("name", "seed", "episodes"),
        "environment": environment,
        "agents": cars,
        "training": _training(evaluation, physics),
        "wandb": wandb,
    }
    _add_starts_and_stages(data, top, [name for name in agents if is_ftg(agents[name])])
    _validate(data, source, out)
    return Conversion(data, tracker.notes, tracker.not_carried())


def _wandb(wandb: TrackedSection) -> dict[str, Any]:
    wandb.tracker.note(
        "W&B is turned off, because these files name someone's account. To log to your own, train "
        "with --wandb."
    )
    wandb.leave("W&B is turned off", "enabled", "entity", "mode")
    wandb.leave("every metric is logged, under our own names", "logging", "job_type")
    return {"enabled": False} | wandb.take_those("project", "name", "group", "tags", "notes")


def _environment(section: TrackedSection, home: _Checkout) -> tuple[dict[str, Any], Environment]:
    """Our `environment` section, and the physics in it."""
    physics: dict[str, Any] = {
        name: section.take(name, default) for name, default in _ENVIRONMENT_DEFAULTS.items()
    }
    vehicle = section.section("vehicle_params")
    physics["vehicle_params"] = vehicle.take_those(*Vehicle.model_fields)
    problems = Problems(lambda key: str(section.tracker.path))
    checked = problems.validate(Environment, physics, ("environment",))
    problems.raise_any()
    assert checked is not None
    section.leave("they set up its window. Ours opens with `train --render`", "visualization")
    section.tracker.note("As there, a pixel of 128 or less is a wall, and idling ends no episode.")
    environment = {
        "map": _maps(section, home),
        "map_options": {"wall_rule": "f1tenth"},
        **section.take_those("num_agents", "render"),
        **physics,
        "idle": {"patience_steps": checked.max_steps + 1},
    }
    return environment, checked


def _maps(section: TrackedSection, home: _Checkout) -> str | dict[str, Any]:
    def existing(key: str, *tried: Path) -> str:
        found = next((path for path in tried if path.is_file()), None)
        if found is None:
            raise section.error(f"{tried[0]} not found. Give your checkout with --checkout.", key)
        return home.written(found)

    if "map_bundles" not in section:
        name = str(section.take("map", "")).replace("\\", "/")
        return existing("map", home.root / name, section.tracker.path.parent.absolute() / name)
    folder = home.root / str(section.take("map_dir", "maps"))
    bundles = [str(name) for name in section.take_list("map_bundles")]
    if bundles in (["auto"], ["all"], ["True"]):
        bundles = sorted({path.parent.name for path in folder.glob("*/*_centerline.csv")})
    split = section.section("map_split")
    split.leave("the maps held out are the last ones of the pool")
    pool = [
        existing("map_bundles", folder / name, *sorted((folder / name).glob("*.yaml")))
        for name in bundles
    ]
    held_out = 1 - split.number("train_ratio", 0.8) if len(pool) > 1 else 0.0
    return {"pool": pool, "holdout": round(held_out, 6)}


def _training(evaluation: TrackedSection, physics: Environment) -> dict[str, Any]:
    evaluation.tracker.note(
        "It trains in one world with SB3's defaults, as there. That is slow: `attack` "
        "chooses settings that win in minutes."
    )
    gates = ("gate_eval_schedule", "gate_phase_advancement")
    evaluation.leave("evaluations choose the best model, and never hold a stage back", *gates)
    if evaluation.data.get("deterministic"):
        evaluation.take("deterministic")
    evaluation.leave("evaluation is always deterministic", "deterministic")
    longest = math.ceil(physics.max_steps / physics.action_repeat)
    every = round(evaluation.number("frequency", 100) * longest)
    return {
        "n_envs": 1,
        "eval_every": every if evaluation.take("enabled", True) else 0,
        "eval_episodes": evaluation.number("num_episodes", 12),
    }


def _add_starts_and_stages(data: dict[str, Any], top: TrackedSection, ftg_cars: list[str]) -> None:
    environment = top.section("environment")
    named = NamedStarts(environment, list(data["agents"]))
    exact = environment.data.get("spawn_points")
    usual = [{"points": exact}] if exact else []
    phases = training_phases(top.section("curriculum"), named, usual)
    if not phases:
        phases = [Phase("training", PhaseSetup(usual or named.all()))]
    if any(start.get("points") == exact for phase in phases for start in phase.conditions.starts):
        environment.take("spawn_points")
    environment.leave("every phase has starts of its own", "spawn_points")
    placing = ("spawn_policy", "spawn_centerline", "spawn_offsets", "spawn_target", "spawn_ego")
    environment.leave("our own rule places the cars on the centerline: see `spawn`", *placing)

    last = phases[-1].conditions
    evaluated = evaluated_conditions(top.section("evaluation"), named)
    if not evaluated.starts:
        evaluated = PhaseSetup(last.starts, last.ftg | evaluated.ftg)
    if evaluated.starts:
        data["environment"]["spawn_pool"] = evaluated.starts
    own_params = {name: data["agents"][name]["params"] for name in ftg_cars}
    for name, params in own_params.items():
        data["agents"][name]["params"] = params | evaluated.ftg
    if len(phases) == 1 and last == evaluated:
        return

    top.tracker.note(
        "The scenario holds the starts and the FTG that are evaluated. Its curriculum holds those "
        "that are trained on. Once a last phase is passed, training moves on to the scenario."
    )
    data["curriculum"] = []
    for phase in phases:
        overrides: dict[str, Any] = {"environment.spawn_pool": phase.conditions.starts or None}
        for name, params in own_params.items():
            restored = {key: params[key] for key in evaluated.ftg if key in params}
            if changed := restored | phase.conditions.ftg:
                overrides[f"agents.{name}.params"] = changed
        data["curriculum"].append({"name": phase.name, **phase.advance, "overrides": overrides})


def _validate(data: dict[str, Any], source: Path, out: Path) -> None:
    """Load the result with its FTG left out, so that no code of the checkout runs."""
    trial = copy.deepcopy(data)
    for name, car in data["agents"].items():
        if "controller" in car:
            trial["agents"][name] = {key: car[key] for key in ("role", "target_id") if key in car}
            trial["agents"][name]["algorithm"] = "parked"
            for stage in trial.get("curriculum", []):
                stage["overrides"].pop(f"agents.{name}.params", None)
    maps = trial["environment"]["map"]
    if isinstance(maps, dict):
        maps["pool"] = [os.path.abspath(out.parent / name) for name in maps["pool"]]
    else:
        trial["environment"]["map"] = os.path.abspath(out.parent / maps)
    load_scenario(Document(f"{source}, once converted", trial), check_params=check_params)
