implementation: stable_baselines3:PPO
actions: both
timesteps: 600_000
training: {n_envs: 256, eval_every: 40_000}
params:
  learning_rate: lin_3e-3
  n_steps: 16
  batch_size: 1024
  n_epochs: 4
  gamma: 0.97
  vf_coef: 0.05
  policy_kwargs:
    net_arch: [64, 64]
    log_std_init: -0.7
    ortho_init: false
    optimizer_kwargs: {fused: true, eps: 1e-5}
