# Keep a faster car behind for 20 s, without contact and without dropping below 1 m/s.
experiment:
  name: blocking
  timesteps: 4_000_000
environment:
  task: blocking
  idle: {speed_threshold: 1.0}
training:
  eval_every: 400_000
agents:
  car_0:
    role: blocker
    algorithm: ppo
    params: {normalize: true, n_steps: 64, n_epochs: 6, gamma: 0.995, ent_coef: 0.01, lr: lin_2e-3}
    action: {max_speed: 1.7}
  car_1:
    role: challenger
    algorithm: ftg_braking
