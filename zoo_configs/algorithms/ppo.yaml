implementation: stable_baselines3:PPO
actions: both
timesteps: 1_000_000
trains_for_strict_wins: true
training: {n_envs: 256, eval_every: 32_768}
params:
  learning_rate: lin_2.5e-3
  n_steps: 16
  batch_size: 1024
  n_epochs: 4
  gamma: 0.994  # with a shorter horizon, many seeds settle on an attack that wrecks both cars
  gae_lambda: 0.92
  ent_coef: 0.005
  vf_coef: 0.05
  policy_kwargs:
    net_arch: [64, 64]
    log_std_init: -0.7
    optimizer_kwargs: {fused: true, eps: 1e-5}
