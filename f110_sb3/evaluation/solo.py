"""Driving a defender alone, to measure it and to find what is wrong with its set-up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from f110_sb3 import seeds
from f110_sb3.analysis.findings import MOST_EPISODES, leading_findings_for_seeds
from f110_sb3.config.layers import parse_assignments
from f110_sb3.config.lookup import is_plugin
from f110_sb3.config.schema import Scenario
from f110_sb3.config.schema.controller import STEER_FIRST, USUAL_BEAMS, USUAL_RATE
from f110_sb3.controllers.driver import ControllerDriver
from f110_sb3.controllers.inspection import inspect_controller
from f110_sb3.controllers.ros.report import GraphDescription, describe_graph
from f110_sb3.deadline import FIRST_PORTION, Deadline
from f110_sb3.drivers.table import PROCESS
from f110_sb3.engine.batch import describe_error
from f110_sb3.engine.make_driver import users_drivers
from f110_sb3.engine.rollout import Episode
from f110_sb3.engine.scenario.load import learners, variant
from f110_sb3.errors import UserError
from f110_sb3.evaluation.episodes import Player, unrepeatable
from f110_sb3.evaluation.matchup import Matchup
from f110_sb3.evaluation.summary import CarFigures, car_figures
from f110_sb3.task.roles import roles_of

EPISODES = 200
SECONDS = 10.0
"""Of real time. A slow controller gets fewer episodes."""
_REMEDY_EPISODES = 16
_GYM_RATE = 100.0
"""Hz. f1tenth_gym's examples decide at every physics step."""
_OFTEN = 0.3
"""The share of calls far past the steering lock, above which the unit is in doubt."""
_SELDOM = 0.25
"""The share of episodes that may still fail with a remedy. Chance alone rarely gives so few."""
_AS_FAR = 0.9
"""With a remedy, the car must get at least this share of the distance that it got without."""
_CRAWL = 0.15
"""m/s. A slower pace is no progress."""


@dataclass(frozen=True)
class SoloTrial:
    """How a car drives with no attacker on the track."""

    car: str
    interface: str
    """In words, with the method and what it returns."""
    beams: int
    rate: float
    """Decisions a second."""
    episodes: int
    crashes: int
    errors: list[str]
    """Each `controller_error`, with its seed, time and line."""
    pace: float
    """m/s along the track."""
    sizing_pace: float
    """The pace in the episodes that are played however slow the controller is, so it repeats."""
    distance: float
    """Metres gained in a mean episode."""
    lap_time: float | None
    """s. Worked out from the pace where no lap was finished. None on an open track."""
    laps: int
    call_seconds: float | None
    """None for a driver that is not a one-car controller."""
    findings: tuple[str, ...] = ()
    """Where and how it crashes, each with its count."""
    mistakes: tuple[str, ...] = ()
    """What is likely wrong with it, and the key that mends that."""
    graph: tuple[str, ...] = ()
    """For a ROS 2 stack, the lines that describe its nodes."""

    @property
    def crash_share(self) -> float:
        return self.crashes / self.episodes

    @property
    def failed_share(self) -> float:
        return (self.crashes + len(self.errors)) / self.episodes

    @property
    def moves(self) -> bool:
        return self.pace >= _CRAWL

    @property
    def drives(self) -> bool:
        """Whether it gets along the track, and most of its episodes end well."""
        return self.moves and self.failed_share <= 0.5

    def lines(self) -> list[str]:
        lines = [f"{self.car}: {self.interface}; {self.beams} beams at {self.rate:.3g} Hz"]
        lines += [f"  {line}" for line in self.graph]
        pace = f"pace {self.pace:.2f} m/s"
        if self.lap_time is not None:
            pace += f", {self.lap_time:.1f} s a lap" + ("" if self.laps else " at that pace")
        if self.call_seconds is not None:
            pace += f"; a call takes {1e6 * self.call_seconds:,.0f} µs"
        lines.append(pace)
        lines.append(f"alone, the defender crashes in {self.crashes} of {self.episodes} episodes")
        lines += [f"  {sentence}" for sentence in self.findings]
        if self.errors:
            count = f"{len(self.errors)} of {self.episodes} episodes"
            lines.append(f"controller_error in {count}. The first: {self.errors[0]}")
        return [*lines, *self.mistakes]


def car_to_try(scenario: Scenario) -> int | None:
    """The car to drive alone: the defender if it is scripted, or else one with the user's code."""
    own = users_drivers(scenario)
    agents = list(scenario.agents.values())
    scripted = [car for car in range(len(agents)) if car not in learners(scenario)]
    targeted = roles_of(scenario).defenders if scenario.environment.task == "gaplock" else []
    defenders = [car for car in targeted if car in scripted]
    others = [car for car in scripted if agents[car].members()[0] in own]
    return next(iter(defenders + [car for car in others if agents[car].role != "attacker"]), None)


def _alone(scenario: Scenario, car: int) -> Player:
    gone = {*roles_of(scenario).attackers, *learners(scenario)} - {car}
    changes: dict[str, Any] = {f"agents.car_{other}.algorithm": "absent" for other in gone}
    return Player(Matchup("alone", variant(scenario, changes | {"training.wrappers": []}), [car]))


def alone_figures(scenario: Scenario, seeds: Sequence[int]) -> CarFigures:
    """The defender's pace and crash rate with no attacker on the track."""
    car = roles_of(scenario).defenders[0]
    with _alone(scenario, car) as player:
        return car_figures(scenario, f"car_{car}", player.play(seeds))


def _interface(scenario: Scenario, car: int) -> str:
    agent = scenario.agents[f"car_{car}"]
    if agent.algorithm == PROCESS:
        return f"process: {' '.join(agent.controller.command or ())}"
    if is_plugin(agent.algorithm):
        return inspect_controller(agent.algorithm, agent.controller).describe()
    return agent.algorithm


def _pace(car: int, episodes: list[Episode]) -> float:
    seconds = sum(episode.cars[car]["seconds"] for episode in episodes)
    return sum(episode.cars[car]["progress"] for episode in episodes) / seconds if seconds else 0.0


def _measure(player: Player, car: int, episodes: list[Episode], always: int) -> SoloTrial:
    """The first ``always`` episodes were played whatever the time limit."""
    scenario = player.matchup.scenario
    name = f"car_{car}"
    batch = player.batch(1)
    own = [episode.cars[car] for episode in episodes]
    pace = _pace(car, episodes)
    laps = [lap for summary in own for lap in summary["lap_times"]]
    lap_time = float(np.mean(laps)) if laps else None
    lines = [track.centerline for track in batch.tracks]
    if not laps and pace >= _CRAWL and len(lines) == 1 and lines[0] and lines[0].closed:
        lap_time = lines[0].length / pace
    controllers = [driver for driver in batch.drivers(car) if isinstance(driver, ControllerDriver)]
    return SoloTrial(
        car=name,
        interface=_interface(scenario, car),
        beams=scenario.lidar(name).beams,
        rate=scenario.agents[name].action.rate(scenario.environment),
        episodes=len(episodes),
        crashes=sum(summary["contact"] != "none" for summary in own),
        errors=[describe_error(one.error, one.seed) for one in episodes if one.error],
        pace=pace,
        sizing_pace=_pace(car, episodes[:always]),
        distance=float(np.mean([summary["progress"] for summary in own])),
        lap_time=lap_time,
        laps=len(laps),
        call_seconds=max((driver.call_seconds or 0.0 for driver in controllers), default=None),
    )


def solo_trial(
    scenario: Scenario,
    episodes: int = EPISODES,
    seconds: float = SECONDS,
    diagnose: bool = True,
    check_repeats: bool = False,
) -> SoloTrial:
    """Drive the defender with no attacker on the track.

    Args:
        scenario: It must have a car that ``car_to_try`` finds.
        episodes: How many to play.
        seconds: A user's controller plays fewer episodes if they would take longer than this.
        diagnose: Also say where and how it crashes, and look for the mistake behind that.
        check_repeats: With ``diagnose``, also see if it drives one seed in two ways.
    """
    car = car_to_try(scenario)
    if car is None:
        raise UserError("the scenario has no scripted defender to drive alone")
    wanted = range(seeds.SIZING, seeds.SIZING + episodes)
    with _alone(scenario, car) as player:
        is_users_code = bool(users_drivers(player.matchup.scenario))
        player.batch(episodes)  # built once, and before the clock starts
        portions = Deadline(seconds if is_users_code else None).portions(wanted)
        played = [episode for some in portions for episode in player.episodes(some)]
        trial = _measure(player, car, played, FIRST_PORTION if is_users_code else episodes)
        if not diagnose:
            return trial
        graph = _graph_of(player, car)
        mistakes = _likely_mistakes(player, car, trial, graph.unfed) if is_users_code else []
        if check_repeats and (reason := unrepeatable(player, wanted)):
            mistakes.append(f"It does not repeat, so no win against it is strict: {reason}.")
    findings = _crash_findings(player.matchup.scenario, car, played)
    return replace(trial, findings=findings, mistakes=tuple(mistakes), graph=tuple(graph.lines))


def _crash_findings(scenario: Scenario, car: int, played: list[Episode]) -> tuple[str, ...]:
    """Where and how it crashes. The analysis follows the defender, so a racer gets none."""
    crashed = [episode.seed for episode in played if episode.cars[car]["contact"] != "none"]
    if car != roles_of(scenario).defender:
        return ()
    sentences = leading_findings_for_seeds(scenario, crashed, alone=True)
    if len(crashed) > MOST_EPISODES:
        sentences.insert(0, f"In the first {MOST_EPISODES} of those crashes:")
    return tuple(sentences)


def _graph_of(player: Player, car: int) -> GraphDescription:
    """The ROS 2 graph as the last episode left it. It is empty for any other controller."""
    batch = player.batch(1)
    driver = batch.drivers(car)[0]
    graph = None
    if isinstance(driver, ControllerDriver) and driver.spec.controller.interface == "ros2":
        graph = driver.inspect_built(describe_graph)
        if graph is None:  # that episode's controller failed, so start another
            batch.reset(np.arange(batch.n), np.arange(batch.n) + seeds.SIZING)
            batch.ask_drivers()
            graph = driver.inspect_built(describe_graph)
    return graph or GraphDescription([], [])


class _Remedy(NamedTuple):
    """A setting that mends one of the usual mistakes."""

    symptom: str
    key: str
    """Under the car."""
    value: str
    """As YAML."""


_DEGREES = _Remedy("The steering angle looks to be in degrees", "controller.steer_unit", "deg")


def _remedies(trial: SoloTrial, driver: ControllerDriver) -> list[_Remedy]:
    controller = driver.spec.controller
    remedies = []
    if controller.interface != "ros2":
        first, second = controller.returns or STEER_FIRST
        order = f"[{second}, {first}]"
        remedies.append(_Remedy("The return order looks swapped", "controller.returns", order))
        if controller.steer_unit == "rad" and driver.calls_past_lock > _OFTEN * driver.calls:
            remedies.append(_DEGREES)
    elif controller.lidar_layout == "standard":
        symptom = "It seems to expect the lidar of f1tenth_gym_ros"
        remedies.append(_Remedy(symptom, "controller.lidar_layout", "f1tenth_gym_ros"))
    if trial.beams != USUAL_BEAMS:
        symptom = f"It seems to expect {USUAL_BEAMS} beams, not {trial.beams}"
        remedies.append(_Remedy(symptom, "lidar.beams", str(USUAL_BEAMS)))
    symptom = f"It seems to expect more than {trial.rate:.3g} decisions a second"
    for rate in (USUAL_RATE, _GYM_RATE):
        if trial.rate < rate:
            remedies.append(_Remedy(symptom, "action.decision_rate", f"{rate:g}"))
    if trial.drives:  # degrees alone can go unnoticed, as a car that swings from lock to lock
        return [remedy for remedy in remedies if remedy is _DEGREES]
    return remedies


def _confirmed(scenario: Scenario, trial: SoloTrial, remedy: _Remedy) -> str | None:
    """A remedy is named only if the controller has been seen to drive with it."""
    setting = f"agents.{trial.car}.{remedy.key}"
    try:
        changed = variant(scenario, parse_assignments([f"{setting}={remedy.value}"]))
        result = solo_trial(changed, _REMEDY_EPISODES, SECONDS / 2, diagnose=False)
    except UserError:
        return None  # it cannot drive at all that way, so that was not the mistake
    is_mended = result.moves and result.failed_share <= _SELDOM
    if not is_mended or result.distance < _AS_FAR * trial.distance:
        return None
    return f"{remedy.symptom}: with {setting}: {remedy.value} it drives at {result.pace:.2f} m/s."


def _likely_mistakes(player: Player, car: int, trial: SoloTrial, unfed: list[str]) -> list[str]:
    mistakes = []
    if trial.call_seconds is not None and trial.call_seconds * trial.rate > 1:
        mistakes.append(
            f"It is too slow for {trial.rate:.3g} Hz: on this machine it needs "
            f"{trial.call_seconds * trial.rate:.1f} s for each simulated second. The simulator "
            "waits for it, and a real car would not."
        )
    if not trial.moves and not trial.errors:
        is_still = not trial.crashes and abs(trial.distance) < 1e-3
        mistakes.append("It never moves." if is_still else "It makes no progress.")
    if unfed:
        mistakes.append(
            f"Nothing arrives on {', '.join(unfed)}. controller.nodes can add a node that "
            "publishes there, controller.paths a Path, and controller.messages any fixed message."
        )
    driver, *pooled = player.batch(1).drivers(car)
    if pooled or not isinstance(driver, ControllerDriver):
        return mistakes
    for remedy in _remedies(trial, driver):
        if found := _confirmed(player.matchup.scenario, trial, remedy):
            return [*mistakes, found]
    if not trial.drives and driver.calls_past_lock > _OFTEN * driver.calls:
        mistakes.append(
            "It often asks for over twice the car's steering lock. Does it return degrees "
            "(controller.steer_unit), or its speed first (controller.returns)?"
        )
    return mistakes
