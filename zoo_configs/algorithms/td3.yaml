implementation: stable_baselines3:TD3
actions: continuous
timesteps: 1_200_000
trains_for_strict_wins: true
# Steps cost far less than updates here, and the attack needs precision, so it takes many of them.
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
  noise_type: normal
  noise_std: 0.2
  target_policy_noise: 0.1
  policy_kwargs:
    net_arch: [64, 64]
    n_critics: 1  # the paper's twin critics are too wary of this attack; 2 restores them
    optimizer_kwargs: {fused: true, weight_decay: 1e-4}
