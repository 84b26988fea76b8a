includes:
- tiny.yaml
training:
  central_critic: true
  n_envs: 2
agents:
  car_0:
    algorithm: ppo
    params:
      n_steps: 16
      n_epochs: 2
  car_2:
    role: attacker
    target_id: car_1
    algorithm: ppo
    observation:
      lidar:
        beams: 6
    params:
      n_steps: 16
      n_epochs: 2
      hidden_dims:
      - 4
      batch_size: 32
