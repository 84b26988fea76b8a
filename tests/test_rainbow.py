import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib.common.utils import quantile_huber_loss

from f110_sb3.models.prioritized import PrioritizedReplayBuffer
from f110_sb3.models.rainbow import Rainbow, quantile_losses

ENVS = 3


def filled(steps, size=12, n_steps=1, ends=()):
    """Observation and reward are both ``10 * step + env``. ``ends``: (step, env, truncated)."""
    spaces = gymnasium.spaces.Box(0, 999, (1,)), gymnasium.spaces.Discrete(2)
    buffer = PrioritizedReplayBuffer(
        size, *spaces, "cpu", n_envs=ENVS, alpha=0.5, n_steps=n_steps, gamma=0.5
    )
    for step in range(steps):
        label = 10.0 * step + np.arange(ENVS)
        dones = np.array([any(end[:2] == (step, env) for end in ends) for env in range(ENVS)])
        infos = [{"TimeLimit.truncated": (step, env, True) in ends} for env in range(ENVS)]
        buffer.add(label[:, None], label[:, None] + 10, np.zeros(ENVS), label, dones, infos)
    return buffer


def test_sampling_is_in_proportion_to_priority_and_only_from_filled_slots():
    np.random.seed(0)
    buffer, priorities = filled(3), np.arange(1.0, 10.0)
    buffer.update(np.arange(9), priorities**2)
    slots, weights = (
        np.concatenate(part)
        for part in zip(*(buffer.draw(64, 1.0) for _ in range(300)), strict=True)
    )
    assert np.bincount(slots, minlength=12) / len(slots) == pytest.approx(
        [*priorities / 45, 0, 0, 0], abs=0.003
    )
    assert weights == pytest.approx(1 / priorities[slots], rel=1e-3)


def test_an_update_reaches_the_transition_that_was_drawn_even_after_wrapping():
    np.random.seed(0)
    buffer = filled(6)
    slots, _ = buffer.draw(200, 0.4)
    labels = buffer.gather(slots).observations[:, 0].numpy()
    assert set(labels) == {10 * step + env for step in range(2, 6) for env in range(ENVS)}
    buffer.update(slots, np.where(labels == 41, 1e12, 0))
    assert set(buffer.gather(buffer.draw(50, 0.4)[0]).observations[:, 0].tolist()) == {41}


def test_n_step_returns_stop_at_endings_and_at_the_newest_row():
    buffer = filled(4, size=30, n_steps=3, ends=[(1, 1, False), (0, 2, True)])
    batch = buffer.gather(np.array([0, 1, 2, 2 * ENVS]))
    assert batch.rewards[:, 0].tolist() == [0 + 5 + 5, 1 + 5.5, 2, 20 + 15]
    assert batch.next_observations[:, 0].tolist() == [30, 21, 12, 40]
    assert batch.dones[:, 0].tolist() == [0, 1, 0, 0]
    assert batch.discounts[:, 0].tolist() == [0.125, 0.25, 0.5, 0.25]


def test_row_losses_average_to_the_stock_loss():
    current, target = torch.randn(2, 16, 8, generator=torch.Generator().manual_seed(0)) * 3
    assert quantile_losses(current, target).mean().item() == pytest.approx(
        quantile_huber_loss(current, target).item()
    )


def rainbow(**switches):
    small = {"policy_kwargs": {"n_quantiles": 4}, "buffer_size": 500, "learning_rate": 1e-2}
    return Rainbow("MlpPolicy", "CartPole-v1", seed=0, **small, **switches)


@pytest.fixture(scope="module")
def reference():
    return rainbow().learn(200).quantile_net.quantile_net[0].weight


@pytest.mark.parametrize(
    "switch",
    [
        {},
        {"double": False},
        {"dueling": False},
        {"noisy": False},
        {"prioritized": False},
        {"n_steps": 1},
    ],
)
def test_each_switch_changes_what_is_learned_and_survives_loading(switch, reference):
    model = rainbow(**switch).learn(200)
    assert torch.equal(model.quantile_net.quantile_net[0].weight, reference) == (not switch)
    model.save("model.zip")
    loaded = Rainbow.load("model.zip", model.env)
    assert (loaded.double, type(loaded.replay_buffer)) == (model.double, type(model.replay_buffer))
    assert loaded.learn(120).num_timesteps == 120


def test_noise_explores_in_each_env_and_is_off_when_deterministic():
    model, seen = rainbow(), np.ones((200, 4), np.float32)
    assert set(model.predict(seen)[0]) == {0, 1}
    assert len(set(model.predict(seen, deterministic=True)[0])) == 1
