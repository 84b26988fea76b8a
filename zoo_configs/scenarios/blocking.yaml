# Keep a faster car behind for 20 s, without contact and without dropping below 1 m/s.
experiment:
  name: blocking
  timesteps: 1_500_000
environment:
  task: blocking
  idle: {speed_threshold: 1.0}
training:
  eval_every: 150_000
agents:
  car_0:
    role: blocker
    algorithm: ppo
    action: {max_speed: 1.5}
  car_1:
    role: challenger
    algorithm: ftg_braking
