includes:
- tiny.yaml
environment:
  survive_time: 0.5
agents:
  car_0:
    algorithm: td3
    params:
      learning_starts: 64
      buffer_size: 160
    reward: gaplock_full
