implementation: stable_baselines3:A2C
actions: both
timesteps: 2_000_000
training: {n_envs: 128, eval_every: 200_000}
params:
  learning_rate: lin_2e-3
  n_steps: 8
  gamma: 0.97
  gae_lambda: 0.95
  normalize_advantage: true
  policy_kwargs:
    net_arch: [64, 64]
    log_std_init: -0.7
