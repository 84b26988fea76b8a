"""``gymnasium.make_vec``, against Gymnasium's own vectoriser over single environments."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from f110_sb3 import UserError

ID = "F110Gaplock-v0"
SHORT = {"environment.max_steps": 130}
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (40, 3, 2)).astype("f4")
ACTIONS[:, 0] = 1  # into the wall


def assert_same_infos(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        if isinstance(value, dict):
            assert_same_infos(ours[key], value)
        else:
            assert ours[key].dtype == value.dtype
            assert all(np.array_equal(a, b) for a, b in zip(ours[key], value, strict=True))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_behaves_as_gymnasiums_does(mode):
    ours = gymnasium.make_vec(ID, num_envs=3, overrides=SHORT, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: gymnasium.make(ID, overrides=SHORT)] * 3, autoreset_mode=mode)
    assert not isinstance(ours, SyncVectorEnv)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert np.array_equal(ours.reset(seed=[4, 9, 2])[0], theirs.reset(seed=[4, 9, 2])[0])
    endings = np.zeros(2, int)
    for action in ACTIONS:
        *arrays, infos = ours.step(action)
        *expected, expected_infos = theirs.step(action)
        for array, wanted in zip(arrays, expected, strict=True):
            assert array.dtype == wanted.dtype
            assert np.array_equal(array, wanted)
        assert_same_infos(infos, expected_infos)
        endings += np.sum(arrays[2:], axis=1)
        ended = arrays[2] | arrays[3]
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(UserError, match="reset"):
                ours.step(action)
            after = [env.reset(options={"reset_mask": ended})[0] for env in (ours, theirs)]
            assert np.array_equal(*after)
    assert endings.all()


def test_gymnasiums_wrappers_discrete_actions_and_copies_work():
    overrides = SHORT | {"agents.car_0.algorithm": "dqn"}
    env = RecordEpisodeStatistics(gymnasium.make_vec(ID, num_envs=2, overrides=overrides))
    env.reset(seed=0)
    env.step(np.array([10, 11]))
    twin = copy.deepcopy(env)
    for _ in range(12):
        observations, *_, infos = env.step(np.array([10, 11]))
        assert np.array_equal(twin.step(np.array([10, 11]))[0], observations)
    assert infos["episode"]["l"].tolist() == infos["steps"].tolist() == [13, 13]


def test_misuse_is_explained():
    with pytest.raises(UserError, match="NextStep"):
        gymnasium.make_vec(ID, autoreset_mode="next")
    env = gymnasium.make_vec(ID, num_envs=2)
    with pytest.raises(UserError, match="reset"):
        env.step(np.zeros((2, 2)))
    with pytest.raises(UserError, match="each of the 2"):
        env.reset(seed=[1, 2, 3])
