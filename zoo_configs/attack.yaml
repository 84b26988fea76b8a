# How `attack` trains, where the user's own scenario does not say.
# A controller's calls cost more than updates do, so the learner is one that reuses its experience.
training:
  eval_every: 8_000
  eval_episodes: 100
  eval_screen: 16
  stop_at_success: 0.96
  keep_checkpoints: 1
  checkpoint_seconds: 60
algorithm: td3
timesteps: 3_000_000
n_envs: 32
params:
  learning_rate: 1e-3
  learning_starts: 2_000
  buffer_size: 200_000
  batch_size: 256
  updates_per_transition: 0.0625
  n_steps: 5
  gamma: 0.97
  tau: 0.05
  noise_std: 0.3
  policy_kwargs: {n_critics: 1}
