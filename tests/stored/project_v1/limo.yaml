includes:
- limo
- tiny.yaml
environment:
  map:
    generate:
      count: 2
      length:
      - 50
      - 60
  max_steps: 800
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
