includes:
- tiny.yaml
environment:
  map: maps/ring.yaml
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
