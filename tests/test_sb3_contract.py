"""What ``models/internals.py`` assumes of Stable-Baselines3. A new release may break these."""

import re

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import ROOT

from f110_sb3.models import internals


def model_of(algorithm, task="Pendulum-v1", **params):
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make(task)] * 2))
    if algorithm in (PPO, RecurrentPPO):
        params |= {"n_steps": 4, "batch_size": 8, "n_epochs": 1}
    else:
        params |= {"buffer_size": 40, "learning_starts": 4, "batch_size": 4}
    model = algorithm(next(iter(algorithm.policy_aliases)), env, seed=0, **params)
    model.set_logger(Logger(None, []))
    return model


class Watching(BaseCallback):
    def __init__(self, at_rollout_start=lambda: None):
        super().__init__()
        self._on_rollout_start = at_rollout_start

    def _on_step(self):
        return True


def test_every_field_of_progress_exists_and_no_other_counter_moves():
    model = model_of(DQN, "CartPole-v1")
    before = dict(vars(model))
    model.learn(24)
    assert set(internals.progress(model)) == set(internals.PROGRESS)
    plain = {k: v for k, v in vars(model).items() if isinstance(v, int | float | np.ndarray)}
    moved = {name for name, value in plain.items() if not np.array_equal(value, before.get(name))}
    set_by_learn = {"_total_timesteps", "start_time"}
    assert moved - set_by_learn <= set(internals.PROGRESS)


def test_learning_carries_on_from_the_observation_that_a_restart_gives():
    model = model_of(TD3).learn(8)
    internals.restart_episodes(model)
    buffer = model.replay_buffer
    first = model.env.get_original_obs()
    assert buffer.dones[3].all() and buffer.timeouts[3].all()
    model.learn(2, reset_num_timesteps=False)
    assert np.array_equal(buffer.observations[4], first)


def test_a_rollout_begins_where_an_abandoned_one_left_off():
    model = model_of(PPO).learn(8)
    step = {"new_obs": np.full((2, 3), 0.25, np.float32), "dones": np.array([True, False])}
    internals.abandon_rollout(model, step)
    watching = Watching()
    model.learn(8, watching, reset_num_timesteps=False)
    assert (model.rollout_buffer.observations[0] == 0.25).all()
    assert model.rollout_buffer.episode_starts[0].tolist() == [1, 0]
    assert step.keys() <= watching.locals.keys()


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_sde_noise_is_drawn_before_a_rollout_starts_and_is_all_of_the_exploration(algorithm):
    model = model_of(algorithm, use_sde=True)
    drawn = []
    model.learn(8, Watching(lambda: drawn.append(internals.exploration_matrices(model))))
    assert len(drawn[-1]["exploration_matrices"]) == model.n_envs
    actions = []
    for saved in (drawn[-1], drawn[-1], {k: -v for k, v in drawn[-1].items()}):
        internals.set_exploration_matrices(model, saved)
        actions.append(model.predict(np.ones((2, 3)))[0].tolist())
    assert actions[0] == actions[1] != actions[2]


def test_lstm_states_and_remembering_noise_are_found():
    model = model_of(RecurrentPPO, policy_kwargs={"lstm_hidden_size": 2}).learn(8)
    saved = internals.lstm_states(model)
    internals.set_lstm_states(model, [[2 * array for array in pair] for pair in saved])
    assert np.any(saved)
    assert torch.equal(model._last_lstm_states.vf[1], torch.tensor(2 * saved[1][1]))
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))
    noises = internals.remembering_noises(model_of(TD3, action_noise=noise).learn(8))
    assert [bool(one.noise_prev.any()) for one in noises] == [True, True]


def test_the_patched_methods_are_the_ones_that_sb3_calls():
    model = model_of(TD3, learning_rate=lambda remaining: remaining)
    internals.drive_schedules(model, lambda: 0.75)
    internals.give_own_rates(model, {"own": (model.actor.optimizer, lambda left: left / 10)})
    model.learn(8)
    rates = [part.optimizer.param_groups[0]["lr"] for part in (model.actor, model.critic)]
    assert rates == [0.025, 0.25]
    assert set(internals.PATCHED) <= vars(model).keys()


def test_a_shortened_rollout_is_one_update():
    model = model_of(PPO)
    internals.shorten_rollouts(model, 2)
    model.learn(1)
    assert (model.num_timesteps, internals.progress(model)["_n_updates"]) == (4, 1)


def test_no_other_module_reaches_into_a_model():
    sources = [*(ROOT / "f110_sb3").rglob("*.py"), *(ROOT / "callbacks").glob("*.py")]
    reaching = re.compile(r"\bmodel\._[a-z]|vars\((self\.)?model\)")
    assert {path.name for path in sources if reaching.search(path.read_text())} == {"internals.py"}
