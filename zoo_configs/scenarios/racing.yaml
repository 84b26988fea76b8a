# One car, one lap from a standing start, by lidar alone.
includes: [steady_ppo.yaml]
experiment:
  name: racing
  timesteps: 1_200_000
environment:
  task: racing
  map: zoo:maps/circuit.yaml
  action_repeat: 5
  max_steps: 6000
training:
  eval_every: 150_000
agents:
  car_0:
    params: {gamma: 0.99}
    action: {min_speed: 1.0, max_speed: 8.0}
    observation:
      preset: lidar_only
      overrides:
        lidar: {max_range: 10.0}
