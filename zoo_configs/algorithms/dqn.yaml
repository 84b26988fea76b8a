implementation: stable_baselines3:DQN
actions: discrete
timesteps: 1_200_000
trains_for_strict_wins: true
retreat: 8
training: {n_envs: 128, eval_every: 25_000, eval_episodes: 500, eval_screen: 100}
params:
  standardize: true
  reward_scale: 0.1  # on larger errors the Huber loss fits the median, and overlooks rare losses
  learning_rate: lin_1e-3
  buffer_size: 800_000
  learning_starts: 10_000
  batch_size: 512
  updates_per_transition: 0.015625
  n_steps: 8
  gamma: 0.975
  target_update_interval: 10_000
  exploration_fraction: 0.1
  exploration_final_eps: 0.03
  policy_kwargs:
    net_arch: [128, 128]
    optimizer_kwargs: {fused: true}
