implementation: stable_baselines3:SAC
actions: continuous
timesteps: 800_000
trains_for_strict_wins: true
training: {n_envs: 256, eval_every: 30_000, eval_episodes: 500, eval_screen: 100}
params:
  standardize: true
  reward_scale: 0.3
  learning_rate: lin_2e-3
  buffer_size: 300_000
  learning_starts: 10_000
  batch_size: 512
  updates_per_transition: 0.0078125
  n_steps: 5
  gamma: 0.99
  tau: 0.1
  ent_coef: auto_0.05
  policy_kwargs:
    net_arch: [64, 64]
    optimizer_kwargs: {fused: true}
