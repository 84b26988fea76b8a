implementation: stable_baselines3:DQN
actions: discrete
timesteps: 1_000_000
trains_for_strict_wins: true
training: {n_envs: 64, eval_every: 20_000}
params:
  learning_rate: lin_1e-3
  buffer_size: 300_000
  learning_starts: 10_000
  batch_size: 256
  updates_per_transition: 0.03125
  n_steps: 3
  gamma: 0.97
  target_update_interval: 5_000
  exploration_fraction: 0.1
  exploration_final_eps: 0.05
  policy_kwargs:
    net_arch: [128, 128]
    optimizer_kwargs: {fused: true}
