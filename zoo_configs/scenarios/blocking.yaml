# Keep a faster car behind for 20 s, without contact and without dropping below 1 m/s.
# The challenger knows the track, so the blocker cannot win by leading it to a stop at a wall.
experiment:
  name: blocking
  timesteps: 1_500_000
environment:
  task: blocking
  idle: {speed_threshold: 1.0}
training:
  n_envs: 256
  eval_every: 150_000
agents:
  car_0:
    role: blocker
    algorithm: ppo
    params:
      normalize: true
      learning_rate: lin_2e-3
      n_steps: 32
      batch_size: 1024
      n_epochs: 5
      gamma: 0.98
      gae_lambda: 0.9
      clip_range: 0.2
      vf_coef: 0.5
      ent_coef: 0.003
      policy_kwargs: {net_arch: [64, 64], log_std_init: -0.7, ortho_init: true}
    action: {max_speed: 1.7}
  car_1:
    role: challenger
    algorithm: overtaker
