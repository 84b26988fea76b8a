implementation: stable_baselines3:DDPG
actions: continuous
timesteps: 250_000
training: {n_envs: 32, eval_every: 25_000}
params:
  learning_rate: 1e-3
  buffer_size: 300_000
  learning_starts: 10_000
  batch_size: 256
  updates_per_transition: 0.0625
  n_steps: 3
  gamma: 0.97
  tau: 0.02
  noise_type: ornstein-uhlenbeck
  noise_std: 0.3
  policy_kwargs:
    net_arch: [64, 64]
    optimizer_kwargs: {fused: true}
