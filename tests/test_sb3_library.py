"""Our wrapper and callbacks in a user's own SB3 script, and a user's own parts in ``train``."""

import functools
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import optuna
import pytest
from stable_baselines3 import DQN, PPO, TD3
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from support import (
    EXAMPLES,
    ROOT,
    cli,
    read_csv,
    read_json,
    read_metrics,
    sets,
    tiny_settings,
    write,
)

import f110_sb3
from f110_sb3 import OpponentWrapper, UserError, parallel_env
from f110_sb3.callbacks import (
    CurriculumCallback,
    EvaluationCallback,
    OutcomeCallback,
    PruningCallback,
)
from f110_sb3.engine.scenario.load import load_scenario
from f110_sb3.evaluation.evaluate import score
from f110_sb3.evaluation.matchup import open_matchup
from f110_sb3.seeds import SELECTION

SHORT = {"environment.max_steps": 100, "training.eval_episodes": 4}
AHEAD = np.array([0.0, 0.25], np.float32)


def wrapped(opponents, overrides=None):
    return OpponentWrapper(parallel_env("gaplock", overrides), opponents)


def states_of(env, seed=3, steps=12):
    env.reset(seed=seed)
    for _ in range(steps):
        env.step(AHEAD)
    return env.unwrapped.car_states


@pytest.mark.slow
def test_a_named_opponent_gives_the_episodes_of_the_same_scenario():
    keys = {"algorithm": "disparity_extender", "params": {"speed": 2.0}}
    usual = gymnasium.make("F110Gaplock-v0", overrides={"agents.car_1": keys})
    assert np.array_equal(states_of(wrapped({"car_1": keys})), states_of(usual))
    assert not np.array_equal(states_of(wrapped({"car_1": "ftg"})), states_of(usual))


def test_a_function_of_the_observation_drives_as_it_would_in_the_parallel_env():
    def weave(observation):
        return [0.05 * (observation[3] - observation[-9]), -0.5]

    multi = parallel_env("gaplock")
    seen, _ = multi.reset(seed=3)
    for _ in range(12):
        seen, *_ = multi.step({"car_0": AHEAD, "car_1": weave(seen["car_1"])})
    assert np.array_equal(states_of(wrapped({"car_1": weave})), multi.car_states)


class SpeedsUp:
    calls = 0

    def __call__(self, scan, speed):
        self.calls += 1
        return 0.0, 0.1 * self.calls


@pytest.mark.parametrize("controller", [SpeedsUp, SpeedsUp()], ids=["class", "object"])
def test_a_controller_starts_each_episode_afresh(controller):
    env = wrapped({"car_1": controller})
    first = states_of(env)
    assert 0.8 < first[1, 3] <= 1.2
    assert np.array_equal(states_of(env), first)


@pytest.mark.slow
def test_a_model_drives_the_attacker_while_the_defender_learns():
    env = wrapped({"car_0": "gaplock_general"})
    check_env(env)
    assert env.agent == "car_1"
    loaded = wrapped({"car_0": f110_sb3.load_policy("gaplock_general")})
    assert np.array_equal(states_of(loaded), states_of(env))

    discrete = f110_sb3.make_vec_env(overrides={"agents.car_0.algorithm": "dqn"})
    model = DQN("MlpPolicy", discrete, seed=0)
    by_function = wrapped(
        {"car_0": lambda seen: model.predict(seen, deterministic=True)[0]},
        {"agents.car_0.action.discrete": True},
    )
    by_model = wrapped({"car_0": model})
    assert np.array_equal(states_of(by_model, steps=5), states_of(by_function, steps=5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opponents", "message"),
    [
        ({"car_3": "ftg"}, "there is no 'car_3'"),
        ({"car_0": "ftg", "car_1": "ftg"}, "every car but the one that learns"),
        ({"car_1": "fgt"}, "ftg"),
        ({"car_1": 3}, "cannot tell how to call 3"),
        ({"car_1": lambda scan: (0, 1)}, "cannot tell how to call"),
        ({"car_1": lambda seen: [np.nan, 0]}, "car_1 gave NaN"),
        ({"car_1": lambda scan, speed: 1 / 0}, "car_1's controller raised ZeroDivisionError"),
    ],
)
def test_a_bad_opponent_is_named(opponents, message):
    with pytest.raises(UserError, match=message):
        states_of(wrapped(opponents))


def crawling_defender():
    return wrapped({"car_1": lambda scan, speed: (0.0, 0.5)}, SHORT)


def ppo(env):
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0)
    model.set_logger(configure("log", ["csv"]))
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: f110_sb3.make_vec_env(n_envs=2, overrides=SHORT),
        lambda: VecNormalize(DummyVecEnv([crawling_defender] * 2)),
        pytest.param(
            lambda: SubprocVecEnv([lambda: Monitor(crawling_defender())] * 2, "fork"),
            marks=pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
        ),
    ],
    ids=["ours", "dummy", "subproc"],
)
@pytest.mark.slow
def test_the_callbacks_work_in_a_plain_script(make):
    stage = {"overrides": {"environment.max_steps": 20}, "until_success": 0, "min_episodes": 50}
    outcomes, curriculum = OutcomeCallback(), CurriculumCallback([stage])
    evaluation = EvaluationCallback(64, best_model="best.zip")
    trial = optuna.create_study(direction="maximize").ask()
    model = ppo(make())
    model.learn(256, [PruningCallback(trial), curriculum, evaluation, outcomes])
    model.env.close()

    assert curriculum.stage == 1
    assert [row["steps"] for row in outcomes.recent[:64]] == [2] * 64
    assert max(row["steps"] for row in outcomes.recent[64:]) > 2
    assert sum(outcomes.counts.values()) == outcomes.episodes == len(outcomes.recent)
    logged = [row for row in read_csv("log/progress.csv") if row["outcomes/timeout"]]
    assert int(logged[-1]["outcomes/timeout"]) == outcomes.counts["timeout"] >= 64
    assert [steps for steps, _ in evaluation.strict_rates] == [64, 128, 192, 256]
    assert list(trial.study.trials[0].intermediate_values) == [64, 128]
    assert evaluation.last.mean_steps > 2
    is_ours = not isinstance(model.env, VecNormalize | SubprocVecEnv)
    assert (evaluation.last.cars["car_1"]["pace"] > 1) == is_ours
    assert PPO.load("best.zip").num_timesteps >= 64
    assert Path("best_vecnormalize.pkl").exists() == isinstance(model.env, VecNormalize)


@pytest.mark.slow
def test_the_evaluation_callback_agrees_with_evaluate_on_a_model_that_wins():
    model = PPO.load(ROOT / "zoo_configs/pretrained/gaplock_general.zip")
    env = VecNormalize(f110_sb3.make_vec_env(n_envs=1), training=False)
    statistics = model.f110_sb3["normalization"]
    env.obs_rms.mean, env.obs_rms.var = np.array(statistics["mean"]), np.array(statistics["var"])
    fresh = PPO("MlpPolicy", env, policy_kwargs=model.policy_kwargs)
    fresh.policy.load_state_dict(model.policy.state_dict())
    evaluation = EvaluationCallback(episodes=20)
    fresh.learn(0, evaluation)
    expected = score(open_matchup("gaplock_general", "gaplock"), range(SELECTION, SELECTION + 20))
    assert evaluation.best_rate == expected.strict_success_rate > 0.5
    assert [row["steps"] for row in evaluation.last.rows] == [r["steps"] for r in expected.rows]


def test_a_pruner_stops_a_script_that_has_no_other_callback():
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.ThresholdPruner(0.9))
    env = f110_sb3.make_vec_env(n_envs=2, overrides=SHORT | {"training.eval_every": 16})
    model = TD3("MlpPolicy", env, buffer_size=100)
    study.optimize(lambda trial: model.learn(1000, PruningCallback(trial)), 1)
    assert (study.trials[0].state.name, model.num_timesteps) == ("PRUNED", 16)


def test_evaluation_refuses_a_wrapper_that_it_would_leave_out():
    env = gymnasium.wrappers.NormalizeObservation(crawling_defender())
    with pytest.raises(UserError, match="cannot apply your ObservationWrapper"):
        ppo(env).learn(32, EvaluationCallback())


class StopsAt(BaseCallback):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _on_step(self):
        self.logger.record("mine/steps", self.num_timesteps)
        return self.num_timesteps < self.steps


def train_tiny(algorithm="td3", timesteps=128, overrides=None, **keywords):
    settings = tiny_settings(algorithm) | (overrides or {})
    return f110_sb3.train(
        algo=algorithm, timesteps=timesteps, out="run", overrides=settings, quiet=True, **keywords
    )


@pytest.mark.slow
def test_train_runs_the_users_callbacks_and_one_can_stop_it():
    stock = [
        EvalCallback(Monitor(crawling_defender()), n_eval_episodes=1, eval_freq=5, verbose=0),
        CheckpointCallback(20, "mine"),
    ]
    own_rate = {"agents.car_0.params.lr_actor": 1e-4}
    run = train_tiny(timesteps=1000, overrides=own_rate, callback=[*stock, StopsAt(100)])
    assert (run.status, run.timesteps) == ("stopped_early", 100)
    assert run.stop_reason == "a callback returned False"
    rows = read_metrics("run")
    assert (rows[0]["timesteps"], rows[0]["mine/steps"]) == (32, 32)  # at the end of that rollout
    assert all("time/seconds" in row and "eval/mean_reward" in row for row in rows[:3])
    assert TD3.load("mine/rl_model_80_steps.zip").num_timesteps == 80
    assert f110_sb3.train(resume="run", timesteps=120, quiet=True).status == "finished"


NOTING = """
import pathlib
from stable_baselines3.common.callbacks import BaseCallback

class Noting(BaseCallback):
    def __init__(self, file, divisor=1):
        super().__init__()
        self.file, self.divisor = pathlib.Path(file), divisor

    def _on_step(self):
        self.file.write_text(str(self.num_timesteps // self.divisor))
        return True
"""


@pytest.mark.slow
def test_a_scenario_names_a_callback_which_a_zip_may_not_run(capsys):
    write("project/noting.py", NOTING)
    write("project/s.yaml", "training:\n  callbacks:\n    - noting.py:Noting: {file: note}")
    train_tiny("ppo", 64, scenario="project/s.yaml")
    assert Path("note").read_text() == "64"
    assert cli("train", "--checkpoint=run", "--out=again") == 2
    assert "names code to run" in capsys.readouterr().err
    broken = [{"project/noting.py:Noting": {"file": "note", "divisor": 0}}]
    assert cli("train", *sets({"training.callbacks": broken})) == 2
    assert "Noting raised ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.slow
def test_gymnasium_wrappers_apply_in_training_and_evaluation():
    stack = {"training.wrappers": [{"FrameStackObservation": {"stack_size": 2}}, "clip_reward_v0"]}
    run = train_tiny("ppo", 64, stack)
    assert PPO.load(run.best_model).observation_space.shape == (2, 40)
    assert len(run.strict_evaluations) == 1
    assert f110_sb3.evaluate("run", episodes=2).strict_success_rate is not None


@pytest.mark.slow
def test_a_wrapped_policy_is_judged_by_the_same_strict_wins():
    plain = open_matchup("gaplock_general", "gaplock", {"agents.car_0.action.noise": 0.8})
    kinds = {(row["is_success"], row["strict"]): row for row in score(plain, range(200)).rows}
    assert len(kinds) == 3

    def through_a_time_limit(steps, seeds):
        wrappers = [{"TimeLimit": {"max_episode_steps": steps}}]
        return score(plain.changed({"training.wrappers": wrappers}), seeds).rows

    rows = through_a_time_limit(10**6, [row["seed"] for row in kinds.values()])
    for row, usual in zip(rows, kinds.values(), strict=True):
        assert row == pytest.approx({key: usual[key] for key in row})
    won = kinds[True, True]
    (cut_short,) = through_a_time_limit(won["steps"] + 1, [won["seed"]])
    assert (cut_short["is_success"], cut_short["strict"]) == (True, False)


@pytest.mark.parametrize(
    ("scenario", "wrappers", "message"),
    [
        ("gaplock", ["NormalizeObservation"], "Use params.normalize"),
        ("gaplock", ["clip_reward_v0", "ClipAction"], "must come before any of SuperSuit's"),
        ("two_attackers", ["gymnasium.wrappers.ClipAction"], "needs one learning agent"),
        ("gaplock", ["ClipActoin"], "'ClipAction'"),
    ],
)
def test_a_wrapper_that_cannot_work_is_refused(scenario, wrappers, message):
    with pytest.raises(UserError, match=message):
        f110_sb3.train(scenario, overrides={"training.wrappers": wrappers})


def grouped(**changes):
    settings = tiny_settings("td3") | tiny_settings("ppo", ["car_1"])
    settings |= {"agents.car_0.algorithm": "td3", "agents.car_1.algorithm": "ppo"}
    return settings | {"agent_groups": {"attack": ["car_0"], "defence": ["car_1"]}} | changes


def opponents_in(turn, car):
    agent = load_scenario(f"run/turns/{turn}/scenario.yaml").agents[car]
    return [Path(member.algorithm).parent.name or member.algorithm for member in agent.members()]


@pytest.mark.slow
def test_two_groups_train_in_turn_resume_and_evaluate():
    class Interrupts(BaseCallback):
        def _on_step(self):
            if isinstance(self.model, PPO):
                raise KeyboardInterrupt
            return True

    train = functools.partial(f110_sb3.train, quiet=True)
    with pytest.raises(KeyboardInterrupt):
        train(timesteps=256, out="run", overrides=grouped(), callback=Interrupts())
    first_turn = read_json("run/turns/attack_1/run.json")
    assert train(resume="run").timesteps == 2 * 256
    run = train(resume="run", timesteps=384)
    assert (run.status, run.timesteps) == ("finished", 2 * 384)
    assert read_json("run/turns/attack_1/run.json") == first_turn
    assert opponents_in("attack_1", "car_1") == ["ftg"]
    assert opponents_in("defence_1", "car_0") == ["attack_1"]
    assert opponents_in("attack_3", "car_1") == ["defence_1", "defence_2"]

    Path("run").rename("moved")
    assert TD3.load("moved/attack.zip").num_timesteps == 384
    assert PPO.load("moved/defence.zip").num_timesteps == 384
    attack, defence = (
        f110_sb3.evaluate(f"moved/{p.name}", episodes=3) for p in run.groups.values()
    )
    assert attack.cars == defence.cars == f110_sb3.evaluate("moved", episodes=3).cars
    assert defence.success_rate == attack.cars["car_1"]["success_rate"]


def test_each_group_has_its_own_learners_number_of_worlds():
    settings = grouped()
    del settings["training"]
    groups = load_scenario("gaplock", settings).agent_groups
    usual = [load_scenario(algorithm=name).training.n_envs for name in ("td3", "ppo")]
    assert [group.n_envs for group in groups.values()] == usual


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"agent_groups": {"both": ["car_0", "car_1"]}},
            r"agent_groups\.both: .* must be the same",
        ),
        ({"agent_groups": {"attack": ["car_0"]}}, "exactly one group"),
        ({"agent_groups": {"../up": ["car_0"], "b": ["car_1"]}}, "agent_groups"),
        ({"agent_groups": {}}, "put them in different agent_groups"),
    ],
)
def test_groups_that_cannot_train_are_refused_before_a_folder_is_made(changes, message):
    with pytest.raises(UserError, match=message):
        f110_sb3.train(overrides=grouped(**changes))
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["sb3_script.py", "1", "1"])
    runpy.run_path(str(EXAMPLES / "sb3_script.py"))
    assert "strict wins on unseen episodes" in capsys.readouterr().out
    assert Path("attack.mp4").stat().st_size > 1000
