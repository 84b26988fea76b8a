implementation: stable_baselines3:TD3
actions: continuous
timesteps: 300_000
training: {n_envs: 32, eval_every: 10_000}
params:
  learning_rate: 1.4e-3
  buffer_size: 300_000
  learning_starts: 2_000
  batch_size: 256
  updates_per_transition: 0.03125
  n_steps: 3
  gamma: 0.94
  tau: 0.2
  noise_type: ornstein-uhlenbeck
  noise_std: 0.38
  policy_kwargs:
    net_arch: [64, 64]
    n_critics: 1  # the paper's twin critics are too wary of this attack; 2 restores them
    optimizer_kwargs: {fused: true}
