"""A case: one failure, as a small JSON file that holds all that is needed to play it again."""

import contextlib
import copy
import enum
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from f110_sb3 import seeds
from f110_sb3.analysis.incidents import CONTACT, IncidentKind, group_of, incident_in
from f110_sb3.analysis.staging import open_monitor, staged
from f110_sb3.analysis.verdicts import NOISE_TRIALS, Escape, Verdict, ending_after_crash
from f110_sb3.config import trust
from f110_sb3.config.layers import Draft
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.origin import renamed
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.controller import FOREIGN_INTERFACES
from f110_sb3.config.trees import dig, leaves
from f110_sb3.config.yaml_io import Document
from f110_sb3.engine.scenario.load import Source, load_scenario
from f110_sb3.engine.scenario.stored import StoredScenario, store
from f110_sb3.errors import UserError, warn
from f110_sb3.monitors.conduct import Conduct, conduct_of
from f110_sb3.monitors.episode_specs import OWN, ActionSequence, EpisodeSpec, action_sequence
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding, Monitor
from f110_sb3.store.files import read_json, write_json
from f110_sb3.store.versions import CASE
from f110_sb3.task.roles import roles_of

_DRIVER_KEYS = {"algorithm", "params", "randomize", "controller", "lidar", "action"}
"""The keys of a car that say who drives it, and how."""
_RECOGNISED_KEYS = ("interface", "method", "returns")
"""The keys of `controller` that loading fills in for a foreign interface, from its code."""
Seconds = Annotated[float, Field(ge=0, le=1e6)]


class Moves(enum.StrEnum):
    """What a search may have the attacker do."""

    FREE = "free"
    NUDGE = "nudge"
    FAIR = "fair"


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Move(_Stored):
    """A command from the time ``at`` on. What is left out is up to the car's own driver."""

    at: Seconds
    steer: float | None = None
    speed: float | None = None
    factor: float = 1.0


def _in_order(moves: list[Move]) -> list[Move]:
    times = [move.at for move in moves]
    if times != sorted(times):
        raise ValueError("the moves must be in order of time")
    return moves


def _with_cars(scenario: dict[str, Any]) -> dict[str, Any]:
    agents = scenario.get("agents")
    if not isinstance(agents, dict) or not all(isinstance(car, dict) for car in agents.values()):
        raise ValueError("`agents` must hold the keys of each car")
    return scenario


MoveList = Annotated[list[Move], AfterValidator(_in_order)]


class StoredEscape(_Stored):
    manoeuvre: str
    seconds_before: float
    car: str
    moves: Annotated[MoveList, Field(min_length=1)]


class StoredVerdict(_Stored):
    recurrences: int
    noise_trials: int
    escape: StoredEscape | None = None


class Case(_Stored):
    seed: Annotated[int, Field(ge=0, le=2 * seeds.LAST)]
    failure: IncidentKind
    seconds: Seconds
    """When the defender fails."""
    conduct: Conduct | None = None
    """How the attacker drove until then. Release 9d3839f did not say."""
    group: str
    description: str
    error: str | None = None
    """What a controller_error said."""
    until: Seconds
    """When the attackers are lifted off, if the episode lasts that long."""
    moves: dict[str, MoveList]
    """By car. One that has none is driven by its driver in the scenario."""
    verdict: StoredVerdict | None = None
    scenario: Annotated[dict[str, Any], AfterValidator(_with_cars)]

    @property
    def is_crash(self) -> bool:
        return self.failure in (Kind.WALL, Kind.REAR_END, CONTACT)

    @property
    def kind_of_moves(self) -> Moves:
        own = any(move.speed is None for moves in self.moves.values() for move in moves)
        return Moves.NUDGE if own else Moves.FREE

    def spec(self, scenario: Scenario) -> EpisodeSpec:
        """The episode to play."""
        timestep = scenario.environment.timestep
        actions = {
            _car(scenario, name): _actions(moves, timestep) for name, moves in self.moves.items()
        }
        return EpisodeSpec(self.seed, actions, max(round(self.until / timestep), 1))

    def escape(self, scenario: Scenario) -> Escape | None:
        stored = self.verdict and self.verdict.escape
        if not stored:
            return None
        actions = _actions(stored.moves, scenario.environment.timestep)
        return Escape(stored.manoeuvre, _car(scenario, stored.car), actions, stored.seconds_before)

    def write(self, path: Path) -> None:
        write_json(path, CASE.stamped(self.model_dump(mode="json", exclude_defaults=True)))


def _car(scenario: Scenario, name: str) -> int:
    if name not in scenario.agents:
        raise UserError(f"a case has moves for {name}, and its scenario has no such car")
    return list(scenario.agents).index(name)


def _actions(moves: list[Move], timestep: float) -> ActionSequence:
    def given(value: float | None) -> float:
        return OWN if value is None else value

    return action_sequence(
        (round(move.at / timestep), given(move.steer), given(move.speed), move.factor)
        for move in moves
    )


def _moves(actions: ActionSequence, timestep: float) -> list[Move]:
    def given(value: float) -> float | None:
        return None if math.isnan(value) else value

    return [
        Move(at=round(step * timestep, 6), steer=given(steer), speed=given(speed), factor=factor)
        for step, steer, speed, factor in actions.tolist()
    ]


def conduct_in(monitor: Monitor, finding: Finding) -> Conduct:
    """How the attackers drove up to the episode's incident."""
    incident = incident_in(finding)
    trajectory = finding.trajectory.until(incident.moment) if incident else finding.trajectory
    if trajectory.absent[monitor.attackers].all():
        return Conduct.ALONE
    (solo,) = monitor.alone([trajectory.seed])
    return conduct_of(monitor.batch.scenario, trajectory, solo.pace)


class CaseMaker:
    """Turns a monitor's findings into cases that belong in ``folder``.

    The user's maps are copied there at once, so that the cases can be moved with the folder.
    """

    def __init__(self, monitor: Monitor, folder: Path) -> None:
        self._monitor = monitor
        self._scenario = monitor.batch.scenario
        self.stored_scenario = store(self._scenario, folder)

    def case(self, spec: EpisodeSpec, finding: Finding) -> Case:
        """The case of an episode that ended in an incident."""
        incident = incident_in(finding)
        assert incident is not None
        environment = self._scenario.environment
        group = group_of(self._scenario, finding.trajectory, incident)
        error = finding.episode.error if incident.kind is Kind.CONTROLLER_ERROR else None
        return Case(
            seed=spec.seed,
            failure=incident.kind,
            seconds=round(float(finding.trajectory.time[incident.moment]), 6),
            conduct=conduct_in(self._monitor, finding),
            group=group.name,
            description=group.description,
            error=error and f"{error['message']} ({error['line'] or 'line unknown'})",
            until=round((spec.until or environment.max_steps) * environment.timestep, 6),
            moves={
                f"car_{car}": _moves(actions, environment.timestep)
                for car, actions in spec.actions.items()
            },
            scenario=self.stored_scenario,
        )

    def judged_case(self, verdict: Verdict) -> Case:
        escape = None
        if verdict.escape is not None:
            escape = StoredEscape(
                manoeuvre=verdict.escape.manoeuvre,
                seconds_before=verdict.escape.seconds_before,
                car=f"car_{verdict.escape.car}",
                moves=_moves(verdict.escape.actions, self._scenario.environment.timestep),
            )
        stored = StoredVerdict(
            recurrences=verdict.recurrences, noise_trials=NOISE_TRIALS, escape=escape
        )
        return self.case(verdict.spec, verdict.finding).model_copy(update={"verdict": stored})


def write_cases(
    scenario: Scenario, seeds: Sequence[int], folder: Path, prefix: str = "", alone: bool = False
) -> dict[int, Path]:
    """Play seeds with the scenario's own drivers, and store each that goes wrong as a case.

    Args:
        scenario: One with a defender, and drivers that do not learn in the other cars.
        seeds: The episodes to play.
        folder: Where to write the cases.
        prefix: Comes before the kind and the seed in each file's name.
        alone: Whether to take the attackers off the track.

    Returns:
        The file for each seed that ended in a failure or in contact.
    """
    if not seeds:
        return {}
    paths = {}
    with open_monitor(staged(scenario, "absent" if alone else None), len(seeds)) as monitor:
        specs = [EpisodeSpec(seed) for seed in seeds]
        findings = monitor.examine(specs)
        if not alone:
            monitor.alone(seeds)  # for the pace that conduct is judged by, in one batch
        maker = CaseMaker(monitor, folder)
        for spec, finding in zip(specs, findings, strict=True):
            if incident_in(finding):
                case = maker.case(ending_after_crash(monitor.batch, spec, finding), finding)
                paths[spec.seed] = folder / f"{prefix}{case.failure}_{spec.seed}.json"
                case.write(paths[spec.seed])
    return paths


def read_case(path: Path) -> Case:
    data = read_json(path)
    if CASE.key not in data:
        raise UserError(f"{path} is not a case. `falsify` writes them into its folder's cases/.")
    fields = CASE.upgrade(data, path)
    del fields[CASE.key]
    try:
        return Case.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][:1] if first["loc"][0] == "failure" else first["loc"]
        raise UserError(f"{path}: {'.'.join(map(str, key))}: {first['msg']}") from error


def _is_meant_as_case(path: Path) -> bool:
    """A damaged case counts too, so that it is reported and never passed over in silence."""
    try:
        return CASE.key in read_json(path)
    except UserError:
        text = path.read_bytes()
        return CASE.key.encode() in text or (path.parent.name == "cases" and not text.strip())


def find_cases(places: Iterable[Path]) -> list[Path]:
    """Each file that is named, and every case in or below each folder."""
    found = []
    for place in places:
        if not place.exists():
            raise UserError(f"{place}: there is no such case or folder")
        inside = [place]
        if place.is_dir():
            files = (path for path in sorted(place.rglob("*.json")) if path.is_file())
            inside = [path for path in files if path.name[0] != "." and _is_meant_as_case(path)]
        if not inside:
            raise UserError(
                f"{place} holds no cases. `falsify --out {place}` writes what it finds."
            )
        found += inside
    return list({path.resolve(): path for path in found}.values())


@dataclass(frozen=True)
class OpenedCase:
    path: Path
    case: Case
    scenario: Scenario
    """The case's own, with the user's changes. Cases of one search share the object."""

    @property
    def spec(self) -> EpisodeSpec:
        return self.case.spec(self.scenario)


def by_scenario(cases: Sequence[OpenedCase]) -> list[list[OpenedCase]]:
    """The cases in lists that can each be played in one batch."""
    lists: dict[int, list[OpenedCase]] = {}
    for opened in cases:
        lists.setdefault(id(opened.scenario), []).append(opened)
    return list(lists.values())


def open_cases(
    places: Iterable[Path],
    defenders_from: Source | None = None,
    overrides: Mapping[str, object] | None = None,
    allow_plugins: bool = False,
) -> list[OpenedCase]:
    """Read cases, and load their scenarios. Call this within ``trust.command``.

    Args:
        places: Case files, or folders of them.
        defenders_from: A scenario whose defenders take the place of the cases' own.
        overrides: Changes to each case's scenario, by dotted key.
        allow_plugins: Whether code that only a case names may run.
    """
    files = find_cases(places)
    trust.allow(overrides)
    other = None if defenders_from is None else load_scenario(defenders_from)
    if other is not None:
        trust.allow(other.resolved())
    scenarios: dict[str, Scenario] = {}
    opened = []
    for path in files:
        case = read_case(path)
        document = StoredScenario.of(case.scenario, path).document()
        key = json.dumps(document.data, sort_keys=True)
        if key not in scenarios:
            if not allow_plugins:
                trust.restrict(path)
            if other is not None:
                _take_defenders(document, other)
            scenarios[key] = _load_with_new_versions(document, overrides or {})
        opened.append(OpenedCase(path, case, scenarios[key]))
    return opened


def open_own_cases(paths: Iterable[Path]) -> list[OpenedCase]:
    """Open cases that the running command wrote. They may run only code that it already has."""
    with trust.reading("a case"):
        return open_cases(paths)


def _take_defenders(document: Document, other: Scenario) -> None:
    """Put the defenders of ``other`` in a case's scenario, with the lidars and rates they have."""
    for name in (f"car_{car}" for car in roles_of(other).defenders):
        if name not in document.data["agents"]:
            raise UserError(f"--scenario has the defender {name}, and {document.name} does not")
        agent = other.agents[name]
        keys = agent.model_dump(mode="json", include=_DRIVER_KEYS)
        # These may come from `environment`, which stays the case's.
        keys["lidar"] |= other.lidar(name)._asdict()
        rate = agent.action.decision_rate or 1 / other.environment.period
        keys["action"]["decision_rate"] = rate
        document.data["agents"][name] |= keys


def _load_with_new_versions(document: Document, overrides: Mapping[str, object]) -> Scenario:
    """Load a case's scenario, taking a controller in ``overrides`` for a new version of its own.

    A new `algorithm` usually drops the old one's settings. Here that would test the controller
    with other parameters than those it failed with, and could pass with nothing fixed.
    """
    asked = Draft()
    asked.add_overrides(overrides)
    carried = copy.deepcopy(document)
    replaced = {}
    for name, agent in carried.data["agents"].items():
        old, new = agent.get("algorithm"), dig(asked.merged(), ("agents", name, "algorithm"))
        if is_plugin(old) and new not in (None, old):
            replaced[name] = [*(agent.get("params") or ()), *(agent.get("randomize") or ())]
            if is_plugin(new):
                _carry_settings(agent, new)
    if carried.data != document.data:
        with contextlib.suppress(UserError):  # it takes other settings, which is said below
            return load_scenario(carried, overrides)
    scenario = load_scenario(document, overrides)
    for name, params in replaced.items():
        lost = f"parameters ({', '.join(params)}) and its " if params else ""
        warn(
            f"{name} now runs {scenario.agents[name].algorithm}, which does not take the case's "
            f"{lost}`controller` settings. Give it its own with --scenario."
        )
    return scenario


def _carry_settings(agent: dict[str, Any], algorithm: str) -> None:
    """Put ``algorithm`` in a car, and keep what applies of its `controller` section."""
    old_file, _, old_name = agent["algorithm"].rpartition(":")
    new_file, _, new_name = algorithm.rpartition(":")
    controller = agent.get("controller") or {}
    if old_name != new_name and controller.get("interface") in FOREIGN_INTERFACES:
        controller = {key: one for key, one in controller.items() if key not in _RECOGNISED_KEYS}
    # A version in another checkout must not run with the old checkout's helpers.
    moved = {}
    if not (controller.get("root") and Path(new_file).is_relative_to(controller["root"])):
        for _, value in leaves(controller):
            path = value.rpartition(":")[0] if is_plugin(value) else value
            if isinstance(path, str) and os.path.isabs(path) and os.path.isabs(new_file):
                relative = os.path.relpath(path, os.path.dirname(old_file) or ".")
                moved[path] = os.path.normpath(Path(new_file).parent / relative)
    moved = {old: new for old, new in moved.items() if os.path.exists(new)}
    agent |= {"algorithm": algorithm, "controller": renamed(controller, moved)}
