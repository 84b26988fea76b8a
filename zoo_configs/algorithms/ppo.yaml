implementation: stable_baselines3:PPO
actions: both
timesteps: 800_000
training: {n_envs: 256, eval_every: 100_000}
params:
  learning_rate: lin_1e-3
  n_steps: 32
  batch_size: 1024
  n_epochs: 10
  gamma: 0.98
  policy_kwargs:
    net_arch: [64, 64]
    log_std_init: -0.7
    optimizer_kwargs: {fused: true, eps: 1e-5}
