includes:
- tiny.yaml
environment:
  map:
    generate:
      count: 2
      length:
      - 50
      - 60
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
  car_1:
    algorithm: pool
    params:
      members:
      - algorithm: ftg
        randomize:
          speed:
          - 2
          - 4
        weight: 2
      - algorithm: ftg_braking
        randomize:
          margin:
          - 0.2
          - 0.5
      - algorithm: disparity_extender
      - algorithm: pure_pursuit
        randomize:
          offset:
          - -0.3
          - 0.3
      - algorithm: absent
        weight: 0.3
  car_2:
    algorithm: pool
    params:
      members:
      - algorithm: cut_in
        randomize:
          cycle:
          - 1
          - 3
        weight: 3
      - algorithm: random
      - algorithm: parked
