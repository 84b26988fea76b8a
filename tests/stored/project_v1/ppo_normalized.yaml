includes:
- tiny.yaml
environment:
  max_steps: 700
  randomize:
    latency:
    - 0.02
    - 0.15
    friction:
    - 0.7
    - 1.1
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
      normalize: true
    frame_stack: 3
    action:
      noise: 0.05
      decision_rate: 5
