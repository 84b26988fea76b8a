# PPO with slower, steadier settings than its shipped ones, which are tuned to the reference task.
# The scenarios with longer episodes include this file.
experiment:
  name: steady_ppo
  timesteps: 800_000
training:
  n_envs: 256
  eval_every: 100_000
agents:
  car_0:
    algorithm: ppo
    params:
      normalize: false
      learning_rate: lin_1e-3
      n_steps: 32
      batch_size: 1024
      n_epochs: 10
      gamma: 0.98
      gae_lambda: 0.95
      clip_range: 0.2
      vf_coef: 0.5
      ent_coef: 0
      policy_kwargs: {net_arch: [64, 64], log_std_init: -0.7, ortho_init: true}
