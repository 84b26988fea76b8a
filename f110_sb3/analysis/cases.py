"""A case: one failure, as a small JSON file that holds all that is needed to play it again."""

import enum
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from f110_sb3 import seeds
from f110_sb3.analysis.groups import group_of
from f110_sb3.analysis.verdicts import NOISE_TRIALS, Verdict, escaping
from f110_sb3.config import trust
from f110_sb3.config.schema import Scenario
from f110_sb3.config.yaml_io import Document
from f110_sb3.engine.scenario.load import Source, load_scenario
from f110_sb3.engine.scenario.stored import StoredScenario
from f110_sb3.errors import UserError
from f110_sb3.monitors.episode_specs import OWN, ActionSequence, EpisodeSpec, tape_of
from f110_sb3.monitors.kinds import Kind
from f110_sb3.monitors.monitor import Finding
from f110_sb3.store.files import write_json
from f110_sb3.store.versions import CASE
from f110_sb3.task.roles import roles_of

_DRIVING = {"algorithm", "params", "randomize", "controller", "lidar", "action"}
"""The keys of a car that say who drives it, and how."""
Seconds = Annotated[float, Field(ge=0, le=1e6)]


class Moves(enum.StrEnum):
    FREE = "free"
    NUDGE = "nudge"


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
    failure: Kind
    seconds: Seconds
    """When the defender fails."""
    group: str
    description: str
    error: str | None = None
    """What a controller_error said."""
    until: Seconds
    """When the attackers are lifted off, if the episode lasts that long."""
    moves: dict[str, MoveList]
    verdict: StoredVerdict | None = None
    scenario: dict[str, Any]

    @property
    def kind_of_moves(self) -> Moves:
        own = any(move.speed is None for moves in self.moves.values() for move in moves)
        return Moves.NUDGE if own else Moves.FREE

    def script(self, scenario: Scenario) -> EpisodeSpec:
        timestep = scenario.environment.timestep
        tapes = {_car(scenario, name): _tape(moves, timestep) for name, moves in self.moves.items()}
        return EpisodeSpec(self.seed, tapes, max(round(self.until / timestep), 1))

    def escape_script(self, scenario: Scenario) -> EpisodeSpec | None:
        escape = self.verdict and self.verdict.escape
        if not escape:
            return None
        tape = _tape(escape.moves, scenario.environment.timestep)
        return escaping(self.script(scenario), self.failure, _car(scenario, escape.car), tape)

    def write(self, path: Path) -> None:
        write_json(path, CASE.stamped(self.model_dump(mode="json", exclude_defaults=True)))


def _car(scenario: Scenario, name: str) -> int:
    if name not in scenario.agents:
        raise UserError(f"a case has moves for {name}, and its scenario has no such car")
    return list(scenario.agents).index(name)


def _tape(moves: list[Move], timestep: float) -> ActionSequence:
    def given(value: float | None) -> float:
        return OWN if value is None else value

    return tape_of(
        (round(move.at / timestep), given(move.steer), given(move.speed), move.factor)
        for move in moves
    )


def _moves(tape: ActionSequence, timestep: float) -> list[Move]:
    def given(value: float) -> float | None:
        return None if math.isnan(value) else value

    return [
        Move(at=round(step * timestep, 6), steer=given(steer), speed=given(speed), factor=factor)
        for step, steer, speed, factor in tape.tolist()
    ]


def case_of(
    scenario: Scenario, stored: dict[str, Any], script: EpisodeSpec, finding: Finding
) -> Case:
    """``stored`` is the scenario as ``scenario.stored.store`` gave it."""
    assert finding.failure is not None
    timestep = scenario.environment.timestep
    group = group_of(scenario, finding.trajectory, finding.failure)
    error = finding.episode.error
    return Case(
        seed=script.seed,
        failure=finding.failure.kind,
        seconds=round(float(finding.trajectory.time[finding.failure.moment]), 6),
        group=group.name,
        description=group.description,
        error=error and f"{error['message']} ({error['line'] or 'line unknown'})",
        until=round((script.until or scenario.environment.max_steps) * timestep, 6),
        moves={f"car_{car}": _moves(tape, timestep) for car, tape in script.tapes.items()},
        scenario=stored,
    )


def judged_case(scenario: Scenario, stored: dict[str, Any], verdict: Verdict) -> Case:
    escape = None
    if verdict.escape is not None:
        escape = StoredEscape(
            manoeuvre=verdict.escape.manoeuvre,
            seconds_before=verdict.escape.seconds_before,
            car=f"car_{verdict.escape.car}",
            moves=_moves(verdict.escape.tape, scenario.environment.timestep),
        )
    judged = StoredVerdict(
        recurrences=verdict.recurrences, noise_trials=NOISE_TRIALS, escape=escape
    )
    case = case_of(scenario, stored, verdict.script, verdict.finding)
    return case.model_copy(update={"verdict": judged})


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def _is_case(data: object) -> bool:
    return isinstance(data, dict) and CASE.key in data


def read_case(path: Path) -> Case:
    data = read_json(path)
    if not isinstance(data, dict) or not _is_case(data):
        raise UserError(f"{path} is not a case. `falsify` writes them into its folder's cases/.")
    fields = CASE.upgrade(data, path)
    del fields[CASE.key]
    try:
        return Case.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def find_cases(places: Iterable[Path]) -> list[Path]:
    """Each file that is named, and every case in or below each folder."""
    found = []
    for place in places:
        if not place.exists():
            raise UserError(f"{place}: there is no such case or folder")
        inside = [place]
        if place.is_dir():
            files = (path for path in sorted(place.rglob("*.json")) if path.name[0] != ".")
            inside = [path for path in files if _is_case(read_json(path))]
        if not inside:
            raise UserError(
                f"{place} holds no cases. `falsify --out {place}` writes what it finds."
            )
        found += inside
    return list({path.resolve(): path for path in found}.values())


@dataclass(frozen=True)
class Opened:
    path: Path
    case: Case
    scenario: Scenario
    """The case's own, with the user's changes. Cases of one search share the object."""


def _with_defenders_of(document: Document, other: Scenario) -> None:
    for name in (f"car_{car}" for car in roles_of(other).defenders):
        if name not in document.data.get("agents", {}):
            raise UserError(f"--scenario has the defender {name}, and {document.name} does not")
        document.data["agents"][name] |= other.agents[name].model_dump(
            mode="json", include=_DRIVING
        )


def open_cases(
    places: Iterable[Path],
    defenders_from: Source | None,
    overrides: Mapping[str, object],
    allow_plugins: bool,
) -> list[Opened]:
    """Call this within ``gate.command``. Without ``allow_plugins``, it closes the gate."""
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
                trust.close(path)
            if other is not None:
                _with_defenders_of(document, other)
            scenarios[key] = load_scenario(document, overrides)
        opened.append(Opened(path, case, scenarios[key]))
    return opened
