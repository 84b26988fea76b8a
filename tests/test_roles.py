from support import cli, write

from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.task.roles import BYSTANDER, EGO, OPPONENT, roles_of

THE_LAST_CAR_IS_THE_TARGET = """
environment: {max_steps: 200}
agents:
  car_0: {role: defender, algorithm: parked, spawn: {ahead: [-2, -2]}}
  car_1: {role: attacker, algorithm: cut_in, target_id: car_2}
  car_2: {role: defender, algorithm: ftg}
"""


def test_the_defender_is_the_car_that_the_attacker_targets():
    roles = roles_of(load_scenario(write("mine.yaml", THE_LAST_CAR_IS_THE_TARGET)))
    assert (roles.attackers, roles.defenders, roles.defender) == ([1], [2], 2)
    assert roles.sides == [BYSTANDER, EGO, OPPONENT]


def test_racing_has_no_attacker_and_no_defender():
    roles = roles_of(load_scenario("racing"))
    assert (roles.egos, roles.attackers, roles.defender) == ([0], [], None)


def test_check_drives_the_target_alone(capsys):
    assert cli("check", write("mine.yaml", THE_LAST_CAR_IS_THE_TARGET)) == 0
    assert "car_2: ftg;" in "".join(capsys.readouterr())
