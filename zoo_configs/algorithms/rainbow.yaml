implementation: f110_sb3.models.rainbow:Rainbow
actions: discrete
timesteps: 400_000
training: {n_envs: 64, eval_every: 16_000}
params:
  learning_rate: lin_2e-3
  buffer_size: 300_000
  learning_starts: 2_000
  batch_size: 256
  updates_per_transition: 0.015625
  n_steps: 3
  gamma: 0.95
  target_update_interval: 1_500
  exploration_fraction: 0.1
  exploration_final_eps: 0.05
  policy_kwargs:
    net_arch: [64, 64]
    n_quantiles: 8
    optimizer_kwargs: {fused: true}
