includes:
- tiny.yaml
curriculum:
- name: slow
  overrides:
    agents.car_1.params.speed: 1.5
  until_success: 0
  min_episodes: 3
- name: ring
  overrides:
    environment.map: maps/ring.yaml
  until_success: 0
  min_episodes: 12
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
