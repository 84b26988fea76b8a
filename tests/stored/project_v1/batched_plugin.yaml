includes:
- tiny.yaml
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
    reward:
      closest:
        type: plugins.py:Closest
    observation:
      lidar:
        beams: 6
      gap:
        type: plugins.py:StartingGap
  car_1:
    algorithm: plugins.py:BatchedFollower
    randomize:
      speed:
      - 2
      - 3
