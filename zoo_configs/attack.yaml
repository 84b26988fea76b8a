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
  standardize: false
  reward_scale: 1
  learning_rate: 1e-3
  learning_starts: 2_000
  buffer_size: 200_000
  batch_size: 256
  updates_per_transition: 0.0625
  n_steps: 5
  gamma: 0.97
  tau: 0.05
  noise_type: ornstein-uhlenbeck
  noise_std: 0.3
  target_policy_noise: 0.2
  policy_kwargs: {n_critics: 1, optimizer_kwargs: {weight_decay: 0}}

# If that learner wins less than this, in evaluations and in training, after so many steps, another
# takes its place. It starts most episodes on the search's cases. Those attacks need fine control, so
# it normalises its observations and explores gently.
from_cases:
  after_timesteps: 80_000
  below_success: 0.02
  training:
    n_envs: 128
    eval_every: 32_768
    case_starts: {searches: 40, seconds: 4, share: 0.85}
  algorithm: ppo
  params:
    normalize: true
    learning_rate: 1e-3
    n_steps: 32
    batch_size: 512
    n_epochs: 6
    gamma: 0.98
    gae_lambda: 0.9
    ent_coef: 0.01
    vf_coef: 0.1
    policy_kwargs: {log_std_init: -1.2}
