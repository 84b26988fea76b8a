# All four kinds of plug-in at once: f110-sb3 train --scenario examples/plugins.yaml
experiment: {name: plugins, timesteps: 200_000}
training: {n_envs: 32}
agents:
  car_0:
    algorithm: reinforce.py:Reinforce
    params: {lr: 3e-3, n_steps: 64}
    reward:
      squeeze: {type: wall_gap_reward.py:Squeeze, bonus: 0.03}
    observation:
      closing: {type: closing_observation.py:ClosingSpeed}
  car_1:
    algorithm: wall_follower.py:WallFollower
    params: {speed: 2.5}
