includes:
- tiny.yaml
agents:
  car_0:
    algorithm: sac
    params:
      learning_starts: 64
      buffer_size: 160
      use_sde: true
