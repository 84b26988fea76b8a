includes:
- tiny.yaml
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
  car_1:
    algorithm: plugins.py:OneCarFollower
    randomize:
      speed:
      - 2
      - 3
  car_2:
    algorithm: pool
    params:
      members:
      - algorithm: plugins.py:plain
      - algorithm: plugins.py:OneCarFollower
